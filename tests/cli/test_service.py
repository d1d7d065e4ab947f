"""`rotorwatch service`: a single service, as a container runs it."""

import os
import subprocess
from contextlib import closing

from kafka import KafkaAdminClient, TopicPartition

from rotorwatch.serialization import messages
from rotorwatch_services.kafka.cluster import Cluster
from rotorwatch_services.settings import Settings, build_environment
from tests.simulated_captures import simulate_captures
from tests.stack import ROTORWATCH_COMMAND, add_unique_prefix, fetch_url
from tests.support import find_free_ports, wait_until


def test_messages_deleted_by_retention_are_counted_and_the_rest_are_processed(servers):
    env = add_unique_prefix(servers)
    settings = Settings(
        kafka=env["ROTORWATCH_KAFKA"], prefix=env["ROTORWATCH_PREFIX"], port=find_free_ports(), partitions=1
    )
    with closing(Cluster(settings)) as cluster, closing(KafkaAdminClient(bootstrap_servers=settings.kafka)) as admin:
        cluster.create_topics()
        with cluster.open_producer() as send_message:
            for capture in simulate_captures("pump", 1, healthy=3):
                send_message("frames", 0, messages.encode_message([capture]))
        admin.delete_records({TopicPartition(cluster.get_topic_name("frames"), 0): 2})
        with subprocess.Popen(
            [*ROTORWATCH_COMMAND, "service", "features"], env=os.environ | build_environment(settings)
        ) as service:
            try:
                url = f"http://127.0.0.1:{settings.port}/metrics"
                wait_until(lambda: 'rotorwatch_records_total{service="features"} 1.0' in fetch_url(url)[1])
                assert 'rotorwatch_expired_messages_total{service="features"} 2.0' in fetch_url(url)[1]
            finally:
                service.terminate()
        assert (service.returncode, cluster.fetch_committed_offsets("features")) == (0, {0: 3})


def test_ingest_without_kafka_is_live_but_unready_and_rejects_captures():
    settings = Settings(kafka=f"127.0.0.1:{find_free_ports()}", port=find_free_ports())
    url = f"http://127.0.0.1:{settings.port}"
    capture = {"machine": "m", "sensor": "s", "time": 1e9, "rate": 12000, "unit": "g", "samples": [0.5, -0.5] * 1000}
    with subprocess.Popen(
        [*ROTORWATCH_COMMAND, "service", "ingest"], env=os.environ | build_environment(settings)
    ) as service:
        try:
            wait_until(lambda: fetch_url(f"{url}/healthz")[0] == 200)
            assert (fetch_url(f"{url}/readyz")[0], fetch_url(f"{url}/v1/captures", capture)[0]) == (503, 503)
        finally:
            service.terminate()


def test_invalid_setting_exits_with_an_error_that_names_the_variable():
    env = os.environ | {"ROTORWATCH_PARTITIONS": "many"}
    result = subprocess.run([*ROTORWATCH_COMMAND, "service", "shift"], env=env, capture_output=True, text=True)
    assert result.returncode == 1 and "ROTORWATCH_PARTITIONS" in result.stderr and "Traceback" not in result.stderr

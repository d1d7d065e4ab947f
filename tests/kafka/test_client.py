"""The Faust-based producer, against a real Kafka."""

import asyncio
import itertools
import time
from contextlib import closing
from types import SimpleNamespace

from aiokafka.cluster import ClusterMetadata
from aiokafka.producer import message_accumulator

from rotorwatch_services.kafka import client
from rotorwatch_services.kafka.cluster import Cluster
from rotorwatch_services.settings import Settings
from tests.stack import add_unique_prefix


def test_send_waits_hours_for_a_partition_leader_and_reports_unready_meanwhile(servers, monkeypatch):
    """A clean broker shutdown leaves its partitions without a leader."""
    env = add_unique_prefix(servers)
    settings = Settings(kafka=env["ROTORWATCH_KAFKA"], prefix=env["ROTORWATCH_PREFIX"], partitions=1)
    values = [bytes([index]) * 700_000 for index in range(3)]  # no two fit in one producer batch
    fast_clock = SimpleNamespace(monotonic=itertools.count(time.monotonic(), 3600).__next__)

    async def send_during_outage():
        producer = client.KafkaClient("ingest", settings, cluster, None)
        async with producer.open_connection():
            await producer.send_message("frames", 0, None, b"first")
            with monkeypatch.context() as outage:
                outage.setattr(ClusterMetadata, "leader_for_partition", lambda *_: -1)
                outage.setattr(message_accumulator, "time", fast_clock)
                outage.setattr(client, "time", fast_clock)
                pending_sends = asyncio.gather(*(producer.send_message("frames", 0, None, value) for value in values))
                assert not (await asyncio.wait([pending_sends], timeout=0.5))[0]
                assert "leader" in producer.get_unready_reason()
            await pending_sends
            assert producer.get_unready_reason() is None

    with closing(Cluster(settings)) as cluster:
        cluster.create_topics()
        asyncio.run(send_during_outage())
        assert sorted(message.value for message in cluster.read("frames", 0, range(1, 4))) == values

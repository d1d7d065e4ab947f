"""Topic administration, against a real Kafka."""

from contextlib import closing

from kafka import KafkaAdminClient
from kafka.admin import ConfigResource

from rotorwatch_services.kafka.cluster import TOPICS, Cluster
from rotorwatch_services.settings import Settings
from tests.stack import add_unique_prefix


def test_topics_have_retention_in_bytes_and_time(servers):
    env = add_unique_prefix(servers)
    settings = Settings(kafka=env["ROTORWATCH_KAFKA"], prefix=env["ROTORWATCH_PREFIX"], retention_hours=1)
    with closing(Cluster(settings)) as cluster, closing(KafkaAdminClient(bootstrap_servers=settings.kafka)) as admin:
        cluster.create_topics()
        topic_configs = admin.describe_configs(
            [ConfigResource("topic", cluster.get_topic_name(name)) for name in TOPICS]
        )["topic"]
    retention_limits = [
        (config["retention.ms"]["value"], config["retention.bytes"]["value"]) for config in topic_configs.values()
    ]
    assert retention_limits == [("3600000", str(1 << 30))] * len(TOPICS)

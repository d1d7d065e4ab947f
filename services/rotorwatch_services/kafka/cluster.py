"""Kafka operations outside the hot path, on kafka-python: topics, offsets, and reading an offset range."""

import ssl
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.admin import OffsetSpec
from kafka.errors import KafkaError, TopicAlreadyExistsError
from kafka.structs import OffsetAndMetadata

from rotorwatch.errors import BadInput, Fatal, TryLater
from rotorwatch.serialization.messages import MAX_BYTES
from rotorwatch_services.settings import Settings

TOPICS = ("frames", "features", "latents", "verdicts", "alarms", "dead-letters")
INPUT_TOPICS = {"features": "frames", "encoder": "features", "shift": "latents", "voting": "verdicts"}  # by stage
OUTPUT_TOPICS = {"features": "features", "encoder": "latents", "shift": "verdicts", "voting": "alarms"}  # by stage
MAX_REQUEST_BYTES = MAX_BYTES + (1 << 20)
_TIMEOUT_MS = 5000
_SEND_TIMEOUT_SECONDS = 30
_MS_PER_HOUR = 3_600_000
_DEFAULT_REPLICA_COUNT = 3  # or the broker count, if that is lower
_SEGMENTS_PER_RETENTION = 8  # Kafka deletes only whole segments, so retention is enforced to within one of them
_MIN_SEGMENT_BYTES, _MAX_SEGMENT_BYTES = 2 * MAX_BYTES, 1 << 30


class Message(NamedTuple):
    partition: int
    offset: int
    value: bytes
    headers: Sequence[tuple[str, bytes]] = ()


@dataclass(frozen=True)
class TopicLayout:
    partition_count: int
    topic_ids: str  # of the stages' input topics; they change when a topic is recreated, which invalidates its offsets


def create_tls_context(settings: Settings) -> ssl.SSLContext | None:
    return ssl.create_default_context(cafile=settings.kafka_ca) if settings.kafka_tls or settings.kafka_ca else None


def _build_topic_config(settings: Settings, replica_count: int) -> dict[str, str]:
    retention_ms, retention_bytes = settings.retention_hours * _MS_PER_HOUR, settings.retention_mb << 20
    config = {
        "max.message.bytes": MAX_REQUEST_BYTES,
        "retention.ms": retention_ms,
        "retention.bytes": retention_bytes,
        "segment.ms": retention_ms // _SEGMENTS_PER_RETENTION,
        "segment.bytes": min(max(retention_bytes // _SEGMENTS_PER_RETENTION, _MIN_SEGMENT_BYTES), _MAX_SEGMENT_BYTES),
        "min.insync.replicas": max(1, replica_count - 1),
    }
    if replica_count == 1:
        config["flush.messages"] = 1  # without a second replica, only an fsync survives a power failure
    return {name: str(value) for name, value in config.items()}


class Cluster:
    """Methods block, take topic and group names without the prefix, and raise TryLater while Kafka is unreachable."""

    def __init__(self, settings: Settings) -> None:
        if not settings.kafka:
            raise BadInput("ROTORWATCH_KAFKA is not set. Set it to Kafka's address, such as 127.0.0.1:9092.")
        self._settings = settings
        tls_context = create_tls_context(settings)
        self._client_config: dict[str, Any] = {
            "bootstrap_servers": settings.kafka.split(","),
            "bootstrap_timeout_ms": _TIMEOUT_MS,
            "reconnect_backoff_max_ms": 1000,
            "security_protocol": ("SASL_" if settings.kafka_username else "") + ("SSL" if tls_context else "PLAINTEXT"),
            "ssl_context": tls_context,
            "sasl_mechanism": settings.kafka_mechanism,
            "sasl_plain_username": settings.kafka_username,
            "sasl_plain_password": settings.kafka_password,
        }
        self._lock = threading.RLock()
        self._admin_client: Any = None

    def get_topic_name(self, name: str) -> str:
        return f"{self._settings.prefix}.{name}"

    def get_group_id(self, name: str) -> str:
        return f"{self._settings.prefix}-{name}"

    def close(self) -> None:
        admin, self._admin_client = self._admin_client, None
        if admin:
            admin.close()

    @contextmanager
    def _acquire_admin_client(self) -> Iterator[Any]:
        with self._lock:
            try:
                if self._admin_client is None:
                    self._admin_client = KafkaAdminClient(request_timeout_ms=_TIMEOUT_MS, **self._client_config)
                yield self._admin_client
            except (KafkaError, OSError) as error:
                self.close()
                raise TryLater(f"Kafka at {self._settings.kafka}: {error}") from error

    def create_topics(self) -> None:
        """Create the missing topics, with retention bounded in bytes and time."""
        settings = self._settings
        with self._acquire_admin_client() as admin:
            names = [self.get_topic_name(name) for name in TOPICS]
            partition_counts = {
                topic["name"]: len(topic["partitions"]) for topic in admin.describe_topics() if topic["name"] in names
            }
            missing_names = [name for name in names if name not in partition_counts]
            if not missing_names:
                return
            replica_count = settings.replicas or min(_DEFAULT_REPLICA_COUNT, len(admin.describe_cluster()["brokers"]))
            options = {
                "num_partitions": max(partition_counts.values(), default=settings.partitions),
                "replication_factor": replica_count,
                "configs": _build_topic_config(settings, replica_count),
            }
            try:
                admin.create_topics(dict.fromkeys(missing_names, options), wait_for_metadata=True)
            except TopicAlreadyExistsError:
                admin.wait_for_topics(names)  # another service created them concurrently

    def fetch_layout(self) -> TopicLayout:
        with self._acquire_admin_client() as admin:
            topics = {
                topic["name"]: topic for topic in admin.describe_topics([self.get_topic_name(name) for name in TOPICS])
            }
        if missing_names := [name for name, topic in topics.items() if topic["error_code"]]:
            raise TryLater(f"Kafka topics are unavailable: {', '.join(missing_names)}")
        partition_counts = {len(topic["partitions"]) for topic in topics.values()}
        if len(partition_counts) > 1:
            raise Fatal(
                f"the {self.get_topic_name('*')} topics have different partition counts: {sorted(partition_counts)}. "
                f"Increase all of them to {max(partition_counts)}."
            )
        topic_ids = " ".join(str(topics[self.get_topic_name(name)]["topic_id"]) for name in INPUT_TOPICS.values())
        return TopicLayout(partition_counts.pop(), topic_ids)

    def fetch_committed_offsets(self, group: str) -> dict[int, int]:
        group_id = self.get_group_id(group)
        with self._acquire_admin_client() as admin:
            commits = admin.list_group_offsets(group_id)[group_id]
        return {tp.partition: commit.offset for tp, commit in commits.items() if commit.offset >= 0}

    def commit_offsets(self, group: str, topic: str, offsets: dict[int, int]) -> None:
        """Set the committed offsets of `group`, which must have no members."""
        commits = {
            TopicPartition(self.get_topic_name(topic), partition): OffsetAndMetadata(offset, "", -1)
            for partition, offset in offsets.items()
        }
        with self._acquire_admin_client() as admin:
            admin.alter_group_offsets(self.get_group_id(group), commits)

    def fetch_offset_ranges(self, topic: str, partition_count: int) -> dict[int, range]:
        """Return the range of offsets that each partition retains."""
        partitions = [TopicPartition(self.get_topic_name(topic), partition) for partition in range(partition_count)]
        with self._acquire_admin_client() as admin:
            earliest = admin.list_partition_offsets(dict.fromkeys(partitions, OffsetSpec.EARLIEST))
            latest = admin.list_partition_offsets(dict.fromkeys(partitions, OffsetSpec.LATEST))
        return {tp.partition: range(earliest[tp].offset, latest[tp].offset) for tp in partitions}

    def fetch_uncommitted_ranges(self, group: str, topic: str, partition_count: int) -> dict[int, range]:
        """Return, by partition, the retained offsets that `group` has not committed."""
        committed_offsets = self.fetch_committed_offsets(group)
        return {
            partition: range(max(retained.start, committed_offsets.get(partition, 0)), retained.stop)
            for partition, retained in self.fetch_offset_ranges(topic, partition_count).items()
        }

    def read(self, topic: str, partition: int, offsets: range) -> Iterator[Message]:
        """Yield the messages at `offsets`, except those that retention has deleted."""
        if not offsets:
            return
        tp = TopicPartition(self.get_topic_name(topic), partition)
        try:
            consumer = KafkaConsumer(
                auto_offset_reset="earliest",
                consumer_timeout_ms=_TIMEOUT_MS,
                fetch_max_wait_ms=50,
                **self._client_config,
            )
            with closing(consumer):
                consumer.assign([tp])
                consumer.seek(tp, offsets.start)
                for record in consumer:
                    if record.offset in offsets:
                        yield Message(partition, record.offset, record.value or b"", record.headers)
                    if record.offset >= offsets.stop - 1:
                        return
        except KafkaError as error:
            raise TryLater(f"Kafka at {self._settings.kafka}: {error}") from error
        raise TryLater(f"reading Kafka topic {tp.topic}, partition {partition}, timed out after {_TIMEOUT_MS} ms")

    @contextmanager
    def open_producer(self) -> Iterator[Callable[..., None]]:
        """Yield `send_message(topic, partition, value, headers=None)`, which waits for Kafka's acknowledgement."""

        def send_message(
            topic: str, partition: int, value: bytes, headers: list[tuple[str, bytes]] | None = None
        ) -> None:
            producer.send(self.get_topic_name(topic), value, headers=headers, partition=partition).get(
                _SEND_TIMEOUT_SECONDS
            )

        try:
            producer = KafkaProducer(acks="all", max_request_size=MAX_REQUEST_BYTES, **self._client_config)
            with closing(producer):
                yield send_message
        except KafkaError as error:
            raise TryLater(f"Kafka at {self._settings.kafka}: {error}") from error

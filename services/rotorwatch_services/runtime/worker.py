"""A stage's consumer loop, in commit order: consume, process, deliver the outputs, write the state, commit the offsets.

A crash at any step causes a replay, which a stateful stage drops by its watermark. Every partition is processed
without gaps: if the consumed messages skip offsets, because Redis was restored to an older state or a rebalance dropped
messages, the missing ones are read from Kafka first.
"""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass, field

from rotorwatch.config.fleet import Fleet
from rotorwatch.errors import BadInput, TryLater
from rotorwatch.serialization import messages
from rotorwatch.serialization.codec import unpack_value
from rotorwatch_services import metrics
from rotorwatch_services.kafka.client import KafkaClient
from rotorwatch_services.kafka.cluster import INPUT_TOPICS, OUTPUT_TOPICS, Cluster, Message, TopicLayout
from rotorwatch_services.kafka.delivery import deliver_items
from rotorwatch_services.runtime.dead_letters import (
    DeadLetter,
    DeadLetterCircuitBreaker,
    convert_rejections,
    create_dead_letter,
)
from rotorwatch_services.settings import Settings
from rotorwatch_services.stages.stage import Item, Rejection, Stage, StageContext, record_batch_metrics, run_stage
from rotorwatch_services.store import StaleStateError, Store, require_initialized_store
from rotorwatch_services.store.tables import CHECKPOINTS, Checkpoint, make_key
from rotorwatch_services.store.transaction import Transaction

log = logging.getLogger(__name__)
_MAX_BATCH_BYTES = 8 << 20
_MAX_BATCH_MESSAGES = 1000
_BATCH_LINGER_SECONDS = 0.02  # waiting for more messages amortizes the fixed cost of a batch
_RETRY_DELAY_SECONDS = 0.5
_COMMIT_INTERVAL_SECONDS = 1.0


@dataclass
class Batch:
    transaction: Transaction
    checkpoints: dict[int, Checkpoint]  # by partition: its checkpoint after this batch
    deferred: list[Message] = field(default_factory=list)  # the messages after an offset gap, for the next batch
    items: list[Item] = field(default_factory=list)
    outputs: list[Item] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)
    undecodable: list[DeadLetter] = field(default_factory=list)
    expired_count: int = 0  # messages that retention deleted before they were read


class Worker:
    def __init__(
        self,
        stage: Stage,
        settings: Settings,
        get_fleet: Callable[[], Fleet],
        store: Store,
        cluster: Cluster,
        layout: TopicLayout,
    ) -> None:
        self._stage, self._settings, self._get_fleet, self._store = stage, settings, get_fleet, store
        self._cluster, self._layout = cluster, layout
        self.kafka_client = KafkaClient(stage.name, settings, cluster, self._enqueue_message)
        self._unready_reason: str | None = None
        self._queue: list[Message] = []
        self._queue_bytes = 0
        self._queue_not_empty, self._queue_not_full = asyncio.Event(), asyncio.Event()
        self._next_offsets: dict[int, int] = {}  # by partition
        self._uncommitted_offsets: dict[int, int] = {}
        self._circuit_breaker = DeadLetterCircuitBreaker()

    def get_unready_reason(self) -> str | None:
        return self._unready_reason or self.kafka_client.get_unready_reason()

    async def _enqueue_message(self, message: Message) -> None:
        self._queue.append(message)
        self._queue_bytes += len(message.value)
        self._queue_not_empty.set()
        if self._queue_bytes >= _MAX_BATCH_BYTES or len(self._queue) >= _MAX_BATCH_MESSAGES:
            self._queue_not_full.clear()
            await self._queue_not_full.wait()

    async def process_messages(self) -> None:
        while True:
            await self._queue_not_empty.wait()
            if self._queue_bytes < _MAX_BATCH_BYTES:
                await asyncio.sleep(_BATCH_LINGER_SECONDS)
            pending, self._queue, self._queue_bytes = self._queue, [], 0
            self._queue_not_empty.clear()
            self._queue_not_full.set()
            while pending:
                try:
                    pending = await self._run_batch(pending)
                    self._unready_reason = None
                except StaleStateError:
                    log.info("another %s worker has written this partition's state; reloading it", self._stage.name)
                except TryLater as error:
                    if self._unready_reason != str(error):
                        log.error("%s is retrying its batch: %s", self._stage.name, error)
                    self._unready_reason = str(error)
                    await asyncio.sleep(_RETRY_DELAY_SECONDS)

    async def _run_batch(self, pending: list[Message]) -> list[Message]:
        """Run one batch in commit order, and return the messages that it deferred."""
        batch = await asyncio.to_thread(self._process_batch, pending)
        await self._deliver_outputs(batch)
        await self._write_state(batch)
        self._acknowledge_batch(batch)
        return batch.deferred

    def _begin_batch(self, partitions: set[int]) -> Batch:
        """Load each partition's checkpoint: from the store if stateful, else from memory; by default from Kafka."""
        topic_ids = self._layout.topic_ids
        if self._stage.stateful:
            keys = {partition: make_key(self._stage.name, str(partition)) for partition in partitions}
            fence = self._store.read({CHECKPOINTS.name: list(keys.values()), "meta": ["format"]})
            if fence["meta"]["format"] is None:
                require_initialized_store(self._store)
            rows = fence[CHECKPOINTS.name]
            stored = {
                partition: unpack_value(data, Checkpoint) for partition, key in keys.items() if (data := rows[key])
            }
            checkpoints = {
                partition: checkpoint for partition, checkpoint in stored.items() if checkpoint.log == topic_ids
            }
        else:
            fence = {}
            checkpoints = {
                partition: Checkpoint(topic_ids, self._next_offsets[partition])
                for partition in partitions.intersection(self._next_offsets)
            }
        if new_partitions := partitions.difference(checkpoints):
            committed_offsets = self._cluster.fetch_committed_offsets(self._stage.name)
            for partition in new_partitions:
                checkpoints[partition] = Checkpoint(topic_ids, committed_offsets.get(partition, 0))
        return Batch(Transaction(self._store, fence), checkpoints)

    def _read_gap(self, batch: Batch, next_message: Message) -> list[Message]:
        """Read at most one batch of the messages between the partition's checkpoint and `next_message`."""
        partition = next_message.partition
        checkpoint = batch.checkpoints[partition]
        if not self._stage.stateful:  # the partition was probably assigned to another worker in the meantime
            committed_offset = self._cluster.fetch_committed_offsets(self._stage.name).get(partition, 0)
            checkpoint.offset = max(checkpoint.offset, committed_offset)
        gap_offsets = range(checkpoint.offset, next_message.offset)
        gap_messages, byte_count = [], 0
        for message in self._cluster.read(INPUT_TOPICS[self._stage.name], partition, gap_offsets):
            gap_messages.append(message)
            byte_count += len(message.value)
            if byte_count >= _MAX_BATCH_BYTES or len(gap_messages) >= _MAX_BATCH_MESSAGES:
                break
        first_offset = (gap_messages[0] if gap_messages else next_message).offset
        if first_offset > checkpoint.offset:
            batch.expired_count, checkpoint.offset = first_offset - checkpoint.offset, first_offset
        return gap_messages

    def _add_message(self, batch: Batch, message: Message) -> None:
        """Decode `message` and add its records to `batch`, except duplicates at or below the watermark."""
        checkpoint = batch.checkpoints[message.partition]
        checkpoint.offset += 1
        try:
            records = messages.decode_message(
                message.value, message.offset if INPUT_TOPICS[self._stage.name] == "frames" else None
            )
        except BadInput as error:
            batch.undecodable.append(create_dead_letter(self._stage.name, str(error), message.value, message.partition))
            return
        for position, record in records:
            if position > checkpoint.watermark:
                checkpoint.watermark = position
                batch.items.append(Item(message.partition, position, record))
            else:
                metrics.DUPLICATES.labels(self._stage.name).inc()

    def _process_batch(self, pending: list[Message]) -> Batch:
        batch = self._begin_batch({message.partition for message in pending})
        for index, message in enumerate(pending):
            if message.offset > batch.checkpoints[message.partition].offset:
                for gap_message in self._read_gap(batch, message):
                    self._add_message(batch, gap_message)
                batch.deferred = pending[index:]
                break
            if message.offset == batch.checkpoints[message.partition].offset:
                self._add_message(batch, message)
        context = StageContext(self._settings, self._get_fleet(), batch.transaction)
        batch.outputs, batch.rejections = run_stage(self._stage, batch.items, context)
        return batch

    async def _deliver_outputs(self, batch: Batch) -> None:
        dead_letters = batch.undecodable + convert_rejections(self._stage.name, batch.rejections)
        await deliver_items(self.kafka_client, OUTPUT_TOPICS[self._stage.name], batch.outputs, dead_letters)

    async def _write_state(self, batch: Batch) -> None:
        if self._stage.stateful:
            for partition, checkpoint in batch.checkpoints.items():
                batch.transaction.put(CHECKPOINTS, make_key(self._stage.name, str(partition)), checkpoint)
            await asyncio.to_thread(batch.transaction.commit)

    def _acknowledge_batch(self, batch: Batch) -> None:
        offsets = {partition: checkpoint.offset for partition, checkpoint in batch.checkpoints.items()}
        self._next_offsets |= offsets
        self._uncommitted_offsets |= offsets
        record_batch_metrics(self._stage, batch.items, batch.rejections)
        if batch.expired_count:
            log.error("Kafka retention deleted %d messages before %s read them", batch.expired_count, self._stage.name)
            metrics.EXPIRED.labels(self._stage.name).inc(batch.expired_count)
        self._circuit_breaker.record_batch(batch.items, batch.rejections, batch.undecodable)

    async def commit_offsets(self) -> None:
        offsets, self._uncommitted_offsets = self._uncommitted_offsets, {}
        if offsets:
            await self.kafka_client.commit(offsets)

    async def commit_periodically(self) -> None:
        while True:
            await asyncio.sleep(_COMMIT_INTERVAL_SECONDS)
            await self.commit_offsets()

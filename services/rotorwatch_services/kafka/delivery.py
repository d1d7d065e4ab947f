"""Partitioning, encoding and producing records to Kafka topics."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import starmap

import msgspec

from rotorwatch.alarms.life_cycle import AlarmUpdate
from rotorwatch.records import Record, Tick, get_machine_name
from rotorwatch.serialization import messages
from rotorwatch_services.kafka.client import KafkaClient
from rotorwatch_services.partitions import get_partition
from rotorwatch_services.runtime.dead_letters import DeadLetter
from rotorwatch_services.stages.stage import Item


def _encode_messages(topic: str, items: list[Item]) -> Iterator[tuple[str | None, bytes]]:
    """Yield (key, value) pairs. A message can hold records of many machines, and its key is the first machine."""
    records = [item.record for item in items]
    if topic == "alarms":
        for notice in records:
            assert isinstance(notice, AlarmUpdate)
            yield notice.alarm.machine, msgspec.json.encode(notice.to_dict())
        return
    for chunk in messages.split_into_messages(records):
        positions = [] if topic == "frames" else [item.position for item in items[chunk]]
        yield (
            next(filter(None, map(get_machine_name, records[chunk])), None),
            messages.encode_message(records[chunk], positions),
        )


async def deliver_items(
    client: KafkaClient, topic: str, items: Sequence[Item], dead_letters: Sequence[DeadLetter] = ()
) -> None:
    """Produce `items` to `topic` and `dead_letters` to theirs. Return once Kafka has acknowledged all of them."""

    async def send_sequentially(partition: int, partition_items: list[Item]) -> None:
        # If one message failed and the next succeeded, the consumer's watermark would skip the first.
        for key, value in _encode_messages(topic, partition_items):
            await client.send_message(topic, partition, key, value)

    items_by_partition = defaultdict(list)
    for item in items:
        items_by_partition[item.partition].append(item)
    await asyncio.gather(
        *starmap(send_sequentially, items_by_partition.items()),
        *(
            client.send_message("dead-letters", letter.partition, None, letter.message, letter.build_headers())
            for letter in dead_letters
        ),
    )


def assign_partitions(records: Sequence[Record], partition_count: int) -> list[Item]:
    """Assign each new record to its machine's partition. A tick is broadcast to all partitions."""
    return [
        Item(partition, 0, record)
        for record in records
        for partition in (
            range(partition_count)
            if isinstance(record, Tick)
            else [get_partition(get_machine_name(record) or "", partition_count)]
        )
    ]

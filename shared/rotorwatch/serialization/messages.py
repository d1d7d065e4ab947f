"""The message format: `RW`, a version byte, then MessagePack of the records and their positions.

A position is the index of a record's capture in the `frames` topic. It only increases within a partition, so a
stateful stage detects a replay by it.
"""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from rotorwatch.errors import BadInput
from rotorwatch.records import Capture, Command, Features, Latents, Record, Tick, Verdict
from rotorwatch.serialization.codec import pack_value, unpack_value

VERSION = 1
_MAGIC = b"RW"
_HEADER = _MAGIC + bytes([VERSION])
MAX_RECORDS = 1 << 16
MAX_BYTES = 40 << 20  # of one message: more than the largest capture, or its features
_TARGET_BYTES = 1 << 20
_CAPTURE_OVERHEAD_BYTES, _RECORD_OVERHEAD_BYTES = 256, 4096


class _Body(Struct, array_like=True):
    records: list[Capture | Features | Latents | Verdict | Command | Tick]
    positions: list[int]  # empty on `frames`, where they derive from the message's offset


def encode_message(records: Sequence[Record], positions: Sequence[int] = ()) -> bytes:
    return _HEADER + pack_value((records, positions))


def decode_message(message: bytes, offset: int | None = None) -> list[tuple[int, Record]]:
    """Return (position, record) pairs. `offset` is given for a message of the `frames` topic."""
    if len(message) < len(_HEADER) or not message.startswith(_MAGIC):
        raise BadInput("not a Rotorwatch message")
    if (version := message[len(_MAGIC)]) != VERSION:
        raise BadInput(f"message format {version}, but this release reads format {VERSION}. Upgrade it.")
    body = unpack_value(memoryview(message)[len(_HEADER) :], _Body)
    if len(body.records) > MAX_RECORDS:
        raise BadInput(f"more than {MAX_RECORDS} records in a message")
    if offset is not None:
        return list(enumerate(body.records, offset * MAX_RECORDS))
    if len(body.positions) != len(body.records):
        raise BadInput(f"a message has {len(body.records)} records but {len(body.positions)} positions")
    return list(zip(body.positions, body.records, strict=True))


def estimate_record_size(record: Record) -> int:
    """Return the approximate encoded size in bytes."""
    if isinstance(record, Capture):
        return _CAPTURE_OVERHEAD_BYTES + record.samples.nbytes
    return _RECORD_OVERHEAD_BYTES + (record.values.nbytes if isinstance(record, Features | Latents) else 0)


def split_into_messages(records: Sequence[Record]) -> Iterator[slice]:
    """Yield slices of `records` that each make a message of about 1 MiB. A larger record gets its own."""
    start = total_size = 0
    for index, record in enumerate(records):
        record_size = estimate_record_size(record)
        if total_size and total_size + record_size > _TARGET_BYTES:
            yield slice(start, index)
            start, total_size = index, 0
        total_size += record_size
    if total_size:
        yield slice(start, len(records))

"""Dead letters: input that could not be processed, stored with the reason so that it can be resent."""

import time
import uuid

from msgspec import Struct

from rotorwatch.errors import Fatal
from rotorwatch.records import get_machine_name
from rotorwatch.serialization import messages
from rotorwatch_services import metrics
from rotorwatch_services.stages.stage import Item, Rejection
from rotorwatch_services.store.tables import Table
from rotorwatch_services.store.transaction import Transaction

_MAX_STORED_COUNT = 1000
_MAX_REASON_LENGTH = 1000
_HEADER_FIELDS = ("service", "reason", "time", "topic")


class DeadLetter(Struct, frozen=True, array_like=True):
    """The field order is a stored format, and the names in `_HEADER_FIELDS` are Kafka header names."""

    service: str
    reason: str
    time: float
    partition: int
    message: bytes
    topic: str = ""  # the MQTT topic of a payload that ingest rejected

    def build_headers(self) -> list[tuple[str, bytes]]:
        return [(name, str(getattr(self, name)).encode()) for name in _HEADER_FIELDS]


DEAD_LETTERS = Table("dead-letters", DeadLetter)  # the embedded runtime's replacement for the Kafka topic


def create_dead_letter(service: str, reason: str, message: bytes, partition: int = 0, topic: str = "") -> DeadLetter:
    """Create a dead letter with the current time, and count it in the metrics."""
    metrics.DEAD_LETTERS.labels(service).inc()
    return DeadLetter(service, reason[:_MAX_REASON_LENGTH], time.time(), partition, message, topic)


def convert_rejections(service: str, rejections: list[Rejection]) -> list[DeadLetter]:
    return [
        create_dead_letter(service, reason, messages.encode_message([item.record]), item.partition)
        for item, reason in rejections
    ]


def store_dead_letters(transaction: Transaction, dead_letters: list[DeadLetter]) -> None:
    """Delete all but the latest `_MAX_STORED_COUNT` stored dead letters, and add `dead_letters`."""
    for expired_key in sorted(transaction.store.keys(DEAD_LETTERS.name))[:-_MAX_STORED_COUNT]:
        transaction.put(DEAD_LETTERS, expired_key, None)
    for dead_letter in dead_letters:
        transaction.put(DEAD_LETTERS, f"{dead_letter.time:017.6f} {uuid.uuid4().hex}", dead_letter)


class DeadLetterCircuitBreaker:
    """Stops a stage that rejects most of its input, which indicates a fault in the stage or a mismatched release.

    A source is a machine or an undecodable message. Each counts once per window, so that a flood of bad input from a
    few machines cannot stop the stage for all others.
    """

    WINDOW_SOURCE_COUNT = 200
    # In a small fleet, the window ends after this many records instead, if they came from enough sources.
    _WINDOW_RECORD_COUNT = 2000
    _MIN_SOURCE_COUNT = 5

    def __init__(self) -> None:
        self._failed_by_source: dict[object, bool] = {}
        self._record_count = 0

    def record_batch(self, items: list[Item], rejections: list[Rejection], undecodable: list[DeadLetter]) -> None:
        """Raise Fatal if this batch has a failure and completes a window in which most sources failed."""
        self._failed_by_source |= dict.fromkeys((get_machine_name(item.record) for item in items), False)
        self._failed_by_source |= dict.fromkeys((get_machine_name(item.record) for item, _ in rejections), True)
        self._failed_by_source |= dict.fromkeys((object() for _ in undecodable), True)
        self._failed_by_source.pop(None, None)  # ticks have no machine
        self._record_count += len(items)
        source_count = len(self._failed_by_source)
        has_enough_records = self._record_count >= self._WINDOW_RECORD_COUNT
        if source_count < (self._MIN_SOURCE_COUNT if has_enough_records else self.WINDOW_SOURCE_COUNT):
            return
        failure_count = sum(self._failed_by_source.values())
        self._failed_by_source, self._record_count = {}, 0
        if (rejections or undecodable) and 2 * failure_count > source_count:
            reason = undecodable[-1].reason if undecodable else rejections[-1].reason
            raise Fatal(
                f"{failure_count} of the last {source_count} machines or messages produced dead letters. "
                f"The latest reason: {reason}"
            )

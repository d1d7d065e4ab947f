"""The stage interface: a function from a batch of items to a batch of items. Both runtimes call it by `run_stage`."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from rotorwatch.config.fleet import Fleet
from rotorwatch.errors import BadInput, Fatal, TryLater
from rotorwatch.records import Command, Record, Tick, Verdict
from rotorwatch.serialization.messages import MAX_BYTES, estimate_record_size
from rotorwatch_services import metrics
from rotorwatch_services.settings import Settings
from rotorwatch_services.store import StaleStateError
from rotorwatch_services.store.transaction import Transaction

log = logging.getLogger(__name__)


class Item(NamedTuple):
    partition: int
    position: int  # the record's order in its partition of `frames`, which every stage preserves
    record: Record


class Rejection(NamedTuple):
    item: Item
    reason: str


@dataclass(frozen=True)
class StageContext:
    settings: Settings
    fleet: Fleet
    transaction: Transaction


@dataclass(frozen=True)
class Stage:
    name: str
    process: Callable[[list[Item], StageContext], list[Item]]
    stateful: bool = False


def convert_records[R: Record](
    items: list[Item], record_type: type[R], convert_batch: Callable[[list[R]], list[Record]]
) -> list[Item]:
    """Replace all records of `record_type` by one call of `convert_batch`. Other items pass through, in order."""
    converted = convert_batch([item.record for item in items if isinstance(item.record, record_type)])
    if (byte_count := max(map(estimate_record_size, converted), default=0)) > MAX_BYTES:
        raise BadInput(
            f"the capture is too long for its machine's model: it produces {byte_count:,} bytes, "
            f"and a message holds at most {MAX_BYTES:,}. Send shorter captures."
        )
    results = iter(converted)
    return [
        Item(item.partition, item.position, next(results)) if isinstance(item.record, record_type) else item
        for item in items
    ]


def _process_with_bisection(
    stage: Stage, items: list[Item], context: StageContext, rejections: list[Rejection]
) -> list[Item]:
    """Process `items`. On an error, roll back and bisect, appending each item that fails alone to `rejections`."""
    try:
        outputs = stage.process(items, context)
        context.transaction.create_savepoint()
        return outputs
    except TryLater, Fatal, StaleStateError, MemoryError:
        raise
    except Exception as error:
        context.transaction.rollback_to_savepoint()
        if len(items) == 1:
            is_bad_input = isinstance(error, BadInput)
            log.warning("%s rejected a record: %s", stage.name, error, exc_info=not is_bad_input)
            rejections.append(Rejection(items[0], str(error) if is_bad_input else repr(error)))
            return []
    middle = len(items) // 2
    outputs = _process_with_bisection(stage, items[:middle], context, rejections)
    return outputs + _process_with_bisection(stage, items[middle:], context, rejections)


def run_stage(stage: Stage, items: list[Item], context: StageContext) -> tuple[list[Item], list[Rejection]]:
    """Return the outputs and the rejected items. A rejected item has no effect on the state."""
    start_time = time.perf_counter()
    rejections: list[Rejection] = []
    outputs = _process_with_bisection(stage, items, context, rejections) if items else []
    metrics.BUSY.labels(stage.name).inc(time.perf_counter() - start_time)
    return outputs, rejections


def record_batch_metrics(stage: Stage, items: list[Item], rejections: list[Rejection]) -> None:
    """Update the metrics for a batch. Call this only after its effects are durable."""
    captures = [item.record for item in items if not isinstance(item.record, Tick | Command)]
    metrics.RECORDS.labels(stage.name).inc(max(0, len(captures) - len(rejections)))
    if stage.name == "voting":
        now = time.time()
        for record in captures:
            if isinstance(record, Verdict):
                metrics.LATENCY.observe(now - record.origin.arrived)

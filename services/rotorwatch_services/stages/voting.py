"""The voting stage: verdicts, ticks and commands to alarm updates."""

import math
from functools import partial

from rotorwatch.alarms import trends
from rotorwatch.alarms.commands import apply_command
from rotorwatch.alarms.life_cycle import AlarmUpdate, assign_unused_id
from rotorwatch.alarms.state import MachineState
from rotorwatch.alarms.timeouts import IngestClock, advance_clock, get_next_deadline, report_timeouts
from rotorwatch.alarms.verdicts import apply_verdict
from rotorwatch.errors import BadInput
from rotorwatch.records import Command, Tick, Verdict
from rotorwatch_services.partitions import get_partition
from rotorwatch_services.stages.stage import Item, Stage, StageContext
from rotorwatch_services.store.tables import (
    ALARMS,
    CLOCKS,
    DEADLINES,
    HISTORY,
    MACHINES,
    RETIRED,
    SNAPSHOTS,
    TRENDS,
    make_key,
)
from rotorwatch_services.store.transaction import Transaction

_SCANS_PER_TIMEOUT = 5


def _store_alarms(transaction: Transaction, machine: MachineState, updates: list[AlarmUpdate]) -> list[AlarmUpdate]:
    if machine.alarms or updates:
        transaction.put(ALARMS, machine.name, machine.alarms or None)
    for update in updates:
        if update.event.step == "closed":
            transaction.get_or_create(HISTORY, machine.name, list).append(update.alarm)
        elif update.event.step == "opened":
            alarms = (*(transaction.find(HISTORY, machine.name) or ()), *machine.alarms)
            assign_unused_id(update.alarm, {alarm.id for alarm in alarms if alarm is not update.alarm})
    return updates


def _handle_verdict(context: StageContext, verdict: Verdict, trend_points: list[Verdict]) -> list[AlarmUpdate]:
    transaction, origin = context.transaction, verdict.origin
    machine = transaction.get_or_create(MACHINES, origin.machine, partial(MachineState, origin.machine))
    is_standby = context.fleet.get_machine(origin.machine).is_standby
    updates = _store_alarms(transaction, machine, apply_verdict(machine, verdict, context.settings.silence, is_standby))
    for update in updates:
        if update.event.step == "opened" and verdict.snapshot:
            transaction.put(SNAPSHOTS, update.alarm.id, verdict.snapshot)
    sensor = machine.sensors[origin.sensor]
    is_due = abs(origin.time - sensor.last_trend_time) >= trends.MIN_INTERVAL_SECONDS
    if not verdict.is_ignored and (updates or is_due or sensor.capture_count <= trends.MAX_POINT_COUNT):
        sensor.last_trend_time = origin.time
        trend_points.append(verdict)
    return updates


def _handle_command(transaction: Transaction, command: Command) -> list[AlarmUpdate]:
    if any(command.id == applied.id for applied in transaction.find(RETIRED, command.machine) or ()):
        return []
    machine = transaction.get_or_create(MACHINES, command.machine, partial(MachineState, command.machine))
    updates = _store_alarms(transaction, machine, apply_command(machine, command))
    if command.action == "retire":
        for sensor in command.sensors:
            transaction.put(TRENDS, make_key(machine.name, sensor), None)
        if not machine.sensors:
            transaction.get_or_create(RETIRED, machine.name, list).extend(machine.commands)
            transaction.put(MACHINES, machine.name, None)
    return updates


def _flush_trend_points(transaction: Transaction, points: list[Verdict]) -> None:
    keys = [make_key(point.origin.machine, point.origin.sensor) for point in points]
    transaction.prefetch((TRENDS, keys))
    for key, point in zip(keys, points, strict=True):
        trends.append_trend_point(transaction.get_or_create(TRENDS, key, trends.Trend), point)
    points.clear()


def _handle_tick(context: StageContext, tick: Tick, partition: int) -> list[AlarmUpdate]:
    transaction, min_timeout = context.transaction, context.settings.silence
    clock = transaction.get_or_create(CLOCKS, str(partition), IngestClock)
    previous_time, scan_period = clock.latest, min_timeout / _SCANS_PER_TIMEOUT
    advance_clock(clock, tick.time, min_timeout)
    clock.partition_count = tick.partitions
    if clock.latest // scan_period == previous_time // scan_period:
        return []
    overdue = sorted(name for name, deadline in transaction.scan(DEADLINES).items() if deadline <= tick.time)
    overdue = [name for name in overdue if get_partition(name, tick.partitions) == partition]
    transaction.prefetch((MACHINES, overdue))
    updates = []
    for name in overdue:
        deadline = math.inf
        if machine := transaction.find(MACHINES, name):
            updates += _store_alarms(transaction, machine, report_timeouts(machine, min_timeout, clock))
            deadline = get_next_deadline(machine, min_timeout, clock)
        transaction.put(DEADLINES, name, deadline if deadline < math.inf else None)
    return updates


def _update_deadlines(context: StageContext, names: set[str]) -> None:
    """A stored deadline may be too early, since a tick then corrects it, but never too late."""
    transaction = context.transaction
    for name in names:
        if machine := transaction.find(MACHINES, name):
            deadline = get_next_deadline(machine, context.settings.silence, IngestClock())
            if deadline < (transaction.find(DEADLINES, name) or math.inf):
                transaction.put(DEADLINES, name, deadline)


def process_batch(items: list[Item], context: StageContext) -> list[Item]:
    transaction = context.transaction
    names = {item.record.origin.machine for item in items if isinstance(item.record, Verdict)}
    names |= {item.record.machine for item in items if isinstance(item.record, Command)}
    tick_partitions = (str(item.partition) for item in items if isinstance(item.record, Tick))
    transaction.prefetch((MACHINES, names), (DEADLINES, names), (CLOCKS, tick_partitions))
    outputs: list[Item] = []
    trend_points: list[Verdict] = []
    for partition, position, record in items:
        if isinstance(record, Verdict):
            updates = _handle_verdict(context, record, trend_points)
        elif isinstance(record, Command):
            _flush_trend_points(transaction, trend_points)
            updates = _handle_command(transaction, record)
        elif isinstance(record, Tick):
            updates = _handle_tick(context, record, partition)
        else:
            raise BadInput(f"a {type(record).__name__} record does not belong on the verdicts topic")
        outputs += (Item(partition, position, update) for update in updates)
    _flush_trend_points(transaction, trend_points)
    _update_deadlines(context, names)
    return outputs


STAGE = Stage("voting", process_batch, stateful=True)

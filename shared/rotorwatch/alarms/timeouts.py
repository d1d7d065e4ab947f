"""Sensor timeouts: learning each sensor's interval, and reporting those that fall silent. Times are in seconds."""

import math

from msgspec import Struct

from rotorwatch.alarms.life_cycle import AlarmUpdate, SensorReport, apply_report
from rotorwatch.alarms.pauses import predict_pause_end, record_pause
from rotorwatch.alarms.state import MachineState, SensorState, describe_timeout
from rotorwatch.records import SENSOR_FAULT, Verdict

INITIAL_TIMEOUT = 26 * 3600.0  # until its interval is known, a sensor may send one burst of captures a day
_TIMEOUT_INTERVALS = 3
_INTERVAL_HALF_LIFE = 10  # in intervals
_MAX_TICK_GAP = 20.0  # a longer one is an outage of ingest
# The seconds and the captures that a sensor must both have sent for, before:
_BURST_LIMIT = 60, 8  # it is more than one burst, so that a pause is reported
_SETTLED_LIMIT = 3600, 64  # its interval is known, so that a pause is an outage and not its interval


class IngestClock(Struct, array_like=True):
    """What one partition's ticks show of ingest. No sensor is at fault for the time that it was down."""

    latest: float = 0.0
    recovered_at: float = 0.0
    grace_until: float = 0.0  # its outages postpone timeouts until then
    partition_count: int = 1  # according to the latest tick


def advance_clock(clock: IngestClock, now: float, min_timeout: float) -> None:
    gap = now - clock.latest
    if abs(gap) > _MAX_TICK_GAP:
        # A short outage cost a sensor one capture at most, which its timeout already allows for.
        grace = max(min_timeout, _TIMEOUT_INTERVALS * min(gap, INITIAL_TIMEOUT))
        clock.recovered_at, clock.grace_until = now, max(clock.grace_until, now + grace)
    if not -_MAX_TICK_GAP <= gap < 0:  # or else another replica of ingest was slightly ahead
        clock.latest = now


def get_timeout(interval: float, min_timeout: float) -> float:
    return max(_TIMEOUT_INTERVALS * interval, min_timeout)


def _get_sensor_timeout(
    sensor: SensorState, min_timeout: float, history_limit: tuple[float, int] = _BURST_LIMIT
) -> float:
    min_seconds, min_captures = history_limit
    # A backlog that arrives within one of its own intervals is one burst too.
    history_seconds = sensor.last.origin.arrived - sensor.first_arrival
    is_new = sensor.capture_count < min_captures or history_seconds < max(min_seconds, sensor.interval)
    return max(_TIMEOUT_INTERVALS * sensor.interval, min_timeout, INITIAL_TIMEOUT if is_new else 0)


def _add_gap(interval: float, gap: float) -> float:
    """Return the longest recent gap. Earlier ones decay."""
    decay = 0.5 ** (gap / (_INTERVAL_HALF_LIFE * interval)) if interval else 0.0
    return float(max(gap, interval * decay))


def update_interval(sensor: SensorState, verdict: Verdict, min_timeout: float) -> None:
    previous, latest, history = sensor.last.origin, verdict.origin, sensor.pause_history
    arrival_gap = max(latest.arrived - previous.arrived, 0.0)
    shift_timeout = get_timeout(history.shift_interval, min_timeout)
    history.shift_start = history.shift_start or previous.arrived
    if arrival_gap > shift_timeout and record_pause(history, previous.arrived, latest.arrived):
        sensor.interval = history.shift_interval  # so that a failure during the shift is reported promptly
        return
    history.shift_interval = _add_gap(history.shift_interval, min(arrival_gap, shift_timeout))
    # A backlog arrives all at once, so capture time counts too. An outage or a clock jump counts only up to the
    # present timeout, and decays.
    gap = max(
        min(arrival_gap, _get_sensor_timeout(sensor, min_timeout, _SETTLED_LIMIT)),
        0.0 if verdict.is_ignored else min(latest.time - previous.time, get_timeout(sensor.interval, min_timeout)),
    )
    sensor.interval = _add_gap(sensor.interval, gap)


def _get_deadline(machine: MachineState, sensor: SensorState, min_timeout: float, clock: IngestClock) -> float:
    """Return when the sensor's timeout passes or, if it is paused, when the pause no longer explains its silence."""
    timeout, last_arrival = _get_sensor_timeout(sensor, min_timeout), sensor.last.origin.arrived
    deadline = max(last_arrival + timeout, min(clock.recovered_at + timeout, clock.grace_until))
    if sensor.is_paused:
        if pause_end := predict_pause_end(sensor.pause_history, last_arrival):
            deadline = max(deadline, pause_end + timeout)
        if machine.maintenance and machine.maintenance[0] <= deadline:
            deadline = max(deadline, machine.maintenance[1] + timeout)
    return deadline


def _list_awaited_sensors(machine: MachineState) -> list[SensorState]:
    """Return the sensors whose silence is neither reported nor dismissed."""
    silent_sensors = {name for alarm in machine.alarms if alarm.kind == "silence" for name in alarm.sensors}
    return [
        sensor
        for name, sensor in machine.sensors.items()
        if name not in silent_sensors and not sensor.is_timeout_dismissed
    ]


def get_next_deadline(machine: MachineState, min_timeout: float, clock: IngestClock) -> float:
    deadlines = (_get_deadline(machine, sensor, min_timeout, clock) for sensor in _list_awaited_sensors(machine))
    return min(deadlines, default=math.inf)


def report_timeouts(machine: MachineState, min_timeout: float, clock: IngestClock) -> list[AlarmUpdate]:
    updates = []
    for sensor in _list_awaited_sensors(machine):
        sensor.is_paused |= _get_deadline(machine, sensor, min_timeout, clock) <= clock.latest
        if sensor.is_paused and _get_deadline(machine, sensor, min_timeout, clock) <= clock.latest:
            last = sensor.last.origin
            evidence = describe_timeout(last)
            report = SensorReport(machine.name, last.sensor, SENSOR_FAULT, "warning", evidence, clock.latest)
            updates += apply_report(machine.alarms, report, last.digest)
    return updates

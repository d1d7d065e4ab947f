"""What a verdict does to a machine's votes and alarms."""

from msgspec.structs import replace

from rotorwatch.alarms import lateness, mounting, stops
from rotorwatch.alarms.dismissal import is_dismissed
from rotorwatch.alarms.life_cycle import AlarmKind, AlarmUpdate, SensorReport, apply_report, refresh_evidence
from rotorwatch.alarms.state import (
    MachineState,
    SensorState,
    build_learning_verdict,
    get_confirmation,
    is_in_maintenance,
    remove_sensor_from_alarms,
)
from rotorwatch.alarms.timeouts import get_timeout, update_interval
from rotorwatch.alarms.voting import WINDOW_SIZE, Confirmation, VoteWindow, add_vote
from rotorwatch.records import HEALTHY, SENSOR_FAULT, Origin, Verdict


def _check_stops(machine: MachineState, sensor: SensorState, previous: Verdict) -> None:
    """Check the machine's stopped verdicts against what this sensor's latest verdict shows."""
    if sensor.last.phase == "stopped":
        mounting.check_stop_against_speed(sensor.mounting, previous, sensor.last)
    elif sensor.mounting.running_since is not None:
        for other in machine.sensors.values():
            if other.last.phase == "stopped":
                mounting.check_stop_against_sensor(other.mounting, other.last, sensor.mounting, previous, sensor.last)


def _build_report(origin: Origin, source: Verdict | Confirmation, is_late: bool = False) -> SensorReport:
    return SensorReport(
        origin.machine,
        origin.sensor,
        source.condition,
        source.severity,
        source.evidence,
        origin.arrived,
        origin.time,
        is_late,
    )


def _cast_vote(machine: MachineState, window: VoteWindow, verdict: Verdict) -> Confirmation | None:
    if machine.alarms and verdict.condition != HEALTHY:
        refresh_evidence(machine.alarms, _build_report(verdict.origin, verdict))
    return add_vote(window, verdict)


def _vote_on_condition(machine: MachineState, sensor: SensorState, verdict: Verdict) -> list[AlarmUpdate]:
    confirmed = _cast_vote(machine, sensor.vote_window, verdict)
    if confirmed and is_dismissed(sensor, sensor.vote_window, confirmed):
        if sensor.closed_span:
            sensor.closed_span = sensor.closed_span[0], sensor.newest_time
        return []
    sensor.dismissed = sensor.dismissed_levels = None
    if confirmed is None:
        return []
    return apply_report(machine.alarms, _build_report(verdict.origin, confirmed), verdict.origin.digest)


def _vote_on_warning(machine: MachineState, sensor: SensorState, is_standby: bool) -> list[AlarmUpdate]:
    """Vote on a sensor problem that leaves the machine's own votes as they are."""
    origin, is_stopped, warning = sensor.last.origin, sensor.last.phase == "stopped", sensor.last.sensor_warning
    if is_stopped and not is_standby and stops.is_stop_too_long(sensor):
        warning = stops.describe_long_stop(sensor)
    if not warning and (is_stopped or sensor.warning_window is None):
        return []
    window = sensor.warning_window or VoteWindow()
    vote = Verdict(origin, SENSOR_FAULT, "warning", warning) if warning else Verdict(origin, HEALTHY, "ok")
    confirmed = _cast_vote(machine, window, vote)
    sensor.warning_window = window if any(window.votes) else None
    sensor.is_warning_dismissed &= confirmed is not None
    if confirmed is None or sensor.is_warning_dismissed:
        return []
    return apply_report(machine.alarms, _build_report(origin, confirmed), origin.digest)


def _vote_late(
    machine: MachineState, sensor: SensorState, run: lateness.LateRun, verdict: Verdict
) -> list[AlarmUpdate]:
    origin = verdict.origin
    if sensor.closed_span and sensor.closed_span[0] <= origin.time <= sensor.closed_span[1]:
        run.vote_window = VoteWindow()
        return []
    if is_in_maintenance(machine, origin.time):
        return []
    confirmed = add_vote(run.vote_window, verdict)
    if not confirmed or run.capture_count < lateness.MIN_RUN_LENGTH or is_dismissed(sensor, run.vote_window, confirmed):
        return []
    if verdict.condition != HEALTHY:
        refresh_evidence(machine.alarms, _build_report(origin, verdict, is_late=True))
    return apply_report(machine.alarms, _build_report(origin, confirmed, is_late=True), origin.digest)


def _track_lateness(sensor: SensorState, origin: Origin, min_timeout: float) -> lateness.LateRun | None:
    """Return the run that a late capture belongs to, or None for a live capture."""
    is_corrected = sensor.newest_time > origin.arrived >= origin.time > origin.arrived - lateness.MAX_LIVE_DELAY_SECONDS
    if origin.time < sensor.newest_time and not is_corrected:
        sensor.late_run = sensor.late_run or lateness.LateRun(origin.arrived, origin.time)
        if not lateness.detect_clock_step(sensor.late_run, origin, get_timeout(sensor.interval, min_timeout)):
            return sensor.late_run
        sensor.closed_span = None  # it was by the previous clock
    # A time in the future counts once a second capture confirms it, so that one stray time makes nothing late.
    if origin.time <= origin.arrived:
        sensor.newest_time = origin.time
    elif sensor.capture_count > 1 and (previous := sensor.last.origin).time > previous.arrived:
        sensor.newest_time = min(origin.time, previous.time)
    sensor.late_run = None
    return None


def _is_condition_absent(sensor: SensorState, kind: AlarmKind) -> bool:
    """Absence takes a full window of compared captures. A faulty sensor says nothing about the machine."""
    window = sensor.vote_window
    confirmed = window.confirmed if kind == "machine" else get_confirmation(sensor, kind)
    return confirmed is None and len(window.votes) == WINDOW_SIZE and sensor.last.phase != "learning"


def _mark_ceased_alarms(machine: MachineState) -> None:
    for alarm in machine.alarms:
        alarm.has_ceased = alarm.kind != "silence" and all(
            _is_condition_absent(machine.sensors[name], alarm.kind) for name in alarm.sensors
        )


def _apply_live_verdict(
    machine: MachineState, sensor: SensorState, verdict: Verdict, is_standby: bool
) -> list[AlarmUpdate]:
    previous = sensor.last
    mounting.track_running(sensor.mounting, previous, verdict)
    sensor.last = replace(verdict, snapshot=None) if verdict.snapshot else verdict
    stops.track_stop(machine, sensor, previous)
    if is_in_maintenance(machine, lateness.get_event_time(verdict.origin)):
        return []
    _check_stops(machine, sensor, previous)
    updates = _vote_on_condition(machine, sensor, mounting.apply_mounting_check(sensor.mounting, verdict))
    updates += _vote_on_warning(machine, sensor, is_standby)
    _mark_ceased_alarms(machine)
    return updates


def apply_verdict(
    machine: MachineState, verdict: Verdict, min_timeout: float, is_standby: bool = False
) -> list[AlarmUpdate]:
    origin = verdict.origin
    sensor = machine.sensors.get(origin.sensor)
    if sensor is None:
        first_verdict = build_learning_verdict(verdict) if verdict.is_ignored else verdict
        sensor = machine.sensors[origin.sensor] = SensorState(first_verdict, first_arrival=origin.arrived)
    latest_arrival = max(origin.arrived, sensor.last.origin.arrived)  # a resent dead letter keeps its arrival time
    update_interval(sensor, verdict, min_timeout)
    sensor.capture_count += 1
    sensor.is_timeout_dismissed = sensor.is_paused = False
    updates = remove_sensor_from_alarms(machine, origin.sensor, ("silence",), "recovered", origin.arrived, None)
    if not verdict.is_ignored:
        if late_run := _track_lateness(sensor, origin, min_timeout):
            updates += _vote_late(machine, sensor, late_run, verdict)
        else:
            updates += _apply_live_verdict(machine, sensor, verdict, is_standby)
    if sensor.last.origin.arrived != latest_arrival:  # every capture proves that the sensor is alive
        sensor.last = replace(sensor.last, origin=replace(sensor.last.origin, arrived=latest_arrival))
    return updates

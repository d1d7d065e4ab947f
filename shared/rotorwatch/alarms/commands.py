"""What a user's command does to a machine's votes and alarms."""

from msgspec.structs import replace

from rotorwatch.alarms.dismissal import dismiss_condition
from rotorwatch.alarms.life_cycle import (
    Alarm,
    AlarmUpdate,
    SensorReport,
    acknowledge_alarm,
    close_alarm,
    find_related_alarm,
)
from rotorwatch.alarms.state import (
    MachineState,
    build_learning_verdict,
    get_confirmation,
    remove_sensor_from_alarms,
)
from rotorwatch.alarms.timeouts import INITIAL_TIMEOUT
from rotorwatch.alarms.voting import VoteWindow
from rotorwatch.records import Command, Outcome

_MAX_COMMAND_COUNT = 200
_MAX_PAST_WINDOW_COUNT = 16
_DISMISSING_OUTCOMES = ("false_alarm", "new_state")


def list_affected_sensors(machine: MachineState, alarm: Alarm, outcome: Outcome) -> tuple[str, ...]:
    """Return the sensors whose baselines change when `alarm` is closed with `outcome`."""
    if alarm.kind != "machine" and outcome in _DISMISSING_OUTCOMES:
        # These outcomes would otherwise accept a simultaneous machine fault as healthy.
        return tuple(
            name
            for name, sensor in machine.sensors.items()
            if name in alarm.sensors and not get_confirmation(sensor, "machine")
        )
    return tuple(alarm.sensors if alarm.kind != "machine" or outcome == "sensor_replaced" else machine.sensors)


def _dismiss_alarm(machine: MachineState, name: str, alarm: Alarm) -> None:
    """Dismiss what a sensor confirms now, unless that belongs to another alarm."""
    sensor = machine.sensors[name]
    if confirmed := sensor.vote_window.confirmed:
        report = SensorReport(machine.name, name, confirmed.condition, confirmed.severity, "", 0.0, confirmed.since)
        if find_related_alarm(machine.alarms, report) is alarm:
            dismiss_condition(sensor, confirmed.condition, alarm.severity)
    if alarm.kind == "sensor" and sensor.warning_window and sensor.warning_window.confirmed:
        sensor.is_warning_dismissed = True


def _close_with_outcome(machine: MachineState, alarm: Alarm, outcome: Outcome, command: Command) -> AlarmUpdate:
    for name in alarm.sensors:
        sensor = machine.sensors[name]
        if alarm.kind == "silence":
            sensor.is_timeout_dismissed = True
            if outcome == "false_alarm":  # so a pause this long is usual
                sensor.interval = max(sensor.interval, min(command.time - sensor.last.origin.arrived, INITIAL_TIMEOUT))
            continue
        start = min(alarm.opened_time, sensor.closed_span[0]) if sensor.closed_span else alarm.opened_time
        sensor.closed_span, sensor.late_run = (start, sensor.newest_time), None
        if outcome in _DISMISSING_OUTCOMES:
            _dismiss_alarm(machine, name, alarm)
            if outcome == "new_state" and alarm.kind == "sensor" and sensor.mounting.contradictions:
                sensor.mounting.is_weakly_coupled = True
        elif alarm.kind == "sensor":  # its stops were not the machine's
            sensor.stop_seconds = sensor.longest_stop_seconds = 0
    return close_alarm(machine.alarms, alarm, outcome, command.time, command.by, command.note)


def _set_maintenance(machine: MachineState, command: Command) -> None:
    if machine.maintenance and machine.maintenance[0] < command.time:
        elapsed_window = machine.maintenance[0], min(machine.maintenance[1], command.time)
        machine.past_maintenance = [*machine.past_maintenance[1 - _MAX_PAST_WINDOW_COUNT :], elapsed_window]
    machine.maintenance = command.window


def apply_command(machine: MachineState, command: Command) -> list[AlarmUpdate]:
    if any(command.id == applied.id for applied in machine.commands):
        return []
    machine.commands = [*machine.commands[1 - _MAX_COMMAND_COUNT :], command]
    alarm = next((alarm for alarm in machine.alarms if alarm.id == command.alarm), None)
    updates = []
    if command.action == "maintain":
        _set_maintenance(machine, command)
    elif command.action == "acknowledge" and alarm:
        updates.append(acknowledge_alarm(alarm, command.time, command.by, command.note))
    elif command.action == "close" and alarm and command.outcome:
        updates.append(_close_with_outcome(machine, alarm, command.outcome, command))
    for name in [name for name in command.sensors if name in machine.sensors]:
        if command.action == "retire":
            updates += remove_sensor_from_alarms(
                machine, name, ("machine", "sensor", "silence"), "retired", command.time, command.by
            )
            del machine.sensors[name]
        elif command.restarts_learning:
            sensor = machine.sensors[name]
            sensor.vote_window, sensor.warning_window, sensor.late_run = VoteWindow(), None, None
            sensor.dismissed, sensor.dismissed_levels, sensor.is_warning_dismissed = None, None, False
            sensor.last = build_learning_verdict(sensor.last)
            # Its running level is kept, in case it was not remounted after the work.
            sensor.mounting = replace(sensor.mounting, is_weakly_coupled=False, contradictions={})
    return updates

"""A machine's status. `ok` means that every sensor measures, and that the machine was compared and found normal."""

from typing import Literal, get_args

from rotorwatch.alarms.state import MachineState, SensorState, is_in_maintenance
from rotorwatch.records import HEALTHY, SENSOR_FAULT

Status = Literal[
    "critical",
    "warning",
    "sensor_fault",
    "abnormal",
    "dismissed",
    "no_data",
    "learning",
    "maintenance",
    "stopped",
    "ok",
]
STATUSES: tuple[Status, ...] = get_args(Status)  # most urgent first


def get_dismissed_condition(sensor: SensorState) -> str | None:
    if sensor.dismissed:
        return sensor.dismissed[0]
    return SENSOR_FAULT if sensor.is_warning_dismissed else "silence" if sensor.is_timeout_dismissed else None


def get_sensor_status(sensor: SensorState) -> Status:
    """Return what a sensor shows, regardless of alarms."""
    verdict, confirmed = sensor.last, sensor.vote_window.confirmed
    if get_dismissed_condition(sensor):
        return "dismissed"
    if verdict.condition == SENSOR_FAULT or (confirmed and confirmed.condition == SENSOR_FAULT):
        return "sensor_fault"
    if verdict.condition != HEALTHY or confirmed:
        return "abnormal"
    if verdict.phase == "learning":
        return "learning"
    return "stopped" if verdict.phase == "stopped" or sensor.is_paused else "ok"


def get_machine_status(machine: MachineState, now: float, has_missing_sensor: bool = False) -> Status:
    """`has_missing_sensor` says that a configured sensor has sent no captures."""
    if machine.alarms:
        severities = {alarm.severity for alarm in machine.alarms if alarm.kind == "machine"}
        return "critical" if "critical" in severities else "warning" if severities else "sensor_fault"
    if is_in_maintenance(machine, now):
        return "maintenance"
    statuses = set(map(get_sensor_status, machine.sensors.values()))
    if "ok" in statuses:
        statuses.discard("stopped")  # a weak axis, or a component that stops independently
    status: Status = min(statuses, key=STATUSES.index) if statuses else "no_data"
    return "no_data" if status == "ok" and has_missing_sensor else status

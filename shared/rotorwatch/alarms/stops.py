"""Detection of an implausibly long stop. A machine's only sensor reads as a stop when it has come off."""

from rotorwatch.alarms.state import MachineState, SensorState
from rotorwatch.records import SENSOR_FAULT, Verdict

_DAY = 86400.0
_MIN_STOP_SECONDS = 7 * _DAY
_MIN_STOP_RATIO = 2.0  # to the longest earlier stop
_MAX_GAP_INTERVALS = 3  # of a longer gap between captures, or a clock jump, only this much or a day counts


def track_stop(machine: MachineState, sensor: SensorState, previous: Verdict) -> None:
    """Extend the sensor's stop by its latest verdict. A verdict that shows the machine running ends all stops."""
    latest = sensor.last
    if latest.phase == previous.phase == "stopped":
        gap = latest.origin.plausible_time - previous.origin.plausible_time
        sensor.stop_seconds += int(min(max(gap, 0), max(_MAX_GAP_INTERVALS * sensor.interval, _DAY)))
    elif latest.phase != "stopped" and latest.condition != SENSOR_FAULT:
        for other in machine.sensors.values():
            if other.stop_seconds:
                other.longest_stop_seconds, other.stop_seconds = max(other.longest_stop_seconds, other.stop_seconds), 0


def is_stop_too_long(sensor: SensorState) -> bool:
    return sensor.stop_seconds > max(_MIN_STOP_SECONDS, _MIN_STOP_RATIO * sensor.longest_stop_seconds)


def describe_long_stop(sensor: SensorState) -> str:
    return (
        f"{sensor.last.origin.sensor} may have come off the machine. It has read as stopped for "
        f"{sensor.stop_seconds / _DAY:.1f} days; the longest earlier stop lasted "
        f"{sensor.longest_stop_seconds / _DAY:.1f} days. If long stops are normal, set `standby` in the fleet file."
    )

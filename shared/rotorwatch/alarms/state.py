"""What the voting stage stores for each machine."""

from msgspec import Struct, field

from rotorwatch.alarms.lateness import LateRun
from rotorwatch.alarms.life_cycle import Alarm, AlarmKind, AlarmUpdate, SensorReport, close_alarm, set_evidence
from rotorwatch.alarms.mounting import MountingState
from rotorwatch.alarms.pauses import PauseHistory
from rotorwatch.alarms.voting import Confirmation, Levels, VoteWindow
from rotorwatch.records import HEALTHY, SENSOR_FAULT, Command, Origin, Severity, Verdict, format_time


class SensorState(Struct, array_like=True):
    last: Verdict  # the latest live one, with the arrival time of the latest capture of any kind
    vote_window: VoteWindow = field(default_factory=VoteWindow)
    capture_count: int = 0
    interval: float = 0.0  # the longest usual time between captures, in seconds
    dismissed: tuple[str, Severity] | None = None  # closed by a user; it opens nothing until it clears or grows
    last_trend_time: float = 0.0  # the capture time of the newest trend point
    is_timeout_dismissed: bool = False  # until its next capture
    first_arrival: float = 0.0
    mounting: MountingState = field(default_factory=MountingState)
    dismissed_levels: Levels | None = None  # at the time of `dismissed`
    warning_window: VoteWindow | None = None  # the votes on sensor warnings, while there are any
    is_warning_dismissed: bool = False  # until it clears
    newest_time: float = 0.0  # a capture that is stamped earlier is late
    late_run: LateRun | None = None
    closed_span: tuple[float, float] | None = None  # the capture times that its closed alarms cover
    stop_seconds: int = 0  # of the current stop, in capture time
    longest_stop_seconds: int = 0  # of the earlier ones
    pause_history: PauseHistory = field(default_factory=PauseHistory)
    is_paused: bool = False  # its timeout has passed, which a regular pause or maintenance may explain


class MachineState(Struct, array_like=True):
    name: str
    sensors: dict[str, SensorState] = field(default_factory=dict)
    alarms: list[Alarm] = field(default_factory=list)  # the open ones
    maintenance: tuple[float, float] | None = None
    commands: list[Command] = field(default_factory=list)  # the latest ones
    past_maintenance: list[tuple[float, float]] = field(default_factory=list)  # the latest windows, for late captures


def is_in_maintenance(machine: MachineState, time: float) -> bool:
    if machine.maintenance is not None and machine.maintenance[0] <= time < machine.maintenance[1]:
        return True
    return bool(machine.past_maintenance) and any(start <= time < end for start, end in machine.past_maintenance)


def build_learning_verdict(last: Verdict) -> Verdict:
    """Return the latest state of a sensor that has yet to send a capture for its baseline."""
    return Verdict(last.origin, HEALTHY, "ok", phase="learning", progress=0.0, rms=last.rms)


def get_confirmation(sensor: SensorState, kind: AlarmKind) -> Confirmation | None:
    """Return what the sensor's live votes confirm for an alarm of `kind`."""
    confirmed = sensor.vote_window.confirmed
    if confirmed and (confirmed.condition == SENSOR_FAULT) == (kind == "sensor"):
        return confirmed
    return sensor.warning_window.confirmed if kind == "sensor" and sensor.warning_window else None


def describe_timeout(last: Origin) -> str:
    return f"No capture from {last.sensor} since {format_time(int(last.arrived))}."


def remove_sensor_from_alarms(
    machine: MachineState, name: str, kinds: tuple[AlarmKind, ...], outcome: str, time: float, by: str | None
) -> list[AlarmUpdate]:
    """Remove a sensor from the open alarms of these kinds, and close those that have no other."""
    updates = []
    for alarm in [alarm for alarm in machine.alarms if alarm.kind in kinds and name in alarm.sensors]:
        if alarm.sensors == [name]:
            updates.append(close_alarm(machine.alarms, alarm, outcome, time, by))
        else:
            alarm.sensors.remove(name)
            if alarm.sensor == name:
                successor = machine.sensors[alarm.sensors[0]]
                last, source = successor.last.origin, get_confirmation(successor, alarm.kind) or successor.last
                evidence = describe_timeout(last) if alarm.kind == "silence" else source.evidence
                report = SensorReport(
                    machine.name, last.sensor, alarm.condition, alarm.severity, evidence, last.arrived, last.time
                )
                set_evidence(alarm, report)
    return updates

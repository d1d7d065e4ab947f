"""The alarm life cycle: one alarm per machine and problem, from its opening to its close."""

from typing import Literal

from msgspec import Struct, field
from xxhash import xxh3_64_hexdigest

from rotorwatch.diagnosis.fault_types import get_family
from rotorwatch.records import OVERALL_LEVEL, SENSOR_FAULT, SEVERITIES, UNKNOWN, Origin, Record, Severity, format_time

AlarmKind = Literal["machine", "sensor", "silence"]
Step = Literal["opened", "escalated", "renamed", "acknowledged", "closed"]

_UNCLASSIFIED = (UNKNOWN, OVERALL_LEVEL)
_MAX_EVENT_COUNT = 100
_EVIDENCE_REFRESH_SECONDS = 3600.0  # each new text of an alarm's evidence is a new series in Prometheus
_SENSOR_HANDOVER_SECONDS = 86400.0  # without a report from an alarm's own sensor, after which another's is used


def _get_plausible_time(captured: float | None, arrived: float) -> float:
    return arrived if captured is None else Origin("", "", captured, arrived, 0).plausible_time


class Event(Struct, frozen=True):
    step: Step
    time: float  # by ingest's or the console's clock
    captured: float | None  # the time of the capture that caused it
    sensor: str | None
    condition: str
    severity: Severity
    by: str | None = None
    note: str = ""

    @property
    def plausible_time(self) -> float:
        """The time that people see: the capture's, if there is one and its clock can be right."""
        return _get_plausible_time(self.captured, self.time)


class Alarm(Struct):
    id: str
    machine: str
    kind: AlarmKind
    condition: str
    severity: Severity
    sensor: str  # the source of its evidence
    sensors: list[str]  # all that report it
    evidence: str  # for notifications: `latest` as of the last step, or of the start of the alarm's current hour
    since: float  # when it opened, by ingest's clock
    acknowledged_by: str | None = None
    outcome: str | None = None  # set when it closes: a user's, or `recovered` or `retired`
    events: list[Event] = field(default_factory=list)
    latest: str = ""  # the evidence of the latest capture that showed the condition
    last_seen: float = 0.0  # that capture's arrival time
    last_captured: float = 0.0  # and its plausible capture time
    has_ceased: bool = False  # none of its sensors shows the condition any more

    def __post_init__(self) -> None:
        self.latest, self.last_seen = self.latest or self.evidence, self.last_seen or self.since
        self.last_captured = self.last_captured or self.last_seen

    @property
    def opened_time(self) -> float:
        """The plausible time of the capture that opened it."""
        return self.events[0].plausible_time if self.events else self.since


class SensorReport(Struct, frozen=True):
    """The abnormal condition that one sensor shows now."""

    machine: str
    sensor: str
    condition: str
    severity: Severity
    evidence: str
    time: float
    captured: float | None = None  # None for a sensor timeout, which no capture causes
    is_late: bool = False  # the sensor has sent a newer capture

    @property
    def plausible_time(self) -> float:
        return _get_plausible_time(self.captured, self.time)

    @property
    def kind(self) -> AlarmKind:
        return "silence" if self.captured is None else "sensor" if self.condition == SENSOR_FAULT else "machine"


class AlarmUpdate(Record):
    """One step of an alarm's life cycle: the output of the voting stage. It is never stored in this form."""

    alarm: Alarm
    event: Event

    def format_summary(self) -> str:
        alarm, event = self.alarm, self.event
        return f"{alarm.machine}: alarm {event.step}, {event.severity}, {event.condition}. {event.note}".strip()

    def to_dict(self) -> dict[str, object]:
        """Return the public form, as on the `alarms` topic and in `replay --json`."""
        alarm, event = self.alarm, self.event
        return {
            "format": 1,
            "event": event.step,
            "time": format_time(event.plausible_time),
            "received": format_time(event.time),
            "alarm": alarm.id,
            "machine": alarm.machine,
            "sensor": event.sensor or alarm.sensor,
            "condition": event.condition,
            "severity": event.severity,
            "note": event.note,
            "by": event.by,
            "outcome": alarm.outcome if event.step == "closed" else None,
        }


def _append_event(alarm: Alarm, event: Event) -> AlarmUpdate:
    alarm.events.append(event)
    del alarm.events[1 : 1 - _MAX_EVENT_COUNT]
    return AlarmUpdate(alarm, event)


def _append_report_event(alarm: Alarm, step: Step, report: SensorReport) -> AlarmUpdate:
    event = Event(
        step, report.time, report.captured, report.sensor, alarm.condition, alarm.severity, note=report.evidence
    )
    return _append_event(alarm, event)


def set_evidence(alarm: Alarm, report: SensorReport) -> None:
    alarm.sensor, alarm.evidence, alarm.latest = report.sensor, report.evidence, report.evidence
    alarm.last_seen, alarm.last_captured = report.time, report.plausible_time


def _is_superseded(alarm: Alarm, report: SensorReport) -> bool:
    return report.is_late and report.plausible_time < alarm.last_captured


def _is_compatible(alarm: Alarm, report: SensorReport) -> bool:
    return report.condition == alarm.condition or report.condition in _UNCLASSIFIED or alarm.condition in _UNCLASSIFIED


def find_related_alarm(alarms: list[Alarm], report: SensorReport) -> Alarm | None:
    def is_related(alarm: Alarm) -> bool:
        is_same_family = get_family(report.condition) == get_family(alarm.condition)
        return _is_compatible(alarm, report) or (is_same_family and report.sensor in alarm.sensors)

    candidates = [alarm for alarm in alarms if alarm.kind == report.kind and is_related(alarm)]
    return max(candidates, key=lambda a: (a.condition == report.condition, report.sensor in a.sensors), default=None)


def assign_unused_id(alarm: Alarm, used_ids: set[str]) -> None:
    """An id derives from a capture, so a repeat of that capture would otherwise reuse it."""
    while alarm.id in used_ids:
        alarm.id = xxh3_64_hexdigest(alarm.id.encode())


def apply_report(alarms: list[Alarm], report: SensorReport, id_seed: int) -> list[AlarmUpdate]:
    """Open, reclassify or escalate one of a machine's alarms. `id_seed` makes a new id the same in every replay."""
    alarm = find_related_alarm(alarms, report)
    if alarm is None:
        alarm = Alarm(
            id=xxh3_64_hexdigest(f"{report.machine}\n{report.sensor}\n{report.kind}".encode(), id_seed),
            machine=report.machine,
            kind=report.kind,
            condition=report.condition,
            severity=report.severity,
            sensor=report.sensor,
            sensors=[report.sensor],
            evidence=report.evidence,
            since=report.time,
            last_captured=report.plausible_time,
        )
        alarms.append(alarm)
        return [_append_report_event(alarm, "opened", report)]
    if _is_superseded(alarm, report):
        return []
    updates = []
    if report.sensor not in alarm.sensors:
        alarm.sensors.append(report.sensor)
    has_new_class = report.condition not in _UNCLASSIFIED and report.condition != alarm.condition
    if has_new_class and (alarm.condition in _UNCLASSIFIED or report.sensor == alarm.sensor):
        alarm.condition = report.condition
        set_evidence(alarm, report)
        updates.append(_append_report_event(alarm, "renamed", report))
    if SEVERITIES.index(report.severity) > SEVERITIES.index(alarm.severity):
        # The acknowledgement was of the warning only.
        alarm.severity, alarm.acknowledged_by = report.severity, None
        if report.condition == alarm.condition:
            set_evidence(alarm, report)
        updates.append(_append_report_event(alarm, "escalated", report))
    return updates


def refresh_evidence(alarms: list[Alarm], report: SensorReport) -> None:
    """Update an open alarm's evidence from one capture. That is not a step, and notifies nobody."""
    alarm = find_related_alarm(alarms, report)
    if (
        alarm is None
        or not _is_compatible(alarm, report)
        or report.sensor not in alarm.sensors
        or _is_superseded(alarm, report)
    ):
        return
    if report.time - alarm.last_seen >= (0 if report.sensor == alarm.sensor else _SENSOR_HANDOVER_SECONDS):
        period = (report.time - alarm.since) // _EVIDENCE_REFRESH_SECONDS
        if period > (alarm.last_seen - alarm.since) // _EVIDENCE_REFRESH_SECONDS:
            set_evidence(alarm, report)
        alarm.latest, alarm.last_seen, alarm.last_captured = report.evidence, report.time, report.plausible_time


def acknowledge_alarm(alarm: Alarm, time: float, by: str, note: str) -> AlarmUpdate:
    alarm.acknowledged_by = by
    return _append_event(alarm, Event("acknowledged", time, None, None, alarm.condition, alarm.severity, by, note))


def close_alarm(
    alarms: list[Alarm], alarm: Alarm, outcome: str, time: float, by: str | None, note: str = ""
) -> AlarmUpdate:
    alarms.remove(alarm)
    alarm.outcome = outcome
    return _append_event(alarm, Event("closed", time, None, None, alarm.condition, alarm.severity, by, note))

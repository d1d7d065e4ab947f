"""The JSON documents that the API returns and the pages render. Times are ISO 8601. Store reads block.

Dictionary keys and the field names of the query structs are public.
"""

import time
from collections import Counter
from typing import Annotated, Any

from msgspec import Meta, Struct

from rotorwatch.alarms import voting
from rotorwatch.alarms.life_cycle import Alarm
from rotorwatch.alarms.state import MachineState, SensorState
from rotorwatch.alarms.status import STATUSES, Status, get_dismissed_condition, get_sensor_status
from rotorwatch.alarms.trends import Trend
from rotorwatch.config.fleet import Fleet
from rotorwatch.records import SpectrumSnapshot, format_time
from rotorwatch_services.console import history, lookup, overview
from rotorwatch_services.console.overview import MachineSummary, get_anomaly_distance
from rotorwatch_services.context import ServiceContext
from rotorwatch_services.store import require_initialized_store
from rotorwatch_services.store.tables import ALARMS, SNAPSHOTS, TRENDS, make_key

type View = dict[str, Any]


class PageQuery(Struct, forbid_unknown_fields=True, kw_only=True):
    offset: Annotated[int, Meta(ge=0)] = 0
    limit: Annotated[int, Meta(ge=1, le=10_000)] = 100


class MachineQuery(PageQuery):
    q: str = ""
    status: Status | None = None
    site: str | None = None
    team: str | None = None


class HistoryQuery(PageQuery):
    machine: str | None = None


def _paginate_items[T](query: PageQuery, items: list[T]) -> tuple[View, list[T]]:
    pagination = {"total": len(items), "offset": query.offset, "limit": query.limit}
    return pagination, items[query.offset : query.offset + query.limit]


def _serialize_alarm(alarm: Alarm) -> View:
    return {
        "id": alarm.id,
        "machine": alarm.machine,
        "kind": alarm.kind,
        "condition": alarm.condition,
        "severity": alarm.severity,
        "sensor": alarm.sensor,
        "sensors": alarm.sensors,
        "evidence": alarm.evidence,
        "latest": alarm.latest,
        "since": format_time(alarm.opened_time),
        "last_seen": format_time(alarm.last_captured),
        "ceased": alarm.has_ceased,
        "acknowledged_by": alarm.acknowledged_by,
        "outcome": alarm.outcome,
    }


def _serialize_alarm_with_routing(alarm: Alarm, fleet_config: Fleet) -> View:
    config = fleet_config.get_machine(alarm.machine)
    return _serialize_alarm(alarm) | {"site": config.site, "team": config.team}


def list_open_alarms(context: ServiceContext, machine_name: str | None = None) -> list[View]:
    if machine_name is None:
        open_alarms = [alarm for machine_alarms in ALARMS.get_all(context.store).values() for alarm in machine_alarms]
        require_initialized_store(context.store)
    else:
        open_alarms = lookup.get_machine(context, machine_name).alarms
    fleet_config = context.get_fleet()
    return [
        _serialize_alarm_with_routing(alarm, fleet_config) for alarm in sorted(open_alarms, key=overview.rank_alarm)
    ]


def get_alarm(context: ServiceContext, alarm_id: str) -> View:
    alarm = lookup.get_alarm(context.store, alarm_id)
    events = [history.serialize_entry(entry) for entry in history.iter_alarm_entries(alarm)]
    return _serialize_alarm_with_routing(alarm, context.get_fleet()) | {"events": events}


def _serialize_summary(summary: MachineSummary) -> View:
    verdicts = summary.verdicts
    worst_verdict = max(verdicts, key=lambda verdict: get_anomaly_distance(verdict) or -1, default=None)
    return {
        "name": summary.name,
        "site": summary.config.site,
        "team": summary.config.team,
        "gateway": summary.config.gateway,
        "status": summary.status,
        "in_maintenance": summary.in_maintenance,
        "review": any(verdict.review for verdict in verdicts),
        "progress": min((verdict.progress for verdict in verdicts if verdict.phase == "learning"), default=None),
        "sensor": worst_verdict.origin.sensor if worst_verdict else None,
        "distance": get_anomaly_distance(worst_verdict) if worst_verdict else None,
        "velocity": max((verdict.velocity for verdict in verdicts if verdict.velocity is not None), default=None),
        "dismissed": summary.dismissed,
        "captured": format_time(max(verdict.origin.plausible_time for verdict in verdicts)) if verdicts else None,
        "received": format_time(max(verdict.origin.arrived for verdict in verdicts)) if verdicts else None,
        "behind_since": None if summary.behind_since is None else format_time(summary.behind_since),
        "alarms": list(map(_serialize_alarm, summary.alarms)),
    }


def list_machines(context: ServiceContext, query: MachineQuery) -> View:
    """Return one page of matching machines. `counts` applies every filter except `query.status`."""
    matches = [
        summary
        for summary in overview.search_machines(overview.summarize_fleet(context), query.q)
        if query.site in (None, summary.config.site) and query.team in (None, summary.config.team)
    ]
    status_counts = dict.fromkeys(STATUSES, 0) | Counter(summary.status for summary in matches)
    pagination, page = _paginate_items(query, [match for match in matches if query.status in (None, match.status)])
    return pagination | {"counts": status_counts, "machines": list(map(_serialize_summary, page))}


def _serialize_sensor(name: str, sensor: SensorState | None) -> View:
    if sensor is None:
        return {"name": name, "status": "no_data", "phase": "no_data", "captures": 0}
    verdict = sensor.last
    return {
        "name": name,
        "status": get_sensor_status(sensor),
        "phase": verdict.phase,
        "progress": verdict.progress,
        "review": verdict.review,
        "state": verdict.operating_state,
        "condition": verdict.condition,
        "severity": verdict.severity,
        "evidence": verdict.evidence,
        "warning": verdict.sensor_warning,
        "estimated_rpm": verdict.estimated_rpm,
        "rpm_uncertainty": verdict.rpm_uncertainty,
        "rms": verdict.rms,
        "velocity": verdict.velocity,
        "distance": get_anomaly_distance(verdict),
        "captured": format_time(verdict.origin.plausible_time),
        "received": format_time(verdict.origin.arrived),
        "captures": sensor.capture_count,
        "votes": voting.count_votes(sensor.vote_window),
        "dismissed": get_dismissed_condition(sensor),
    }


def serialize_machine(context: ServiceContext, machine: MachineState) -> View:
    config, now, window = context.get_fleet().get_machine(machine.name), time.time(), machine.maintenance
    all_names = {*overview.list_missing_sensors(machine, config), *machine.sensors}
    sensor_names = dict.fromkeys([*(name for name in config.sensors if name in all_names), *machine.sensors])
    summary = overview.summarize_machine(machine, config, now, overview.read_partition_lag(context.store))
    return _serialize_summary(summary) | {
        "maintenance": {"start": format_time(window[0]), "end": format_time(window[1])}
        if window and now < window[1]
        else None,
        "sensors": [_serialize_sensor(name, machine.sensors.get(name)) for name in sensor_names],
    }


def list_events(context: ServiceContext, query: HistoryQuery) -> View:
    pagination, entries = _paginate_items(query, history.read_entries(context, query.machine))
    return pagination | {"events": list(map(history.serialize_entry, entries))}


def _serialize_snapshot(snapshot: SpectrumSnapshot | None, subject: str) -> View:
    if snapshot is None:
        raise lookup.NotFoundError(f"no spectrum snapshot is stored for {subject}")
    arrays = {
        "spectrum_hz": snapshot.spectrum_hz,
        "spectrum": snapshot.spectrum,
        "spectrum_baseline": snapshot.spectrum_baseline,
        "envelope_hz": snapshot.envelope_hz,
        "envelope": snapshot.envelope,
        "envelope_baseline": snapshot.envelope_baseline,
    }
    return {key: None if array is None else array.tolist() for key, array in arrays.items()} | {"marks": snapshot.marks}


def get_alarm_spectra(context: ServiceContext, alarm_id: str) -> View:
    """Return the spectrum snapshot that was stored when the alarm opened."""
    alarm = lookup.get_alarm(context.store, alarm_id)
    return _serialize_snapshot(SNAPSHOTS.get(context.store, alarm.id), f"alarm {alarm.id}")


def get_current_spectra(context: ServiceContext, machine_name: str, sensor_name: str) -> View:
    lookup.require_sensors(lookup.get_machine(context, machine_name), [sensor_name])
    snapshot = lookup.get_current_snapshot(context.store, machine_name, sensor_name)
    return _serialize_snapshot(snapshot, f"sensor {sensor_name!r} of {machine_name}")


def get_trend(context: ServiceContext, machine_name: str, sensor_name: str) -> list[View]:
    lookup.require_sensors(lookup.get_machine(context, machine_name), [sensor_name])
    trend = TRENDS.get(context.store, make_key(machine_name, sensor_name)) or Trend()
    return [
        {"time": format_time(capture_time), "distance": distance, "rms": rms, "velocity": velocity}
        for capture_time, (distance, rms, velocity) in zip(trend.times.tolist(), trend.levels.tolist(), strict=True)
    ]


def get_pipeline_lag(context: ServiceContext) -> View | None:
    """Return since when the slowest partition lags and whether other partitions are current, or None without lag."""
    lag = overview.read_partition_lag(context.store)
    if not lag.behind_since:
        return None
    return {
        "since": format_time(min(lag.behind_since.values())),
        "is_partial": len(lag.behind_since) < lag.partition_count,
    }

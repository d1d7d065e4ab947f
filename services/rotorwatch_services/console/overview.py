"""The fleet overview: one summary per machine, sorted by urgency."""

import time
from urllib.parse import quote

from msgspec import Struct

from rotorwatch.alarms.life_cycle import Alarm
from rotorwatch.alarms.state import MachineState, is_in_maintenance
from rotorwatch.alarms.status import STATUSES, Status, get_dismissed_condition, get_machine_status
from rotorwatch.config import fleet
from rotorwatch.records import SENSOR_FAULT, SEVERITIES, Verdict
from rotorwatch.serialization.codec import unpack_value
from rotorwatch_services.context import ServiceContext
from rotorwatch_services.partitions import get_partition
from rotorwatch_services.settings import Settings
from rotorwatch_services.store import Store, require_initialized_store
from rotorwatch_services.store.tables import CLOCKS, MACHINES

_LAG_THRESHOLD_S = 60.0


class PartitionLag(Struct, frozen=True):
    partition_count: int
    behind_since: dict[int, float]  # for each lagging partition, the latest arrival time that voting has processed

    def get_behind_since(self, machine_name: str) -> float | None:
        if not self.behind_since:
            return None
        return self.behind_since.get(get_partition(machine_name, self.partition_count))


def read_partition_lag(store: Store) -> PartitionLag:
    clocks, now = CLOCKS.get_all(store), time.time()
    if not clocks:
        return PartitionLag(1, {})
    # Clocks beyond the newest clock's partition count were restored from a larger cluster, and are ignored.
    # A partition without a clock has been stalled since the start.
    newest = max(clocks.values(), key=lambda clock: clock.latest)
    behind_since = {}
    for partition in range(newest.partition_count):
        processed_time = clocks[str(partition)].latest if str(partition) in clocks else newest.recovered_at
        if now - processed_time > _LAG_THRESHOLD_S:
            behind_since[partition] = processed_time
    return PartitionLag(newest.partition_count, behind_since)


class MachineSummary(Struct, frozen=True, gc=False):
    name: str
    config: fleet.MachineConfig
    status: Status
    in_maintenance: bool
    alarms: list[Alarm]  # most urgent first
    verdicts: list[Verdict]  # the latest of each sensor
    dismissed: list[str]  # conditions that were closed and persist
    behind_since: float | None  # captures with a later arrival time have not been evaluated


def build_machine_path(machine_name: str) -> str:
    """The name is a query parameter, because browsers and proxies normalize dots and slashes in a path."""
    return f"machine?name={quote(machine_name, safe='')}"


def get_console_url(settings: Settings) -> str:
    return (settings.console_url or settings.get_url("console")).rstrip("/")


def get_anomaly_distance(verdict: Verdict) -> float | None:
    """Return None if the capture was not compared with a baseline, because 0 would read as healthy."""
    return verdict.distance if verdict.phase == "watching" and verdict.condition != SENSOR_FAULT else None


def rank_alarm(alarm: Alarm) -> tuple[object, ...]:
    """Return a sort key that puts the most urgent alarm first."""
    return (
        alarm.kind != "machine",
        -SEVERITIES.index(alarm.severity),
        alarm.acknowledged_by is not None,
        alarm.opened_time,
    )


def list_missing_sensors(machine: MachineState, config: fleet.MachineConfig) -> list[str]:
    """Return the configured sensors that have sent no captures. A configured `de` may send as `de.x`."""
    return [
        name
        for name in config.sensors
        if name not in machine.sensors and all(other.rpartition(".")[0] != name for other in machine.sensors)
    ]


def summarize_machine(
    machine: MachineState, config: fleet.MachineConfig, now: float, lag: PartitionLag
) -> MachineSummary:
    alarms = sorted(machine.alarms, key=rank_alarm) if machine.alarms else machine.alarms
    verdicts = [sensor.last for sensor in machine.sensors.values()]
    status = get_machine_status(machine, now, bool(list_missing_sensors(machine, config)))
    dismissed = sorted(set(filter(None, map(get_dismissed_condition, machine.sensors.values()))))
    behind_since = lag.get_behind_since(machine.name)
    return MachineSummary(
        machine.name, config, status, is_in_maintenance(machine, now), alarms, verdicts, dismissed, behind_since
    )


def _rank_machine(summary: MachineSummary) -> tuple[object, ...]:
    # Anomaly distance is excluded: below the threshold it is noise, and would reorder the list at every refresh.
    is_uncertain = summary.behind_since is not None or any(verdict.review for verdict in summary.verdicts)
    alarm_rank = rank_alarm(summary.alarms[0]) if summary.alarms else ()
    return STATUSES.index(summary.status), alarm_rank, not is_uncertain, summary.name


def _build_search_text(summary: MachineSummary) -> str:
    terms = [summary.name, summary.config.site, summary.config.team, summary.config.gateway]
    terms += [verdict.origin.sensor for verdict in summary.verdicts]
    terms += [f"{alarm.condition} {alarm.condition.replace('_', ' ')}" for alarm in summary.alarms]
    terms += [f"dismissed {condition} {condition.replace('_', ' ')}" for condition in summary.dismissed]
    terms += ["silence silent" for alarm in summary.alarms if alarm.kind == "silence"]
    terms += ["behind"] if summary.behind_since is not None else []
    return "\n".join(terms).casefold()


def search_machines(summaries: list[MachineSummary], query: str) -> list[MachineSummary]:
    """Return the machines with every word of `query` in their name, site, team, gateway, sensors or conditions."""
    if not (words := query.casefold().split()):
        return summaries
    return [summary for summary in summaries if all(map(_build_search_text(summary).__contains__, words))]


def summarize_fleet(context: ServiceContext) -> list[MachineSummary]:
    fleet_config, now, lag = context.get_fleet(), time.time(), read_partition_lag(context.store)
    rows = context.store.read_table(MACHINES.name)
    require_initialized_store(
        context.store
    )  # after the read, so that a concurrent state loss is not reported as an empty fleet
    # Decode one machine at a time: with all of them in memory, garbage collection dominates the run time.
    summaries = [
        summarize_machine(unpack_value(packed, MachineState), fleet_config.get_machine(name), now, lag)
        for name, packed in rows.items()
    ]
    summaries += [
        summarize_machine(MachineState(name), config, now, lag)
        for name, config in fleet_config.machines.items()
        if name not in rows
    ]
    return sorted(summaries, key=_rank_machine)

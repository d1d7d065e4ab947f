"""The gauges that are read from the store at each scrape.

The exposition format is written directly, because prometheus_client makes a scrape of a large fleet much slower.
benchmarks/console.py compares the two.
"""

import time
from collections import Counter
from collections.abc import Iterator

from rotorwatch.alarms.status import STATUSES
from rotorwatch_services import metrics
from rotorwatch_services.console import overview
from rotorwatch_services.context import ServiceContext

type Sample = tuple[metrics.StoredGauge, tuple[str, ...], float]  # gauge, label values, value


def _escape_label_value(value: str) -> str:
    return value.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")


def collect_samples(context: ServiceContext) -> Iterator[Sample]:
    summaries, now = overview.summarize_fleet(context), time.time()
    console_url = overview.get_console_url(context.settings)
    yield metrics.DELAY, (), now - min(overview.read_partition_lag(context.store).behind_since.values(), default=now)
    status_counts = Counter((summary.config.site, summary.status) for summary in summaries)
    for site in sorted({site for site, _ in status_counts}) or [""]:
        for status in STATUSES:
            yield metrics.MACHINES, (site, status), status_counts[site, status]
    for summary in summaries:
        if summary.in_maintenance:
            yield metrics.MAINTENANCE, (summary.name,), 1
        for alarm in summary.alarms:
            routing_labels = summary.config.site, summary.config.team, summary.config.gateway
            yield (
                metrics.ALARM,
                (alarm.id, summary.name, *routing_labels, alarm.kind, alarm.severity),
                alarm.opened_time,
            )
            page_url = f"{console_url}/{overview.build_machine_path(summary.name)}"
            yield metrics.ALARM_INFO, (alarm.id, alarm.condition, alarm.sensor, alarm.evidence, page_url), 1
            if alarm.acknowledged_by is not None:
                yield metrics.ALARM_ACKNOWLEDGED, (alarm.id,), 1
        for verdict in summary.verdicts:
            sensor_labels = summary.name, verdict.origin.sensor
            yield metrics.RMS, sensor_labels, verdict.rms
            if verdict.velocity is not None:
                yield metrics.VELOCITY, sensor_labels, verdict.velocity
            if verdict.estimated_rpm is not None:
                yield metrics.ESTIMATED_SPEED, sensor_labels, verdict.estimated_rpm
            if verdict.rpm_uncertainty is not None:
                yield metrics.SPEED_UNCERTAINTY, sensor_labels, verdict.rpm_uncertainty
            if (distance := overview.get_anomaly_distance(verdict)) is not None:
                yield metrics.DISTANCE, sensor_labels, distance
            elif verdict.phase == "learning":
                yield metrics.LEARNING, sensor_labels, verdict.progress


def render_exposition(context: ServiceContext) -> bytes:
    """Return all stored gauges in the Prometheus text format."""
    lines, line_formats = {}, {}
    for gauge in metrics.STORED_GAUGES:
        lines[gauge.name] = [f"# HELP {gauge.name} {gauge.help_text}\n# TYPE {gauge.name} gauge\n"]
        line_formats[gauge.name] = gauge.name + "{" + ",".join(f'{name}="%s"' for name in gauge.labels) + "} %.12g\n"
    for gauge, label_values, value in collect_samples(context):
        lines[gauge.name].append(line_formats[gauge.name] % (*map(_escape_label_value, label_values), value))
    return "".join(map("".join, lines.values())).encode()

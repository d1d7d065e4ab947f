"""Builds the dashboards with Grafana's Foundation SDK. Run it to regenerate dashboards/*.json."""

from pathlib import Path

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as style
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

Panel = stat.Panel | table.Panel | timeseries.Panel

DATA_SOURCE = model.DataSourceRef("prometheus", "prometheus")
STATUS_COLORS = {
    "critical": "red",
    "warning": "orange",
    "sensor_fault": "purple",
    "abnormal": "yellow",
    "dismissed": "dark-yellow",
    "no_data": "text",
    "learning": "blue",
    "maintenance": "light-blue",
    "stopped": "gray",
    "ok": "green",
}
# Backticks make a raw PromQL string, so quotes and backslashes in a name need no escaping.
SITE_SELECTOR = "site=~`${site:regex}`"
MACHINE_SELECTOR = "machine=`${machine:raw}`"


def _format_title(name: str) -> str:
    return name.replace("_", " ").capitalize()


def _build_thresholds(*steps: tuple[float | None, str]) -> dashboard.ThresholdsConfig:
    thresholds = [model.Threshold(value, color) for value, color in steps]
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(thresholds)


def _build_link(title: str, url: str) -> list[model.DynamicConfigValue]:
    return [model.DynamicConfigValue("links", [{"title": title, "url": url}])]


def _build_stat(title: str, query: str, colors: dashboard.ThresholdsConfig, span: int, legend: str = "") -> stat.Panel:
    return (
        stat.Panel()
        .title(title)
        .datasource(DATA_SOURCE)
        .with_target(prometheus.Dataquery().ref_id("A").expr(query).legend_format(legend).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .color_mode(style.BigValueColorMode.VALUE)
        .thresholds(colors)
        .span(span)
        .height(4)
    )


def _build_graph(title: str, description: str, unit: str, queries: dict[str, str], span: int = 12) -> timeseries.Panel:
    """`queries` maps each legend to its query."""
    legend = common.VizLegendOptions().show_legend(True).placement(style.LegendPlacement.BOTTOM)
    panel = (
        timeseries.Panel()
        .title(title)
        .description(description)
        .datasource(DATA_SOURCE)
        .unit(unit)
        .min(0)
        .legend(legend)
    )
    for ref_id, (name, query) in zip("ABCD", queries.items(), strict=False):
        panel.with_target(prometheus.Dataquery().ref_id(ref_id).expr(query).legend_format(name).range())
    return panel.span(span).height(8)


def _build_table(title: str, query: str, columns: list[str], value: str, unit: str, span: int = 12) -> table.Panel:
    """A row per series: the labels in `columns`, then the value, largest first. A machine links to its dashboard."""
    order = {name: index for index, name in enumerate([*columns, "Value"])}
    layout = {"indexByName": order, "includeByName": dict.fromkeys(order, True), "renameByName": {"Value": value}}
    return (
        table.Panel()
        .title(title)
        .datasource(DATA_SOURCE)
        .with_target(prometheus.Dataquery().ref_id("A").expr(query).format(PromQueryFormat.TABLE).instant())
        .with_transformation(model.DataTransformerConfig("organize", options=layout))
        .sort_by([common.TableSortByFieldState().display_name(value).desc(True)])
        .override_by_name(value, [model.DynamicConfigValue("unit", unit)])
        .override_by_name(
            "machine", _build_link("Trends", "/d/rotorwatch-machine?var-machine=${__value.text:percentencode}")
        )
        .no_value("None")
        .span(span)
        .height(9)
    )


def _build_alarm_table(selector: str) -> table.Panel:
    alarms = (
        f'rotorwatch:alarm:since{{{selector}, severity="critical"}} or on (alarm) rotorwatch:alarm:since{{{selector}}}'
    )
    query = f"({alarms}) * 1000"
    columns = ["machine", "severity", "condition", "sensor", "evidence", "site", "team", "page"]
    colors = [{"type": "value", "options": {name: {"color": STATUS_COLORS[name]} for name in ("critical", "warning")}}]
    return (
        _build_table("Open alarms", query, columns, "since", "dateTimeFromNow", span=24)
        .override_by_name("page", [model.DynamicConfigValue("custom.hidden", True)])
        .override_by_name("condition", _build_link("Open in the console", "${__data.fields.page:raw}"))
        .override_by_name("evidence", [model.DynamicConfigValue("custom.minWidth", 450)])
        .override_by_name(
            "severity",
            [
                model.DynamicConfigValue("mappings", colors),
                model.DynamicConfigValue("custom.cellOptions", {"type": "color-text"}),
            ],
        )
    )


def _build_variable(name: str, metric: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(name)
        .label(_format_title(name))
        .datasource(DATA_SOURCE)
        .query(f"label_values({metric}, {name})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.NATURAL_ASC)
    )


def _build_dashboard(name: str, period: str, panels: list[Panel]) -> dashboard.Dashboard:
    navigation = dashboard.DashboardLink("Rotorwatch").type(model.DashboardLinkType.DASHBOARDS).tags(["rotorwatch"])
    builder = dashboard.Dashboard(f"Rotorwatch {name}").uid(f"rotorwatch-{name}").tags(["rotorwatch"]).link(navigation)
    for panel_id, panel in enumerate(panels, 1):
        builder.with_panel(panel.id(panel_id))
    return builder.time(f"now-{period}", "now").refresh("30s").tooltip(model.DashboardCursorSync.CROSSHAIR)


# Each replica of the console exports the same stored gauges, so their queries take the max and never the sum.
def _format_machine_count_query(selector: str) -> str:
    return f"sum by (status) (max by (site, status) (rotorwatch_machines{{{selector}}}))"


def _format_sensor_query(metric: str, selector: str = "") -> str:
    return f"max by (machine, sensor) ({metric}{{{selector}}})"


def build_fleet_dashboard() -> dashboard.Dashboard:
    counts = [
        _build_stat(
            _format_title(status),
            _format_machine_count_query(f'{SITE_SELECTOR}, status="{status}"'),
            _build_thresholds((None, "text"), (1, color)),
            3 if index < 4 else 2,  # ten panels in a row of 24 units
        )
        for index, (status, color) in enumerate(STATUS_COLORS.items())
    ]
    history = _build_graph(
        "Machines that are not OK",
        "",
        "none",
        {"{{status}}": _format_machine_count_query(f'{SITE_SELECTOR}, status!="ok"')},
        24,
    )
    for status, color in STATUS_COLORS.items():
        history.override_by_name(status, [model.DynamicConfigValue("color", {"mode": "fixed", "fixedColor": color})])
    rankings = [
        _build_table(
            f"{title}, of all sites", f"topk(20, {_format_sensor_query(metric)})", ["machine", "sensor"], value, unit
        )
        for title, metric, value, unit in [
            ("Highest anomaly distance", "rotorwatch_sensor_distance", "distance", "short"),
            ("Highest velocity", "rotorwatch_sensor_velocity_mm_per_second", "velocity", "suffix: mm/s"),
        ]
    ]
    all_sites = model.VariableOption(True, "All", "$__all")
    site = (
        _build_variable("site", "rotorwatch_machines").multi(True).include_all(True).all_value(".*").current(all_sites)
    )
    return _build_dashboard(
        "fleet", "7d", [*counts, _build_alarm_table(SITE_SELECTOR), history.decimals(0), *rankings]
    ).with_variable(site)


def build_machine_dashboard() -> dashboard.Dashboard:
    def build_trend(title: str, description: str, unit: str, metric: str) -> timeseries.Panel:
        return _build_graph(title, description, unit, {"{{sensor}}": _format_sensor_query(metric, MACHINE_SELECTOR)})

    dashed = common.GraphThresholdsStyleConfig().mode(style.GraphThresholdsStyleMode.DASHED)
    panels: list[Panel] = [
        build_trend(
            "Anomaly distance",
            "Distance from the baseline; 1 is the anomaly threshold.",
            "short",
            "rotorwatch_sensor_distance",
        )
        .thresholds(_build_thresholds((None, "green"), (1, "orange")))
        .thresholds_style(dashed),
        build_trend(
            "Velocity", "RMS over the band of ISO 20816-3.", "suffix: mm/s", "rotorwatch_sensor_velocity_mm_per_second"
        ),
        build_trend("Acceleration", "RMS, in g where the unit is known.", "short", "rotorwatch_sensor_rms"),
        build_trend(
            "Learning",
            "Shown only while a sensor learns its baseline.",
            "percentunit",
            "rotorwatch_sensor_learning_ratio",
        ).max(1),
        build_trend(
            "Estimated speed", "Shaft speed estimated from the signal.", "rotrpm", "rotorwatch_sensor_estimated_rpm"
        ),
        build_trend("Speed uncertainty", "One standard deviation.", "rotrpm", "rotorwatch_sensor_rpm_uncertainty"),
        _build_alarm_table(MACHINE_SELECTOR),
    ]
    return _build_dashboard("machine", "7d", panels).with_variable(_build_variable("machine", "rotorwatch_sensor_rms"))


def build_pipeline_dashboard() -> dashboard.Dashboard:
    def format_rate(metric: str, label: str = "service") -> str:
        return f"sum by ({label}) (rate({metric}[$__rate_interval]))"

    def build_grouped_graph(
        title: str, description: str, unit: str, query: str, label: str = "service"
    ) -> timeseries.Panel:
        return _build_graph(title, description, unit, {"{{" + label + "}}": query}, span=8)

    red_at_zero = _build_thresholds((None, "red"), (1, "green"))
    latency = format_rate("rotorwatch_latency_seconds_bucket", "le")
    quantiles = {"median": f"histogram_quantile(0.5, {latency})", "p99": f"histogram_quantile(0.99, {latency})"}
    accepted = format_rate("rotorwatch_captures_accepted_total", "transport")
    rejected = format_rate("rotorwatch_requests_refused_total", "reason")
    utilization = "avg by (service) (rate(rotorwatch_busy_seconds_total[$__rate_interval]))"
    memory = 'max by (job) (process_resident_memory_bytes{job=~"rotorwatch-.*"})'
    losses = {
        "{{service}}: dead letters": format_rate("rotorwatch_dead_letters_total"),
        "{{service}}: expired": format_rate("rotorwatch_expired_messages_total"),
    }
    # A service that is down has no series, and would otherwise drop out of the panel instead of turning red.
    ready = "sum by (service) (rotorwatch_ready) or 0 * sum by (service) (last_over_time(rotorwatch_ready[1d]))"
    panels: list[Panel] = [
        _build_stat("Ready replicas", ready, red_at_zero, 16, "{{service}}"),
        _build_stat("Machines listed", "max(rotorwatch_fleet_machines)", _build_thresholds((None, "text")), 4),
        _build_stat("Fleet file", "min(rotorwatch_fleet_file_valid)", red_at_zero, 4).mappings(
            [model.ValueMap({"0": model.ValueMappingResult("Invalid"), "1": model.ValueMappingResult("Valid")})]
        ),
        build_grouped_graph("Captures accepted", "", "suffix: /s", accepted, "transport"),
        build_grouped_graph(
            "Lag", "Messages that a stage has yet to commit.", "short", "max by (service) (rotorwatch_lag_messages)"
        ),
        _build_graph("Latency from arrival to vote", "", "s", quantiles, span=8),
        build_grouped_graph("Captures processed", "", "suffix: /s", format_rate("rotorwatch_records_total")),
        build_grouped_graph("Utilization", "A stage near 100% needs another replica.", "percentunit", utilization),
        build_grouped_graph("Memory", "Resident memory of each service's largest replica.", "bytes", memory, "job"),
        build_grouped_graph("Requests rejected", "", "suffix: /s", rejected, "reason"),
        build_grouped_graph(
            "Duplicates dropped", "Replays and retries.", "suffix: /s", format_rate("rotorwatch_duplicates_total")
        ),
        _build_graph("Not evaluated", "Dead letters, and messages that expired unread.", "suffix: /s", losses, span=8),
    ]
    return _build_dashboard("pipeline", "6h", panels)


def render_dashboards() -> dict[str, str]:
    encoder = JSONEncoder(sort_keys=True, indent=1)
    builders = {
        "fleet": build_fleet_dashboard(),
        "machine": build_machine_dashboard(),
        "pipeline": build_pipeline_dashboard(),
    }
    return {f"{name}.json": encoder.encode(builder.build()) + "\n" for name, builder in builders.items()}


if __name__ == "__main__":
    for name, text in render_dashboards().items():
        (Path(__file__).parent / "dashboards" / name).write_text(text)

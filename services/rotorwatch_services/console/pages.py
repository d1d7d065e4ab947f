"""The HTML pages. They render the API's views and submit its commands. Links are relative, for reverse proxies."""

import asyncio
import time
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import jinja2
from aiohttp import web
from aiohttp.typedefs import Handler

from rotorwatch.alarms.life_cycle import Alarm
from rotorwatch.alarms.state import MachineState
from rotorwatch.alarms.voting import WINDOW_SIZE
from rotorwatch.errors import BadInput, Fatal, TryLater
from rotorwatch.models.registry import load_model
from rotorwatch.records import HEALTHY, UNKNOWN, format_time
from rotorwatch.serialization.codec import unpack_value
from rotorwatch.validation import convert_input
from rotorwatch_services.console import charts, commands, lookup, views
from rotorwatch_services.console.access import USER
from rotorwatch_services.console.api import require_parameter
from rotorwatch_services.console.overview import build_machine_path, rank_alarm
from rotorwatch_services.console.runbooks import RUNBOOKS, get_runbook
from rotorwatch_services.console.views import View
from rotorwatch_services.context import ServiceContext
from rotorwatch_services.store import Store
from rotorwatch_services.store.tables import MACHINES, SNAPSHOTS, TRENDS, make_key

_OUTCOME_TEXTS = {  # title and effect
    "repaired": ("Repaired", "Relearns the baseline, and opens a new alarm if the repair did not help."),
    "sensor_replaced": ("Sensor replaced", "Relearns that sensor's baseline."),
    "false_alarm": (
        "False alarm",
        "Keeps the baseline. The machine reads Dismissed while this lasts, and growth opens a new alarm.",
    ),
    "new_state": ("New operating mode", "Adds the current operating mode to the baseline."),
}
_PAGE_SIZE = 50
_RECENT_EVENT_COUNT = 12
_AGE_UNITS = (("days", 86400, 2), ("h", 3600, 2), ("min", 60, 1))  # label, seconds per unit, minimum count


def _format_age(timestamp: str) -> str:
    age_s = max(0, time.time() - datetime.fromisoformat(timestamp).timestamp())
    for unit, unit_s, min_count in _AGE_UNITS:
        if age_s >= min_count * unit_s:
            return f"{age_s // unit_s:.0f} {unit} ago"
    return f"{age_s:.0f} s ago"


def _format_number(value: float | None, decimals: int = 2) -> str:
    return "–" if value is None else f"{value:,.{0 if value >= 100 else decimals}f}"


def _get_runbook_name(alarm_or_entry: View) -> str:
    return "silence" if alarm_or_entry["kind"] == "silence" else str(alarm_or_entry["condition"])


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    auto_reload=False,
)
_templates.filters |= {
    "format_age": _format_age,
    "format_number": _format_number,
    "get_runbook_name": _get_runbook_name,
    "get_runbook": get_runbook,
    "build_machine_path": build_machine_path,
}
_templates.globals |= {
    "outcome_texts": _OUTCOME_TEXTS,
    "runbooks": RUNBOOKS,
    "max_note_length": commands.MAX_NOTE_LENGTH,
    "vote_window": WINDOW_SIZE,
}


def _render_page(request: web.Request, template: str, variables: View, status: int = 200) -> web.Response:
    def update_query(**changes: Any) -> str:
        """Return the request's query string with `changes` applied. An empty value removes its parameter."""
        return "?" + urlencode({name: value for name, value in {**request.query, **changes}.items() if value})

    root = "../" * (request.rel_url.raw_path.count("/") - 1) or "./"
    html = _templates.get_template(template).render(
        variables, root=root, update_query=update_query, user=request.get(USER)
    )
    return web.Response(text=html, content_type="text/html", status=status)


def _parse_query[T: views.PageQuery](request: web.Request, query_type: type[T]) -> T:
    """Unknown parameters are ignored, because mail and chat clients add their own to links."""
    parameters = {name: value for name in query_type.__struct_fields__ if (value := request.query.get(name))}
    return convert_input({"limit": str(_PAGE_SIZE)} | parameters, query_type)


def _load_fleet_page(context: ServiceContext, request: web.Request) -> View:
    query = _parse_query(request, views.MachineQuery)
    fleet_view = views.list_machines(context, query)
    names_by_key = {
        make_key(machine["name"], machine["sensor"]): machine["name"]
        for machine in fleet_view["machines"]
        if machine["distance"] is not None
    }
    rows = context.store.read({TRENDS.name: list(names_by_key)})[TRENDS.name]
    sparklines = {
        names_by_key[key]: charts.render_sparkline(unpack_value(packed, TRENDS.row_type))
        for key, packed in rows.items()
        if packed
    }
    return {"fleet": fleet_view, "query": query, "sparklines": sparklines, "lag": views.get_pipeline_lag(context)}


def _complete_vote_counts(model_name: str, vote_counts: dict[str, int]) -> dict[str, int]:
    """Return a count for every fault condition of the model, in a fixed order."""
    conditions = RUNBOOKS if model_name == "general" else [*load_model(model_name).card.labels, UNKNOWN]
    return {name: vote_counts.get(name, 0) for name in (*conditions, *vote_counts) if name not in (HEALTHY, "silence")}


def _select_alarm(store: Store, request: web.Request, machine: MachineState) -> Alarm | None:
    """Return the query's `alarm`, or else the most urgent open one. It must include the query's `sensor`, if any."""
    if "alarm" in request.query:
        alarm = lookup.get_alarm(store, request.query["alarm"])
        candidates = [alarm] if alarm.machine == machine.name else []
    else:
        candidates = sorted(machine.alarms, key=rank_alarm)
    sensor_name = request.query.get("sensor")
    return next((alarm for alarm in candidates if sensor_name is None or sensor_name in alarm.sensors), None)


def _load_spectra(store: Store, machine_name: str, sensor: View | None, alarm: Alarm | None) -> list[View]:
    """Return a page section for the sensor's current snapshot, and one for the alarm's opening snapshot."""
    sections, snapshots = [], []
    if sensor and (snapshot := lookup.get_current_snapshot(store, machine_name, sensor["name"])):
        capture_time = sensor.get("captured") if sensor["phase"] != "stopped" else None
        sections.append({"id": "current", "title": "Now", "sensor": sensor["name"], "time": capture_time})
        snapshots.append(snapshot)
    if alarm and (snapshot := SNAPSHOTS.get(store, alarm.id)):
        sensor_name, opening_time = alarm.events[0].sensor, format_time(alarm.opened_time)
        sections.append({"id": "alarm", "title": "When the alarm opened", "sensor": sensor_name, "time": opening_time})
        snapshots.append(snapshot)
    plot_sets = charts.render_spectra(snapshots, alarm.condition if alarm else None)
    return [section | {"plots": plots} for section, plots in zip(sections, plot_sets, strict=True)]


def _load_sensor_details(
    context: ServiceContext, request: web.Request, machine: MachineState, machine_view: View
) -> View:
    """Return the plots and votes of the query's `sensor`, or else the selected alarm's, or else the most anomalous."""
    alarm = _select_alarm(context.store, request, machine)
    sensor_name = request.query.get("sensor") or (alarm.sensor if alarm else machine_view["sensor"]) or ""
    sensor = next((sensor for sensor in machine_view["sensors"] if sensor["name"] == sensor_name), None)
    trend = TRENDS.get(context.store, make_key(machine.name, sensor_name)) if sensor else None
    events = alarm.events if alarm else []
    event_times = {
        str(event.step): event.plausible_time for event in events if event.captured and event.step != "renamed"
    }
    model_name = context.get_fleet().get_sensor(machine.name, sensor_name).setup.model
    return {
        "sensor": sensor,
        "spectra": _load_spectra(context.store, machine.name, sensor, alarm),
        "trend_plots": charts.render_trends(trend, event_times) if trend and len(trend.times) > 1 else {},
        "vote_counts": _complete_vote_counts(model_name, sensor.get("votes", {}) if sensor else {}),
    }


def _load_machine_page(context: ServiceContext, request: web.Request) -> View:
    machine = lookup.get_machine(context, require_parameter(request, "name"))
    machine_view, submitted_id = views.serialize_machine(context, machine), request.query.get("sent")
    applied_ids = commands.list_applied_ids(context.store, machine.name)
    behind_since = machine_view["behind_since"]
    return _load_sensor_details(context, request, machine, machine_view) | {
        "machine": machine_view,
        "history": views.list_events(context, views.HistoryQuery(machine=machine.name, limit=_RECENT_EVENT_COUNT)),
        "idempotency_key": applied_ids[-1] if applied_ids else "first",
        "has_pending_command": bool(submitted_id) and submitted_id not in applied_ids,
        "lag": {"since": behind_since, "is_partial": False} if behind_since else None,
    }


def _load_history_page(context: ServiceContext, request: web.Request) -> View:
    query = _parse_query(request, views.HistoryQuery)
    return {"history": views.list_events(context, query), "machine_name": query.machine}


def _add_error_page(handler: Handler) -> Handler:
    async def handle_request(request: web.Request) -> web.StreamResponse:
        try:
            return await handler(request)
        except BadInput as error:
            status = getattr(error, "status", 400)
            return _render_page(request, "error.html", {"error": error, "is_unavailable": False}, status)
        except (TryLater, Fatal) as error:
            return _render_page(request, "error.html", {"error": error, "is_unavailable": True}, 503)

    return handle_request


def create_routes(context: ServiceContext) -> list[web.AbstractRouteDef]:
    def create_page_route(
        path: str, template: str, load_page: Callable[[ServiceContext, web.Request], View]
    ) -> web.RouteDef:
        async def handle_get(request: web.Request) -> web.Response:
            return await asyncio.to_thread(lambda: _render_page(request, template, load_page(context, request)))

        return web.get(path, _add_error_page(handle_get))

    async def submit_form(request: web.Request) -> web.Response:
        form: View = {name: value for name, value in (await request.post()).items() if value}
        request_types, action = commands.ALARM_ACTIONS | commands.MACHINE_ACTIONS, str(form.pop("do", ""))
        if action not in request_types:
            raise BadInput(f"the form field `do` is {action!r}, expected one of: {', '.join(request_types)}")
        if "sensors" in form:
            form["sensors"] = [form["sensors"]]
        result = await commands.submit_command(context, convert_input(form, request_types[action]), request.get(USER))
        if action == "retire" and not await asyncio.to_thread(MACHINES.get, context.store, result.machine):
            raise web.HTTPSeeOther("history?" + urlencode({"machine": result.machine}))
        pending_parameter = "" if result.applied else f"&sent={result.command}"
        raise web.HTTPSeeOther(build_machine_path(result.machine) + pending_parameter)

    return [
        create_page_route("/", "fleet.html", _load_fleet_page),
        create_page_route("/machine", "machine.html", _load_machine_page),
        create_page_route("/history", "history.html", _load_history_page),
        create_page_route("/runbooks", "runbook.html", lambda *_: {"condition": None}),
        create_page_route("/runbooks/{condition:.*}", "runbook.html", lambda _, request: dict(request.match_info)),
        web.post("/machine", _add_error_page(submit_form)),
        web.static("/static", Path(__file__).with_name("static")),
    ]

"""The routes of the HTTP API."""

import asyncio
from collections.abc import Callable

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from rotorwatch.errors import BadInput
from rotorwatch.validation import convert_input
from rotorwatch_services.console import commands, history, lookup, views
from rotorwatch_services.console.access import USER
from rotorwatch_services.context import ServiceContext


def require_parameter(request: web.Request, name: str) -> str:
    if name not in request.query:
        raise BadInput(f"the query parameter `{name}` is missing. Add {name}=VALUE to the URL.")
    return request.query[name]


def _require_sensor_parameters(request: web.Request) -> tuple[str, str]:
    return require_parameter(request, "name"), require_parameter(request, "sensor")


def _create_json_response(value: object, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), status=status, content_type="application/json")


@web.middleware
async def handle_lookup_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except (lookup.NotFoundError, lookup.ConflictError) as error:
        return _create_json_response({"error": str(error)}, error.status)


def create_routes(context: ServiceContext) -> list[web.RouteDef]:
    def create_view_route(path: str, get_view: Callable[[web.Request], object]) -> web.RouteDef:
        def build_response(request: web.Request) -> web.Response:
            response = _create_json_response(get_view(request))
            if lag := views.get_pipeline_lag(context):  # in a header, because some bodies are JSON arrays
                response.headers["Rotorwatch-Behind-Since"] = lag["since"]
            return response

        async def handle_get(request: web.Request) -> web.Response:
            return await asyncio.to_thread(build_response, request)

        return web.get(path, handle_get)

    def create_command_route(path: str, request_type: type[commands.CommandRequest]) -> web.RouteDef:
        async def handle_post(request: web.Request) -> web.Response:
            try:
                body = msgspec.json.decode(await request.read() or b"{}", type=dict)
            except (ValueError, RecursionError, msgspec.DecodeError) as error:
                raise BadInput(f"the request body must be a JSON object: {error}") from None
            if request.query:
                raise BadInput(f"unexpected query parameters {list(request.query)}. Send them in the JSON body.")
            command_request = convert_input(body | request.match_info, request_type)
            result = await commands.submit_command(context, command_request, request.get(USER))
            return _create_json_response(result._asdict(), 200 if result.applied else 202)

        return web.post(path, handle_post)

    async def export_history(request: web.Request) -> web.Response:
        machine_name = request.query.get("machine")
        body = await asyncio.to_thread(lambda: history.format_csv(history.read_entries(context, machine_name)))
        headers = {"Content-Disposition": 'attachment; filename="rotorwatch-history.csv"'}
        return web.Response(body=body, content_type="text/csv", charset="utf-8", headers=headers)

    async def reject_capture(_: web.Request) -> web.Response:
        raise lookup.NotFoundError("this is the console. Send captures to ingest, by default on the next port.")

    view_getters: dict[str, Callable[[web.Request], object]] = {
        "/v1/alarms": lambda request: views.list_open_alarms(context, request.query.get("machine")),
        "/v1/alarms/{alarm}": lambda request: views.get_alarm(context, request.match_info["alarm"]),
        "/v1/alarms/{alarm}/spectra": lambda request: views.get_alarm_spectra(context, request.match_info["alarm"]),
        "/v1/machines": lambda request: views.list_machines(
            context, convert_input(dict(request.query), views.MachineQuery)
        ),
        "/v1/machine": lambda request: views.serialize_machine(
            context, lookup.get_machine(context, require_parameter(request, "name"))
        ),
        "/v1/machine/trend": lambda request: views.get_trend(context, *_require_sensor_parameters(request)),
        "/v1/machine/spectra": lambda request: views.get_current_spectra(context, *_require_sensor_parameters(request)),
        "/v1/history": lambda request: views.list_events(
            context, convert_input(dict(request.query), views.HistoryQuery)
        ),
    }
    request_types = {f"/v1/alarms/{{alarm}}/{action}": type_ for action, type_ in commands.ALARM_ACTIONS.items()}
    request_types |= {f"/v1/machine/{action}": type_ for action, type_ in commands.MACHINE_ACTIONS.items()}
    return [
        web.post("/v1/captures", reject_capture),
        web.get("/v1/history.csv", export_history),
        *(create_view_route(path, get_view) for path, get_view in view_getters.items()),
        *(create_command_route(path, request_type) for path, request_type in request_types.items()),
    ]

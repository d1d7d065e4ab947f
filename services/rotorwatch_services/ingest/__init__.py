"""The ingest service: receives captures over HTTP and MQTT, validates them, and acknowledges them once stored."""

from collections.abc import AsyncIterator

from aiohttp import web

from rotorwatch.errors import Fatal
from rotorwatch_services.context import ServiceContext
from rotorwatch_services.ingest import http, openapi
from rotorwatch_services.ingest.admission import Admission
from rotorwatch_services.web import create_application, is_loopback


def create_app(context: ServiceContext) -> web.Application:
    settings = context.settings
    if not settings.ingest_token and not is_loopback(settings.host):
        raise Fatal(f"ingest requires a token to listen on {settings.host}. Set ROTORWATCH_INGEST_TOKEN.")
    admission = Admission(context.get_fleet, context.store, settings.max_sensors)
    app = create_application("ingest", context.get_unready_reason)
    app.add_routes([*http.CaptureHandler(context, admission).build_routes(), *openapi.build_routes()])

    async def sync_sensor_registry(_: web.Application) -> AsyncIterator[None]:
        async with admission.sensor_registry.sync_with_store():
            yield

    async def run_mqtt_subscriber(_: web.Application) -> AsyncIterator[None]:
        from rotorwatch_services.ingest.mqtt import Subscriber

        async with Subscriber(context, admission).open_session():
            yield

    app.cleanup_ctx.append(sync_sensor_registry)
    if settings.mqtt:
        app.cleanup_ctx.append(run_mqtt_subscriber)
    return app

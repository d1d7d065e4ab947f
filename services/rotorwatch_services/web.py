"""The HTTP server that every service runs: metrics, liveness, readiness, and JSON error responses."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from ipaddress import ip_address

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from rotorwatch.errors import BadInput, Fatal, TryLater
from rotorwatch_services import metrics

_MAX_BODY_BYTES = 1 << 16
_RETRY_AFTER_SECONDS = 5
_SHUTDOWN_TIMEOUT_SECONDS = 3


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@web.middleware
async def _convert_errors_to_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except BadInput as error:
        return web.json_response({"error": str(error)}, status=400)
    except (TryLater, Fatal) as error:
        return web.json_response({"error": str(error)}, status=503, headers={"Retry-After": str(_RETRY_AFTER_SECONDS)})


def create_application(
    service: str, get_unready_reason: Callable[[], str | None], render_extra_metrics: Callable[[], bytes] = bytes
) -> web.Application:
    """Create an application with /metrics, /healthz and /readyz, to which the service adds its own routes.

    `render_extra_metrics` runs in a thread at each scrape, and returns text in the Prometheus exposition format.
    """
    metrics.READY.labels(service).set_function(lambda: get_unready_reason() is None)

    async def handle_metrics(_: web.Request) -> web.Response:
        body = generate_latest() + await asyncio.to_thread(render_extra_metrics)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def handle_liveness(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def handle_readiness(_: web.Request) -> web.Response:
        reason = get_unready_reason()
        return web.Response(text="ready\n") if reason is None else web.Response(text=f"{reason}\n", status=503)

    # aiohttp would keep decompressing a rejected request's body, blocking the event loop. Ingest decompresses itself.
    app = web.Application(
        middlewares=[_convert_errors_to_json], client_max_size=_MAX_BODY_BYTES, handler_args={"auto_decompress": False}
    )
    app.add_routes(
        [
            web.get("/metrics", handle_metrics),
            web.get("/healthz", handle_liveness),
            web.get("/readyz", handle_readiness),
        ]
    )
    return app


@asynccontextmanager
async def serve_application(app: web.Application, host: str, port: int) -> AsyncIterator[None]:
    """Serve `app` on `host` and `port` for the duration of the block."""
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=_SHUTDOWN_TIMEOUT_SECONDS)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise Fatal(f"cannot listen on {host}:{port}: {error.strerror}. Choose another port.") from error
        yield
    finally:
        await runner.cleanup()

"""The console: HTML pages and an HTTP API. It reads the store and publishes commands."""

from aiohttp import web

from rotorwatch_services.console import access, api, gauges, pages
from rotorwatch_services.context import ServiceContext
from rotorwatch_services.web import create_application


def create_app(context: ServiceContext) -> web.Application:
    app = create_application("console", context.get_unready_reason, lambda: gauges.render_exposition(context))
    access.install_access_control(app, context.settings)
    app.middlewares.append(api.handle_lookup_errors)
    app.add_routes([*api.create_routes(context), *pages.create_routes(context)])
    return app

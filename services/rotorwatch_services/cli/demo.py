"""`rotorwatch demo`."""

from contextlib import suppress
from typing import Any

import click

from rotorwatch_services import demo
from rotorwatch_services.cli import options
from rotorwatch_services.client import Client
from rotorwatch_services.runtime import embedded
from rotorwatch_services.runtime.tasks import run_until_stopped
from rotorwatch_services.settings import read_settings
from rotorwatch_services.store.sqlite import SqliteStore


@click.command()
@options.port
@options.host
@click.option("--to", "ingest_url", metavar="URL", help="Send the fleet's captures to a running ingest instead.")
def command(ingest_url: str | None, **overrides: Any) -> None:
    """Monitor a simulated fleet on the embedded runtime. Nothing is stored."""
    settings = read_settings(**overrides)
    if ingest_url:
        with Client(ingest_url, settings.ingest_token) as client, suppress(KeyboardInterrupt):
            click.echo(f"Sending captures from {len(demo.FLEET.machines)} simulated machines. Press Ctrl-C to stop.")
            demo.send_rounds(client)
        return

    async def run_demo() -> None:
        async with embedded.run_services(settings, lambda: demo.FLEET, SqliteStore()) as context:
            options.show_addresses(settings)
            await demo.publish_rounds(context)

    run_until_stopped(run_demo())

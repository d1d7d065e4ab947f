"""Options that several commands share."""

from pathlib import Path

import click

from rotorwatch_services.settings import Settings

fleet = click.option("--fleet", type=click.Path(exists=True, dir_okay=False), help="The fleet file.")
learn = click.option("--learn", type=click.IntRange(1), help="Finish learning a baseline after this many captures.")
port = click.option("--port", type=int, help="The console's port; ingest uses the next one.  [default: 8700]")
host = click.option(
    "--host", help="The address to listen on. A non-loopback address requires credentials.  [default: 127.0.0.1]"
)
data = click.option(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    default="rotorwatch-data",
    show_default=True,
    help="The data directory, which holds the state.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")


def show_addresses(settings: Settings, **extra_addresses: str) -> None:
    addresses = {
        "console": settings.get_url("console"),
        "ingest": f"{settings.get_url('ingest')}/v1/captures",
        **extra_addresses,
    }
    for name, address in addresses.items():
        click.echo(f"{name:<13}{address}")
    click.echo("Ready. Press Ctrl-C to stop.")

from pathlib import Path

import click

from rotorwatch_services.monitoring.routing import write_routing
from rotorwatch_services.settings import read_settings


@click.command()
@click.argument("output_directory", type=click.Path(file_okay=False, path_type=Path))
@click.option("--notify", metavar="URL|FILE", help="A webhook URL, or a receivers file.  [default: ROTORWATCH_NOTIFY]")
def command(output_directory: Path, notify: str | None) -> None:
    """Write Alertmanager's configuration and templates into OUTPUT_DIRECTORY."""
    click.echo(write_routing(read_settings(notify=notify).notify, output_directory))

from pathlib import Path

import click

from rotorwatch_services.cli import options
from rotorwatch_services.cli.deployment import open_store
from rotorwatch_services.store.backup import describe_backup, save_backup


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@options.data
def command(file: Path, data: Path) -> None:
    """Save baselines, alarms and history to FILE, from the data directory or ROTORWATCH_REDIS, without downtime."""
    with open_store(data, writable=False) as store:
        click.echo(f"Saved {describe_backup(save_backup(store, file))} to {file}.")

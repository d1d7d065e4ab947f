from pathlib import Path

import click

from rotorwatch_services.cli import options
from rotorwatch_services.cli.deployment import open_store
from rotorwatch_services.store import FORMAT_VERSION
from rotorwatch_services.store.backup import describe_backup, load_backup, restore_backup


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path), required=False)
@options.data
@click.option("--replace", is_flag=True, help="Delete the store's current contents.")
@click.option("--empty", is_flag=True, help="Instead of FILE: start with an empty store, and relearn every baseline.")
def command(file: Path | None, data: Path, replace: bool, empty: bool) -> None:
    """Restore a backup into the data directory or ROTORWATCH_REDIS. `up` must be running; `run` must be stopped."""
    if empty == bool(file):
        raise click.UsageError("pass either FILE or --empty")
    tables = load_backup(file) if file else {"meta": {"format": b"%d" % FORMAT_VERSION}}
    with open_store(data, writable=True) as store:
        restore_backup(store, tables, replace)
    click.echo(f"Restored {describe_backup(tables)}.")

from pathlib import Path
from typing import Any

import click

from rotorwatch_services.cli import options
from rotorwatch_services.fleet_file import watch_fleet_file
from rotorwatch_services.runtime import embedded
from rotorwatch_services.runtime.data_directory import open_locked_store
from rotorwatch_services.runtime.tasks import run_until_stopped, wait_forever
from rotorwatch_services.settings import read_settings


@click.command()
@options.fleet
@options.data
@options.learn
@options.port
@options.host
def command(data: Path, **overrides: Any) -> None:
    """Monitor in one process, with no broker. The state persists across restarts."""
    settings = read_settings(**overrides)
    get_fleet = watch_fleet_file(settings.fleet)

    async def main() -> None:
        with open_locked_store(data) as store:
            async with embedded.run_services(settings, get_fleet, store):
                options.show_addresses(settings)
                await wait_forever()

    run_until_stopped(main())

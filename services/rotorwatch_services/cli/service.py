import logging
import os

import click

from rotorwatch.errors import BadInput, Fatal
from rotorwatch_services.runtime import distributed
from rotorwatch_services.runtime.tasks import run_until_stopped
from rotorwatch_services.settings import SERVICES, read_settings


@click.command()
@click.argument("name", type=click.Choice(SERVICES))
def command(name: str) -> None:
    """Run one service, configured by ROTORWATCH_* variables. It exits on failure, so run it under a supervisor."""
    settings = read_settings()

    async def main() -> None:
        exit_status = 0
        try:
            await distributed.run_service(name, settings)
        except Exception as error:
            is_expected = isinstance(error, BadInput | Fatal | OSError)
            logging.getLogger(__name__).error("%s is exiting: %s", name, error, exc_info=not is_expected)
            exit_status = 1
        finally:
            os._exit(exit_status)  # the Kafka clients' threads would block on an unreachable broker

    for library in ("kafka", "aiokafka"):
        logging.getLogger(library).setLevel(logging.CRITICAL)  # they log each retry; the service logs an outage once
    run_until_stopped(main())

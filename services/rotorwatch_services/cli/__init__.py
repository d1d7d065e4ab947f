"""The `rotorwatch` command. Each subcommand is the `command` attribute of a module here, imported on demand."""

import os
from importlib import import_module
from typing import Any

import click

from rotorwatch.errors import BadInput, Fatal, TryLater

COMMANDS = {
    "demo": "Monitor a simulated fleet.",
    "run": "Monitor in one process, with no broker.",
    "up": "Monitor on a local Kafka and Redis, a process per service.",
    "service": "Run one service, configured by ROTORWATCH_* variables.",
    "replay": "Replay a manifest's recordings through the pipeline.",
    "diagnose": "Diagnose faults in recordings.",
    "inspect": "Show a file's detected format, channels and sample rate.",
    "train": "Train a model on labelled recordings.",
    "evaluate": "Evaluate a model across every pair of operating states.",
    "dataset": "Download a public data set, or write its manifests.",
    "alarms": "List, acknowledge and close alarms.",
    "machine": "Show, silence, relearn or retire a machine.",
    "routing": "Write Alertmanager's configuration from a receivers file.",
    "backup": "Save baselines, alarms and history to a file.",
    "restore": "Restore a backup into either runtime.",
    "dead-letters": "List or resend rejected messages.",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        if cmd_name not in ("train", "evaluate"):
            # Parallelism is per process, so a BLAS thread pool in each would only busy-wait.
            os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        command: click.Command = import_module(f"{__name__}.{cmd_name.replace('-', '_')}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (BadInput, TryLater, Fatal, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_LazyGroup)
@click.version_option(package_name="rotorwatch")
def main() -> None:
    """Vibration monitoring for fleets of rotating machines."""

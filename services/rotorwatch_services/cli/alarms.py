"""`rotorwatch alarms`."""

from pathlib import Path
from urllib.parse import quote

import click

from rotorwatch_services.cli.remote import (
    ALARM_COLUMNS,
    Columns,
    ConsoleClient,
    format_local_time,
    get_condition,
    note_option,
    pass_console_client,
)

ALARM_TABLE_COLUMNS: Columns = ALARM_COLUMNS | {
    "Evidence": lambda alarm: ("Ceased. " if alarm["ceased"] else "") + alarm["latest"]
}
_EVENT_COLUMNS: Columns = {
    "Time": lambda event: format_local_time(event["time"]),
    "Machine": lambda event: event["machine"],
    "Event": lambda event: event["event"],
    "Subject": lambda event: get_condition(event) or ", ".join(event["sensors"]) or format_local_time(event["start"]),
    "Result": lambda event: event["outcome"] or event["severity"] or format_local_time(event["end"]),
    "User": lambda event: event["by"],
    "Note": lambda event: event["note"],
}
_machine_option = click.option("--machine", help="Filter by machine name.")
_alarm_id_argument = click.argument("alarm_id", metavar="ID")


@click.group(invoke_without_command=True)
@_machine_option
@pass_console_client
def command(client: ConsoleClient, machine: str | None) -> None:
    """List the open alarms, most severe first, or act on one by its ID."""
    if click.get_current_context().invoked_subcommand is None:
        client.print_rows(client.get_json("alarms", machine=machine), ALARM_TABLE_COLUMNS, "No open alarms.")


@command.command("show")
@_alarm_id_argument
@pass_console_client
def show_alarm(client: ConsoleClient, alarm_id: str) -> None:
    """Show an open or closed alarm and its events."""
    alarm = client.get_json(f"alarms/{quote(alarm_id, safe='')}")
    client.print_rows([alarm], ALARM_TABLE_COLUMNS)
    if not client.as_json:
        click.echo()
        client.print_rows(alarm["events"], _EVENT_COLUMNS)


@command.command("acknowledge")
@_alarm_id_argument
@note_option
@pass_console_client
def acknowledge_alarm(client: ConsoleClient, alarm_id: str, note: str) -> None:
    """Acknowledge an alarm. It stays open."""
    client.post_command(f"alarms/{quote(alarm_id, safe='')}/acknowledge", "Acknowledged.", note=note)


@command.command("close")
@_alarm_id_argument
@click.option(
    "--outcome", type=click.Choice(["repaired", "sensor_replaced", "false_alarm", "new_state"]), required=True
)
@note_option
@pass_console_client
def close_alarm(client: ConsoleClient, alarm_id: str, outcome: str, note: str) -> None:
    """Close an alarm.

    `repaired` and `sensor_replaced` relearn the baseline. `new_state` learns the current vibration as healthy.
    """
    client.post_command(f"alarms/{quote(alarm_id, safe='')}/close", f"Closed as {outcome}.", outcome=outcome, note=note)


@command.command("history")
@_machine_option
@click.option("--limit", type=click.IntRange(1, 10_000), default=100, show_default=True)
@click.option("--csv", "csv_path", type=click.Path(dir_okay=False, path_type=Path), help="Write all events to a file.")
@pass_console_client
def show_history(client: ConsoleClient, machine: str | None, limit: int, csv_path: Path | None) -> None:
    """Show alarm events and user actions, newest first."""
    machine = machine or click.get_current_context().parent.params["machine"]  # type: ignore[union-attr]
    if csv_path:
        csv_path.write_bytes(client.send_request("history.csv", machine=machine))
        return
    page = client.get_json("history", machine=machine, limit=limit)
    client.print_rows(page["events"], _EVENT_COLUMNS, "No events.")
    if page["total"] > limit:
        click.echo(f"Showing the newest {limit:,} of {page['total']:,} events. Raise --limit, or use --csv.", err=True)

"""`rotorwatch machine`."""

from datetime import datetime
from typing import Any

import click

from rotorwatch_services.cli.alarms import ALARM_TABLE_COLUMNS
from rotorwatch_services.cli.remote import (
    Columns,
    ConsoleClient,
    format_local_time,
    get_condition,
    note_option,
    pass_console_client,
)

_PAGE_SIZE = 10_000
_sensor_option = click.option("--sensor", "sensors", multiple=True, help="Apply only to this sensor. May be repeated.")


def _format_baseline_status(row: dict[str, Any], is_learning: bool) -> str:
    return f"{row['progress']:.0%} learned" if is_learning else "baseline needs review" if row.get("review") else ""


def _format_finding(machine: dict[str, Any]) -> str:
    if machine["alarms"]:
        return ", ".join(
            f"{get_condition(alarm)}{' (ceased)' if alarm['ceased'] else ''}" for alarm in machine["alarms"]
        )
    if machine["dismissed"]:
        return f"dismissed: {', '.join(machine['dismissed'])}"
    return _format_baseline_status(machine, machine["status"] == "learning")


_MACHINE_COLUMNS: Columns = {
    "Status": lambda machine: machine["status"] + (", behind" if machine["behind_since"] else ""),
    "Machine": lambda machine: machine["name"],
    "Site": lambda machine: machine["site"],
    "Team": lambda machine: machine["team"],
    "Distance": lambda machine: machine["distance"],
    "mm/s": lambda machine: machine["velocity"],
    "Last data": lambda machine: format_local_time(machine["captured"]),
    "Finding": _format_finding,
}
_SENSOR_COLUMNS: Columns = {
    "Sensor": lambda sensor: sensor["name"],
    "Phase": lambda sensor: sensor["phase"],
    "Baseline": lambda sensor: _format_baseline_status(sensor, sensor["phase"] == "learning"),
    "Distance": lambda sensor: sensor.get("distance"),
    "RMS": lambda sensor: sensor.get("rms"),
    "mm/s": lambda sensor: sensor.get("velocity"),
    "Estimated rpm": lambda sensor: sensor.get("estimated_rpm"),
    "Last data": lambda sensor: format_local_time(sensor.get("captured")),
    "Votes": lambda sensor: ", ".join(f"{condition} {count}" for condition, count in sensor.get("votes", {}).items()),
}


def _parse_time_option(_context: click.Context, _parameter: click.Parameter, text: str | None) -> str | None:
    try:
        return text and datetime.fromisoformat(text).astimezone().isoformat()
    except ValueError:
        raise click.BadParameter(f"{text!r} is not an ISO 8601 time such as '2030-05-17 14:00'") from None


@click.group()
@pass_console_client
def command(_: ConsoleClient) -> None:
    """Show, silence, relearn or retire a machine."""


@command.command("list")
@click.argument("search_terms", metavar="[WORDS]...", nargs=-1)
@click.option("--status", help="Filter by status, such as critical, warning or learning.")
@pass_console_client
def list_machines(client: ConsoleClient, search_terms: tuple[str, ...], status: str | None) -> None:
    """List machines, most severe first. WORDS match names, sites, teams, gateways, sensors and conditions."""
    machines: list[Any] = []
    query = " ".join(search_terms)
    while True:
        page = client.get_json("machines", q=query, status=status, offset=len(machines), limit=_PAGE_SIZE)
        machines += page["machines"]
        if len(machines) >= page["total"]:
            return client.print_rows(machines, _MACHINE_COLUMNS, "No machines.")


@command.command("show")
@click.argument("name")
@pass_console_client
def show_machine(client: ConsoleClient, name: str) -> None:
    """Show a machine's sensors, votes and open alarms."""
    machine = client.get_json("machine", name=name)
    client.print_rows([machine], _MACHINE_COLUMNS)
    if not client.as_json:
        if window := machine["maintenance"]:
            click.echo(
                f"\nMaintenance from {format_local_time(window['start'])} to {format_local_time(window['end'])}."
            )
        click.echo()
        client.print_rows(machine["sensors"], _SENSOR_COLUMNS, "No sensors.")
        click.echo()
        client.print_rows(machine["alarms"], ALARM_TABLE_COLUMNS, "No open alarms.")


@command.command("maintain")
@click.argument("name")
@click.option("--hours", type=click.FloatRange(0, min_open=True), help="The duration of the window.")
@click.option(
    "--start", metavar="TIME", callback=_parse_time_option, help="Local time, unless it has an offset.  [default: now]"
)
@click.option("--end", metavar="TIME", callback=_parse_time_option, help="The end of the window, instead of --hours.")
@note_option
@pass_console_client
def set_maintenance(client: ConsoleClient, name: str, **window: Any) -> None:
    """Set the maintenance window. Captures from it open or escalate no alarm."""
    if (window["hours"] is None) == (window["end"] is None):
        raise click.UsageError("pass exactly one of --hours and --end")
    client.post_command("machine/maintain", f"Maintenance window set for {name}.", machine=name, **window)


@command.command("resume")
@click.argument("name")
@note_option
@pass_console_client
def resume_monitoring(client: ConsoleClient, name: str, note: str) -> None:
    """End or cancel the maintenance window."""
    client.post_command("machine/resume", f"Monitoring resumed for {name}.", machine=name, note=note)


@command.command("relearn")
@click.argument("name")
@_sensor_option
@note_option
@pass_console_client
def relearn_baselines(client: ConsoleClient, name: str, sensors: tuple[str, ...], note: str) -> None:
    """Reset the baselines. The next captures are learned as healthy."""
    client.post_command("machine/relearn", f"Relearning {name}.", machine=name, sensors=sensors or None, note=note)


@command.command("retire")
@click.argument("name")
@_sensor_option
@note_option
@click.option("--yes", "is_confirmed", is_flag=True, help="Skip the confirmation prompt.")
@pass_console_client
def retire_machine(client: ConsoleClient, name: str, sensors: tuple[str, ...], note: str, is_confirmed: bool) -> None:
    """Retire a machine or sensor. This deletes its baselines and trends and ends its alarms, but keeps its history."""
    target = f"{', '.join(sensors)} of {name}" if sensors else name
    if not is_confirmed:
        click.confirm(f"Retire {target} and delete its baselines?", abort=True, err=True)
    client.post_command("machine/retire", f"Retired {target}.", machine=name, sensors=sensors or None, note=note)

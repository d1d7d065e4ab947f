"""The audit history: alarm events and machine commands in one list, and its CSV export."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

from rotorwatch.alarms.life_cycle import Alarm
from rotorwatch.records import Command, format_time
from rotorwatch.serialization.codec import unpack_value
from rotorwatch_services.console import lookup
from rotorwatch_services.context import ServiceContext
from rotorwatch_services.store import require_initialized_store
from rotorwatch_services.store.tables import HISTORY, MACHINES, RETIRED, Table

# A cell starts at the start of a field and, in locales with a decimal comma, after Excel's other delimiters.
_NON_TEXT_CELL_START = re.compile(r"""^(?=[-=+@'\s\d])|(?<=[;\t\r\n])(?="*[-=+@])""")
_EVENTS_BY_ACTION = {"relearn": "relearned", "retire": "retired", "maintain": "resumed"}


class HistoryEntry(NamedTuple):
    """Field names are public JSON keys and CSV columns."""

    time: float
    machine: str
    event: str
    by: str | None
    sensors: tuple[str, ...]
    note: str
    alarm: str | None = None
    kind: str | None = None
    condition: str | None = None
    severity: str | None = None
    outcome: str | None = None
    start: str | None = None  # of a maintenance window
    end: str | None = None


def iter_alarm_entries(alarm: Alarm) -> Iterator[HistoryEntry]:
    for event in alarm.events:
        sensors = (event.sensor,) if event.sensor else tuple(alarm.sensors)
        outcome = alarm.outcome if event.step == "closed" else None
        yield HistoryEntry(
            *(event.plausible_time, alarm.machine, event.step, event.by, sensors, event.note),
            *(alarm.id, alarm.kind, event.condition, event.severity, outcome),
        )


def _iter_command_entries(commands: Iterable[Command]) -> Iterator[HistoryEntry]:
    for command in commands:
        if command.alarm is not None:  # already among the alarm's own events
            continue
        event = _EVENTS_BY_ACTION[command.action]
        entry = HistoryEntry(command.time, command.machine, event, command.by, command.sensors, command.note)
        if command.window:
            entry = entry._replace(
                event="maintenance", start=format_time(command.window[0]), end=format_time(command.window[1])
            )
        yield entry


def read_entries(context: ServiceContext, machine_name: str | None) -> list[HistoryEntry]:
    """Return the history of one machine, or of the fleet for None, newest first. Retired machines are included."""
    store = context.store

    def read_rows[T](table: Table[T]) -> Iterator[T]:
        rows = (
            store.read_table(table.name)
            if machine_name is None
            else store.read({table.name: [machine_name]})[table.name]
        )
        return (unpack_value(packed, table.row_type) for packed in rows.values() if packed)

    entries = [entry for alarms in read_rows(HISTORY) for alarm in alarms for entry in iter_alarm_entries(alarm)]
    entries += [entry for commands in read_rows(RETIRED) for entry in _iter_command_entries(commands)]
    for machine in read_rows(MACHINES):
        entries += chain(*map(iter_alarm_entries, machine.alarms), _iter_command_entries(machine.commands))
    require_initialized_store(store)
    if machine_name is not None and not entries:
        lookup.get_machine(context, machine_name)  # raises NotFoundError for an unknown name
    return sorted(entries, key=lambda entry: entry.time)[::-1]  # unlike reverse=True, this also reverses ties


def serialize_entry(entry: HistoryEntry) -> dict[str, Any]:
    return entry._asdict() | {"time": format_time(entry.time)}


def _escape_cell(text: str | None) -> str | None:
    """Prefix an apostrophe where a spreadsheet would evaluate `=...`, or convert `007` or `1-2` to a number or date."""
    return text and _NON_TEXT_CELL_START.sub("'", text)


def format_csv(entries: list[HistoryEntry]) -> bytes:
    buffer = io.StringIO()
    writer = csv.writer(buffer, quoting=csv.QUOTE_ALL)
    writer.writerow(HistoryEntry._fields)
    for time, machine, event, user, sensors, *text_fields, start, end in entries:
        cells = map(_escape_cell, (machine, event, user, ", ".join(sensors), *text_fields))
        writer.writerow((format_time(time), *cells, start, end))
    return buffer.getvalue().encode("utf-8-sig")  # Excel detects UTF-8 only by the byte order mark

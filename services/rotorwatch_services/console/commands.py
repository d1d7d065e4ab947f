"""Validates a user's request, publishes it as a pipeline command, and waits until the command is applied."""

import asyncio
import time
from datetime import datetime
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace
from xxhash import xxh3_128_hexdigest

from rotorwatch.alarms.commands import list_affected_sensors
from rotorwatch.alarms.life_cycle import Alarm
from rotorwatch.errors import BadInput
from rotorwatch.records import Command, Outcome
from rotorwatch.validation import validate_name
from rotorwatch_services.console import lookup
from rotorwatch_services.context import ServiceContext
from rotorwatch_services.store import Store
from rotorwatch_services.store.tables import MACHINES, RETIRED

MAX_NOTE_LENGTH = 2000
MAX_WINDOW_DAYS = 366
APPLY_TIMEOUT_S = 3.0
_POLL_INTERVAL_S = 0.05

type AwareDatetime = Annotated[datetime, Meta(tz=True)]


class CommandRequest(Struct, forbid_unknown_fields=True, kw_only=True):
    """A request body. Field names are public JSON keys, and subclass names are hashed into stored command ids."""

    note: Annotated[str, Meta(max_length=MAX_NOTE_LENGTH)] = ""
    by: str = "anonymous"  # ignored when the request is authenticated
    key: str | None = None  # idempotency key; without one, only concurrent duplicates are merged


class Acknowledge(CommandRequest):
    alarm: str


class Close(CommandRequest):
    alarm: str
    outcome: Outcome


class Maintain(CommandRequest):
    machine: str
    start: AwareDatetime | None = None
    end: AwareDatetime | None = None
    hours: Annotated[float, Meta(gt=0)] | None = None


class Resume(CommandRequest):
    machine: str


class Relearn(CommandRequest):
    machine: str
    sensors: Annotated[list[str], Meta(min_length=1)] | None = None  # None selects all sensors


class Retire(Relearn):
    pass


ALARM_ACTIONS: dict[str, type[CommandRequest]] = {"acknowledge": Acknowledge, "close": Close}
MACHINE_ACTIONS: dict[str, type[CommandRequest]] = {
    "maintain": Maintain,
    "resume": Resume,
    "relearn": Relearn,
    "retire": Retire,
}


class CommandResult(NamedTuple):
    """A response body. Field names are public JSON keys."""

    command: str  # the command's id
    machine: str
    applied: bool  # False while the command is queued behind the machine's captures


def _compute_command_id(*values: Any) -> str:
    """Stages deduplicate commands by id, so equal requests must get equal ids on every replica."""
    return xxh3_128_hexdigest(msgspec.json.encode(values))


def list_applied_ids(store: Store, machine_name: str) -> list[str]:
    """Return the ids of the latest commands applied to a machine, oldest first."""
    machine = MACHINES.get(store, machine_name)
    return [
        command.id for command in (*(RETIRED.get(store, machine_name) or ()), *(machine.commands if machine else ()))
    ]


def _resolve_window(request: Maintain, now: float) -> tuple[float, float]:
    """Return the start and end of the maintenance window, in Unix seconds."""
    if (request.end is None) == (request.hours is None):
        raise BadInput("a maintenance window requires either `end` or `hours`, but not both")
    start = request.start.timestamp() if request.start else now
    end = request.end.timestamp() if request.end else start + 3600 * (request.hours or 0)
    limit_s = MAX_WINDOW_DAYS * 86400
    fields = {"start": request.start or "now", "end": request.end, "hours": request.hours}
    window_text = ", ".join(f"{name}={value}" for name, value in fields.items() if value is not None)
    if end <= max(start, now):
        raise BadInput(f"the maintenance window ({window_text}) must end after its start, and in the future")
    if not now - limit_s < start < end <= now + limit_s:
        raise BadInput(f"the maintenance window ({window_text}) must lie within {MAX_WINDOW_DAYS} days of now")
    return start, end


def _create_conflict_error(alarm: Alarm) -> lookup.ConflictError:
    user = alarm.events[-1].by
    return lookup.ConflictError(
        f"alarm {alarm.id} is already closed, as {alarm.outcome}{f', by {user}' if user else ''}"
    )


def _prepare_alarm_command(
    context: ServiceContext, request: Acknowledge | Close
) -> tuple[CommandResult, Command | None]:
    """Return the provisional result, and the command to publish or None if the request is already applied."""
    alarm = lookup.get_alarm(context.store, request.alarm)
    outcome = request.outcome if isinstance(request, Close) else None
    if alarm.outcome not in (None, outcome):
        raise _create_conflict_error(alarm)
    if alarm.kind == "silence" and outcome == "new_state":
        raise BadInput("outcome new_state does not apply to a silent sensor. If the sensor was removed, retire it.")
    last_event = alarm.events[-1]
    if outcome:
        # The id ignores user and outcome, so that the second of two concurrent closes cannot change the baselines.
        command_id = _compute_command_id("close", alarm.id, alarm.since)
        is_applied = alarm.outcome is not None
    else:
        command_id = _compute_command_id(request, last_event)
        is_applied = alarm.acknowledged_by == request.by and request.note in ("", last_event.note)
    result = CommandResult(command_id, alarm.machine, is_applied)
    if is_applied:
        return result, None
    sensors = list_affected_sensors(lookup.get_machine(context, alarm.machine), alarm, outcome) if outcome else ()
    action: Literal["close", "acknowledge"] = "close" if outcome else "acknowledge"
    return result, Command(
        command_id, alarm.machine, action, request.by, time.time(), sensors, alarm.id, outcome, request.note
    )


def _prepare_machine_command(
    context: ServiceContext, request: Maintain | Resume | Relearn
) -> tuple[CommandResult, Command | None]:
    """Return the provisional result, and the command to publish or None if the request is already applied."""
    # Read the machine before its command ids: a duplicate of this request may retire it between the reads.
    stored_machine = MACHINES.get(context.store, request.machine)
    applied_ids, now = list_applied_ids(context.store, request.machine), time.time()
    command_id = _compute_command_id(type(request).__name__, request, applied_ids[-1:] if request.key is None else None)
    if command_id in applied_ids:
        return CommandResult(command_id, request.machine, True), None
    machine = stored_machine or lookup.get_machine(context, request.machine)
    command = Command(command_id, machine.name, "maintain", request.by, now, note=request.note)
    if isinstance(request, Maintain):
        command.window = _resolve_window(request, now)
    elif isinstance(request, Relearn):
        if not machine.sensors:
            raise BadInput(f"{machine.name} has sent no captures. To remove it, delete it from the fleet file.")
        lookup.require_sensors(machine, request.sensors or [])
        command.action = "retire" if isinstance(request, Retire) else "relearn"
        command.sensors = tuple(dict.fromkeys(request.sensors or machine.sensors))
    return CommandResult(command_id, machine.name, False), command


async def submit_command(context: ServiceContext, request: Any, user: str | None) -> CommandResult:
    """Publish the command for `request`, and wait up to APPLY_TIMEOUT_S until the store shows it as applied."""
    request = replace(request, by=user or request.by.strip(), note=request.note.replace("\r\n", "\n").strip())
    validate_name("by", request.by)
    prepare_command = _prepare_alarm_command if isinstance(request, Acknowledge | Close) else _prepare_machine_command
    result, command = await asyncio.to_thread(prepare_command, context, request)
    if command is None:
        return result
    await context.publish([command])
    deadline = time.monotonic() + APPLY_TIMEOUT_S
    while command.id not in await asyncio.to_thread(list_applied_ids, context.store, command.machine):
        if time.monotonic() > deadline:
            return result
        await asyncio.sleep(_POLL_INTERVAL_S)
    if command.alarm:
        alarm = await asyncio.to_thread(lookup.get_alarm, context.store, command.alarm)
        if alarm.outcome != command.outcome:
            raise _create_conflict_error(alarm)
    return result._replace(applied=True)

"""Store lookups of one machine, alarm or spectrum snapshot.

Every call blocks. An unavailable or emptied store raises TryLater, so that it is never reported as "not found".
"""

from rotorwatch.alarms.life_cycle import Alarm
from rotorwatch.alarms.state import MachineState
from rotorwatch.diagnosis.context import build_latest_snapshot
from rotorwatch.errors import BadInput
from rotorwatch.records import SpectrumSnapshot
from rotorwatch.serialization.codec import unpack_value
from rotorwatch_services.context import ServiceContext
from rotorwatch_services.store import Store, require_initialized_store
from rotorwatch_services.store.tables import ALARMS, BASELINES, HISTORY, MACHINES, TRACKS, make_key


class NotFoundError(BadInput):
    """The requested machine, sensor, alarm or snapshot does not exist."""

    status = 404


class ConflictError(BadInput):
    """Another user or the pipeline has already closed the alarm."""

    status = 409


def get_machine(context: ServiceContext, name: str) -> MachineState:
    """Return a machine's state. A machine that is only in the fleet file has no sensors."""
    machine = MACHINES.get(context.store, name)
    require_initialized_store(context.store)
    if machine is None and name not in context.get_fleet().machines:
        raise NotFoundError(f"no machine is named {name!r}. Check the name against the machine list.")
    return machine or MachineState(name)


def get_alarm(store: Store, alarm_id: str) -> Alarm:
    """Return the open alarm with `alarm_id`, or else the closed one."""
    for table in (ALARMS, HISTORY):
        for packed in store.read_table(table.name).values():
            if alarm_id.encode() in packed:  # a substring search is much faster than decoding every row
                for alarm in reversed(unpack_value(packed, table.row_type)):
                    if alarm.id == alarm_id:
                        return alarm
    require_initialized_store(store)
    raise NotFoundError(f"no alarm has the id {alarm_id!r}. Check the id against the alarm list or the history.")


def require_sensors(machine: MachineState, sensor_names: list[str]) -> None:
    for name in sensor_names:
        if name not in machine.sensors:
            known_names = ", ".join(machine.sensors) or "none"
            raise NotFoundError(f"{machine.name} has no captures from sensor {name!r}. Its sensors: {known_names}")


def get_current_snapshot(store: Store, machine_name: str, sensor_name: str) -> SpectrumSnapshot | None:
    """Return a sensor's current spectra with their baselines, or None if it has no baseline."""
    track = TRACKS.get(store, make_key(machine_name, sensor_name))
    if not track or not track.configurations:
        return None
    baseline = BASELINES.get(store, make_key(machine_name, sensor_name, track.configurations[-1]))
    return build_latest_snapshot(baseline, track.context) if baseline else None

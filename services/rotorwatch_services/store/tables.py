"""What is stored, and which stage writes it."""

from dataclasses import dataclass

from msgspec import Struct, field

from rotorwatch.alarms.life_cycle import Alarm
from rotorwatch.alarms.state import MachineState
from rotorwatch.alarms.timeouts import IngestClock
from rotorwatch.alarms.trends import Trend
from rotorwatch.detection.operating_states import Baseline
from rotorwatch.diagnosis.context import SensorContext
from rotorwatch.records import Command, SpectrumSnapshot
from rotorwatch.serialization.codec import unpack_value
from rotorwatch_services.store import Store


@dataclass(frozen=True)
class Table[T]:
    name: str
    row_type: type[T]

    def get(self, store: Store, key: str) -> T | None:
        data = store.read({self.name: [key]})[self.name][key]
        return None if data is None else unpack_value(data, self.row_type)

    def get_all(self, store: Store) -> dict[str, T]:
        return {key: unpack_value(data, self.row_type) for key, data in store.read_table(self.name).items()}


def make_key(*parts: str) -> str:
    return "\n".join(parts)  # no name contains a control character


class SensorTrack(Struct, array_like=True):
    """What the shift stage stores for a sensor, apart from its baselines."""

    configurations: list[str] = field(default_factory=list)  # the hashes of its baselines, the current one last
    digests: bytes = b""  # of its latest captures and commands, six bytes each
    context: SensorContext = field(default_factory=SensorContext)


class Checkpoint(Struct, array_like=True):
    """The progress of a stateful stage in one partition."""

    log: str  # identifies the Kafka topics that the numbers refer to
    offset: int  # the next message of its input
    watermark: int = -1  # the newest position that it has counted


# Written by shift.
TRACKS = Table("tracks", SensorTrack)  # by (machine, sensor)
BASELINES = Table("baselines", Baseline)  # by (machine, sensor, configuration hash)

# Written by voting.
MACHINES = Table("machines", MachineState)  # by machine
ALARMS = Table("alarms", list[Alarm])  # by machine: a copy of its open alarms, if it has any, for fast listing
HISTORY = Table("history", list[Alarm])  # by machine: its closed alarms, oldest first
RETIRED = Table("retired", list[Command])  # by machine: its commands from before it was retired
SNAPSHOTS = Table("snapshots", SpectrumSnapshot)  # by alarm id: of the capture that opened it
TRENDS = Table("trends", Trend)  # by (machine, sensor)
DEADLINES = Table("due", float)  # by machine: none of its sensors can time out earlier
CLOCKS = Table("clocks", IngestClock)  # by partition

CHECKPOINTS = Table("checkpoints", Checkpoint)  # by (stage, partition), each written by its stage

NAMES = ("meta", *(table.name for table in list(globals().values()) if isinstance(table, Table)))

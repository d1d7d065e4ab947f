"""A simulated fleet at two sites. Most machines stay healthy, one pump starts with a fault, and other faults follow."""

import asyncio
import itertools
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from xxhash import xxh32_intdigest

from rotorwatch.arrays import Floats
from rotorwatch.captures import make_capture
from rotorwatch.config.fleet import parse_fleet
from rotorwatch.errors import TryLater
from rotorwatch.records import Capture
from rotorwatch.simulator import DutyCycle, Machine, generate_operating_points, simulate
from rotorwatch_services.client import Client
from rotorwatch_services.context import ServiceContext
from rotorwatch_services.store import Store, tables

SAMPLE_RATE_HZ = 12800
ROUND_INTERVAL_SECONDS = 2.0  # a round is one capture from every sensor
# The demo starts with a backfill of past rounds, so that baselines and trends exist immediately.
_BACKFILL_INTERVAL_SECONDS = 15.0
_BACKFILL_ROUNDS = 50
_REMOTE_BACKFILL_ROUNDS = 160  # without the demo's fleet file, the longer default learning period applies
_STANDBY_CYCLE_ROUNDS, _STANDBY_STOPPED_ROUNDS = 300, 270  # the standby pump runs for one minute in ten
_FAN_SPEED_STEP_ROUNDS, _FAN_LOW_SPEED_RATIO = 10, 0.8
_TRANSIENT_PROBABILITY = 0.01  # per capture
_FAULT_ATTENUATION = 4  # from one sensor to the next, which is further from the fault

# A variable-frequency drive without a tachometer: its captures state no speed.
_DRIVE_NAME, _DRIVE_MIN_RPM, _DRIVE_MAX_RPM = "booster-pump", 900, 1480
_DRIVE_DUTY_CYCLE = DutyCycle(
    speed_range=(_DRIVE_MIN_RPM / _DRIVE_MAX_RPM, 1.0),
    load_range=(0.6, 1.0),
    setpoint_captures=4,
    variation_probability=0.1,
    max_variation=0.1,
    stop_probability=0.0,
    transient_probability=_TRANSIENT_PROBABILITY,
)

_HARBOUR = {"site": "harbour", "team": "utilities", "gateway": "harbour-gateway"}
_QUARRY = {"site": "quarry", "team": "plant", "gateway": "quarry-gateway"}
_BOTH_ENDS = {"sensors": ["drive-end", "free-end"]}
_GEARBOX = {"sensors": ["gearbox"], "group": 1}
_PLANETARY = {"sun": 19, "planet": 35, "ring": 89, "planets": 3}
_MACHINES: list[dict[str, Any]] = [
    {"name": "cooling-pump-1", **_HARBOUR, **_BOTH_ENDS, "rpm": 1480, "bearing": "6310"},
    {"name": "cooling-pump-2", **_HARBOUR, **_BOTH_ENDS, "rpm": 1480, "bearing": "6310"},
    {"name": "standby-pump", **_HARBOUR, "rpm": 1480, "bearing": "6310"},
    {"name": "boiler-feed-pump", **_HARBOUR, "rpm": 2965, "bearing": "6312"},
    {"name": "air-compressor", **_HARBOUR, "rpm": 2950, "bearing": "6309"},
    {"name": "supply-fan", **_HARBOUR, "rpm": 1470, "bearing": "6207"},
    {"name": "exhaust-fan", **_HARBOUR, "rpm": 1465, "bearing": "6208"},
    {"name": "conveyor-1", **_QUARRY, **_GEARBOX, "rpm": 1475, "bearing": "6212", "gears": [{"teeth": [23, 61]}]},
    {"name": "conveyor-2", **_QUARRY, **_GEARBOX, "rpm": 1475, "bearing": "6212", "gears": [{"teeth": [23, 61]}]},
    {"name": "mill-drive", **_QUARRY, **_GEARBOX, "rpm": 990, "bearing": "6316", "gears": [_PLANETARY]},
    {"name": "slurry-pump", **_QUARRY, "rpm": 1485, "bearing": "6314"},
    {"name": "dust-extractor", **_QUARRY, "rpm": 2920, "bearing": "6206", "learn": 200},
]
_DEFAULTS = {"sensors": ["drive-end"], "group": 2, "support": "flexible", "learn": 20}
_DRIVE = {"name": _DRIVE_NAME, **_HARBOUR, "rpm": [_DRIVE_MIN_RPM, _DRIVE_MAX_RPM], "bearing": "6309"}
FLEET = parse_fleet({"defaults": _DEFAULTS, "machines": [*_MACHINES, _DRIVE]})


@dataclass(frozen=True)
class FaultScenario:
    fault: str
    onset_seconds: float  # relative to the start of the demo
    ramp_seconds: float  # from onset to `max_size`
    max_size: float


_CLIPPING = "clipping"  # a sensor fault, applied after simulation
FAULT_SCENARIOS = {
    "cooling-pump-2": FaultScenario("outer_race", -36, 80, 0.7),
    "exhaust-fan": FaultScenario("unbalance", 40, 90, 0.3),
    "conveyor-2": FaultScenario("gear", 90, 120, 0.25),
    "slurry-pump": FaultScenario("inner_race", 150, 900, 0.6),
    "air-compressor": FaultScenario(_CLIPPING, 240, 1, 1),
}


def generate_rounds(
    backfill_rounds: int, repaired_machines: Collection[str] = ()
) -> Iterator[tuple[bool, list[Capture]]]:
    """Yield `(is_live, captures)` indefinitely. The caller may add to `repaired_machines` between rounds."""
    rng = np.random.default_rng(0)
    drive_signals = _generate_drive_signals(np.random.default_rng(1))
    pending_drive_times: list[float] = []
    start_time = time.time()
    for round_index in itertools.count(-backfill_rounds):
        is_live = round_index >= 0
        capture_time = time.time() if is_live else start_time + round_index * _BACKFILL_INTERVAL_SECONDS
        captures: list[Capture] = []
        for entry in _MACHINES:
            captures += _simulate_machine(entry, round_index, capture_time, rng, entry["name"] in repaired_machines)
        pending_drive_times.append(capture_time)
        # The drive's whole backfill comes with the last backfill round, so that it does not delay the first alarm.
        if round_index >= -1:
            captures += (
                make_capture(_DRIVE_NAME, "drive-end", drive_time, SAMPLE_RATE_HZ, next(drive_signals), "g")
                for drive_time in pending_drive_times
            )
            pending_drive_times.clear()
        yield is_live, captures


def _generate_drive_signals(rng: np.random.Generator) -> Iterator[Floats]:
    bearing = FLEET.machines[_DRIVE_NAME].sensors["drive-end"].setup.bearings[0]
    machine = Machine(_DRIVE_MAX_RPM, bearing, seed=xxh32_intdigest(_DRIVE_NAME.encode()))
    for point in generate_operating_points(machine, _DRIVE_DUTY_CYCLE, rng):
        yield simulate(machine, 1, SAMPLE_RATE_HZ, rng, **vars(point))


def _simulate_machine(
    entry: dict[str, Any], round_index: int, capture_time: float, rng: np.random.Generator, is_repaired: bool
) -> Iterator[Capture]:
    name, rpm = entry["name"], entry["rpm"]
    if name == "standby-pump" and round_index >= 0 and round_index % _STANDBY_CYCLE_ROUNDS < _STANDBY_STOPPED_ROUNDS:
        rpm = 0
    elif name == "supply-fan" and round_index // _FAN_SPEED_STEP_ROUNDS % 2:
        rpm *= _FAN_LOW_SPEED_RATIO
    elapsed_seconds = round_index * ROUND_INTERVAL_SECONDS
    fault, fault_size = None, 0.0
    if (scenario := FAULT_SCENARIOS.get(name)) and not is_repaired and elapsed_seconds > scenario.onset_seconds:
        fault = scenario.fault
        fault_size = scenario.max_size * min(1, (elapsed_seconds - scenario.onset_seconds) / scenario.ramp_seconds)
    machine_fault = None if fault == _CLIPPING else fault
    for sensor, sensor_config in FLEET.machines[name].sensors.items():
        setup = sensor_config.setup
        machine = Machine(entry["rpm"], setup.bearings[0], setup.gears, xxh32_intdigest(f"{name} {sensor}".encode()))
        transient_count = int(rng.random() < _TRANSIENT_PROBABILITY)
        samples = simulate(machine, 1, SAMPLE_RATE_HZ, rng, rpm, machine_fault, fault_size, knocks=transient_count)
        if fault == _CLIPPING:
            samples = samples.clip(-samples.std(), samples.std())
        # `bearing` is for an ingest without a fleet file. A capture cannot specify gears, and a gearbox that is
        # described only by its bearing is easily misclassified.
        bearing = None if setup.gears else entry["bearing"]
        yield make_capture(name, sensor, capture_time, SAMPLE_RATE_HZ, samples, "g", rpm=rpm, bearing=bearing)
        fault_size /= _FAULT_ATTENUATION


async def publish_rounds(context: ServiceContext) -> None:
    """Publish captures indefinitely. A machine's fault ends when its alarm is closed as repaired."""
    repaired_machines: set[str] = set()
    rounds = generate_rounds(_BACKFILL_ROUNDS, repaired_machines)
    while True:
        try:
            repaired_machines |= await asyncio.to_thread(_find_repaired_machines, context.store)
            is_live, captures = await asyncio.to_thread(next, rounds)
            await context.publish(captures)
        except TryLater:
            is_live = True
        await asyncio.sleep(ROUND_INTERVAL_SECONDS if is_live else 0)


def _find_repaired_machines(store: Store) -> set[str]:
    return {
        name
        for name, scenario in FAULT_SCENARIOS.items()
        for alarm in tables.HISTORY.get(store, name) or ()
        if alarm.outcome == ("sensor_replaced" if scenario.fault == _CLIPPING else "repaired")
    }


def send_rounds(client: Client) -> None:
    """Send captures indefinitely to a running ingest, whose fleet file need not list the machines."""
    for is_live, captures in generate_rounds(_REMOTE_BACKFILL_ROUNDS):
        client.send_captures(captures)
        if is_live:
            time.sleep(ROUND_INTERVAL_SECONDS)

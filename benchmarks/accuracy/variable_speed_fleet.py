"""The section `variable-speed`, on simulated healthy drives and excavators without a tachometer."""

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import islice

import numpy as np

from rotorwatch.captures import make_capture
from rotorwatch.records import SensorSetup
from rotorwatch.simulator import (
    EXCAVATOR_TRAVEL,
    VARIABLE_FREQUENCY_DRIVE,
    Machine,
    OperatingPoint,
    generate_operating_points,
    sample_travel_drive,
    simulate,
)

from .scoring import MonitoredSensor, Row
from .simulated import FLEET_INTERVAL_SECONDS, FLEET_LEARNING_CAPTURES
from .variable_speed import SPEED_TOLERANCE

_MACHINE_TYPES = (
    ("drives", Machine.random, VARIABLE_FREQUENCY_DRIVE),
    ("excavators", sample_travel_drive, EXCAVATOR_TRAVEL),
)
_RANDOM_STREAM = 4  # distinct from the machines of training and of the other sections
_CAPTURE_FORMATS = ((6400, 1.0), (6400, 2.0), (12800, 1.0), (25600, 0.5))  # Hz and seconds
# A fault follows the healthy captures, since a sensor that can never alarm would also meet the target.
_FAULTS, _FAULT_SIZE, _FAULTY_CAPTURE_COUNT = ("inner_race", "outer_race", "unbalance"), 0.5, 20


def evaluate_machine(machine_index: int, capture_count: int, seed: int) -> Counter[str]:
    """Monitor one machine that states only its speed range. Types alternate with `machine_index`."""
    _, sample_machine, duty_cycle = _MACHINE_TYPES[machine_index % len(_MACHINE_TYPES)]
    rng = np.random.default_rng([_RANDOM_STREAM, seed, machine_index])
    machine, fault = sample_machine(rng), _FAULTS[rng.integers(len(_FAULTS))]
    rate, seconds = _CAPTURE_FORMATS[rng.integers(len(_CAPTURE_FORMATS))]
    rpm_range = (machine.rpm * duty_cycle.speed_range[0], machine.rpm * duty_cycle.speed_range[1])
    sensor = MonitoredSensor(
        SensorSetup(
            bearings=(machine.bearing,), gears=machine.gears, learn=FLEET_LEARNING_CAPTURES, rpm_range=rpm_range
        )
    )

    def evaluate_points(points: list[OperatingPoint], first_index: int, fault_size: float) -> list:
        signals = (
            simulate(machine, seconds, rate, rng, fault=fault, size=fault_size, **vars(point)) for point in points
        )
        captures = (
            make_capture("machine", "sensor", FLEET_INTERVAL_SECONDS * index, rate, samples, "g")
            for index, samples in enumerate(signals, first_index)
        )
        return list(sensor.evaluate_captures(captures))

    all_points = generate_operating_points(machine, duty_cycle, rng)
    healthy_points = list(islice(all_points, capture_count))
    results = evaluate_points(healthy_points, 0, fault_size=0)
    severities = {confirmation.severity for _, confirmation in results if confirmation}
    counts = Counter(machines=1, critical="critical" in severities, warning=severities == {"warning"})
    for point, (verdict, _) in islice(zip(healthy_points, results, strict=True), capture_count // 2, None):
        if point.rpm:
            counts["running"] += 1
            counts["watched"] += verdict.phase == "watching"
            counts["estimated"] += abs((verdict.estimated_rpm or 0) / point.rpm - 1) <= SPEED_TOLERANCE
    if results[-1][1] is None:
        faulty_points = list(islice((point for point in all_points if point.rpm), _FAULTY_CAPTURE_COUNT))
        counts["faults"] += 1
        counts["detected"] += any(
            confirmed for _, confirmed in evaluate_points(faulty_points, capture_count, _FAULT_SIZE)
        )
    return counts


def generate_fleet_rows(machine_count: int, capture_count: int, seed: int, job_count: int) -> Iterator[Row]:
    with ProcessPoolExecutor(job_count) as executor:
        evaluate = partial(evaluate_machine, capture_count=capture_count, seed=seed)
        results = list(executor.map(evaluate, range(machine_count)))
    for type_index, (name, *_) in enumerate(_MACHINE_TYPES):
        counts = sum(results[type_index :: len(_MACHINE_TYPES)], Counter())
        running_count = counts["running"] or 1
        yield (
            f"{counts['machines']} healthy {name}, {capture_count:,} captures each",
            f"{counts['critical']} with a critical alarm, {counts['warning']} with only warnings; "
            f"of the running captures in the second half, {counts['watched'] / running_count:.0%} watched and "
            f"{counts['estimated'] / running_count:.0%} with the speed within {SPEED_TOLERANCE:.0%}; "
            f"{counts['detected']} of {counts['faults']} subsequent faults detected",
            "No critical alarm; warnings on at most 1% of machines",
        )

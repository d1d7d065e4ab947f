"""The sections `fleet`, `simulated` and `strangers`: simulated machines at a steady speed within each capture."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import count, groupby

import numpy as np
from numpy.random import Generator

from rotorwatch.arrays import Array
from rotorwatch.captures import make_capture
from rotorwatch.diagnosis.recordings import diagnose_recording, learn_baseline
from rotorwatch.records import Capture, SensorSetup
from rotorwatch.simulator import FAULTS, Machine, simulate

from .scoring import Row, format_outcomes, list_confirmations, score_condition

HELD_OUT_SEED = 1  # the `general` model is trained with seed 0
FLEET_LEARNING_CAPTURES, FLEET_INTERVAL_SECONDS = 100, 600.0
_FLEET_SEED = 3
_CAPTURE_FORMATS = ((6400, 0.25), (12800, 0.1), (3200, 0.5), (25600, 0.1), (6400, 1.0))  # Hz and seconds
_STOP_PROBABILITY, _TRANSIENT_PROBABILITY = 0.15, 0.02  # per setpoint; per capture
_MACHINE_COUNT = 150


def _build_capture(samples: Array, rate: float) -> Capture:
    return make_capture("machine", "sensor", 0, rate, samples, "g")


def simulate_healthy_machine(rng: Generator, capture_count: int) -> tuple[Iterator[Capture], SensorSetup]:
    """Sample a healthy machine with a drifting load, speed steps, stops and transients."""
    machine, speed_control = Machine.random(rng), rng.choice(["fixed", "steps", "varying", "no tachometer"])
    rate, seconds = _CAPTURE_FORMATS[rng.integers(len(_CAPTURE_FORMATS))]
    speed_steps = [1, *rng.uniform(0.5, 1.2, 2)]

    def generate_captures() -> Iterator[Capture]:
        speed, load, remaining_captures, setpoint_indices = 1.0, 1.0, 0, count()
        for index in range(capture_count):
            if remaining_captures == 0:
                # Every speed step occurs during learning, so that a machine without a tachometer has seen them all.
                remaining_captures = rng.integers(10, 30) if index < FLEET_LEARNING_CAPTURES else rng.integers(5, 200)
                is_first_pass = (setpoint_index := next(setpoint_indices)) < len(speed_steps)
                step = speed_steps[setpoint_index] if is_first_pass else rng.choice(speed_steps)
                speed = {"fixed": 1.0, "varying": rng.uniform(0.5, 1.2)}.get(speed_control, step)
                if not is_first_pass and rng.random() <= _STOP_PROBABILITY:
                    speed = 0.0
            remaining_captures -= 1
            load = 1 + 0.98 * (load - 1) + rng.normal(0, 0.03)  # a first-order autoregressive process
            rpm = machine.rpm * speed * (1 + 0.01 * (1 - load))  # an induction motor's slip follows its load
            transient_count = int(rng.random() < _TRANSIENT_PROBABILITY)
            samples = simulate(machine, seconds, rate, rng, rpm, load=load, knocks=transient_count)
            stated_rpm = rpm if speed_control in ("steps", "varying") else None
            yield make_capture("machine", "sensor", FLEET_INTERVAL_SECONDS * index, rate, samples, "g", rpm=stated_rpm)

    setup = SensorSetup(
        bearings=(machine.bearing,), gears=machine.gears, rpm=machine.rpm, learn=FLEET_LEARNING_CAPTURES
    )
    return generate_captures(), setup


def count_fleet_alarms(capture_count: int, captures_per_machine: int = 1000, seed: int = _FLEET_SEED) -> Counter[str]:
    """Count alarms by severity. Each confirmed interval counts, as if the previous alarm had been closed."""
    alarms = Counter[str]()
    for index in range(capture_count // captures_per_machine):
        captures, setup = simulate_healthy_machine(np.random.default_rng([seed, index]), captures_per_machine)
        severities = (confirmation and confirmation.severity for confirmation in list_confirmations(captures, setup))
        alarms.update(severity for severity, _ in groupby(severities) if severity)
    return alarms


def count_simulated_outcomes(machine_count: int, seconds: float, rate: float) -> dict[str, Counter[str]]:
    """Score faults of moderate size by type, with a baseline and a stated speed that is up to 6% off."""
    outcomes = {fault: Counter[str]() for fault in FAULTS}
    for index in range(machine_count):
        rng = np.random.default_rng([HELD_OUT_SEED, index])
        machine = Machine.random(rng)
        setup = SensorSetup(bearings=(machine.bearing,), gears=machine.gears, rpm=machine.rpm * rng.uniform(0.94, 1.06))
        faults = [fault for fault in FAULTS if fault != "gear" or machine.gears]
        healthy_capture, *faulty_captures = (
            _build_capture(simulate(machine, seconds, rate, rng, None, fault, size), rate)
            for fault, size in zip([None, *faults], rng.uniform(0.2, 0.8, len(faults) + 1), strict=True)
        )
        baseline = learn_baseline([healthy_capture], setup)
        for fault, capture in zip(faults, faulty_captures, strict=True):
            outcomes[fault][score_condition(diagnose_recording([capture], setup, baseline).condition, fault)] += 1
    return outcomes


def add_periodic_impacts(samples: Array, rate: float, impact_hz: float) -> Array:
    """Add impacts with the signal's own RMS, which excite a resonance at a quarter of the sample rate."""
    samples_since_impact = np.arange(len(samples)) % (rate / impact_hz)
    impacts = np.exp(-0.08 * samples_since_impact) * np.sin(np.pi / 2 * samples_since_impact)
    return samples + impacts * (samples.std() / impacts.std())


def count_undescribed_outcomes(machine_count: int, seconds: float = 2, rate: float = 12800) -> dict[str, Counter[str]]:
    """Score faults of components that the setup does not describe, for which every class is wrong."""
    outcomes = defaultdict[str, Counter[str]](Counter)
    for index in range(machine_count):
        rng = np.random.default_rng([HELD_OUT_SEED, index])
        machine = Machine.random(rng, geared=True)
        setup = SensorSetup(bearings=(machine.bearing,), rpm=machine.rpm * rng.uniform(0.98, 1.02))
        with_other_bearing = replace(machine, bearing=Machine.random(rng).bearing)
        simulate_samples = partial(simulate, seconds=seconds, rate=rate, rng=rng, size=rng.uniform(0.2, 0.8))
        signals = {
            "gear": simulate_samples(machine, fault="gear"),
            "bearing": simulate_samples(with_other_bearing, fault=FAULTS[index % 3]),
            "impacts at twice the mains frequency": add_periodic_impacts(
                simulate_samples(machine), rate, rng.choice([100, 120])
            ),
            "impacts at orders 1 to 7": add_periodic_impacts(
                simulate_samples(machine), rate, rng.integers(1, 8) * machine.rpm / 60
            ),
        }
        baseline = learn_baseline([_build_capture(simulate_samples(machine), rate)], setup)
        for cause, samples in signals.items():
            verdict = diagnose_recording([_build_capture(samples, rate)], setup, baseline)
            outcomes[cause][score_condition(verdict.condition, "")] += 1
    return outcomes


def generate_simulated_rows() -> Iterator[Row]:
    capture_formats = ((1, 25600), (0.1, 25600), (1, 3200))
    results = [count_simulated_outcomes(_MACHINE_COUNT, seconds, rate) for seconds, rate in capture_formats]
    for fault in FAULTS:
        yield fault, *(format_outcomes(outcomes[fault]) for outcomes in results)


def generate_undescribed_rows() -> Iterator[Row]:
    for cause, outcomes in count_undescribed_outcomes(_MACHINE_COUNT).items():
        yield cause, format_outcomes(outcomes)

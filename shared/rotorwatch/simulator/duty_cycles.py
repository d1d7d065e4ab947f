"""Speed profiles, and sequences of operating points."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.random import Generator

from rotorwatch.arrays import Array
from rotorwatch.simulator.machines import Machine

_PROFILE_LENGTH = 256  # points in a sampled speed profile
_LOAD_NOISE = 0.03  # standard deviation between captures at one setpoint, as a fraction of the nominal load


def sample_speed_profile(shape: Literal["ramp", "swing"], depth: float, rng: Generator, cycle_count: int = 1) -> Array:
    """Relative speeds from 1 - `depth` to 1 + `depth`, with a mean of 1.

    A ramp rises or falls at random. A swing is `cycle_count` periods of a sine with a random phase.
    """
    positions = np.linspace(0, 1, _PROFILE_LENGTH)
    if shape == "ramp":
        deviations = (2 * positions - 1) * rng.choice([-1, 1])
    else:
        deviations = np.sin(2 * np.pi * (cycle_count * positions + rng.random()))
    profile: Array = 1 + depth * deviations
    return profile


@dataclass(frozen=True)
class DutyCycle:
    """How speed and load vary. Speeds are fractions of `Machine.rpm`, and probabilities are per capture."""

    speed_range: tuple[float, float]
    load_range: tuple[float, float]
    setpoint_captures: float  # the mean number of consecutive captures at one speed and load
    variation_probability: float  # of a ramp or swing within the capture
    max_variation: float  # the maximum depth of that ramp or swing
    stop_probability: float
    transient_probability: float


VARIABLE_FREQUENCY_DRIVE = DutyCycle((0.5, 1.0), (0.5, 1.0), 10, 0.1, 0.15, 0.05, 0.02)
EXCAVATOR_TRAVEL = DutyCycle((0.25, 1.0), (0.2, 1.2), 2, 0.5, 0.3, 0.1, 0.05)


@dataclass(frozen=True)
class OperatingPoint:
    """The conditions of one capture. The fields are arguments of `simulate`."""

    rpm: float  # the mean over the capture
    load: float
    speed_profile: Array | None = None
    knocks: int = 0


def generate_operating_points(machine: Machine, duty_cycle: DutyCycle, rng: Generator) -> Iterator[OperatingPoint]:
    """Yield the conditions of consecutive captures, without end. Setpoints are uniform in the duty cycle's ranges."""
    while True:
        speed, nominal_load = rng.uniform(*duty_cycle.speed_range), rng.uniform(*duty_cycle.load_range)
        is_stopped = rng.random() < duty_cycle.stop_probability
        for _ in range(rng.geometric(1 / duty_cycle.setpoint_captures)):
            load = float(np.clip(rng.normal(nominal_load, _LOAD_NOISE), *duty_cycle.load_range))
            knocks = int(rng.random() < duty_cycle.transient_probability)
            if is_stopped:
                yield OperatingPoint(0.0, 0.0, None, knocks)
            elif rng.random() < duty_cycle.variation_probability:
                depth = rng.uniform(0, duty_cycle.max_variation)
                profile = sample_speed_profile("ramp" if rng.random() < 0.5 else "swing", depth, rng)
                speeds = np.clip(speed * profile, *duty_cycle.speed_range)
                yield OperatingPoint(machine.rpm * float(speeds.mean()), load, speeds / speeds.mean(), knocks)
            else:
                yield OperatingPoint(machine.rpm * speed, load, None, knocks)

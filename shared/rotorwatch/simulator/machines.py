"""A simulated machine, and the properties that its seed determines."""

from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.random import Generator
from scipy import fft

from rotorwatch.arrays import Array
from rotorwatch.bearings import build_bearing_from_geometry, build_fixed_axis_gear, build_planetary_gear
from rotorwatch.kinematics import Bearing, Gear

_SYNCHRONOUS_SPEEDS_RPM = (750, 900, 1000, 1200, 1500, 1500, 1800, 1800, 3000, 3600)  # common speeds are repeated
PASSBAND_FRACTION = 0.45  # the cutoff of the anti-aliasing filter, as a fraction of the sample rate
SHAFT_ORDERS = np.arange(1, 49) / 2  # includes the half orders that looseness produces


class Stream(IntEnum):
    """Independent random streams for the fixed properties of a machine."""

    TRANSFER_PATHS = 1
    SHAFT = 2
    FAULTY_GEAR = 3
    INTERFERENCE = 4
    FRICTION = 5
    IMPACTS = 6
    BALL_TUMBLING = 7
    HYDRAULICS = 8
    FIRST_GEAR_STAGE = 10


@dataclass(frozen=True)
class Machine:
    """Nameplate data. `seed` determines all other properties: resonances, tones, noise and fault signatures."""

    rpm: float
    bearing: Bearing
    gears: tuple[Gear, ...] = ()
    seed: int = 0
    pistons: int = 0  # of a hydraulic motor; 0 for an electric motor

    @classmethod
    def random(cls, rng: Generator, geared: bool | None = None) -> Self:
        """Sample a machine. If `geared` is None, it has a gear stage with probability 1/3."""
        induction_motor_rpm = rng.choice(_SYNCHRONOUS_SPEEDS_RPM) * rng.uniform(0.96, 0.998)
        rpm = induction_motor_rpm if rng.random() < 0.6 else sample_log_uniform(rng, 400, 4000)
        ball_count = round(sample_log_uniform(rng, 7, 22))
        diameter_ratio = min(np.sin(np.pi / ball_count) * rng.uniform(0.5, 0.85), 0.29)
        bearing = build_bearing_from_geometry(ball_count, diameter_ratio, 1.0, float(rng.choice([0, 0, 0, 15, 40])))
        gears: tuple[Gear, ...] = ()
        if rng.random() < 1 / 3 if geared is None else geared:
            pinion_teeth, wheel_teeth, planet_count = map(int, rng.integers((15, 24, 3), (36, 90, 5)))
            if rng.random() < 0.35:
                planet_teeth = wheel_teeth // 2 + 8
                gears = (
                    build_planetary_gear(pinion_teeth, planet_teeth, pinion_teeth + 2 * planet_teeth, planet_count),
                )
            else:
                gears = (build_fixed_axis_gear(pinion_teeth, wheel_teeth + 12),)
        return cls(float(rpm), bearing, gears, int(rng.integers(2**62)))


def sample_travel_drive(rng: Generator) -> Machine:
    """Sample an excavator's travel drive: an axial piston motor and two planetary stages. `rpm` is its full speed."""
    gears, sun_order = [], 1.0
    for planet_count, min_ratio, max_ratio in ((3, 5.5, 8.0), (4, 4.5, 6.0)):
        sun_teeth = int(rng.integers(11, 19))
        # Equally spaced planets require the sum of the sun's and the ring's teeth to be a multiple of their count.
        total_teeth = 2 * planet_count * round(sun_teeth * rng.uniform(min_ratio, max_ratio) / (2 * planet_count))
        planet_teeth, ring_teeth = total_teeth // 2 - sun_teeth, total_teeth - sun_teeth
        gears.append(build_planetary_gear(sun_teeth, planet_teeth, ring_teeth, planet_count, sun_order))
        sun_order *= sun_teeth / total_teeth  # the carrier drives the next sun
    motor = Machine.random(rng, geared=False)
    return Machine(rng.uniform(1800, 3000), motor.bearing, tuple(gears), motor.seed, int(rng.choice([7, 9])))


@dataclass(frozen=True)
class MachineProperties:
    """The properties that are the same in every capture of a machine."""

    resonances_hz: Array
    damping_ratios: Array
    friction_density: float  # of friction noise at a resonance, in g/√Hz
    sensor_noise_density: float  # g/√Hz
    speed_fluctuation: float  # relative standard deviation
    cage_slip: float  # as a fraction of the cage speed
    speed_exponent: float  # friction noise is proportional to this power of the speed
    order_velocities_mm_s: Array  # at SHAFT_ORDERS
    blade_count: int  # 0 for none
    mains_hz: float


@lru_cache(maxsize=256)
def sample_machine_properties(seed: int, has_blades: bool) -> MachineProperties:
    rng = np.random.default_rng(seed)
    # One resonance in each of these bands, so that the passband of every sample rate contains some.
    band_edges_hz = np.array([150, 450, 1100, 2200, 3500, 5500, 9000, 15000, 25000, 45000])
    resonances_hz = np.r_[
        sample_log_uniform(rng, band_edges_hz[:-1], band_edges_hz[1:], 9), sample_log_uniform(rng, 600, 12000, 5)
    ]
    friction_density = sample_log_uniform(rng, 3e-4, 6e-3)
    velocity_trend = sample_log_uniform(rng, 0.2, 1.6) * SHAFT_ORDERS ** -rng.uniform(1.3, 2.8)
    velocities = velocity_trend * rng.lognormal(0, 0.7, len(SHAFT_ORDERS))
    velocities[::2] = 0
    velocities = np.minimum(velocities, 1.8)
    blade_count = int(rng.integers(3, 13)) if rng.random() < 0.45 and has_blades else 0
    if blade_count:
        blade_pass = sample_log_uniform(rng, 0.1, 0.9) / np.arange(1, 24 // blade_count + 1) ** 2
        velocities[2 * blade_count - 1 :: 2 * blade_count] += blade_pass
    return MachineProperties(
        resonances_hz=resonances_hz,
        damping_ratios=sample_log_uniform(rng, 0.012, 0.08, len(resonances_hz)),
        friction_density=friction_density,
        sensor_noise_density=float(min(sample_log_uniform(rng, 5e-6, 2e-4), friction_density / 25)),
        speed_fluctuation=sample_log_uniform(rng, 1e-4, 2.5e-3),
        cage_slip=rng.uniform(-0.003, 0.012),
        speed_exponent=rng.uniform(0.7, 1.6),
        order_velocities_mm_s=velocities,
        blade_count=blade_count,
        mains_hz=float(rng.choice([50, 60])),
    )


class _FrequencyResponses(NamedTuple):
    """One value per FFT bin. The first three are transfer paths from a source to the sensor."""

    friction: Array
    fault_impact: Array
    transient: Array
    noise_floor: Array
    anti_aliasing: Array


@lru_cache(maxsize=32)
def compute_responses(seed: int, has_blades: bool, fft_length: int, sample_rate_hz: float) -> _FrequencyResponses:
    properties, rng = (
        sample_machine_properties(seed, has_blades),
        np.random.default_rng([seed, Stream.TRANSFER_PATHS]),
    )
    frequencies_hz = fft.rfftfreq(fft_length, 1 / sample_rate_hz).astype(np.float32)
    mode_count = len(properties.resonances_hz)
    sensor_gains = rng.lognormal(0, 0.6, mode_count) * rng.choice([-1, 1], mode_count)
    modal_gains = sensor_gains * rng.lognormal(0, 0.55, (3, mode_count))
    # An impact of finite duration does not excite the highest modes, and a soft external one excites only the lowest.
    cutoffs_hz = sample_log_uniform(rng, np.array([4000, 3000, 500]), np.array([30000, 25000, 4000]), 3)
    modal_gains /= np.hypot(1, properties.resonances_hz / cutoffs_hz[:, None])
    modal_gains /= np.abs(modal_gains).max(axis=1, keepdims=True)
    transfer_paths = np.zeros((3, len(frequencies_hz)), np.complex64)
    for resonance_hz, damping, gains in zip(
        properties.resonances_hz.tolist(), properties.damping_ratios.tolist(), modal_gains.T.astype("f4"), strict=True
    ):
        ratio = frequencies_hz / resonance_hz
        transfer_paths += gains[:, None] * (2 * damping * ratio / (2 * damping * ratio + 1j * (ratio**2 - 1)))
    log_knots = np.linspace(np.log(5), np.log(50000), 12)
    log_gains = rng.normal(0, 0.45, 12) - rng.uniform(-0.1, 0.5) * np.maximum(log_knots - np.log(500), 0)
    floor_shape = np.exp(np.interp(np.log(frequencies_hz + 1), log_knots, log_gains))
    noise_floor = sample_log_uniform(rng, 0.04, 0.3) * floor_shape * frequencies_hz / (frequencies_hz + 30)
    anti_aliasing = 1 / np.sqrt(1 + (frequencies_hz / (PASSBAND_FRACTION * sample_rate_hz)) ** 48)
    friction, fault_impact, transient = transfer_paths
    return _FrequencyResponses(
        friction, fault_impact, transient, noise_floor.astype(np.float32), anti_aliasing.astype(np.float32)
    )


def sample_log_uniform(rng: Generator, low: float | Array, high: float | Array, count: int | None = None) -> Any:
    return low * (high / low) ** rng.random(count)

"""The sum of all sources, as one sensor measures it."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy import fft

from rotorwatch.arrays import Array, Floats
from rotorwatch.errors import BadInput
from rotorwatch.simulator.context import CaptureContext, integrate_shaft_speed, interpolate_profile, render_impulses
from rotorwatch.simulator.machines import Machine, compute_responses, sample_log_uniform, sample_machine_properties
from rotorwatch.simulator.sources import (
    generate_fault_impacts,
    generate_friction_noise,
    generate_gear_mesh,
    generate_interference,
    generate_pressure_ripple,
    generate_shaft_harmonics,
)

FAULTS = ("inner_race", "outer_race", "rolling_element", "gear", "unbalance", "misalignment", "looseness")
_MAX_CACHED_FFT_LENGTH = 1 << 18


def simulate(
    machine: Machine,
    seconds: float,
    rate: float,
    rng: Generator,
    rpm: float | None = None,
    fault: str | None = None,
    size: float = 0.0,
    *,
    load: float = 1.0,
    ramp: float = 0.0,
    knocks: int = 0,
    speed_profile: Sequence[float] | Array | None = None,
) -> Floats:
    """Simulate one capture: `round(seconds * rate)` samples of acceleration in g, at a sample rate of `rate` Hz.

    `rpm` is the true shaft speed, 0 for a stopped machine, and `ramp` its relative change over the capture.
    `fault` is one of FAULTS, or `ball` or `cage` for a specific `rolling_element` fault. Its `size` is 0 for none,
    about 0.3 for a clear fault and 1 for a severe one. `load` is a fraction of the nominal load, and `knocks` is the
    number of external transients.

    `speed_profile` holds multiples of `rpm` at evenly spaced times from the first sample to the last: `[0, 1]` is a
    run-up from rest. Amplitudes and an inverter's supply frequency follow it, whereas `ramp` changes only the shaft
    angle and suits small changes.
    """
    if fault not in (None, "healthy", "ball", "cage", *FAULTS):
        raise BadInput(f"cannot simulate fault {fault!r}. Choose from {', '.join(FAULTS)}.")
    if fault == "gear" and not machine.gears:
        raise BadInput("cannot simulate fault 'gear' on a machine without gears. Set the machine's `gears`.")
    sample_count = round(seconds * rate)
    fft_length = fft.next_fast_len(sample_count + 16, real=True)
    has_blades = not machine.pistons
    properties = sample_machine_properties(machine.seed, has_blades)
    get_responses = compute_responses if fft_length < _MAX_CACHED_FFT_LENGTH else compute_responses.__wrapped__
    responses = get_responses(machine.seed, has_blades, fft_length, rate)
    unit_noise = rng.standard_normal(2 * len(responses.noise_floor), np.float32).view(np.complex64)
    white_spectrum = unit_noise * np.float32(np.sqrt(fft_length * rate / 4))
    shaft_hz = (machine.rpm if rpm is None else rpm) / 60
    if shaft_hz > 0:
        variation = None if speed_profile is None else interpolate_profile(speed_profile, sample_count, fft_length)
        shaft_angles = integrate_shaft_speed(properties, rng, fft_length, rate, shaft_hz, ramp, variation)
        context = CaptureContext(machine, properties, rng, rate, shaft_hz, shaft_angles, load, variation)
        fault = fault if size > 0 else None
        friction_density = np.float32(context.friction_density)
        background = white_spectrum * (responses.noise_floor * friction_density + properties.sensor_noise_density)
        friction = generate_friction_noise(context, fault, size)
        if variation is not None:
            gains = variation.speeds.astype(np.float32) ** properties.speed_exponent
            friction *= gains
            background += fft.rfft(fft.irfft(white_spectrum, fft_length) * (gains - 1)) * (
                responses.noise_floor * friction_density
            )
        spectrum = background + fft.rfft(friction) * responses.friction * friction_density
        if (impacts := generate_fault_impacts(context, fault, size)) is not None:
            spectrum += fft.rfft(impacts) * responses.fault_impact * friction_density
        tones = (
            generate_shaft_harmonics(context, fault, size)
            + generate_gear_mesh(context, fault, size)
            + (generate_pressure_ripple(context) if machine.pistons else generate_interference(context))
        )
    else:
        ambient_density = np.float32(0.01 * properties.friction_density)
        spectrum = white_spectrum * (responses.noise_floor * ambient_density + properties.sensor_noise_density)
        tones = np.zeros(fft_length, "f4")
    if knocks:
        positions = rng.uniform(0, sample_count, knocks)
        amplitudes = sample_log_uniform(rng, 0.5, 4, knocks) * rate * properties.friction_density
        spectrum += fft.rfft(render_impulses(positions, amplitudes, fft_length)) * responses.transient
    waveform = fft.irfft(spectrum * responses.anti_aliasing, fft_length) + tones
    samples: Floats = waveform[:sample_count].astype(np.float32)
    return samples

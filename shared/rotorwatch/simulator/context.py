"""The speed and the shaft angle during one simulated capture."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import fft

from rotorwatch.arrays import Array, Floats
from rotorwatch.errors import BadInput
from rotorwatch.simulator.machines import PASSBAND_FRACTION, Machine, MachineProperties

_WAVETABLE_LENGTH = 8192  # points per period; a power of two
_LANCZOS_TAPS = np.arange(-3, 5)
_MIN_SPEED_FRACTION = 0.01  # of a profile's peak: lower speeds are raised to this
_SPEED_GRID_STEP = 0.03  # in log speed; a tone at the passband edge stays below the Nyquist frequency for one step


class _SpeedVariation(NamedTuple):
    """A speed profile. Tones are synthesised at each speed of a grid, and interpolated between those."""

    speeds: Array  # (sample,), relative to the capture's `rpm`
    grid_speeds: Array  # (grid point, 1), likewise
    grid_indices: Array  # (sample,): the grid point below each speed
    grid_fractions: Floats  # (sample,): the distance to the next grid point, from 0 to 1


def interpolate_profile(profile: Sequence[float] | Array, sample_count: int, fft_length: int) -> _SpeedVariation:
    points = np.asarray(profile, np.float64)
    if points.ndim != 1 or not (np.isfinite(points).all() and (points >= 0).all() and points.any()):
        raise BadInput(
            f"speed_profile must be a sequence of finite, non-negative multiples of rpm, not {points}. "
            "For a stopped machine, set rpm to 0."
        )
    speeds = np.interp(np.arange(fft_length), np.linspace(0, sample_count - 1, len(points)), points)
    speeds = np.maximum(speeds, _MIN_SPEED_FRACTION * points.max())
    fractions, indices = np.modf(np.log(speeds / speeds.min()) / _SPEED_GRID_STEP)
    grid_speeds = speeds.min() * np.exp(_SPEED_GRID_STEP * np.arange(indices.max() + 2))
    return _SpeedVariation(speeds, grid_speeds[:, None], indices.astype(np.int64), fractions.astype(np.float32))


@dataclass(frozen=True)
class CaptureContext:
    """The operating conditions of one capture of a running machine."""

    machine: Machine
    properties: MachineProperties
    rng: Generator
    sample_rate_hz: float
    shaft_hz: float
    shaft_angles: Array  # at each sample, in revolutions
    load: float
    variation: _SpeedVariation | None

    @property
    def grid_speeds(self) -> float | Array:
        """The multiples of `shaft_hz` at which tones are synthesised: a column, or 1 at a steady speed."""
        return 1.0 if self.variation is None else self.variation.grid_speeds

    @property
    def relative_speed(self) -> float:
        return self.shaft_hz * 60 / self.machine.rpm

    @property
    def friction_density(self) -> float:
        """In g/√Hz, at this speed and load."""
        speed_factor = self.relative_speed**self.properties.speed_exponent
        return float(self.properties.friction_density * speed_factor * (0.7 + 0.3 * self.load))

    def create_machine_rng(self, stream: int) -> Generator:
        """A generator whose draws are the same in every capture of this machine."""
        return np.random.default_rng([self.machine.seed, stream])

    def generate_harmonics(
        self, phase_cycles: Array, fundamental_hz: float | Array, rms_amplitudes: Array, phase_rng: Generator
    ) -> Floats:
        """A harmonic series, limited to the passband. The amplitudes vary slightly between captures.

        `fundamental_hz` and `rms_amplitudes` may have a row for each of `grid_speeds`.
        """
        harmonic_count = rms_amplitudes.shape[-1]
        phasors = rms_amplitudes * np.exp(2j * np.pi * phase_rng.random(harmonic_count))
        is_in_passband = np.arange(1, harmonic_count + 1) * fundamental_hz < PASSBAND_FRACTION * self.sample_rate_hz
        phasors = phasors * (self.rng.lognormal(0, 0.04, harmonic_count) * is_in_passband)
        spectra = np.insert(phasors * _WAVETABLE_LENGTH / np.sqrt(2), 0, 0, axis=-1).astype(np.complex64)
        wavetables = fft.irfft(spectra, _WAVETABLE_LENGTH)
        if self.variation is None or wavetables.ndim == 1:
            return _read_wavetable(wavetables, phase_cycles)
        rows, columns = self.variation.grid_indices, _compute_wavetable_indices(phase_cycles)
        lower, upper = wavetables[rows, columns], wavetables[rows + 1, columns]
        waveform: Floats = lower + (upper - lower) * self.variation.grid_fractions
        return waveform

    def generate_modulation(self, order: float, sharpness: float = 1.0) -> Floats:
        """A raised cosine from 0 to 1 at `order` cycles per revolution, to the power of `sharpness`."""
        wavetable = np.sin(np.linspace(0, np.pi, _WAVETABLE_LENGTH, endpoint=False, dtype=np.float32)) ** 2
        wavetable = np.maximum(wavetable, 1e-30 ** (1 / max(sharpness, 1))) ** np.float32(sharpness)
        return _read_wavetable(wavetable, self.shaft_angles * order)

    def sample_impact_angles(self, order: float, jitter: float = 0.0) -> Array:
        """The shaft angles, in revolutions, of impacts that occur `order` times per revolution."""
        first_angle, last_angle = self.shaft_angles[0], self.shaft_angles[-1]
        impact_count = int((last_angle - first_angle) * order * 1.05) + 3
        # Jitter from rolling-element slip accumulates, and jitter from cage clearance does not.
        periods = np.cumsum(self.rng.normal(1, jitter, impact_count)) + self.rng.normal(0, jitter, impact_count)
        angles: Array = (np.floor(first_angle * order) - 0.5 + periods) / order
        return angles.compress((angles > first_angle) & (angles < last_angle))

    def generate_impulse_train(self, angles: Array, weights: Array, order: float, relative_rms: float) -> Floats:
        """Impulses at the shaft `angles`, with `relative_rms` times the RMS of the friction noise."""
        weights = weights / np.sqrt(np.mean(weights**2) + 1e-12) if len(weights) else weights
        next_indices = np.searchsorted(self.shaft_angles, angles)
        next_angles, previous_angles = self.shaft_angles[next_indices], self.shaft_angles[next_indices - 1]
        positions = next_indices - (next_angles - angles) / (next_angles - previous_angles)
        amplitudes = weights * relative_rms * self.sample_rate_hz / np.sqrt(2 * order * self.shaft_hz)
        if self.variation is not None:
            # The RMS follows the friction noise, and the impact rate contributes the square root of the speed.
            amplitudes *= self.variation.speeds[next_indices] ** (self.properties.speed_exponent - 0.5)
        return render_impulses(positions, amplitudes, len(self.shaft_angles))


def integrate_shaft_speed(
    properties: MachineProperties,
    rng: Generator,
    sample_count: int,
    sample_rate_hz: float,
    shaft_hz: float,
    ramp: float,
    variation: _SpeedVariation | None,
) -> Array:
    """The shaft angle at each sample, in revolutions, for a fluctuating speed and a random initial angle."""
    knots = np.linspace(0, sample_count, int(2 * sample_count / sample_rate_hz) + 2)
    fluctuations = rng.normal(0, properties.speed_fluctuation, len(knots))
    speeds_hz = shaft_hz * (1 + fluctuations + ramp * (knots / sample_count - 0.5))
    increments = np.interp(np.arange(sample_count), knots, np.maximum(speeds_hz, 1e-3) / sample_rate_hz)
    if variation is not None:
        increments *= variation.speeds
    angles: Array = rng.uniform(0, 1000) + np.cumsum(increments)
    return angles


def _read_wavetable(wavetable: Floats, phase_cycles: Array) -> Floats:
    values: Floats = wavetable[_compute_wavetable_indices(phase_cycles)]
    return values


def _compute_wavetable_indices(phase_cycles: Array) -> Array:
    return (phase_cycles * _WAVETABLE_LENGTH).astype(np.int64) & (_WAVETABLE_LENGTH - 1)


def render_impulses(positions: Array, amplitudes: Array, sample_count: int) -> Floats:
    """Band-limited impulses at fractional sample `positions`, using a Lanczos kernel."""
    indices = positions.astype(np.int64)[:, None] + _LANCZOS_TAPS
    offsets = indices - positions[:, None]
    kernels = amplitudes[:, None] * np.sinc(offsets) * np.sinc(offsets / 4)
    return np.bincount(indices.ravel() % sample_count, kernels.ravel(), sample_count).astype(np.float32)

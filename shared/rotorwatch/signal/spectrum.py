"""Averaged power spectra (Welch's method), band levels and velocity. Lengths are in samples and rates in Hz."""

import math
from functools import lru_cache

import numpy as np

from rotorwatch.arrays import Array, Floats
from rotorwatch.signal.bands import BAND_COUNT, POINT_COUNT, get_point_frequencies

DB_PER_LN = 10 / math.log(10)  # decibels per unit of the natural logarithm of power
EPSILON = np.float32(1e-20)  # keeps the logarithm of zero finite
MM_S2_PER_G = 9806.65
MIN_LEVEL_HZ = 8.0  # below this is sensor drift and settling
VELOCITY_BAND_HZ = (10.0, 1000.0)  # ISO 20816-3
SLOW_SHAFT_RPM, SLOW_SHAFT_VELOCITY_HZ = 600.0, 2.0  # below that speed, the standard's band starts at this frequency
_MIN_VELOCITY_BIN = 2  # lower bins hold the sensor's drift
_TAPER_FRACTION = 0.04  # of a frame, at each end
_HANN_POWER_GAIN = np.float32(0.95 / 6)  # of the kernel (-1, 2, -1), less the gain that compensated for the taper
_RISING_WEIGHTS = ((np.arange(POINT_COUNT // BAND_COUNT) + 0.5) / (POINT_COUNT // BAND_COUNT)).astype(np.float32)
_FALLING_WEIGHTS = 1 - _RISING_WEIGHTS


def convert_to_db(power: Array) -> Floats:
    levels: Floats = np.log(power + EPSILON) * np.float32(DB_PER_LN)
    return levels


def normalize_in_place(samples: Floats) -> Array:
    """Remove the mean of each (capture, sample) row and scale it to within ±2. Return the (capture,) divisors."""
    peaks = np.maximum(np.maximum(samples.max(axis=1), -samples.min(axis=1)), np.float32(1e-30))
    samples *= (1 / peaks)[:, None]
    samples -= samples.mean(axis=1, keepdims=True)
    return np.asarray(peaks, np.float64)


@lru_cache(maxsize=64)
def _get_taper(frame_length: int) -> tuple[Floats, np.float32]:
    """Return the rising edge of a Tukey window, and the gain that preserves the variance."""
    ramp = np.sin(np.linspace(0, np.pi / 2, int(frame_length * _TAPER_FRACTION) + 2)[1:]) ** 2
    return ramp.astype(np.float32), np.float32(np.sqrt(2 / (frame_length - 2 * np.sum(1 - ramp**2))))


def compute_stft(samples: Floats, frame_length: int, hop_length: int, overwrite: bool = False) -> Array:
    """Return the (capture, frame, bin) STFT of (capture, sample) rows. Squared magnitudes sum to the variance.

    With `overwrite`, as with SciPy's `overwrite_x`, the contents of `samples` may be destroyed.
    """
    if samples.shape[1] < frame_length + hop_length:
        frames = np.array(samples[:, None, :frame_length], copy=not overwrite)
    else:
        frames = np.lib.stride_tricks.sliding_window_view(samples, frame_length, axis=1)[:, ::hop_length].copy()
        frames -= frames.mean(axis=2, keepdims=True)
    ramp, gain = _get_taper(frame_length)
    frames[..., : len(ramp)] *= ramp
    frames[..., -len(ramp) :] *= ramp[::-1]
    # NumPy's FFT is as fast as SciPy's and needs no import, but stays in single precision only when it normalizes.
    stft: Array = np.fft.rfft(frames, norm="ortho")
    stft.view(np.float32)[...] *= gain
    return stft


def average_frames(values: Floats) -> Floats:
    """Average (capture, frame, ...) over its frames."""
    return values[:, 0] if values.shape[1] == 1 else values.mean(axis=1)


def compute_hann_power(stft: Array, bin_count: int) -> Floats:
    """Return the (capture, bin) power of the lowest bins under a Hann window, applied by convolution in frequency."""
    low = stft[..., : bin_count + 1]
    power = np.zeros((len(low), low.shape[2] - 1), np.float32)
    power[:, 1:] = average_frames(np.abs(2 * low[..., 1:-1] - low[..., :-2] - low[..., 2:]) ** 2) * _HANN_POWER_GAIN
    return power


def get_velocity_cutoff(rpm: float | None, frame_seconds: float) -> float:
    """Return the Hz from which velocity is measured: as the standard says, or as low as the frame can resolve."""
    if not rpm or rpm >= SLOW_SHAFT_RPM:
        return VELOCITY_BAND_HZ[0]
    return min(max(SLOW_SHAFT_VELOCITY_HZ, _MIN_VELOCITY_BIN / frame_seconds), VELOCITY_BAND_HZ[0])


@lru_cache(maxsize=64)
def get_velocity_weights(frame_length: int, rate: float, low: float = VELOCITY_BAND_HZ[0]) -> Floats:
    """Return the (bin,) weights that integrate Hann power in g² to mean square velocity in (mm/s)²."""
    high, step = VELOCITY_BAND_HZ[1], rate / frame_length
    hz = np.arange(min(int(high / step) + 2, frame_length // 2)) * step
    passband = np.clip((hz - low) / step + 1, 0, 1) * np.clip((high - hz) / step + 1, 0, 1)
    # The window spreads a tone over three bins. Without step², the lowest of them would be overweighted.
    weights: Floats = (passband * (MM_S2_PER_G / (2 * np.pi)) ** 2 / (hz**2 + step**2)).astype(np.float32)
    return weights


@lru_cache(maxsize=64)
def get_point_start_bins(bin_count: int, step_hz: float, max_hz: float) -> Array:
    """Return the first bin of each displayed point. Several points share a bin where the resolution is coarse."""
    hz = get_point_frequencies(max_hz)
    starts: Array = np.minimum(np.rint(np.r_[0, (hz[1:] + hz[:-1]) / 2] / step_hz), bin_count - 1).astype(np.intp)
    return starts


@lru_cache(maxsize=64)
def _get_density_tables(frame_length: int, rate: float) -> tuple[Array, Floats, Floats]:
    bin_count, hz = frame_length // 2 + 1, get_point_frequencies(rate / 2)
    starts = get_point_start_bins(bin_count, rate / frame_length, rate / 2)
    inverse_widths = frame_length / rate / np.maximum(np.diff(starts, append=bin_count), 1)
    widths = np.gradient(hz) * (hz >= MIN_LEVEL_HZ) * (starts > 0)
    return starts, inverse_widths.astype(np.float32), widths.astype(np.float32)


def compute_density_and_band_power(power: Floats, frame_length: int, rate: float) -> tuple[Floats, Floats]:
    """From (capture, bin) power, return the (capture, point) density per Hz and the (capture, band) power.

    The bands are triangular and overlap, so that a tone which moves with the speed changes no band abruptly.
    """
    starts, inverse_widths, widths = _get_density_tables(frame_length, rate)
    density = np.add.reduceat(power, starts, axis=1) * inverse_widths
    point_power = (density * widths).reshape(len(power), BAND_COUNT, -1)
    rising = np.einsum("cbp,p->cb", point_power, _RISING_WEIGHTS)
    band_power = np.einsum("cbp,p->cb", point_power, _FALLING_WEIGHTS)
    band_power[:, 1:] += rising[:, :-1]
    band_power[:, -1] += rising[:, -1]
    return density, band_power

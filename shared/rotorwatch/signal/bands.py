"""The frequency grids of band levels, demodulation bands and displayed spectra, for a sample rate in Hz."""

import math
from functools import lru_cache

import numpy as np

from rotorwatch.arrays import Array

BAND_COUNT = 16
POINT_COUNT = 256  # of a displayed spectrum
MAX_RESONANCE_HZ = 12800.0  # housing resonances lie mostly below this, whatever the sample rate

# Edges of the demodulation bands, as fractions of the Nyquist frequency.
_ENVELOPE_BAND_EDGES = ((0.015, 0.09), (0.06, 0.22), (0.15, 0.40), (0.31, 0.56), (0.48, 0.73), (0.68, 0.93))
ENVELOPE_BAND_COUNT = len(_ENVELOPE_BAND_EDGES)
_MIN_ENVELOPE_BAND_HZ, _MIN_ENVELOPE_BAND_FRACTION = 1200.0, 0.3  # whichever is less; the fraction is of the rate
_MIN_ENVELOPE_RATE_HZ = 3000.0
_ENVELOPE_DECIMATION = 8


def _map_to_hz(fractions: Array, max_hz: float) -> Array:
    """Map fractions of a range to Hz. Past MAX_RESONANCE_HZ, a wider range moves only the upper fractions up."""
    frequencies: Array = fractions * min(max_hz, MAX_RESONANCE_HZ) * max(max_hz / MAX_RESONANCE_HZ, 1) ** fractions**2
    return frequencies


def get_point_frequencies(max_hz: float) -> Array:
    """Return the (point,) frequencies of a displayed spectrum. They are densest among the shaft orders."""
    return _map_to_hz(((np.arange(POINT_COUNT) + 0.5) / POINT_COUNT) ** 2, max_hz)


@lru_cache(maxsize=64)
def get_band_centers(rate: float) -> Array:
    """Return the (band,) center frequencies of the band levels."""
    return _map_to_hz((np.maximum(np.arange(BAND_COUNT), 0.5) / BAND_COUNT) ** 2, rate / 2)


def get_envelope_rate(rate: float, bandwidth_hz: float = 0.0) -> float:
    """Return the sample rate of the envelopes, which must reach the harmonics of a fast bearing."""
    return max(rate / _ENVELOPE_DECIMATION, min(_MIN_ENVELOPE_RATE_HZ, rate / 2), 2 * bandwidth_hz)


def choose_envelope_bandwidth(rate: float, max_hz: float) -> float:
    """Return the `bandwidth_hz` at which envelope spectra reach `max_hz` if `rate` allows, or 0 for the default.

    It is rounded up to a half octave, so that machines of similar speeds share their tables and their stacks.
    """
    bandwidth_hz = min(2 ** (math.ceil(2 * math.log2(max(max_hz, 1))) / 2), _MIN_ENVELOPE_BAND_FRACTION * rate)
    return bandwidth_hz if min(max_hz, bandwidth_hz) > get_envelope_rate(rate) / 2 else 0.0


@lru_cache(maxsize=64)
def get_envelope_bands(rate: float, bandwidth_hz: float = 0.0) -> list[tuple[float, float]]:
    """Return the edges of the demodulation bands. A band must be several times as wide as the impact rate."""
    nyquist, min_width = rate / 2, min(_MIN_ENVELOPE_BAND_HZ, _MIN_ENVELOPE_BAND_FRACTION * rate)
    last_low, last_high = _ENVELOPE_BAND_EDGES[-1]
    bands = []
    for low, high in _map_to_hz(np.array(_ENVELOPE_BAND_EDGES), nyquist).tolist():
        width = max(high - low, min_width, bandwidth_hz)
        start = low * min(1.0, (last_high * nyquist - width) / (last_low * nyquist))
        bands.append((start, start + width))
    return bands

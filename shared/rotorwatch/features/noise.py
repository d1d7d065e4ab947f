"""The distribution of harmonic levels in white noise, fitted to simulation. Levels are natural logarithms of power."""

import math
from functools import lru_cache

import numpy as np

from rotorwatch.arrays import Array, Floats
from rotorwatch.features.schema import Series
from rotorwatch.signal.bands import ENVELOPE_BAND_COUNT

_SEARCH_BIAS_RANGE, _SEARCH_BIAS_SLOPE = (0.3, 0.7), 0.09  # per natural logarithm of the revolutions in a frame


def estimate_search_bias(revolutions: Array) -> Array:
    """Return the expected maximum of a series over the candidate speeds, of which a longer frame resolves more."""
    bias: Array = np.clip(_SEARCH_BIAS_RANGE[0] + _SEARCH_BIAS_SLOPE * np.log(revolutions), *_SEARCH_BIAS_RANGE)
    return bias


def get_noise_statistics(rpm: float | None, seconds: float, frame_seconds: float) -> tuple[Floats, Floats]:
    """Return the (series, band) mean and standard deviation of the harmonic levels of a capture of noise."""
    revolutions = max(1.0, (rpm or 0) / 60 * frame_seconds)
    return _tabulate_statistics(round(2 * math.log2(revolutions)), max(1, round(seconds / frame_seconds)))


@lru_cache(maxsize=256)
def _tabulate_statistics(half_octaves: int, frame_count: int) -> tuple[Floats, Floats]:
    revolutions = 2 ** (half_octaves / 2)
    bias = float(estimate_search_bias(np.array(revolutions)))
    statistics = {
        Series.OUTER_RACE: (bias, 0.14),
        Series.INNER_RACE: (bias, 0.14),
        Series.BALL: (bias, 0.14),
        Series.CAGE: (0.1, 0.18),
        Series.GEAR_TOOTH: (0.8 * bias, 0.2),
        Series.SHAFT: (0.25, 0.12),
        Series.INNER_RACE_WITH_SIDEBANDS: (0.8 * bias, 0.1),
        Series.BALL_WITH_SIDEBANDS: (0.8 * bias, 0.1),
        Series.BALL_BROADENED: (0, 0.6 / math.sqrt(revolutions)),
        Series.SEARCH_MEAN: (0.2, 0.05),
        Series.SEARCH_MAX: (bias + 0.2, 0.14),
    }
    table = np.array([statistics[series] for series in Series], np.float32).T / math.sqrt(frame_count)
    mean, deviation = np.repeat(table[..., None], ENVELOPE_BAND_COUNT, axis=2)
    return mean, deviation

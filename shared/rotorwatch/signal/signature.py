"""Relative speed from two spectra of one machine.

On a logarithmic frequency axis, a change of speed shifts every shaft-synchronous tone by the same distance, so the
cross-correlation of two spectra peaks at the speed ratio.
"""

import math
from functools import lru_cache

import numpy as np

from rotorwatch.arrays import Array, Floats
from rotorwatch.signal.spectrum import convert_to_db

_MIN_HZ, _OCTAVE_COUNT, _CELLS_PER_OCTAVE = 5.0, 9, 48
_FLOOR_DB = -150  # byte 0, re a full-scale sample
_FLOOR_CELLS, _FLOOR_STEP = 48, 8  # either side of a cell; between the cells at which the noise floor is evaluated
_MIN_TONE_DB, _MAX_TONE_DB = 5, 20  # the cap keeps one fixed tone, such as mains hum, from outweighing the harmonics
_SMOOTHING_KERNEL = np.array([0.5, 1, 0.5])
_MAX_LAG = 2 * _CELLS_PER_OCTAVE  # a speed ratio of 4
_MIN_CORRELATION, _UNCHANGED_FRACTION = 0.55, 0.8


@lru_cache(maxsize=64)
def _get_cell_edges(bin_count: int, step_hz: float) -> Array:
    hz = _MIN_HZ * 2 ** (np.arange(_OCTAVE_COUNT * _CELLS_PER_OCTAVE + 1) / _CELLS_PER_OCTAVE)
    edges = np.rint(hz / step_hz).astype(np.intp)
    return edges[edges < bin_count]


def compute_speed_signatures(power: Floats, step_hz: float) -> Array:
    """From (capture, bin) power of normalized samples, return the (capture, cell) peak level of each cell in dB."""
    edges = _get_cell_edges(power.shape[1], step_hz)
    peaks = np.maximum.reduceat(power[:, : edges[-1] + 1], edges[:-1], axis=1)
    signatures: Array = np.clip(convert_to_db(peaks) - _FLOOR_DB, 0, 255).astype(np.uint8)
    return signatures


def _extract_tones(signature: Array) -> Array:
    """Return the height of each cell above the median of its neighbourhood, less what noise reaches."""
    levels = signature.astype(np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(levels, _FLOOR_CELLS, "reflect"), 2 * _FLOOR_CELLS + 1)
    cells = np.arange(len(levels))
    floor = np.interp(cells, cells[::_FLOOR_STEP], np.sort(windows[::_FLOOR_STEP])[:, _FLOOR_CELLS])
    tones: Array = np.clip(levels - floor - _MIN_TONE_DB, 0, _MAX_TONE_DB)
    # At coarse resolution one bin fills several cells. Each tone counts once, in the middle of them.
    is_edge = np.r_[True, levels[1:] != levels[:-1], True]
    run_lengths = np.diff(np.flatnonzero(is_edge))
    tones = tones / np.sqrt(np.repeat(run_lengths, run_lengths))
    smoothed: Array = np.convolve(tones, _SMOOTHING_KERNEL, "same")
    return smoothed


def estimate_speed_offset(signature: Array, reference: Array) -> float | None:
    """Return the natural logarithm of the speed of `signature` over that of `reference`, or None if it is unclear.

    The result is 0 wherever the tones at unchanged frequencies match nearly as well as any shift does.
    """
    length = min(len(signature), len(reference))
    if length <= 2 * _FLOOR_CELLS:
        return None
    tones, reference_tones = _extract_tones(signature[:length]), _extract_tones(reference[:length])
    norm = np.linalg.norm(tones) * np.linalg.norm(reference_tones)
    if not norm:
        return None
    correlations = np.correlate(np.pad(tones, _MAX_LAG), reference_tones) / norm
    best = int(correlations.argmax())
    if correlations[best] < _MIN_CORRELATION:
        return None
    if correlations[_MAX_LAG - 1 : _MAX_LAG + 2].max() >= _UNCHANGED_FRACTION * correlations[best]:
        return 0.0
    return (best - _MAX_LAG) * math.log(2) / _CELLS_PER_OCTAVE

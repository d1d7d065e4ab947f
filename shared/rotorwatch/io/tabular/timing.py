"""Estimation of the sample rate and the gaps from a time column with rounding and jitter."""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rotorwatch.arrays import Array
from rotorwatch.errors import BadInput
from rotorwatch.io.channels import RATE_TOLERANCE, Gap

# Below this, a unitless sample rate could be in kHz, and a unitless time in milliseconds.
MIN_UNITLESS_RATE_HZ = 99.0
# The range in which a unitless number is taken for a Unix time: the years 1998 to 2096.
MIN_UNIX_SECONDS, MAX_UNIX_SECONDS = 9e8, 4e9
_MIN_UNIX_TIME_RATE_HZ = 10.0
_MIN_SERIAL_DAYS, _MAX_SERIAL_DAYS = 3e4, 1e6  # covers the serial dates of Excel and MATLAB
_MAX_PLAUSIBLE_RATE_HZ = 2e6

_BLOCK_ROWS = 2**15
_MAX_UNIFORM_RESIDUAL_STEPS = 0.4  # peak to peak; a dropped sample would add a whole step
_MIN_DISTINCT_FRACTION = 0.9  # with fewer distinct timestamps, they are coarser than the samples
_MAX_TICK_SECONDS = 1.5  # coarser timestamps mark bursts
_MAX_LAG_ROWS = 64
_GAP_WINDOW_ROWS = 8  # a late timestamp recovers within this many rows; a gap does not
_MIN_GAP_STEPS, _MIN_COARSE_GAP_STEPS = 0.5, 2.5
_MIN_GAP_TO_JITTER_RATIO = 1.25
_MAX_RESIDUAL_TO_JITTER_RATIO = 4
_MAX_RESIDUAL_FRACTION = 0.01  # of the duration
_MAX_REGULAR_STEP_RATIO = 1.5  # to the median step
_MAX_RATE_UNCERTAINTY = 0.05  # relative
_MIN_RATE_ROUNDING, _MAX_RATE_ROUNDING = 1e-9, 3e-3  # relative
_TOO_COARSE_REASON = "the resolution of the time column is too coarse"


class Timing(NamedTuple):
    rate: float | None  # Hz
    gaps: tuple[Gap, ...] = ()
    unknown_rate_reason: str = "the file has no time column and does not declare it"
    rate_uncertainty: float = 0  # relative


def are_rates_close(first_hz: float, second_hz: float, uncertainty: float = 0) -> bool:
    return math.isclose(first_hz, second_hz, rel_tol=max(RATE_TOLERANCE, uncertainty))


def round_to_fewest_digits(value: float, relative_tolerance: float) -> float:
    """Return the number with the fewest significant digits within `relative_tolerance` of `value`."""
    candidates = (float(f"{value:.{digits}g}") for digits in range(1, 13))
    return next((rounded for rounded in candidates if abs(rounded - value) <= relative_tolerance * value), value)


def estimate_timing(timestamps: Array, seconds_per_unit: float | None) -> Timing:
    """Estimate the sample rate and gaps from `timestamps`, one per row and NaN where missing.

    If `seconds_per_unit` is None, the unit is inferred from the magnitude of the values.
    """
    timestamps = np.asarray(timestamps)
    is_finite = np.isfinite(timestamps)
    row_indices = None if is_finite.all() else np.flatnonzero(is_finite)
    timestamps = timestamps if row_indices is None else timestamps[row_indices]
    if len(timestamps) < 2:
        return Timing(None, (), "the time column has fewer than two values")
    first = float(timestamps[0])
    unix_scales = (scale for scale in (1, 1e-3, 1e-6, 1e-9) if MIN_UNIX_SECONDS < first * scale < MAX_UNIX_SECONDS)
    unix_scale = next(unix_scales, None)
    timing = _fit_timing(row_indices, timestamps, seconds_per_unit or unix_scale or 1)
    # A logger's uptime in microseconds has the same magnitudes as Unix time, but gives a rate 1000 times too low.
    if seconds_per_unit or timing.rate is None or (unix_scale and timing.rate >= _MIN_UNIX_TIME_RATE_HZ):
        return timing
    if timing.rate > _MAX_PLAUSIBLE_RATE_HZ and _MIN_SERIAL_DAYS < first < _MAX_SERIAL_DAYS:
        return _fit_timing(row_indices, timestamps, 86400)
    if timing.rate >= MIN_UNITLESS_RATE_HZ:
        return timing
    gaps = tuple(Gap(gap.sample, 0) for gap in timing.gaps)
    return Timing(None, gaps, "the time column has no unit (add one to its heading, as in `time [ms]`)")


def _fit_timing(row_indices: Array | None, timestamps: Array, seconds_per_unit: float) -> Timing:
    """`row_indices` gives the row of each timestamp, or is None if every row has one."""

    def compute_elapsed(span: slice) -> Array:
        # Subtract before converting to float64, which cannot hold a Unix time in nanoseconds.
        dtype = np.int64 if timestamps.dtype.kind in "iu" else np.float64
        return np.asarray(np.subtract(timestamps[span], timestamps[0], dtype=dtype) * float(seconds_per_unit))

    if row_indices is None:  # fast path in constant memory, for uniform timestamps with no dropped sample
        duration = float(compute_elapsed(slice(-1, None))[0])
        step, extremes = duration / (len(timestamps) - 1), []
        for start in range(0, len(timestamps), _BLOCK_ROWS):
            residuals = compute_elapsed(slice(start, start + _BLOCK_ROWS))
            residuals -= step * np.arange(start, start + len(residuals))
            extremes += [residuals.min(), residuals.max()]
        if (residual_range := np.ptp(extremes)) < _MAX_UNIFORM_RESIDUAL_STEPS * step:
            return _make_timing(step, residual_range / duration, ())
    rows = np.arange(len(timestamps)) if row_indices is None else row_indices
    return _fit_irregular_timing(rows, compute_elapsed(slice(None)))


def _fit_irregular_timing(rows: Array, times: Array) -> Timing:
    # If timestamps are coarser than the samples, only the rows where they change carry information.
    changes = np.flatnonzero(np.diff(times)) + 1
    is_coarse = len(changes) < _MIN_DISTINCT_FRACTION * (len(times) - 1)
    if is_coarse and len(changes) and np.median(np.diff(times)[changes - 1]) > _MAX_TICK_SECONDS:
        gaps = tuple(Gap(row, 0) for row in rows[changes].tolist())
        return Timing(None, gaps, "the time column has one timestamp per burst, not per sample")
    if is_coarse:
        rows, times = rows[changes], times[changes]
    if len(times) < 2:
        return Timing(None, (), _TOO_COARSE_REASON)
    time_deltas, row_deltas = np.diff(times), np.diff(rows)
    median_delta = float(np.median(time_deltas))
    if median_delta < 0:
        raise BadInput("the time column is in descending order. Sort the rows, oldest first")
    lag = min(_MAX_LAG_ROWS, max(1, len(times) // 8))
    step = float(np.median((times[lag:] - times[:-lag]) / (rows[lag:] - rows[:-lag])))
    step_errors = time_deltas - row_deltas * step
    # The quantile excludes the largest 1% of the errors, and at least four, which may be gaps.
    jitter_quantile = min(0.99, max(0.5, 1 - 4 / len(step_errors)))
    jitter = float(np.quantile(np.abs(step_errors), jitter_quantile, method="lower"))
    min_gap_steps = _MIN_COARSE_GAP_STEPS if is_coarse else _MIN_GAP_STEPS
    min_gap_seconds = max(min_gap_steps * step, _MIN_GAP_TO_JITTER_RATIO * jitter)
    gap_indices = _find_gaps(times - rows * step, step_errors, min_gap_seconds, step)
    gap_indices = _drop_rounding_artifacts(gap_indices, rows, times, step_errors, median_delta)
    slope, residual_range, duration = _fit_slope(rows, times, gap_indices)
    drops_samples = (
        not is_coarse
        and jitter > _MIN_GAP_STEPS * step
        and residual_range > _MAX_RESIDUAL_TO_JITTER_RATIO * (jitter + step)
    )
    max_residual_range = max(_MAX_RESIDUAL_FRACTION * duration, _MAX_RESIDUAL_TO_JITTER_RATIO * jitter)
    if not slope > 0 or drops_samples or residual_range > max_residual_range:
        irregular = np.flatnonzero((time_deltas > _MAX_REGULAR_STEP_RATIO * median_delta) | (time_deltas < 0))
        gaps = tuple(Gap(row, 0) for row in rows[irregular + 1].tolist())
        return Timing(None, gaps, "the time column has non-uniform steps or many gaps")
    uncertainty = max(residual_range, slope if is_coarse else 0) * (len(gap_indices) + 1) / duration
    if uncertainty > _MAX_RATE_UNCERTAINTY:
        return Timing(None, (), _TOO_COARSE_REASON)
    gaps = tuple(
        Gap(int(rows[index + 1]), float(time_deltas[index] - row_deltas[index] * slope)) for index in gap_indices
    )
    return _make_timing(slope, uncertainty, gaps)


def _make_timing(step_seconds: float, uncertainty: float, gaps: tuple[Gap, ...]) -> Timing:
    tolerance = min(max(uncertainty, _MIN_RATE_ROUNDING), _MAX_RATE_ROUNDING)
    return Timing(round_to_fewest_digits(float(1 / step_seconds), tolerance), gaps)


def _find_gaps(residuals: Array, step_errors: Array, min_gap_seconds: float, step_seconds: float) -> Array:
    """Return the indices of the steps after which the residual stays offset, or which are too large for jitter."""
    candidates = np.flatnonzero(np.abs(step_errors) > min_gap_seconds)
    if not len(candidates):
        return candidates
    padded = np.pad(residuals, (_GAP_WINDOW_ROWS - 1, _GAP_WINDOW_ROWS), "edge")
    windows = sliding_window_view(padded, _GAP_WINDOW_ROWS)
    before, after = windows[candidates], windows[candidates + _GAP_WINDOW_ROWS]
    persistent_offsets = np.maximum(after.min(1) - before.max(1), before.min(1) - after.max(1))
    is_large = np.abs(step_errors[candidates]) > 4 * _GAP_WINDOW_ROWS * min_gap_seconds
    gap_indices: Array = candidates[(persistent_offsets > _MIN_GAP_STEPS * step_seconds) | is_large]
    return gap_indices


def _drop_rounding_artifacts(
    gap_indices: Array, rows: Array, times: Array, step_errors: Array, tick_seconds: float
) -> Array:
    """Remove the gaps that are smaller than the resolution of the timestamps."""
    time_deltas = np.pad(np.diff(times), 1, "edge")
    previous_deltas, next_deltas = time_deltas[gap_indices], time_deltas[gap_indices + 2]
    is_below_resolution = np.abs(step_errors[gap_indices]) < 0.99 * next_deltas
    # The first tick after a gap is partial, and a fixed digit count loses resolution at each power of ten.
    is_artifact = (np.diff(gap_indices, prepend=-2) == 1) | (next_deltas > 3 * previous_deltas)
    gap_indices = np.delete(gap_indices, is_below_resolution & is_artifact)
    # At 995 Hz, millisecond timestamps skip a tick periodically, yet stay within one tick of a straight line.
    large_gaps: Array = gap_indices[np.abs(step_errors[gap_indices]) > _MAX_REGULAR_STEP_RATIO * tick_seconds]
    is_power_of_ten = tick_seconds > 0 and math.isclose(
        math.log10(tick_seconds), round(math.log10(tick_seconds)), abs_tol=1e-3
    )
    skips_often = len(gap_indices) - len(large_gaps) >= _GAP_WINDOW_ROWS
    if is_power_of_ten and skips_often and _fit_slope(rows, times, large_gaps)[1] < 1.1 * tick_seconds:
        return large_gaps
    return gap_indices


def _fit_slope(rows: Array, times: Array, gap_indices: Array) -> tuple[float, float, float]:
    """Fit one least-squares slope to all segments. Return seconds per row, the residual range and the duration."""
    starts = np.append(0, gap_indices + 1)
    lengths = np.diff(starts, append=len(rows))
    x, y = (values - np.repeat(np.add.reduceat(values, starts) / lengths, lengths) for values in (rows, times))
    slope = float(x @ y / (x @ x or 1))
    return slope, float(np.ptp(y - slope * x)), slope * float((rows[starts + lengths - 1] - rows[starts]).sum())

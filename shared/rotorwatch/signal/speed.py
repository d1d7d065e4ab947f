"""Absolute shaft speed from the spectrum and the envelope spectra of one capture.

No peak is tied to one order. Each candidate speed is scored by the lines at all of its orders, after the multi-order
probabilistic approach (Leclère, André and Antoni, 2016). On a logarithmic frequency axis, an order is an index offset.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rotorwatch.arrays import Array, Floats

_LOG_STEP = 0.002  # between candidate speeds, and between the points of the logarithmic frequency axis
_MIN_BIN = 2  # lower bins hold the leakage of the mean
_MAIN_LOBE_BINS = 1.5  # ± of a line
_MIN_POWER_RATIO = 1e-12  # to the highest bin; below this is float32 rounding
_BACKGROUND_MARGIN = 1.5  # times the highest order that is scored: the extent of its background
_SMOOTHING_KERNEL = np.array([0.15, 0.7, 0.15], np.float32)

# The coarse search of `screen_stated_speeds`, in cells of a logarithmic order axis.
_CELLS_PER_OCTAVE = 24
_SCREEN_HARMONIC_WEIGHTS = (1.3, 0.5, 0.4, 0.4, 0.2, 0.2)
_SCREEN_RADIUS, _SCREEN_TOLERANCE, _SCREEN_FLOOR_RADIUS = 27, 3, 7  # a ratio of 2.2; 9%; 22%
_SCREEN_OFFSETS = [round(_CELLS_PER_OCTAVE * math.log2(n + 1)) for n in range(len(_SCREEN_HARMONIC_WEIGHTS))]
_SCREEN_EDGES = np.exp2(
    (np.arange(-_SCREEN_RADIUS, _SCREEN_RADIUS + _SCREEN_OFFSETS[-1] + 2) - 0.5) / _CELLS_PER_OCTAVE
)


@dataclass(frozen=True)
class Spectra:
    """The spectra of one capture, at steady speed or after order tracking."""

    power: Floats  # (bin,): Hann power spectrum, in any unit
    envelope_lines: Floats  # (band, bin): natural logarithm of envelope power over its noise floor
    bin_width_hz: float  # of both


@dataclass(frozen=True)
class FaultOrder:
    """A series of envelope harmonics that exists only if its component is damaged, such as BPFO."""

    order: float
    sideband_order: float = 0.0  # the spacing of its sidebands; 0 for none


@dataclass(frozen=True)
class SpeedEstimate:
    rpm: float
    uncertainty_rpm: float  # one standard deviation, given that the right harmonic series was selected


class SpeedSupport(StrEnum):
    SUPPORTED = "supported"
    CONTRADICTED = "contradicted"
    UNDECIDED = "undecided"


@dataclass(frozen=True)
class SpeedCheck:
    support: SpeedSupport
    estimate: SpeedEstimate | None = None  # the speed that contradicts the stated one, if it is unambiguous


@dataclass(frozen=True)
class SpeedParameters:
    """Heights and scores are natural logarithms: of power over the noise floor, and of likelihood.

    The weights of the shaft orders are rounded from a multinomial logistic regression on simulated machines and the
    CWRU recordings. Those of the fault orders, and `rank_exponent`, were then adjusted on HIT, UESTC and ADI too.
    """

    spectrum_weights: tuple[float, ...] = (1.3, 0.5, 0.4, 0.4) + (0.2,) * 4 + (0.1,) * 8  # of 1×, 2×, ...
    envelope_weights: tuple[float, ...] = (0.4, 0.6, 0.2, 0.2) + (0.05,) * 4
    half_order_weights: tuple[float, float] = (-0.3, -1.0)  # spectrum and envelope; 0.5× is the 1× of half the speed
    mesh_weight: float = 0.4  # of each of two harmonics
    fault_weight: float = 1.2  # of each harmonic
    fault_harmonic_count: int = 4
    fault_half_order_weight: float = -0.75  # relative to `fault_weight`
    fault_third_order_weight: float = -0.5  # the same; twice BPFI is often close to three times BPFO
    sideband_weight: float = 0.25  # relative to `fault_weight`
    slip: float = 0.01  # relative deviation of a fault order from its nominal value
    noise_height: float = 0.5  # subtracted from every line
    max_height: float = 12.0  # heights saturate here, so that one foreign tone does not outweigh a series
    floor_bins: int = 16  # least width of the noise floor's moving average
    background_width: float = 0.3  # ± in log frequency: the mean height there is what a wrong speed scores
    peak_width: tuple[float, float] = (0.04, 0.1)  # ± relative: limits of the width of one maximum
    min_score: float = 5.0  # of an estimate
    min_margin: float = 1.0  # of an estimate over every other maximum
    refinement_width: float = 0.025  # ± relative
    refinement_harmonic_count: int = 8
    rank_exponent: float = 3.0  # the odds that a peak is a shaft harmonic fall with this power of its order
    min_line_height: float = 1.5  # of a line that refines the speed
    min_uncertainty: float = 0.002  # relative, of one line: the speed wanders within a capture
    stated_tolerance: float = 0.075  # ± relative: 6% in the stated speed or sample rate, plus slip
    max_stated_ratio: float = 2.2  # between the true and the stated speed, either way
    contradiction_margin: float = 4.0  # by which another speed must outscore the stated one
    min_supporting_score: float = 4.0  # of a stated speed, which needs less evidence than an estimate
    max_deficit: float = 0.7  # of a supported speed, below the highest score
    max_related_deficit: float = 0.25  # the same as a fraction, if that score is at about half, once or twice the speed
    octave_tolerance: float = 0.15


DEFAULT_SPEED_PARAMETERS = SpeedParameters()


def estimate_speed(
    spectra: Spectra,
    rpm_range: tuple[float, float],
    fault_orders: Sequence[FaultOrder] = (),
    mesh_orders: Sequence[float] = (),
    parameters: SpeedParameters = DEFAULT_SPEED_PARAMETERS,
) -> SpeedEstimate | None:
    """The shaft speed within `rpm_range`, or None if no speed there is both well supported and unambiguous.

    `mesh_orders` are tones that a healthy machine has too: gear mesh and vane pass. The range is widened by
    `stated_tolerance`, because its limits are stated speeds.
    """
    low_rpm, high_rpm = rpm_range
    if not 0 < low_rpm <= high_rpm < math.inf:
        raise ValueError(f"rpm_range is {rpm_range}, expected finite limits with 0 < low <= high")
    low_rpm, high_rpm = low_rpm * (1 - parameters.stated_tolerance), high_rpm * (1 + parameters.stated_tolerance)
    heights = _compute_heights(spectra, low_rpm, high_rpm, mesh_orders, parameters)
    rpms, scores = _score_speeds(
        heights, spectra.bin_width_hz, low_rpm, high_rpm, fault_orders, mesh_orders, parameters
    )
    if not _is_unambiguous(scores, rpms / 60 / spectra.bin_width_hz, parameters):
        return None
    return _refine_speed(heights, spectra.bin_width_hz, rpms[scores.argmax()], mesh_orders, parameters)


def check_stated_speed(
    spectra: Spectra,
    stated_rpm: float,
    fault_orders: Sequence[FaultOrder] = (),
    mesh_orders: Sequence[float] = (),
    parameters: SpeedParameters = DEFAULT_SPEED_PARAMETERS,
) -> SpeedCheck:
    """Compare the speeds within `stated_tolerance` of `stated_rpm` with all others within `max_stated_ratio`."""
    if not 0 < stated_rpm < math.inf:
        raise ValueError(f"stated_rpm is {stated_rpm}, expected a finite speed above 0")
    low_rpm, high_rpm = stated_rpm / parameters.max_stated_ratio, stated_rpm * parameters.max_stated_ratio
    heights = _compute_heights(spectra, low_rpm, high_rpm, mesh_orders, parameters)
    rpms, scores = _score_speeds(
        heights, spectra.bin_width_hz, low_rpm, high_rpm, fault_orders, mesh_orders, parameters
    )
    stated_scores = np.where(np.abs(rpms / stated_rpm - 1) <= parameters.stated_tolerance, scores, -np.inf)
    deficit = scores.max() - stated_scores.max()
    if deficit < parameters.contradiction_margin or scores.max() < parameters.min_score:
        # Half and double the true speed share its lines. Any other rival explains them as another fault's.
        octaves = math.log2(rpms[scores.argmax()] / stated_rpm)
        is_related = abs(octaves - round(octaves)) < parameters.octave_tolerance
        max_deficit = parameters.max_related_deficit * scores.max() if is_related else parameters.max_deficit
        is_supported = stated_scores.max() >= parameters.min_supporting_score and deficit <= max_deficit
        return SpeedCheck(SpeedSupport.SUPPORTED if is_supported else SpeedSupport.UNDECIDED)
    if not _is_unambiguous(scores, rpms / 60 / spectra.bin_width_hz, parameters):
        return SpeedCheck(SpeedSupport.CONTRADICTED)
    estimate = _refine_speed(heights, spectra.bin_width_hz, rpms[scores.argmax()], mesh_orders, parameters)
    return SpeedCheck(SpeedSupport.CONTRADICTED, estimate)


def screen_stated_speeds(power: Floats, shaft_bins: Array) -> tuple[Array, Array]:
    """Return two (capture,) scores of shaft harmonics: the best near the stated speed, and the best at any other.

    This is a coarse form of `check_stated_speed` for a whole (capture, bin) stack, at a fraction of the cost.
    """
    capture_count, bin_count = power.shape
    edges = np.clip(shaft_bins[:, None] * _SCREEN_EDGES + 0.5, 1, bin_count - 1).astype(np.intp)
    low_power = np.ascontiguousarray(power[:, : edges.max() + 1])
    edges += np.arange(capture_count)[:, None] * low_power.shape[1]
    peaks = np.maximum.reduceat(low_power.ravel(), edges.ravel()).reshape(edges.shape)[:, :-1]
    levels = np.log(peaks + np.finfo(np.float32).tiny)
    heights = np.maximum(levels - _compute_moving_average(levels, _SCREEN_FLOOR_RADIUS), 0)
    scores = np.zeros((capture_count, 2 * _SCREEN_RADIUS + 1))
    for offset, weight in zip(_SCREEN_OFFSETS, _SCREEN_HARMONIC_WEIGHTS, strict=True):
        scores += weight * heights[:, offset : offset + scores.shape[1]]
    is_stated = np.abs(np.arange(scores.shape[1]) - _SCREEN_RADIUS) <= _SCREEN_TOLERANCE
    return scores[:, is_stated].max(axis=1), scores[:, ~is_stated].max(axis=1)


def _compute_moving_average(values: Array, radius: int) -> Array:
    """Along the last axis, with a window that shrinks at the ends. SciPy's would cost each command its import."""
    length, width = values.shape[-1], 2 * radius + 1
    sums = np.zeros((*values.shape[:-1], length + width), np.float32)
    values.cumsum(axis=-1, out=sums[..., radius + 1 : -radius])
    sums[..., -radius:] = sums[..., -radius - 1, None]
    indices = np.arange(length, dtype=np.float32)
    counts = np.minimum(indices, radius) + np.minimum(indices[::-1], radius) + 1
    averages: Array = (sums[..., width:] - sums[..., :-width]) / counts
    return averages


def _compute_heights(
    spectra: Spectra, low_rpm: float, high_rpm: float, mesh_orders: Sequence[float], parameters: SpeedParameters
) -> tuple[Floats, Floats]:
    """Heights (bin,) over the noise floor: of the spectrum, and of the envelope bands combined."""
    max_order = max(len(parameters.spectrum_weights), 2 * max(mesh_orders, default=0))
    bin_count = int(_BACKGROUND_MARGIN * max_order * high_rpm / 60 / spectra.bin_width_hz) + parameters.floor_bins
    power = np.convolve(spectra.power[:bin_count], _SMOOTHING_KERNEL, "same")
    levels = np.log(power + (power.max() * _MIN_POWER_RATIO + np.finfo(np.float32).tiny))
    # The floor spans two orders, but less at the lowest frequencies, where its slope is steep.
    bins = np.arange(len(levels))
    order_bins = int(math.sqrt(low_rpm * high_rpm) / 60 / spectra.bin_width_hz)
    half_widths = np.maximum(np.minimum(bins // 2, order_bins), parameters.floor_bins // 2)
    starts, stops = np.maximum(bins - half_widths, 1), np.minimum(bins + half_widths + 1, len(levels))
    sums = np.cumulative_sum(levels, dtype=np.float64, include_initial=True)
    floors = ((sums[stops] - sums[starts]) / (stops - starts)).astype(np.float32)
    # A fault may excite one band or all of them.
    return levels - floors, (spectra.envelope_lines.max(axis=0) + spectra.envelope_lines.mean(axis=0)) / 2


def _compute_evidence(heights: Floats, bins: Array, parameters: SpeedParameters) -> Array:
    """Saturated heights at the logarithmically spaced `bins`, less their local mean; 0 outside the spectrum."""
    evidence = np.zeros(len(bins), np.float32)
    start, stop = np.searchsorted(bins, [_MIN_BIN, len(heights) - 2])
    if start < stop:
        inside = bins[start:stop]
        # Points that are less than a bin apart are interpolated. The others take the maximum of their bins.
        dense_count = inside.searchsorted(1 / _LOG_STEP)
        values = np.empty(len(inside), np.float32)
        dense_heights = heights[: int(1 / _LOG_STEP) + 2]
        values[:dense_count] = np.interp(inside[:dense_count], np.arange(len(dense_heights)), dense_heights)
        edges = (inside[dense_count:] * (1 - _LOG_STEP / 2) + 0.5).astype(np.intp)
        values[dense_count:] = np.maximum.reduceat(heights[: int(inside[-1]) + 2], edges)
        values = np.tanh(np.maximum(values - parameters.noise_height, 0) / parameters.max_height)
        background = _compute_moving_average(values, round(parameters.background_width / _LOG_STEP))
        evidence[start:stop] = parameters.max_height * (values - background)
    return evidence


def _score_speeds(
    heights: tuple[Floats, Floats],
    bin_width_hz: float,
    low_rpm: float,
    high_rpm: float,
    fault_orders: Sequence[FaultOrder],
    mesh_orders: Sequence[float],
    parameters: SpeedParameters,
) -> tuple[Array, Array]:
    """Candidate speeds in rpm, and the score of each.

    Half the true speed has no lines at its odd harmonics, which hold most of the weight. Twice the true speed has
    lines at its half orders, which count against it.
    """
    count = int(math.log(high_rpm / low_rpm) / _LOG_STEP) + 1
    min_order, extent, series = _tabulate_series(tuple(fault_orders), tuple(mesh_orders), parameters)
    ratios = _get_log_grid(count + extent)
    bins = ratios * (low_rpm / 60 / bin_width_hz * min_order)
    spectrum, envelope = (sliding_window_view(_compute_evidence(values, bins, parameters), count) for values in heights)
    (spectrum_offsets, spectrum_weights), *envelope_series = series
    shaft_scores, *fault_scores = (weights @ envelope[offsets] for offsets, weights in envelope_series)
    scores = spectrum_weights @ spectrum[spectrum_offsets] + shaft_scores
    if fault_scores:
        slip_steps = round(parameters.slip / _LOG_STEP)
        padded = np.zeros(count + 2 * slip_steps, np.float32)
        padded[slip_steps : slip_steps + count] = np.max(fault_scores, axis=0, initial=0)
        scores += parameters.fault_weight * sliding_window_view(padded, count).max(axis=0)
    return low_rpm * ratios[:count], scores


@lru_cache(maxsize=64)
def _get_log_grid(point_count: int) -> Array:
    return np.exp(_LOG_STEP * np.arange(point_count))


@lru_cache(maxsize=4096)
def _tabulate_series(
    fault_orders: tuple[FaultOrder, ...], mesh_orders: tuple[float, ...], parameters: SpeedParameters
) -> tuple[float, int, list[tuple[Array, Floats]]]:
    """Return the first order of the logarithmic axis, its length, and the offsets and weights of each series on it.

    The series are the shaft's in the spectrum, the shaft's in the envelope spectrum, and then each fault's.
    """
    spectrum_terms = [(0.5, parameters.half_order_weights[0]), *enumerate(parameters.spectrum_weights, 1)]
    spectrum_terms += [(harmonic * order, parameters.mesh_weight) for order in mesh_orders for harmonic in (1, 2)]
    envelope_terms = [(0.5, parameters.half_order_weights[1]), *enumerate(parameters.envelope_weights, 1)]
    fault_terms = [_list_fault_terms(fault, parameters) for fault in fault_orders]
    tables = [np.transpose(terms) for terms in (spectrum_terms, envelope_terms, *fault_terms)]
    min_order, max_order = min(table[0].min() for table in tables) / 2, max(table[0].max() for table in tables)
    series = [
        (np.rint(np.log(orders / min_order) / _LOG_STEP).astype(np.intp), weights.astype(np.float32))
        for orders, weights in tables
    ]
    return min_order, int(math.log(_BACKGROUND_MARGIN * max_order / min_order) / _LOG_STEP), series


def _list_fault_terms(fault: FaultOrder, parameters: SpeedParameters) -> list[tuple[float, float]]:
    """(order, weight) of each line of a fault, and of the subharmonics that a lower series would have."""
    harmonics = range(1, parameters.fault_harmonic_count + 1)
    terms = [(harmonic * fault.order, 1.0) for harmonic in harmonics]
    terms += [((harmonic - 0.5) * fault.order, parameters.fault_half_order_weight) for harmonic in harmonics]
    terms += [(third * fault.order / 3, parameters.fault_third_order_weight) for third in (1, 2)]
    if 0 < fault.sideband_order < fault.order:
        sidebands = [harmonic * fault.order + side * fault.sideband_order for harmonic in (1, 2) for side in (-1, 1)]
        terms += [(order, parameters.sideband_weight) for order in sidebands]
    return terms


def _is_unambiguous(scores: Array, shaft_bins: Array, parameters: SpeedParameters) -> bool:
    peak_width = np.clip(_MAIN_LOBE_BINS / shaft_bins[scores.argmax()], *parameters.peak_width)
    distant = np.abs(np.arange(len(scores)) - scores.argmax()) * _LOG_STEP > peak_width
    rival = scores.max(where=distant, initial=-np.inf)
    return bool(scores.max() >= max(parameters.min_score, rival + parameters.min_margin))


def _refine_speed(
    heights: tuple[Floats, Floats],
    bin_width_hz: float,
    rpm: float,
    mesh_orders: Sequence[float],
    parameters: SpeedParameters,
) -> SpeedEstimate:
    """The mode and the spread of the speed's posterior, from the interpolated peaks near each synchronous order.

    Fault orders slip, so they are not used. Any peak may belong to another series, the more so the higher its order.
    """
    width, shaft_bin = parameters.refinement_width, rpm / 60 / bin_width_hz
    harmonics = [(float(order), order) for order in range(1, parameters.refinement_harmonic_count + 1)]
    tones = harmonics + [(order, 2) for order in mesh_orders]  # a mesh is trusted as much as 2×
    peaks = []
    for values, orders in zip(heights, (tones, harmonics), strict=True):
        for order, rank in orders:
            start, stop = int(order * shaft_bin * (1 - width)), int(order * shaft_bin * (1 + width)) + 2
            if start < _MIN_BIN or stop >= len(values):
                continue
            index = start + int(values[start:stop].argmax())
            before, height, after = values[index - 1 : index + 2].tolist()
            if height > max(before, after, parameters.min_line_height):
                peak_bin = index + (after - before) / (2 * (2 * height - before - after))
                # The error of a peak's frequency, in bins, is inversely proportional to its amplitude over the noise.
                deviation = math.hypot(math.exp(-height / 2) / peak_bin, parameters.min_uncertainty)
                peaks.append((peak_bin / (order * shaft_bin) - 1, deviation, height / rank**parameters.rank_exponent))
    offsets = np.linspace(-width, width, 201)
    centres, deviations, odds = np.reshape(peaks, (-1, 3)).T[..., None]
    densities = np.exp(-0.5 * ((offsets - centres) / deviations) ** 2) * width / deviations
    log_posterior = np.log1p(odds * densities).sum(axis=0) - 2 * (offsets / width) ** 2
    mode = offsets[log_posterior.argmax()]
    variance = np.average((offsets - mode) ** 2, weights=np.exp(log_posterior - log_posterior.max()))
    return SpeedEstimate(float(rpm * (1 + mode)), float(rpm * math.hypot(variance**0.5, parameters.min_uncertainty)))

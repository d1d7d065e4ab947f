"""Order features: the levels of each component's harmonic series, searched over speeds near the stated one.

Levels are natural logarithms of power. `revolutions` is (capture,): shaft revolutions per frame, which is also the
shaft frequency in bins.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from rotorwatch.arrays import Array, Floats
from rotorwatch.features.noise import estimate_search_bias
from rotorwatch.features.schema import (
    BEARING_SERIES,
    MODULATED_SERIES,
    RACES_AND_BALL,
    SIDEBAND_SERIES,
    FeatureVector,
    Series,
    Tone,
)
from rotorwatch.features.tones import (
    SPEED_TOLERANCE,
    average_rows,
    get_flat_indices,
    measure_mesh_tones,
    measure_shaft_tones,
)
from rotorwatch.kinematics import Bearing, Gear
from rotorwatch.records import SensorSetup
from rotorwatch.signal.bands import ENVELOPE_BAND_COUNT
from rotorwatch.signal.envelope import EnvelopeSpectra
from rotorwatch.signal.spectrum import EPSILON

HARMONIC_NUMBERS = np.arange(1.0, 5.0)  # of each series

# Rows of the order table: two for the shaft, then for each bearing BEARING_SERIES and these, then each gear member.
_SHAFT_ROW_COUNT, _BEARING_ROW_COUNT = 2, 7
_SIDEBAND_ROWS, _BETWEEN_CAGE_HARMONICS_ROW = slice(4, 6), 6

# The speed search.
_SHAFT_HARMONIC_NUMBERS = np.arange(1, 9, dtype=np.float32)
_STEPS_PER_SECOND, _STEP_COUNT_RANGE = 30, (6, 60)  # candidates on each side of the stated speed, by frame length
_SLIP_TOLERANCE = 0.0175  # of a bearing's frequencies from those that the shaft speed gives
_MAX_HARMONIC_CONTRIBUTION = 2.5  # so that one high tone, such as mains hum, cannot outweigh the shaft harmonics
_SPECTRUM_WEIGHT, _ENVELOPE_WEIGHT = 1.4, 0.7  # of the shaft harmonics in a candidate's score
_PRIOR_SLOPE = 3  # score lost per relative deviation from the stated speed
_UNCAPPED_WEIGHT = 0.3  # of the uncapped harmonics in the refined speed, since the cap flattens the peak
_MIN_SCORE_PROMINENCE = 2  # below this, the best candidate may be an unrelated tone's
_PENALTY_SLOPE, _PENALTY_DEAD_ZONE = np.float32(2.5), np.float32(0.25)  # per unit of score below the best candidate
_MAX_PENALTY = 1.3  # the shaft speed estimate may be wrong, and a high series is evidence too
_FULL_PENALTY_REVOLUTIONS = 24  # fewer revolutions resolve the candidates less well
_MIN_LEVEL_FOR_SPEED = 1.3  # a bearing series this high gives the speed better than faint shaft harmonics

# Removal of shaft harmonics from the envelope spectra.
_MIN_REMOVED_LEVEL = 1.2
_NOTCH_BINS, _NOTCH_FRACTION, _MAX_NOTCH_ORDERS = 1.2, 0.002, 0.3  # the half-width of each notch

# Broadened ball peaks: interval edges in multiples of the defect frequency, which slip can only lower, and weights
# that cancel a sloping noise floor.
_HUMP_EDGES = np.array([0.5, 0.78, 1.16, 1.74, 2.2, 2.7, 3.2, 3.65], np.float32)
_HUMP_WEIGHTS = np.array([-0.22, 0.42, -0.39, 0.38, -0.29, 0.2, -0.1], np.float32)
_MIN_HUMP_BIN = 24

_MIN_HARMONICS_IN_RANGE = 2
_RAISED_LEVEL_MARGIN = 0.45  # over the level of noise


@dataclass(frozen=True)
class _SpeedSearch:
    ratios: Floats  # (candidate,): over the stated speed
    penalties: Floats  # (candidate, capture): subtracted from a series found at a speed that the shaft contradicts
    best_index: Array  # (capture,)
    refined_ratio: Array  # (capture,): 0 where the shaft harmonics do not determine it


@lru_cache(maxsize=4096)
def _build_order_table(bearings: tuple[Bearing, ...], gears: tuple[Gear, ...]) -> Floats:
    """Return the (row, harmonic) orders of all series."""
    rows = [HARMONIC_NUMBERS, HARMONIC_NUMBERS + len(HARMONIC_NUMBERS)]
    sides, carriers = np.array([-1, 1, -1, 1]), np.array([1, 1, 2, 2])
    for bearing in bearings:
        rows += [order * HARMONIC_NUMBERS for order in (bearing.bpfo, bearing.bpfi, bearing.ball_defect, bearing.ftf)]
        # An inner-race defect enters the load zone once per shaft revolution, and a ball once per cage revolution.
        rows += [bearing.bpfi * carriers + bearing.shaft * sides, bearing.ball_defect * carriers + bearing.ftf * sides]
        rows += [bearing.ftf * (HARMONIC_NUMBERS - 0.5)]
    rows += [order * HARMONIC_NUMBERS for gear in gears for order in gear.impacts]
    return np.array(rows, np.float32)


@lru_cache(maxsize=32)
def _get_speed_ratios(step_count: int) -> Floats:
    return np.linspace(1 - SPEED_TOLERANCE, 1 + SPEED_TOLERANCE, 2 * step_count + 1, dtype=np.float32)


def _measure_series(prominences: Floats, orders: Floats, candidates: Floats) -> Floats:
    """Return (row, candidate, capture, band) means of (capture, bin, band) values at (harmonic, row, capture)."""
    indices = get_flat_indices(orders[:, :, None] * candidates, prominences.shape[1])
    harmonics = prominences.reshape(-1, ENVELOPE_BAND_COUNT).take(indices, axis=0)
    levels: Floats = np.add.reduce(harmonics, axis=0) / np.float32(len(harmonics))
    return levels


def _search_speed(
    envelope_levels: Floats, harmonic_levels: Floats, ratios: Floats, revolutions: Floats
) -> _SpeedSearch:
    """Score the candidates by the shaft harmonics, in the envelope spectra and in the spectrum.

    Without penalties, the search would find one component's peaks at another component's orders.
    """
    prominences = np.maximum(harmonic_levels - average_rows(harmonic_levels.swapaxes(0, 1))[:, None], 0)
    scores = _SPECTRUM_WEIGHT * average_rows(np.minimum(prominences, _MAX_HARMONIC_CONTRIBUTION))
    scores += _ENVELOPE_WEIGHT * np.ascontiguousarray(envelope_levels.transpose(2, 0, 1)).max(axis=0)
    scores -= _PRIOR_SLOPE * np.abs(ratios - 1)[:, None]
    best_within_slip = scores.copy()
    for step in range(1, round(_SLIP_TOLERANCE * (len(ratios) - 1) / (2 * SPEED_TOLERANCE)) + 1):
        np.maximum(best_within_slip[step:], scores[:-step], out=best_within_slip[step:])
        np.maximum(best_within_slip[:-step], scores[step:], out=best_within_slip[:-step])
    best_score = scores.max(axis=0)
    penalties = np.clip(_PENALTY_SLOPE * (best_score - best_within_slip) - _PENALTY_DEAD_ZONE, 0, _MAX_PENALTY)
    penalties *= np.minimum(revolutions / _FULL_PENALTY_REVOLUTIONS, 1)
    refined_ratio = ratios[(scores + _UNCAPPED_WEIGHT * average_rows(prominences)).argmax(axis=0)]
    is_determined = best_score - average_rows(scores) > _MIN_SCORE_PROMINENCE
    return _SpeedSearch(ratios, penalties, scores.argmax(axis=0), refined_ratio * is_determined)


def _remove_shaft_harmonics(prominences: Floats, shaft_levels: Floats, revolutions: Floats) -> None:
    """Subtract a shaft harmonic series in place, as it would match any fault order that is nearly an integer."""
    affected = np.flatnonzero(shaft_levels.max(axis=1) > _MIN_REMOVED_LEVEL)
    if len(affected):
        bins, spacings = np.arange(prominences.shape[1], dtype=np.float32), revolutions[affected, None]
        half_widths = np.minimum(_NOTCH_BINS + _NOTCH_FRACTION * bins, _MAX_NOTCH_ORDERS * spacings + 0.5)
        in_notch = np.abs(bins - np.rint(bins / spacings) * spacings) <= half_widths
        depths = np.where(shaft_levels[affected] > _MIN_REMOVED_LEVEL, shaft_levels[affected], 0)
        prominences[affected] = np.maximum(prominences[affected] - in_notch[..., None] * depths[:, None], 0)


def _measure_humps(levels: Floats, defect_bins: Floats) -> Floats:
    """Return (bearing, capture, band) heights of humps at three multiples of the (bearing, capture) `defect_bins`.

    A ball defect strikes in bursts as its spin axis precesses, which broadens its peaks.
    """
    edges = np.minimum(defect_bins[..., None] * _HUMP_EDGES + np.float32(0.5), levels.shape[2] - 1).astype(np.intp)
    in_range = (defect_bins >= _MIN_HUMP_BIN) & (edges[..., -1] < levels.shape[2] - 1)
    if not in_range.any():
        return np.zeros((1, *levels.shape[:2]), np.float32)
    indices = edges[:, :, None] + np.arange(0, levels.size, levels.shape[2]).reshape(*levels.shape[:2], 1)
    sums = np.array([np.add.reduceat(levels.ravel(), row.ravel()) for row in indices]).reshape(indices.shape)
    weights = _HUMP_WEIGHTS / np.maximum(np.diff(edges), 1).astype(np.float32)
    heights: Floats = np.einsum("pcbs,pcs->pcb", sums[..., :-1], weights * in_range[..., None])
    return heights


def _reduce_bearing_series(series: Floats, search: _SpeedSearch, levels: Floats) -> Array:
    """Fill (series, capture, band) `levels` from (bearing, row, candidate, capture, band). Return the speed ratio."""
    first_bearing = series[0, RACES_AND_BALL].reshape(-1, *levels.shape[1:])
    levels[Series.SEARCH_MEAN] = np.add.reduce(first_bearing, axis=0) / len(first_bearing)
    levels[Series.SEARCH_MAX] = series[:, RACES_AND_BALL].max(axis=(0, 1, 2))
    # Irregular impacts of any kind raise the lowest bins, so cage harmonics count only above the bins between them.
    series[:, Series.CAGE] -= series[:, _BETWEEN_CAGE_HARMONICS_ROW]
    series[:, BEARING_SERIES] -= np.repeat(search.penalties[..., None], ENVELOPE_BAND_COUNT, axis=2)
    by_candidate = series[:, RACES_AND_BALL].max(axis=(0, 1)).transpose(2, 0, 1).copy().max(axis=0)
    is_decisive = by_candidate.max(axis=0) > _MIN_LEVEL_FOR_SPEED
    series[:, _SIDEBAND_ROWS] += series[:, MODULATED_SERIES]
    highest = series[:, :_BETWEEN_CAGE_HARMONICS_ROW].max(axis=2).max(axis=0)
    levels[BEARING_SERIES], levels[SIDEBAND_SERIES] = highest[BEARING_SERIES], highest[_SIDEBAND_ROWS] / 2
    speed_ratio: Array = search.ratios[np.where(is_decisive, by_candidate.argmax(axis=0), search.best_index)]
    return speed_ratio


def measure_order_features(
    envelope: EnvelopeSpectra,
    power: Floats,
    stated_revolutions: Floats,
    frame_seconds: float,
    setups: Sequence[SensorSetup],
    features: FeatureVector,
    step_multiple: int = 1,
) -> Array:
    """Fill the order features of a stack. Return (capture, 3) Hz: the shaft or 0, and the peaks near 1× and 2×.

    `power` is the (capture, bin) spectrum. All setups must have the same numbers of bearings and gear members.
    `step_multiple` refines the speed search, whose steps would otherwise skip the peaks of a fast shaft.
    """
    ratios = _get_speed_ratios(step_multiple * int(np.clip(_STEPS_PER_SECOND * frame_seconds, *_STEP_COUNT_RANGE)))
    candidates, bearing_count = ratios[:, None] * stated_revolutions, len(setups[0].bearings)
    orders = np.array([_build_order_table(setup.bearings, setup.gears) for setup in setups]).T.copy()
    prominences = np.ascontiguousarray(envelope.prominences.transpose(0, 2, 1))
    shaft_series = _measure_series(prominences, orders[:, :_SHAFT_ROW_COUNT], candidates)
    shaft_indices = get_flat_indices(_SHAFT_HARMONIC_NUMBERS[:, None, None] * candidates, power.shape[1])
    shaft_harmonics = np.log(power.take(shaft_indices) + EPSILON)
    search = _search_speed((shaft_series[0] + shaft_series[1]) / 2, shaft_harmonics, ratios, stated_revolutions)
    speed_ratio = ratios[search.best_index]
    revolutions = speed_ratio * stated_revolutions

    levels = np.zeros((len(Series), len(setups), ENVELOPE_BAND_COUNT), np.float32)
    low_harmonics, high_harmonics = shaft_series[:, search.best_index, np.arange(len(setups))]
    levels[Series.SHAFT] = (low_harmonics + high_harmonics) / 2
    first_gear_row = _SHAFT_ROW_COUNT + bearing_count * _BEARING_ROW_COUNT
    if orders.shape[1] > first_gear_row:
        gear_series = _measure_series(prominences, orders[:, first_gear_row:], candidates)
        levels[Series.GEAR_TOOTH] = (gear_series - search.penalties[..., None]).max(axis=(0, 1))
    if bearing_count:
        _remove_shaft_harmonics(prominences, high_harmonics, revolutions)
        bearing_orders = orders[:, _SHAFT_ROW_COUNT:first_gear_row]
        series = _measure_series(prominences, bearing_orders, candidates)
        series = series.reshape(bearing_count, _BEARING_ROW_COUNT, *shaft_series.shape[1:])
        # At a high speed or a low rate, some harmonics are out of range. The rest are scaled to the same noise level.
        fundamentals = (bearing_orders[0] * revolutions).reshape(bearing_count, _BEARING_ROW_COUNT, -1)
        in_range_count = np.clip(prominences.shape[1] / fundamentals, _MIN_HARMONICS_IN_RANGE, len(HARMONIC_NUMBERS))
        series[:, RACES_AND_BALL] *= np.sqrt(len(HARMONIC_NUMBERS) / in_range_count)[:, RACES_AND_BALL, None, :, None]
        speed_ratio = _reduce_bearing_series(series, search, levels)
        levels[Series.BALL_BROADENED] = _measure_humps(envelope.levels, fundamentals[:, Series.BALL]).max(axis=0)

    features.harmonic_levels, features.speed_ratio = levels.transpose(1, 0, 2), speed_ratio
    features.tone_levels[:, : Tone.MESH] = measure_shaft_tones(power, shaft_harmonics, revolutions, frame_seconds).T
    if setups[0].gears:
        features.tone_levels[:, Tone.MESH :] = measure_mesh_tones(power, setups, stated_revolutions, frame_seconds).T
    peak_ratios = ratios[shaft_harmonics[:2].argmax(axis=1)]
    peak_bins = np.rint(_SHAFT_HARMONIC_NUMBERS[:2, None] * peak_ratios * stated_revolutions)
    frequencies: Array = np.vstack((search.refined_ratio * stated_revolutions, peak_bins)).T / np.float32(frame_seconds)
    return frequencies


def compute_bearing_margins(harmonic_levels: Floats, revolutions: Array, frame_count: int) -> Array:
    """Return the (capture, band) level of the highest bearing series, over the level at which it counts as raised."""
    highest = np.maximum(
        harmonic_levels[:, BEARING_SERIES].max(axis=1), harmonic_levels[:, SIDEBAND_SERIES].max(axis=1)
    )
    thresholds = estimate_search_bias(revolutions)[:, None] / math.sqrt(frame_count) + _RAISED_LEVEL_MARGIN
    margins: Array = highest - thresholds
    return margins

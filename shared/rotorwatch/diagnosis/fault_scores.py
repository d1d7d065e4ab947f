"""Fault scores: each component's harmonic levels over their thresholds, with a baseline or without."""

import math
from dataclasses import dataclass

import numpy as np

from rotorwatch.arrays import Floats
from rotorwatch.detection.anomaly import Comparison
from rotorwatch.diagnosis.parameters import SCORING
from rotorwatch.features.noise import get_noise_statistics
from rotorwatch.features.observation import Observation
from rotorwatch.features.schema import FAULT_SERIES, RACES_AND_BALL, SHAFT_TONES, FeatureVector, Series, Tone
from rotorwatch.features.tones import HIGH_ORDER_COUNT
from rotorwatch.records import Measurements
from rotorwatch.signal.bands import get_band_centers, get_envelope_bands
from rotorwatch.signal.spectrum import DB_PER_LN


@dataclass(frozen=True)
class FaultCandidate:
    """A capture in which some fault evidence exceeds its threshold."""

    observation: Observation
    comparison: Comparison | None  # None where the thresholds are absolute
    harmonic_deltas: Floats  # (series, band): over healthy, or over the noise where that is higher
    scores: Floats  # (fault series, band): 1 is the threshold
    has_shaft_tones: bool
    has_mesh_tones: bool

    @property
    def shaft_hz(self) -> float:
        return (self.observation.measurements.rpm or 0) / 60 * self.observation.features.speed_ratio

    @property
    def tone_deltas(self) -> Floats:
        return self.comparison.deltas.tone_levels if self.comparison else np.zeros(len(Tone), np.float32)


def _get_noise(measurements: Measurements) -> tuple[Floats, Floats]:
    return get_noise_statistics(measurements.rpm, measurements.seconds, measurements.frame_seconds)


def _combine_series(deltas: Floats, measurements: Measurements) -> Floats:
    """Return (fault series, band) levels: each series or its sideband variant, plus a ball's broadened peaks."""
    levels = deltas[FAULT_SERIES].copy()
    levels[Series.INNER_RACE] = np.maximum(levels[Series.INNER_RACE], deltas[Series.INNER_RACE_WITH_SIDEBANDS])
    if (measurements.rpm or 0) / 60 * measurements.frame_seconds >= SCORING.cage_sideband_revolutions:
        levels[Series.BALL] = np.maximum(levels[Series.BALL], deltas[Series.BALL_WITH_SIDEBANDS])
    hump_noise = SCORING.hump_deviations * _get_noise(measurements)[1][Series.BALL_BROADENED]
    levels[Series.BALL] += SCORING.hump_weight * np.maximum(deltas[Series.BALL_BROADENED] - hump_noise, 0)
    return levels


def _get_tonal_band_factors(measurements: Measurements) -> Floats:
    limit_hz = SCORING.tonal_band_order * (measurements.rpm or 0) / 60
    bands = get_envelope_bands(measurements.rate, measurements.envelope_bandwidth_hz)
    return np.array([SCORING.tonal_band_factor if low < limit_hz else 1 for low, _ in bands], np.float32)


def _sum_shaft_power(tone_levels: Floats) -> float:
    """Return the mean square velocity of orders 1 to 10."""
    *low_orders, high_orders = tone_levels[: Tone.ORDERS_4_TO_10 + 1].tolist()
    return sum(map(math.exp, low_orders)) + HIGH_ORDER_COUNT * math.exp(high_orders)


def compute_fault_scores(features: FeatureVector, measurements: Measurements) -> Floats:
    """Return (fault series, band) scores against the absolute thresholds, which need no baseline."""
    noise_mean, noise_deviation = _get_noise(measurements)
    min_bandwidth = min(SCORING.min_bandwidth_hz, measurements.rate / 2)
    bandwidths = np.maximum(np.diff(get_envelope_bands(measurements.rate))[:, 0], min_bandwidth, dtype=np.float32)
    time_bandwidths = bandwidths * (measurements.frame_seconds / SCORING.reference_time_bandwidth)
    thresholds = SCORING.absolute_ln + SCORING.absolute_slope * np.log(time_bandwidths) - noise_mean[Series.OUTER_RACE]
    credits = SCORING.kurtosis_credit_ln * np.maximum(features.kurtosis - SCORING.min_credited_kurtosis_db, 0)
    credits[0] *= SCORING.lowest_band_credit_fraction
    minimums = SCORING.min_absolute_ln + SCORING.min_absolute_ln_per_second * min(measurements.frame_seconds, 1)
    thresholds = np.maximum(
        thresholds - credits, minimums + SCORING.min_absolute_deviations * noise_deviation[FAULT_SERIES]
    )
    thresholds *= _get_tonal_band_factors(measurements)
    thresholds[Series.CAGE :] *= SCORING.cage_and_gear_factor
    scores: Floats = _combine_series(features.harmonic_levels - noise_mean, measurements) / thresholds
    return scores


def find_absolute_candidate(observation: Observation, max_velocity: float = math.inf) -> FaultCandidate | None:
    """Apply the absolute thresholds. Shaft tones count past ISO zone B, or with no zones past `max_velocity` mm/s."""
    measurements, features, zones = observation.measurements, observation.features, observation.setup.zones
    if not measurements.rpm:
        return None
    scores = compute_fault_scores(features, measurements)
    # The zones begin at 10 Hz. Below that, slight sensor drift integrates to a large velocity.
    velocity = min(math.sqrt(_sum_shaft_power(features.tone_levels)), measurements.velocity or 0)
    has_shaft_tones = velocity > (zones[1] if zones else max_velocity)
    if not has_shaft_tones and scores.max() < 1:
        return None
    deltas = features.harmonic_levels - _get_noise(measurements)[0]
    return FaultCandidate(observation, None, deltas, scores, has_shaft_tones, has_mesh_tones=False)


def find_shifted_candidate(observation: Observation, comparison: Comparison) -> FaultCandidate | None:
    """Apply the baseline's thresholds to the order features, shifted by their healthy mean."""
    measurements, features = observation.measurements, observation.features
    if not measurements.rpm or not (comparison.is_anomalous or comparison.order_distance >= 1):
        return None
    deltas = np.minimum(comparison.deltas.harmonic_levels, features.harmonic_levels - _get_noise(measurements)[0])
    scores = _compute_shifted_scores(deltas, comparison, measurements)
    has_shaft_tones, has_mesh_tones = (
        _has_shaft_tones(observation, comparison),
        _has_mesh_tones(observation, comparison),
    )
    if not (has_shaft_tones or has_mesh_tones or scores.max() >= 1):
        return None
    return FaultCandidate(observation, comparison, deltas, scores, has_shaft_tones, has_mesh_tones)


def _compute_shifted_scores(deltas: Floats, comparison: Comparison, measurements: Measurements) -> Floats:
    thresholds = comparison.limits.harmonic_levels[FAULT_SERIES]
    if comparison.distance > SCORING.certain_distance:
        thresholds = thresholds * SCORING.certain_threshold_fraction
    # The fraction of a band's power that is new saturates, so it depends little on the band's width.
    band_rise_db = float(comparison.deltas.band_levels[SCORING.first_impact_band :].max(initial=0))
    new_fraction = 1 - 10 ** (-band_rise_db / 10)
    margin = new_fraction**SCORING.new_power_exponent * math.sqrt(min(1.0, measurements.frame_seconds))
    thresholds = thresholds + margin * np.clip(1 - comparison.deltas.kurtosis / SCORING.explaining_kurtosis_db, 0, 1)
    scores = _combine_series(deltas, measurements)
    scores /= thresholds
    if not comparison.is_anomalous:
        scores /= _get_tonal_band_factors(measurements)
        min_search_max = SCORING.min_search_max_fraction * thresholds[RACES_AND_BALL]
        scores[RACES_AND_BALL] *= deltas[Series.SEARCH_MAX] > min_search_max
    return scores


def _get_tone_rise_db(
    observation: Observation, comparison: Comparison, tone: Tone, floor: Tone, margin_ln: float = 0.0
) -> float:
    """Return a tone's rise, or -inf unless it exceeds that of its noise floor: a louder machine is not every fault."""
    levels, deltas = observation.features.tone_levels, comparison.deltas.tone_levels
    # The amplitude of a tracked tone still follows the speed, which spreads some of its power over the noise floor.
    is_own_floor = observation.measurements.speed_span and levels[tone] - levels[floor] > SCORING.tracked_skirt_ln
    floor_rise = 0.0 if is_own_floor else max(0.0, deltas[floor])
    is_raised = deltas[tone] - floor_rise >= comparison.limits.tone_levels[tone] + margin_ln
    is_prominent = levels[tone] > levels[floor] + SCORING.min_tone_prominence_ln
    return DB_PER_LN * float(deltas[tone]) if is_raised and is_prominent else -math.inf


def _has_shaft_tones(observation: Observation, comparison: Comparison) -> bool:
    measurements, features = observation.measurements, observation.features
    power = _sum_shaft_power(features.tone_levels)
    healthy_power = _sum_shaft_power(features.tone_levels - comparison.deltas.tone_levels)
    min_ratio = SCORING.anomalous_shaft_power_ratio if comparison.is_anomalous else SCORING.shaft_power_ratio
    min_level_db = features.velocity_level - SCORING.max_shaft_velocity_deficit_db
    if power <= min_ratio * healthy_power or DB_PER_LN * math.log(power) <= min_level_db:
        return False
    broadband_hz = SCORING.broadband_order * (measurements.rpm or 0) / 60 * features.speed_ratio
    broadband_db = comparison.deltas.band_levels[get_band_centers(measurements.rate) > broadband_hz].max(initial=0)
    tone_db = max(
        _get_tone_rise_db(observation, comparison, tone, Tone.SHAFT_NOISE_FLOOR)
        + SCORING.high_order_credit_db * (tone >= Tone.ORDERS_4_TO_10)
        for tone in list(Tone)[SHAFT_TONES]
    )
    return tone_db > float(broadband_db) + SCORING.broadband_margin_db


def _has_mesh_tones(observation: Observation, comparison: Comparison) -> bool:
    mesh_db = _get_tone_rise_db(observation, comparison, Tone.MESH, Tone.MESH_NOISE_FLOOR, SCORING.mesh_load_margin_ln)
    sidebands_db = _get_tone_rise_db(observation, comparison, Tone.MESH_SIDEBANDS, Tone.MESH_NOISE_FLOOR)
    return max(mesh_db, sidebands_db) > max(float(comparison.deltas.band_levels.max()) + SCORING.mesh_band_margin_db, 0)

"""Screening of captures before they are learned as healthy."""

import math
from dataclasses import replace

import numpy as np
from msgspec import structs

from rotorwatch.detection.absolute_limits import find_impact_band, find_zone_violation
from rotorwatch.detection.anomaly import Comparison
from rotorwatch.detection.learning import learn_capture
from rotorwatch.detection.modes import Mode
from rotorwatch.detection.operating_states import (
    Baseline,
    OperatingState,
    PreviousBaseline,
    get_speed_distance,
    is_rate_changed,
    score_against_baseline,
)
from rotorwatch.detection.parameters import LEARNING, SIGNALS, THRESHOLDS
from rotorwatch.detection.prediction import Prediction, predict_state
from rotorwatch.detection.severity import has_new_impacts, is_critical_level
from rotorwatch.detection.transfer import measure_common_band_rise
from rotorwatch.diagnosis.assessment import Assessment, apply_impact_limit, assess_capture
from rotorwatch.diagnosis.classification import Classification
from rotorwatch.diagnosis.fault_scores import compute_fault_scores, find_absolute_candidate
from rotorwatch.diagnosis.parameters import SCORING
from rotorwatch.features.observation import Observation
from rotorwatch.records import UNKNOWN


def assess_against_prediction(observation: Observation, prediction: Prediction) -> Assessment:
    """Between and beyond learned speeds, resonances change the spectral shape, so only a rise is an anomaly."""
    assessment = assess_capture(observation, prediction.state, prediction.allows_new_speed)
    if prediction.kind == "direct" or not (comparison := assessment.comparison):
        return assessment
    max_broadband_db = LEARNING.broadband_rise_db
    if prediction.state.tag != observation.measurements.state_tag:
        has_rise, max_broadband_db = _has_tonal_rise(comparison, 0.0), max_broadband_db + LEARNING.other_tag_rise_db
    else:
        has_rise = _has_rise_at_other_speed(comparison, prediction.kind == "extrapolated")
    if prediction.kind == "extrapolated":
        has_rise |= has_new_impacts(comparison) and is_critical_level(comparison, False)
        max_broadband_db += LEARNING.broadband_slope_db * abs(comparison.speed_offset)
    if has_rise or np.median(comparison.deltas.band_levels) > max_broadband_db:
        assessment.fault, comparison.distance = assessment.fault or Classification(UNKNOWN), max(comparison.distance, 1)
    elif not (assessment.fault and find_absolute_candidate(observation)):
        assessment.fault, comparison.distance = None, min(comparison.distance, LEARNING.max_normal_distance)
    if not prediction.state.is_trusted:
        apply_impact_limit(assessment, observation)
    return assessment


def _has_rise_at_other_speed(comparison: Comparison, is_extrapolated: bool) -> bool:
    """A tone moves to a neighbouring band with the speed. Beyond the learned speeds, it may move into any band."""
    excess = comparison.compute_excess()
    if is_extrapolated:
        excess.band_levels = -np.inf
        return bool(excess.profile.max() >= LEARNING.extrapolation_slope_db * abs(comparison.speed_offset))
    healthy = np.pad(comparison.mode.mean.band_levels, 1, "edge")
    excess.band_levels -= np.maximum(np.maximum(healthy[:-2], healthy[2:]) - healthy[1:-1], 0)
    return bool(excess.profile.max() >= 0)


def learn_unless_faulty(
    observation: Observation, baseline: Baseline, state: OperatingState, prediction: Prediction | None, seconds: float
) -> Assessment:
    """Learn a capture unless something shows it to be faulty: other states, the previous baseline, or a limit."""
    if state.is_trusted:
        assessment = _screen_against_accepted(observation, state)
    else:
        assessment = Assessment(zone_violation=find_zone_violation(observation, state))
        if prediction:
            assessment = assess_against_prediction(observation, prediction)
        if not assessment.fault and baseline.previous:
            assessment = _screen_against_previous(observation, baseline.previous) or assessment
        if not assessment.fault:
            assessment = _screen_against_own_modes(observation, state, prediction is not None) or assessment
    if assessment.fault and (not state.is_forced or assessment.has_critical_rise):
        state.rejected_count += 1
        return assessment
    assessment.mode_index = learn_capture(baseline, state, observation, seconds)
    review_count = min(LEARNING.established_count, observation.setup.learn or math.inf)
    if not state.is_trusted and (mode := state.modes[assessment.mode_index]).count == review_count:
        state.needs_review |= _needs_review(mode, observation, prediction)
    return assessment


def _screen_against_accepted(observation: Observation, state: OperatingState) -> Assessment:
    """A user accepted the running as it was at the time, and not whatever follows it."""
    levels = observation.features.overall_level, observation.features.velocity_level
    rise_db = np.subtract(levels, state.accepted_levels).max() if state.accepted_levels else math.inf
    if rise_db > LEARNING.accepted_rise_db and (assessment := assess_capture(observation, state)).has_critical_rise:
        return assessment
    return Assessment(zone_violation=find_zone_violation(observation, state))


def _has_tonal_rise(comparison: Comparison, margin_db: float) -> bool:
    """Whether velocity exceeds its limit by more than the broadband rise, which a load or a speed would explain."""
    broadband_db = max(float(np.median(comparison.deltas.band_levels)), 0.0)
    return comparison.deltas.velocity_level - broadband_db >= comparison.limits.velocity_level + margin_db


def _screen_against_previous(observation: Observation, previous: PreviousBaseline) -> Assessment | None:
    """After a repair, the machine must be back at its healthy level. Other commands also excuse a change of gain."""
    if is_rate_changed(observation.measurements.rate, previous.rate):
        if (rise_db := measure_common_band_rise(observation, previous)) < LEARNING.common_band_rise_db:
            return None
        assessment = assess_capture(observation, None)
        assessment.fault, assessment.common_band_rise_db = assessment.fault or Classification(UNKNOWN), rise_db
    elif prediction := predict_state(previous.states, observation):
        assessment = assess_against_prediction(observation, prediction)
        if not (assessment.fault and (comparison := assessment.comparison)):
            return None
        is_gain = comparison.deltas.band_levels.std() < LEARNING.max_gain_spread_db and not has_new_impacts(comparison)
        is_fault = (
            assessment.is_classified
            or (comparison.has_rise if previous.cause == "repaired" else assessment.has_critical_rise and not is_gain)
            or (previous.cause != "relearn" and _resembles_fault(observation, comparison, previous))
        )
        if not is_fault:
            return None
    else:
        return None
    assessment.previous_cause = previous.cause
    return assessment


def _resembles_fault(observation: Observation, comparison: Comparison, previous: PreviousBaseline) -> bool:
    if previous.fault_band_levels is None:
        return False
    distance = np.linalg.norm(observation.features.band_levels - previous.fault_band_levels)
    return bool(distance < LEARNING.fault_similarity_fraction * np.linalg.norm(comparison.deltas.band_levels))


def _screen_against_own_modes(observation: Observation, state: OperatingState, is_predicted: bool) -> Assessment | None:
    established = [mode for mode in state.modes if mode.count >= LEARNING.established_count]
    # A prediction has applied the absolute thresholds already, unless a user has accepted a machine that exceeds them.
    if not is_predicted and (find_absolute_candidate(observation) or find_impact_band(observation) is not None):
        # A machine whose healthy harmonics lie near the absolute threshold exceeds it now and then by chance.
        assessment = assess_capture(observation, state if established and not state.is_forced else None)
        if assessment.fault:
            return assessment
    features = observation.features
    if not established or (
        features.overall_level <= max(mode.mean.overall_level for mode in established) + LEARNING.rejection_overall_db
        and features.velocity_level <= max(mode.mean.velocity_level for mode in established) + THRESHOLDS.velocity_db
    ):
        return None
    reference = structs.replace(state, modes=established)

    def is_faulty(comparison: Comparison) -> bool:
        deltas = comparison.deltas
        if _has_tonal_rise(comparison, LEARNING.tonal_rise_db):
            return True
        if not observation.measurements.has_stated_state:
            return float(deltas.kurtosis.max()) > LEARNING.rejection_kurtosis_db and is_critical_level(
                comparison, False
            )
        # At a stated speed or load, only a fault makes a machine this much louder.
        return deltas.overall_level > LEARNING.rejection_overall_db and (
            float(deltas.band_levels.mean()) > LEARNING.rejection_bands_db
            or comparison.distance > LEARNING.rejection_distance
        )

    is_fault = all(map(is_faulty, score_against_baseline(observation, reference)))
    return assess_capture(observation, reference) if is_fault else None


def _needs_review(mode: Mode, observation: Observation, prediction: Prediction | None) -> bool:
    """Whether a user should check a mode that is being learned as healthy."""
    measurements, zones, mean = observation.measurements, observation.setup.zones, mode.mean
    max_velocity = zones[1] if zones else SIGNALS.max_velocity_mm_s
    if measurements.is_calibrated and mean.velocity_level > 20 * math.log10(max_velocity):
        return True
    if mean.kurtosis.max() > SIGNALS.impulsive_kurtosis_db:
        return True
    if measurements.rpm and compute_fault_scores(mean, measurements).max() > SCORING.review_score:
        return True
    if prediction is None or prediction.state.tag != measurements.state_tag:
        return False
    is_near = get_speed_distance(prediction.state, observation.rpm) < math.log(LEARNING.max_neighbor_speed_ratio)
    comparisons = score_against_baseline(replace(observation, features=mean), prediction.state)
    return is_near and all(comparison.distance > LEARNING.review_neighbor_distance for comparison in comparisons)

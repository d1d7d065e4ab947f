"""Telling a stopped machine from a running one by its vibration."""

import math

import numpy as np

from rotorwatch.detection.operating_states import (
    Baseline,
    OperatingState,
    find_nearest_state,
    get_speed_distance,
    list_all_states,
)
from rotorwatch.detection.parameters import LEARNING, STOPS
from rotorwatch.features.observation import Observation
from rotorwatch.features.schema import FeatureVector
from rotorwatch.records import is_rest_speed
from rotorwatch.signal.bands import get_band_centers


def is_white_noise(features: FeatureVector, rate: float) -> bool:
    """Whether the spectrum is flat and has no tone, as a sensor's own noise is."""
    first_band, last_band = STOPS.flat_bands
    density = (features.band_levels - 10 * np.log10(np.gradient(get_band_centers(rate))))[:last_band]
    flat_part = density[first_band:]
    return bool(np.ptp(flat_part) < STOPS.flatness_db and density.max() - flat_part.mean() < STOPS.max_tone_db)


def has_rest_speed(observation: Observation) -> bool:
    rpm = observation.measurements.stated_rpm
    return rpm is not None and is_rest_speed(rpm, observation.setup)


def has_running_vibration(observation: Observation, baseline: Baseline) -> bool:
    """Whether the signal shows a running machine so clearly that it overrules a stated stop."""
    measurements, features = observation.measurements, observation.features
    if (measurements.velocity or 0) > STOPS.running_velocity_mm_s:
        return True
    states = list_all_states(baseline)
    levels = [mode.mean.overall_level for state in states for mode in state.modes]
    return bool(levels) and features.overall_level > min(levels) - STOPS.running_drop_db


def has_rest_vibration(observation: Observation, baseline: Baseline, state: OperatingState | None) -> bool:
    measurements, features = observation.measurements, observation.features
    is_at_noise_floor = measurements.is_calibrated and measurements.rms < STOPS.noise_floor_g
    if is_at_noise_floor and (measurements.rms < STOPS.certain_rest_g or is_white_noise(features, measurements.rate)):
        return True
    if state is None or not state.modes:
        state = find_nearest_state(baseline.states, measurements.state_tag, observation.rpm)
    is_previous = state is None
    if is_previous and baseline.previous:
        state = find_nearest_state(baseline.previous.states, measurements.state_tag, observation.rpm)
    if state is None:
        return False
    modes = state.modes
    quietest = (modes[0] if len(modes) == 1 else min(modes, key=lambda mode: mode.mean.overall_level)).mean
    drop_db = quietest.overall_level - features.overall_level
    if drop_db < STOPS.level_drop_db:
        # Where a noisy sensor's floor is near the running level, a stop only removes the tones.
        has_lost_tones = drop_db > 0 and quietest.velocity_level - features.velocity_level > STOPS.level_drop_db
        is_comparable = has_lost_tones and get_speed_distance(state, observation.rpm) <= LEARNING.speed_tolerance
        return is_comparable and not is_previous and is_white_noise(features, measurements.rate)
    if observation.rpm and state.rpm and observation.rpm < state.rpm:
        drop_db += STOPS.speed_slope_db * math.log10(observation.rpm / state.rpm)
    if is_white_noise(features, measurements.rate):
        return True
    if is_previous:  # a replaced sensor may have another gain, but that does not change the spectral shape
        spread_db = (quietest.band_levels - features.band_levels).std()
        return bool(drop_db > STOPS.certain_level_drop_db and spread_db > LEARNING.max_gain_spread_db)
    if np.median(quietest.band_levels - features.band_levels) < STOPS.broadband_step_db:
        return False
    if drop_db > STOPS.certain_level_drop_db:
        return True
    # While a state is learning, this may be a quiet mode that it has not seen yet.
    is_comparable = not state.is_learning and state.tag == measurements.state_tag
    return (
        drop_db >= STOPS.level_drop_db and is_comparable and bool((features.band_levels < quietest.band_levels).all())
    )


def was_learned_at_rest(state: OperatingState, observation: Observation) -> bool:
    """Whether this capture shows the machine running, and so that all of the state's modes are of a stop."""
    measurements, features = observation.measurements, observation.features
    if not state.modes or features.overall_level - state.modes[0].mean.overall_level < STOPS.level_drop_db:
        return False
    rise_db = features.overall_level - max(mode.mean.overall_level for mode in state.modes)
    is_impulsive = features.kurtosis.max() > STOPS.max_start_kurtosis_db
    if rise_db < STOPS.level_drop_db or is_impulsive or is_white_noise(features, measurements.rate):
        return False
    if rise_db > STOPS.certain_level_drop_db and not measurements.has_stated_state and not state.modes[0].is_frozen:
        return True
    if np.median(features.band_levels - state.modes[0].mean.band_levels) < STOPS.broadband_step_db:
        return False
    max_level = STOPS.max_rest_noise_db if measurements.is_calibrated else math.inf
    return all(
        mode.mean.overall_level < max_level and is_white_noise(mode.mean, measurements.rate) for mode in state.modes
    )

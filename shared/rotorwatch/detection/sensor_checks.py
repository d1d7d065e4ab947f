"""Sensor faults that only a baseline shows: a wrong unit, and a sensor that has slipped."""

import math

import numpy as np

from rotorwatch.detection.operating_states import Baseline, OperatingState, get_speed_distance, list_all_states
from rotorwatch.detection.parameters import SIGNALS
from rotorwatch.detection.stops import is_white_noise
from rotorwatch.features.observation import Observation
from rotorwatch.features.schema import FeatureVector
from rotorwatch.signal.bands import BAND_COUNT, get_band_centers

_PROBE = FeatureVector.NAMES.index(("band_levels", BAND_COUNT - 4))  # one high band clears most captures


def find_unit_error(observation: Observation, baseline: Baseline) -> float | None:
    """Return the factor by which the unit has changed, if the sample values have not changed with it."""
    scale = observation.measurements.scale
    if not (scale and baseline.scale) or scale == baseline.scale:
        return None
    ratio = abs(scale / baseline.scale)
    change_db, level = 20 * math.log10(ratio), observation.features.overall_level
    deltas = [level - mode.mean.overall_level for state in list_all_states(baseline) for mode in state.modes]
    if abs(change_db) < SIGNALS.min_unit_change_db or not deltas:
        return None
    return ratio if min(abs(delta - change_db) for delta in deltas) < min(map(abs, deltas)) else None


def has_lost_high_bands(observation: Observation, state: OperatingState) -> bool:
    """A loose mounting is a low-pass filter. A stop or a lower speed would lower the low bands too."""
    features, rate = observation.features, observation.measurements.rate
    if state.modes[0].mean_values.item(_PROBE) - features.values.item(_PROBE) < SIGNALS.retained_drop_db:
        return False
    centers = get_band_centers(rate)
    is_low = (centers > SIGNALS.retained_band_hz[0]) & (centers < SIGNALS.retained_band_hz[1])
    is_high = centers > min(SIGNALS.lost_band_hz, rate / 4)
    drops = [mode.mean.band_levels - features.band_levels for mode in state.modes]
    is_slower = observation.rpm and state.rpm and observation.rpm < state.rpm
    speed_db = SIGNALS.lost_slope_db * get_speed_distance(state, observation.rpm) if is_slower else 0
    return (
        all(np.median(drop[is_high]) > SIGNALS.lost_drop_db + speed_db for drop in drops)
        and any(is_low.any() and drop[is_low].max() < SIGNALS.retained_drop_db for drop in drops)
        and not is_white_noise(features, rate)
    )

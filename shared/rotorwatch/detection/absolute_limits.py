"""Limits that need no baseline and no kinematics: velocity zones, and periodic impacts."""

import math
from dataclasses import dataclass

import numpy as np

from rotorwatch.detection.operating_states import OperatingState
from rotorwatch.detection.parameters import LEARNING, SIGNALS
from rotorwatch.features.observation import Observation


@dataclass(frozen=True)
class ZoneViolation:
    zone: str  # C or D
    velocity: float  # mm/s
    limit: float  # the lower boundary of the zone
    is_default: bool  # no ISO group was given


def find_zone_violation(observation: Observation, state: OperatingState | None = None) -> ZoneViolation | None:
    zones, velocity = observation.setup.zones, observation.measurements.velocity
    if velocity is None:
        return None
    if not zones and state and velocity <= LEARNING.accepted_velocity_ratio * state.accepted_velocity:
        return None
    zone_c, zone_d = zones[1:] if zones else SIGNALS.default_velocity_limits_mm_s
    if velocity > zone_d:
        return ZoneViolation("D", velocity, zone_d, not zones)
    return ZoneViolation("C", velocity, zone_c, not zones) if velocity > zone_c else None


def find_impact_band(observation: Observation) -> int | None:
    """Return the most impulsive of the envelope bands that are both impulsive and periodic."""
    features = observation.features
    if features.kurtosis.max() < SIGNALS.impact_kurtosis_db:
        return None
    decades = math.log10(min(observation.measurements.frame_seconds, 1))
    min_peak_db = SIGNALS.impact_envelope_peak_db + SIGNALS.impact_envelope_peak_slope_db * decades
    kurtosis = np.where(features.envelope_peaks >= min_peak_db, features.kurtosis, 0)
    return int(kurtosis.argmax()) if kurtosis.max() >= SIGNALS.impact_kurtosis_db else None

"""The criteria that make an anomaly critical."""

import math

from rotorwatch.detection.anomaly import Comparison, compare_with_mode
from rotorwatch.detection.operating_states import OperatingState
from rotorwatch.detection.parameters import COMPENSATION, CRITICALITY
from rotorwatch.features.observation import Observation


def has_new_impacts(comparison: Comparison) -> bool:
    excess = comparison.compute_excess()
    return bool(excess.kurtosis.max() >= 0 or excess.envelope_peaks.max() >= CRITICALITY.impact_envelope_peak_db)


def is_critical_level(comparison: Comparison, is_classified: bool) -> bool:
    excess = comparison.compute_excess()
    overall, velocity = excess.overall_level, excess.velocity_level
    band = float(excess.band_levels[CRITICALITY.first_band :].max())
    if is_classified:
        return overall >= 0 or band >= CRITICALITY.band_db or velocity >= CRITICALITY.velocity_db
    return (
        overall >= (0 if has_new_impacts(comparison) else CRITICALITY.unclassified_overall_db)
        or (band >= CRITICALITY.unclassified_band_db and overall >= CRITICALITY.unclassified_band_overall_db)
        or velocity >= CRITICALITY.unclassified_velocity_db
    )


def is_critical_growth(growth_db: float, is_classified: bool) -> bool:
    return growth_db >= (CRITICALITY.growth_db if is_classified else CRITICALITY.unclassified_growth_db)


def is_tone_entering_range(observation: Observation, state: OperatingState) -> bool:
    """Whether only the top bands have risen, below a learned speed: a gear mesh may have come down into the range."""
    for mode in state.modes:
        if observation.rpm and mode.rpm and math.log(mode.rpm / observation.rpm) > COMPENSATION.min_speed_offset:
            comparison = compare_with_mode(mode, observation)
            excess = comparison.compute_excess()
            top_bands = excess.band_levels[-CRITICALITY.top_band_count :]
            has_top_rise = top_bands.max() >= 0
            top_bands[:] = excess.overall_level = -1
            if has_top_rise and excess.profile.max() < 0:
                return True
    return False

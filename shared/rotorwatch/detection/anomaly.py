"""The anomaly distance of a capture from one operating mode."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from rotorwatch.arrays import Floats
from rotorwatch.detection.modes import Mode, compute_limits
from rotorwatch.detection.parameters import COMPENSATION, LEARNING, THRESHOLDS
from rotorwatch.features.noise import get_noise_statistics
from rotorwatch.features.observation import Observation
from rotorwatch.features.schema import PROFILE_SIZE, FeatureVector
from rotorwatch.records import Measurements
from rotorwatch.signal.bands import BAND_COUNT
from rotorwatch.signal.spectrum import DB_PER_LN, SLOW_SHAFT_RPM

_PART_STARTS = np.array([0, PROFILE_SIZE])
_NO_LIMIT = 1e6


@dataclass(slots=True)
class Comparison:
    """A capture against one mode. Each distance is 1 at its anomaly threshold."""

    mode: Mode
    deltas: FeatureVector  # the features minus their healthy mean: the latent shift
    limits: FeatureVector
    shape_distance: float
    distance: float  # of the profile: the largest of the shape distance and any delta over its limit
    order_distance: float  # the largest delta of an order feature over its limit
    speed_offset: float  # the logarithm of the speed ratio that was compensated

    @property
    def is_anomalous(self) -> bool:
        return self.distance >= 1

    @property
    def has_rise(self) -> bool:
        """Whether some feature of the profile is over its limit, and not merely the spectral shape."""
        return bool((self.deltas.profile >= self.limits.profile).any())

    def compute_excess(self) -> FeatureVector:
        """Return how far each delta is over its limit, as a new vector."""
        return FeatureVector(self.deltas.values - self.limits.values)


@cache
def _get_speed_terms() -> tuple[Floats, Floats]:
    """Return each feature's slope against the logarithm of speed, and the margins that a distant speed adds."""
    slopes, margins = FeatureVector.zeros(), FeatureVector(np.empty(FeatureVector.SIZE + BAND_COUNT, np.float32))
    slopes.levels[:], slopes.tone_levels = COMPENSATION.level_slope_db, COMPENSATION.tone_slope_ln
    margins.values[:] = COMPENSATION.margin_db
    margins.band_levels[: COMPENSATION.low_band_count] = margins.velocity_level = COMPENSATION.low_band_margin_db
    margins.kurtosis, margins.envelope_peaks = COMPENSATION.kurtosis_margin_db, COMPENSATION.envelope_peak_margin_db
    margins.harmonic_levels, margins.tone_levels = COMPENSATION.harmonic_margin_ln, COMPENSATION.tone_margin_ln
    return slopes.values, margins.values


def _compensate_length(
    mode: Mode, measurements: Measurements, features: FeatureVector, deltas: FeatureVector
) -> Floats:
    """Adjust `deltas` in place for a capture of another length than the mode's, and return its limits."""
    frame_ratio = measurements.frame_seconds / mode.frame_seconds
    if measurements.seconds < COMPENSATION.short_capture_fraction * mode.seconds:
        # A shorter capture has more variance and more leakage, and its peaks stand less far above the noise.
        frame_ratio = min(1, frame_ratio)
        limits = FeatureVector(compute_limits(mode.mean, mode.variance, mode.count, measurements))
        leakage_db = -DB_PER_LN * math.log(frame_ratio)
        limits.band_levels[: COMPENSATION.leaking_band_count] += leakage_db
        limits.velocity_level += leakage_db
        mode_noise, _ = get_noise_statistics(mode.rpm, mode.seconds, mode.frame_seconds)
        capture_noise, _ = get_noise_statistics(measurements.rpm, measurements.seconds, measurements.frame_seconds)
        healthy_harmonics = (mode.mean.harmonic_levels - mode_noise) * math.sqrt(frame_ratio)
        deltas.harmonic_levels = features.harmonic_levels - healthy_harmonics - capture_noise
        return limits.values
    if (frame_offset := math.log(frame_ratio)) > COMPENSATION.min_frame_offset:
        # A longer frame raises every steady peak above the noise.
        deltas.envelope_peaks -= DB_PER_LN * frame_offset
        deltas.harmonic_levels -= frame_offset * np.clip(mode.mean.harmonic_levels, 0, 1)
    return mode.limits


def _compute_shape_distance(band_deltas: list[float], limits: list[float]) -> float:
    # For so few values, plain Python is faster than NumPy.
    min_gain, max_gain = THRESHOLDS.shape_gain_range_db
    decrease_weight, max_term = THRESHOLDS.shape_decrease_weight, THRESHOLDS.max_shape_term
    gain, total = min(max(sum(band_deltas) / BAND_COUNT, min_gain), max_gain), 0.0
    for delta, limit in zip(band_deltas, limits, strict=True):
        ratio = (delta - gain) / limit
        term = ratio * ratio if ratio > 0 else ratio * ratio * decrease_weight
        total += term if term < max_term else max_term
    return math.sqrt(total / BAND_COUNT)


def compute_speed_margins(speed_offset: float, min_fraction: float = 0.0) -> Floats:
    """Return what to add to `Mode.limits` at this logarithm of a speed ratio from the mode's speed."""
    fraction = 1 - math.exp(-abs(speed_offset) / COMPENSATION.saturation_speed_offset)
    return _get_speed_terms()[1] * np.float32(max(fraction, min_fraction))


def compare_with_mode(
    mode: Mode, observation: Observation, has_other_tag: bool = False, speed_offset: float | None = None
) -> Comparison:
    """Another state tag widens the limits. So does `speed_offset`, by default the logarithm of the speeds' ratio."""
    measurements, features, rpm = observation.measurements, observation.features, observation.rpm
    deltas = FeatureVector(features.values - mode.mean_values)
    limits = _compensate_length(mode, measurements, features, deltas)
    if speed_offset is None:
        speed_offset = math.log(rpm / mode.rpm) if rpm and mode.rpm else 0.0
    if abs(speed_offset) > COMPENSATION.min_speed_offset or has_other_tag:
        deltas.values -= _get_speed_terms()[0] * speed_offset
        limits = limits + compute_speed_margins(speed_offset, COMPENSATION.other_tag_margin_fraction * has_other_tag)
    if abs(speed_offset) > LEARNING.speed_tolerance:
        # The shaft's own tone moves into the narrow lowest bands, and on a slow shaft into the velocity band too.
        limits = limits.copy()
        FeatureVector(limits).band_levels[: COMPENSATION.leaking_band_count] = _NO_LIMIT
        if speed_offset > 0 and mode.rpm and mode.rpm < SLOW_SHAFT_RPM:
            FeatureVector(limits).velocity_level = _NO_LIMIT
    if mode.margins is not None:
        limits = limits + mode.margins
    if mode.feature_counts is not None:
        limits = limits.copy()
        limits[: FeatureVector.SIZE][mode.feature_counts == 0] = _NO_LIMIT
    if rpm and measurements.rpm and abs(measurements.rpm / rpm - 1) > COMPENSATION.max_speed_correction:
        limits = limits.copy()
        FeatureVector(limits).tone_levels = _NO_LIMIT

    feature_limits, shape_limits = limits[: FeatureVector.SIZE], limits[FeatureVector.SIZE :]
    shape_distance = _compute_shape_distance(deltas.band_levels.tolist(), shape_limits.tolist())
    profile_distance, order_distance = np.maximum.reduceat(deltas.values / feature_limits, _PART_STARTS).tolist()
    distance = max(shape_distance, profile_distance)
    return Comparison(
        mode, deltas, FeatureVector(feature_limits), shape_distance, distance, order_distance, speed_offset
    )

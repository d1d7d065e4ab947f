"""An operating mode: the running statistics of similar healthy captures, and the anomaly thresholds from them."""

import math
from functools import lru_cache

import numpy as np
from msgspec import Struct

from rotorwatch.arrays import Array, Floats
from rotorwatch.detection.parameters import LEARNING, THRESHOLDS
from rotorwatch.features.noise import get_noise_statistics
from rotorwatch.features.observation import Observation
from rotorwatch.features.schema import RACES_AND_BALL, FeatureVector, Series
from rotorwatch.features.snapshots import unpack_spectra
from rotorwatch.records import Measurements
from rotorwatch.signal.bands import get_band_centers
from rotorwatch.signal.signature import estimate_speed_offset


class Mode(Struct, array_like=True):
    count: int
    rpm: float | None
    seconds: float
    frame_seconds: float
    mean_values: Floats
    variance: Floats
    limits: Floats  # the anomaly threshold of each feature, then that of each band in the spectral shape
    spectra: Array  # (2, point) dB, for snapshots
    latent_mean: Floats | None  # of a trained model
    consecutive_count: int = 0  # of the latest captures, those in a row that were added to this mode
    is_frozen: bool = False
    feature_counts: Floats | None = None  # the captures behind each feature, while some are being learned again
    speed_signature: Array | None = None  # of one of its captures
    speed_offsets: tuple[float, float] = (0.0, 0.0)  # the range of its captures' speeds, relative to that one
    margins: Floats | None = None  # added to the limits of a mode that was interpolated

    @property
    def mean(self) -> FeatureVector:
        return FeatureVector(self.mean_values)


def create_mode(observation: Observation) -> Mode:
    measurements, values = observation.measurements, observation.features.values
    variance = np.zeros_like(values)
    return Mode(
        count=1,
        rpm=observation.rpm,
        seconds=measurements.seconds,
        frame_seconds=measurements.frame_seconds,
        mean_values=values,
        variance=variance,
        limits=compute_limits(observation.features, variance, 1, measurements),
        spectra=unpack_spectra(measurements.packed_spectra, observation.features.overall_level),
        latent_mean=None if observation.trained_latents is None else observation.trained_latents.mean(axis=0),
        speed_signature=measurements.speed_signature,
    )


def update_mode(mode: Mode, observation: Observation) -> None:
    """Add a capture by Welford's method."""
    measurements = observation.measurements
    mode.count += 1
    weight = 1 / mode.count
    if mode.feature_counts is None:
        _update_statistics(mode, observation, weight)
    else:
        mode.feature_counts = mode.feature_counts + 1
        _update_statistics(mode, observation, 1 / mode.feature_counts)
    mode.seconds += weight * (measurements.seconds - mode.seconds)
    mode.frame_seconds += weight * (measurements.frame_seconds - mode.frame_seconds)
    if mode.rpm and observation.rpm:
        mode.rpm += weight * (observation.rpm - mode.rpm)
    _track_speed_range(mode, observation)
    _update_latent_mean(mode, observation, weight)
    spectra = unpack_spectra(measurements.packed_spectra, observation.features.overall_level)
    spectra_update = max(weight, LEARNING.min_spectrum_weight) * (spectra - mode.spectra.astype(np.float32))
    mode.spectra = (mode.spectra + spectra_update).astype(np.float16)
    mode.limits = compute_limits(mode.mean, mode.variance, mode.count, measurements)


def _update_statistics(mode: Mode, observation: Observation, weights: Floats | float) -> None:
    deltas = observation.features.values - mode.mean_values
    mode.mean_values = mode.mean_values + weights * deltas
    mode.variance = (1 - weights) * (mode.variance + weights * deltas * deltas)


def _update_latent_mean(mode: Mode, observation: Observation, weight: float) -> None:
    if observation.trained_latents is not None:
        latent = observation.trained_latents.mean(axis=0)
        mode.latent_mean = (
            latent if mode.latent_mean is None else mode.latent_mean + weight * (latent - mode.latent_mean)
        )


def _track_speed_range(mode: Mode, observation: Observation) -> None:
    signature = observation.measurements.speed_signature
    if mode.speed_signature is None or signature is None:
        mode.speed_signature = signature if mode.speed_signature is None else mode.speed_signature
    elif not observation.is_speed_stated and (offset := estimate_speed_offset(signature, mode.speed_signature)):
        mode.speed_offsets = min(mode.speed_offsets[0], offset), max(mode.speed_offsets[1], offset)


def invalidate_features(mode: Mode, is_invalid: Array) -> None:
    """Mark features whose meaning has changed. They detect nothing until `complete_mode` has learned them again."""
    counts = np.full(FeatureVector.SIZE, mode.count) if mode.feature_counts is None else mode.feature_counts
    mode.feature_counts = np.where(is_invalid, 0, counts).astype(np.float32)
    mode.mean_values = np.where(is_invalid, 0, mode.mean_values)
    mode.variance = np.where(is_invalid, 0, mode.variance)


def complete_mode(mode: Mode, observation: Observation) -> None:
    """Learn what a frozen mode lacks from a normal capture. Its other statistics do not change."""
    if mode.speed_signature is None:
        mode.speed_signature = observation.measurements.speed_signature
    if mode.feature_counts is not None:
        target_count = min(mode.count, LEARNING.refinement_count)
        is_incomplete = mode.feature_counts < target_count
        counts = mode.feature_counts + is_incomplete
        _update_statistics(mode, observation, is_incomplete / np.maximum(counts, 1))
        _update_latent_mean(mode, observation, 1 / float(counts.min()))
        limits = compute_limits(mode.mean, mode.variance, int(counts.min()), observation.measurements)
        mode.limits = np.where(np.pad(is_incomplete, (0, len(limits) - len(counts))), limits, mode.limits)
        mode.feature_counts = None if counts.min() >= target_count else counts


@lru_cache(maxsize=64)
def _get_threshold_terms(rate: float, seconds: float) -> tuple[Floats, Floats, Floats]:
    """Return each feature's minimum threshold, its number of standard deviations, and its minimum deviation."""
    minimums, factors, deviations = (FeatureVector.zeros() for _ in range(3))
    centers = get_band_centers(rate)
    transition_hz = np.minimum(THRESHOLDS.band_transition_hz, rate / np.array(THRESHOLDS.band_transition_rate_divisors))
    minimums.band_levels = np.interp(centers, transition_hz, [THRESHOLDS.low_band_db, THRESHOLDS.high_band_db])
    minimums.overall_level, minimums.velocity_level = THRESHOLDS.overall_db, THRESHOLDS.velocity_db
    minimums.kurtosis, minimums.envelope_peaks = THRESHOLDS.kurtosis_db, THRESHOLDS.envelope_peak_db
    minimums.harmonic_levels, minimums.tone_levels, minimums.speed_ratio = THRESHOLDS.harmonic_ln, THRESHOLDS.tone_ln, 1
    factors.values[:] = THRESHOLDS.deviations
    factors.kurtosis, factors.harmonic_levels = THRESHOLDS.kurtosis_deviations, THRESHOLDS.harmonic_deviations
    offset_db, cap_db = THRESHOLDS.band_deviation_range_db
    band_deviations = THRESHOLDS.band_deviation_db / np.sqrt(np.gradient(centers) * seconds)
    deviations.band_levels = np.minimum(band_deviations, cap_db) + offset_db
    deviations.velocity_level = THRESHOLDS.velocity_deviation_db / math.sqrt(seconds)
    deviations.kurtosis, deviations.tone_levels = THRESHOLDS.kurtosis_deviation_db, THRESHOLDS.tone_deviation_ln
    deviations.envelope_peaks = THRESHOLDS.envelope_peak_deviation_db
    return minimums.values, factors.values, deviations.values


def compute_limits(mean: FeatureVector, variance: Floats, count: int, measurements: Measurements) -> Floats:
    """Return `Mode.limits` for captures of the length and speed of `measurements`."""
    minimums, factors, min_deviations = _get_threshold_terms(measurements.rate, measurements.seconds)
    noise_mean, noise_deviation = get_noise_statistics(
        measurements.rpm, measurements.seconds, measurements.frame_seconds
    )
    deviations = FeatureVector(np.maximum(np.sqrt(variance * (count / max(1, count - 1))), min_deviations))
    min_harmonic_deviations = noise_deviation + THRESHOLDS.harmonic_deviation_ln / count
    deviations.harmonic_levels = np.maximum(deviations.harmonic_levels, min_harmonic_deviations)
    limits = FeatureVector(
        np.maximum(minimums + factors * deviations.values, THRESHOLDS.min_total_deviations * deviations.values)
    )
    healthy_harmonics = np.clip(
        mean.harmonic_levels[Series.SEARCH_MAX] - noise_mean[Series.SEARCH_MAX], 0, THRESHOLDS.max_healthy_harmonic_ln
    )
    limits.harmonic_levels[RACES_AND_BALL] += (
        THRESHOLDS.healthy_harmonic_fraction / math.sqrt(count) * healthy_harmonics
    )
    shape_limits = np.minimum(
        np.hypot(THRESHOLDS.shape_db, THRESHOLDS.shape_deviations * deviations.band_levels),
        THRESHOLDS.max_shape_db + THRESHOLDS.max_shape_deviations * deviations.band_levels,
    )
    return np.concatenate((limits.values, shape_limits), dtype=np.float32)

"""Carrying a baseline across a change of configuration or a command, so that detection is never interrupted."""

import math
from typing import Literal

import numpy as np

from rotorwatch.arrays import Floats
from rotorwatch.detection.modes import invalidate_features
from rotorwatch.detection.operating_states import (
    Baseline,
    PreviousBaseline,
    list_all_states,
    list_learned_states,
)
from rotorwatch.detection.parameters import LEARNING, SIGNALS
from rotorwatch.features.observation import Observation
from rotorwatch.features.schema import FeatureVector, Tone
from rotorwatch.features.snapshots import unpack_spectra
from rotorwatch.signal.bands import get_point_frequencies
from rotorwatch.signal.spectrum import DB_PER_LN, MIN_LEVEL_HZ


def restart_baseline(
    baseline: Baseline,
    cause: Literal["repaired", "sensor_replaced", "relearn"],
    is_calibrated: bool | None,
    fault_band_levels: Floats | None = None,
) -> None:
    """Learn afresh, and keep the last healthy states to screen the new ones against."""
    max_level = 20 * math.log10(SIGNALS.max_velocity_mm_s) if is_calibrated else math.inf
    healthy_states = [
        state
        for state in list_learned_states(baseline.states)
        if state.is_trusted
        or not (state.is_forced or all(mode.mean.velocity_level > max_level for mode in state.modes))
    ]
    if healthy_states and baseline.rate:
        baseline.previous = PreviousBaseline(cause, baseline.rate, healthy_states, fault_band_levels)
    elif baseline.previous:
        baseline.previous.cause = cause
    baseline.rate, baseline.states = None, []


def estimate_gain_change(baseline: Baseline, observation: Observation, previous_level: float) -> float:
    """Return the dB by which all levels move when the unit becomes known or unknown."""
    features, scale = observation.features, observation.measurements.scale
    jump_db = features.overall_level - previous_level
    if scale or baseline.scale:
        gain_db = 20 * math.log10(abs((scale or 1) / (baseline.scale or 1)))
    else:  # format 1 did not store the unit that has been dropped
        gain_db = max(
            (db for db in SIGNALS.common_unit_gains_db if db < jump_db + SIGNALS.unit_tolerance_db), default=0
        )
    # Usually only the label changes. If the sample values were converted too, the level is taken to be continuous.
    if jump_db - gain_db < -SIGNALS.max_unit_residual_db:  # that, or the machine has stopped
        modes = [mode for state in list_all_states(baseline) for mode in state.modes]
        spreads = [(features.band_levels - mode.mean.band_levels).std() for mode in modes]
        return jump_db if min(spreads, default=math.inf) < LEARNING.max_gain_spread_db else gain_db
    return jump_db if jump_db - gain_db > SIGNALS.max_unit_residual_db else gain_db


def apply_gain(baseline: Baseline, gain_db: float) -> None:
    offsets = FeatureVector.zeros()
    offsets.levels[:], offsets.tone_levels = gain_db, gain_db / DB_PER_LN
    for state in list_all_states(baseline):
        for mode in state.modes:
            mode.mean_values = mode.mean_values + offsets.values
            mode.spectra = (mode.spectra + np.array([[gain_db], [0]])).astype(np.float16)
    if baseline.previous and baseline.previous.fault_band_levels is not None:
        baseline.previous.fault_band_levels = baseline.previous.fault_band_levels + gain_db


def invalidate_configured_features(baseline: Baseline, has_new_kinematics: bool, has_new_model: bool) -> None:
    """The profile and the shaft tones stay valid. The rest is learned again from captures that those find normal."""
    is_invalid = FeatureVector.zeros()
    is_invalid.speed_ratio = 1  # it detects nothing, and its count also serves a trained model's latent mean
    if has_new_kinematics:
        is_invalid.harmonic_levels = is_invalid.tone_levels[Tone.MESH :] = 1
    for state in list_all_states(baseline):
        for mode in state.modes:
            invalidate_features(mode, is_invalid.values > 0)
            mode.latent_mean = None if has_new_model else mode.latent_mean


def measure_common_band_rise(observation: Observation, previous: PreviousBaseline) -> float:
    """Return the dB by which a capture exceeds every mode, over the band that two sample rates share."""
    measurements = observation.measurements
    max_hz = LEARNING.common_band_fraction * min(measurements.rate, previous.rate)

    def integrate_spectrum(density_db: Floats, rate: float) -> float:
        hz = get_point_frequencies(rate / 2)
        power = 10 ** (density_db.astype(np.float64) / 10) * np.gradient(hz)
        return 10 * math.log10(power[(hz >= MIN_LEVEL_HZ) & (hz < max_hz)].sum())

    spectrum, _ = unpack_spectra(measurements.packed_spectra, observation.features.overall_level)
    healthy_levels = [integrate_spectrum(m.spectra[0], previous.rate) for state in previous.states for m in state.modes]
    return integrate_spectrum(spectrum, measurements.rate) - max(healthy_levels)

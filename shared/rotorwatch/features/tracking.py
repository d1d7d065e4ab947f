"""Order tracking of captures: which ones need it, their speed profiles, and resampling to their mean speed.

A profile here is relative to the mean speed, as `signal.order_tracking` defines it. That module is imported on first
use, because importing SciPy takes longer than diagnosing a file.
"""

import numpy as np
from msgspec import structs

from rotorwatch.arrays import Array, Floats
from rotorwatch.features.shaft_speed import get_stated_speed, get_typical_speed
from rotorwatch.records import Capture, SensorSetup
from rotorwatch.signal.envelope import EnvelopeSpectra
from rotorwatch.signal.speed_variation import score_speed_variation

MIN_TRACKED_REVOLUTIONS = 8  # of a capture

# Thresholds on `score_speed_variation`: just above the highest of 1,000 simulated steady captures of 1 s at 25.6 kHz.
_SPECTRUM_BIN_COUNT, _ENVELOPE_BIN_COUNT = 2048, 800
_MIN_SPECTRUM_SCORE = 3.2
_MIN_COMBINED_SCORE = 5.0  # of the spectrum plus one envelope spectrum

_MIN_STATED_SPAN = 0.005  # of the mean speed; less is steady
_MIN_RELATIVE_SPEED = 0.05  # resampling would drop a standstill's vibration altogether
_MIN_PROFILE_POINTS = 1024


def screen_speed_variation(stft: Array, envelope: EnvelopeSpectra, is_eligible: Array) -> list[bool]:
    """Return for each capture of a stack whether it is eligible, and `estimate_profile` is worth its cost."""
    may_vary, indices = np.zeros(len(stft), bool), np.flatnonzero(is_eligible)
    if len(indices):
        scores = score_speed_variation(stft[indices, :, :_SPECTRUM_BIN_COUNT])
        # Only the band that is modulated most, where sweeping orders leave broad peaks.
        prominences = envelope.prominences[indices, :, :_ENVELOPE_BIN_COUNT]
        bands = np.vecdot(prominences, prominences).argmax(axis=1)
        envelope_scores = score_speed_variation(envelope.stft[indices, :, bands, :_ENVELOPE_BIN_COUNT])
        may_vary[indices] = (scores > _MIN_SPECTRUM_SCORE) | (scores + envelope_scores > _MIN_COMBINED_SCORE)
    return list(map(bool, may_vary))


def convert_stated_profile(profile_rpm: Floats) -> Array | None:
    """Return the profile of a capture's `speed_profile`, or None if that is steady."""
    if np.ptp(profile_rpm) <= _MIN_STATED_SPAN * profile_rpm.mean():
        return None
    point_count = max(len(profile_rpm), _MIN_PROFILE_POINTS)
    centers = (np.arange(point_count) + 0.5) / point_count
    speeds = np.interp(centers, np.linspace(0, 1, len(profile_rpm)), profile_rpm)
    profile: Array = np.maximum(speeds / speeds.mean(), _MIN_RELATIVE_SPEED)
    return profile


def estimate_profile(capture: Capture, setup: SensorSetup) -> Array | None:
    """Return the profile that the signal shows, or None if it shows no variation."""
    from rotorwatch.signal.order_tracking import estimate_speed_profile

    rpm = get_stated_speed(capture, setup) or get_typical_speed(setup)
    return estimate_speed_profile(capture.samples, capture.rate, rpm / 60)


def resample_capture(capture: Capture, profile: Array) -> Capture:
    from rotorwatch.signal.order_tracking import resample_waveform

    samples = resample_waveform(capture.samples, capture.rate, profile)
    return structs.replace(capture, samples=samples, speed_profile=None)

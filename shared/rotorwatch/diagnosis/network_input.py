"""The input of the default classifier's network. The shipped network was trained on exactly these scales."""

import math

import numpy as np

from rotorwatch.arrays import Floats
from rotorwatch.diagnosis.fault_scores import FaultCandidate
from rotorwatch.features.observation import Observation
from rotorwatch.features.schema import SHAFT_TONES, Tone
from rotorwatch.signal.bands import get_envelope_rate

_MAX_SCORE = 4
_TONE_SCALE_LN, _MIN_SHAFT_TONE_LN, _MESH_RANGE_LN, _DELTA_RANGE_LN = 3, -10, (-2, 9), (-3, 9)
_KURTOSIS_SCALE_DB, _MAX_KURTOSIS_DB = 4, 10
_MAX_SEPARATION_BINS, _MAX_HARMONIC_COUNT = 4, 4
_MAX_ORDER_DISTANCE, _ORDER_DISTANCE_GAIN = 0.3, 10
_GEOMETRY_SIZE = 6


def _encode_geometry(observation: Observation, shaft_hz: float) -> list[float]:
    """How well the bearing's series are separated from the shaft's and from each other, and how many are in range."""
    if not observation.setup.bearings:
        return [0.0] * _GEOMETRY_SIZE
    bearing, measurements = observation.setup.bearings[0], observation.measurements
    races, revolutions = (bearing.bpfo, bearing.bpfi), shaft_hz * measurements.frame_seconds
    separations = [abs(order - round(order)) * revolutions for order in (*races, bearing.ball_defect)]
    distances = [abs(math.log(bearing.ball_defect / order)) for order in races]
    envelope_rate = get_envelope_rate(measurements.rate, measurements.envelope_bandwidth_hz)
    return [
        *(min(separation, _MAX_SEPARATION_BINS) for separation in separations),
        *(min(distance, _MAX_ORDER_DISTANCE) * _ORDER_DISTANCE_GAIN for distance in distances),
        min(envelope_rate / 2 / (bearing.bpfi * shaft_hz), _MAX_HARMONIC_COUNT),
    ]


def build_classifier_features(candidate: FaultCandidate) -> Floats:
    """No value depends on the gain, or on the band in which the machine resonates."""
    observation = candidate.observation
    setup, tones = observation.setup, observation.features.tone_levels
    band = int(candidate.scores.max(axis=0).argmax())
    shaft_tones = tones[: Tone.MESH] - tones[SHAFT_TONES].max()
    mesh_tones = (tones[Tone.MESH : Tone.MESH_NOISE_FLOOR] - tones[Tone.MESH_NOISE_FLOOR]) * bool(setup.gears)
    tone_deltas = np.clip(candidate.tone_deltas, *_DELTA_RANGE_LN)
    tone_deltas[Tone.MESH :] *= bool(setup.gears)
    shaft_hz = (observation.measurements.rpm or 1) / 60
    groups = (
        candidate.harmonic_deltas.max(axis=1),
        candidate.harmonic_deltas[:, band],
        np.minimum(candidate.scores.max(axis=1), _MAX_SCORE),
        np.maximum(shaft_tones, _MIN_SHAFT_TONE_LN) / _TONE_SCALE_LN,
        np.clip(mesh_tones, *_MESH_RANGE_LN) / _TONE_SCALE_LN,
        tone_deltas / _TONE_SCALE_LN,
        [min(float(observation.features.kurtosis[band]), _MAX_KURTOSIS_DB) / _KURTOSIS_SCALE_DB],
        [math.log(max(shaft_hz * observation.measurements.frame_seconds, 1)) / 2],
        [candidate.has_shaft_tones, candidate.has_mesh_tones, candidate.comparison is not None],
        [bool(setup.bearings), bool(setup.gears)],
        _encode_geometry(observation, shaft_hz),
    )
    return np.concatenate(groups, dtype=np.float32)

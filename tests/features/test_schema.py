import json
from pathlib import Path

import numpy as np
import pytest

from rotorwatch.captures import make_capture
from rotorwatch.features.observation import build_observation
from rotorwatch.features.schema import SCHEMA_VERSION
from rotorwatch.kinematics import Bearing, Gear
from rotorwatch.models.inference import encode_features, extract_features
from rotorwatch.records import SensorSetup

BEARING, GEAR = Bearing(bpfo=3.585, bpfi=5.415, bsf=2.357, ftf=0.398), Gear(mesh=23, impacts=(1, 23 / 61))
CASES = [(12_800, 1.0, 1480), (25_600, 5.0, 2950), (3200, 0.5, 900), (51_200, 8.0, 240)]  # rate in Hz, seconds, rpm


def compute_reference_features(rate, seconds, rpm):
    """Return the features of shaft harmonics, a gear mesh and outer-race impacts in noise."""
    revolutions = np.arange(round(rate * seconds)) * (rpm / 60 / rate)
    tones = sum(0.05 / order**0.5 * np.sin(2 * np.pi * order * revolutions) for order in (1, 2, 3, 4, GEAR.mesh))
    samples_since_impact = revolutions % (1 / BEARING.bpfo) * (60 * rate / rpm)
    impacts = 0.1 * np.exp(-0.08 * samples_since_impact) * np.sin(1.3 * samples_since_impact)
    noise = np.random.RandomState(0).normal(0, 0.02, len(revolutions))  # NumPy guarantees this generator's stream
    capture = make_capture("pump", "de", 0, rate, tones + impacts + noise, "g", rpm=rpm)
    [latents] = encode_features(extract_features([capture], [SensorSetup(bearings=(BEARING,), gears=(GEAR,))]))
    return build_observation(latents).features.values


@pytest.mark.parametrize("case_index", range(len(CASES)))
def test_features_of_a_steady_capture_match_those_recorded_for_the_schema_version(case_index):
    """Stored baselines hold these features. A change needs a new version and a migration, not new values here."""
    expected = json.loads(Path(__file__).with_name(f"schema-{SCHEMA_VERSION}.json").read_text())[case_index]
    assert compute_reference_features(*CASES[case_index]) == pytest.approx(expected, abs=0.01)

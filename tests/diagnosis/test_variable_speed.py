import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from rotorwatch.bearings import parse_bearing
from rotorwatch.captures import make_capture
from rotorwatch.diagnosis.evaluation import evaluate_isolated_capture
from rotorwatch.diagnosis.recordings import diagnose_recording, learn_baseline
from rotorwatch.features.extraction import measure_captures
from rotorwatch.io import load_channel, read_manifest
from rotorwatch.models.inference import encode_features, extract_features
from rotorwatch.records import HEALTHY, UNKNOWN, SensorSetup
from rotorwatch.simulator import Machine, simulate
from tests.sensors import Sensor

RATE = 25600
PUMP = Machine(1480.0, parse_bearing("6205"), seed=3)
NOMINAL_SETUP = SensorSetup(bearings=(PUMP.bearing,), rpm=PUMP.rpm)
RANGE_SETUP = SensorSetup(bearings=(PUMP.bearing,), rpm_range=(600, 1800))
RAMP, SWING = np.linspace(0.8, 1.2, 200), 1 + 0.15 * np.sin(np.linspace(0, 2 * np.pi, 200))


def simulate_capture(fault=None, rpm=None, profile=None, seed=0, machine=PUMP, seconds=2, **stated):
    rng = np.random.default_rng(seed)
    samples = simulate(machine, seconds, RATE, rng, rpm, fault, 0.5 if fault else 0, speed_profile=profile)
    return make_capture("pump", "de", 0, RATE, samples, "g", **stated)


def measure_capture(capture, setup):
    return measure_captures([capture], [setup])[0][0]


def diagnose_capture(capture, setup, healthy_capture):
    return diagnose_recording([capture], setup, learn_baseline([healthy_capture], setup))


@pytest.mark.parametrize("profile", [RAMP, SWING], ids=["ramp", "swing"])
@pytest.mark.parametrize("fault", [None, "inner_race", "outer_race", "unbalance"])
def test_condition_is_found_while_the_speed_varies(profile, fault):
    capture = simulate_capture(fault, profile=profile)
    assert measure_capture(capture, NOMINAL_SETUP).speed_span == pytest.approx(np.ptp(profile), abs=0.06)
    assert diagnose_capture(capture, NOMINAL_SETUP, simulate_capture(seed=1)).condition == (fault or HEALTHY)


def test_stated_speed_profile_is_used_for_order_tracking():
    capture = simulate_capture("inner_race", 1200, [0.5, 1.5], speed_profile=np.array([600, 1800]))
    measurements = measure_capture(capture, NOMINAL_SETUP)
    assert (measurements.rpm, measurements.stated_rpm, measurements.rpm_uncertainty) == (1200, 1200, None)
    assert measurements.speed_span == pytest.approx(1, abs=0.01)
    assert measurements.shaft_hz == pytest.approx(20, rel=0.01)
    assert measurements.rms == pytest.approx(capture.samples.std(), rel=1e-3)


@pytest.mark.parametrize("profile_rpm", [[0, 0], [0, 1480], [1480, 0, 0, 0]])
def test_speed_profile_with_a_standstill_gives_finite_features(profile_rpm):
    capture = simulate_capture(speed_profile=np.array(profile_rpm))
    [(measurements, order_features)] = measure_captures([capture], [NOMINAL_SETUP])
    assert np.isfinite([*measurements.profile, *order_features[0]]).all()


@pytest.mark.parametrize("stated", [{}, {"speed_profile": np.array([1480, 1481])}])
def test_steady_capture_keeps_its_speed_and_is_not_resampled(stated):
    measurements = measure_capture(simulate_capture("outer_race", **stated), NOMINAL_SETUP)
    assert measurements.rpm == pytest.approx(1480, abs=1)
    assert (measurements.rpm_uncertainty, measurements.speed_span, measurements.is_speed_supported) == (None, 0, True)


@pytest.mark.parametrize("rpm", [650, 1111, 1750])
@pytest.mark.parametrize("profile", [None, RAMP], ids=["steady", "ramp"])
def test_speed_is_estimated_within_a_range(rpm, profile):
    measurements = measure_capture(simulate_capture(rpm=rpm, profile=profile), RANGE_SETUP)
    assert measurements.rpm == pytest.approx(rpm, rel=0.01)
    assert 0 < measurements.rpm_uncertainty < 0.02 * rpm
    assert measurements.stated_rpm is None


def test_noise_gives_no_speed_within_a_range():
    capture = make_capture("pump", "de", 0, RATE, np.random.default_rng(0).normal(size=2 * RATE), "g")
    measurements = measure_capture(capture, RANGE_SETUP)
    assert (measurements.rpm, measurements.rpm_uncertainty) == (None, None)


@pytest.mark.parametrize("ratio", [0.5, 0.8, 1.2, 1.5])
def test_contradicted_stated_speed_is_corrected(ratio):
    samples = simulate_capture("inner_race").samples
    measurements = measure_capture(make_capture("pump", "de", 0, RATE, samples, "g", rpm=1480 * ratio), NOMINAL_SETUP)
    assert (measurements.rpm, measurements.stated_rpm) == (pytest.approx(1480, rel=0.01), 1480 * ratio)
    assert measurements.rpm_uncertainty > 0


@pytest.mark.parametrize("rpm", [900, 1000, 1100, 1200, 1290, 1350, 1480])
def test_inner_race_is_classified_at_any_speed_below_the_nameplate(rpm):
    capture, healthy_capture = simulate_capture("inner_race", rpm), simulate_capture(rpm=rpm, seed=1)
    assert diagnose_capture(capture, NOMINAL_SETUP, healthy_capture).condition == "inner_race"


@pytest.mark.parametrize("fault", ["outer_race", "unbalance"])
def test_fault_at_an_unsupported_speed_is_unknown(fault):
    [latents] = encode_features(extract_features([simulate_capture(fault)], [NOMINAL_SETUP]))
    latents.measurements.is_speed_supported = False
    verdict = evaluate_isolated_capture(latents, learn_baseline([simulate_capture(seed=1)], NOMINAL_SETUP))
    assert verdict.condition == UNKNOWN
    assert "does not support a shaft speed of 1,480 rpm" in verdict.evidence


@pytest.mark.parametrize("seconds", [0.5, 1])
def test_healthy_drive_that_speeds_up_is_given_no_fault_class(seconds):
    sensor, rng = Sensor(learn=30), np.random.default_rng(0)
    speeds = [*rng.uniform(900, 1100, 35), *rng.uniform(1300, 1480, 25)]
    conditions = {sensor.send_captures(1, rpm, seconds=seconds)[0].condition for rpm in speeds}
    assert conditions <= {HEALTHY, UNKNOWN}


def test_recording_with_a_wrong_stated_speed_is_not_misclassified(data):
    rows = read_manifest(data / "uestc/manifest.csv")
    channel = load_channel(next(row for row in rows if row.label == "inner_race" and row.rpm == 800))
    capture = make_capture("rig", "de", 0, channel.rate, channel.samples, channel.unit, rpm=1200)
    verdict = diagnose_recording([capture], SensorSetup(bearings=(parse_bearing("UER204"),)))
    assert verdict.condition in ("inner_race", UNKNOWN)


@pytest.mark.parametrize(("rpm", "seconds"), [(60, 40), (12_000, 1), (20_000, 1)])
@pytest.mark.parametrize("fault", [None, "inner_race", "outer_race"])
def test_condition_is_found_on_slow_and_fast_shafts(rpm, seconds, fault):
    options = {"machine": replace(PUMP, rpm=rpm), "seconds": seconds}
    capture, healthy_capture = simulate_capture(fault, **options), simulate_capture(seed=1, **options)
    verdict = diagnose_capture(capture, SensorSetup(bearings=(PUMP.bearing,), rpm=rpm), healthy_capture)
    assert verdict.condition == (fault or HEALTHY)


def test_profile_of_a_fast_shaft_does_not_depend_on_the_configuration():
    capture = simulate_capture("outer_race", machine=replace(PUMP, rpm=15_000))
    configured = measure_capture(capture, SensorSetup(bearings=(PUMP.bearing,), rpm=15_000))
    assert configured.envelope_bandwidth_hz > 4 * PUMP.bearing.bpfi * 250
    assert np.array_equal(configured.profile, measure_capture(capture, SensorSetup()).profile)


def test_checking_the_speed_of_a_steady_capture_does_not_import_scipy():
    script = """
import sys
import numpy as np
from rotorwatch.captures import make_capture
from rotorwatch.features.extraction import measure_captures
from rotorwatch.records import SensorSetup
samples = np.random.default_rng(0).normal(size=25600) + np.sin(2 * np.pi * 20 * np.arange(25600) / 25600)
[(measurements, _)] = measure_captures([make_capture("m", "s", 0, 25600, samples)], [SensorSetup(rpm=1500)])
print(round(measurements.rpm, -1), "scipy" in sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert result.stdout.split() == ["1200.0", "False"]

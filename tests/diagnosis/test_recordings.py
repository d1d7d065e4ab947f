from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from msgspec import structs

from benchmarks.accuracy import public_data, simulated
from benchmarks.accuracy.recordings import MANIFESTS, UESTC_BEARING, load_recordings
from benchmarks.accuracy.scoring import diagnose_against
from rotorwatch.bearings import build_fixed_axis_gear, build_planetary_gear
from rotorwatch.diagnosis.recordings import diagnose_recording, evaluate_recording, learn_baseline
from rotorwatch.errors import BadInput
from rotorwatch.io import Channel, split_into_captures
from rotorwatch.records import SensorSetup
from rotorwatch.simulator import FAULTS, Machine
from tests import labelled_recordings
from tests.sensors import PUMP, RATE, build_capture, simulate_pump

SETUP = SensorSetup(bearings=(PUMP.bearing,), rpm=PUMP.rpm)


@pytest.fixture(scope="module")
def baseline():
    return learn_baseline([build_capture(simulate_pump(seed=1))], SETUP)


@pytest.mark.parametrize("fault", [fault for fault in FAULTS if fault != "gear"])
@pytest.mark.parametrize("speed_ratio", [0.94, 1.06])
def test_each_fault_is_classified_despite_an_error_in_the_stated_speed(fault, speed_ratio):
    setup = structs.replace(SETUP, rpm=PUMP.rpm * speed_ratio)
    baseline = learn_baseline([build_capture(simulate_pump(2, seed=1))], setup)
    assert (
        diagnose_recording([build_capture(simulate_pump(2, fault=fault, size=0.5))], setup, baseline).condition == fault
    )


@pytest.mark.parametrize("gear", [build_fixed_axis_gear(23, 61), build_planetary_gear(21, 31, 84, 3)])
def test_broken_tooth_is_classified_given_the_tooth_counts(gear):
    machine, setup = Machine(PUMP.rpm, PUMP.bearing, (gear,), seed=5), structs.replace(SETUP, gears=(gear,))
    baseline = learn_baseline([build_capture(simulate_pump(2, seed=1, machine=machine))], setup)
    assert (
        diagnose_recording(
            [build_capture(simulate_pump(2, machine=machine, fault="gear", size=0.4))], setup, baseline
        ).condition
        == "gear"
    )


@pytest.mark.parametrize(
    ("added_amplitudes", "expected_condition"),
    [
        ({1: 0.3}, "unbalance"),
        ({2: 0.3, 3: 0.1}, "misalignment"),
        (dict.fromkeys(range(1, 9), 0.15), "looseness"),
        ({21: 0.1, 22: 0.1, 23: 0.2, 24: 0.1, 25: 0.1}, "gear"),
    ],
)
def test_synthetic_tones_independent_of_the_simulator_are_classified(added_amplitudes, expected_condition):
    def synthesize_tones(amplitudes_by_order, seed):
        rng, angles = np.random.default_rng(seed), 2 * np.pi * PUMP.rpm / 60 * np.arange(2 * RATE) / RATE
        lines = (
            amplitude * np.sin(order * angles + rng.uniform(0, 7)) for order, amplitude in amplitudes_by_order.items()
        )
        return build_capture(sum(lines) + rng.normal(0, 0.03, len(angles)))

    healthy_amplitudes, setup = (
        {1: 0.05, 2: 0.02, 23: 0.1},
        structs.replace(SETUP, gears=(build_fixed_axis_gear(23, 61),)),
    )
    baseline = learn_baseline([synthesize_tones(healthy_amplitudes, 1)], setup)
    faulty = synthesize_tones(healthy_amplitudes | added_amplitudes, 0)
    assert diagnose_recording([faulty], setup, baseline).condition == expected_condition


def test_fault_of_an_unconfigured_bearing_is_unknown(baseline):
    verdict = diagnose_recording(
        [build_capture(simulate_pump(fault="inner_race", size=0.5))], SensorSetup(rpm=PUMP.rpm), baseline
    )
    assert verdict.condition == "unknown"
    assert "dB" in verdict.evidence


@pytest.mark.parametrize("seconds", [0.1, 0.73, 25])
def test_healthy_recording_of_any_duration_matches_a_one_second_baseline(baseline, seconds):
    verdict = diagnose_recording([build_capture(simulate_pump(seconds))], SETUP, baseline)
    assert (verdict.condition, verdict.severity) == ("healthy", "ok")
    assert verdict.snapshot.spectrum_baseline is not None


def test_one_transient_is_not_a_fault(baseline):
    assert diagnose_recording([build_capture(simulate_pump(4, knocks=1))], SETUP, baseline).condition == "healthy"


def evaluate_samples(samples, setup=SETUP, baseline=None):
    return evaluate_recording(split_into_captures(Channel("x", samples, RATE, "g"), "pump", "de", 0), setup, baseline)


def overwrite_samples(samples, start_seconds, replacement):
    samples, start = samples.copy(), round(start_seconds * RATE)
    samples[start : start + len(replacement)] = replacement
    return samples


def simulate_severe_fault(seconds):
    return simulate_pump(seconds, seed=5, fault="outer_race", size=1)


def simulate_rest(seconds):
    return np.random.default_rng(0).normal(0, 0.001, seconds * RATE)


@pytest.fixture(scope="module")
def healthy_samples():
    return simulate_pump(100, seed=2)


@pytest.mark.parametrize(("start", "seconds"), [(90, 10), (40, 3), (49, 2), (24.2, 1.6), (0, 2), (98, 2)])
@pytest.mark.parametrize(("setup", "expected_condition"), [(SETUP, "outer_race"), (SensorSetup(), "unknown")])
def test_fault_in_part_of_a_recording_is_located(healthy_samples, setup, expected_condition, start, seconds):
    samples = overwrite_samples(healthy_samples, start, simulate_severe_fault(seconds))
    diagnosis = evaluate_samples(samples, setup, learn_baseline([build_capture(simulate_pump(seed=1))], setup))
    assert (diagnosis.verdict.condition, diagnosis.verdict.severity) == (expected_condition, "critical")
    assert diagnosis.fault_interval == pytest.approx((start, start + seconds), abs=1.1)
    assert f"starts at {diagnosis.fault_interval[0]:.0f} s" in diagnosis.verdict.evidence
    assert diagnosis.verdict.snapshot is not None


@pytest.mark.parametrize(
    ("background", "expected_text"), [(simulate_rest(100), "at rest"), (np.zeros(100 * RATE), "flat")]
)
def test_fault_is_found_in_a_recording_that_is_mostly_stopped_or_flat(baseline, background, expected_text):
    diagnosis = evaluate_samples(overwrite_samples(background, 44, simulate_severe_fault(3)), SETUP, baseline)
    assert (diagnosis.verdict.condition, diagnosis.verdict.severity) == ("outer_race", "critical")
    assert diagnosis.fault_interval == pytest.approx((44, 47), abs=1.1)
    assert expected_text in diagnosis.verdict.evidence


def test_start_within_a_part_does_not_misclassify_at_the_mean_speed_of_that_part():
    speeds_rpm = np.where(np.arange(2000) < 830, 0, PUMP.rpm)
    samples = overwrite_samples(
        simulate_pump(20, fault="outer_race", size=0.6), 0, simulate_rest(9)[: round(8.3 * RATE)]
    )
    diagnosis = evaluate_recording([build_capture(samples, speed_profile=speeds_rpm)], SETUP)
    assert diagnosis.verdict.condition == "outer_race"
    assert diagnosis.fault_interval == pytest.approx((8.3, 20), abs=1.1)


def test_mild_fault_throughout_does_not_hide_a_brief_critical_one(baseline):
    samples = overwrite_samples(simulate_pump(100, fault="inner_race", size=0.2), 90, simulate_severe_fault(10))
    verdict = evaluate_samples(samples, SETUP, baseline).verdict
    assert (verdict.condition, verdict.severity) == ("outer_race", "critical")


def test_sustained_clipping_in_part_of_a_recording_is_not_healthy(baseline, healthy_samples):
    limit = np.abs(healthy_samples).max()
    clipped = np.clip(5 * simulate_severe_fault(10), -limit, limit)
    diagnosis = evaluate_samples(overwrite_samples(healthy_samples, 90, clipped), SETUP, baseline)
    assert diagnosis.verdict.severity != "ok"
    assert diagnosis.fault_interval == pytest.approx((90, 100), abs=1.1)


@pytest.mark.parametrize(
    ("start", "replacement"),
    [(20.3, 8 * simulate_pump(0.5)), (31.7, simulate_rest(30)), (3.4, simulate_rest(94)), (20, np.zeros(3 * RATE))],
    ids=["bump", "stop", "long stop", "dropout"],
)
def test_disturbance_of_a_healthy_recording_is_no_fault(baseline, healthy_samples, start, replacement):
    diagnosis = evaluate_samples(overwrite_samples(healthy_samples, start, replacement), SETUP, baseline)
    assert (diagnosis.verdict.condition, diagnosis.fault_interval) == ("healthy", None)


@pytest.mark.parametrize("setup", [SensorSetup(), SensorSetup(rpm=PUMP.rpm), SensorSetup(bearings=(PUMP.bearing,))])
def test_recording_with_nothing_to_check_against_is_inconclusive(baseline, setup):
    assert diagnose_recording([build_capture(simulate_pump(2))], setup).condition == "inconclusive"
    assert diagnose_recording([build_capture(simulate_pump(2))], setup, baseline).condition == "healthy"


def test_stopped_machine_is_not_healthy(baseline):
    verdict = diagnose_recording([build_capture(simulate_rest(2))], SETUP, baseline)
    assert (verdict.condition, verdict.phase) == ("inconclusive", "stopped")


def test_baseline_at_another_speed_flags_only_the_faulty_recording():
    slow_baseline = learn_baseline([build_capture(simulate_pump(2, rpm=900), rpm=900)], SETUP)
    assert diagnose_recording([build_capture(simulate_pump(2))], SETUP, slow_baseline).condition == "healthy"
    assert (
        diagnose_recording(
            [build_capture(simulate_pump(2, fault="inner_race", size=0.5))], SETUP, slow_baseline
        ).condition
        == "inner_race"
    )


def test_sensor_settling_drift_is_not_a_machine_fault(baseline):
    drift = 10 * simulate_pump().std() * np.exp(-3 * np.arange(RATE) / RATE)
    assert diagnose_recording([build_capture(simulate_pump() + drift)], SETUP, baseline).condition == "healthy"


def test_drift_on_a_slow_shaft_is_no_unbalance_but_a_tone_at_shaft_speed_is():
    samples, times = simulate_pump(8, rpm=120), np.arange(8 * RATE) / RATE
    drift = 0.05 * np.sin(2 * np.pi * 0.3 * times) + 0.2 * np.exp(-times)
    assert diagnose_recording([build_capture(samples + drift, rpm=120)], SETUP).condition == "healthy"
    tone = 0.05 * np.sin(2 * np.pi * 2 * times)  # 28 mm/s
    assert diagnose_recording([build_capture(samples + tone, rpm=120)], SETUP).condition == "unbalance"


def test_flat_healthy_recording_is_rejected_with_the_cause():
    with pytest.raises(BadInput, match="flat"):
        learn_baseline([build_capture(np.zeros(RATE))], SETUP)


def diagnose_with_trained_model(samples, rate=labelled_recordings.SAMPLE_RATE_HZ, healthy=None):
    setup = SensorSetup(model=str(Path(__file__).parents[1] / "formats" / "model-1"), rpm=1800)
    baseline = None if healthy is None else learn_baseline([build_capture(healthy, rate)], setup)
    return diagnose_recording([build_capture(samples, rate)], setup, baseline)


@pytest.mark.parametrize("label", labelled_recordings.LABELS)
def test_trained_model_classifies_with_and_without_a_baseline(label):
    samples, healthy = (
        labelled_recordings.simulate_recording(label, 1, seed=1),
        labelled_recordings.simulate_recording("healthy", 1, seed=2),
    )
    assert (
        diagnose_with_trained_model(samples).condition
        == diagnose_with_trained_model(samples, healthy=healthy).condition
        == label
    )


def test_healthy_label_of_a_trained_model_does_not_suppress_an_anomaly():
    healthy = labelled_recordings.simulate_recording("healthy", 1, seed=1)
    assert diagnose_with_trained_model(5 * healthy).condition == "healthy"
    assert diagnose_with_trained_model(5 * healthy, healthy=healthy).condition == "unknown"


def test_trained_model_gives_no_label_below_its_sample_rate():
    faulty, healthy = (
        labelled_recordings.simulate_recording(label, 1, rate=6000) for label in ("inner_race", "healthy")
    )
    verdict = diagnose_with_trained_model(faulty, 6000, healthy)
    assert verdict.condition == "unknown"
    assert "needs 12000 Hz" in verdict.evidence


def test_simulated_faults_are_rarely_misclassified():
    outcomes = sum(simulated.count_simulated_outcomes(25, 1, 12800).values(), Counter())
    assert outcomes["right"] >= 0.75 * outcomes.total()
    assert outcomes["wrong"] <= 0.03 * outcomes.total()


def test_simulated_healthy_fleet_raises_no_critical_alarm():
    assert simulated.count_fleet_alarms(2400, captures_per_machine=300)["critical"] == 0


def load_dataset(data, name):
    return load_recordings(data / MANIFESTS[name])


def test_cwru_faults_are_all_flagged_and_most_classified(data):
    outcomes = public_data.count_fault_outcomes(load_dataset(data, "cwru"))
    assert outcomes["missed"] == 0
    assert outcomes["right"] >= 44
    assert outcomes["wrong"] <= 1


def test_cwru_inner_race_fault_is_classified_with_no_baseline(data):
    assert diagnose_against(load_dataset(data, "cwru")[1]).condition == "inner_race"


def test_cwru_ball_faults_are_not_misclassified_when_oversampled(data):
    selected = [
        recording for recording in load_dataset(data, "cwru")[32:] if recording.label in ("healthy", "rolling_element")
    ]
    outcomes = public_data.count_fault_outcomes(
        [recording.crop_signal(0, 4).resample_to(100_000) for recording in selected]
    )
    assert outcomes["wrong"] == outcomes["missed"] == 0
    assert outcomes["right"] >= 4


def test_stream_of_very_short_captures_is_not_misclassified(data):
    selected = [
        recording for recording in load_dataset(data, "cwru")[32:] if recording.label in ("healthy", "inner_race")
    ]
    outcomes = public_data.count_streamed_outcomes(selected, 0.1)
    assert outcomes["wrong"] == outcomes["missed"] == 0
    assert outcomes["right"] >= 4


def test_race_orders_near_integers_are_distinguished_from_shaft_harmonics(data):
    selected = [recording for recording in load_dataset(data, "uestc") if recording.label != "rolling_element"]
    outcomes = public_data.count_fault_outcomes([replace(recording, bearing=UESTC_BEARING) for recording in selected])
    assert outcomes["right"] >= 7
    assert outcomes["wrong"] == 0


def test_hit_faults_are_all_classified(data):
    assert public_data.count_fault_outcomes(load_dataset(data, "hit")) == {"right": 18}


@pytest.mark.parametrize("name", MANIFESTS)
def test_healthy_recordings_have_no_false_positive(data, name):
    assert public_data.count_false_positives(load_dataset(data, name))[:2] == (0, 0)


def test_velocity_scatter_in_short_parts_does_not_overrule_a_healthy_segment(data):
    assert public_data.count_false_positives(load_recordings(data / "adi/manifest.csv", "z")).with_baseline == 0


def test_uestc_has_no_false_alarm_across_speeds_and_its_faults_are_detected(data):
    assert public_data.evaluate_speed_steps(load_dataset(data, "uestc"), 10) == (0, 12, 12)


def test_broken_tooth_is_flagged_with_no_speed(data):
    assert public_data.count_fault_outcomes(load_dataset(data, "gearbox")) == {"unknown": 3}


def test_ims_failure_is_classified_early_and_is_critical_a_day_ahead(data):
    alarm_index, classified_index, critical_index, _ = public_data.evaluate_run_to_failure(
        run := load_recordings(data / "ims/manifest.csv")
    )
    assert 500 <= alarm_index <= 537
    assert classified_index <= 550
    assert critical_index <= len(run) - 1 - 144


@pytest.mark.parametrize(("name", "healthy_count"), public_data.FEMTO_WEAR_ONSETS.items())
def test_femto_failures_are_detected_earlier_than_by_the_rms_rule(data, name, healthy_count):
    alarm_index, _, critical_index, rms_rule_index = public_data.evaluate_run_to_failure(
        run := load_recordings(data / f"femto/{name}.csv")
    )
    assert healthy_count <= alarm_index < rms_rule_index
    assert critical_index < len(run) - 1

import numpy as np
import pytest

from rotorwatch.bearings import build_fixed_axis_gear, build_planetary_gear
from rotorwatch.detection.parameters import LEARNING
from rotorwatch.diagnosis.context import build_latest_snapshot
from rotorwatch.diagnosis.feedback import apply_feedback
from rotorwatch.records import Command
from rotorwatch.serialization.codec import pack_value
from tests.sensors import PUMP, RATE, Sensor, simulate_pump

pytestmark = pytest.mark.filterwarnings("error")
NEW_STATE = Command("1", "pump", "close", "tester", 0.0, outcome="new_state")
ZONES = (1.4, 2.8, 4.5)


def generate_noise(level, seed=0):
    return np.random.default_rng(seed).normal(0, level, RATE // 2)


@pytest.fixture
def sensor():
    learned = Sensor()
    learned.send_captures(10)
    return learned


def test_learning_reports_progress_and_then_freezes_the_baseline():
    sensor = Sensor(learn=4)
    progress = [(verdict.phase, verdict.progress) for verdict in sensor.send_captures(5)]
    assert progress == [("learning", 0.25), ("learning", 0.5), ("learning", 0.75), ("learning", 1), ("watching", 1)]
    stored = pack_value(sensor.baseline)
    (
        sensor.send_captures(3),
        sensor.send_captures(3, fault="inner_race", size=0.5),
        sensor.send_captures(2, rpm=0),
        sensor.send_captures(1, knocks=1),
    )
    assert pack_value(sensor.baseline) == stored
    assert len(stored) + len(pack_value(sensor.context)) < 4200


@pytest.mark.parametrize(("interval", "captures"), [(10, 181), (600, 100), (86400, 20)])
def test_default_learning_suits_the_interval_between_captures(interval, captures):
    verdicts = Sensor(learn=None, interval=interval).send_captures(captures + 1, seconds=0.2)
    assert [verdict.phase for verdict in verdicts[-2:]] == ["learning", "watching"]


def test_default_learning_waits_for_a_machine_that_is_still_settling():
    sensor = Sensor(learn=None, interval=86400)
    settling = [sensor.send_captures(1, gain=10 ** (-0.25 * index / 20))[0] for index in range(22)]
    assert settling[-1].phase == "learning"
    assert sensor.send_captures(40, gain=0.53)[-1].phase == "watching"
    assert not sensor.alarms


def test_slow_fault_is_classified_early_and_then_escalates(sensor):
    for size in np.linspace(0, 1, 60):
        verdict = sensor.send_captures(1, fault="outer_race", size=size)[0]
    assert sensor.alarms[-2:] == [("outer_race", "warning"), ("outer_race", "critical")]
    assert sensor.confirmations[10 + 15]
    assert "3.58× shaft speed" in verdict.evidence


def test_sudden_large_rise_is_critical_on_the_third_capture(sensor):
    sensor.send_captures(3, gain=5)
    assert sensor.confirmations[-2] is None
    assert sensor.alarms == [("unknown", "critical")]


def test_small_change_of_gain_raises_nothing(sensor):
    assert {verdict.condition for verdict in sensor.send_captures(4, gain=1.4) + sensor.send_captures(4, gain=0.6)} == {
        "healthy"
    }


def test_transients_raise_nothing_until_they_recur(sensor):
    for _ in range(5):
        sensor.send_captures(1, knocks=1), sensor.send_captures(3)
    assert not sensor.alarms
    sensor.send_captures(12, knocks=1)
    assert sensor.alarms


def test_one_faulty_capture_is_one_vote(sensor):
    sensor.send_captures(1, fault="inner_race", size=1)
    assert {verdict.condition for verdict in sensor.send_captures(4)} == {"healthy"}


def test_change_is_found_with_no_speed_and_no_bearing():
    sensor = Sensor(rpm=None, bearings=(), unit=None)
    sensor.send_captures(20), sensor.send_captures(4, fault="inner_race", size=0.4)
    assert [condition for condition, _ in sensor.alarms] == ["unknown"]
    assert not any(sensor.confirmations[:20])


def test_new_speed_is_learned_without_an_alarm_and_the_old_one_is_kept():
    sensor = Sensor()
    sensor.send_captures(12, 1480, tachometer=True)
    slower = sensor.send_captures(12, 900, tachometer=True)
    assert [(verdict.phase, verdict.operating_state) for verdict in slower[::11]] == [
        ("learning", "900 rpm"),
        ("watching", "900 rpm"),
    ]
    assert sensor.send_captures(1, 1470, tachometer=True)[0].phase == "watching"
    assert not sensor.alarms


def test_clear_fault_at_a_new_speed_is_reported_and_not_learned():
    sensor = Sensor()
    sensor.send_captures(10, 1480, tachometer=True)
    verdicts = sensor.send_captures(15, 1100, tachometer=True, fault="outer_race", size=0.6)
    assert sensor.alarms == [("outer_race", "warning")]
    assert verdicts[-1].progress == 0


def test_speed_that_keeps_varying_ends_its_learning_in_a_bounded_number_of_states():
    sensor, speeds = Sensor(), np.random.default_rng(0).uniform(500, 2000, 250)
    verdicts = [sensor.send_captures(1, rpm, tachometer=True, seconds=0.25)[0] for rpm in speeds]
    assert {verdict.phase for verdict in verdicts[-100:]} == {"watching"}
    assert len(sensor.baseline.states) <= LEARNING.max_state_count
    assert not sensor.alarms


def test_each_state_tag_has_a_baseline_up_to_a_limit():
    sensor = Sensor(learn=3)
    (
        sensor.send_captures(4, state="idle"),
        sensor.send_captures(4, state="digging", gain=5),
        sensor.send_captures(2, state="idle"),
    )
    assert not sensor.alarms
    sensor.send_captures(3, state="idle", gain=5)
    assert sensor.alarms
    for index in range(2 * LEARNING.max_state_count):
        sensor.send_captures(1, state=f"job {index}")
    assert len(sensor.baseline.states) == LEARNING.max_state_count


def test_states_are_found_in_the_data_when_no_speed_is_given():
    sensor = Sensor(learn=30, rpm=None)
    for _ in range(6):
        sensor.send_captures(5, 700, gain=0.5), sensor.send_captures(5, 1480)
    assert len(sensor.baseline.states[0].modes) == 2
    assert not sensor.alarms
    sensor.send_captures(4, 700, gain=0.5, fault="outer_race", size=0.4)
    assert sensor.alarms


@pytest.mark.parametrize("tachometer", [True, False])
def test_stopped_machine_is_neither_learned_nor_evaluated(tachometer):
    sensor = Sensor(learn=4)
    sensor.send_captures(2)
    assert {(v.phase, v.progress) for v in sensor.send_captures(6, 0, tachometer)} == {("stopped", 0.5)}
    sensor.send_captures(4)
    assert {verdict.phase for verdict in sensor.send_captures(6, 0, tachometer)} == {"stopped"}
    assert not sensor.alarms


@pytest.mark.parametrize("stop_count", [3, 12])
def test_machine_first_seen_at_rest_is_learned_once_it_runs(stop_count):
    sensor = Sensor(unit=None)
    for seed in range(stop_count):
        sensor.send_samples(generate_noise(0.002, seed))
    assert [verdict.phase for verdict in sensor.send_captures(11)] == ["learning"] * 10 + ["watching"]
    assert sensor.send_samples(generate_noise(0.002)).phase == "stopped"
    assert not sensor.alarms


def test_machine_that_is_faulty_when_first_seen_is_reported_and_its_growth_escalates():
    sensor = Sensor()
    assert sensor.send_captures(20, fault="inner_race", size=0.35)[-1].progress == 0
    assert sensor.alarms == [("inner_race", "warning")]
    sensor.send_captures(4, fault="inner_race", size=1)
    assert sensor.alarms[-1] == ("inner_race", "critical")


def test_change_late_in_learning_marks_the_baseline_for_review():
    sensor = Sensor(learn=20)
    assert not sensor.send_captures(15)[-1].review
    assert sensor.send_captures(6, gain=3)[-1].review


def test_mode_that_a_user_accepts_is_added_to_the_baseline(sensor):
    sensor.send_captures(4, fault="outer_race", size=0.4)
    apply_feedback(sensor.baseline, sensor.context, NEW_STATE)
    after = sensor.send_captures(14, fault="outer_race", size=0.4) + sensor.send_captures(4)
    assert {verdict.condition for verdict in after} == {"healthy"}
    assert after[-1].phase == "watching"
    assert sensor.send_captures(1, fault="inner_race", size=0.8)[0].condition == "inner_race"


@pytest.mark.parametrize(("velocity_mm_s", "severity"), [(2.0, "ok"), (3.5, "warning"), (6.0, "critical")])
def test_absolute_limits_apply_while_learning(velocity_mm_s, severity):
    tone = velocity_mm_s * 2 * np.pi * 80 / 9806.65 * np.sqrt(2) * np.sin(2 * np.pi * 80 * np.arange(RATE // 2) / RATE)
    verdict = Sensor(zones=ZONES).send_samples(tone + generate_noise(0.01))
    assert (verdict.phase, verdict.severity) == ("learning", severity)
    assert verdict.condition == ("healthy" if severity == "ok" else "overall_level")
    assert Sensor(zones=ZONES, unit=None).send_samples(tone + generate_noise(0.01)).condition == "healthy"


@pytest.mark.parametrize(
    ("samples", "rate", "expected_text"),
    [
        (np.ones(RATE), RATE, "flat"),
        (np.clip(simulate_pump(), -0.5 * simulate_pump().std(), 0.5 * simulate_pump().std()), RATE, "clipped"),
        (simulate_pump(), 2 * RATE, "rate has changed"),
    ],
)
def test_sensor_fault_alone_is_not_a_machine_fault(sensor, samples, rate, expected_text):
    assert expected_text in [sensor.send_samples(samples, rate) for _ in range(5)][-1].evidence
    assert sensor.alarms == [("sensor_fault", "warning")]


def test_accepted_change_of_rate_restarts_learning(sensor):
    sensor.send_samples(simulate_pump(rate=6400), 6400)
    apply_feedback(sensor.baseline, sensor.context, NEW_STATE)
    verdict = sensor.send_samples(simulate_pump(rate=6400), 6400)
    assert (verdict.condition, verdict.phase) == ("healthy", "learning")


def test_snapshot_shows_the_fault_peak_at_its_marker_and_not_in_the_baseline(sensor):
    assert build_latest_snapshot(Sensor().baseline, Sensor().context) is None
    snapshot = sensor.send_captures(1, fault="outer_race", size=0.5)[0].snapshot
    assert snapshot.marks["outer race"] == pytest.approx(PUMP.bearing.bpfo * PUMP.rpm / 60, rel=0.01)
    is_near = np.abs(snapshot.envelope_hz - snapshot.marks["outer race"]) < 4
    assert snapshot.envelope[is_near].max() > snapshot.envelope_baseline[is_near].max() + 10
    assert np.median(snapshot.spectrum - snapshot.spectrum_baseline) > 0


def test_transients_on_a_stopped_machine_do_not_add_up(sensor):
    for _ in range(8):
        sensor.send_captures(2, rpm=0), sensor.send_captures(1, rpm=0, knocks=1)
    assert not sensor.alarms


def test_tachometer_that_creeps_at_rest_opens_no_states(sensor):
    assert {sensor.send_samples(generate_noise(0.02), rpm=rpm).phase for rpm in (0.5, 3, 12)} == {"stopped"}
    assert len(sensor.baseline.states) == 1


@pytest.mark.parametrize(("rpm", "severity"), [(1450, "warning"), (1480, "critical")])
def test_loud_tone_at_the_top_of_the_range_is_only_a_warning_below_the_learned_speed(rpm, severity):
    sensor = Sensor()
    sensor.send_captures(10, rpm=1480, tachometer=True)
    for _ in range(6):
        samples = simulate_pump(0.5, seed=sensor.sent_count, rpm=rpm)
        sensor.send_samples(samples + 6 * samples.std() * np.sin(2 * np.pi * 0.43 * np.arange(len(samples))), rpm=rpm)
    assert sensor.alarms[-1][1] == severity


def test_verdict_carries_only_a_speed_that_the_capture_stated(sensor):
    verdicts = [
        sensor.send_samples(simulate_pump()),
        sensor.send_samples(simulate_pump(), rpm=1470),
        sensor.send_samples(simulate_pump(rpm=0), rpm=3),
    ]
    assert [verdict.rpm for verdict in verdicts] == [None, 1470, 0]


def test_snapshot_marks_each_gears_mesh_and_teeth():
    sensor = Sensor(gears=(build_fixed_axis_gear(23, 46), build_planetary_gear(21, 31, 84, 3)))
    sensor.send_captures(1)
    marks = build_latest_snapshot(sensor.baseline, sensor.context).marks
    assert marks["gear mesh 1"] / 23 == pytest.approx(2 * marks["output tooth 1"]) == marks["input tooth 1"]
    assert marks["sun tooth 2"] / marks["ring tooth 2"] == pytest.approx(4)

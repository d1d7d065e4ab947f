"""A sensor fault is reported as one, and hides no machine fault that the signal still shows."""

import numpy as np
import pytest

from tests.monitor import Monitor, add_tone, apply_gain, apply_low_pass
from tests.sensors import simulate_pump

SENSOR_WARNING = [("sensor_fault", "warning")]


@pytest.fixture
def monitor():
    learned = Monitor()
    learned.send_captures(22)
    return learned


@pytest.mark.parametrize("learned_count", [0, 22])
@pytest.mark.parametrize("nominal_rpm", [None, 1480])
def test_signal_overrules_a_dead_tachometer(learned_count, nominal_rpm):
    monitor = Monitor(rpm=nominal_rpm)
    if learned_count:
        monitor.send_captures(learned_count, rpm=1480)
    verdict = monitor.send_captures(6, rpm=0, transform=add_tone(18, 1480 / 60))
    assert verdict.phase != "stopped" and "tachometer" in verdict.sensor_warning
    assert len(monitor.list_alarms()) == 1


def test_dead_tachometer_on_a_healthy_machine_is_only_a_sensor_warning(monitor):
    verdict = monitor.send_captures(6, rpm=0)
    assert (verdict.phase, verdict.condition) == ("watching", "healthy") and "tachometer" in verdict.sensor_warning


def test_stated_stop_is_believed_despite_vibration_from_a_neighbor(monitor):
    verdict = monitor.send_captures(6, rpm=0, transform=apply_gain(0.3))
    assert (verdict.phase, verdict.sensor_warning, monitor.machine.alarms) == ("stopped", "", [])


def test_severe_fault_is_reported_at_a_changed_sample_rate(monitor):
    monitor.send_captures(5, rate=25600)
    monitor.close_alarms("false_alarm")
    assert monitor.send_captures(5, rate=25600).condition == "sensor_fault"
    verdict = monitor.send_captures(6, rate=25600, fault="outer_race", size=1)
    assert monitor.list_alarms() and "sample rate" in verdict.sensor_warning


def test_accepted_sample_rate_is_learned_and_monitored(monitor):
    monitor.send_captures(5, rate=6400)
    monitor.close_alarms("new_state")
    assert monitor.send_captures(22, rate=6400).phase == "watching"
    assert monitor.send_captures(1, rate=6400, transform=apply_gain(4)).severity == "critical"


@pytest.mark.parametrize("unit", ["mg", "m/s2"])
def test_wrong_unit_is_a_sensor_fault_until_it_is_corrected(monitor, unit):
    assert "unit" in monitor.send_captures(5, unit=unit).evidence
    assert monitor.list_alarms("sensor") == SENSOR_WARNING
    assert monitor.send_captures(1).condition == "healthy"


def test_unit_that_a_user_confirms_keeps_the_baseline(monitor):
    monitor.send_captures(5, unit="m/s2")
    monitor.close_alarms("new_state")
    verdict = monitor.send_captures(2, unit="m/s2")
    assert (verdict.phase, verdict.condition) == ("watching", "healthy")
    assert monitor.send_captures(1, unit="m/s2", transform=apply_gain(4)).severity == "critical"


def test_samples_that_are_converted_with_their_unit_raise_nothing(monitor):
    assert monitor.send_captures(5, unit="mg", transform=apply_gain(1000)).condition == "healthy"
    assert monitor.send_captures(5, speed=0).phase == "stopped"


def test_sensor_that_loses_the_high_frequencies_has_slipped(monitor):
    assert "slipped" in monitor.send_captures(5, transform=apply_low_pass).evidence
    assert (monitor.list_alarms("sensor"), monitor.list_alarms()) == (SENSOR_WARNING, [])


@pytest.mark.parametrize(("gain", "alarms"), [(1, []), (10, ["critical"])])
def test_clipping_is_a_machine_fault_only_with_a_large_rise(monitor, gain, alarms):
    def clip_samples(samples):
        return np.clip(gain * samples, -gain * samples.std(), gain * samples.std())

    verdict = monitor.send_captures(5, transform=clip_samples)
    assert [severity for _, severity in monitor.list_alarms()] == alarms
    assert "clipped" in verdict.evidence + verdict.sensor_warning


@pytest.mark.parametrize("rpm", [300, 420, 540])
def test_slow_shaft_is_held_to_the_zones_from_2_hz(rpm):
    monitor = Monitor(rpm=rpm, group=2, support="rigid")
    verdict = monitor.send_captures(4, speed=rpm, seconds=2, transform=add_tone(12, rpm / 60))
    assert verdict.velocity == pytest.approx(12, rel=0.15) and verdict.zone == "D"
    assert "too short" not in verdict.evidence
    assert "too short" in monitor.send_captures(1, speed=rpm, seconds=0.25).evidence


def test_stop_after_a_command_is_not_learned_even_with_no_unit():
    monitor = Monitor()
    monitor.send_captures(22, unit=None)
    monitor.send_command("relearn", sensors=("de",))
    assert monitor.send_captures(25, unit=None, speed=0).phase == "stopped"
    assert monitor.send_captures(22, unit=None, transform=apply_gain(0.01)).phase == "watching"


def generate_quiet_machine(velocity_mm_s, noise_g=0.025):
    rng = np.random.default_rng(0)
    return lambda samples: add_tone(velocity_mm_s, 25)(rng.normal(0, noise_g, len(samples)))


def test_tonal_fault_of_a_quiet_machine_is_not_taken_for_its_first_start():
    monitor = Monitor(rpm=None)
    monitor.send_captures(22, unit=None, transform=generate_quiet_machine(0.1))
    assert monitor.send_captures(30, unit=None, transform=generate_quiet_machine(14)).condition == "unknown"


def test_noisy_sensor_that_loses_every_tone_reads_as_stopped():
    monitor = Monitor()
    monitor.send_captures(22, transform=generate_quiet_machine(2, 0.05))
    assert monitor.send_captures(1, transform=generate_quiet_machine(0, 0.03)).phase == "stopped"


def test_machine_that_was_rough_from_its_first_day_is_learned_after_its_repair():
    monitor = Monitor(rpm=None)
    monitor.send_captures(22, transform=generate_quiet_machine(33))
    monitor.close_alarms("repaired")
    assert monitor.send_captures(22, transform=generate_quiet_machine(0.3)).phase == "watching"


@pytest.mark.parametrize("outcome", ["repaired", "sensor_replaced"])
@pytest.mark.parametrize("fault", [{"transform": apply_low_pass}, {"unit": "mg"}])
@pytest.mark.parametrize("persists", [True, False])
def test_sensor_fault_is_reported_again_exactly_if_it_outlasts_its_repair(monitor, outcome, fault, persists):
    monitor.send_captures(5, **fault)
    monitor.close_alarms(outcome)
    verdict = monitor.send_captures(25, **fault if persists else {})
    assert (verdict.condition, len(monitor.machine.alarms)) == (("sensor_fault", 1) if persists else ("healthy", 0))


def test_gateway_that_resends_one_waveform_for_an_hour_is_a_sensor_fault(monitor):
    waveform = simulate_pump(0.5)
    assert monitor.send_captures(50, transform=lambda _: waveform).condition == "healthy"
    monitor.send_captures(15, transform=lambda _: waveform)
    assert monitor.list_alarms("sensor") == SENSOR_WARNING


def test_accepting_a_dead_tachometer_accepts_no_machine_fault(monitor):
    monitor.send_captures(6, rpm=0)
    monitor.close_alarms("new_state")
    monitor.send_captures(30, rpm=0, transform=add_tone(14, 25))
    assert [severity for _, severity in monitor.list_alarms()] == ["critical"]

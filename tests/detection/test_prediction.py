"""Baselines as a function of speed, with a tachometer and without."""

from dataclasses import replace

import pytest

from rotorwatch_services.store.tables import BASELINES
from tests.monitor import Monitor, add_tone, apply_gain
from tests.sensors import PUMP


def send_at_speed(monitor, capture_count, rpm, **options):
    return monitor.send_captures(capture_count, speed=rpm, rpm=rpm, **options)


@pytest.fixture
def drive():
    monitor = Monitor()
    send_at_speed(monitor, 22, 700), send_at_speed(monitor, 22, 1480)
    return monitor


@pytest.mark.parametrize("rpm", [800, 1000, 1300])
def test_speed_between_learned_ones_is_compared_from_its_first_capture(drive, rpm):
    verdict = send_at_speed(drive, 1, rpm)
    assert (verdict.phase, verdict.condition) == ("watching", "healthy") and 0 < verdict.distance < 1


@pytest.mark.parametrize("fault", [{"transform": apply_gain(4)}, {"fault": "unbalance", "size": 1}])
def test_fault_at_a_speed_between_learned_ones_is_reported_and_not_learned(drive, fault):
    assert send_at_speed(drive, 70, 1000, **fault).condition != "healthy"
    assert len(drive.list_alarms()) == 1


@pytest.mark.parametrize("rpm", [400, 2500])
def test_speed_outside_the_learned_ones_is_learned_and_raises_nothing(drive, rpm):
    assert [send_at_speed(drive, count, rpm).phase for count in (1, 21)] == ["learning", "watching"]
    assert drive.list_alarms() == []


@pytest.mark.parametrize("nominal_rpm", [None, 1480])
def test_drive_with_no_tachometer_moves_to_new_speeds_without_an_alarm(nominal_rpm):
    monitor = Monitor(rpm=nominal_rpm, bearing="6205")
    for rpm in (900, 1100, 950, 1050, 1000, 1300, 1480, 1400, 1480, 600):
        monitor.send_captures(5, speed=rpm, seconds=1)
    assert monitor.list_alarms() == []
    monitor.send_captures(5, speed=1480, seconds=1, fault="outer_race", size=0.5)
    assert len(monitor.list_alarms()) == 1


def test_speed_that_only_the_signal_shows_is_learned_and_its_limits_then_tighten():
    monitor = Monitor(simulated=replace(PUMP, seed=1), rpm=None)  # the default pump's mains hum hides its speed
    monitor.send_captures(22, speed=700)
    assert "above the learned one" in monitor.send_captures(1, speed=1480).evidence
    monitor.send_captures(55, speed=1480)
    [baseline] = BASELINES.get_all(monitor.store).values()
    assert [mode.is_frozen for mode in baseline.states[0].modes] == [True, True]
    assert monitor.send_captures(1, speed=1480, transform=apply_gain(2.5)).condition == "unknown"


def test_shaft_tone_that_rises_past_the_lower_cutoff_raises_nothing():
    monitor = Monitor(rpm=None)
    send_at_speed(monitor, 22, 360, seconds=2, transform=add_tone(8, 6))
    assert send_at_speed(monitor, 5, 720, seconds=2, transform=add_tone(14, 12)).condition == "healthy"

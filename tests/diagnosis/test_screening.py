"""A fault is never learned as healthy: not after a command, a change of configuration, or on the first day."""

import re

import pytest

from tests.monitor import Monitor, add_tone, apply_gain

SEVERE = {"fault": "outer_race", "size": 1}
# Four times louder, with no impacts and no tones: only a baseline can tell.
LOUDER = {"transform": apply_gain(4)}


@pytest.fixture
def monitor():
    learned = Monitor()
    assert learned.send_captures(22).phase == "watching"
    return learned


@pytest.mark.parametrize("fault", [SEVERE, LOUDER, {"fault": "unbalance", "size": 0.5}])
def test_repair_that_did_not_help_opens_a_new_alarm_that_says_so(monitor, fault):
    monitor.send_captures(5, **fault)
    for _ in range(2):
        monitor.close_alarms("repaired")
        assert monitor.list_alarms() == []
        assert monitor.send_captures(30, **fault).progress == 0
        [alarm] = monitor.machine.alarms
        assert alarm.evidence.startswith("The repair did not help")


@pytest.mark.parametrize("gain", [0.4, 1, 1.4])
def test_repair_that_helped_is_learned(monitor, gain):
    monitor.send_captures(5, **SEVERE)
    monitor.close_alarms("repaired")
    verdict = monitor.send_captures(22, transform=apply_gain(gain))
    assert (verdict.phase, verdict.condition, monitor.list_alarms()) == ("watching", "healthy", [])


def test_fault_that_outlasts_a_replaced_sensor_is_reported_again(monitor):
    monitor.send_captures(5, **LOUDER)
    monitor.close_alarms("sensor_replaced")
    monitor.send_captures(30, **LOUDER)
    assert monitor.list_alarms() == [("unknown", "critical")]


def test_relearn_accepts_a_change_of_gain_but_not_a_fault(monitor):
    monitor.send_command("relearn", sensors=("de",))
    assert (monitor.send_captures(22, **LOUDER).phase, monitor.list_alarms()) == ("watching", [])
    monitor.send_command("relearn", sensors=("de",))
    monitor.send_captures(22, fault="unbalance", size=0.6, **LOUDER)
    assert [condition for condition, _ in monitor.list_alarms()] == ["unbalance"]


@pytest.mark.parametrize("late_count", [2, 15])
def test_captures_from_before_a_repair_neither_alarm_nor_teach(monitor, late_count):
    monitor.send_captures(5, **LOUDER)
    monitor.now += 7200
    monitor.close_alarms("repaired")
    monitor.send_captures(late_count, delay=3600, **LOUDER)
    assert (monitor.send_captures(22).phase, monitor.list_alarms()) == ("watching", [])
    monitor.send_captures(5, **LOUDER)
    assert monitor.list_alarms() == [("unknown", "critical")]


def test_sensor_whose_clock_is_hours_slow_still_relearns():
    monitor = Monitor()
    monitor.send_captures(22, delay=6 * 3600)
    monitor.send_command("relearn", sensors=("de",))
    assert monitor.send_captures(50, delay=6 * 3600).phase == "watching"


@pytest.mark.parametrize(("learn", "outlier_count"), [(20, 2), (100, 4)])
def test_a_few_outliers_never_become_a_healthy_mode(learn, outlier_count):
    monitor = Monitor(learn)
    for _ in range(outlier_count):
        monitor.send_captures(1, **LOUDER), monitor.send_captures(3)
    monitor.send_captures(learn)
    monitor.send_captures(5, **LOUDER)
    assert monitor.list_alarms() == [("unknown", "critical")]


# Each is: the fleet fields and capture fields before, and those after.
CHANGES = {
    "unit dropped": ({}, {}, {}, {"unit": None}),
    "unit of m/s² dropped": ({}, {"unit": "m/s2"}, {}, {"unit": None}),
    "unit added": ({}, {"unit": None}, {}, {"unit": "m/s2"}),
    "rpm added to captures": ({"rpm": None}, {}, {"rpm": None}, {"rpm": 1480}),
    "rpm that is not the nameplate's added": ({"rpm": 1800}, {}, {"rpm": 1800}, {"rpm": 1480}),
    "rpm dropped from captures": ({"rpm": None}, {"rpm": 1480}, {"rpm": None}, {}),
    "nominal speed added": ({"rpm": None}, {}, {"rpm": 1480}, {}),
    "nominal speed corrected": ({"rpm": 2950}, {}, {"rpm": 1480}, {}),
    "bearing added": ({}, {}, {"bearing": "6205"}, {}),
    "bearing corrected": ({"bearing": "6203"}, {}, {"bearing": "6205"}, {}),
    "state tag added": ({}, {}, {}, {"state": "loaded"}),
    "state tag dropped": ({}, {"state": "loaded"}, {}, {}),
    "expected rate added": ({}, {}, {"rate": 12800}, {}),
    "sample rate changed": ({"rate": 12800}, {}, {"rate": 25600}, {"rate": 25600}),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("gain", [1, 4])
def test_change_of_configuration_neither_absorbs_a_fault_nor_invents_one(change, gain):
    fields_before, capture_before, fields_after, capture_after = CHANGES[change]
    monitor = Monitor(**fields_before)
    monitor.send_captures(22, **capture_before)
    monitor.fields |= fields_after
    verdict = monitor.send_captures(45, transform=apply_gain(gain), **capture_after)
    assert (verdict.condition, len(monitor.list_alarms())) == (("healthy", 0) if gain == 1 else ("unknown", 1))
    if gain == 1:
        assert verdict.phase == "watching"
        assert monitor.send_captures(4, **LOUDER, **capture_after).condition == "unknown"


def test_bearing_that_is_added_is_learned_from_normal_captures_and_then_finds_a_faint_fault(monitor):
    monitor.fields["bearing"] = "6205"
    assert monitor.send_captures(1).phase == "watching"
    monitor.send_captures(25)
    monitor.send_captures(8, fault="outer_race", size=0.2)
    assert monitor.list_alarms() == [("outer_race", "warning")]


@pytest.mark.parametrize(("velocity_mm_s", "alarms"), [(10, []), (18, ["warning"]), (33, ["critical"])])
def test_default_velocity_limits_apply_from_the_first_day(velocity_mm_s, alarms):
    monitor = Monitor(rpm=None)
    monitor.send_captures(30, transform=add_tone(velocity_mm_s, 25))
    assert monitor.list_alarms() == [("overall_level", severity) for severity in alarms]


def test_periodic_impacts_on_the_first_day_alarm_with_no_speed_and_no_bearing():
    monitor = Monitor(rpm=None)
    verdict = monitor.send_captures(30, **SEVERE)
    assert (monitor.list_alarms(), verdict.progress) == ([("unknown", "warning")], 0)
    harmonic = float(re.search(r"near ([\d.]+) Hz", verdict.evidence)[1]) / (3.585 * 1480 / 60)
    assert harmonic == pytest.approx(max(round(harmonic), 1), rel=0.04)


@pytest.mark.parametrize(("outcome", "condition"), [("false_alarm", "unknown"), ("new_state", "healthy")])
def test_only_new_state_makes_first_day_impacts_normal(outcome, condition):
    monitor = Monitor(rpm=None)
    monitor.send_captures(5, **SEVERE)
    monitor.close_alarms(outcome)
    verdict = monitor.send_captures(25, **SEVERE)
    assert (verdict.phase, verdict.condition, monitor.list_alarms()) == ("watching", condition, [])


def test_impacts_that_begin_during_learning_are_not_learned():
    monitor = Monitor(learn=40, rpm=None)
    monitor.send_captures(15)
    monitor.send_captures(40, fault="outer_race", size=0.7)
    assert monitor.verdict.condition == "unknown"


def test_critical_fault_is_not_learned_at_a_new_speed(monitor):
    monitor.send_captures(5, rpm=1480, **LOUDER)
    monitor.close_alarms("false_alarm")
    verdict = monitor.send_captures(70, speed=1000, rpm=1000, **LOUDER)
    assert (verdict.phase, verdict.progress) == ("learning", 0) or verdict.condition == "unknown"


@pytest.mark.parametrize("delay", [1.7e9, -3e9])
def test_one_stray_capture_time_does_not_end_learning_early(delay):
    monitor = Monitor(learn=None)
    for index in range(110):
        monitor.now -= 59
        monitor.send_captures(1, seconds=0.1, delay=delay if index == 50 else 0)
    assert monitor.verdict.phase == "learning"


@pytest.mark.parametrize("stated", [{"speed": 1400, "rpm": 1400}, {"rpm": 1480, "state": "other"}])
@pytest.mark.parametrize("is_repaired", [False, True])
def test_tonal_fault_is_not_learned_at_a_nearby_speed_or_under_a_new_tag(stated, is_repaired):
    monitor = Monitor()
    monitor.send_captures(22, rpm=1480, state="usual")
    if is_repaired:
        monitor.send_captures(5, rpm=1480, state="usual", **SEVERE)
        monitor.close_alarms("repaired")
    verdict = monitor.send_captures(70, transform=add_tone(15, 33), **{"state": "usual"} | stated)
    assert verdict.condition != "healthy" and len(monitor.list_alarms()) == 1


def test_new_state_accepts_the_present_running_but_not_a_fault_that_follows(monitor):
    monitor.send_captures(5, transform=apply_gain(2.5))
    monitor.close_alarms("new_state")
    assert monitor.send_captures(8, transform=apply_gain(2.5)).condition == "healthy"
    monitor.send_captures(70, transform=add_tone(33, 25))
    assert [severity for _, severity in monitor.list_alarms()] == ["critical"]


def test_new_state_lifts_the_default_velocity_limit_only_as_far_as_was_accepted():
    monitor = Monitor(rpm=None)
    monitor.send_captures(5, transform=add_tone(20, 25))
    monitor.close_alarms("new_state")
    assert monitor.send_captures(25, transform=add_tone(20, 25)).condition == "healthy"
    assert monitor.send_captures(1, transform=add_tone(30, 25)).zone == "D"


def test_tone_that_begins_during_learning_is_not_learned():
    monitor = Monitor(learn=40, rpm=None)
    monitor.send_captures(15)
    assert monitor.send_captures(130, transform=add_tone(14, 25)).condition == "unknown"


def test_backlog_from_before_a_repair_is_ignored_however_long(monitor):
    monitor.send_captures(5, **LOUDER)
    monitor.now += 86400
    monitor.close_alarms("repaired")
    for index in range(60):
        monitor.now -= 59
        monitor.send_captures(1, delay=80000 - 600 * index, **LOUDER)
    assert (monitor.send_captures(22).phase, monitor.list_alarms()) == ("watching", [])


def test_new_state_learns_the_reported_mode_when_it_returns(monitor):
    monitor.send_captures(5, **LOUDER), monitor.send_captures(3)
    monitor.close_alarms("new_state")
    monitor.send_captures(8)
    assert (monitor.send_captures(25, **LOUDER).condition, monitor.list_alarms()) == ("healthy", [])

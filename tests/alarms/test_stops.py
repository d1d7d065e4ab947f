import pytest

from tests.alarms.harness import DAY, HOUR, STOPPED, MachineHarness, create_harness


def send_stop(harness, days):
    harness.send_verdicts(int(24 * days), HOUR, **STOPPED)


def test_stop_of_over_a_week_is_a_sensor_warning():
    harness = create_harness(interval=HOUR)
    send_stop(harness, 7)
    assert harness.status == "stopped"
    send_stop(harness, 0.25)
    assert harness.events == [("opened", "sensor")]
    assert "read as stopped for 7.2 days" in harness.machine.alarms[0].latest


def test_stop_must_last_twice_as_long_as_any_earlier_one():
    harness = create_harness(interval=HOUR)
    send_stop(harness, 6)
    harness.send_verdicts(5, HOUR)
    send_stop(harness, 11.5)
    assert harness.events == []
    send_stop(harness, 1)
    assert harness.events == [("opened", "sensor")]


def test_standby_machine_may_stop_for_any_time():
    harness = MachineHarness(is_standby=True)
    send_stop(harness, 30)
    assert (harness.events, harness.status) == ([], "stopped")


def test_weak_axis_beside_a_running_one_is_not_a_long_stop():
    harness = MachineHarness()
    for hour in range(10 * 24):
        harness.send_verdict(hour * HOUR, "de.x")
        harness.send_verdict(hour * HOUR, "de.z", **STOPPED)
    assert harness.events == []


def test_clock_jump_is_not_a_long_stop():
    harness = create_harness(clock_offset=-400 * DAY, **STOPPED)
    harness.send_verdicts(20, **STOPPED)
    assert harness.events == []


@pytest.mark.parametrize(("outcome", "expected"), [("false_alarm", "dismissed"), ("sensor_replaced", "sensor_fault")])
def test_stop_that_continues_after_its_alarm_is_closed_stays_visible(outcome, expected):
    harness = create_harness(interval=HOUR)
    send_stop(harness, 8)
    harness.close_alarm(outcome)
    send_stop(harness, 8)
    assert harness.status == expected

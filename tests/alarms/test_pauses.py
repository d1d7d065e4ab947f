import random

import pytest

from tests.alarms.harness import (
    DAY,
    HOUR,
    MIN_TIMEOUT,
    MINUTE,
    MachineHarness,
    create_harness,
)


def run_shifts(harness, days, interval=10 * MINUTE, hours=8):
    """Send a shift on each of `days`, with up to 20 minutes of jitter at each end of a pause."""
    rng = random.Random(0)
    for day in days:
        start_jitter, end_jitter = (rng.randrange(20 * MINUTE) if hours < 24 else 0 for _ in range(2))
        for offset in range(start_jitter, hours * HOUR - end_jitter, interval):
            harness.send_verdict(day * DAY + offset)
    harness.reload_state()


def list_weekdays(start, end):
    return [day for day in range(start, end) if day % 7 < 5]


@pytest.mark.parametrize("interval", [MINUTE, 10 * MINUTE, HOUR])
def test_nightly_pause_is_learned_and_a_failure_during_the_shift_is_reported_promptly(interval):
    harness = MachineHarness()
    run_shifts(harness, range(3), interval)
    harness.events.clear()
    run_shifts(harness, range(3, 12), interval)
    harness.advance_to(11 * DAY + 20 * HOUR)
    assert (harness.events, harness.status) == ([], "stopped")
    run_shifts(harness, [12], interval, hours=4)
    assert harness.status == "ok"
    harness.advance_to(harness.now + max(MIN_TIMEOUT, 5 * interval))
    assert harness.events == [("opened", "silence")]


def test_sensor_that_does_not_resume_after_its_pause_is_reported():
    harness = MachineHarness()
    run_shifts(harness, range(5))
    harness.events.clear()
    harness.advance_to(5 * DAY + 2 * HOUR)
    assert harness.events == [("opened", "silence")]


@pytest.mark.parametrize(("hours", "learning_days"), [(8, 8), (24, 15)])
def test_weekend_is_learned_but_does_not_excuse_a_weekday(hours, learning_days):
    harness = MachineHarness()
    run_shifts(harness, list_weekdays(0, learning_days), hours=hours)
    harness.events.clear()
    run_shifts(harness, list_weekdays(learning_days, 44), hours=hours)
    assert [event for event in harness.events if event[0] == "opened"] == []
    harness.advance_to(44 * DAY + 3 * HOUR)
    assert harness.events == [("opened", "silence")]


def test_single_outage_does_not_become_a_pause():
    harness = create_harness(600)
    failure_time = harness.now
    harness.advance_to(failure_time + 10 * HOUR)
    harness.send_verdicts(14 * 60)
    harness.advance_to(failure_time + DAY + MIN_TIMEOUT)
    assert harness.events == [("opened", "silence"), ("closed", "silence"), ("opened", "silence")]

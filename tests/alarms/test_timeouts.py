import itertools

import pytest

from tests.alarms.harness import (
    DAY,
    HOUR,
    MIN_TIMEOUT,
    MINUTE,
    MachineHarness,
)


def send_at_times(times):
    harness = MachineHarness()
    for time in times:
        harness.send_verdict(time)
    return harness


@pytest.mark.parametrize(
    ("capture_count", "spacing", "interval"), [(5, 1, 2 * HOUR), (3, 10, DAY), (50, 1, HOUR), (3, HOUR, DAY)]
)
def test_bursting_sensor_times_out_only_after_its_last_burst(capture_count, spacing, interval):
    harness = send_at_times(
        burst + index * spacing for burst in range(0, 3 * DAY, interval) for index in range(capture_count)
    )
    assert harness.events == []
    harness.advance_to(3 * DAY + 3 * interval)
    assert harness.events == [("opened", "silence")]


@pytest.mark.parametrize(
    ("capture_count", "spacing", "interval"), [(60, 10, HOUR), (50, MINUTE, 6 * HOUR), (48, 10 * MINUTE, DAY)]
)
def test_only_the_first_gap_of_a_new_sensor_is_reported(capture_count, spacing, interval):
    harness = send_at_times(
        burst + index * spacing for burst in range(0, 3 * DAY, interval) for index in range(capture_count)
    )
    assert harness.events == [("opened", "silence"), ("closed", "silence")]


def test_daily_upload_does_not_time_out():
    harness = MachineHarness()
    for day, index in itertools.product(range(1, 5), range(144)):
        harness.send_verdict(day * DAY + index, captured=(day - 1) * DAY + 600 * index)
    assert harness.events == []


@pytest.mark.parametrize(("active_seconds", "timeout"), [(MINUTE, 26 * HOUR), (2 * MINUTE, MIN_TIMEOUT)])
def test_timeout_is_short_once_a_stream_is_longer_than_a_burst(active_seconds, timeout):
    harness = send_at_times(range(0, active_seconds + 1, 10))
    harness.advance_to(active_seconds + timeout - 1)
    assert harness.events == []
    harness.advance_to(active_seconds + timeout)
    assert harness.events == [("opened", "silence")]


def test_nightly_pause_closed_as_a_false_alarm_is_not_reported_again():
    shift = range(0, 8 * HOUR, MINUTE)
    harness = send_at_times(shift)
    harness.advance_to(16 * HOUR)
    harness.close_alarm("false_alarm")
    for day, time in itertools.product(range(1, 8), shift):
        harness.send_verdict(day * DAY + time)
    assert harness.events == [("opened", "silence"), ("closed", "silence")]


def test_silence_evidence_omits_a_recovered_sensor():
    harness = MachineHarness()
    for time, sensor in itertools.product(range(0, 2 * HOUR, MINUTE), ("de", "nde")):
        harness.send_verdict(time, sensor)
    harness.send_verdict(3 * HOUR, "de")
    [alarm] = harness.machine.alarms
    assert alarm.evidence == alarm.latest
    assert alarm.evidence.startswith("No capture from nde since")

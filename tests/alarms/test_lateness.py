import pytest

from tests.alarms.harness import DAY, HOUR, MINUTE, SEVERE, START, MachineHarness, create_harness


def send_interleaved(harness, live_fields, late_fields, late_count):
    for index in range(20):
        harness.send_verdicts(1, **live_fields)
        for offset in range(late_count):
            harness.send_verdict(harness.now, captured=-DAY + MINUTE * (index * late_count + offset), **late_fields)


@pytest.mark.parametrize("late_count", [3, 50])
def test_late_healthy_captures_do_not_dilute_live_severe_ones(late_count):
    harness = create_harness()
    send_interleaved(harness, SEVERE, {}, late_count)
    assert (harness.status, harness.machine.sensors["de"].last.condition) == ("critical", "outer_race")
    assert not harness.machine.alarms[0].has_ceased


def test_late_severe_captures_do_not_override_live_healthy_ones():
    harness = create_harness()
    send_interleaved(harness, {}, SEVERE, 3)
    assert (harness.events, harness.status) == ([], "ok")


@pytest.mark.parametrize("clock_offset", [-START, -365 * DAY, -HOUR, 5 * HOUR, 3650 * DAY])
@pytest.mark.parametrize("interval", [0.01, 10, HOUR])
def test_fault_after_a_clock_step_opens_an_alarm(clock_offset, interval):
    harness = create_harness(interval=interval)
    harness.send_verdicts(8, interval, clock_offset, **SEVERE)
    assert harness.status == "critical"


@pytest.mark.parametrize("clock_offset", [5 * HOUR, 3650 * DAY])
def test_capture_from_the_future_does_not_make_the_next_ones_late(clock_offset):
    harness = create_harness(clock_offset=clock_offset)
    harness.send_verdicts(3, **SEVERE)
    assert harness.status == "critical"


def test_clock_set_back_into_a_closed_alarm_becomes_the_live_clock():
    harness = create_harness(100, **SEVERE)
    harness.close_alarm("false_alarm")
    harness.send_verdicts(12)
    harness.send_verdicts(9, clock_offset=-HOUR, **SEVERE)
    assert (harness.status, harness.machine.sensors["de"].last.condition) == ("critical", "outer_race")


@pytest.mark.parametrize("order", [1, -1], ids=["oldest first", "newest first"])
def test_backfill_votes(order):
    harness = MachineHarness()
    for index in range(120)[::order]:
        harness.send_verdict(0, captured=(index - 120) * DAY, **SEVERE if 50 <= index < 70 else {})
    assert harness.events == [("opened", "machine")]
    assert START - 70 * DAY <= harness.machine.alarms[0].opened_time < START - 50 * DAY


def test_backfill_after_a_live_capture_escalates():
    harness = create_harness(1)
    for index in range(30):
        fields = SEVERE if index > 20 else SEVERE | {"severity": "warning"}
        harness.send_verdict(MINUTE, captured=(index - 120) * DAY, **fields)
    assert harness.events == [("opened", "machine"), ("escalated", "machine")]


@pytest.mark.parametrize("outcome", ["repaired", "false_alarm"])
def test_repeated_captures_reopen_nothing(outcome):
    harness = create_harness(**SEVERE)
    harness.close_alarm(outcome)
    fault_minutes = 40 if outcome == "false_alarm" else 20
    harness.send_verdicts(fault_minutes - 20, **SEVERE)
    harness.send_verdicts(600)
    for _ in range(3):
        repeat_time = harness.now + HOUR
        for minute in range(1, 600):
            harness.send_verdict(repeat_time, captured=minute * MINUTE, **SEVERE if minute <= fault_minutes else {})
    assert [step for step, kind in harness.events if kind == "machine"] == ["opened", "closed"]


@pytest.mark.parametrize(("clock_offset", "backlog_time"), [(3 * HOUR, 2 * HOUR), (700 * DAY, 699 * DAY), (0, -START)])
def test_backlog_does_not_dilute_live_votes_whatever_the_clock(clock_offset, backlog_time):
    harness = create_harness(clock_offset=clock_offset)
    for index in range(6):
        harness.send_verdicts(1, clock_offset=clock_offset, **SEVERE)
        for offset in range(3):
            harness.send_verdict(harness.now, captured=backlog_time + 3 * index + offset)
    assert harness.status == "critical"

import pytest

from rotorwatch.alarms.commands import list_affected_sensors
from tests.alarms.harness import DAY, HOUR, MINUTE, SEVERE, START, MachineHarness, create_harness


@pytest.mark.parametrize("outcome", ["false_alarm", "new_state"])
def test_dismissing_a_sensor_alarm_neither_dismisses_nor_learns_the_machine_fault(outcome):
    fields = SEVERE | {"sensor_warning": "Clipped."}
    harness = create_harness(**fields | {"severity": "warning"})
    assert list_affected_sensors(harness.machine, harness.machine.alarms[1], outcome) == ()
    harness.close_alarm(outcome, index=1)
    harness.send_verdicts(3, **fields)
    assert harness.events[2:] == [("closed", "sensor"), ("escalated", "machine")]


def test_closing_an_earlier_alarm_does_not_dismiss_the_current_condition():
    harness = create_harness(condition="unbalance", severity="warning")
    harness.send_verdicts(20, **SEVERE)
    harness.close_alarm("false_alarm")
    assert harness.machine.sensors["de"].dismissed is None


@pytest.mark.parametrize("next_window", [None, (START + DAY, START + 2 * DAY)])
def test_captures_from_a_past_maintenance_window_do_not_vote(next_window):
    harness = create_harness()
    window_start = harness.now
    harness.send_command("maintain", window=(START + window_start, START + 9 * HOUR))
    harness.advance_to(HOUR)
    harness.send_command("maintain", window=next_window)
    for index in range(1, 21):
        harness.send_verdict(HOUR + index, captured=window_start + index * MINUTE, **SEVERE)
    assert (harness.machine.alarms, harness.status) == ([], "abnormal")
    harness.send_verdicts(3, **SEVERE)
    assert harness.status == "critical"


def test_captures_from_before_a_maintenance_window_vote_when_they_arrive_in_it():
    harness = MachineHarness()
    harness.send_command("maintain", window=(START, START + DAY))
    harness.send_verdicts(3, clock_offset=-HOUR, **SEVERE)
    assert harness.status == "critical"

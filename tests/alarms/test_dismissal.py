import pytest

from tests.alarms.harness import SEVERE, create_harness


def create_dismissed_harness(outcome="false_alarm"):
    harness = create_harness(**SEVERE)
    harness.close_alarm(outcome)
    return harness


@pytest.mark.parametrize("outcome", ["false_alarm", "new_state"])
@pytest.mark.parametrize("growth", [{"rms": 0.29}, {"velocity": 4.3}, {"distance": 7.2}, {"zone": "C"}])
def test_dismissed_critical_fault_reopens_on_sustained_growth(outcome, growth):
    harness = create_dismissed_harness(outcome)
    harness.send_verdicts(50, **SEVERE | {"rms": 0.27, "velocity": 4.1, "distance": 6.9})
    harness.send_verdicts(2, **SEVERE | growth)
    assert (harness.machine.alarms, harness.status) == ([], "dismissed")
    harness.send_verdicts(1, **SEVERE | growth)
    assert harness.status == "critical"
    harness.close_alarm(outcome)
    harness.send_verdicts(20, **SEVERE | growth)
    assert harness.status == "dismissed"


def test_spike_before_the_dismissal_does_not_raise_the_reference():
    harness = create_harness(**SEVERE)
    harness.send_verdicts(1, rms=9.0, **SEVERE)
    harness.close_alarm("false_alarm")
    harness.send_verdicts(3, rms=0.3, **SEVERE)
    assert harness.status == "critical"


def test_dismissal_ends_when_the_condition_clears():
    harness = create_dismissed_harness()
    harness.send_verdicts(12)
    assert harness.status == "ok"
    harness.send_verdicts(3, **SEVERE)
    assert harness.status == "critical"


def test_dismissal_without_stored_levels_adopts_the_next_ones():
    harness = create_dismissed_harness()
    harness.machine.sensors["de"].dismissed_levels = None
    harness.send_verdicts(5, **SEVERE)
    assert harness.status == "dismissed"
    harness.send_verdicts(3, rms=0.3, **SEVERE)
    assert harness.status == "critical"

import pytest

from tests.alarms.harness import DAY, HOUR, INVALID, SEVERE, START, STOPPED, create_harness


@pytest.mark.parametrize("fields", [INVALID, {"sensor_warning": "The rate changed."}])
def test_dismissed_sensor_fault_is_not_ok_until_it_clears(fields):
    harness = create_harness(**fields)
    harness.close_alarm("false_alarm")
    harness.send_verdicts(50, **fields)
    assert (harness.machine.alarms, harness.status) == ([], "dismissed")
    harness.send_verdicts(12)
    assert harness.status == "ok"


def test_dismissed_silence_is_not_ok_until_the_next_capture():
    harness = create_harness()
    harness.advance_to(DAY)
    harness.close_alarm("false_alarm")
    harness.advance_to(30 * DAY)
    assert harness.status == "dismissed"
    harness.send_verdicts(1)
    assert harness.status == "ok"


@pytest.mark.parametrize(
    ("fields", "expected"),
    [(INVALID, "sensor_fault"), (SEVERE, "abnormal"), ({"phase": "learning"}, "learning"), (STOPPED, "ok"), ({}, "ok")],
)
def test_healthy_sensor_does_not_hide_the_latest_verdict_of_another(fields, expected):
    harness = create_harness()
    harness.send_verdicts(1, sensor="nde", **fields)
    assert (harness.machine.alarms, harness.status) == ([], expected)


def test_confirmed_condition_without_an_open_alarm_is_abnormal():
    harness = create_harness(**SEVERE)
    harness.send_verdicts(1)
    harness.machine.alarms.clear()
    assert harness.status == "abnormal"


def test_fault_that_persists_through_maintenance_is_never_ok():
    harness = create_harness()
    harness.send_command("maintain", window=(START + harness.now, START + harness.now + HOUR))
    statuses = []
    for _ in range(70):
        harness.send_verdicts(1, **SEVERE)
        statuses.append(harness.status)
    assert list(dict.fromkeys(statuses)) == ["maintenance", "abnormal", "critical"]

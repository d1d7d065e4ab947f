import itertools

import pytest

from tests.alarms.harness import (
    INVALID,
    MINUTE,
    SEVERE,
    START,
    STOPPED,
    MachineHarness,
    create_harness,
)


def send_faults(harness, minutes, sensors=("de", "nde"), condition="outer_race", severity="warning"):
    for minute, sensor in itertools.product(minutes, sensors):
        harness.send_verdict(minute * MINUTE, sensor, condition, severity, evidence=f"{sensor} {minute}")
    return harness.machine.alarms[0]


def test_evidence_follows_each_capture_but_changes_hourly_for_notifications_and_adds_no_event():
    harness = MachineHarness()
    send_faults(harness, range(3))
    evidence_texts = {send_faults(harness, [minute]).evidence for minute in range(3, 200)}
    [alarm] = harness.machine.alarms
    assert evidence_texts == {"de 2", "de 62", "de 122", "de 182"}
    assert (alarm.latest, alarm.last_seen) == ("de 199", START + harness.now)
    assert (harness.events, len(alarm.events)) == ([("opened", "machine")], 1)


def test_evidence_keeps_the_time_of_the_last_capture_that_showed_the_condition():
    harness = MachineHarness()
    send_faults(harness, range(10))
    alarm = send_faults(harness, [10], condition="unknown")
    send_faults(harness, [11], condition="unbalance")
    send_faults(harness, [12], condition="sensor_fault")
    harness.send_verdict(13 * MINUTE, evidence="healthy")
    harness.send_verdict(14 * MINUTE, evidence="stopped", **STOPPED)
    assert (alarm.condition, alarm.latest, alarm.last_seen) == ("outer_race", "de 10", START + 10 * MINUTE)


def test_evidence_comes_from_the_sensor_that_escalated_or_that_remains():
    harness = MachineHarness()
    send_faults(harness, range(5))
    alarm = send_faults(harness, range(5, 10), ["nde"], severity="critical")
    assert (alarm.sensor, alarm.evidence, alarm.latest) == ("nde", "nde 7", "nde 9")
    send_faults(harness, range(10, 1501, 10), ["de"])
    assert (alarm.sensor, alarm.evidence, alarm.latest) == ("de", "de 1450", "de 1500")


def test_alarm_is_marked_as_ceased_only_while_no_sensor_confirms_it():
    harness = MachineHarness()
    send_faults(harness, range(5))
    for minute in range(5, 20):
        harness.send_verdict(minute * MINUTE)
        assert not send_faults(harness, [minute], ["nde"]).has_ceased
    assert send_faults(harness, range(20, 32), condition="healthy", severity="ok").has_ceased
    assert not send_faults(harness, range(32, 35), ["de"]).has_ceased


@pytest.mark.parametrize("fields", [STOPPED, INVALID, {"phase": "learning"}])
def test_captures_that_were_not_compared_do_not_mark_an_alarm_as_ceased(fields):
    harness = create_harness(**SEVERE)
    harness.send_verdicts(20, **fields)
    assert not harness.machine.alarms[0].has_ceased


def test_sensor_warning_opens_a_sensor_alarm_beside_the_machine_alarm():
    harness = create_harness(sensor_warning="The tachometer reads 0.", **SEVERE)
    assert harness.events == [("opened", "machine"), ("opened", "sensor")]
    assert (harness.status, harness.machine.alarms[1].latest) == ("critical", "The tachometer reads 0.")


def test_isolated_sensor_warning_opens_nothing_and_leaves_no_state():
    harness = create_harness(1, sensor_warning="Clipped.")
    harness.send_verdicts(12)
    assert (harness.events, harness.machine.sensors["de"].warning_window) == ([], None)


def test_ignored_verdicts_prevent_a_timeout_but_neither_vote_nor_replace_the_latest_state():
    harness = create_harness(100)
    harness.send_verdicts(60, is_ignored=True, **SEVERE)
    assert (harness.events, harness.status) == ([], "ok")


def test_sensor_with_only_ignored_verdicts_is_not_ok():
    assert create_harness(is_ignored=True).status == "learning"

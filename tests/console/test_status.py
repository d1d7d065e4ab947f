"""Statuses, capture times and alarm ids, from the voting stage to the API, the pages and the commands."""

import time

import pytest
from msgspec.structs import replace

from rotorwatch import io
from rotorwatch.captures import make_capture
from rotorwatch.records import format_time
from rotorwatch_services import metrics
from tests.console.harness import make_verdict, serve_console
from tests.console.test_cli import run_cli
from tests.console.test_gauges import scrape_metrics

DAY = 86400


def make_backfill(machine, capture_times, *args, **fields):
    verdicts = [make_verdict(machine, *args, **fields) for _ in capture_times]
    return [
        replace(verdict, origin=replace(verdict.origin, time=capture_time))
        for verdict, capture_time in zip(verdicts, capture_times, strict=True)
    ]


def test_backfilled_alarm_shows_capture_times_and_that_its_evidence_ceased(console):
    days = [int(time.time()) - age * DAY for age in range(120, 0, -1)]
    console.process_records(make_backfill("fan", days[:72], "gear", "critical"))
    assert not console.get_json("/v1/alarms")[0]["ceased"]
    console.process_records(make_backfill("fan", days[72:]))
    [alarm] = console.get_json("/v1/alarms")
    assert (alarm["since"], alarm["last_seen"], alarm["ceased"]) == (format_time(days[2]), format_time(days[71]), True)
    assert console.get_json("/v1/history")["events"][0]["time"] == alarm["since"]
    assert console.get_json("/v1/machine", name="fan")["captured"] == format_time(days[-1])
    assert scrape_metrics(console)[metrics.ALARM.name][0].value == days[2]
    assert "The evidence has ceased" in console.get("/machine", name="fan").text
    assert "Ceased, last seen" in console.get("/").text
    assert "Ceased." in run_cli(console, "alarms")
    assert "(ceased)" in run_cli(console, "machine", "list")


@pytest.mark.parametrize("clock_start", [0, 4e9])
def test_implausible_clock_is_shown_as_arrival_time(console, clock_start):
    verdicts = make_backfill("fan", [clock_start + index for index in range(3)], "gear", "critical")
    console.process_records(verdicts)
    [alarm] = console.get_json("/v1/alarms")
    assert alarm["since"] == alarm["last_seen"] == format_time(verdicts[-1].origin.arrived)


def test_alarm_id_is_not_reused_by_a_repeated_capture(console):
    verdicts, alarm_ids = [make_verdict("fan", "gear", "critical") for _ in range(3)], set()
    for _ in range(3):
        console.process_records(verdicts)
        alarm_ids.add(console.get_json("/v1/alarms")[0]["id"])
        console.post("/v1/machine/retire", machine="fan")
    assert len(alarm_ids) == 3


def test_dismissed_fault_is_shown_in_the_api_the_pages_and_the_commands(console):
    console.post(f"/v1/alarms/{console.open_alarm('fan')}/close", outcome="false_alarm")
    [machine] = console.get_json("/v1/machines", status="dismissed", q="outer race")["machines"]
    assert (machine["name"], machine["dismissed"]) == ("fan", ["outer_race"])
    assert "was closed, but persists" in console.get("/").text
    assert "Dismissed: Outer race fault." in console.get("/machine", name="fan").text
    assert "dismissed: outer_race" in run_cli(console, "machine", "list")


def test_machine_is_not_ok_until_every_configured_sensor_has_sent(console):
    console.send_verdicts("pump")
    assert console.get_json("/v1/machine", name="pump")["status"] == "no_data"
    console.send_verdicts("pump", sensor="nde.x")
    assert console.get_json("/v1/machine", name="pump")["status"] == "ok"


def test_long_stop_is_reported_unless_the_fleet_file_says_standby():
    with serve_console([{"name": "spare", "standby": True}]) as console:
        days = [time.time() - age * DAY for age in range(12, 0, -1)]
        for name in ("fan", "spare"):
            console.process_records(make_backfill(name, days, phase="stopped"))
        assert [(alarm["machine"], alarm["kind"]) for alarm in console.get_json("/v1/alarms")] == [("fan", "sensor")]


def test_estimated_speed_is_shown_with_its_uncertainty(console):
    console.send_verdicts("fan", estimated_rpm=1234.4, rpm_uncertainty=2.5)
    [sensor] = console.get_json("/v1/machine", name="fan")["sensors"]
    assert (sensor["estimated_rpm"], sensor["rpm_uncertainty"]) == (1234.4, 2.5)
    assert "Estimated speed 1,234 ± 2.5 rpm" in console.get("/machine", name="fan").text


def load_capture(row):
    channel = io.load_channel(row)
    return make_capture(
        row.machine, row.sensor, row.time, channel.rate, channel.samples, channel.unit, rpm=row.rpm, bearing=row.bearing
    )


def test_ims_alarm_dismissed_at_capture_704_reopens_before_the_failure(data):
    with serve_console(learn=100) as console:
        captures = [load_capture(row) for row in io.read_manifest(data / "ims" / "manifest.csv")]
        console.process_records(captures[:705])
        [alarm] = console.get_json("/v1/alarms")
        assert alarm["severity"] == "critical"
        console.post(f"/v1/alarms/{alarm['id']}/close", outcome="false_alarm")
        statuses = []
        for start in range(705, len(captures), 5):
            console.process_records(captures[start : start + 5])
            statuses.append(console.get_json("/v1/machine", name="ims-2")["status"])
        assert list(dict.fromkeys(statuses)) == ["dismissed", "critical"]

import csv
import io
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from rotorwatch.records import format_time
from rotorwatch_services.partitions import get_partition
from tests.console.harness import SPECIAL_CHARACTER_NAMES

READ_PATHS = ["/", "/machine?name=pump", "/history", "/metrics", "/v1/alarms", "/v1/alarms/1", "/v1/machines"]
READ_PATHS += ["/v1/machine?name=pump", "/v1/history", "/v1/history.csv", "/v1/machine/trend?name=pump&sensor=de"]


def get_statuses(console, **query):
    return {row["name"]: row["status"] for row in console.get_json("/v1/machines", **query)["machines"]}


def get_events(console, **query):
    return [(entry["event"], entry["by"]) for entry in console.get_json("/v1/history", **query)["events"]][::-1]


def test_open_alarms_are_sorted_by_urgency(console):
    assert console.get_json("/v1/alarms") == []
    console.open_alarm("fan", "unbalance", "warning")
    alarm_id = console.open_alarm("pump")
    first, second = console.get_json("/v1/alarms")
    expected = {"id": alarm_id, "machine": "pump", "condition": "outer_race", "severity": "critical", "sensor": "de"}
    assert first.items() >= (expected | {"site": "north", "team": "water"}).items()
    assert (second["machine"], second["severity"]) == ("fan", "warning")


def test_machines_of_every_status_are_sorted_by_urgency(console):
    console.open_silence_alarm("silent")
    console.send_verdicts("a healthy fan")
    console.send_verdicts("idle", phase="stopped")
    console.send_verdicts("new", phase="learning", progress=0.4)
    console.send_verdicts("serviced", phase="stopped")
    console.post("/v1/machine/maintain", machine="serviced", hours=1)
    console.open_alarm("fan", "unbalance", "warning")
    console.open_alarm("pump")
    assert list(get_statuses(console).items()) == [
        *[("pump", "critical"), ("fan", "warning"), ("silent", "sensor_fault"), ("spare", "no_data")],
        *[("new", "learning"), ("serviced", "maintenance"), ("idle", "stopped"), ("a healthy fan", "ok")],
    ]


def test_search_matches_all_words_and_pagination_returns_each_machine_once(console):
    console.open_alarm("pump")
    for number in range(7):
        console.send_verdicts(f"Fan {number}")
    assert list(get_statuses(console, q="OUTER race north")) == list(get_statuses(console, team="water")) == ["pump"]
    assert get_statuses(console, q="fan north") == {}
    assert list(get_statuses(console, status="no_data")) == ["spare"]
    pages = [console.get_json("/v1/machines", q="fan", offset=offset, limit=3) for offset in (0, 3, 6)]
    assert [row["name"] for page in pages for row in page["machines"]] == [f"Fan {number}" for number in range(7)]
    assert pages[0]["total"] == pages[0]["counts"]["ok"] == 7


def test_machine_view_includes_votes_and_configured_sensors_without_captures(console):
    console.send_verdicts("pump", "inner_race", "warning", count=2, review=True, velocity=2.5)
    machine = console.get_json("/v1/machine", name="pump")
    active_sensor, sensor_without_data = machine["sensors"]
    assert (machine["review"], machine["velocity"], active_sensor["votes"]["inner_race"]) == (True, 2.5, 2)
    assert (sensor_without_data["name"], sensor_without_data["phase"]) == ("nde", "no_data")
    assert [point["velocity"] for point in console.get_json("/v1/machine/trend", name="pump", sensor="de")] == [
        2.5,
        2.5,
    ]


def test_configured_sensor_that_sends_axes_is_not_reported_as_no_data(console):
    console.send_verdicts("pump", sensor="de.x")
    assert [sensor["name"] for sensor in console.get_json("/v1/machine", name="pump")["sensors"]] == ["nde", "de.x"]


def test_sensor_fault_has_no_anomaly_distance(console):
    console.send_verdicts("pump", "sensor_fault", "warning")
    machine = console.get_json("/v1/machine", name="pump")
    assert (machine["distance"], machine["sensors"][0]["distance"]) == (None, None)


def test_only_machines_of_a_stalled_partition_are_marked_behind(console):
    names = [f"fan {number}" for number in range(12)]
    for name in names:
        console.send_verdicts(name)
    stall_time = time.time() - 600
    console.send_ticks(4, {0: stall_time + 9999, 1: stall_time, 2: stall_time + 9999, 3: stall_time + 9999})
    rows = console.get_json("/v1/machines", q="fan")["machines"]
    lagging_names = [name for name in sorted(names) if get_partition(name, 4) == 1]
    assert [row["behind_since"] for row in rows] == [format_time(stall_time)] * len(lagging_names) + [None] * (
        12 - len(lagging_names)
    )
    assert (
        list(get_statuses(console, q="fan behind"))
        == [row["name"] for row in rows[: len(lagging_names)]]
        == lagging_names
        != []
    )
    assert console.get("/v1/alarms").getheader("Rotorwatch-Behind-Since") == format_time(stall_time)


def test_partition_without_any_tick_is_behind(console):
    start = time.time() - 600
    for offset_s in range(0, 900, 15):
        console.send_ticks(2, {0: start + offset_s})
    assert console.get("/v1/alarms").getheader("Rotorwatch-Behind-Since") == format_time(start)


def test_clocks_restored_from_a_cluster_with_more_partitions_are_ignored(console):
    console.send_ticks(4, dict.fromkeys(range(4), time.time() - 600))
    console.send_ticks(1, {0: time.time() + 600})
    assert console.get("/v1/alarms").getheader("Rotorwatch-Behind-Since") is None


def test_history_records_each_command_with_its_user(console):
    alarm_id = console.open_alarm("pump", severity="warning")
    assert console.post(f"/v1/alarms/{alarm_id}/acknowledge", by="ana", note="on my way").status == 200
    assert console.get_json("/v1/alarms")[0]["acknowledged_by"] == "ana"
    console.post("/v1/machine/maintain", machine="pump", hours=2, by="bo")
    assert console.post(f"/v1/alarms/{alarm_id}/close", by="bo", outcome="repaired").status == 200
    console.post("/v1/machine/resume", machine="pump", by="bo")
    assert (console.get_json("/v1/alarms"), get_statuses(console)["pump"]) == ([], "learning")
    console.post("/v1/machine/retire", machine="pump", by="cy")
    assert get_events(console) == get_events(console, machine="pump")
    assert get_events(console) == [
        *[("opened", None), ("acknowledged", "ana"), ("maintenance", "bo")],
        *[("closed", "bo"), ("resumed", "bo"), ("retired", "cy")],
    ]
    closed_alarm = console.get_json(f"/v1/alarms/{alarm_id}")
    assert (closed_alarm["outcome"], closed_alarm["events"][1]["note"]) == ("repaired", "on my way")


@pytest.mark.parametrize(
    ("outcome", "expected_sensors"), [("repaired", ["de", "nde"]), ("sensor_replaced", ["de"]), ("false_alarm", [])]
)
def test_outcome_decides_which_sensors_relearn(console, outcome, expected_sensors):
    console.send_verdicts("pump", sensor="nde")
    console.post(f"/v1/alarms/{console.open_alarm('pump')}/close", outcome=outcome)
    sensors = console.get_json("/v1/machine", name="pump")["sensors"]
    assert [sensor["name"] for sensor in sensors if sensor["phase"] == "learning"] == expected_sensors


def test_duplicate_requests_are_applied_once(console):
    alarm_id = console.open_alarm("pump", severity="warning")
    for path, fields in (
        (f"/v1/alarms/{alarm_id}/acknowledge", {"note": "inspecting"}),
        (f"/v1/alarms/{alarm_id}/close", {"outcome": "repaired"}),
        ("/v1/machine/maintain", {"machine": "pump", "hours": 1, "key": "1"}),
        ("/v1/machine/relearn", {"machine": "pump", "key": "1"}),
        ("/v1/machine/retire", {"machine": "pump", "key": "1"}),
    ):
        with ThreadPoolExecutor() as pool:
            futures = [pool.submit(console.post, path, **fields) for _ in range(3)]
        assert [future.result().status for future in futures] == [200] * 3
        assert console.post(path, **fields).status == 200
    expected = ["opened", "acknowledged", "closed", "maintenance", "relearned", "retired"]
    assert [event for event, _ in get_events(console)] == expected


def test_command_behind_a_backlog_returns_202_and_is_applied_once(console, backlog):
    console.send_verdicts("pump")
    responses = [console.post("/v1/machine/relearn", machine="pump") for _ in range(2)]
    assert [(response.status, json.loads(response.text)["applied"]) for response in responses] == [(202, False)] * 2
    console.drain_backlog()
    assert get_events(console) == [("relearned", "anonymous")]
    console.post("/v1/machine/relearn", machine="pump")
    assert len(get_events(console)) == 2


def test_second_of_two_concurrent_closes_does_not_change_the_baseline(console, backlog):
    console.send_captures("pump", 30)
    alarm_id = console.open_alarm("pump")
    console.post(f"/v1/alarms/{alarm_id}/close", outcome="false_alarm", by="ana")
    console.post(f"/v1/alarms/{alarm_id}/close", outcome="repaired", by="bo")
    console.drain_backlog()
    assert console.store.keys("baselines")
    late_response = console.post(f"/v1/alarms/{alarm_id}/close", outcome="repaired", by="bo")
    assert late_response.status == 409
    assert "as false_alarm, by ana" in late_response.text
    assert console.post(f"/v1/alarms/{alarm_id}/acknowledge").status == 409


def test_escalated_alarm_can_be_acknowledged_again(console):
    alarm_id = console.open_alarm("pump", severity="warning")
    console.post(f"/v1/alarms/{alarm_id}/acknowledge", by="ana")
    console.open_alarm("pump")
    assert console.get_json("/v1/alarms")[0]["acknowledged_by"] is None
    console.post(f"/v1/alarms/{alarm_id}/acknowledge", by="ana")
    assert console.get_json("/v1/alarms")[0]["acknowledged_by"] == "ana"


def test_maintenance_window_suppresses_alarms_only_after_its_start(console):
    console.send_verdicts("fan")
    console.post("/v1/machine/maintain", machine="pump", hours=1)
    console.post(
        "/v1/machine/maintain",
        machine="fan",
        start=format_time(time.time() + 3600),
        end=format_time(time.time() + 7200),
    )
    for name in ("pump", "fan"):
        console.send_verdicts(name, "gear", "critical", count=30)
    assert [alarm["machine"] for alarm in console.get_json("/v1/alarms")] == ["fan"]


def test_retiring_one_sensor_keeps_the_other(console):
    console.send_verdicts("fan", sensor="x")
    console.open_alarm("fan", sensor="y")
    console.post("/v1/machine/retire", machine="fan", sensors=["y"])
    machine = console.get_json("/v1/machine", name="fan")
    assert ([sensor["name"] for sensor in machine["sensors"]], machine["alarms"]) == (["x"], [])


def test_retired_machine_that_sends_again_can_be_retired_again(console):
    for _ in range(2):
        console.send_verdicts("fan")
        assert console.post("/v1/machine/retire", machine="fan").status == 200
        assert "fan" not in get_statuses(console)


@pytest.mark.parametrize(
    ("action", "fields", "status", "expected_message"),
    [
        ("retire", {"sensor": "de"}, 400, "unknown field `sensor`"),
        ("retire", {"sensors": []}, 400, "sensors"),
        ("retire", {"sensors": ["DE"]}, 404, "Its sensors: de"),
        ("retire", {"machine": "spare"}, 400, "fleet file"),
        ("relearn", {"machine": "pmup"}, 404, "no machine is named 'pmup'"),
        ("relearn", {"note": "x" * 2001}, 400, "note"),
        ("relearn", {"by": "a\nb"}, 400, "by"),
        ("maintain", {}, 400, "either"),
        ("maintain", {"hours": "inf"}, 400, "366 days"),
        ("maintain", {"hours": "nan"}, 400, "hours"),
        ("maintain", {"end": "2001-01-01T00:00:00Z"}, 400, "future"),
        ("maintain", {"end": "2101-01-01T00:00:00"}, 400, "timezone"),
    ],
)
def test_invalid_command_is_rejected_with_its_cause(console, action, fields, status, expected_message):
    console.send_verdicts("pump")
    response = console.post(f"/v1/machine/{action}", **{"machine": "pump"} | fields)
    assert (response.status, console.published_commands) == (status, [])
    assert expected_message in json.loads(response.text)["error"]


def test_malformed_requests_are_rejected(console):
    alarm_id = console.open_silence_alarm("pump")
    assert console.post(f"/v1/alarms/{alarm_id}/close").status == 400
    assert console.post(f"/v1/alarms/{alarm_id}/close", outcome="new_state").status == 400
    assert console.post("/v1/alarms/nothing/close", outcome="repaired").status == 404
    assert console.post("/v1/machine/retire?sensors=de", machine="pump").status == 400
    for body in (b"[]", b"{", b'{"note": "\xff"}', b'{"note": "\\ud800"}', b'{"note":' + b"[" * 30_000):
        assert console.request("POST", f"/v1/alarms/{alarm_id}/acknowledge", body).status == 400
    for path in ("/v1/machine", "/v1/machines?limit=0", "/v1/machines?status=bad", "/?offset=x", "/machine"):
        assert console.get(path).status == 400
    assert console.get("/v1/machine?name=%ff").status == 404
    assert console.published_commands == []


def test_capture_sent_to_the_console_returns_404_that_names_ingest(console):
    response = console.post("/v1/captures", machine="pump")
    assert (response.status, "to ingest" in response.text) == (404, True)


def test_publish_failure_returns_503(console):
    alarm_id, console.publish_fails = console.open_alarm("pump"), True
    assert console.post(f"/v1/alarms/{alarm_id}/acknowledge").status == 503


@pytest.mark.parametrize("failure_mode", ["unavailable", "emptied"])
def test_unavailable_or_emptied_store_returns_503_instead_of_an_empty_list(console, failure_mode):
    alarm_id = console.open_alarm("pump")
    if failure_mode == "unavailable":
        console.store.close()
    else:
        console.store.write({name: dict.fromkeys(rows) for name, rows in console.store.dump().items()}, {})
    assert {path: console.get(path).status for path in READ_PATHS} == dict.fromkeys(READ_PATHS, 503)
    assert console.post(f"/v1/alarms/{alarm_id}/acknowledge").status == 503
    assert console.get("/runbooks/gear").status == 200


def test_csv_export_escapes_formulas_and_numeric_text(console):
    for name in SPECIAL_CHARACTER_NAMES:
        console.send_verdicts(name)
        assert console.post("/v1/machine/relearn", machine=name, note='@SUM(1)\n"two", x;=1', by="-me").status == 200
    text = console.get("/v1/history.csv").text
    assert text.startswith("\ufeff")
    rows = list(csv.DictReader(io.StringIO(text[1:])))
    assert {row["machine"] for row in rows} == set(SPECIAL_CHARACTER_NAMES) - {"=1+1", "007"} | {"'=1+1", "'007"}
    assert {(row["by"], row["note"]) for row in rows} == {("'-me", "'@SUM(1)\n\"two\", x;'=1")}


def test_current_and_opening_snapshots_show_bpfo_above_the_baseline(console):
    console.send_captures("pump", 30)
    console.send_captures("pump", 15, fault="outer_race", size=1.0)
    (alarm,) = console.get_json("/v1/alarms")
    current_snapshot = console.get_json("/v1/machine/spectra", name="pump", sensor="de")
    for snapshot in (current_snapshot, console.get_json(f"/v1/alarms/{alarm['id']}/spectra")):
        bpfo = next(hz for name, hz in snapshot["marks"].items() if name.lower().startswith(("bpfo", "outer")))
        bpfo_bins = [index for index, hz in enumerate(snapshot["envelope_hz"]) if abs(hz / bpfo - 1) < 0.04]
        assert max(snapshot["envelope"][index] - snapshot["envelope_baseline"][index] for index in bpfo_bins) > 6

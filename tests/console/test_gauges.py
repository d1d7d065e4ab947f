import time
from urllib.parse import urlsplit

import pytest
from prometheus_client.parser import text_string_to_metric_families

from rotorwatch.records import Tick
from rotorwatch_services import metrics
from tests.console.harness import SPECIAL_CHARACTER_NAMES, serve_console


def scrape_metrics(console):
    families = text_string_to_metric_families(console.get("/metrics").text)
    return {family.name: family.samples for family in families}


def test_every_stored_gauge_has_its_declared_labels(console):
    alarm_id = console.open_alarm("pump", velocity=3.5, estimated_rpm=1234.5, rpm_uncertainty=2.5)
    console.post(f"/v1/alarms/{alarm_id}/acknowledge")
    console.send_verdicts("new", phase="learning", progress=0.25)
    console.post("/v1/machine/maintain", machine="new", hours=1)
    samples = scrape_metrics(console)
    for gauge in metrics.STORED_GAUGES:
        assert {tuple(sample.labels) for sample in samples[gauge.name]} == {gauge.labels}
    assert list(samples[metrics.ALARM.name][0].labels.values()) == [
        *(alarm_id, "pump", "north", "water", "gw1", "machine", "critical")
    ]
    levels = [
        [sample.value for sample in samples[gauge.name]]
        for gauge in (
            metrics.DISTANCE,
            metrics.VELOCITY,
            metrics.LEARNING,
            metrics.ESTIMATED_SPEED,
            metrics.SPEED_UNCERTAINTY,
        )
    ]
    assert levels == [[9.0], [3.5], [0.25], [1234.5], [2.5]]
    status_counts = {
        tuple(sample.labels.values()): sample.value for sample in samples[metrics.MACHINES.name] if sample.value
    }
    assert status_counts == {("north", "critical"): 1, ("south", "no_data"): 1, ("", "maintenance"): 1}


def test_delay_gauge_reports_the_slowest_partition(console):
    console.process_records([Tick(time.time() - 900)])
    assert scrape_metrics(console)[metrics.DELAY.name][0].value == pytest.approx(900, abs=60)
    console.process_records([Tick(time.time())])
    assert scrape_metrics(console)[metrics.DELAY.name][0].value == 0


def test_reclassified_alarm_keeps_its_series_labels(console):
    console.open_alarm("pump", "unknown")
    before = scrape_metrics(console)
    console.open_alarm("pump", "gear")
    after = scrape_metrics(console)
    assert before[metrics.ALARM.name] == after[metrics.ALARM.name]
    assert [samples[metrics.ALARM_INFO.name][0].labels["condition"] for samples in (before, after)] == [
        "unknown",
        "gear",
    ]


def test_updated_evidence_appears_in_api_and_pages_without_a_new_series(console):
    console.open_alarm("pump", evidence="up 6 dB")
    before = scrape_metrics(console)[metrics.ALARM_INFO.name]
    console.open_alarm("pump", evidence="up 9 dB")
    assert scrape_metrics(console)[metrics.ALARM_INFO.name] == before
    assert console.get_json("/v1/alarms")[0]["latest"] == "up 9 dB"
    for page in (console.get("/").text, console.get("/machine", name="pump").text):
        assert "up 9 dB" in page


def test_special_characters_round_trip_through_labels_and_page_links(console):
    for name in SPECIAL_CHARACTER_NAMES:
        console.open_alarm(name, evidence='a "b"\nc\\n 5%')
    samples = scrape_metrics(console)
    assert {sample.labels["machine"] for sample in samples[metrics.ALARM.name]} == set(SPECIAL_CHARACTER_NAMES)
    for sample in samples[metrics.ALARM_INFO.name]:
        assert sample.labels["evidence"] == 'a "b"\nc\\n 5%'
        assert sample.labels["alarm"] in console.get(sample.labels["page"].removeprefix(console.url)).text


def test_page_links_use_the_configured_console_url():
    with serve_console(console_url="https://plant.example/rotorwatch/") as console:
        console.open_alarm("pump")
        page = urlsplit(scrape_metrics(console)[metrics.ALARM_INFO.name][0].labels["page"])
    assert (page.netloc, page.path, page.query) == ("plant.example", "/rotorwatch/machine", "name=pump")


def test_retired_machine_leaves_no_series(console):
    console.open_alarm("old fan")
    assert "old fan" in console.get("/metrics").text
    console.post("/v1/machine/retire", machine="old fan")
    assert "old fan" not in console.get("/metrics").text

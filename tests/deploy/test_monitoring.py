"""From a simulated fault to a webhook and to the dashboards, through `up --monitoring`."""

import json
import os
import signal
from types import SimpleNamespace

import numpy as np
import pytest
import yaml

from rotorwatch.bearings import parse_bearing
from rotorwatch.captures import make_capture
from rotorwatch.simulator import Machine, simulate
from tests.deploy.tools import (
    DEPLOY_DIRECTORY,
    WebhookHandler,
    edit_yaml,
    query_prometheus,
    require_program,
    run_mock_receiver,
    shorten_group_intervals,
)
from tests.stack import Stack, add_unique_prefix, fetch_url
from tests.support import suspend_process, wait_until

PUMP, SITE = 'pump "7" \\ a&b', "north (1)"
SAMPLE_RATE_HZ, LEARNING_CAPTURES = 12_800, 12


def make_captures(machine_name, first_index, count, **fault):
    machine, rng = Machine(1480, parse_bearing("6205")), np.random.default_rng(first_index)
    signals = (simulate(machine, 1, SAMPLE_RATE_HZ, rng, **fault) for _ in range(count))
    return [
        make_capture(machine_name, "de", 1.8e9 + 600 * index, SAMPLE_RATE_HZ, samples, "g")
        for index, samples in enumerate(signals, first_index)
    ]


@pytest.fixture(scope="module")
def monitored(servers, tmp_path_factory):
    """A stack with two machines, of which one has just developed an outer-race fault."""
    require_program("prometheus")
    require_program("alertmanager")
    directory = tmp_path_factory.mktemp("monitored")
    with run_mock_receiver(WebhookHandler) as (webhook_address, webhooks):
        pump = {"name": PUMP, "site": SITE, "sensors": [{"name": "nde", "rpm": [900, 1600]}]}
        fleet = {"defaults": {"rpm": 1480, "bearing": "6205"}, "machines": [pump, "fan"]}
        receivers = [
            scope | {"webhook_configs": [{"url": f"http://{webhook_address}/{name}"}]}
            for name, scope in {
                "others": {},
                "north-page": {"takes": ["page"], "site": SITE},
                "tickets": {"takes": ["ticket"]},  # a scrape may see the alarm while it is still a warning
            }.items()
        ]
        fleet_path, receivers_path = directory / "fleet.yaml", directory / "receivers.yml"
        fleet_path.write_text(yaml.safe_dump(fleet))
        receivers_path.write_text(yaml.safe_dump(receivers))
        options = ["--fleet", fleet_path, "--learn", LEARNING_CAPTURES, "--notify", receivers_path]
        with Stack(directory / "data", "--monitoring", *options, env=add_unique_prefix(servers)) as stack:
            with edit_yaml(stack.data_directory / "monitoring/prometheus.yml") as config:
                config["global"] = {"scrape_interval": "1s", "evaluation_interval": "500ms"}
            shorten_group_intervals(stack.data_directory / "monitoring/alertmanager.yml")
            for name in ("prometheus", "alertmanager"):
                wait_until(lambda name=name: fetch_url(f"{stack.addresses[name]}/-/ready")[0] == 200)
                os.kill(stack.get_pid(name), signal.SIGHUP)
            stack.send_captures(
                make_captures(PUMP, 0, 2 * LEARNING_CAPTURES) + make_captures("fan", 0, 2 * LEARNING_CAPTURES)
            )
            # Prometheus drops alerts until it has discovered Alertmanager, and resends them only a minute later.
            wait_until(lambda: "/alerts" in fetch_url(f"{stack.addresses['prometheus']}/api/v1/alertmanagers")[1])
            stack.send_captures(make_captures(PUMP, 100, 12, fault="outer_race", size=1))
            yield SimpleNamespace(
                stack=stack,
                get_notifications=lambda url_path: [body for path, body in webhooks if path == url_path],
                run_query=lambda expression: query_prometheus(stack.addresses["prometheus"], expression),
            )


def iter_dashboard_queries():
    substitutions = {"${site:regex}": r"north \(1\)", "${machine:raw}": PUMP, "$__rate_interval": "1m"}
    for path in (DEPLOY_DIRECTORY / "grafana/dashboards").iterdir():
        dashboard = json.loads(path.read_text())
        queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
        for variable in dashboard["templating"].get("list", []):
            metric, label = variable["query"].removeprefix("label_values(").removesuffix(")").split(", ")
            queries.append(f"{metric}{{{label}!=''}}")
        for query in queries:
            for placeholder, value in substitutions.items():
                query = query.replace(placeholder, value)
            yield query


def test_every_dashboard_query_returns_data(monitored):
    wait_until(lambda: monitored.run_query("count(rate(rotorwatch_ready[1m])) == 6"))
    # An idle stack has no rejected request, no learning sensor, no estimated speed, and no traffic between two scrapes.
    assert fetch_url(f"{monitored.stack.ingest_url}/v1/captures", {"machine": "fan"})[0] == 400
    new_sensor_capture = make_capture(PUMP, "nde", 1.8e9, SAMPLE_RATE_HZ, make_captures(PUMP, 0, 1)[0].samples, "g")
    monitored.stack.send_captures([new_sensor_capture, *make_captures("fan", 100, 2)])
    empty_queries = set(iter_dashboard_queries())
    assert len(empty_queries) > 25

    def retry_empty_queries():
        empty_queries.difference_update(
            [query for query in empty_queries if any(row["value"][1] != "NaN" for row in monitored.run_query(query))]
        )
        return not empty_queries

    try:
        wait_until(retry_empty_queries, 30)
    finally:
        assert not empty_queries


def test_fault_pages_its_site_once_survives_service_crashes_and_resolves_when_closed(monitored):
    stack = monitored.stack
    (page,) = wait_until(lambda: monitored.get_notifications("/north-page"))
    (alarm,) = stack.get_alarms()
    annotations = page["commonAnnotations"]
    assert annotations["summary"] == f"{PUMP}: outer race, critical"
    assert alarm["evidence"] in annotations["description"]
    assert annotations["since"] == alarm["since"][:16].replace("T", " ") + " UTC"
    assert fetch_url(annotations["page_url"])[0] == fetch_url(annotations["runbook_url"])[0] == 200

    targets_up = 'up{job=~"rotorwatch-(voting|console)"}'
    with suspend_process(stack.process.pid):  # or the supervisor might restart them between two scrapes
        for name in ("voting", "console"):
            os.kill(stack.get_pid(name), signal.SIGKILL)
        wait_until(lambda: monitored.run_query(f"count(max_over_time({targets_up}[4s]) == 0) == 2"))
        assert monitored.run_query('ALERTS{alertname="RotorwatchAlarm", severity="critical", alertstate="firing"}')
    wait_until(lambda: monitored.run_query(f"sum({targets_up}) == 2 and sum(rotorwatch_ready) == 6"))
    assert monitored.get_notifications("/north-page") == [page]

    assert fetch_url(f"{stack.console_url}/v1/alarms/{alarm['id']}/close", {"outcome": "repaired"})[0] in (200, 202)
    wait_until(lambda: len(monitored.get_notifications("/north-page")) > 1)
    assert [body["status"] for body in monitored.get_notifications("/north-page")] == ["firing", "resolved"]
    assert monitored.get_notifications("/others") == []

"""Generating Alertmanager's configuration from a receivers file."""

import json

import pytest
import yaml

from rotorwatch.errors import BadInput, Fatal
from rotorwatch_services import monitoring
from rotorwatch_services.monitoring.routing import write_routing
from rotorwatch_services.settings import Settings
from tests.deploy.tools import DEPLOY_DIRECTORY, require_program, run_program

EXAMPLE_RECEIVERS = DEPLOY_DIRECTORY / "alertmanager" / "receivers.example.yml"
WEBHOOK = {"webhook_configs": [{"url": "http://127.0.0.1:1/"}]}


def write_config(directory, entries):
    (directory / "receivers.yml").write_text(entries if isinstance(entries, str) else yaml.safe_dump(entries))
    return write_routing(str(directory / "receivers.yml"), directory)


def resolve_receiver(config_path, **labels):
    pairs = (f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in labels.items())
    return run_program("amtool", "config", "routes", "test", f"--config.file={config_path}", *pairs).strip()


@pytest.mark.parametrize(
    ("labels", "expected_receiver"),
    [
        ({"kind": "machine", "severity": "critical", "site": "south"}, "page"),
        ({"kind": "machine", "severity": "critical", "site": "north", "team": "electrical"}, "page"),
        (
            {"kind": "machine", "severity": "critical", "site": "north", "team": "mechanical"},
            'page site="north" team="mechanical"',
        ),
        ({"kind": "machine", "severity": "warning"}, "ticket"),
        ({"kind": "machine", "severity": "warning", "site": "north", "team": "mechanical"}, 'ticket site="north"'),
        ({"kind": "sensor", "severity": "critical", "site": "north", "team": "mechanical"}, "sensors"),
        ({"kind": "silence", "severity": "warning", "site": "north"}, "sensors"),
        ({"kind": "pipeline", "severity": "critical"}, "pipeline"),
        ({"alertname": "RotorwatchWatchdog"}, "watchdog"),
        ({"alertname": "RotorwatchQuiet"}, "nobody"),
    ],
)
def test_example_routes_each_alert_to_its_receiver(tmp_path, labels, expected_receiver):
    assert resolve_receiver(write_routing(str(EXAMPLE_RECEIVERS), tmp_path), **labels) == expected_receiver


def test_most_specific_entry_matches_regardless_of_order_and_special_characters(tmp_path):
    site = 'Süd, "hall" {2}\\'
    scopes = [{}, {"site": site}, {"team": "a"}, {"site": "n", "team": "a"}]
    config_path = write_config(tmp_path, [WEBHOOK | scope for scope in scopes])
    labels = {"kind": "machine", "severity": "critical"}
    assert resolve_receiver(config_path, **labels, site=site) == r'page site="Süd, \"hall\" {2}\\"'
    assert resolve_receiver(config_path, **labels, site=site, team="a") == 'page team="a"'
    assert resolve_receiver(config_path, **labels, site="n", team="a") == 'page site="n" team="a"'


def test_webhook_url_receives_every_route_except_the_watchdog_and_is_readable_only_by_the_owner(tmp_path):
    config_path = write_routing("http://127.0.0.1:1/secret", tmp_path)
    receivers = yaml.safe_load(config_path.read_text())["receivers"]
    webhook_counts = {receiver["name"]: len(receiver.get("webhook_configs", [])) for receiver in receivers}
    assert webhook_counts == {"page": 1, "ticket": 1, "sensors": 1, "pipeline": 1, "watchdog": 0, "nobody": 0}
    assert config_path.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("entries", "expected_message"),
    [
        ([WEBHOOK | {"site": "north"}], "route `page` has no default receiver"),
        ([WEBHOOK | {"takes": ["page", "ticket", "pipeline"]}], "route `sensors` has no default receiver"),
        ([WEBHOOK, WEBHOOK | {"takes": ["pages"]}], "entry 2: Invalid enum value 'pages'"),
        ([WEBHOOK | {"sites": "north"}], "entry 1: unknown key `sites`"),
        ([{"takes": ["page"]}], "entry 1: no integration is configured"),
        ([WEBHOOK, {"site": "north", "email_configs": []}], "entry 2: no integration is configured"),
        ({"receivers": [WEBHOOK]}, "Expected `array`"),
        ("- pagerduty_configs:\n  - routing_key: hunter2: x", "line 2"),
    ],
)
def test_invalid_receivers_file_is_reported_without_secrets(tmp_path, entries, expected_message):
    with pytest.raises(BadInput, match=expected_message) as error:
        write_config(tmp_path, entries)
    assert "hunter2" not in str(error.value)


def test_url_without_a_scheme_is_rejected_and_omitted_from_the_error(tmp_path):
    with pytest.raises(BadInput, match="neither a file nor") as error:
        write_routing("hooks.example.com/hunter2", tmp_path)
    assert "hunter2" not in str(error.value)


def test_configuration_that_alertmanager_rejects_fails_before_any_process_starts(tmp_path):
    require_program("amtool")
    write_config(tmp_path, [{"webhook_configs": [{"urll": "http://127.0.0.1:1/"}]}])
    with pytest.raises(BadInput, match=r"(?s)Alertmanager rejects.*urll"):
        monitoring.prepare_processes(Settings(notify=str(tmp_path / "receivers.yml")), tmp_path, {})


def test_missing_program_is_reported_with_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Fatal, match="apt install prometheus prometheus-alertmanager"):
        monitoring.prepare_processes(Settings(), tmp_path, {})

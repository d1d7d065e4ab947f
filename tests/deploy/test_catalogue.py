"""Dashboards, rules and docs agree with the declared metrics and settings."""

import importlib.metadata
import re
import runpy

import yaml
from prometheus_client.metrics import MetricWrapperBase

from rotorwatch_services import metrics
from rotorwatch_services.settings import Settings
from tests.deploy.tools import DEPLOY_DIRECTORY, REPOSITORY_ROOT

RULES = [
    rule
    for group in yaml.safe_load((DEPLOY_DIRECTORY / "prometheus/rules.yml").read_text())["groups"]
    for rule in group["rules"]
]
DASHBOARDS = {path.name: path.read_text() for path in (DEPLOY_DIRECTORY / "grafana/dashboards").iterdir()}


def get_declared_metrics():
    """Return each metric's type and labels by its exported name."""
    declarations = {gauge.name: ("gauge", gauge.labels) for gauge in metrics.STORED_GAUGES}
    for metric in vars(metrics).values():
        if isinstance(metric, MetricWrapperBase):
            declarations[metric._name + "_total" * (metric._type == "counter")] = metric._type, metric._labelnames
    return declarations


def test_rules_dashboards_and_scaling_use_every_metric_and_no_other():
    texts = [
        *(rule["expr"] for rule in RULES),
        *DASHBOARDS.values(),
        (REPOSITORY_ROOT / "k8s/autoscaling.yaml").read_text(),
    ]
    used_names = {
        name.removesuffix("_bucket") for text in texts for name in re.findall(r"rotorwatch[_:][a-z][\w:]+", text)
    }
    assert used_names == get_declared_metrics().keys() | {rule["record"] for rule in RULES if "record" in rule}


def test_docs_list_every_metric_with_its_type_and_labels():
    rows = re.findall(
        r"^\| `(rotorwatch_\w+)` \| (\w+) \|(.*?)\|", (REPOSITORY_ROOT / "docs/metrics.md").read_text(), re.M
    )
    assert {
        name: (metric_type, tuple(re.findall(r"\w+", labels))) for name, metric_type, labels in rows
    } == get_declared_metrics()


def test_docs_list_every_setting():
    documented_names = re.findall(r"^\| `([A-Z_]+)` \|", (REPOSITORY_ROOT / "docs/deployment.md").read_text(), re.M)
    assert sorted(documented_names) == sorted(name.upper() for name in Settings.__struct_fields__)


def test_every_alert_with_a_receiver_has_a_runbook():
    runbooks = (REPOSITORY_ROOT / "docs/on-call.md").read_text()
    for rule in RULES:
        if (name := rule.get("alert")) not in (None, "RotorwatchQuiet") and "runbook_url" not in rule["annotations"]:
            assert rule["annotations"]["runbook"] == f"docs/on-call.md#{name.lower()}"
            assert f"\n### {name}\n" in runbooks


def test_dashboards_match_the_output_of_the_sdk_for_the_deployed_grafana():
    assert runpy.run_path(DEPLOY_DIRECTORY / "grafana/build.py")["render_dashboards"]() == DASHBOARDS, (
        "run deploy/grafana/build.py"
    )
    release = importlib.metadata.version("grafana-foundation-sdk").partition("!")[2].removesuffix("0")
    assert f"grafana/grafana:{release}" in (REPOSITORY_ROOT / "docker-compose.yml").read_text()

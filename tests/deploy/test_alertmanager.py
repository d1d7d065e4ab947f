"""The shipped routes, inhibitions, templates and example receivers, on real Alertmanager."""

import dataclasses
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from rotorwatch_services import monitoring
from rotorwatch_services.local.supervisor import Supervisor
from rotorwatch_services.settings import Settings
from tests.deploy.tools import (
    DEPLOY_DIRECTORY,
    SmtpHandler,
    WebhookHandler,
    edit_yaml,
    require_program,
    run_mock_receiver,
    shorten_group_intervals,
)
from tests.stack import fetch_url
from tests.support import find_free_ports, wait_until

ANNOTATIONS = {
    "summary": "<!channel> pump & <b>7: outer race, critical",
    "description": "Sensor de. Lines at 3.58 orders.",
    "since": "2027-01-01 00:00 UTC",
    "page_url": "http://console/machine?name=pump",
    "runbook_url": "http://console/runbooks/outer_race",
}
PAGE_LABELS = {"kind": "machine", "severity": "critical", "site": "south"}
PAGE_SUMMARY = f"{ANNOTATIONS['summary']} (south)"
REMINDER_SUMMARY = f"Not acknowledged: {PAGE_SUMMARY}"


@dataclasses.dataclass
class Alertmanager:
    url: str
    log_path: Path  # at debug level, which records each alert that the dispatcher receives and each flush
    webhooks: list
    emails: list

    def count_log_lines(self, *substrings):
        return sum(all(text in line for text in substrings) for line in self.log_path.read_text().splitlines())

    def post_alerts(self, *alerts):
        """Return when the dispatcher has received `alerts`."""
        expected_count = self.count_log_lines("Received alert") + len(alerts)
        assert fetch_url(f"{self.url}/api/v2/alerts", alerts)[0] == 200
        wait_until(lambda: self.count_log_lines("Received alert") >= expected_count)

    def wait_for_flush(self, label_value):
        """Return when the group with `label_value` has been flushed with its current alerts, and has notified."""
        # A group's flushes are serial. The next may have read its alerts already, and the third ends the second.
        substrings = "flushing", rf"=\"{label_value}\""
        expected_count = self.count_log_lines(*substrings) + 3
        wait_until(lambda: self.count_log_lines(*substrings) >= expected_count)

    def wait_until_inhibited(self, alert):
        url = f"{self.url}/api/v2/alerts?active=false&inhibited=true"
        wait_until(lambda: alert["labels"] in [other["labels"] for other in json.loads(fetch_url(url)[1])])

    def wait_for_resolution(self):
        wait_until(lambda: self.webhooks[-1][1]["event_action"] == "resolve")

    def get_page_summaries(self):
        return [body["payload"]["summary"] for _, body in self.webhooks if body["event_action"] == "trigger"]


@pytest.fixture(scope="module")
def shared_alertmanager(tmp_path_factory):
    """Alertmanager with the example receivers, each redirected to a mock."""
    require_program("alertmanager")
    directory = tmp_path_factory.mktemp("alertmanager")
    with (
        run_mock_receiver(WebhookHandler) as (http_address, webhooks),
        run_mock_receiver(SmtpHandler) as (smtp_address, emails),
    ):
        overrides = {
            "pagerduty_configs": {"url": f"http://{http_address}/pagerduty"},
            "slack_configs": {"api_url": f"http://{http_address}/slack"},
            "webhook_configs": {"url": f"http://{http_address}/webhook"},
            "email_configs": {"smarthost": smtp_address, "require_tls": False},
        }
        receivers_path = (DEPLOY_DIRECTORY / "alertmanager/receivers.example.yml").copy_into(directory)
        with edit_yaml(receivers_path) as entries:
            for entry in entries:
                for key in entry.keys() - {"takes", "site", "team"}:
                    entry[key] = [integration | overrides[key] for integration in entry[key]]
        settings = Settings(port=find_free_ports(11), notify=str(receivers_path))
        processes, urls = monitoring.prepare_processes(settings, directory, {})
        shorten_group_intervals(directory / "monitoring/alertmanager.yml")
        (process,) = (process for process in processes if process.name == "alertmanager")
        supervisor = Supervisor(directory / "run")
        try:
            supervisor.start(dataclasses.replace(process, command=[*process.command, "--log.level=debug"]))
            wait_until(lambda: fetch_url(f"{urls['alertmanager']}/-/ready")[0] == 200)
            yield Alertmanager(urls["alertmanager"], directory / "run/alertmanager.log", webhooks, emails)
        finally:
            supervisor.stop()


@pytest.fixture
def alertmanager(shared_alertmanager):
    shared_alertmanager.webhooks.clear()
    shared_alertmanager.emails.clear()
    return shared_alertmanager


def make_alert(name, alarm_id, annotations=ANNOTATIONS, **labels):
    now = datetime.now(UTC)
    return {
        "labels": labels | {"alertname": f"Rotorwatch{name}", "alarm": alarm_id},
        "annotations": annotations,
        "startsAt": now.isoformat(),
        "endsAt": (now + timedelta(minutes=10)).isoformat(),
    }


def make_resolved(alert):
    return alert | {"endsAt": datetime.now(UTC).isoformat()}


def send_page_and_reminder(alertmanager, alarm_id):
    alerts = make_alert("Alarm", alarm_id, **PAGE_LABELS), make_alert("Reminder", alarm_id, hour="1", **PAGE_LABELS)
    for alert in alerts:
        alertmanager.post_alerts(alert)
        alertmanager.wait_for_flush(alarm_id)
    assert alertmanager.get_page_summaries() == [PAGE_SUMMARY, REMINDER_SUMMARY]
    return alerts


# The next two tests send alerts in the order that rules/alarms.yml verifies, with a flush after each.
def test_page_repeats_in_one_incident_until_acknowledged_and_resolves_when_closed(alertmanager):
    alarm, reminder = send_page_and_reminder(alertmanager, "acknowledged")
    path, page = alertmanager.webhooks[0]
    assert (path, page["payload"]["severity"], page["client_url"]) == (
        "/pagerduty",
        "critical",
        ANNOTATIONS["page_url"],
    )
    assert all(text in str(page["payload"]["custom_details"]) for text in ANNOTATIONS.values())

    alertmanager.post_alerts(make_alert("Quiet", "acknowledged", reason="acknowledged"))
    alertmanager.wait_until_inhibited(reminder)
    alertmanager.wait_for_flush("acknowledged")
    for _ in range(2):  # Prometheus resends a resolved alert
        alertmanager.post_alerts(make_resolved(reminder))
        alertmanager.wait_for_flush("acknowledged")

    alertmanager.post_alerts(make_resolved(alarm))
    alertmanager.wait_for_resolution()
    assert [body["event_action"] for _, body in alertmanager.webhooks] == ["trigger", "trigger", "resolve"]
    assert len({body["dedup_key"] for _, body in alertmanager.webhooks}) == 1


def test_closing_an_unacknowledged_alarm_resolves_without_another_page(alertmanager):
    alarm, reminder = send_page_and_reminder(alertmanager, "closed")
    alertmanager.post_alerts(make_alert("Quiet", "closed", reason="closed"))
    alertmanager.wait_until_inhibited(reminder)
    alertmanager.wait_for_flush("closed")
    alertmanager.post_alerts(make_resolved(alarm))
    alertmanager.wait_for_flush("closed")
    assert [body["event_action"] for _, body in alertmanager.webhooks] == ["trigger", "trigger", "resolve"]


@pytest.mark.parametrize("resolved_index", [0, 1], ids=["alarm", "reminder"])
def test_alarm_or_reminder_that_resolves_before_the_inhibition_pages_again(alertmanager, resolved_index):
    """The reason why the rules send RotorwatchQuiet one evaluation before either resolves."""
    alarm_id = f"uninhibited-{resolved_index}"
    alerts = send_page_and_reminder(alertmanager, alarm_id)
    alertmanager.post_alerts(make_resolved(alerts[resolved_index]))
    alertmanager.wait_for_flush(alarm_id)
    assert len(alertmanager.get_page_summaries()) == 3


def test_maintenance_inhibits_only_that_alarm(alertmanager):
    labels = {"kind": "machine", "severity": "warning", "site": "north"}
    quiet = make_alert("Quiet", "serviced", reason="maintenance")
    alertmanager.post_alerts(quiet, make_alert("Alarm", "serviced", **labels), make_alert("Alarm", "other", **labels))
    alertmanager.wait_for_flush("serviced")
    alertmanager.wait_for_flush("other")
    ((path, body),) = alertmanager.webhooks
    assert (path, body["commonLabels"]["alarm"], body["commonAnnotations"]) == ("/webhook", "other", ANNOTATIONS)


def test_slack_message_has_the_annotations_with_markup_escaped(alertmanager):
    alertmanager.post_alerts(make_alert("Alarm", "slack", kind="sensor", severity="warning"))
    alertmanager.wait_for_flush("slack")
    ((path, body),) = alertmanager.webhooks
    (message,) = body["attachments"]
    assert (path, message["title_link"]) == ("/slack", ANNOTATIONS["page_url"])
    assert message["title"] == "&lt;!channel&gt; pump &amp; &lt;b&gt;7: outer race, critical"
    assert message["text"] == "{description}\nSince {since} | <{runbook_url}|Runbook>\n".format_map(ANNOTATIONS)
    assert "<!channel>" not in str(body)


def test_email_has_the_annotations_with_markup_escaped_and_reports_the_resolution(alertmanager):
    alarm = make_alert("Alarm", "email", kind="machine", severity="warning")
    alertmanager.post_alerts(alarm)
    alertmanager.wait_for_flush("email")
    (email,) = alertmanager.emails
    html = email.get_body(("html",)).get_content()
    assert "pump &amp; &lt;b&gt;7" in html
    assert all(ANNOTATIONS[name] in html for name in ("description", "since", "page_url", "runbook_url"))

    alertmanager.post_alerts(make_resolved(alarm))
    wait_until(lambda: len(alertmanager.emails) > 1)
    subjects = [email["Subject"] for email in alertmanager.emails]
    assert subjects == [ANNOTATIONS["summary"], f"Resolved: {ANNOTATIONS['summary']}"]


def test_simultaneous_service_failures_are_one_notification_and_inhibit_their_effects(alertmanager):
    def make_pipeline_alert(name, service):
        annotations = {"summary": f"{service}: {name}"}
        return make_alert(name, "", annotations, kind="pipeline", severity="critical", site="plant", service=service)

    alertmanager.post_alerts(make_pipeline_alert("ServiceDown", "shift"), make_pipeline_alert("ServiceDown", "voting"))
    alertmanager.wait_for_flush("plant")
    alertmanager.post_alerts(make_pipeline_alert("StageStalled", "shift"), make_pipeline_alert("Behind", ""))
    alertmanager.wait_for_flush("plant")
    assert alertmanager.get_page_summaries() == ["shift: ServiceDown; voting: ServiceDown (plant)"]

"""`rotorwatch alarms` and `rotorwatch machine`."""

import json

import pytest
from click.testing import CliRunner

from rotorwatch_services.cli import main
from tests.console.harness import SPECIAL_CHARACTER_NAMES, serve_console
from tests.support import find_free_ports


def run_cli(console, *arguments, exit_code=0, **invoke_options):
    result = CliRunner().invoke(main, [*arguments, "--to", console.url], catch_exceptions=False, **invoke_options)
    assert result.exit_code == exit_code, result.output
    return [json.loads(line) for line in result.stdout.splitlines()] if "--json" in arguments else result.output


def test_alarm_is_listed_acknowledged_closed_and_kept_in_history(console, tmp_path):
    assert "No open alarms" in run_cli(console, "alarms")
    assert run_cli(console, "alarms", "--json") == []
    alarm_id = console.open_alarm("pump")
    assert alarm_id in run_cli(console, "alarms")
    assert run_cli(console, "alarms", "--machine", "spare", "--json") == []
    run_cli(console, "alarms", "acknowledge", alarm_id, "--user", "ana", "--note", "on it")
    assert run_cli(console, "alarms", "--json")[0]["acknowledged_by"] == "ana"
    assert run_cli(console, "alarms", "close", alarm_id, "--outcome", "repaired", "--json")[0]["applied"]
    assert "already closed" in run_cli(console, "alarms", "close", alarm_id, "--outcome", "new_state", exit_code=1)
    assert "on it" in run_cli(console, "alarms", "show", alarm_id)
    assert run_cli(console, "alarms", "history", "--json")[0]["outcome"] == "repaired"
    run_cli(console, "alarms", "history", "--csv", str(tmp_path / "all.csv"))
    assert "on it" in (tmp_path / "all.csv").read_text("utf-8")


@pytest.mark.parametrize("name", SPECIAL_CHARACTER_NAMES)
def test_machine_of_any_name_is_maintained_relearned_and_retired(console, name):
    console.send_verdicts(name)
    run_cli(console, "machine", "maintain", name, "--hours", "2")
    assert "Maintenance from" in run_cli(console, "machine", "show", name)
    run_cli(console, "machine", "resume", name)
    run_cli(console, "machine", "relearn", name, "--sensor", "de")
    assert name in run_cli(console, "machine", "list", "--status", "learning")
    run_cli(console, "machine", "retire", name, input="n\n", exit_code=1)
    assert run_cli(console, "machine", "show", name, "--json")[0]["status"] == "learning"
    run_cli(console, "machine", "retire", name, "--yes")
    assert "no machine is named" in run_cli(console, "machine", "show", name, exit_code=1)
    assert "retired" in run_cli(console, "alarms", "history", "--machine", name)


def test_connection_options_may_precede_subcommand(console):
    result = CliRunner().invoke(main, ["machine", "--to", console.url, "--json", "list", "south"])
    assert json.loads(result.stdout)["name"] == "spare"


def test_escape_sequences_in_note_are_not_printed(console):
    console.post("/v1/machine/maintain", machine="pump", hours=1, note="a\x1b]0;title\x07[bold]b")
    output = run_cli(console, "alarms", "history")
    assert "[bold]b" in output
    assert "\x1b" not in output


def test_command_during_backlog_is_reported_as_queued(console, backlog):
    assert "caught up" in run_cli(console, "machine", "maintain", "pump", "--hours", "1")


def test_lagging_pipeline_prints_staleness_warning(console):
    assert "behind" not in run_cli(console, "alarms")
    console.send_ticks(1, {0: 1.7e9})
    assert "pipeline is behind" in run_cli(console, "alarms")
    assert "no_data, behind" in run_cli(console, "machine", "show", "spare")


def test_password_is_read_from_prompt_or_environment():
    with serve_console(users="ana:sëcret") as console:
        assert "--user" in run_cli(console, "alarms", exit_code=1)
        assert "sëcret" not in run_cli(console, "alarms", "--user", "ana", input="sëcret\n")
        run_cli(console, "alarms", env={"ROTORWATCH_USER": "ana", "ROTORWATCH_PASSWORD": "sëcret"})
        assert "wrong" in run_cli(console, "alarms", "--user", "ana", input="guess\n", exit_code=1)


@pytest.mark.parametrize(
    ("url", "expected_error"),
    [
        ("http://127.0.0.1:{}", "cannot reach the console"),
        ("127.0.0.1:{}", "expected a URL"),
        ("http://ana:s3cret@127.0.0.1:{}", "no password"),
    ],
)
def test_invalid_or_unreachable_url_fails_with_reason(url, expected_error):
    result = CliRunner().invoke(main, ["alarms", "--to", url.format(find_free_ports())])
    assert result.exit_code == 1
    assert expected_error in result.output
    assert "s3cret" not in result.output

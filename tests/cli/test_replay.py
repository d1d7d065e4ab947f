import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from rotorwatch.simulator import Machine, simulate
from rotorwatch_services.cli import main
from rotorwatch_services.stages import features
from tests.simulated_captures import format_bearing_orders

SAMPLE_RATE_HZ = 12800
MACHINE = Machine.random(np.random.default_rng(3))
FAULTS = [None] * 12 + ["outer_race"] * 4


@pytest.fixture(autouse=True)
def recording_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for index, fault in enumerate(FAULTS):
        np.save(f"{index}.npy", simulate(MACHINE, 1, SAMPLE_RATE_HZ, np.random.default_rng(index), None, fault, 0.8))


def invoke_replay(rpm_cells, *options):
    bearing = format_bearing_orders(MACHINE.bearing)
    rows = [
        f"{n}.npy,{SAMPLE_RATE_HZ},g,{bearing},fan,de,2024-02-01T10:{n:02}:00Z,{rpm}" for n, rpm in enumerate(rpm_cells)
    ]
    Path("manifest.csv").write_text("\n".join(["path,rate,unit,bearing,machine,sensor,time,rpm", *rows]))
    return CliRunner().invoke(main, ["replay", "manifest.csv", "--learn", "10", *options], catch_exceptions=False)


def parse_lines(result):
    assert result.exit_code == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_verdicts_replace_alarm_events_with_one_line_per_capture_in_order():
    rpm_cells = [MACHINE.rpm] * len(FAULTS)
    assert {event["condition"] for event in parse_lines(invoke_replay(rpm_cells, "--json"))} == {"outer_race"}
    lines = parse_lines(invoke_replay(rpm_cells, "--verdicts", "--json"))
    assert [line["time"] for line in lines] == [f"2024-02-01T10:{minute:02}:00Z" for minute in range(len(FAULTS))]
    assert [line["condition"] for line in lines] == [fault or "healthy" for fault in FAULTS]
    assert lines[0] == {
        "time": "2024-02-01T10:00:00Z",
        "machine": "fan",
        "sensor": "de",
        "condition": "healthy",
        "severity": "ok",
        "distance": 0,
        "rpm": pytest.approx(MACHINE.rpm, rel=0.01),
        "phase": "learning",
    }
    assert (lines[-1]["phase"], lines[-1]["distance"] > 1) == ("watching", True)
    assert "fan de: watching, outer_race" in invoke_replay(rpm_cells, "--verdicts").stdout.splitlines()[-1]


def test_rpm_is_the_fleet_speed_if_the_row_states_none_and_otherwise_null(tmp_path):
    (tmp_path / "fleet.yaml").write_text(f"defaults: {{rpm: {MACHINE.rpm}}}")
    [with_fleet] = parse_lines(invoke_replay([""], "--verdicts", "--json", "--fleet", "fleet.yaml"))
    [without_fleet] = parse_lines(invoke_replay([""], "--verdicts", "--json"))
    assert (with_fleet["rpm"], without_fleet["rpm"]) == (pytest.approx(MACHINE.rpm, rel=0.01), None)


def test_speed_range_of_a_row_replaces_the_fleet_speed_for_that_row_only(tmp_path, monkeypatch):
    (tmp_path / "fleet.yaml").write_text("defaults: {rpm: 1480}")
    extract_features, speeds = features.extract_features, []

    def record_speeds(captures, setups):
        speeds.extend((setup.rpm, setup.rpm_range) for setup in setups)
        return extract_features(captures, setups)

    monkeypatch.setattr(features, "extract_features", record_speeds)
    assert invoke_replay(["900-1480", "", "500-700"], "--fleet", "fleet.yaml").exit_code == 0
    assert speeds == [(None, (900, 1480)), (1480, None), (None, (500, 700))]


def test_verdicts_option_is_rejected_with_a_remote_ingest():
    result = invoke_replay([""], "--verdicts", "--to", "")
    assert (result.exit_code, "Omit --to" in result.stderr) == (1, True)

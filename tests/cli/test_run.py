"""`rotorwatch run`, the embedded runtime, with the backup, restore and replay commands."""

import signal

import numpy as np
import pytest

from rotorwatch_services.store.tables import MACHINES
from tests.simulated_captures import LEARNING_CAPTURES, simulate_captures
from tests.stack import Stack
from tests.store_contents import read_store_contents


def test_alarm_survives_sigkill_and_is_restored_from_a_backup_but_not_from_the_live_database(tmp_path):
    embedded = Stack(tmp_path / "data", "--learn", LEARNING_CAPTURES, command="run").start()
    try:
        embedded.send_captures(simulate_captures("pump", 1, healthy=LEARNING_CAPTURES + 2, faulty=LEARNING_CAPTURES))
        expected_alarms = embedded.get_alarms()
        assert "in use" in embedded.run_cli("run", "--data", embedded.data_directory).stderr
    finally:
        embedded.stop(signal.SIGKILL)
    assert (
        "live database"
        in embedded.run_cli("restore", embedded.data_directory / "state.sqlite", "--data", tmp_path / "copy").stderr
    )
    assert embedded.run_cli("backup", tmp_path / "backup", "--data", embedded.data_directory).returncode == 0
    assert embedded.run_cli("restore", tmp_path / "backup", "--data", tmp_path / "copy").returncode == 0
    with embedded:
        assert embedded.get_alarms() == expected_alarms and [alarm["condition"] for alarm in expected_alarms] == [
            "outer_race"
        ]
    assert read_store_contents(Stack(tmp_path / "copy", command="run").store) == read_store_contents(embedded.store)

    (embedded.data_directory / "redis").mkdir()  # as if `up` had run here later, so the SQLite state may be stale
    assert "not running" in embedded.run_cli("backup", tmp_path / "backup", "--data", embedded.data_directory).stderr


def test_replay_applies_the_fleet_sensitivity_only_if_the_unit_matches_or_is_unstated(tmp_path):
    np.save(tmp_path / "wave.npy", np.random.default_rng(0).normal(0, 10, 12_000))
    rows = [f"wave.npy,12000,{unit},{unit or 'unstated'}" for unit in ("V", "mV", "")]
    (tmp_path / "manifest.csv").write_text("\n".join(["path,rate,unit,machine", *rows]))
    (tmp_path / "fleet.yaml").write_text("defaults: {unit: mV, sensitivity: 100 mV/g}")
    with Stack(tmp_path / "data", "--fleet", tmp_path / "fleet.yaml", command="run") as embedded:
        assert embedded.run_cli("replay", tmp_path / "manifest.csv", "--to", embedded.ingest_url).returncode == 0
    verdicts = {name: machine.sensors["sensor"].last for name, machine in MACHINES.get_all(embedded.store).items()}
    assert verdicts["V"].velocity is None
    assert [verdicts["mV"].rms, verdicts["unstated"].rms] == pytest.approx([0.1, 0.1], rel=0.03)


def test_manifest_row_at_zero_rpm_is_a_stopped_machine(tmp_path):
    np.save(tmp_path / "wave.npy", np.random.default_rng(0).normal(0, 1, 12_000))
    (tmp_path / "manifest.csv").write_text("path,rate,rpm,machine\nwave.npy,12000,0,pump")
    with Stack(tmp_path / "data", command="run") as embedded:
        assert embedded.run_cli("replay", tmp_path / "manifest.csv", "--to", embedded.ingest_url).returncode == 0
    assert MACHINES.get(embedded.store, "pump").sensors["sensor"].last.phase == "stopped"

"""Every later release must read data stored in format 1. Never regenerate these samples: add new ones."""

from pathlib import Path

from rotorwatch.config.fleet import Fleet
from rotorwatch.serialization import messages
from rotorwatch_services.runtime import pipeline
from rotorwatch_services.settings import Settings
from rotorwatch_services.store import tables
from rotorwatch_services.store.backup import load_backup, restore_backup
from rotorwatch_services.store.sqlite import SqliteStore

SAMPLE_DIRECTORY = Path(__file__).parents[1] / "formats"


def restore_sample_state():
    restore_backup(store := SqliteStore(), load_backup(SAMPLE_DIRECTORY / "state-1.sqlite"))
    return store


def test_every_table_of_the_stored_state_decodes():
    store = restore_sample_state()
    all_tables = [table for table in vars(tables).values() if isinstance(table, tables.Table)]
    assert all(table.get_all(store) for table in all_tables)
    [alarm] = tables.ALARMS.get(store, "pump")
    assert (alarm.condition, alarm.acknowledged_by) == ("outer_race", "day shift")
    assert tables.SNAPSHOTS.get(store, alarm.id).marks
    [closed] = tables.HISTORY.get(store, "fan")
    assert (closed.outcome, closed.events[-1].note) == ("repaired", "new bearing")
    assert tables.CHECKPOINTS.get(store, "shift\n0").offset == 7


def list_baseline_statistics(store):
    return [
        (key, mode.count, mode.mean_values.tolist(), mode.variance.tolist(), mode.limits.tolist())
        for key, baseline in tables.BASELINES.get_all(store).items()
        for state in baseline.states
        for mode in state.modes
    ]


def test_stored_messages_are_evaluated_against_the_stored_baseline():
    store = restore_sample_state()
    baselines, initial_count = (
        list_baseline_statistics(store),
        tables.MACHINES.get(store, "pump").sensors["de"].capture_count,
    )
    records = [record for _, record in messages.decode_message((SAMPLE_DIRECTORY / "message-1.bin").read_bytes())]
    assert [type(record).__name__ for record in records] == [
        "Capture",
        "Features",
        "Latents",
        "Verdict",
        "Command",
        "Tick",
    ]
    verdicts = []
    for record in records:
        pipeline.process_records([record], store, Settings(), Fleet())
        verdicts.append(tables.MACHINES.get(store, "pump").sensors["de"].last)
    assert [(verdict.phase, verdict.condition) for verdict in verdicts[:4]] == [("watching", "healthy")] * 2 + [
        ("watching", "outer_race")
    ] * 2
    machine = tables.MACHINES.get(store, "pump")
    assert machine.maintenance and machine.sensors["de"].capture_count == initial_count + 4
    assert list_baseline_statistics(store) == baselines

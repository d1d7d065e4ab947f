"""Backup and restore, on both stores."""

import pytest

from rotorwatch.errors import BadInput, TryLater
from rotorwatch_services.store import initialize_store
from rotorwatch_services.store.backup import load_backup, restore_backup, save_backup


def test_restore_recovers_all_rows_and_overwrites_machines_only_with_replace(store, tmp_path):
    initialize_store(store)
    store.write({"machines": {f"m{index}": b"old" for index in range(2500)}, "history": {"m1": b"h"}}, {})
    saved_tables = save_backup(store, tmp_path / "backup")
    store.write({"machines": {"new": b"x", "m1": b"changed"}}, {})
    with pytest.raises(BadInput, match="--replace"):
        restore_backup(store, load_backup(tmp_path / "backup"))
    restore_backup(store, load_backup(tmp_path / "backup"), replace=True)
    assert store.dump() == saved_tables and len(saved_tables["machines"]) == 2500


def test_empty_store_does_not_overwrite_an_existing_backup(store, tmp_path):
    (tmp_path / "backup").write_text("good")
    with pytest.raises(TryLater):
        save_backup(store, tmp_path / "backup")
    assert (tmp_path / "backup").read_text() == "good"

"""Backups: the whole store as one SQLite file, which can be restored into either runtime."""

import tempfile
from contextlib import closing
from itertools import batched
from pathlib import Path

from rotorwatch.errors import BadInput
from rotorwatch_services.store import Store, is_initialized, require_initialized_store
from rotorwatch_services.store.sqlite import SqliteStore
from rotorwatch_services.store.tables import BASELINES, MACHINES, NAMES, TRACKS

type Tables = dict[str, dict[str, bytes]]
_ROWS_PER_WRITE = 1000


def save_backup(store: Store, path: Path) -> Tables:
    """Write a backup of `store` to `path`, replacing an existing file atomically. Return the saved tables."""
    require_initialized_store(store)
    tables = {name: rows for name, rows in store.dump().items() if name in NAMES}
    with tempfile.TemporaryDirectory(dir=path.parent) as directory:
        with closing(SqliteStore(temporary_path := Path(directory, "backup"))) as backup:
            backup.write(tables, {})
        temporary_path.chmod(0o600)
        temporary_path.replace(path)
    return tables


def load_backup(path: Path) -> Tables:
    if Path(f"{path}-wal").exists():
        raise BadInput(
            f"{path} is a live database, with part of its data in {path.name}-wal. "
            f"Create a backup with `rotorwatch backup FILE --data {path.parent}`."
        )
    with closing(SqliteStore(path, read_only=True)) as backup:
        if not is_initialized(backup):
            raise BadInput(f"{path}: not a Rotorwatch backup. Pass a file written by `rotorwatch backup`.")
        return backup.dump()


def restore_backup(store: Store, tables: Tables, replace: bool = False) -> None:
    """Replace the contents of `store` with `tables`. Unless `replace` is true, the store must hold no machines.

    The format version is deleted first and written last, so that running services wait until the restore is complete.
    """
    if is_initialized(store) and not replace and (store.keys(TRACKS.name) or store.keys(MACHINES.name)):
        raise BadInput("the store already holds machines. Pass --replace to delete them.")
    store.write({"meta": {"format": None}}, {})
    for name in sorted(NAMES, key=lambda name: name == "meta"):
        rows: dict[str, bytes | None] = {**dict.fromkeys(store.keys(name)), **tables.get(name, {})}
        for chunk in batched(rows.items(), _ROWS_PER_WRITE, strict=False):
            store.write({name: dict(chunk)}, {})


def describe_backup(tables: Tables) -> str:
    return f"{len(tables.get(BASELINES.name, ())):,} baselines of {len(tables.get(MACHINES.name, ())):,} machines"

"""The SQLite store: the embedded runtime's state file, and the backup format."""

import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from rotorwatch.errors import Fatal, TryLater
from rotorwatch_services.store import Rows, StaleStateError


class SqliteStore:
    def __init__(self, path: Path | None = None, read_only: bool = False) -> None:
        """If `path` is None, the database is in memory."""
        self._lock = threading.Lock()
        self._location = path or ":memory:"
        try:
            uri = f"{path.resolve().as_uri()}?immutable={read_only:d}" if path else ":memory:"
            self._db = sqlite3.connect(uri, uri=True, check_same_thread=False, isolation_level=None)
            self._db.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                "CREATE TABLE IF NOT EXISTS state (name TEXT, key TEXT, value BLOB, PRIMARY KEY (name, key))"
            )
        except sqlite3.Error as error:
            raise Fatal(f"{path}: cannot open it as a Rotorwatch state database: {error}") from error

    @contextmanager
    def _begin_transaction(self, mode: str = "DEFERRED") -> Iterator[sqlite3.Connection]:
        try:
            with self._lock, self._db:
                self._db.execute(f"BEGIN {mode}")
                yield self._db
        except sqlite3.DatabaseError as error:
            raise TryLater(f"{self._location}: {error}") from error

    def _read_value(self, name: str, key: str) -> bytes | None:
        row = self._db.execute("SELECT value FROM state WHERE name = ? AND key = ?", (name, key)).fetchone()
        return row[0] if row else None

    def read(self, keys: Mapping[str, Sequence[str]]) -> dict[str, dict[str, bytes | None]]:
        with self._begin_transaction():
            return {name: {key: self._read_value(name, key) for key in row_keys} for name, row_keys in keys.items()}

    def read_table(self, name: str) -> dict[str, bytes]:
        with self._begin_transaction() as db:
            return dict(db.execute("SELECT key, value FROM state WHERE name = ?", (name,)))

    def keys(self, name: str) -> list[str]:
        with self._begin_transaction() as db:
            return [key for (key,) in db.execute("SELECT key FROM state WHERE name = ?", (name,))]

    def write(self, rows: Rows, expected: Rows) -> None:
        changes = [(name, key, value) for name, table in rows.items() for key, value in table.items()]
        with self._begin_transaction("IMMEDIATE") as db:
            if any(
                self._read_value(name, key) != value for name, table in expected.items() for key, value in table.items()
            ):
                raise StaleStateError
            db.executemany(
                "DELETE FROM state WHERE name = ? AND key = ?", [row[:2] for row in changes if row[2] is None]
            )
            db.executemany(
                "INSERT INTO state VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET value = excluded.value",
                [row for row in changes if row[2] is not None],
            )

    def dump(self) -> dict[str, dict[str, bytes]]:
        tables: dict[str, dict[str, bytes]] = {}
        with self._begin_transaction() as db:
            for name, key, value in db.execute("SELECT name, key, value FROM state"):
                tables.setdefault(name, {})[key] = value
        return tables

    def close(self) -> None:
        with self._lock:
            self._db.close()

"""A unit of work over the store: rows are loaded as mutable objects, and changes are committed in one fenced write."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from rotorwatch.serialization.codec import pack_value, unpack_value
from rotorwatch_services.store import Rows, StaleStateError, Store
from rotorwatch_services.store.tables import Table


class Transaction:
    def __init__(self, store: Store, fence: Rows | None = None) -> None:
        """Reads by key and the commit raise StaleStateError if the stored rows differ from those in `fence`."""
        self.store = store
        self._fence = fence or {}
        self._stored: dict[str, dict[str, bytes | None]] = defaultdict(dict)  # as read from the store
        self._changed: dict[str, dict[str, bytes | None]] = defaultdict(dict)  # as of the last savepoint
        self._objects: dict[tuple[str, str], Any] = {}  # accessed since the last savepoint, by table name and key
        self._scanned_tables: dict[str, dict[str, Any]] = {}

    def prefetch(self, *requests: tuple[Table[Any], Iterable[str]]) -> None:
        """Load the rows of each (table, keys) pair in one round trip."""
        missing_keys = {table.name: list(set(keys).difference(self._stored[table.name])) for table, keys in requests}
        if not any(missing_keys.values()):
            return
        fetched = self.store.read(missing_keys | {name: list(rows) for name, rows in self._fence.items()})
        if any(fetched[name] != rows for name, rows in self._fence.items()):
            raise StaleStateError
        for name in missing_keys:
            self._stored[name] |= fetched[name]

    def find[T](self, table: Table[T], key: str) -> T | None:
        """Return the object at `key`, or None. Changes to the object are part of the transaction."""
        if (table.name, key) not in self._objects:
            rows = self._changed[table.name]
            if key not in rows and key not in (rows := self._stored[table.name]):
                self.prefetch((table, [key]))
            data = rows[key]
            if data is None:
                return None
            self._objects[table.name, key] = unpack_value(data, table.row_type)
        value: T | None = self._objects[table.name, key]
        return value

    def get_or_create[T](self, table: Table[T], key: str, default_factory: Callable[[], T]) -> T:
        """Return the object at `key`, inserting the result of `default_factory` if there is none."""
        value = self.find(table, key)
        if value is None:
            value = self._objects[table.name, key] = default_factory()
        return value

    def scan[T](self, table: Table[T]) -> dict[str, T]:
        """Return all rows of `table` as of this transaction's first scan, without its own changes."""
        if table.name not in self._scanned_tables:
            self._scanned_tables[table.name] = table.get_all(self.store)
        return self._scanned_tables[table.name]

    def put[T](self, table: Table[T], key: str, value: T | None) -> None:
        """Set the row at `key`, or delete it if `value` is None."""
        self._objects[table.name, key] = value

    def create_savepoint(self) -> None:
        """Serialize the changes so far, so that `rollback_to_savepoint` keeps them."""
        for (name, key), value in self._objects.items():
            data = None if value is None else pack_value(value)
            if key in self._changed[name] or self._stored[name].get(key, b"") != data:
                self._changed[name][key] = data
        self._objects.clear()

    def rollback_to_savepoint(self) -> None:
        self._objects.clear()

    def commit(self) -> None:
        self.create_savepoint()
        if any(self._changed.values()):
            self.store.write(self._changed, self._fence)

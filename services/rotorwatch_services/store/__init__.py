"""The state store: named key-value tables, in Redis or in a SQLite file. `tables` defines their contents."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from rotorwatch.errors import Fatal, TryLater

FORMAT_VERSION = 1
EMPTY_STORE_MESSAGE = (
    "the store is empty: baselines and alarms are lost. "
    "Load a backup with `rotorwatch restore FILE`, or reinitialize it with `rotorwatch restore --empty`."
)
type Rows = Mapping[str, Mapping[str, bytes | None]]  # by table name and key; None means that the row does not exist


class StaleStateError(Exception):
    """Another worker has written the state since it was read. Reload it and process the batch again."""


class Store(Protocol):
    def read(self, keys: Mapping[str, Sequence[str]]) -> dict[str, dict[str, bytes | None]]:
        """Read the rows of `keys`, which is indexed by table name, from one consistent snapshot."""

    def read_table(self, name: str) -> dict[str, bytes]:
        """Read all rows of the table `name`."""

    def keys(self, name: str) -> list[str]:
        """List the keys of the table `name`."""

    def write(self, rows: Rows, expected: Rows) -> None:
        """Write `rows` atomically and durably, or raise StaleStateError if a stored row differs from `expected`."""

    def dump(self) -> dict[str, dict[str, bytes]]:
        """Read all tables from one consistent snapshot."""


def is_initialized(store: Store) -> bool:
    """Return whether `store` has a format version. Raise Fatal if that version is unsupported."""
    version = store.read({"meta": ["format"]})["meta"]["format"]
    if version is not None and int(version) != FORMAT_VERSION:
        raise Fatal(
            f"the stored state has format {int(version)}, but this release reads format {FORMAT_VERSION}. "
            "Upgrade Rotorwatch."
        )
    return version is not None


def initialize_store(store: Store) -> None:
    if not is_initialized(store):
        store.write({"meta": {"format": b"%d" % FORMAT_VERSION}}, {})


def require_initialized_store(store: Store) -> None:
    """Raise TryLater if `store` has lost its data, which callers would otherwise report as having no alarms."""
    if not is_initialized(store):
        raise TryLater(EMPTY_STORE_MESSAGE)

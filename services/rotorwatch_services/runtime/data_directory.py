"""The data directory of `run` and `up`."""

import fcntl
import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from rotorwatch.errors import Fatal
from rotorwatch_services.store.sqlite import SqliteStore

STATE_FILE = "state.sqlite"
_DEPLOYMENT_FILE = "servers.json"


@contextmanager
def lock_data_directory(directory: Path) -> Iterator[None]:
    """Hold an exclusive lock on `directory`, creating it if necessary."""
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (directory / "lock").open("w") as lock_file:
        try:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Fatal(
                f"{directory} is in use by another Rotorwatch process. Stop it, or pass another --data."
            ) from None
        (directory / _DEPLOYMENT_FILE).unlink(missing_ok=True)
        try:
            yield
        finally:
            (directory / _DEPLOYMENT_FILE).unlink(missing_ok=True)


def write_deployment_settings(directory: Path, values: dict[str, str | None]) -> None:
    """Record the server addresses and the fleet file of a running `up`, for commands such as `backup`."""
    (directory / _DEPLOYMENT_FILE).write_text(json.dumps(values))


def read_deployment_settings(directory: Path) -> dict[str, str | None]:
    file = directory / _DEPLOYMENT_FILE
    return dict(json.loads(file.read_text())) if file.exists() else {}


@contextmanager
def open_locked_store(directory: Path) -> Iterator[SqliteStore]:
    with lock_data_directory(directory), closing(SqliteStore(directory / STATE_FILE)) as store:
        yield store

"""Selects the deployment that a command operates on: the one in the environment, or the one in the data directory."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from rotorwatch.errors import BadInput
from rotorwatch_services.runtime.data_directory import STATE_FILE, open_locked_store, read_deployment_settings
from rotorwatch_services.settings import Settings, read_settings
from rotorwatch_services.store import Store
from rotorwatch_services.store.redis import RedisStore
from rotorwatch_services.store.sqlite import SqliteStore

_REDIS_TIMEOUT_SECONDS = 300  # a backup reads the whole store in one transaction


def resolve_settings(data_directory: Path) -> Settings:
    return read_settings(**read_deployment_settings(data_directory))


@contextmanager
def open_store(data_directory: Path, writable: bool) -> Iterator[Store]:
    """Open the deployment's store. If it is SQLite and `writable` is true, also lock `data_directory`."""
    settings = resolve_settings(data_directory)
    state_path = data_directory / STATE_FILE
    if settings.redis:
        yield RedisStore(settings, timeout_seconds=_REDIS_TIMEOUT_SECONDS)
    elif (data_directory / "redis").exists():
        alternative = f", or move {STATE_FILE} to a separate directory" if state_path.exists() else ""
        raise BadInput(
            f"{data_directory} holds the state of `rotorwatch up`, which is not running. Start it first{alternative}."
        )
    elif writable:
        with open_locked_store(data_directory) as store:
            yield store
    elif state_path.exists():
        with closing(SqliteStore(state_path)) as store:
            yield store
    else:
        raise BadInput(
            f"there is no state in {data_directory}. Pass --data, or set ROTORWATCH_REDIS and ROTORWATCH_KAFKA."
        )

import pytest

from rotorwatch_services.settings import Settings
from rotorwatch_services.store.redis import RedisStore
from rotorwatch_services.store.sqlite import SqliteStore
from tests.stack import add_unique_prefix


@pytest.fixture(params=["sqlite", "redis"])
def store(request, tmp_path):
    if request.param == "sqlite":
        return SqliteStore(tmp_path / "odd ?name#.sqlite")
    env = add_unique_prefix(request.getfixturevalue("servers"))
    return RedisStore(Settings(redis=env["ROTORWATCH_REDIS"], prefix=env["ROTORWATCH_PREFIX"]))

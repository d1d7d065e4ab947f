"""The Store contract, for both SQLite and Redis."""

import pytest

from rotorwatch.errors import Fatal, TryLater
from rotorwatch_services.settings import Settings
from rotorwatch_services.store import StaleStateError, is_initialized, require_initialized_store
from rotorwatch_services.store.redis import RedisStore
from tests.support import find_free_ports


def test_rows_are_written_read_and_deleted(store):
    store.write({"machines": {"a\nü*": b"\x00\xff", "b": b"2"}, "due": {"b": b"3"}}, {})
    store.write({"machines": {"b": None}}, {})
    assert store.read({"machines": ["a\nü*", "b"], "due": []}) == {
        "machines": {"a\nü*": b"\x00\xff", "b": None},
        "due": {},
    }
    assert (store.keys("due"), store.read_table("due")) == (["b"], {"b": b"3"})
    assert store.dump() == {"machines": {"a\nü*": b"\x00\xff"}, "due": {"b": b"3"}}


@pytest.mark.parametrize("expected_value", [None, b"1"])
def test_stale_writer_writes_nothing(store, expected_value):
    store.write({"checkpoints": {"p": b"2"}}, {"checkpoints": {"p": None}})
    with pytest.raises(StaleStateError):
        store.write({"machines": {"a": b"x"}, "checkpoints": {"p": b"3"}}, {"checkpoints": {"p": expected_value}})
    assert store.dump() == {"checkpoints": {"p": b"2"}}


def test_empty_store_and_newer_format_raise_errors_that_name_the_cause(store):
    with pytest.raises(TryLater, match="empty"):
        require_initialized_store(store)
    store.write({"meta": {"format": b"2"}}, {})
    with pytest.raises(Fatal, match="format 2, but this release reads format 1"):
        is_initialized(store)


def test_unreachable_redis_raises_a_retryable_error():
    with pytest.raises(TryLater, match="Redis"):
        RedisStore(Settings(redis=f"redis://127.0.0.1:{find_free_ports()}")).read_table("alarms")

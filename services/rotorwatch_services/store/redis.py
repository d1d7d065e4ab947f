"""The Redis store, with one hash per table."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from rotorwatch.errors import BadInput, TryLater
from rotorwatch_services.settings import Settings
from rotorwatch_services.store import Rows, StaleStateError
from rotorwatch_services.store.tables import NAMES

# ARGV is the count of expected rows, then (index in KEYS, key, value) for each expected row and each row to write.
# An empty value means that the row does not exist. When out of memory, Redis rejects either a script's first write or
# none of its writes, so the script is atomic.
_COMPARE_AND_WRITE_SCRIPT = """
local first_write = 2 + 3 * tonumber(ARGV[1])
for i = 2, first_write - 1, 3 do
    if (redis.call("HGET", KEYS[tonumber(ARGV[i])], ARGV[i + 1]) or "") ~= ARGV[i + 2] then return 0 end
end
for i = first_write, #ARGV, 3 do
    local table = KEYS[tonumber(ARGV[i])]
    if ARGV[i + 2] == "" then redis.call("HDEL", table, ARGV[i + 1])
    else redis.call("HSET", table, ARGV[i + 1], ARGV[i + 2]) end
end
return 1
"""


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except redis.RedisError as error:
        raise TryLater(f"Redis: {error}") from error


class RedisStore:
    def __init__(self, settings: Settings, timeout_seconds: float = 5) -> None:
        url = settings.redis or ""
        if not url.startswith(("redis://", "rediss://")):
            raise BadInput("ROTORWATCH_REDIS is not a Redis URL. Set it to one such as redis://127.0.0.1:6379.")
        if settings.redis_ca and not url.startswith("rediss://"):
            raise BadInput(
                "ROTORWATCH_REDIS_CA is set, but ROTORWATCH_REDIS does not start with rediss://. Use rediss:// for TLS."
            )
        tls_options = {"ssl_ca_certs": settings.redis_ca} if settings.redis_ca else {}
        self._redis: Any = redis.Redis.from_url(
            url,
            password=settings.redis_password,
            socket_timeout=timeout_seconds,
            socket_connect_timeout=timeout_seconds,
            retry=Retry(NoBackoff(), 0),
            **tls_options,
        )
        self._prefix = f"{settings.prefix}:"
        self._compare_and_write = self._redis.register_script(_COMPARE_AND_WRITE_SCRIPT)

    def read(self, keys: Mapping[str, Sequence[str]]) -> dict[str, dict[str, bytes | None]]:
        requests = {name: row_keys for name, row_keys in keys.items() if row_keys}
        # A Redis that is out of memory rejects transactions, but still serves a single read.
        with _translate_errors(), self._redis.pipeline(transaction=len(requests) > 1) as pipeline:
            for name, row_keys in requests.items():
                pipeline.hmget(self._prefix + name, row_keys)
            values = dict(zip(requests, pipeline.execute(), strict=True))
        return {name: dict(zip(row_keys, values.get(name, ()), strict=True)) for name, row_keys in keys.items()}

    def read_table(self, name: str) -> dict[str, bytes]:
        with _translate_errors():
            return {key.decode(): value for key, value in self._redis.hgetall(self._prefix + name).items()}

    def keys(self, name: str) -> list[str]:
        with _translate_errors():
            return [key.decode() for key in self._redis.hkeys(self._prefix + name)]

    def write(self, rows: Rows, expected: Rows) -> None:
        key_indexes = {name: b"%d" % index for index, name in enumerate({*rows, *expected}, 1)}
        arguments = [b"%d" % sum(map(len, expected.values()))]
        for name, table in (*expected.items(), *rows.items()):
            for key, value in table.items():
                arguments += key_indexes[name], key.encode(), value or b""
        with _translate_errors():
            if not self._compare_and_write([self._prefix + name for name in key_indexes], arguments):
                raise StaleStateError

    def dump(self) -> dict[str, dict[str, bytes]]:
        with _translate_errors(), self._redis.pipeline(transaction=True) as pipeline:
            for name in NAMES:
                pipeline.hgetall(self._prefix + name)
            tables = zip(NAMES, pipeline.execute(), strict=True)
        return {name: {key.decode(): value for key, value in rows.items()} for name, rows in tables if rows}

"""Helpers that many tests share."""

import os
import random
import signal
import socket
import time
from contextlib import ExitStack, contextmanager, suppress

import pytest


def skip_or_fail(reason):
    """Skip a test whose data or server is missing. In CI, which must provide them, fail it."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def wait_until(predicate, timeout_seconds=60):
    """Poll `predicate` until it returns a truthy value, and return that value."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := predicate()):
        assert time.monotonic() < deadline, f"timed out after {timeout_seconds} s; the last result was {result!r}"
        time.sleep(0.1)
    return result


@contextmanager
def suspend_process(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def find_free_ports(count=1):
    """Return the first of `count` consecutive free loopback ports, below the ephemeral port range."""
    while True:
        first_port = random.SystemRandom().randrange(10_000, 32_000)
        with ExitStack() as listeners, suppress(OSError):
            for port in range(first_port, first_port + count):
                listeners.enter_context(socket.create_server(("127.0.0.1", port)))
            return first_port

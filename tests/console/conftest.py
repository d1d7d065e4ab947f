import pytest

from rotorwatch_services.console import commands
from tests.console.harness import serve_console

FLEET = [
    {"name": "pump", "site": "north", "team": "water", "gateway": "gw1", "sensors": ["de", "nde"]},
    {"name": "spare", "site": "south"},
]


@pytest.fixture
def console():
    with serve_console(FLEET, learn=12) as harness:
        yield harness


@pytest.fixture
def backlog(console, monkeypatch):
    """Queue commands until `console.drain_backlog()`."""
    monkeypatch.setattr(commands, "APPLY_TIMEOUT_S", 0.1)
    console.queued_commands = []

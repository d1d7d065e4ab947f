"""Fencing and savepoints, on both stores."""

import pytest

from rotorwatch.alarms.timeouts import IngestClock
from rotorwatch_services.store import StaleStateError
from rotorwatch_services.store.tables import CLOCKS, DEADLINES
from rotorwatch_services.store.transaction import Transaction


def test_read_raises_after_a_fenced_row_has_changed(store):
    transaction = Transaction(store, {"checkpoints": {"p": None}})
    store.write({"checkpoints": {"p": b"2"}}, {})
    with pytest.raises(StaleStateError):
        transaction.find(DEADLINES, "a")


def test_changes_after_the_savepoint_are_not_committed_after_a_rollback(store):
    transaction = Transaction(store)
    transaction.get_or_create(CLOCKS, "0", IngestClock).latest = 1
    transaction.create_savepoint()
    transaction.get_or_create(CLOCKS, "0", IngestClock).latest = 2
    transaction.put(DEADLINES, "a", 5.0)
    transaction.rollback_to_savepoint()
    transaction.commit()
    assert (CLOCKS.get_all(store), DEADLINES.get_all(store)) == ({"0": IngestClock(1)}, {})

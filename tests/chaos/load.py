"""A steady, seeded stream of captures, and a fault-free reference run on those that ingest accepted."""

import itertools
import threading

import numpy as np

from rotorwatch.config.fleet import Fleet
from rotorwatch_services.client import Client
from rotorwatch_services.runtime import pipeline
from rotorwatch_services.store.sqlite import SqliteStore
from tests.simulated_captures import LEARNING_CAPTURES, simulate_captures
from tests.store_contents import read_store_contents

_CONCURRENT_MACHINES = 8
_SEND_INTERVAL_SECONDS = 0.2
_FAULT_CYCLE = ("outer_race", None, "inner_race", None)


def _generate_batches(seed):
    """Yield a capture per machine. Lifetimes are staggered, so some are always learning and some are failing."""
    machine_indices = itertools.count()

    def simulate_next_machine(capture_count):
        index = next(machine_indices)
        rng, fault = np.random.default_rng([seed, index]), _FAULT_CYCLE[index % len(_FAULT_CYCLE)]
        return simulate_captures(f"m{seed}-{index}", rng, LEARNING_CAPTURES + capture_count, capture_count, fault)

    streams = [simulate_next_machine(4 + 2 * slot) for slot in range(_CONCURRENT_MACHINES)]
    while True:
        captures = []
        for slot in range(_CONCURRENT_MACHINES):
            if (capture := next(streams[slot], None)) is None:
                streams[slot] = simulate_next_machine(15)
                capture = next(streams[slot])
            captures.append(capture)
        yield captures


class LoadGenerator:
    """A gateway that retries each request until it gets a 2xx response."""

    def __init__(self, url, settings, seed):
        self.accepted_count = 0
        self.latest_captures = []  # the last batch that ingest accepted
        self.send_lock = threading.Lock()  # acquire it to pause the load
        self._url, self._settings, self._seed = url, settings, seed
        self._pending_captures, self._reference_store = [], SqliteStore()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._send_batches, daemon=True)
        self._thread.start()

    def _send_batches(self):
        with Client(self._url, patience=120) as client:
            for captures in _generate_batches(self._seed):
                if self._stopped.wait(_SEND_INTERVAL_SECONDS):
                    return
                with self.send_lock:
                    client.send_captures(captures)
                    self._pending_captures += captures
                    self.accepted_count += len(captures)
                    self.latest_captures = captures

    def compute_expected_contents(self):
        """Return the reference store's contents. The caller must hold `send_lock`."""
        assert self._thread.is_alive(), "the load generator's thread has exited"
        pipeline.process_records(self._pending_captures, self._reference_store, self._settings, Fleet())
        self._pending_captures = []
        return read_store_contents(self._reference_store)

    def stop(self):
        self._stopped.set()
        self._thread.join(5)

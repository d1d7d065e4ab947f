"""Captures of simulated machines, for pipeline tests."""

import numpy as np

from rotorwatch.captures import make_capture
from rotorwatch.simulator import Machine, simulate

LEARNING_CAPTURES = 10
SAMPLE_RATE_HZ = 12_000
START_TIME = 1_700_000_000


def format_bearing_orders(bearing):
    """Format a bearing's defect orders as the `bearing` field of a capture."""
    return " ".join(f"{order}={getattr(bearing, order):.4f}" for order in ("bpfo", "bpfi", "bsf", "ftf"))


def simulate_captures(machine_name, rng, healthy, faulty=0, fault="outer_race", sensor="de", seconds=0.5, first=0):
    """Yield `healthy` captures of a random machine, then `faulty` captures with `fault`, at intervals of 60 s."""
    machine = Machine.random(np.random.default_rng(rng))
    bearing = format_bearing_orders(machine.bearing)
    rng = np.random.default_rng(rng)
    for index in range(healthy + faulty):
        fault_options = {"fault": fault, "size": 0.8} if fault and index >= healthy else {}
        samples = simulate(machine, seconds, SAMPLE_RATE_HZ, rng, **fault_options)
        capture_time = START_TIME + 60 * (first + index)
        yield make_capture(
            machine_name, sensor, capture_time, SAMPLE_RATE_HZ, samples, "g", rpm=machine.rpm, bearing=bearing
        )

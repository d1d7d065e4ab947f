"""The section `speed`: the CPU time of features, encoder and shift for a healthy capture."""

import time
import timeit
from collections.abc import Callable, Iterator

import numpy as np
from scipy import fft

from rotorwatch.captures import make_capture
from rotorwatch.detection.operating_states import Baseline
from rotorwatch.diagnosis.context import SensorContext
from rotorwatch.diagnosis.evaluation import evaluate_capture
from rotorwatch.models.inference import encode_features, extract_features
from rotorwatch.records import SensorSetup
from rotorwatch.serialization import codec
from rotorwatch.simulator import Machine, simulate

from .scoring import Row
from .simulated import HELD_OUT_SEED

_SAMPLE_RATE_HZ = 25600
_LEARNING_CAPTURES = 4
_REPEAT_COUNT = 15


def generate_cpu_time_rows() -> Iterator[Row]:
    yield _measure_batch(1, sensor_count=100)
    yield _measure_batch(0.1, sensor_count=400)


def _measure_batch(seconds: float, sensor_count: int) -> Row:
    rng = np.random.default_rng(HELD_OUT_SEED)
    machines = [Machine.random(rng) for _ in range(sensor_count)]
    setups = [
        SensorSetup(bearings=(machine.bearing,), gears=machine.gears, rpm=machine.rpm, learn=_LEARNING_CAPTURES)
        for machine in machines
    ]
    states = [(Baseline(), SensorContext()) for _ in machines]

    def evaluate_batch() -> None:
        for latents, state in zip(encode_features(extract_features(batch, setups)), states, strict=True):
            evaluate_capture(latents, *state)

    def measure_microseconds(function: Callable[[], object]) -> float:
        times = timeit.repeat(function, "gc.enable()", time.process_time, _REPEAT_COUNT, 1)
        return min(times) / sensor_count * 1e6

    for _ in range(_LEARNING_CAPTURES + 1):
        signals = np.array([simulate(machine, seconds, _SAMPLE_RATE_HZ, rng) for machine in machines])
        batch = [make_capture("m", "s", 0, _SAMPLE_RATE_HZ, samples.copy(), "g") for samples in signals]
        evaluate_batch()
    total_us = measure_microseconds(evaluate_batch)
    single_fft_us = measure_microseconds(lambda: [fft.rfft(samples) for samples in signals])
    stacked_fft_us = measure_microseconds(lambda: fft.rfft(signals))
    state_bytes = np.mean([len(codec.pack_value(state)) for state in states])
    return (
        f"{seconds} s",
        f"{total_us:.0f} µs",
        f"{total_us / single_fft_us:.1f}",
        f"{total_us / stacked_fft_us:.1f}",
        f"{state_bytes:,.0f} bytes",
    )

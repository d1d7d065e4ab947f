"""Compare Rotorwatch with Quix Streams and per-frame Faust, then measure its sustained channels and latency."""

import json
import statistics
import time

import click
import numpy as np

from benchmarks.throughput.load import CHANNELS_PER_REQUEST, SAMPLE_RATE_HZ, Workload
from benchmarks.throughput.systems import LEARNING_CAPTURES, System, run_system

WORKLOADS = (Workload(1.0, 256), Workload(0.1, 256))
SYSTEM_NAMES = ("ours", "quix", "per_frame")
WARMUP_BACKLOG = 2000  # captures
MAX_DELAY_SECONDS = 2
LOAD_REDUCTION_FACTOR = 0.85
LATENCY_LOAD_FRACTION = 0.7


def measure_saturated(system: System, workload: Workload, seconds: float) -> tuple[float, float]:
    """Return samples per CPU second and captures per second at saturation, after learning and JVM warm-up."""
    warmup_count = workload.sensor_count * (1 if system.name == "per_frame" else 2 * LEARNING_CAPTURES)
    system.send_unthrottled(workload.sensor_count, max_backlog=workload.sensor_count)
    start_time = time.monotonic()
    system.send_unthrottled(warmup_count, max_backlog=WARMUP_BACKLOG)
    captures_per_second = warmup_count / (time.monotonic() - start_time)
    max_backlog = int(max(2 * captures_per_second, 256))
    system.send_unthrottled(int(captures_per_second * seconds / 4), max_backlog)

    initial_cpu, initial_count, start_time = system.get_cpu_seconds(), system.sent_count, time.monotonic()
    system.send_unthrottled(int(captures_per_second * seconds), max_backlog)
    capture_count, elapsed_seconds = system.sent_count - initial_count, time.monotonic() - start_time
    cpu_seconds = {name: total - initial_cpu[name] for name, total in sorted(system.get_cpu_seconds().items())}
    efficiency = capture_count * workload.capture_seconds * SAMPLE_RATE_HZ / sum(cpu_seconds.values())
    breakdown = ", ".join(f"{name} {used / capture_count * 1e6:,.0f}" for name, used in cpu_seconds.items())
    print(
        f"{system.name}, {workload.capture_seconds} s: {efficiency / 1e6:.2f} M samples per CPU second; "
        f"µs per capture: {breakdown}"
    )
    return efficiency, capture_count / elapsed_seconds


def measure_p99_latency(system: System, captures_per_second: float, seconds: float) -> float:
    """Return the upper bound, in seconds, of the histogram bucket that contains the 99th percentile."""
    before = system.read_metric("voting", "rotorwatch_latency_seconds_bucket")
    system.send_at_rate(captures_per_second, seconds)
    system.wait_until_drained()
    after = system.read_metric("voting", "rotorwatch_latency_seconds_bucket")
    total = after["+Inf"] - before["+Inf"]
    return min(float(bound) for bound in after if after[bound] - before[bound] >= 0.99 * total)


def can_sustain_channels(system: System, channel_count: int, seconds: float) -> bool:
    """Return whether the generator's overrun and the final backlog total less than MAX_DELAY_SECONDS."""
    start_time = time.monotonic()
    system.send_at_rate(channel_count, seconds)
    overrun_seconds = time.monotonic() - start_time - seconds
    backlog_seconds = (system.sent_count - system.get_processed_count()) / channel_count
    print(
        f"{channel_count} channels for {seconds:.0f} s: final delay {max(overrun_seconds, 0) + backlog_seconds:.1f} s"
    )
    print(f"peak MB: {system.get_peak_memory_mb()}")
    system.wait_until_drained()
    return overrun_seconds + backlog_seconds < MAX_DELAY_SECONDS


def reduce_channel_count(channel_count: float) -> int:
    return int(LOAD_REDUCTION_FACTOR * channel_count) // CHANNELS_PER_REQUEST * CHANNELS_PER_REQUEST


@click.command()
@click.option("--seconds", default=30.0, help="Duration of each measurement at saturation.")
@click.option("--hold", default=300.0, help="Seconds of sustained load; 0 skips that and the latency measurement.")
@click.option("--only", type=click.Choice(SYSTEM_NAMES), multiple=True)
def main(seconds: float, hold: float, only: tuple[str, ...]) -> None:
    efficiencies: dict[str, list[float]] = {name: [] for name in only or SYSTEM_NAMES}
    max_channels = 0.0
    for workload in WORKLOADS:
        for name, results in efficiencies.items():
            with run_system(name, workload) as system:
                efficiency, captures_per_second = measure_saturated(system, workload, seconds)
            results.append(efficiency)
            if (name, workload.capture_seconds) == ("ours", 1.0):
                max_channels = captures_per_second
    summary: dict[str, object] = {}
    if hold:
        channel_count = reduce_channel_count(max_channels)
        with run_system("ours", Workload(1.0, channel_count)) as system:
            system.send_unthrottled(channel_count * 2 * LEARNING_CAPTURES, max_backlog=WARMUP_BACKLOG)
            while not can_sustain_channels(system, channel_count, hold):
                channel_count = reduce_channel_count(channel_count)
            loaded_p99 = measure_p99_latency(system, LATENCY_LOAD_FRACTION * channel_count, hold / 5)
        with run_system("ours", Workload(1.0, 1), channels_per_request=1) as system:
            system.send_unthrottled(2 * LEARNING_CAPTURES, max_backlog=1)
            single_sensor_p99 = measure_p99_latency(system, 10, hold / 10)
        print(
            f"p99 from arrival to vote: under {loaded_p99} s at {LATENCY_LOAD_FRACTION:.0%} of that load, "
            f"under {single_sensor_p99} s for a single sensor"
        )
        summary = {"channels": channel_count, "p99_latency_s": max(loaded_p99, single_sensor_p99)}
    for peer in set(efficiencies) - {"ours"} if "ours" in efficiencies else ():
        ratios = np.divide(efficiencies["ours"], efficiencies[peer])
        print(f"ours against {peer}: {ratios[0]:.2f} times at 1 s, {ratios[1]:.2f} times at 0.1 s")
        summary[f"vs_{peer}"] = round(statistics.geometric_mean(ratios), 2)
    print(json.dumps(summary))


main()

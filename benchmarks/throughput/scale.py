"""Many sensors, long backlogs and several workers: `python -m benchmarks.throughput.scale --help`."""

import dataclasses
import itertools
import time
from concurrent.futures import ThreadPoolExecutor, wait

import click
import msgspec
import numpy as np
import redis
from msgspec.structs import replace

from benchmarks.throughput.load import SAMPLE_RATE_HZ, SENSORS_PER_MACHINE, TEMPLATE_COUNT, Workload, generate_requests
from benchmarks.throughput.systems import LEARNING_CAPTURES, System, run_system
from rotorwatch.captures import DEDUPLICATION_WINDOW, make_capture
from rotorwatch.config.fleet import Fleet
from rotorwatch.serialization.codec import pack_value
from rotorwatch_services.kafka.cluster import INPUT_TOPICS
from rotorwatch_services.local import stack
from rotorwatch_services.runtime import pipeline
from rotorwatch_services.settings import Settings
from rotorwatch_services.store.redis import RedisStore
from rotorwatch_services.store.sqlite import SqliteStore
from rotorwatch_services.store.tables import BASELINES, DEADLINES, MACHINES, TRACKS, TRENDS
from tests.stack import fetch_url
from tests.support import find_free_ports, wait_until

CAPTURE_INTERVAL_SECONDS = 600
MAX_REBALANCE_CAPTURES = 12_000


def _start_replica(system: System, name: str, service: str) -> None:
    settings = replace(system.settings, port=find_free_ports())
    system.supervisor.start(dataclasses.replace(stack.create_service_process(service, settings), name=name))
    system.urls[name] = f"http://{stack.get_service_address(settings)}"
    stack.wait_for_startup(system.supervisor, lambda: stack.is_ready(stack.get_service_address(settings)))


def _build_full_size_store() -> SqliteStore:
    """Return a store with one machine per template, after enough captures that its state has reached full size."""
    store = SqliteStore()
    sensor_count = SENSORS_PER_MACHINE * TEMPLATE_COUNT
    bodies = generate_requests(Workload(1.0, sensor_count), sensor_count)
    for index, body in enumerate(itertools.islice(bodies, DEDUPLICATION_WINDOW)):
        captures = []
        for fields in msgspec.msgpack.decode(body):
            samples = np.frombuffer(fields["samples"], np.int16)
            metadata = {name: fields[name] for name in ("sensitivity", "rpm", "bearing")}
            captures.append(
                make_capture(
                    fields["machine"],
                    fields["sensor"],
                    CAPTURE_INTERVAL_SECONDS * index,
                    SAMPLE_RATE_HZ,
                    samples,
                    "counts",
                    **metadata,
                )
            )
        pipeline.process_records(captures, store, Settings(learn=LEARNING_CAPTURES), Fleet())
    return store


@click.group()
def main() -> None:
    pass


@main.command("fleet")
@click.option("--sensors", default=100_000)
def measure_fleet(sensors: int) -> None:
    """Send one capture per sensor over ten minutes, to sensors with full-size state, while scraping the console."""
    template_store = _build_full_size_store()
    tables, machines = template_store.dump(), MACHINES.get_all(template_store)
    with run_system("ours", Workload(1.0, sensors)) as system:
        store = RedisStore(system.settings, timeout_seconds=60)
        for first_index in range(0, sensors // SENSORS_PER_MACHINE, TEMPLATE_COUNT):
            names = {f"machine-{offset}": f"machine-{first_index + offset}" for offset in range(TEMPLATE_COUNT)}
            rows = {
                MACHINES.name: {
                    copy_name: pack_value(replace(machines[template_name], name=copy_name))
                    for template_name, copy_name in names.items()
                }
            }
            for table in (TRACKS.name, BASELINES.name, TRENDS.name, DEADLINES.name):
                split_rows = ((key.partition("\n"), value) for key, value in tables[table].items())
                rows[table] = {
                    names[machine] + separator + suffix: value for (machine, separator, suffix), value in split_rows
                }
            store.write(rows, {})
        _start_replica(system, "console", "console")
        start_time = time.monotonic()
        with ThreadPoolExecutor() as pool:
            send_future = pool.submit(system.send_at_rate, sensors / CAPTURE_INTERVAL_SECONDS, CAPTURE_INTERVAL_SECONDS)
            while not wait([send_future], 30).done:
                assert fetch_url(f"{system.urls['console']}/metrics")[0] == 200
            send_future.result()
        system.wait_until_drained()
        used_bytes = redis.Redis.from_url(system.settings.redis).info("memory")["used_memory"]
        print(f"{system.sent_count:,} captures counted after {time.monotonic() - start_time:.0f} s")
        print(f"Redis: {used_bytes / sensors / 1000:.1f} KB per sensor. Peak MB: {system.get_peak_memory_mb()}")


@main.command("soak")
@click.option("--minutes", default=30.0)
@click.option("--backlog", default=20_000, help="The backlog, in captures of 51 KB.")
def run_soak_test(minutes: float, backlog: int) -> None:
    """Suspend each stage in turn until it has a backlog, then resume it and wait until it has drained."""
    with run_system("ours", Workload(1.0, 256)) as system:
        start_time = time.monotonic()
        for stage in itertools.cycle(INPUT_TOPICS):
            system.get_processes()[stage].suspend()
            try:
                system.send_at_rate(400, backlog / 400)
            finally:
                system.get_processes()[stage].resume()
            system.wait_until_drained()
            elapsed_minutes = (time.monotonic() - start_time) / 60
            memory_mb = {
                name: process.memory_info().rss // 10**6 for name, process in sorted(system.get_processes().items())
            }
            print(
                f"{elapsed_minutes:4.1f} min, {stage} has caught up. MB now: {memory_mb}, "
                f"at the peak: {system.get_peak_memory_mb()}",
                flush=True,
            )
            if elapsed_minutes >= minutes:
                return


@main.command("workers")
def measure_worker_shares() -> None:
    """Run two workers of each stage, and report the captures that each processes."""
    with run_system("ours", Workload(1.0, 1024)) as system:
        for stage in INPUT_TOPICS:
            _start_replica(system, f"{stage}-2", stage)

        def read_shares(stage: str) -> list[float]:
            return [system.read_metric(name, "rotorwatch_records_total")[""] for name in (stage, f"{stage}-2")]

        # This traffic only lets the consumer groups rebalance.
        while not all(share for stage in INPUT_TOPICS for share in read_shares(stage)):
            assert system.sent_count < MAX_REBALANCE_CAPTURES, "a worker has processed no capture"
            system.send_at_rate(200, 1)

        def wait_for_all_shares() -> dict[str, list[float]]:
            wait_until(lambda: all(sum(read_shares(stage)) >= system.sent_count for stage in INPUT_TOPICS))
            return {stage: read_shares(stage) for stage in INPUT_TOPICS}

        initial_shares, initial_count = wait_for_all_shares(), system.sent_count
        system.send_at_rate(200, 1024 * 5 / 200)
        for stage, shares in wait_for_all_shares().items():
            first_share, second_share = np.subtract(shares, initial_shares[stage])
            print(f"{stage}: {first_share:.0f} and {second_share:.0f} of {system.sent_count - initial_count} captures")


main()

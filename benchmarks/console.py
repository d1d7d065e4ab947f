"""CPU time of the console's pages, API and scrape, for a small fleet and a large one.

    python benchmarks/console.py [--redis redis://127.0.0.1:6379]

Each machine has one sensor, which is the most expensive case per sensor. One machine in twenty has an open alarm, and
one in five a closed one. The CPU time is that of this process, so it includes the HTTP client but not Redis. The last
two rows compare the console's own gauge formatting with prometheus_client's, without HTTP.
"""

import argparse
import asyncio
import secrets
import statistics
import time
from functools import partial
from types import SimpleNamespace

import numpy as np
from aiohttp.test_utils import TestClient, TestServer
from msgspec.structs import replace
from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily

from rotorwatch import simulator
from rotorwatch.captures import make_capture
from rotorwatch.config.fleet import Fleet
from rotorwatch.serialization.codec import pack_value
from rotorwatch_services import console, metrics
from rotorwatch_services.console import gauges
from rotorwatch_services.context import ServiceContext
from rotorwatch_services.runtime import pipeline
from rotorwatch_services.settings import Settings
from rotorwatch_services.store import initialize_store, tables
from rotorwatch_services.store.redis import RedisStore
from rotorwatch_services.store.sqlite import SqliteStore

PATHS = ("/metrics", "/", "/?q=pump+7", "/machine?name=first", "/history", "/v1/alarms", "/v1/history.csv")
REPETITION_COUNT = 9


def populate_store(store, machine_count):
    """Run one simulated machine through the pipeline until it has an alarm, and store copies of its state."""
    initialize_store(store)
    rng = np.random.default_rng(0)
    model = simulator.Machine.random(rng, False)
    for number in range(150):
        samples = simulator.simulate(model, 1.0, 12800, rng, fault="outer_race" if number > 120 else None, size=1.0)
        capture = make_capture("first", "de", 600.0 * number, 12800, samples, "g", rpm=model.rpm, bearing="6205")
        pipeline.process_records([capture], store, Settings(learn=30), Fleet())
    template = tables.MACHINES.get(store, "first")
    trend = pack_value(tables.TRENDS.get(store, tables.make_key("first", "de")))
    rows = {table.name: {} for table in (tables.MACHINES, tables.ALARMS, tables.HISTORY, tables.TRENDS)}
    for number in range(1, machine_count):
        name = f"pump {number}"
        alarms = [replace(template.alarms[0], id=f"{number:016x}", machine=name)]
        rows["machines"][name] = pack_value(replace(template, name=name, alarms=[] if number % 20 else alarms))
        rows["trends"][tables.make_key(name, "de")] = trend
        if number % 20 == 0:
            rows["alarms"][name] = pack_value(alarms)
        elif number % 5 == 1:
            rows["history"][name] = pack_value([replace(alarms[0], outcome="repaired")])
    store.write(rows, {})


def render_with_prometheus_client(context):
    families = {
        gauge: GaugeMetricFamily(gauge.name, gauge.help_text, labels=gauge.labels) for gauge in metrics.STORED_GAUGES
    }
    for gauge, label_values, value in gauges.collect_samples(context):
        families[gauge].add_metric(label_values, value)
    return generate_latest(SimpleNamespace(collect=families.values))


async def measure_cpu_time(operation):
    """Return the median CPU time of awaiting `operation()`, in seconds."""
    cpu_times_s = []
    for _ in range(REPETITION_COUNT):
        start = time.process_time()
        await operation()
        cpu_times_s.append(time.process_time() - start)
    return statistics.median(cpu_times_s)


async def measure_console(store):
    context = ServiceContext(Settings(), Fleet, store, None, None, lambda: None)
    async with TestClient(TestServer(console.create_app(context))) as client:

        async def fetch_body(path):
            await (await client.get(path, raise_for_status=True)).read()

        operations = {f"`{path}`": partial(fetch_body, path) for path in PATHS} | {
            "Gauges, formatted directly": partial(asyncio.to_thread, gauges.render_exposition, context),
            "Gauges, with prometheus_client": partial(asyncio.to_thread, render_with_prometheus_client, context),
        }
        return {label: await measure_cpu_time(operation) for label, operation in operations.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--redis", help="use this Redis URL instead of SQLite, under a temporary key prefix")
    redis_url = parser.parse_args().redis
    columns = []
    for machine_count in (100, 10_000):
        store = (
            RedisStore(Settings(redis=redis_url, prefix=f"bench-{secrets.token_hex(4)}"))
            if redis_url
            else SqliteStore()
        )
        try:
            populate_store(store, machine_count)
            columns.append(asyncio.run(measure_console(store)))
        finally:
            store.write({name: dict.fromkeys(store.keys(name)) for name in tables.NAMES}, {})
    print("| Request | 100 machines | 10,000 machines |\n|---|---|---|")
    for label in columns[0]:
        print(f"| {label} | " + " | ".join(f"{1000 * cpu_times_s[label]:.0f} ms" for cpu_times_s in columns) + " |")


if __name__ == "__main__":
    main()

"""Gateway scenarios, run through ingest and the whole embedded pipeline."""

import asyncio
import time

import numpy as np

from rotorwatch.bearings import parse_bearing
from rotorwatch.captures import make_capture
from rotorwatch.config.fleet import parse_fleet
from rotorwatch.simulator import Machine, simulate
from rotorwatch_services.client import Client
from rotorwatch_services.runtime import embedded
from rotorwatch_services.settings import Settings
from rotorwatch_services.store import tables
from rotorwatch_services.store.sqlite import SqliteStore
from tests.support import find_free_ports

PUMP = Machine(1480, parse_bearing("6205"))


def run_gateway(send_captures, machines=()):
    """Call `send_captures(client)`, and return the stored sensors of the machine "pump"."""
    store, settings, fleet = SqliteStore(), Settings(port=find_free_ports(2)), parse_fleet(list(machines))

    async def run_pipeline():
        async with embedded.run_services(settings, lambda: fleet, store):
            with Client(settings.get_url("ingest")) as client:
                await asyncio.to_thread(send_captures, client)

    asyncio.run(run_pipeline())
    return tables.MACHINES.get(store, "pump").sensors


def simulate_captures(capture_times):
    rng = np.random.default_rng(0)
    return [
        make_capture("pump", "de", capture_time, 12800, simulate(PUMP, 0.2, 12800, rng), "g")
        for capture_time in capture_times
    ]


def test_backlog_sent_twice_counts_each_capture_once():
    live_capture, *backlog = simulate_captures([time.time(), *(time.time() - 60 * np.arange(300, 0, -1))])
    sensors = run_gateway(lambda client: client.send_captures([live_capture, *backlog, *backlog]))
    assert sensors["de"].capture_count == 301


def test_wrong_capture_time_does_not_block_later_captures():
    captures = simulate_captures([1.7e9, 4e9, 0, 1.7e9 + 60])
    sensor = run_gateway(lambda client: client.send_captures(captures))["de"]
    assert (sensor.capture_count, sensor.last.origin.time) == (4, 1.7e9 + 60)


def test_six_megabyte_triaxial_capture_uses_configured_sensor_unit():
    axis = simulate(PUMP, 40, 25600, np.random.default_rng(0))
    counts = np.column_stack([axis * 1000] * 3).astype(np.int16)
    fleet = [{"name": "pump", "sensors": [{"name": "de", "unit": "mg"}]}]
    sensors = run_gateway(lambda client: client.send("pump", "de", counts, 25600), fleet)
    assert sorted(sensors) == ["de.x", "de.y", "de.z"]
    assert all(abs(sensor.last.rms / axis.std() - 1) < 0.05 for sensor in sensors.values())

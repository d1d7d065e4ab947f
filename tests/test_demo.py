import asyncio
import itertools
import subprocess
import sys
import time

from rotorwatch.records import Command
from rotorwatch_services import demo
from rotorwatch_services.runtime import embedded, pipeline
from rotorwatch_services.runtime.tasks import run_in_background
from rotorwatch_services.settings import Settings
from rotorwatch_services.store import tables
from rotorwatch_services.store.sqlite import SqliteStore
from tests.ingest.harness import serve_ingest
from tests.support import find_free_ports, wait_until


def get_alarm_conditions(store):
    return {name: [alarm.condition for alarm in alarms] for name, alarms in tables.ALARMS.get_all(store).items()}


def test_each_fault_scenario_raises_its_alarm_and_healthy_machines_raise_none():
    store = SqliteStore()
    for _, captures in itertools.islice(demo.generate_rounds(50), 50 + round(330 / demo.ROUND_INTERVAL_SECONDS)):
        pipeline.process_records(captures, store, Settings(), demo.FLEET)
    assert get_alarm_conditions(store) == {
        "cooling-pump-2": ["outer_race"],
        "exhaust-fan": ["unbalance"],
        "conveyor-2": ["gear"],
        "slurry-pump": ["inner_race"],
        "air-compressor": ["sensor_fault"],
    }


def test_variable_speed_drive_states_only_a_range_and_is_backfilled_last():
    drive_speeds = [
        [capture.rpm for capture in captures if capture.origin.machine == "booster-pump"]
        for _, captures in itertools.islice(demo.generate_rounds(3), 4)
    ]
    assert drive_speeds == [[], [], [None] * 3, [None]]
    assert demo.FLEET.get_sensor("booster-pump", "drive-end").setup.rpm_range == (900, 1480)


def test_faulty_pump_is_classified_at_startup_and_healthy_after_repair(monkeypatch):
    store = SqliteStore()
    # On a slow host, the other scenarios would reach their onset during the test.
    monkeypatch.setattr(demo, "FAULT_SCENARIOS", {"cooling-pump-2": demo.FAULT_SCENARIOS["cooling-pump-2"]})

    def get_pump():
        return tables.MACHINES.get(store, "cooling-pump-2")

    async def run_demo():
        async with (
            embedded.run_services(Settings(port=find_free_ports(2)), lambda: demo.FLEET, store) as context,
            run_in_background(demo.publish_rounds(context)),
        ):
            await asyncio.to_thread(
                wait_until, lambda: get_pump() and get_pump().sensors["drive-end"].capture_count > 50
            )
            assert get_alarm_conditions(store) == {"cooling-pump-2": ["outer_race"]}
            sensors, alarm_id = tuple(get_pump().sensors), get_pump().alarms[0].id
            await context.publish(
                [Command("1", get_pump().name, "close", "test", time.time(), sensors, alarm_id, "repaired")]
            )
            capture_count = get_pump().sensors["drive-end"].capture_count
            await asyncio.to_thread(
                wait_until, lambda: get_pump().sensors["drive-end"].capture_count >= capture_count + 2
            )

    asyncio.run(run_demo())
    verdict = get_pump().sensors["drive-end"].last
    assert (get_alarm_conditions(store), verdict.condition, verdict.phase) == ({}, "healthy", "learning")


def test_demo_sends_to_running_ingest_with_token(monkeypatch):
    monkeypatch.setenv("ROTORWATCH_INGEST_TOKEN", "s3cret")
    with serve_ingest(ingest_token="s3cret") as ingest:
        process = subprocess.Popen([sys.executable, "-m", "rotorwatch_services", "demo", "--to", ingest.url])
        try:
            wait_until(lambda: "booster-pump" in [capture.origin.machine for capture in ingest.captures], 120)
        finally:
            process.kill()
            process.wait()
    assert {capture.origin.machine for capture in ingest.captures} == set(demo.FLEET.machines)

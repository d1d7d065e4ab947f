"""`rotorwatch up`, the distributed runtime, on the Kafka and Redis that it starts."""

import json
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import psutil
import pytest
import redis

from rotorwatch import io
from rotorwatch.captures import make_capture
from rotorwatch.models.inference import extract_features
from rotorwatch.records import SensorSetup
from rotorwatch.serialization import messages
from rotorwatch_services.kafka.cluster import Cluster
from rotorwatch_services.partitions import get_partition
from rotorwatch_services.settings import SERVICES
from rotorwatch_services.store.tables import MACHINES, TRACKS, make_key
from tests.simulated_captures import LEARNING_CAPTURES, simulate_captures
from tests.stack import Stack, fetch_url
from tests.store_contents import read_store_contents
from tests.support import wait_until


@pytest.fixture(scope="module")
def up(tmp_path_factory, servers):
    """Depends on `servers` only to skip the module if Kafka or Redis cannot be installed."""
    directory = tmp_path_factory.mktemp("up")
    (directory / "fleet.yaml").write_text("defaults: {learn: 100}\n")
    with Stack(directory / "data", "--fleet", directory / "fleet.yaml") as stack:
        stack.fleet = directory / "fleet.yaml"
        yield stack
        children = psutil.Process(stack.process.pid).children(recursive=True)
    assert stack.process.returncode == 0
    assert len(children) == len(SERVICES) + 2 and not any(child.is_running() for child in children)


def write_fleet_file(up, machines):
    """Replace the fleet file, and wait until the running services have reloaded it."""
    up.fleet.write_text(json.dumps({"defaults": {"learn": 100}, "machines": machines}))
    for service in ("ingest", "features"):
        wait_until(lambda name=service: up.read_metric(name, "rotorwatch_fleet_machines") == len(machines))


def get_capture_count(up, name):
    machine = MACHINES.get(up.store, name)
    return sum(sensor.capture_count for sensor in machine.sensors.values()) if machine else 0


def test_every_service_serves_metrics_health_and_readiness(up):
    for service in SERVICES:
        assert [fetch_url(f"{up.get_url(service)}/{path}")[0] for path in ("healthz", "readyz")] == [200, 200]
        assert up.read_metric(service, "rotorwatch_ready") == 1


def test_ims_run_to_failure_raises_the_same_alarm_in_both_runtimes(up, data):
    manifest = data / "ims" / "manifest.csv"
    assert up.run_cli("replay", manifest, "--to", up.ingest_url).returncode == 0
    embedded_output = up.run_cli("replay", manifest, "--learn", 100, "--json").stdout
    expected_events = [json.loads(line) for line in embedded_output.splitlines()]
    wait_until(lambda: get_capture_count(up, "ims-2") == 984)
    assert [(alarm["condition"], alarm["severity"]) for alarm in up.get_alarms() if alarm["machine"] == "ims-2"] == [
        ("outer_race", "critical")
    ]

    cluster = Cluster(up.settings)
    offset_ranges = cluster.fetch_offset_ranges("alarms", up.settings.partitions).items()
    events = [
        json.loads(message.value)
        for partition, offsets in offset_ranges
        for message in cluster.read("alarms", partition, offsets)
    ]
    cluster.close()
    assert [event | {"received": ""} for event in events if event["machine"] == "ims-2"] == [
        event | {"received": ""} for event in expected_events
    ]


def test_model_trained_at_one_load_classifies_nine_faults_at_another(up, data, tmp_path):
    rows = io.read_manifest(data / "cwru" / "ten_classes.csv")
    lines = [f"{row.path},{row.channel},{row.rate},g,{row.rpm},6205,{row.label}" for row in rows if row.state == "0hp"]
    (tmp_path / "source.csv").write_text("\n".join(["path,channel,rate,unit,rpm,bearing,label", *lines]))
    result = up.run_cli("train", tmp_path / "source.csv", "--out", tmp_path / "model")
    assert result.returncode == 0, result.stderr

    target_rows = {row.label: row for row in rows if row.state == "3hp"}
    write_fleet_file(up, [{"name": label, "model": str(tmp_path / "model"), "learn": 3} for label in target_rows])

    def create_captures(machine, label, start_time):
        row = target_rows[label]
        [recording] = io.split_into_captures(io.load_channel(row), machine, "de", start_time, rate=12_000)
        segments = recording.samples[: len(recording.samples) // 4096 * 4096].reshape(-1, 4096)
        return [
            make_capture(machine, "de", start_time + index, 12_000, segment, "g", rpm=row.rpm)
            for index, segment in enumerate(segments)
        ]

    for label in target_rows:
        captures = create_captures(label, "healthy", 0) + create_captures(label, label, 1000)
        up.send_captures(captures)
        wait_until(lambda name=label, sent=captures: get_capture_count(up, name) == len(sent))
    alarms = sorted(
        (alarm["machine"], alarm["condition"]) for alarm in up.get_alarms() if alarm["machine"] in target_rows
    )
    assert alarms == sorted((label, label) for label in target_rows if label != "healthy") and len(alarms) == 9


def test_capture_of_six_megabytes_is_processed(up):
    samples = np.random.default_rng(0).standard_normal(1_500_000, np.float32)
    up.send_captures([make_capture("wireless", "x", 0, 51_200, samples, "g")])
    wait_until(lambda: get_capture_count(up, "wireless") == 1)


def test_terminated_service_is_restarted(up):
    os.kill(old_pid := up.get_pid("encoder"), signal.SIGTERM)
    wait_until(lambda: not psutil.pid_exists(old_pid))
    up.send_captures(simulate_captures("after-restart", 3, healthy=2))
    wait_until(lambda: get_capture_count(up, "after-restart") == 2)


def test_dead_letter_is_listed_with_its_reason_and_processed_once_when_resent(up, tmp_path):
    def list_dead_letters():
        return [
            json.loads(line)
            for line in up.run_cli("dead-letters", "list", "--data", up.data_directory, "--json").stdout.splitlines()
        ]

    sample_model = Path(__file__).parents[1] / "formats" / "model-1"
    [capture] = simulate_captures("stranded", 4, healthy=1, seconds=1.0)
    model = tmp_path / "model"
    shutil.copytree(sample_model, model)
    [features] = extract_features([capture], [SensorSetup(model=str(model))])
    shutil.rmtree(model)  # as if the encoder's host lacked the model
    cluster = Cluster(up.settings)
    with cluster.open_producer() as send_message:
        send_message("frames", get_partition("stranded", up.settings.partitions), messages.encode_message([features]))
    [dead_letter] = wait_until(list_dead_letters)
    assert (dead_letter["service"], dead_letter["machines"]) == ("encoder", ["stranded"]) and str(model) in dead_letter[
        "reason"
    ]

    shutil.copytree(sample_model, model)
    assert [up.run_cli("dead-letters", "resend", "--data", up.data_directory).stdout for _ in range(2)] == [
        "Sent 1 again.\n",
        "Sent 0 again.\n",
    ]
    wait_until(lambda: get_capture_count(up, "stranded") == 1)


def test_flushed_redis_blocks_the_pipeline_until_a_restore_recovers_all_state(up, tmp_path):
    write_fleet_file(up, [{"name": "pump", "learn": LEARNING_CAPTURES}])
    captures = list(simulate_captures("pump", 1, healthy=LEARNING_CAPTURES + 2, faulty=LEARNING_CAPTURES))
    up.send_captures(captures[:LEARNING_CAPTURES])
    wait_until(lambda: get_capture_count(up, "pump") == LEARNING_CAPTURES)
    assert up.run_cli("backup", tmp_path / "backup", "--data", up.data_directory).returncode == 0
    up.send_captures(captures[LEARNING_CAPTURES:-1])
    wait_until(lambda: get_capture_count(up, "pump") == len(captures) - 1)
    # Shift writes its state after delivering its outputs, so voting may finish first.
    wait_until(
        lambda: TRACKS.get(up.store, make_key("pump", "de")).context.clock.newest_time == captures[-2].origin.time
    )
    expected_state = read_store_contents(up.store)

    redis.Redis.from_url(up.settings.redis).flushall()
    os.kill(up.get_pid("shift"), signal.SIGTERM)  # a restarted worker must not treat this as a new installation
    up.send_captures(captures[-2:-1])
    for service in ("shift", "voting", "console"):
        wait_until(lambda name=service: "restore" in fetch_url(f"{up.get_url(name)}/readyz")[1])
    assert fetch_url(f"{up.console_url}/v1/alarms")[0] == 503 and up.store.dump() == {}

    assert up.run_cli("restore", tmp_path / "backup", "--data", up.data_directory).returncode == 0
    wait_until(lambda: read_store_contents(up.store) == expected_state)  # later captures are replayed from Kafka

    assert up.run_cli("backup", tmp_path / "backup", "--data", up.data_directory).returncode == 0
    assert up.run_cli("restore", tmp_path / "backup", "--data", tmp_path / "embedded").returncode == 0
    with Stack(tmp_path / "embedded", command="run") as embedded:
        assert read_store_contents(embedded.store) == expected_state
        embedded.send_captures(captures[-2:])
        assert get_capture_count(embedded, "pump") == len(captures)
        assert "pump" in [alarm["machine"] for alarm in embedded.get_alarms()]

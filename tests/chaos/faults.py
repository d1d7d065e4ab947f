"""The faults. Each is a function of a `Deployment` that returns when the fault has ended."""

import os
import shutil
import signal
from contextlib import closing
from functools import partial

import redis
from kafka import KafkaAdminClient
from msgspec.structs import replace

from rotorwatch.serialization import messages
from rotorwatch_services.kafka.cluster import INPUT_TOPICS, TOPICS
from rotorwatch_services.local.stack import is_ready
from rotorwatch_services.settings import SERVICES
from tests.stack import fetch_url
from tests.support import suspend_process

UNREADY_TIMEOUT_SECONDS = 20
KAFKA_OUTAGE_SECONDS = 20  # longer than any request timeout
REBALANCE_SECONDS = 10  # longer than the consumer group's session timeout


def _assert_unready(deployment, *services):
    """Assert that both /readyz and /metrics report each service as not ready."""
    for service in services:
        url = f"http://{deployment.addresses[service]}"
        assert deployment.supervise_until(
            lambda url=url: fetch_url(f"{url}/readyz")[0] == 503, UNREADY_TIMEOUT_SECONDS, restart=False
        ), f"{service} still reports ready"
        assert f'rotorwatch_ready{{service="{service}"}} 0' in fetch_url(f"{url}/metrics")[1]


def kill_process(name, signal_number, deployment):
    deployment.kill_process(name, signal_number)


def crash_at_failpoint(name, failpoint, deployment):
    deployment.trigger_failpoint(name, failpoint, signal.SIGKILL)
    deployment.wait_for_exit(name)


def add_and_remove_worker(stage, deployment):
    with deployment.run_second_worker(stage):
        assert deployment.wait_for_progress()
        deployment.supervise_for(2)


def resume_stale_worker(stage, failpoint, deployment):
    """Suspend a worker in mid-batch, and resume it after another has taken over its partitions."""
    with deployment.run_second_worker(stage):
        deployment.supervise_for(2)
        pid, address = deployment.get_pid(stage), deployment.addresses.pop(stage)
        try:
            deployment.trigger_failpoint(stage, failpoint, signal.SIGSTOP)
            deployment.supervise_for(REBALANCE_SECONDS)
            assert deployment.wait_for_progress(), f"the second {stage} worker did not take over"
        finally:
            os.kill(pid, signal.SIGCONT)
            deployment.addresses[stage] = address
        assert deployment.supervise_until(lambda: is_ready(address))


def kill_kafka(signal_number, deployment):
    deployment.kill_process("kafka", signal_number)
    _assert_unready(deployment, "ingest", "features")
    assert not deployment.supervise_until(
        lambda: len(deployment.supervisor.get_exited_processes()) > 1, KAFKA_OUTAGE_SECONDS, restart=False
    ), "a service exited during the Kafka outage"


def suspend_kafka(deployment):
    with suspend_process(deployment.get_pid("kafka")):
        _assert_unready(deployment, "ingest", "voting")
        deployment.supervise_for(4)


def kill_redis(signal_number, deployment):
    deployment.kill_process("redis", signal_number)
    _assert_unready(deployment, "shift", "voting")


def suspend_redis(deployment):
    with suspend_process(deployment.get_pid("redis")):
        _assert_unready(deployment, "shift", "voting")


def roll_back_redis(deployment):
    """Restart Redis from older data, as after a power failure or a failover to a lagging replica."""
    data_directory, snapshot_directory = deployment.directory / "redis", deployment.directory / "redis-snapshot"
    deployment.kill_process("redis", signal.SIGTERM)
    shutil.copytree(data_directory, snapshot_directory)
    assert deployment.wait_for_progress()
    deployment.supervise_for(2)
    deployment.kill_process("redis")
    shutil.rmtree(data_directory)
    snapshot_directory.rename(data_directory)


def exhaust_redis_memory(deployment):
    with redis.Redis.from_url(deployment.settings.redis) as client:
        client.config_set("maxmemory", 1)
        try:
            _assert_unready(deployment, "shift")
        finally:
            client.config_set("maxmemory", 0)


def _count_dead_letters(deployment):
    return sum(
        map(len, deployment.cluster.fetch_offset_ranges("dead-letters", deployment.settings.partitions).values())
    )


def _wait_for_dead_letters(deployment, expected_count):
    assert deployment.supervise_until(lambda: _count_dead_letters(deployment) == expected_count), (
        f"{_count_dead_letters(deployment)} dead letters, expected {expected_count}"
    )


def send_malformed_messages(topic, deployment):
    valid = messages.encode_message([deployment.load.latest_captures[0]], [0])
    malformed_messages = [b"\x00garbage", b"", valid[: len(valid) // 2], b"RW\xff" + valid[3:]]
    initial_count = _count_dead_letters(deployment)
    with deployment.cluster.open_producer() as send:
        for index, message in enumerate(malformed_messages):
            send(topic, index % deployment.settings.partitions, message)
    _wait_for_dead_letters(deployment, initial_count + len(malformed_messages))


def send_invalid_captures(deployment):
    """Send a burst of one sensor's invalid captures to ingest, and another directly to the first topic."""
    body = {"machine": "invalid", "sensor": "x", "time": 0, "rate": 12000, "unit": "gee", "samples": [0.0] * 2000}
    for _ in range(300):
        assert fetch_url(f"{deployment.settings.get_url('ingest')}/v1/captures", body)[0] in (400, 422)
    valid = deployment.load.latest_captures[0]
    initial_count, initial_pid = _count_dead_letters(deployment), deployment.get_pid("features")
    origin = replace(valid.origin, machine="invalid")
    invalid = replace(valid, origin=origin, samples=valid.samples[:512], bearing="none")
    with deployment.cluster.open_producer() as send:
        for _ in range(5):
            send("frames", 0, messages.encode_message([invalid] * 100))
    _wait_for_dead_letters(deployment, initial_count + 500)
    assert deployment.get_pid("features") == initial_pid, "one sensor's invalid captures restarted features"


def add_partitions(deployment):
    """Follow the documented procedure: pause the gateways and drain the pipeline first."""
    with deployment.load.send_lock, closing(KafkaAdminClient(bootstrap_servers=deployment.settings.kafka)) as admin:
        assert deployment.supervise_until(lambda: all(map(deployment.is_counted, deployment.load.latest_captures)))
        initial_pids = {name: deployment.get_pid(name) for name in SERVICES}
        deployment.settings = replace(deployment.settings, partitions=deployment.settings.partitions + 1)
        admin.create_partitions(
            {deployment.cluster.get_topic_name(name): deployment.settings.partitions for name in TOPICS}
        )
        assert deployment.supervise_until(
            lambda: all(deployment.get_pid(name) != initial_pids[name] for name in SERVICES)
        )


_SIGNALS = {"kill -9": signal.SIGKILL, "SIGTERM": signal.SIGTERM}
_STATEFUL_STAGES = ("shift", "voting")

# The variants of each kind of fault.
DISTRIBUTED_FAULTS = {
    **{
        f"{signal_name} of a service": [partial(kill_process, name, signal_number) for name in SERVICES]
        for signal_name, signal_number in _SIGNALS.items()
    },
    "crash before the output": [partial(crash_at_failpoint, stage, "before-output") for stage in INPUT_TOPICS],
    "crash between output and state or commit": [
        partial(crash_at_failpoint, stage, "after-output") for stage in INPUT_TOPICS
    ],
    "crash between state and commit": [partial(crash_at_failpoint, stage, "after-state") for stage in _STATEFUL_STAGES],
    "a worker joins and leaves": [partial(add_and_remove_worker, stage) for stage in INPUT_TOPICS],
    "a frozen worker wakes up stale": [
        partial(resume_stale_worker, "shift", "before-output"),
        partial(resume_stale_worker, "voting", "after-output"),
    ],
    "Kafka restarted or killed": [partial(kill_kafka, signal_number) for signal_number in _SIGNALS.values()],
    "Kafka frozen": [suspend_kafka],
    "Redis restarted or killed": [partial(kill_redis, signal_number) for signal_number in _SIGNALS.values()],
    "Redis frozen": [suspend_redis],
    "Redis back behind the offsets": [roll_back_redis],
    "Redis out of memory": [exhaust_redis_memory],
    "garbage, truncated, unknown version": [partial(send_malformed_messages, topic) for topic in INPUT_TOPICS.values()],
    "flood of bad input": [send_invalid_captures],
    "partitions added": [add_partitions],
}
EMBEDDED_FAULTS = {
    "embedded: kill -9 or SIGTERM": [
        partial(kill_process, "embedded", signal_number) for signal_number in _SIGNALS.values()
    ],
    "embedded: crash around the write": [
        partial(crash_at_failpoint, "embedded", failpoint) for failpoint in ("before-state", "after-state")
    ],
}

"""Process definitions for a single-node KRaft Kafka and for Redis, both on loopback."""

import base64
import subprocess
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

from rotorwatch.errors import Fatal
from rotorwatch_services.local import programs
from rotorwatch_services.local.supervisor import Process


def prepare_kafka_process(
    directory: Path,
    port: int,
    controller_port: int,
    extra_properties: Mapping[str, object] = {},
    format_arguments: Sequence[str] = (),
) -> Process:
    """Write the broker's configuration, and format a new `directory` with `format_arguments`, such as SCRAM users."""
    directory.mkdir(parents=True, exist_ok=True)
    properties = {
        "process.roles": "broker,controller",
        "node.id": 1,
        "controller.quorum.voters": f"1@127.0.0.1:{controller_port}",
        "controller.listener.names": "CONTROLLER",
        "listeners": f"PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller_port}",
        "log.dirs": "log",
        "auto.create.topics.enable": "false",
        "offsets.topic.replication.factor": 1,
        "offsets.topic.num.partitions": 1,
        "group.initial.rebalance.delay.ms": 0,
        "log.retention.check.interval.ms": 10_000,
        "log.cleaner.dedupe.buffer.size": 8 << 20,
        "num.network.threads": 2,
        "socket.send.buffer.bytes": -1,
        "socket.receive.buffer.bytes": -1,
        **extra_properties,
    }
    (directory / "server.properties").write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
    java_command = [
        str(programs.find_java()),
        "-Xmx768m",
        "-XX:+UseSerialGC",
        "-XX:TieredStopAtLevel=1",
        "-Dlog4j2.level=WARN",
    ]
    java_command += ["-Djava.net.preferIPv4Stack=true", "-cp", programs.find_kafka_classpath()]
    if not (directory / "log" / "meta.properties").exists():
        cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        command = [
            *java_command,
            "kafka.tools.StorageTool",
            "format",
            f"--cluster-id={cluster_id}",
            "-c",
            "server.properties",
        ]
        command += format_arguments
        if (result := subprocess.run(command, cwd=directory, capture_output=True, text=True)).returncode:
            raise Fatal(f"Kafka could not format its storage in {directory}: {result.stdout}{result.stderr}")
    return Process("kafka", [*java_command, "kafka.Kafka", "server.properties"], cwd=directory)


def prepare_redis_process(directory: Path, port: int, extra_arguments: Sequence[str] = ()) -> Process:
    """Define a Redis server with append-only persistence and no eviction."""
    directory.mkdir(parents=True, exist_ok=True)
    command = [
        str(programs.find_executable("redis-server", "redis-server=8.8.0")),
        "--bind",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    command += ["--appendonly", "yes", "--save", "", "--maxmemory-policy", "noeviction", *extra_arguments]
    return Process("redis", command, cwd=directory)

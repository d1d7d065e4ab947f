"""Each system under test, on its own fresh Kafka and Redis, with its measurements."""

import asyncio
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import psutil
from kafka import KafkaAdminClient
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.throughput import load
from rotorwatch_services.kafka.cluster import INPUT_TOPICS, TOPICS
from rotorwatch_services.local import stack
from rotorwatch_services.local.supervisor import Process, Supervisor
from rotorwatch_services.settings import Settings, build_environment
from tests.stack import fetch_url
from tests.support import find_free_ports

LEARNING_CAPTURES = 10
FRAME_LENGTH = 2048  # samples per message of the per-frame peer
_COUNT_CACHE_SECONDS = 0.25
PEER_PACKAGES = os.environ.get("PEERS", str(Path(sys.prefix, "peers")))


class System:
    def __init__(
        self, name: str, directory: Path, supervisor: Supervisor, workload: load.Workload, channels_per_request: int
    ) -> None:
        self.name, self.supervisor, self.channels_per_request = name, supervisor, channels_per_request
        self._pid_directory = directory / "run"
        self.settings = stack.start_servers(
            supervisor, Settings(port=find_free_ports(9), learn=LEARNING_CAPTURES, silence=7200), directory
        )
        service_settings = stack.assign_service_addresses(self.settings)
        self.urls = {
            service: f"http://{stack.get_service_address(settings)}" for service, settings in service_settings.items()
        }
        self.sent_count, self.bodies = 0, load.generate_requests(workload, channels_per_request)
        self._votes_per_capture = (
            int(workload.capture_seconds * load.SAMPLE_RATE_HZ) // FRAME_LENGTH if name == "per_frame" else 1
        )
        self._counter = np.memmap(directory / "counter", np.int64, "w+", shape=1)
        self._count_read_time, self._processed_count = 0.0, 0
        if name == "ours":
            supervisor.start(
                *(stack.create_service_process(stage, service_settings[stage]) for stage in ("ingest", *INPUT_TOPICS))
            )
        else:
            # Kafka's defaults. Rotorwatch's topics sync each message to disk, which would penalize a peer.
            topics = {
                f"{self.settings.prefix}.{topic}": {"num_partitions": self.settings.partitions} for topic in TOPICS
            }
            with closing(KafkaAdminClient(bootstrap_servers=self.settings.kafka)) as admin:
                admin.create_topics(topics, wait_for_metadata=True)
            env = build_environment(service_settings["ingest"]) | {
                "COUNTER": str(directory / "counter"),
                "OPENBLAS_NUM_THREADS": "1",
            }
            python = [sys.executable, "-m"]
            ingest = [*python, "benchmarks.throughput.peer_ingest", "frame" if name == "per_frame" else "capture"]
            path_env = {"PYTHONPATH": os.pathsep.join([*sys.path, PEER_PACKAGES])}
            stages = [
                Process(stage, [*python, f"benchmarks.throughput.{name}", stage], env | path_env)
                for stage in INPUT_TOPICS
            ]
            supervisor.start(Process("ingest", ingest, env), *stages)
        probed_services = ("ingest", *INPUT_TOPICS) if name == "ours" else ("ingest",)
        stack.wait_for_startup(
            supervisor,
            lambda: all(
                stack.is_ready(stack.get_service_address(service_settings[service])) for service in probed_services
            ),
        )

    def read_metric(self, service: str, name: str) -> dict[str, float]:
        """Return a metric's values by the label `le`, or by an empty string if it has none."""
        families = text_string_to_metric_families(fetch_url(f"{self.urls[service]}/metrics")[1])
        return {
            sample.labels.get("le", ""): sample.value
            for family in families
            for sample in family.samples
            if sample.name == name
        }

    def get_processed_count(self) -> int:
        """Return the number of captures whose votes are counted."""
        if time.monotonic() - self._count_read_time > _COUNT_CACHE_SECONDS:
            if self.name == "ours":
                self._processed_count = int(self.read_metric("voting", "rotorwatch_records_total")[""])
            else:
                self._processed_count = int(self._counter[0]) // self._votes_per_capture
            self._count_read_time = time.monotonic()
        return self._processed_count

    def get_processes(self) -> dict[str, psutil.Process]:
        return {file.stem: psutil.Process(int(file.read_text())) for file in self._pid_directory.glob("*.pid")}

    def get_cpu_seconds(self) -> dict[str, float]:
        return {name: sum(process.cpu_times()[:4]) for name, process in self.get_processes().items()}

    def get_peak_memory_mb(self) -> dict[str, int]:
        """Return each process's peak resident set size."""
        statuses = {
            name: Path(f"/proc/{process.pid}/status").read_text() for name, process in self.get_processes().items()
        }
        return {
            name: int(status.partition("VmHWM:")[2].split()[0]) * 1024 // 10**6
            for name, status in sorted(statuses.items())
        }

    def _send_captures(self, capture_count: int, may_send: Callable[[int], bool]) -> None:
        """`may_send` is called with the number of captures sent so far in this call."""
        request_count = capture_count // self.channels_per_request
        asyncio.run(
            load.post_requests(
                self.urls["ingest"],
                self.bodies,
                request_count,
                lambda index: may_send(index * self.channels_per_request),
            )
        )
        self.sent_count += request_count * self.channels_per_request

    def wait_until_drained(self) -> None:
        stack.wait_for_startup(self.supervisor, lambda: self.get_processed_count() >= self.sent_count)

    def send_unthrottled(self, capture_count: int, max_backlog: int) -> None:
        """Send with at most `max_backlog` captures in flight, and wait until all are processed."""
        self._send_captures(
            capture_count, lambda index: self.sent_count + index - self.get_processed_count() < max_backlog
        )
        self.wait_until_drained()

    def send_at_rate(self, captures_per_second: float, seconds: float) -> None:
        start_time = time.monotonic()
        self._send_captures(
            int(captures_per_second * seconds),
            lambda index: time.monotonic() - start_time >= index / captures_per_second,
        )


@contextmanager
def run_system(
    name: str, workload: load.Workload, channels_per_request: int = load.CHANNELS_PER_REQUEST
) -> Iterator[System]:
    with tempfile.TemporaryDirectory() as directory:
        supervisor = Supervisor(Path(directory, "run"))
        try:
            yield System(name, Path(directory), supervisor, workload, channels_per_request)
        finally:
            supervisor.stop()

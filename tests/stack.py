"""Rotorwatch as users start it, for tests and benchmarks: real processes on real Kafka and Redis."""

import json
import os
import signal
import subprocess
import sys
import urllib.error
import urllib.request
import uuid
from contextlib import contextmanager
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from rotorwatch_services.client import Client
from rotorwatch_services.local import stack
from rotorwatch_services.local.supervisor import Supervisor
from rotorwatch_services.runtime.data_directory import STATE_FILE
from rotorwatch_services.settings import Settings, read_settings
from rotorwatch_services.store.redis import RedisStore
from rotorwatch_services.store.sqlite import SqliteStore
from rotorwatch_services.store.tables import MACHINES
from tests.support import find_free_ports, wait_until

ROTORWATCH_COMMAND = [sys.executable, "-m", "rotorwatch_services"]


def fetch_url(url, body=None):
    """GET `url`, or POST `body` as JSON. Return the status and the text; the status is 0 if the connection fails."""
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/json"})
    try:
        with urllib.request.urlopen(request, timeout=20) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError as error:
        return 0, str(error)


@contextmanager
def run_servers(data_directory):
    """Start Kafka and Redis as `up` does, and yield the environment variables with their addresses."""
    supervisor = Supervisor(data_directory / "run")
    try:
        settings = stack.start_servers(supervisor, Settings(port=find_free_ports(9)), data_directory)
        yield {"ROTORWATCH_KAFKA": settings.kafka, "ROTORWATCH_REDIS": settings.redis}
    finally:
        supervisor.stop()


def add_unique_prefix(servers):
    """Add a unique prefix for topics and Redis keys to the environment variables in `servers`."""
    return {**servers, "ROTORWATCH_PREFIX": f"test-{uuid.uuid4().hex[:8]}"}


class Stack:
    """`rotorwatch up` or `run`, as a context manager. Without servers in `env`, `up` starts its own."""

    def __init__(self, data_directory, *arguments, command="up", env=(), program=ROTORWATCH_COMMAND):
        self.data_directory, self.port, self.command = Path(data_directory), find_free_ports(11), command
        self.env = {**os.environ, **dict(env)}
        self.argv = [*program, command, "--data", self.data_directory, "--port", self.port, *arguments]
        self.console_url, self.ingest_url = f"http://127.0.0.1:{self.port}", f"http://127.0.0.1:{self.port + 1}"

    def start(self):
        self.process = subprocess.Popen(list(map(str, self.argv)), env=self.env, stdout=subprocess.PIPE, text=True)
        self.addresses = {}
        for line in self.process.stdout:
            if line.startswith("Ready"):
                return self
            name, _, address = line.strip().partition(" ")
            self.addresses[name] = address.strip()
        raise AssertionError(f"`{self.command}` exited with status {self.process.wait()}")

    def stop(self, signal_number=signal.SIGINT):
        self.process.send_signal(signal_number)
        self.process.stdout.close()
        return self.process.wait(60)

    __enter__ = start

    def __exit__(self, *_):
        self.stop()

    def get_pid(self, name):
        return int((self.data_directory / "run" / f"{name}.pid").read_text())

    def get_url(self, service):
        urls = self.addresses | {"console": self.console_url, "ingest": self.ingest_url}
        return urls[service].removesuffix("/metrics")

    @property
    def settings(self):
        overrides = {
            name.removeprefix("ROTORWATCH_").lower(): value
            for name, value in self.env.items()
            if name.startswith("ROTORWATCH_")
        }
        if self.command == "up":
            overrides = {"kafka": self.addresses["kafka"], "redis": self.addresses["redis"], **overrides}
        return read_settings(**{name: value for name, value in overrides.items() if name in Settings.__struct_fields__})

    @property
    def store(self):
        return RedisStore(self.settings) if self.command == "up" else SqliteStore(self.data_directory / STATE_FILE)

    def run_cli(self, *arguments):
        """Run another command with the same environment."""
        return subprocess.run(
            [*ROTORWATCH_COMMAND, *map(str, arguments)], env=self.env, capture_output=True, text=True, timeout=300
        )

    def send_captures(self, captures):
        with Client(self.ingest_url, self.env.get("ROTORWATCH_INGEST_TOKEN"), patience=90) as client:
            client.send_captures(captures)

    def get_capture_count(self):
        return sum(
            sensor.capture_count
            for machine in MACHINES.get_all(self.store).values()
            for sensor in machine.sensors.values()
        )

    def wait_for_captures(self, capture_count):
        wait_until(lambda: self.get_capture_count() >= capture_count, 120)

    def get_alarms(self):
        status, text = fetch_url(f"{self.console_url}/v1/alarms")
        assert status == 200, text
        return json.loads(text)

    def read_metric(self, service, name):
        families = text_string_to_metric_families(fetch_url(f"{self.get_url(service)}/metrics")[1])
        return sum(sample.value for family in families for sample in family.samples if sample.name == name)

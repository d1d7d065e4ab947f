"""A deployment under load, with control of every process."""

import math
import os
import signal
import sys
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from msgspec import structs

from rotorwatch.errors import TryLater
from rotorwatch_services.kafka.cluster import Cluster
from rotorwatch_services.local import stack
from rotorwatch_services.local.supervisor import Process, Supervisor
from rotorwatch_services.runtime.data_directory import STATE_FILE
from rotorwatch_services.settings import Settings
from rotorwatch_services.store.redis import RedisStore
from rotorwatch_services.store.sqlite import SqliteStore
from rotorwatch_services.store.tables import MACHINES
from tests.chaos.load import LoadGenerator
from tests.simulated_captures import LEARNING_CAPTURES
from tests.store_contents import read_store_contents
from tests.support import find_free_ports

INSTRUMENTED_COMMAND = [sys.executable, "-m", "tests.chaos.failpoints"]
TIMEOUT_SECONDS = 60
CONVERGENCE_TIMEOUT_SECONDS = 8


@dataclass(frozen=True)
class FaultResult:
    lost_count: int
    duplicate_count: int
    matches_reference: bool  # baselines, votes and alarms equal those of a fault-free run
    recovery_seconds: float  # from the fault's end until every service is ready and a new capture is counted


class Deployment:
    def __init__(self, directory, seed, embedded=False):
        self.directory, self.seed, self.embedded = directory, seed, embedded
        self.failpoint_directory = directory / "failpoints"
        self.failpoint_directory.mkdir(parents=True)
        self.supervisor = Supervisor(directory / "run")
        self.settings = Settings(port=find_free_ports(9), learn=LEARNING_CAPTURES, silence=86_400)
        self.addresses = {}
        self._failpoint_env = {"CHAOS_FAILPOINT_DIRECTORY": str(self.failpoint_directory)}
        self._count_errors = Counter()  # actual minus expected captures per sensor, after the previous fault

    def __enter__(self):
        with ExitStack() as cleanup:
            cleanup.callback(self.supervisor.stop)
            if self.embedded:
                options = [
                    "--data",
                    self.directory,
                    "--port",
                    str(self.settings.port),
                    "--learn",
                    str(LEARNING_CAPTURES),
                ]
                self.supervisor.start(
                    Process("embedded", [*INSTRUMENTED_COMMAND, "run", *options], self._failpoint_env)
                )
                self.addresses["embedded"] = stack.get_service_address(self.settings)
            else:
                self.settings = stack.start_servers(self.supervisor, self.settings, self.directory)
                self.cluster = Cluster(self.settings)
                cleanup.callback(self.cluster.close)
                services = stack.assign_service_addresses(self.settings)
                self.supervisor.start(*(self._register_service(name, name, services[name]) for name in services))
            stack.wait_for_startup(self.supervisor, self.are_services_ready)
            self.store = SqliteStore(self.directory / STATE_FILE) if self.embedded else RedisStore(self.settings)
            self.load = LoadGenerator(self.settings.get_url("ingest"), self.settings, self.seed)
            cleanup.callback(self.load.stop)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def _register_service(self, process_name, service, settings):
        self.addresses[process_name] = stack.get_service_address(settings)
        env = {**stack.create_service_process(service, settings).env, **self._failpoint_env}
        return Process(process_name, [*INSTRUMENTED_COMMAND, "service", service], env)

    @contextmanager
    def run_second_worker(self, stage):
        supervisor = Supervisor(self.directory / "run")
        try:
            settings = structs.replace(self.settings, port=find_free_ports())
            supervisor.start(self._register_service("second", stage, settings))
            self.supervise_until(lambda: self.are_services_ready() and supervisor.restart_exited_processes() is None)
            yield
        finally:
            del self.addresses["second"]
            supervisor.stop()

    def get_pid(self, name):
        return int((self.directory / "run" / f"{name}.pid").read_text())

    def are_services_ready(self):
        return all(map(stack.is_ready, self.addresses.values()))

    def supervise_until(self, predicate, timeout_seconds=TIMEOUT_SECONDS, restart=True):
        """Poll `predicate`, and restart exited processes if `restart`. Return False on timeout."""
        deadline = time.monotonic() + timeout_seconds
        while time.monotonic() < deadline:
            with suppress(TryLater):
                if predicate():
                    return True
            if restart:
                self.supervisor.restart_exited_processes()
            time.sleep(0.1)
        return False

    def supervise_for(self, seconds):
        """Let a fault last for `seconds`."""
        self.supervise_until(lambda: False, seconds)

    def wait_for_exit(self, name):
        assert self.supervise_until(
            lambda: any(process.name == name for process in self.supervisor.get_exited_processes()), restart=False
        ), f"{name} did not exit in {TIMEOUT_SECONDS} s"

    def kill_process(self, name, signal_number=signal.SIGKILL):
        os.kill(self.get_pid(name), signal_number)
        self.wait_for_exit(name)

    def trigger_failpoint(self, name, failpoint, signal_number):
        path = self.failpoint_directory / f"{self.get_pid(name)}.{failpoint}"
        path.write_text(str(int(signal_number)))
        assert self.supervise_until(lambda: not path.exists(), restart=False), f"{name} did not reach {failpoint}"

    def is_counted(self, capture):
        machine = MACHINES.get(self.store, capture.origin.machine)
        return machine and machine.sensors[capture.origin.sensor].last.origin.time >= capture.origin.time

    def wait_for_progress(self):
        """Return whether captures that are accepted after this call are counted before the timeout."""
        initial_count = self.load.accepted_count
        if not self.supervise_until(lambda: self.load.accepted_count > initial_count):
            return False
        captures = self.load.latest_captures
        return self.supervise_until(lambda: all(map(self.is_counted, captures)) and self.are_services_ready())

    def inject_fault(self, fault):
        """Run `fault`, wait for recovery, then compare the store with the reference run."""
        assert self.wait_for_progress(), "the pipeline made no progress before the fault"
        fault(self)
        fault_end_time = time.monotonic()
        recovery_seconds = time.monotonic() - fault_end_time if self.wait_for_progress() else math.inf
        with self.load.send_lock:
            expected = self.load.compute_expected_contents()
            self.supervise_until(lambda: read_store_contents(self.store) == expected, CONVERGENCE_TIMEOUT_SECONDS)
            actual = read_store_contents(self.store)
        previous_errors = self._count_errors
        self._count_errors = Counter(
            {sensor: actual.captures.get(sensor, 0) - count for sensor, count in expected.captures.items()}
        )
        return FaultResult(
            lost_count=(previous_errors - self._count_errors).total(),
            duplicate_count=(self._count_errors - previous_errors).total(),
            matches_reference=actual == expected,
            recovery_seconds=recovery_seconds,
        )

"""The distributed runtime on one host: port allocation, server startup and service processes."""

import socket
import sys
import time
from collections.abc import Callable
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from urllib.parse import urlsplit

from msgspec.structs import replace

from rotorwatch.errors import Fatal
from rotorwatch_services.local import servers
from rotorwatch_services.local.supervisor import Process, Supervisor
from rotorwatch_services.settings import SERVICES, Settings, build_environment

LOOPBACK = "127.0.0.1"
_READINESS_TIMEOUT_SECONDS = 2.0
_POLL_INTERVAL_SECONDS = 0.2
_LOG_TAIL_LENGTH = 2000


def _require_free_port(host: str, port: int) -> int:
    """Return `port` if it can be bound, or an ephemeral port if it is 0."""
    try:
        with socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        raise Fatal(f"cannot listen on {host}:{port}: {error.strerror}. Pass another --port.") from error


def _choose_internal_port(preferred_port: int) -> int:
    """Return `preferred_port` if it is free on loopback, or else an ephemeral port."""
    try:
        return _require_free_port(LOOPBACK, preferred_port)
    except Fatal:
        return _require_free_port(LOOPBACK, 0)


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def is_ready(host_port: str) -> bool:
    with closing(HTTPConnection(host_port, timeout=_READINESS_TIMEOUT_SECONDS)) as connection:
        try:
            connection.request("GET", "/readyz")
            return connection.getresponse().status == 200
        except OSError, HTTPException:
            return False


def wait_for_startup(supervisor: Supervisor, condition: Callable[[], bool]) -> None:
    """Poll `condition` during startup. Raise Fatal if a process exits, because a restart would fail the same way."""
    while not condition():
        for process in supervisor.get_exited_processes():
            log_path = supervisor.get_log_path(process.name)
            log_tail = log_path.read_text(errors="replace")[-_LOG_TAIL_LENGTH:] if process.log_to_file else ""
            raise Fatal(f"{process.name} exited during startup. {log_tail}".strip())
        time.sleep(_POLL_INTERVAL_SECONDS)


def start_servers(supervisor: Supervisor, settings: Settings, data_directory: Path) -> Settings:
    """Start Kafka and Redis, each unless `settings` has its address. Return settings with both addresses."""
    kafka_port = None if settings.kafka else _require_free_port(LOOPBACK, settings.get_port("kafka"))
    redis_port = None if settings.redis else _require_free_port(LOOPBACK, settings.get_port("redis"))
    processes = []
    if kafka_port:
        controller_port = _choose_internal_port(settings.get_port("controller"))
        processes.append(servers.prepare_kafka_process(data_directory / "kafka", kafka_port, controller_port))
    if redis_port:
        processes.append(servers.prepare_redis_process(data_directory / "redis", redis_port))
    supervisor.start(*processes)
    wait_for_startup(supervisor, lambda: all(is_listening(port) for port in (kafka_port, redis_port) if port))
    return replace(
        settings,
        kafka=settings.kafka or f"{LOOPBACK}:{kafka_port}",
        redis=settings.redis or f"redis://{LOOPBACK}:{redis_port}",
    )


def assign_service_addresses(settings: Settings) -> dict[str, Settings]:
    """Return each service's settings, with its own host and port. The stages listen only on loopback."""
    return {
        name: replace(settings, port=_require_free_port(settings.host, settings.get_port(name)))
        if name in ("ingest", "console")
        else replace(settings, host=LOOPBACK, port=_choose_internal_port(settings.get_port(name)))
        for name in SERVICES
    }


def get_service_address(settings: Settings) -> str:
    """Return the host:port of the single service that `settings` configures."""
    return urlsplit(settings.get_url("console")).netloc  # the console has port offset 0, so this is `settings.port`


def create_service_process(name: str, settings: Settings) -> Process:
    command = [sys.executable, "-m", "rotorwatch_services", "service", name]
    return Process(name, command, build_environment(settings), log_to_file=False)

"""Runs a real Mosquitto broker on loopback, and publishes to it as a gateway would."""

import getpass
import os
import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress

from paho.mqtt import publish

from tests.support import skip_or_fail, wait_until


def find_executable(program):
    return shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin") or skip_or_fail(f"{program} is not installed")


def _is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


@contextmanager
def run_mosquitto(directory, port, *extra_config):
    """Yield the path of the broker's log. Sessions persist in `directory`, so reusing it simulates a restart."""
    base_config = [
        f"user {getpass.getuser()}",
        "persistence true",
        f"persistence_location {directory}/",
        "set_tcp_nodelay true",
    ]
    config_lines = [
        *base_config,
        "log_type all",
        f"listener {port} 127.0.0.1",
        *(extra_config or ["allow_anonymous true"]),
    ]
    (directory / "mosquitto.conf").write_text("\n".join([*config_lines, ""]))
    with (directory / "log").open("w") as log_file:
        server = subprocess.Popen([find_executable("mosquitto"), "-c", directory / "mosquitto.conf"], stderr=log_file)
        try:
            wait_until(lambda: _is_listening(port), 20)
            yield directory / "log"
        finally:
            server.terminate()
            server.wait()


def publish_payloads(port, payloads, topic="rotorwatch/captures/gateway-1", **options):
    publish.multiple([(topic, payload, 1) for payload in payloads], "127.0.0.1", port, **options)

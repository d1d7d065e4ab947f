"""The programs that validate a deployment, and mock notification receivers on loopback."""

import email.policy
import json
import shutil
import socketserver
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import urlencode

import yaml

from rotorwatch.errors import Fatal
from rotorwatch_services.local import programs
from tests.stack import fetch_url
from tests.support import skip_or_fail

REPOSITORY_ROOT = Path(__file__).parents[2]
DEPLOY_DIRECTORY = REPOSITORY_ROOT / "deploy"
_CONDA_PACKAGES = {"docker-compose": "docker-compose=5.5.1", "kustomize": "kustomize=5.8.1"}


def require_program(name):
    try:
        path = programs.find_executable(name, _CONDA_PACKAGES[name]) if name in _CONDA_PACKAGES else shutil.which(name)
    except Fatal as error:
        skip_or_fail(str(error))
    return path or shutil.which(f"prometheus-{name}") or skip_or_fail(f"no {name}: run .ci/install-deploy-tools")


def run_program(name, *arguments, **options):
    result = subprocess.run([require_program(name), *map(str, arguments)], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def query_prometheus(prometheus_url, expression):
    status, text = fetch_url(f"{prometheus_url}/api/v1/query?{urlencode({'query': expression})}")
    assert status == 200, f"{expression}: {text}"
    return json.loads(text)["data"]["result"]


@contextmanager
def edit_yaml(path):
    document = yaml.safe_load(path.read_text())
    yield document
    path.write_text(yaml.safe_dump(document))


def shorten_group_intervals(config_path):
    """Shorten `group_wait` and `group_interval` in an Alertmanager configuration. `repeat_interval` is unchanged."""
    with edit_yaml(config_path) as config:
        for route in [config["route"], *config["route"]["routes"]]:
            # Alerts that are posted together must all be ingested before the first flush, on a loaded host too.
            route.update(group_wait="1s", group_interval="200ms")


class WebhookHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.received.append((self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"ok")

    def log_message(self, *_):
        pass


class SmtpHandler(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.startswith(b"DATA"):
                self.wfile.write(b"354 start mail input\r\n")
                content = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.received.append(email.message_from_bytes(content, policy=email.policy.default))
            self.wfile.write(b"221 closing\r\n" if line.startswith(b"QUIT") else b"250 ok\r\n")


@contextmanager
def run_mock_receiver(handler_class):
    """Yield the server's host:port and the list of messages that it receives."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler_class) as server:
        server.received, server.daemon_threads = [], True
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}", server.received
        finally:
            server.shutdown()

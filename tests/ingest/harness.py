"""Runs ingest on a real port, with a fake pipeline that records what is published."""

import asyncio
import http.client
import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from rotorwatch.config.fleet import Fleet
from rotorwatch.errors import TryLater
from rotorwatch_services import ingest, web
from rotorwatch_services.context import ServiceContext
from rotorwatch_services.settings import Settings
from rotorwatch_services.store.sqlite import SqliteStore
from tests.support import find_free_ports

SAMPLES = np.random.default_rng(0).normal(0, 0.1, 2560).astype(np.float32)


def make_upload(**overrides):
    """Return the fields of a valid upload. An override of None removes the field."""
    fields = {"machine": "pump", "sensor": "de", "time": 1.7e9, "rate": 12800, "unit": "g", "samples": SAMPLES.tolist()}
    return {name: value for name, value in (fields | overrides).items() if value is not None}


@dataclass
class IngestServer:
    port: int
    fleet: Fleet
    captures: list = field(default_factory=list)
    dead_letters: list = field(default_factory=list)
    batch_sizes: list = field(default_factory=list)  # of every call to publish, including failed ones
    publish_fails: bool = False
    publish_blocks: bool = False

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def _send_request(self, method, path, body=None, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        try:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            response.text = response.read().decode()
            return response
        finally:
            connection.close()

    def get(self, path):
        return self._send_request("GET", path)

    def post(self, body, path="/v1/captures", headers=None):
        encoded_body = json.dumps(body).encode() if isinstance(body, dict | list) else body
        return self._send_request("POST", path, encoded_body, headers)

    async def publish_records(self, records):
        self.batch_sizes.append(len(records))
        while self.publish_blocks:
            await asyncio.sleep(0.01)
        if self.publish_fails:
            raise TryLater("Kafka is unavailable")
        self.captures += records

    async def record_dead_letter(self, payload, reason, topic):
        self.dead_letters.append((payload, reason, topic))


@contextmanager
def serve_ingest(fleet=None, store=None, port=None, **settings):
    server = IngestServer(port or find_free_ports(), fleet or Fleet())
    context = ServiceContext(
        Settings(**settings),
        lambda: server.fleet,
        store or SqliteStore(),
        server.publish_records,
        server.record_dead_letter,
        lambda: None,
    )
    with asyncio.Runner() as runner:
        listener = web.serve_application(ingest.create_app(context), "127.0.0.1", server.port)
        runner.run(listener.__aenter__())
        loop = runner.get_loop()
        thread = threading.Thread(target=loop.run_forever)
        thread.start()
        try:
            yield server
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            runner.run(listener.__aexit__(None, None, None))

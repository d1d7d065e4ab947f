"""The console on a loopback port, backed by the real stages. Tests create state by sending verdicts or captures."""

import asyncio
import http.client
import itertools
import json
import threading
import time
from contextlib import contextmanager
from urllib.parse import urlencode

import numpy as np
from aiohttp import encode_basic_auth

from rotorwatch import simulator
from rotorwatch.captures import make_capture
from rotorwatch.config.fleet import parse_fleet
from rotorwatch.errors import TryLater
from rotorwatch.records import Origin, Tick, Verdict
from rotorwatch_services import console, web
from rotorwatch_services.context import ServiceContext
from rotorwatch_services.runtime import pipeline
from rotorwatch_services.settings import Settings
from rotorwatch_services.stages import voting
from rotorwatch_services.stages.stage import Item, StageContext
from rotorwatch_services.store import initialize_store
from rotorwatch_services.store.sqlite import SqliteStore
from rotorwatch_services.store.transaction import Transaction
from tests.simulated_captures import format_bearing_orders
from tests.support import find_free_ports

SPECIAL_CHARACTER_NAMES = [
    "a/b",
    "..",
    'Pump "7" \\ #2?&x=%2F+',
    "<img src=x onerror=alert(1)>",
    "=1+1",
    "007",
    "Kühler 泵 [red]",
]
_digests = itertools.count()


def build_auth_headers(name, password):
    return {"Authorization": encode_basic_auth(name, password)}


def make_verdict(machine, condition="healthy", severity="ok", sensor="de", timestamp=None, **fields):
    timestamp = timestamp or time.time()
    fields = {"evidence": "" if severity == "ok" else f"{condition} harmonics are up 12 dB.", "rms": 0.1} | fields
    return Verdict(Origin(machine, sensor, timestamp, timestamp, next(_digests)), condition, severity, **fields)


class ConsoleHarness:
    def __init__(self, fleet, settings):
        self.settings = Settings(port=find_free_ports(), **settings)
        self.url = f"http://127.0.0.1:{self.settings.port}"
        self.fleet, self.store = parse_fleet(fleet), SqliteStore()
        self.published_commands = []
        self.queued_commands = None  # set to a list to simulate a backlog
        self.publish_fails = False
        self._pipeline_lock = threading.Lock()
        initialize_store(self.store)

    def process_records(self, records):
        with self._pipeline_lock:
            pipeline.process_records(records, self.store, self.settings, self.fleet)

    async def publish(self, records):
        if self.publish_fails:
            raise TryLater("Kafka is unavailable")
        self.published_commands += records
        if self.queued_commands is None:
            self.process_records(records)
        else:
            self.queued_commands += records

    def drain_backlog(self):
        queued, self.queued_commands = self.queued_commands, None
        self.process_records(queued)

    def send_verdicts(self, *args, count=1, **fields):
        self.process_records([make_verdict(*args, **fields) for _ in range(count)])

    def open_alarm(self, machine, condition="outer_race", severity="critical", **fields):
        """Send enough verdicts to open an alarm, and return its id."""
        self.send_verdicts(machine, condition, severity, count=30, distance=9.0, **fields)
        open_alarms = self.get_json("/v1/alarms", machine=machine)
        return next(alarm["id"] for alarm in open_alarms if alarm["condition"] == condition)

    def open_silence_alarm(self, machine):
        start = time.time() - 400
        self.process_records([make_verdict(machine, timestamp=start - 60 * minutes) for minutes in range(70, -1, -1)])
        self.process_records([Tick(start + offset_s) for offset_s in range(0, 400, 10)])
        return self.get_json("/v1/alarms", machine=machine)[0]["id"]

    def send_ticks(self, partition_count, times_by_partition):
        """Send the voting stage a tick in each partition of `times_by_partition`."""
        stage_context = StageContext(self.settings, self.fleet, Transaction(self.store))
        items = [
            Item(partition, 0, Tick(tick_time, partition_count)) for partition, tick_time in times_by_partition.items()
        ]
        with self._pipeline_lock:
            voting.process_batch(items, stage_context)
            stage_context.transaction.commit()

    def send_captures(self, machine, count, **fault):
        """Send captures of a simulated machine through every stage."""
        model, rng = simulator.Machine.random(np.random.default_rng(1), False), np.random.default_rng(count)
        orders = format_bearing_orders(model.bearing)
        for _ in range(count):
            samples = simulator.simulate(model, 1.0, 12800, rng, **fault)
            capture_time = 1.7e9 + 600 * next(_digests)
            capture = make_capture(machine, "de", capture_time, 12800, samples, "g", rpm=model.rpm, bearing=orders)
            self.process_records([capture])

    def request(self, method, path, body=None, headers=None, **query):
        connection = http.client.HTTPConnection("127.0.0.1", self.settings.port, timeout=30)
        try:
            connection.request(method, path + (f"?{urlencode(query)}" if query else ""), body, headers or {})
            response = connection.getresponse()
            response.text = response.read().decode()
            return response
        finally:
            connection.close()

    def get(self, path, headers=None, **query):
        return self.request("GET", path, None, headers, **query)

    def get_json(self, path, **query):
        response = self.get(path, self.get_auth_headers(), **query)
        assert response.status == 200, response.text
        return json.loads(response.text)

    def post(self, path, headers=None, **fields):
        return self.request("POST", path, json.dumps(fields).encode(), headers)

    def get_auth_headers(self):
        return build_auth_headers(*self.settings.users.split(",")[0].split(":", 1)) if self.settings.users else {}


@contextmanager
def serve_console(fleet=None, **settings):
    harness = ConsoleHarness(fleet, settings)
    context = ServiceContext(
        harness.settings, lambda: harness.fleet, harness.store, harness.publish, None, lambda: None
    )
    app, loop = console.create_app(context), asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    server = web.serve_application(app, "127.0.0.1", harness.settings.port)
    try:
        asyncio.run_coroutine_threadsafe(server.__aenter__(), loop).result()
        yield harness
    finally:
        asyncio.run_coroutine_threadsafe(server.__aexit__(None, None, None), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()

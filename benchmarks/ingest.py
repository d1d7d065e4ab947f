"""Measures ingest's CPU time and memory for each transport and format, with captures of 0.1, 1 and 10 s.

Ingest runs in its own process, up to and including the encoding of its messages. Nothing is written to Kafka.
Run it from the checkout with `python -m benchmarks.ingest`.
"""

import http.client
import multiprocessing
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import msgspec
import numpy as np
import psutil

from rotorwatch.config.fleet import Fleet
from rotorwatch.serialization import messages
from rotorwatch_services import ingest, web
from rotorwatch_services.context import ServiceContext
from rotorwatch_services.runtime import tasks
from rotorwatch_services.runtime.publisher import Publisher
from rotorwatch_services.settings import Settings
from rotorwatch_services.store.sqlite import SqliteStore
from tests.ingest.mosquitto import publish_payloads, run_mosquitto
from tests.support import find_free_ports, wait_until

SAMPLE_RATE_HZ = 25600
SENDER_COUNT = 4
MAX_REQUESTS = 8000
# The name, the captures per request, and the total seconds of signal to send.
SCENARIOS = [
    ("HTTP, JSON", 1, 400),
    ("HTTP, binary", 1, 4000),
    ("HTTP, binary, 16 per request", 16, 8000),
    ("MQTT, JSON", 1, 400),
    ("MQTT, binary", 1, 1000),
]


def run_ingest(port, broker_port, stored_count):
    async def encode_records(records):
        for batch_slice in messages.split_into_messages(records):
            messages.encode_message(records[batch_slice])
        stored_count.value += len(records)

    async def serve_requests():
        publisher, fleet = Publisher(encode_records), Fleet()
        settings = Settings(mqtt=broker_port and f"mqtt://127.0.0.1:{broker_port}")
        context = ServiceContext(settings, lambda: fleet, SqliteStore(), publisher.publish, None, lambda: None)
        async with web.serve_application(ingest.create_app(context), "127.0.0.1", port):
            stored_count.value = 0
            await publisher.run()

    tasks.run_until_stopped(serve_requests())


@contextmanager
def start_ingest_process(port, broker_port):
    spawn_context = multiprocessing.get_context("spawn")
    stored_count = spawn_context.Value("q", -1, lock=False)
    process = spawn_context.Process(target=run_ingest, args=(port, broker_port, stored_count))
    process.start()
    try:
        wait_until(lambda: stored_count.value == 0)
        yield psutil.Process(process.pid), stored_count
    finally:
        process.kill()
        process.join()


def encode_payload(capture_seconds, capture_count, is_binary):
    samples = np.random.default_rng(0).normal(0, 0.2, round(capture_seconds * SAMPLE_RATE_HZ))
    sample_fields = (
        {"dtype": "float32", "samples": samples.astype("<f4").data}
        if is_binary
        else {"samples": samples.round(5).tolist()}
    )
    uploads = [
        {"machine": f"m{index}", "sensor": "de", "time": 0, "rate": SAMPLE_RATE_HZ, "unit": "g", **sample_fields}
        for index in range(capture_count)
    ]
    return (msgspec.msgpack if is_binary else msgspec.json).encode(uploads)


def post_bodies(port, bodies):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    for body in bodies:
        connection.request("POST", "/v1/captures", body)
        response = connection.getresponse()
        response_body = response.read()
        assert response.status == 202, response_body


def measure_scenario(scenario, captures_per_request, total_seconds, capture_seconds, directory):
    """Return the CPU time per capture in ms, and the peak RSS in MB."""
    port = find_free_ports(2)
    broker_port = port + 1 if scenario.startswith("MQTT") else None
    request_count = min(round(total_seconds / capture_seconds / captures_per_request), MAX_REQUESTS)
    bodies = [encode_payload(capture_seconds, captures_per_request, "binary" in scenario)] * request_count
    with (
        run_mosquitto(directory, port + 1, "allow_anonymous true", "max_queued_messages 0") as log_path,
        start_ingest_process(port, broker_port) as (process, stored_count),
        ThreadPoolExecutor(SENDER_COUNT) as pool,
    ):
        wait_until(lambda: not broker_port or "Sending SUBACK" in log_path.read_text())
        start_cpu_seconds, rss_samples = sum(process.cpu_times()[:2]), []
        if broker_port:
            futures = [pool.submit(publish_payloads, broker_port, bodies)]
        else:
            futures = [pool.submit(post_bodies, port, bodies[index::SENDER_COUNT]) for index in range(SENDER_COUNT)]

        def poll_progress():
            rss_samples.append(process.memory_info().rss)
            all_sent = all(future.done() and not future.result() for future in futures)
            return all_sent and stored_count.value >= len(bodies) * captures_per_request

        wait_until(poll_progress, 300)
        return (sum(process.cpu_times()[:2]) - start_cpu_seconds) * 1000 / stored_count.value, max(rss_samples) / 1e6


def main():
    print("| Transport | Capture at 25.6 kHz | CPU per capture | Captures per CPU second | Peak memory |")
    print("|---|---|---|---|---|")
    for scenario, captures_per_request, total_seconds in SCENARIOS:
        for capture_seconds in (0.1, 1, 10):
            with tempfile.TemporaryDirectory() as directory:
                cpu_ms, peak_mb = measure_scenario(
                    scenario, captures_per_request, total_seconds, capture_seconds, Path(directory)
                )
            print(
                f"| {scenario} | {capture_seconds:g} s | {cpu_ms:.3f} ms | {1000 / cpu_ms:,.0f} | {peak_mb:.0f} MB |",
                flush=True,
            )


if __name__ == "__main__":
    main()

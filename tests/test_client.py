import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rotorwatch.captures import make_capture
from rotorwatch.errors import BadInput, Fatal, TryLater
from rotorwatch_services import client as client_module
from rotorwatch_services.client import Client, Stream
from tests.ingest.harness import SAMPLES, serve_ingest
from tests.support import find_free_ports, wait_until


@pytest.fixture
def ingest():
    with serve_ingest(ingest_token="s3cret") as server:
        yield server


@pytest.fixture
def client(ingest):
    with Client(ingest.url, "s3cret") as client:
        yield client


def test_three_columns_arrive_as_three_axes(ingest, client):
    client.send("fan", "nde", np.c_[SAMPLES, 2 * SAMPLES, 3 * SAMPLES], 12800, "g", 1e9, rpm=np.float32(990))
    assert [(capture.origin.sensor, capture.rpm) for capture in ingest.captures] == [
        (f"nde.{axis}", 990) for axis in "xyz"
    ]
    assert np.array_equal(ingest.captures[2].samples, 3 * SAMPLES)


def test_batched_captures_arrive_unchanged_and_in_order(ingest, client):
    counts = (SAMPLES * 1000).astype(np.int16)
    samples_and_units = [(SAMPLES, "m/s2"), (counts, "mg"), (counts, None)]
    sent_captures = [
        make_capture("m", "s", index, 12800, *samples_and_units[index % 3], rpm=900, state="a", bearing="6205")
        for index in range(600)
    ]
    client.send_captures(iter(sent_captures))
    assert 1 < len(ingest.batch_sizes) < 30
    for expected, received in zip(sent_captures, ingest.captures, strict=True):
        assert (received.origin.digest, received.samples.dtype) == (expected.origin.digest, expected.samples.dtype)
        assert (received.scale, received.rpm, received.state, received.bearing) == (expected.scale, 900, "a", "6205")


def test_retry_delay_respects_retry_after(ingest, client, monkeypatch):
    delays = []

    def record_delay(seconds):
        delays.append(seconds)
        ingest.publish_fails = len(delays) < 2

    ingest.publish_fails = True
    monkeypatch.setattr(client_module, "sleep", record_delay)
    client.send("m", "s", SAMPLES, 12800)
    assert (len(ingest.captures), len(delays)) == (1, 2)
    assert min(delays) >= 5


def test_capture_sent_while_ingest_is_down_arrives_after_it_starts(caplog):
    port = find_free_ports()
    with Client(f"http://127.0.0.1:{port}") as client, ThreadPoolExecutor() as pool:
        future = pool.submit(client.send, "m", "s", SAMPLES, 12800)
        wait_until(lambda: "retrying in" in caplog.text)
        with serve_ingest(port=port) as ingest:
            future.result()
    assert len(ingest.captures) == 1


def test_each_failure_raises_its_documented_exception(ingest, client):
    with pytest.raises(BadInput, match="unit 'gee'"):
        client.send("m", "s", SAMPLES, 12800, "gee")
    with pytest.raises(Fatal, match="token"), Client(ingest.url, "wrong") as unauthorized_client:
        unauthorized_client.send("m", "s", SAMPLES, 12800)
    with pytest.raises(TryLater, match="refused"):
        Client(f"http://127.0.0.1:{find_free_ports()}", patience=0).send("m", "s", SAMPLES, 12800)
    with pytest.raises(BadInput, match="not a valid ingest URL"):
        Client("localhost:8701")


def test_stream_is_split_into_captures_with_correct_times(ingest, client):
    signal, buffer = np.arange(3500, dtype=np.float32), np.empty(700, np.float32)
    with client.stream("m", "s", 1000, "g") as stream:
        for offset in range(0, 3500, 700):
            buffer[:] = signal[offset : offset + 700]
            stream.write(buffer, 1.7e9 + offset / 1000)
    assert [capture.origin.time - 1.7e9 for capture in ingest.captures] == pytest.approx([0, 1, 2, 3], abs=1e-5)
    assert np.array_equal(np.concatenate([capture.samples for capture in ingest.captures]), signal)


@given(st.lists(st.tuples(st.integers(0, 250), st.sampled_from([0, 0, 0, 1, 40, -3])), max_size=30))
def test_no_capture_spans_a_gap_and_every_sample_is_sent_or_counted_as_dropped(blocks):
    sent_captures = []

    class RecordingClient:
        def send(self, samples, time, **_):
            sent_captures.append((samples, time))

    sample_index = 0
    with Stream(RecordingClient(), 100, 0.0, {"sensor": "s", "rate": 25600}) as stream:
        for length, gap_length in blocks:
            stream.write(np.arange(sample_index, sample_index + length), 1.7e9 + sample_index / 25600)
            sample_index += length + gap_length
    for samples, time in sent_captures:
        assert np.array_equal(samples, round((time - 1.7e9) * 25600) + np.arange(len(samples)))
    assert sum(len(samples) for samples, _ in sent_captures) + stream.dropped == sum(length for length, _ in blocks)


def test_client_imports_no_server_dependencies():
    code = "import sys, rotorwatch_services.client; print({'aiohttp', 'scipy', 'redis', 'yaml'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"

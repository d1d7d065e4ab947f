import gzip
import json
import socket
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np
import pytest

from rotorwatch.errors import BadInput, Fatal
from rotorwatch_services.client import Client
from rotorwatch_services.ingest import http, payloads
from tests.ingest.harness import SAMPLES, make_upload, serve_ingest
from tests.support import wait_until

RAW_HEADERS = {"Content-Type": "application/octet-stream"}


@pytest.fixture
def ingest():
    with serve_ingest() as server:
        yield server


def test_json_capture_is_stored_with_all_its_fields(ingest):
    response = ingest.post(
        make_upload(time="2023-11-14T23:13:20+01:00", unit="mg", rpm=1480, state="full", bearing="6205")
    )
    assert (response.status, json.loads(response.text)) == (202, {"accepted": 1})
    [capture] = ingest.captures
    assert (capture.origin.machine, capture.origin.sensor, capture.origin.time) == ("pump", "de", 1.7e9)
    assert (capture.rate, capture.scale, capture.rpm, capture.state, capture.bearing) == (
        12800,
        1e-3,
        1480,
        "full",
        "6205",
    )
    assert np.array_equal(capture.samples, SAMPLES)


def test_speed_profile_is_accepted_in_every_encoding_and_from_the_client(ingest):
    profile = np.array([900, 1200, 1500], "<f4")
    ingest.post(make_upload(speed_profile=profile.tolist()))
    upload = make_upload(samples=SAMPLES.tobytes(), dtype="float32", speed_profile=profile.tobytes())
    ingest.post(msgspec.msgpack.encode(upload))
    query = "machine=pump&sensor=de&time=0&rate=12800&dtype=float32&speed_profile=900,1200,1500"
    ingest.post(SAMPLES.tobytes(), f"/v1/captures?{query}", RAW_HEADERS)
    with Client(ingest.url) as client:
        client.send("pump", "de", SAMPLES, 12800, speed_profile=[900, 1200, 1500])
        client.send_captures(ingest.captures[:1])
        with pytest.raises(BadInput, match="speed_profile: it describes one capture"):
            client.stream("pump", "de", 12800, speed_profile=profile)
    assert [(each.rpm, each.speed_profile.tolist()) for each in ingest.captures] == [(1200, [900, 1200, 1500])] * 5


def test_every_encoding_of_a_capture_has_the_same_digest(ingest):
    body = json.dumps(make_upload(), indent=2).encode()
    ingest.post(body)
    ingest.post(b"\xef\xbb\xbf" + body)
    ingest.post(iter([body[:1000], body[1000:]]))
    ingest.post(gzip.compress(body), headers={"Content-Encoding": "gzip"})
    ingest.post(msgspec.msgpack.encode(make_upload(samples=SAMPLES.tobytes(), dtype="float32")))
    query = "machine=pump&sensor=de&time=2023-11-14T23:13:20+01:00&rate=12800&unit=g&dtype=float32"
    ingest.post(SAMPLES.tobytes(), f"/v1/captures?{query}", RAW_HEADERS)
    assert len(ingest.captures) == 6
    assert len({capture.origin.digest for capture in ingest.captures}) == 1


def test_six_megabyte_capture_of_three_axes_stays_int16(ingest):
    counts = np.random.default_rng(1).integers(-999, 999, (1_000_000, 3), np.int16)
    query = "machine=m&sensor=s&time=0&rate=26667&unit=counts&sensitivity=0.061+mg/count&dtype=int16&axes=xyz"
    assert ingest.post(counts.tobytes(), f"/v1/captures?{query}", RAW_HEADERS).status == 202
    assert [capture.origin.sensor for capture in ingest.captures] == ["s.x", "s.y", "s.z"]
    assert np.array_equal(ingest.captures[1].samples, counts[:, 1])
    assert (ingest.captures[1].samples.dtype, ingest.captures[1].scale) == (np.int16, pytest.approx(61e-6))


def test_list_with_one_invalid_capture_stores_none(ingest):
    response = ingest.post([make_upload(), make_upload(rate=3)])
    assert (response.status, ingest.captures) == (400, [])
    assert "capture 2: rate" in response.text


@pytest.mark.parametrize(
    ("overrides", "expected_error"),
    [
        ({"samples": [SAMPLES.tolist()] * 3}, "samples: must be a flat list"),
        ({"samples": "1, " * 999}, "samples: must be a flat list"),
        ({"samples": [*SAMPLES.tolist(), None]}, "samples: must be a flat list"),
        ({"samples": [*SAMPLES.tolist(), float("nan")]}, "samples: contains NaN"),
        ({"samples": [float("-inf"), *SAMPLES.tolist()]}, "samples: contains Inf"),
        ({"samples": [*SAMPLES.tolist(), 1e300]}, "samples: contains a number too large"),
        ({"samples": [0.1, 0.2]}, "too short"),
        ({"samples": SAMPLES[:300].tolist()}, "samples: 300 is too short"),
        ({"samples": None}, "samples: missing"),
        ({"x": SAMPLES.tolist()}, "samples: give either"),
        ({"samples": None, "x": [], "y": SAMPLES.tolist()}, "0 is too short"),
        ({"axes": "xyz"}, "samples: 2,560 values do not divide"),
        ({"dtype": "int16"}, "samples: int16"),
        ({"rate": 0}, "rate: 0"),
        ({"rate": float("nan")}, "rate: contains NaN"),
        ({"rate": "fast"}, "$.rate"),
        ({"rate": None}, "`rate`"),
        ({"rpm": -1}, "rpm: -1"),
        ({"speed_profile": [900]}, "speed_profile: has 1 values"),
        ({"speed_profile": [900, -1]}, "speed_profile: number 2 is -1"),
        ({"speed_profile": "fast"}, "speed_profile: must be a flat list"),
        ({"unit": "gg"}, "unit 'gg'"),
        ({"unit": "mm/s"}, "measures velocity"),
        ({"units": "mg"}, "unknown field `units`"),
        ({"time": "yesterday"}, "time: 'yesterday'"),
        ({"time": "nan"}, "time: nan"),
        ({"time": 1.7e12}, "time: 1700000000000"),
        ({"machine": "m" * 129}, "machine: must have"),
        ({"sensor": "a\nb"}, "sensor: "),
        ({"sensor": "", "axes": "xy"}, "sensor: "),
        ({"bearing": "9999"}, "bearing '9999'"),
    ],
)
def test_invalid_field_is_rejected_and_named_in_error(ingest, overrides, expected_error):
    response = ingest.post(make_upload(**overrides))
    assert (response.status, ingest.captures) == (400, [])
    assert expected_error in json.loads(response.text)["error"]


@pytest.mark.parametrize("body", [b"", b"[]", b"hello", b"\x93\x01", b'{"machine": "\xff"}', b'{"x":' + b"[" * 100_000])
def test_malformed_body_is_rejected(ingest, body):
    assert ingest.post(body).status == 400


def test_utf_16_body_is_rejected_with_encoding_in_error(ingest):
    assert "UTF-16" in ingest.post(json.dumps(make_upload()).encode("utf-16")).text


def test_body_not_matching_content_encoding_is_rejected(ingest):
    compressed = gzip.compress(plain := json.dumps(make_upload()).encode())
    for body, encoding in [
        (plain, "gzip"),
        (compressed[:-4], "gzip"),
        (compressed + compressed, "gzip"),
        (compressed, "br"),
    ]:
        response = ingest.post(body, headers={"Content-Encoding": encoding})
        assert (response.status, "Content-Encoding" in response.text) == (400, True)


def test_publish_failure_responds_503_with_retry_after(ingest):
    ingest.publish_fails = True
    response = ingest.post(make_upload())
    assert (response.status, response.getheader("Retry-After")) == (503, "5")
    assert 'rotorwatch_requests_refused_total{reason="unavailable",transport="http"}' in ingest.get("/metrics").text


def test_exceeding_in_flight_limit_responds_429_until_bodies_are_stored(ingest, monkeypatch):
    monkeypatch.setattr(http, "MAX_IN_FLIGHT_BYTES", len(json.dumps(make_upload())) + 1000)
    ingest.publish_blocks = True
    with ThreadPoolExecutor() as pool:
        blocked_request = pool.submit(ingest.post, make_upload())
        wait_until(lambda: ingest.batch_sizes)
        rejected_response = ingest.post(make_upload())
        assert not blocked_request.done()
        ingest.publish_blocks = False
    assert (blocked_request.result().status, rejected_response.status, rejected_response.getheader("Retry-After")) == (
        202,
        429,
        "1",
    )
    assert ingest.post(make_upload()).status == 202


def test_content_length_over_limit_is_rejected_before_reading_body(ingest):
    response = ingest.post(b"", headers={"Content-Length": str(payloads.MAX_BODY_BYTES + 1)})
    assert response.status == 413
    assert "64 MiB" in response.text


def test_compressed_body_over_limit_is_rejected_in_bounded_memory(ingest, monkeypatch):
    monkeypatch.setattr(http, "MAX_BODY_BYTES", 1 << 20)
    body = gzip.compress(bytes(100 << 20), 6)
    tracemalloc.start()
    try:
        status = ingest.post(body, headers={"Content-Encoding": "gzip"}).status
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert status == 413
    assert peak_bytes < 20 << 20


def test_stalled_body_times_out_with_408(ingest, monkeypatch):
    monkeypatch.setattr(http, "READ_TIMEOUT_SECONDS", 0.05)
    with socket.create_connection(("127.0.0.1", ingest.port), 30) as connection:
        connection.sendall(b"POST /v1/captures HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999\r\n\r\n{")
        assert connection.recv(100).startswith(b"HTTP/1.1 408")


def test_configured_token_is_required():
    with serve_ingest(ingest_token="s3cret") as ingest:
        header_variants = [
            None,
            {"Authorization": "Bearer wrong"},
            {"Authorization": "Bearer é"},
            {"Authorization": "Bearer s3cret"},
        ]
        assert [ingest.post(make_upload(), headers=headers).status for headers in header_variants] == [
            401,
            401,
            401,
            202,
        ]
        assert len(ingest.captures) == 1


def test_browser_request_without_token_is_forbidden(ingest):
    assert ingest.post(make_upload(), headers={"Origin": "https://example.org"}).status == 403


def test_non_loopback_host_without_token_fails_at_startup():
    with pytest.raises(Fatal, match="ROTORWATCH_INGEST_TOKEN"), serve_ingest(host="0.0.0.0"):
        pass

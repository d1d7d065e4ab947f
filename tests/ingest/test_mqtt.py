import json
import subprocess
from contextlib import contextmanager

import msgspec
import numpy as np
import pytest

from rotorwatch.config.fleet import parse_fleet
from rotorwatch.errors import BadInput
from rotorwatch.records import format_time
from rotorwatch_services.ingest import mqtt
from rotorwatch_services.store.tables import MACHINES
from tests.certificates import make_certificates
from tests.ingest.harness import SAMPLES, make_upload, serve_ingest
from tests.ingest.mosquitto import find_executable, publish_payloads, run_mosquitto
from tests.stack import Stack, add_unique_prefix
from tests.support import find_free_ports, wait_until


@pytest.fixture
def port():
    return find_free_ports()


@pytest.fixture
def broker_log(tmp_path, port):
    """Runs a broker, and yields the path of its log."""
    with run_mosquitto(tmp_path, port) as log_path:
        yield log_path


def is_connected(ingest, port):
    return f'rotorwatch_mqtt_connected{{broker="127.0.0.1:{port}"}} 1.0' in ingest.get("/metrics").text


@contextmanager
def run_subscriber(port, client_id="a", scheme="mqtt", **settings):
    with serve_ingest(mqtt=f"{scheme}://127.0.0.1:{port}", mqtt_client_id=client_id, **settings) as ingest:
        wait_until(lambda: is_connected(ingest, port))
        yield ingest


def encode_uploads(capture_times):
    return [
        msgspec.msgpack.encode(make_upload(time=time, samples=SAMPLES.tobytes(), dtype="float32"))
        for time in capture_times
    ]


def get_capture_times(ingest):
    return [capture.origin.time for capture in ingest.captures]


def test_json_and_six_megabyte_binary_messages_are_stored(broker_log, port):
    large_samples = np.resize(SAMPLES, 1_500_000)
    with run_subscriber(port) as ingest:
        publish_payloads(
            port,
            [
                json.dumps(make_upload()),
                msgspec.msgpack.encode(make_upload(samples=large_samples.tobytes(), dtype="float32")),
            ],
        )
        wait_until(lambda: len(ingest.captures) == 2)
    assert np.array_equal(ingest.captures[0].samples, SAMPLES)
    assert np.array_equal(ingest.captures[1].samples, large_samples)


def test_message_is_acknowledged_only_after_it_is_stored(broker_log, port):
    with run_subscriber(port) as ingest:
        ingest.publish_fails = True
        publish_payloads(port, encode_uploads([1]))
        wait_until(lambda: len(ingest.batch_sizes) >= 2)
        assert "Received PUBACK from a" not in broker_log.read_text()
        ingest.publish_fails = False
        wait_until(lambda: "Received PUBACK from a" in broker_log.read_text())
    assert get_capture_times(ingest) == [1]


def test_unacknowledged_and_queued_messages_arrive_in_order_after_restart(broker_log, port):
    with run_subscriber(port) as stopped_ingest:
        stopped_ingest.publish_blocks = True
        publish_payloads(port, encode_uploads(range(5)))
        wait_until(lambda: stopped_ingest.batch_sizes)
    publish_payloads(port, encode_uploads(range(5, 400)))
    with run_subscriber(port) as restarted_ingest:
        wait_until(lambda: len(restarted_ingest.captures) >= 400)
    assert (get_capture_times(stopped_ingest), get_capture_times(restarted_ingest)) == ([], list(range(400)))


def test_backlog_over_buffer_limit_stays_at_broker(broker_log, port, monkeypatch):
    monkeypatch.setattr(mqtt, "_MAX_BUFFERED_BYTES", 30_000)
    with run_subscriber(port) as ingest:
        ingest.publish_blocks = True
        publish_payloads(port, encode_uploads(range(60)))
        wait_until(lambda: ingest.batch_sizes)
        ingest.publish_blocks = False
        wait_until(lambda: len(ingest.captures) == 60)
    assert get_capture_times(ingest) == list(range(60))
    assert max(ingest.batch_sizes) <= 3


def test_poison_message_is_dead_lettered_once_and_does_not_block_others(broker_log, port):
    with run_subscriber(port) as ingest:
        publish_payloads(port, [b"\x00junk", json.dumps(make_upload(rate=1)), *encode_uploads([1])])
        wait_until(lambda: broker_log.read_text().count("Received PUBACK from a") == 3)
        assert 'refused_total{reason="bad_input",transport="mqtt"}' in ingest.get("/metrics").text
    assert get_capture_times(ingest) == [1]
    assert [payload[:5] for payload, *_ in ingest.dead_letters] == [b"\x00junk", b'{"mac']
    _, reason, topic = ingest.dead_letters[1]
    assert reason.startswith("rate: 1 Hz") and topic == "rotorwatch/captures/gateway-1"


def test_replicas_share_the_messages(broker_log, port):
    with run_subscriber(port, "a") as replica_a, run_subscriber(port, "b") as replica_b:
        wait_until(lambda: "Sending SUBACK to b" in broker_log.read_text())
        publish_payloads(port, encode_uploads(range(40)))
        wait_until(lambda: len(replica_a.captures) + len(replica_b.captures) >= 40)
    assert sorted(get_capture_times(replica_a) + get_capture_times(replica_b)) == list(range(40))
    assert replica_a.captures and replica_b.captures


def test_ingest_serves_http_during_broker_restart_and_reconnects(tmp_path, port):
    with serve_ingest(mqtt=f"mqtt://127.0.0.1:{port}") as ingest:
        for capture_time in (2, 4):
            wait_until(lambda: not is_connected(ingest, port))
            assert ingest.post(make_upload()).status == 202
            with run_mosquitto(tmp_path, port):
                wait_until(lambda: is_connected(ingest, port))
                publish_payloads(port, encode_uploads([capture_time]))
                wait_until(lambda capture_time=capture_time: capture_time in get_capture_times(ingest))


def test_vendor_added_to_the_fleet_file_is_subscribed_to(broker_log, port):
    vendor = {"name": "acme", "topic": "acme/+/wave", "address": "$topic.2", "rate": "12800", "samples": "data"}
    with run_subscriber(port) as ingest:
        ingest.fleet = parse_fleet({"vendors": [vendor]})
        wait_until(lambda: "acme/+/wave" in broker_log.read_text())
        publish_payloads(port, [json.dumps({"data": SAMPLES.tolist()})], "acme/A7/wave")
        [capture] = wait_until(lambda: ingest.captures)
    assert (capture.origin.machine, capture.rate) == ("A7", 12800)


def test_tls_connection_requires_valid_password_and_trusted_ca(tmp_path, port, caplog):
    trusted, untrusted = make_certificates(tmp_path / "trusted"), make_certificates(tmp_path / "untrusted")
    password_path = tmp_path / "passwords"
    broker_config = [
        f"password_file {password_path}",
        f"cafile {trusted.ca}",
        f"certfile {trusted.cert}",
        f"keyfile {trusted.key}",
    ]
    password_path.write_text("ingest:s3cret\n")
    valid_settings = {"mqtt_username": "ingest", "mqtt_password": "s3cret", "mqtt_ca": str(trusted.ca)}
    subprocess.run([find_executable("mosquitto_passwd"), "-U", password_path], check=True)
    with run_mosquitto(tmp_path, port, *broker_config):
        for overrides, expected_log in [
            ({"mqtt_password": "guess"}, "Not authorized"),
            ({"mqtt_ca": str(untrusted.ca)}, "VERIFY"),
        ]:
            with serve_ingest(mqtt=f"mqtts://127.0.0.1:{port}", **valid_settings | overrides) as ingest:
                wait_until(lambda expected_log=expected_log: expected_log in caplog.text)
                assert not is_connected(ingest, port)
        with run_subscriber(port, scheme="mqtts", **valid_settings) as ingest:
            publish_payloads(
                port,
                encode_uploads([1]),
                auth={"username": "ingest", "password": "s3cret"},
                tls={"ca_certs": trusted.ca},
            )
            wait_until(lambda: ingest.captures)
    assert "s3cret" not in caplog.text


@pytest.mark.parametrize("url", ["127.0.0.1:1883", "mqtt://user:s3cret@127.0.0.1", "mqtt://127.0.0.1:port"])
def test_invalid_broker_url_fails_at_startup(url):
    with pytest.raises(BadInput, match="ROTORWATCH_MQTT: expected mqtt://"), serve_ingest(mqtt=url):
        pass


def test_duplicate_six_megabyte_message_is_counted_once_through_kafka(broker_log, port, servers, tmp_path):
    counts = np.random.default_rng(0).integers(-999, 999, 3_000_000, np.int16)
    message = msgspec.msgpack.encode(make_upload(rate=26667, unit="mg", samples=counts.tobytes(), dtype="int16"))
    with Stack(
        tmp_path / "data", env=add_unique_prefix(servers) | {"ROTORWATCH_MQTT": f"mqtt://127.0.0.1:{port}"}
    ) as stack:
        wait_until(lambda: "Sending SUBACK" in broker_log.read_text())
        publish_payloads(port, [message, message])
        wait_until(lambda: broker_log.read_text().count("Received PUBACK") == 2)
        wait_until(lambda: stack.read_metric("shift", "rotorwatch_duplicates_total") and stack.get_capture_count(), 120)
        assert stack.get_capture_count() == 1


@pytest.mark.parametrize("command", ["run", "up"])
def test_dead_letter_is_counted_when_resent_after_mapping_is_fixed(broker_log, port, servers, tmp_path, command):
    def write_fleet(rate_field):
        vendor = {
            "name": "acme",
            "topic": "acme/+",
            "address": "$topic.2",
            "rate": rate_field,
            "samples": "z",
            "unit": "g",
        }
        fleet_path.write_text(json.dumps({"vendors": [vendor]}))

    def run_dead_letters_command(*arguments):
        return stack.run_cli("dead-letters", *arguments, "--data", stack.data_directory).stdout.splitlines()

    fleet_path = tmp_path / "fleet.yaml"
    write_fleet("hz")
    env = {"ROTORWATCH_MQTT": f"mqtt://127.0.0.1:{port}"} | (add_unique_prefix(servers) if command == "up" else {})
    with Stack(tmp_path / "data", "--fleet", fleet_path, command=command, env=env) as stack:
        wait_until(lambda: "Sending SUBACK" in broker_log.read_text())
        publish_payloads(port, [json.dumps({"odr": 3200, "z": SAMPLES.tolist()}), "junk"], "acme/pump")
        wait_until(lambda: broker_log.read_text().count("Received PUBACK") == 2)
        dead_letter = json.loads(run_dead_letters_command("list", "--json")[0])
        write_fleet("odr")
        if command == "run":
            stack.process.terminate()
            stack.process.wait()
        assert run_dead_letters_command("resend", *(["--fleet", fleet_path] * (command == "run"))) == [
            "Sent 1 again. Still rejected: 1."
        ]
        [remaining_line] = run_dead_letters_command("list")
        assert "acme/pump" in remaining_line
        stack.wait_for_captures(1)
        [sensor] = MACHINES.get(stack.store, "pump").sensors.values()
        assert (sensor.capture_count, format_time(sensor.last.origin.time)) == (1, dead_letter["time"])

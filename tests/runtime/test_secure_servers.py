"""SASL and TLS to Kafka, and TLS and a password to Redis, against real servers."""

import pytest
from msgspec.structs import replace

from rotorwatch.errors import TryLater
from rotorwatch_services.kafka.cluster import Cluster
from rotorwatch_services.local import servers as local_servers
from rotorwatch_services.local import stack
from rotorwatch_services.local.supervisor import Supervisor
from rotorwatch_services.settings import Settings, build_environment
from rotorwatch_services.store.redis import RedisStore
from tests.certificates import make_certificates
from tests.simulated_captures import simulate_captures
from tests.stack import Stack
from tests.support import find_free_ports

SCRAM_JAAS_CONFIG = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
KAFKA_PASSWORD, REDIS_PASSWORD = "kafka-secret", "redis-secret"


@pytest.fixture(scope="module")
def settings(tmp_path_factory, servers):
    directory, port = tmp_path_factory.mktemp("secure"), find_free_ports(4)
    certificates = make_certificates(directory)
    listeners = f"SASL_SSL://127.0.0.1:{port},PLAINTEXT://127.0.0.1:{port + 1},CONTROLLER://127.0.0.1:{port + 2}"
    properties = {
        "listeners": listeners,
        "inter.broker.listener.name": "PLAINTEXT",
        "listener.security.protocol.map": "SASL_SSL:SASL_SSL,PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": certificates.key_and_cert,
        "sasl.enabled.mechanisms": "SCRAM-SHA-512",
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": SCRAM_JAAS_CONFIG,
    }
    format_arguments = ["--add-scram", f"SCRAM-SHA-512=[name=rotorwatch,password={KAFKA_PASSWORD}]"]
    redis_arguments = [
        "--port",
        "0",
        "--tls-port",
        str(port + 3),
        "--tls-cert-file",
        certificates.cert,
        "--tls-key-file",
        certificates.key,
    ]
    redis_arguments += ["--tls-auth-clients", "no", "--requirepass", REDIS_PASSWORD]
    supervisor = Supervisor(directory / "run")
    try:
        supervisor.start(
            local_servers.prepare_kafka_process(directory / "kafka", port, port + 2, properties, format_arguments),
            local_servers.prepare_redis_process(directory / "redis", port + 3, redis_arguments),
        )
        stack.wait_for_startup(supervisor, lambda: stack.is_listening(port) and stack.is_listening(port + 3))
        yield Settings(
            kafka=f"127.0.0.1:{port}",
            kafka_ca=str(certificates.ca),
            kafka_username="rotorwatch",
            kafka_password=KAFKA_PASSWORD,
            redis=f"rediss://127.0.0.1:{port + 3}",
            redis_ca=str(certificates.ca),
            redis_password=REDIS_PASSWORD,
        )
    finally:
        supervisor.stop()


def test_captures_are_processed_over_tls_and_no_password_is_printed(settings, tmp_path, capfd):
    with Stack(tmp_path, env=build_environment(settings)) as up:
        up.send_captures(simulate_captures("pump", 1, healthy=3))
        up.wait_for_captures(3)
    output = str(up.addresses) + "".join(capfd.readouterr())
    assert KAFKA_PASSWORD not in output and REDIS_PASSWORD not in output


@pytest.mark.parametrize("overrides", [{"kafka_password": "guess"}, {"kafka_ca": None, "kafka_tls": True}])
def test_kafka_connection_fails_with_a_wrong_password_or_an_untrusted_certificate(settings, overrides):
    with pytest.raises(TryLater, match="Kafka"):
        Cluster(replace(settings, **overrides)).create_topics()


@pytest.mark.parametrize("overrides", [{"redis_password": "guess"}, {"redis_ca": None}])
def test_redis_connection_fails_with_a_wrong_password_or_an_untrusted_certificate(settings, overrides):
    with pytest.raises(TryLater, match=r"password|certificate"):
        RedisStore(replace(settings, **overrides)).keys("machines")

"""Compose and Kustomize, validated as far as possible without a container engine."""

import json
import os
import re
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass
from urllib.request import Request, urlopen

import kubernetes_validate
import numpy as np
import pytest
import yaml
from redis import AuthenticationError, Redis

from rotorwatch_services.client import Client
from rotorwatch_services.local import programs, servers, stack
from rotorwatch_services.local.supervisor import Process, Supervisor
from rotorwatch_services.settings import SERVICES, Settings
from tests.deploy.tools import DEPLOY_DIRECTORY, REPOSITORY_ROOT, edit_yaml, require_program, run_program
from tests.stack import ROTORWATCH_COMMAND, fetch_url
from tests.support import find_free_ports, wait_until

MINIMAL_ENV = {"PATH": os.environ["PATH"]}


@dataclass
class Container:
    image: str
    args: list[str]
    env: dict[str, str]
    files: dict[str, str]  # the content at each mounted path
    probe: list[str] | str  # a command, or the path of an HTTP probe


@pytest.fixture(scope="module")
def env_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("secrets") / "env"
    subprocess.run([DEPLOY_DIRECTORY / "new-secrets", path], check=True, capture_output=True)
    return path


@pytest.fixture(scope="module")
def secrets(env_file):
    return dict(line.split("=") for line in env_file.read_text().splitlines())


@pytest.fixture(scope="module")
def compose(env_file):
    arguments = ["--env-file", env_file, "--profile", "demo", "config", "--format", "json"]
    return json.loads(run_program("docker-compose", *arguments, cwd=REPOSITORY_ROOT, env=MINIMAL_ENV))


@pytest.fixture(scope="module")
def objects():
    return list(yaml.safe_load_all(run_program("kustomize", "build", REPOSITORY_ROOT / "k8s")))


def filter_by_kind(objects, *kinds):
    return {item["metadata"]["name"]: item for item in objects if item["kind"] in kinds}


def get_pod_templates(objects):
    return {
        name: item["spec"]["template"] for name, item in filter_by_kind(objects, "Deployment", "StatefulSet").items()
    }


def iter_compose_containers(compose, secrets):
    for name, service in compose["services"].items():
        files = {
            secret["target"]: secrets[compose["secrets"][secret["source"]]["environment"]]
            for secret in service.get("secrets", [])
        }
        for mount in service.get("volumes", []):
            if mount["type"] == "bind" and (source := REPOSITORY_ROOT / mount["source"]).is_dir():
                files |= {
                    f"{mount['target']}/{path.name}": path.read_text() for path in source.iterdir() if path.is_file()
                }
            elif mount["type"] == "bind":
                files[mount["target"]] = source.read_text()
        env = {key: value for key, value in service.get("environment", {}).items() if value is not None}
        probe = service.get("healthcheck", {}).get("test")
        yield name, Container(service["image"], service["command"] or [], env, files, probe)


def iter_kubernetes_containers(objects, secrets):
    config_maps = {name: item["data"] for name, item in filter_by_kind(objects, "ConfigMap").items()}
    for pod_name, pod in get_pod_templates(objects).items():
        volumes = {}
        for volume in pod["spec"].get("volumes", []):
            contents = {item["path"]: secrets[item["key"]] for item in volume.get("secret", {}).get("items", [])}
            volumes[volume["name"]] = config_maps[volume["configMap"]["name"]] if "configMap" in volume else contents
        for container in pod["spec"]["containers"] + pod["spec"].get("initContainers", []):
            env, files = {}, {}
            for source in container.get("envFrom", []):
                env |= (
                    {} if source.get("secretRef", {}).get("optional") else config_maps[source["configMapRef"]["name"]]
                )
            for variable in container.get("env", []):
                if not (source := variable["valueFrom"]["secretKeyRef"]).get("optional"):
                    env[variable["name"]] = secrets[source["key"]]
            for mount in container["volumeMounts"]:
                contents, mount_path = volumes.get(mount["name"], {}), mount["mountPath"]
                files |= (
                    {mount_path: contents[mount["subPath"]]}
                    if "subPath" in mount
                    else {f"{mount_path}/{key}": contents[key] for key in contents}
                )
            args = [env[arg[2:-1]] if arg.startswith("$(") else arg for arg in container.get("args", [])]
            probe = container.get("readinessProbe", {}).get("httpGet", {}).get("path")
            name = pod_name if container["name"] == "main" else container["name"]
            yield name, Container(container["image"], args, env, files, probe)


@pytest.fixture(scope="module")
def deployments(compose, objects, secrets):
    return {
        "compose": dict(iter_compose_containers(compose, secrets)),
        "k8s": dict(iter_kubernetes_containers(objects, secrets)),
    }


def test_secrets_are_random_private_and_never_overwritten(env_file, secrets):
    original_text = env_file.read_text()
    assert subprocess.run([DEPLOY_DIRECTORY / "new-secrets", env_file], capture_output=True).returncode == 1
    assert env_file.read_text() == original_text
    assert env_file.stat().st_mode & 0o077 == 0
    assert len({re.fullmatch(r"(?:admin:)?([0-9a-f]{36})", value)[1] for value in secrets.values()}) == 5


def test_compose_does_not_start_without_each_secret(secrets):
    for name in secrets:
        command = [require_program("docker-compose"), "--env-file", os.devnull, "config", "--quiet"]
        result = subprocess.run(
            command, cwd=REPOSITORY_ROOT, env=MINIMAL_ENV | secrets | {name: ""}, capture_output=True, text=True
        )
        assert f"{name} is missing a value: run deploy/new-secrets" in result.stderr


def test_compose_checks_health_keeps_state_and_publishes_on_loopback(compose):
    services = compose["services"]
    assert {name for name, service in services.items() if "healthcheck" not in service} == {"demo", "routing"}
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}
    for name in ("kafka", "redis", "prometheus", "alertmanager", "grafana"):
        assert name in [mount["source"] for mount in services[name]["volumes"] if mount["type"] == "volume"]


def test_compose_forwards_exactly_the_declared_settings(compose):
    forwarded_names = {name for service in compose["services"].values() for name in service.get("environment", {})}
    settings = {f"ROTORWATCH_{name.upper()}" for name in Settings.__struct_fields__}
    assert {name for name in forwarded_names if name.startswith("ROTORWATCH_")} == settings


def test_kubernetes_objects_match_their_schemas(objects):
    for item in objects:
        if item["kind"] != "ScaledObject":  # a KEDA resource, whose schema kubernetes_validate lacks
            kubernetes_validate.validate(item, "1.33", strict=True)


def test_pods_are_restricted_probed_and_resource_limited(objects):
    for name, pod in get_pod_templates(objects).items():
        assert pod["spec"]["securityContext"]["runAsNonRoot"] and pod["spec"]["securityContext"]["runAsUser"], name
        assert {"livenessProbe", "readinessProbe"} <= pod["spec"]["containers"][0].keys(), name
        for container in pod["spec"]["containers"] + pod["spec"].get("initContainers", []):
            assert container["securityContext"]["capabilities"] == {"drop": ["ALL"]}, name
            assert container["securityContext"]["allowPrivilegeEscalation"] is False, name
            assert container["resources"]["requests"]["cpu"] and container["resources"]["limits"]["memory"], name


def test_every_service_is_scraped_and_has_a_budget_and_every_stage_scales_on_its_lag(objects, compose):
    config = yaml.safe_load((DEPLOY_DIRECTORY / "prometheus/prometheus.yml").read_text())
    (discovery,) = config["scrape_configs"][0]["dns_sd_configs"]
    assert tuple(discovery["names"]) == SERVICES
    for name in SERVICES:
        service = filter_by_kind(objects, "Service")[name]["spec"]
        budget = filter_by_kind(objects, "PodDisruptionBudget")[name]["spec"]
        assert (service["clusterIP"], service["publishNotReadyAddresses"]) == ("None", True)
        assert service["selector"] == budget["selector"]["matchLabels"] == {"app": name}
        assert get_pod_templates(objects)[name]["metadata"]["labels"]["app"] == name
        assert (
            get_pod_templates(objects)[name]["spec"]["containers"][0]["ports"][0]["containerPort"] == discovery["port"]
        )
        assert compose["services"][name]["environment"]["ROTORWATCH_PORT"] == str(discovery["port"])
    for name in SERVICES[1:-1]:
        scaling = filter_by_kind(objects, "ScaledObject")[name]["spec"]
        assert (scaling["scaleTargetRef"]["name"], scaling["maxReplicaCount"]) == (name, Settings().partitions)
        assert f'rotorwatch_lag_messages{{service="{name}"}}' in scaling["triggers"][0]["metadata"]["query"]


def test_compose_and_kubernetes_run_the_same_images_and_servers(deployments):
    compose, k8s = deployments["compose"], deployments["k8s"]
    assert compose.keys() - {"demo"} == k8s.keys()
    assert all(compose[name].image == k8s[name].image for name in k8s)
    for name in ("kafka", "grafana"):
        assert (compose[name].env, compose[name].files) == (k8s[name].env, k8s[name].files)


def make_local_process(name, container, directory, executable, replacements, extra_arguments=()):
    """Run a container's command locally: mounts go under `directory`, and `replacements` redirect it to loopback."""

    def localize_text(text):
        for old, new in replacements.items():
            text = text.replace(old, new)
        return re.sub(r"(^|[= ])(?=/(etc|run|routing|prometheus|alertmanager)\b)", rf"\1{directory}", text)

    for path, text in container.files.items():
        (file := directory / path.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(localize_text(text))
    env = {key: localize_text(value) for key, value in container.env.items()}
    return Process(name, [*executable, *map(localize_text, container.args), *extra_arguments], env, cwd=directory)


@pytest.fixture
def supervisor(tmp_path):
    supervisor = Supervisor(tmp_path / "logs")
    yield supervisor
    supervisor.stop()


@pytest.fixture(scope="module")
def broker(deployments, tmp_path_factory):
    """Kafka with the properties that its image derives from the environment."""
    directory, port = tmp_path_factory.mktemp("kafka"), find_free_ports(2)
    properties = {}
    for name, value in deployments["compose"]["kafka"].env.items():
        value = re.sub(r"\w*:9093", f"127.0.0.1:{port + 1}", re.sub(r"\w*:9092", f"127.0.0.1:{port}", value))
        properties[name.removeprefix("KAFKA_").lower().replace("_", ".")] = value.removeprefix("/")
    properties["log.dirs"] = "log"
    supervisor = Supervisor(directory / "logs")
    try:
        supervisor.start(servers.prepare_kafka_process(directory, port, port + 1, properties))
        yield f"127.0.0.1:{port}"
    finally:
        supervisor.stop()


@pytest.mark.parametrize("platform", ["compose", "k8s"])
def test_services_process_a_capture_with_the_manifest_commands(
    platform, deployments, secrets, broker, supervisor, tmp_path
):
    containers, first_port = deployments[platform], find_free_ports(7)
    ports = {name: first_port + offset for offset, name in enumerate([*SERVICES, "redis"])}
    replacements = {"0.0.0.0": "127.0.0.1", "kafka:9092": broker, "redis:6379": f"127.0.0.1:{ports['redis']}"}
    replacements["redis-server"] = str(programs.find_executable("redis-server", "redis-server=8.8.0"))
    listen_options = ["--bind", "127.0.0.1", "--port", str(ports["redis"])]
    supervisor.start(make_local_process("redis", containers["redis"], tmp_path, [], replacements, listen_options))
    processes = {
        name: make_local_process(name, containers[name], tmp_path, ROTORWATCH_COMMAND, replacements)
        for name in SERVICES
    }
    for name, process in processes.items():
        process.env.update(ROTORWATCH_PORT=str(ports[name]), ROTORWATCH_PREFIX=platform)
    supervisor.start(*processes.values())
    stack.wait_for_startup(supervisor, lambda: all(stack.is_ready(f"127.0.0.1:{ports[name]}") for name in SERVICES))

    for name, process in processes.items():
        if isinstance(probe := containers[name].probe, str):
            wait_until(lambda url=f"http://127.0.0.1:{ports[name]}{probe}": fetch_url(url)[0] == 200)
        else:
            command = [sys.executable, *probe[2:]]
            wait_until(lambda command=command, env=process.env: subprocess.run(command, env=env).returncode == 0)

    ingest, console = (f"http://127.0.0.1:{ports[name]}" for name in ("ingest", "console"))
    assert fetch_url(f"{ingest}/v1/captures", {})[0] == fetch_url(f"{console}/v1/alarms")[0] == 401
    with Client(ingest, secrets["ROTORWATCH_INGEST_TOKEN"]) as client:
        client.send("pump", "de", np.random.default_rng(0).normal(size=8000), 8000, "g")
    token = containers["prometheus"].files["/run/secrets/metrics_token"]
    wait_until(lambda: 'rotorwatch_sensor_rms{machine="pump"' in scrape_metrics(console, token))

    with closing(Redis("127.0.0.1", ports["redis"], password=secrets["ROTORWATCH_REDIS_PASSWORD"])) as redis:
        assert redis.config_get("appendonly", "maxmemory-policy") == {
            "appendonly": "yes",
            "maxmemory-policy": "noeviction",
        }
    with closing(Redis("127.0.0.1", ports["redis"], retry=None)) as redis, pytest.raises(AuthenticationError):
        redis.ping()

    if demo := containers.get("demo"):
        supervisor.start(make_local_process("demo", demo, tmp_path, ROTORWATCH_COMMAND, {"http://ingest:8700": ingest}))
        wait_until(lambda: scrape_metrics(console, token).count("rotorwatch_sensor_rms{") > 3)


def scrape_metrics(url, token):
    with urlopen(Request(f"{url}/metrics", headers={"Authorization": f"Bearer {token}"}), timeout=20) as response:
        return response.read().decode()


@pytest.mark.parametrize("platform", ["compose", "k8s"])
def test_prometheus_and_alertmanager_start_with_the_manifest_commands(platform, deployments, supervisor, tmp_path):
    containers, port = deployments[platform], find_free_ports(2)
    routing = make_local_process("routing", containers["routing"], tmp_path, ROTORWATCH_COMMAND, {})
    subprocess.run(routing.command, env=MINIMAL_ENV | routing.env, check=True, capture_output=True)
    addresses = {"prometheus": f"127.0.0.1:{port}", "alertmanager": f"127.0.0.1:{port + 1}"}
    replacements = {"alertmanager:9093": addresses["alertmanager"]}
    processes = [
        make_local_process(
            name, containers[name], tmp_path, [require_program(name)], replacements, [f"--web.listen-address={address}"]
        )
        for name, address in addresses.items()
    ]
    run_program("promtool", "check", "config", file := tmp_path / "etc/prometheus/prometheus.yml")
    with edit_yaml(file) as config:
        del config["scrape_configs"][0]  # the service names do not resolve outside the deployment
    supervisor.start(*processes)
    stack.wait_for_startup(
        supervisor, lambda: all(fetch_url(f"http://{address}/-/ready")[0] == 200 for address in addresses.values())
    )
    assert "RotorwatchAlarm" in fetch_url(f"http://{addresses['prometheus']}/api/v1/rules")[1]

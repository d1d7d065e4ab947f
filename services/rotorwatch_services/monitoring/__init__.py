"""Prometheus and Alertmanager on loopback, with the shipped rules and routes."""

import shutil
import subprocess
from pathlib import Path

import yaml

from rotorwatch.errors import BadInput, Fatal
from rotorwatch_services.local.stack import LOOPBACK
from rotorwatch_services.local.supervisor import Process
from rotorwatch_services.monitoring.routing import CONFIG_DIRECTORY, write_routing
from rotorwatch_services.settings import Settings

_PORT_OFFSETS = {"prometheus": 9, "alertmanager": 10}  # from the console's port


def _find_program(*names: str) -> str:
    for name in names:
        if path := shutil.which(name):
            return path
    # conda-forge, from which `up` installs its other servers, has no Alertmanager.
    raise Fatal(
        f"{names[0]} is not on the PATH. On Debian or Ubuntu: apt install prometheus prometheus-alertmanager. "
        "Without root, unpack both from https://prometheus.io/download/ and add their directories to the PATH."
    )


def _write_prometheus_config(
    directory: Path, service_addresses: dict[str, str], alertmanager_address: str, metrics_token: str | None
) -> Path:
    config = yaml.safe_load((CONFIG_DIRECTORY / "prometheus.yml").read_bytes())
    config["alerting"]["alertmanagers"] = [{"static_configs": [{"targets": [alertmanager_address]}]}]
    config["scrape_configs"] = [
        {"job_name": "alertmanager", "static_configs": [{"targets": [alertmanager_address]}]},
        {
            "job_name": "rotorwatch",
            "static_configs": [
                {"targets": [address], "labels": {"job": f"rotorwatch-{service}"}}
                for service, address in service_addresses.items()
            ],
            **({"authorization": {"credentials": metrics_token}} if metrics_token else {}),
        },
    ]
    (CONFIG_DIRECTORY / "rules.yml").copy_into(directory)
    path = directory / "prometheus.yml"
    path.touch(mode=0o600)  # contains metrics_token
    path.write_text(yaml.safe_dump(config))
    return path


def prepare_processes(
    settings: Settings, data_directory: Path, service_addresses: dict[str, str]
) -> tuple[list[Process], dict[str, str]]:
    """Write both configurations, and return the processes to supervise and their URLs by name.

    `service_addresses` maps each service to scrape to its host:port.
    """
    directory = data_directory / "monitoring"
    addresses = {name: f"{LOOPBACK}:{settings.get_port('console') + offset}" for name, offset in _PORT_OFFSETS.items()}
    urls = {name: f"http://{address}" for name, address in addresses.items()}
    alertmanager_config = write_routing(settings.notify, directory)
    result = subprocess.run(
        [_find_program("amtool"), "check-config", alertmanager_config], capture_output=True, text=True
    )
    if result.returncode:
        raise BadInput(f"Alertmanager rejects the receivers: {result.stdout.partition('FAILED:')[2].strip()}")
    prometheus_config = _write_prometheus_config(
        directory, service_addresses, addresses["alertmanager"], settings.metrics_token
    )
    commands = {
        "prometheus": [
            _find_program("prometheus"),
            f"--config.file={prometheus_config}",
            f"--storage.tsdb.path={directory / 'prometheus'}",
        ],
        "alertmanager": [
            _find_program("alertmanager", "prometheus-alertmanager"),
            f"--config.file={alertmanager_config}",
            f"--storage.path={directory / 'alertmanager'}",
            "--data.retention=8760h",
            "--cluster.listen-address=",
        ],
    }
    return [
        Process(name, [*command, f"--web.listen-address={addresses[name]}", f"--web.external-url={urls[name]}"])
        for name, command in commands.items()
    ], urls

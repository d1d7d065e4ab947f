import logging
import secrets
import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from rotorwatch.config.fleet import load_fleet
from rotorwatch.models.registry import load_model
from rotorwatch_services.cli import options
from rotorwatch_services.local import stack
from rotorwatch_services.local.supervisor import Process, Supervisor
from rotorwatch_services.runtime.data_directory import STATE_FILE, lock_data_directory, write_deployment_settings
from rotorwatch_services.runtime.tasks import STOP_SIGNALS, configure_logging
from rotorwatch_services.settings import Settings, read_settings

log = logging.getLogger(__name__)
_POLL_INTERVAL_SECONDS = 0.2


def _start_processes(supervisor: Supervisor, settings: Settings, data_directory: Path, with_monitoring: bool) -> None:
    if with_monitoring and settings.users and not settings.metrics_token:
        settings = replace(settings, metrics_token=secrets.token_urlsafe())
    settings_by_service = stack.assign_service_addresses(settings)
    addresses = {name: stack.get_service_address(settings_by_service[name]) for name in settings_by_service}
    monitoring_processes: list[Process] = []
    monitoring_urls: dict[str, str] = {}
    if with_monitoring:
        from rotorwatch_services import monitoring

        monitoring_processes, monitoring_urls = monitoring.prepare_processes(settings, data_directory, addresses)
    local_servers = [name for name in ("kafka", "redis") if not getattr(settings, name)]
    settings = stack.start_servers(supervisor, settings, data_directory)
    fleet_setting = {"fleet": str(Path(settings.fleet).absolute())} if settings.fleet else {}
    write_deployment_settings(data_directory, {name: getattr(settings, name) for name in local_servers} | fleet_setting)
    supervisor.start(
        *(
            stack.create_service_process(name, replace(settings, host=listener.host, port=listener.port))
            for name, listener in settings_by_service.items()
        )
    )
    stack.wait_for_startup(supervisor, lambda: all(map(stack.is_ready, addresses.values())))
    supervisor.start(*monitoring_processes)
    stage_urls = {name: f"http://{addresses[name]}/metrics" for name in addresses if name not in ("ingest", "console")}
    redis_address = (settings.redis or "").rpartition("@")[2].partition("?")[0]  # strips any password
    options.show_addresses(settings, **stage_urls, kafka=settings.kafka or "", redis=redis_address, **monitoring_urls)


@click.command()
@options.fleet
@options.data
@options.learn
@options.port
@options.host
@click.option("--monitoring", is_flag=True, help="Also start Prometheus and Alertmanager.")
@click.option("--notify", help="Alertmanager's receiver: a webhook URL, or a receivers file. Implies --monitoring.")
def command(data: Path, monitoring: bool, **overrides: Any) -> None:
    """Monitor on a local Kafka and Redis, with a supervised process per service.

    Set ROTORWATCH_KAFKA and ROTORWATCH_REDIS to use existing servers instead.
    """
    settings = read_settings(**overrides)
    if settings.fleet:
        load_fleet(settings.fleet, load_model)  # validate it before Kafka's slow startup
    configure_logging()
    if (data / STATE_FILE).exists() and not (data / "redis").exists():
        log.warning("`up` ignores %s, the state of `run`. Migrate it with `backup` and `restore`.", data / STATE_FILE)
    for signal_number in STOP_SIGNALS:
        signal.signal(signal_number, signal.default_int_handler)
    with lock_data_directory(data), suppress(KeyboardInterrupt):
        supervisor = Supervisor(data / "run")
        try:
            click.echo("Starting...", err=True)
            _start_processes(supervisor, settings, data.resolve(), monitoring or bool(overrides["notify"]))
            while True:
                time.sleep(_POLL_INTERVAL_SECONDS)
                supervisor.restart_exited_processes()
        finally:
            for signal_number in STOP_SIGNALS:
                signal.signal(signal_number, signal.SIG_IGN)
            supervisor.stop()

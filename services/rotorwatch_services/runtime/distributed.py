"""The distributed runtime: one process per service, connected by Kafka, with state in Redis."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from importlib import import_module

from aiohttp.web import Application

from rotorwatch.config.fleet import Fleet
from rotorwatch.errors import Fatal, TryLater
from rotorwatch.records import Record
from rotorwatch.serialization.messages import MAX_BYTES
from rotorwatch_services import metrics, web
from rotorwatch_services.context import ServiceContext
from rotorwatch_services.fleet_file import watch_fleet_file
from rotorwatch_services.kafka.client import KafkaClient
from rotorwatch_services.kafka.cluster import INPUT_TOPICS, Cluster, TopicLayout
from rotorwatch_services.kafka.delivery import assign_partitions, deliver_items
from rotorwatch_services.runtime.dead_letters import create_dead_letter
from rotorwatch_services.runtime.publisher import Publisher
from rotorwatch_services.runtime.tasks import Job, run_in_background, wait_forever
from rotorwatch_services.runtime.worker import Worker
from rotorwatch_services.settings import Settings
from rotorwatch_services.stages.stage import Stage
from rotorwatch_services.store import (
    EMPTY_STORE_MESSAGE,
    Store,
    initialize_store,
    is_initialized,
    require_initialized_store,
)
from rotorwatch_services.store.redis import RedisStore
from rotorwatch_services.store.sqlite import SqliteStore

log = logging.getLogger(__name__)
_OUTAGE_LOG_DELAY_SECONDS = 5.0  # shorter outages, as while a broker starts, are not logged
_STARTUP_RETRY_SECONDS = 1.0
_HEALTH_CHECK_INTERVAL_SECONDS = 2.0
_FINAL_COMMIT_TIMEOUT_SECONDS = 2.0
_SERVICES_USING_STORE = ("shift", "voting", "console")
_SERVICES_USING_FLEET = ("ingest", "features", "voting", "console")


class _Service:
    """One service's dependencies, and their health."""

    def __init__(self, name: str, settings: Settings) -> None:
        self.name, self.settings, self.cluster = name, settings, Cluster(settings)
        self.get_fleet: Callable[[], Fleet] = watch_fleet_file(
            settings.fleet if name in _SERVICES_USING_FLEET else None
        )
        # The other services are stateless. Ingest uses Redis, if configured, only to count the registered sensors.
        needs_redis = name in _SERVICES_USING_STORE or (name == "ingest" and settings.redis)
        self.store: Store = RedisStore(settings) if needs_redis else SqliteStore()
        self.unready_reasons = {"startup": "starting"}  # by "startup" or a dependency's name
        self._outage_start_times: dict[str, float] = {}
        self._logged_errors: dict[str, str] = {}

    def get_unready_reason(self) -> str | None:
        return next(reversed(self.unready_reasons.values()), None)

    async def call_dependency[T](self, dependency: str, function: Callable[[], T]) -> T | None:
        """Call `function` in a thread and update readiness. Return None if it raised TryLater."""
        try:
            result = await asyncio.to_thread(function)
        except TryLater as error:
            outage_seconds = time.monotonic() - self._outage_start_times.setdefault(dependency, time.monotonic())
            if outage_seconds > _OUTAGE_LOG_DELAY_SECONDS and self._logged_errors.get(dependency) != str(error):
                log.warning("%s is waiting for %s: %s", self.name, dependency, error)
                self._logged_errors[dependency] = str(error)
            self.unready_reasons[dependency] = str(error)
            return None
        self.unready_reasons.pop(dependency, None)
        self._outage_start_times.pop(dependency, None)
        if self._logged_errors.pop(dependency, None) is not None:
            log.info("%s is no longer waiting for %s", self.name, dependency)
        return result

    def _initialize_backends(self) -> TopicLayout:
        self.cluster.create_topics()
        if self.name in _SERVICES_USING_STORE and not is_initialized(self.store):
            # Committed offsets distinguish a Redis that has lost its data from a new installation.
            if self.cluster.fetch_committed_offsets("shift") and not is_initialized(self.store):
                raise TryLater(EMPTY_STORE_MESSAGE)
            initialize_store(self.store)
        return self.cluster.fetch_layout()

    async def wait_for_backends(self) -> TopicLayout:
        while (layout := await self.call_dependency("kafka", self._initialize_backends)) is None:
            await asyncio.sleep(_STARTUP_RETRY_SECONDS)
        return layout

    async def _poll_dependency(self, dependency: str, check_health: Callable[[], object]) -> None:
        while True:
            await asyncio.sleep(_HEALTH_CHECK_INTERVAL_SECONDS)
            await self.call_dependency(dependency, check_health)

    def create_health_checks(self, layout: TopicLayout) -> list[Job]:
        def check_kafka() -> None:
            if "kafka" in self.unready_reasons:
                self.cluster.create_topics()  # the broker may have restarted without its data
            if self.cluster.fetch_layout() != layout:
                raise Fatal("the Kafka topics were recreated or have new partitions, which requires a restart")
            if self.name == "console":
                for stage, topic in INPUT_TOPICS.items():
                    uncommitted = self.cluster.fetch_uncommitted_ranges(stage, topic, layout.partition_count)
                    metrics.LAG.labels(stage).set(sum(map(len, uncommitted.values())))

        checks = [self._poll_dependency("kafka", check_kafka)]
        if self.name in _SERVICES_USING_STORE:
            checks.append(self._poll_dependency("redis", lambda: require_initialized_store(self.store)))
        return checks


async def _run_stage_service(service: _Service, stage: Stage, port: int) -> None:
    worker: Worker | None = None

    def get_unready_reason() -> str | None:
        return service.get_unready_reason() or (worker.get_unready_reason() if worker else None)

    for counter in (metrics.RECORDS, metrics.DUPLICATES, metrics.DEAD_LETTERS, metrics.EXPIRED):
        counter.labels(stage.name)  # Prometheus misses the first increase of a series that does not start at 0
    async with web.serve_application(
        web.create_application(stage.name, get_unready_reason), service.settings.host, port
    ):
        layout = await service.wait_for_backends()
        worker = Worker(stage, service.settings, service.get_fleet, service.store, service.cluster, layout)
        async with worker.kafka_client.open_connection():
            try:
                async with run_in_background(worker.commit_periodically(), *service.create_health_checks(layout)):
                    del service.unready_reasons["startup"]
                    await worker.process_messages()
            finally:
                final_commit = asyncio.create_task(worker.commit_offsets())
                await asyncio.wait([final_commit], timeout=_FINAL_COMMIT_TIMEOUT_SECONDS)


async def _run_http_service(service: _Service, create_app: Callable[[ServiceContext], Application], port: int) -> None:
    """Run ingest or the console, which handle requests and publish records to the `frames` topic."""
    client = KafkaClient(service.name, service.settings, service.cluster, None)
    partition_count = 0

    def get_unready_reason() -> str | None:
        return service.get_unready_reason() or client.get_unready_reason()

    def require_kafka() -> None:
        reasons = service.unready_reasons
        if (reason := reasons.get("kafka") or reasons.get("startup") or client.get_unready_reason()) is not None:
            raise TryLater(reason)

    async def write_records(records: list[Record]) -> None:
        await deliver_items(client, "frames", assign_partitions(records, partition_count))

    async def publish_records(records: Sequence[Record]) -> None:
        require_kafka()
        await publisher.publish(records)

    async def publish_dead_letter(payload: bytes, reason: str, topic: str) -> None:
        require_kafka()
        dead_letter = create_dead_letter(service.name, reason, payload[:MAX_BYTES], topic=topic)
        await deliver_items(client, "frames", [], [dead_letter])

    publisher = Publisher(write_records)
    context = ServiceContext(
        service.settings, service.get_fleet, service.store, publish_records, publish_dead_letter, get_unready_reason
    )
    async with web.serve_application(create_app(context), service.settings.host, port):
        layout = await service.wait_for_backends()
        partition_count = layout.partition_count
        tick_jobs = [publisher.publish_ticks(partition_count)] if service.name == "ingest" else []
        async with (
            client.open_connection(),
            run_in_background(publisher.run(), *tick_jobs, *service.create_health_checks(layout)),
        ):
            del service.unready_reasons["startup"]
            await wait_forever()


async def run_service(name: str, settings: Settings) -> None:
    """Run the service `name` until it is cancelled or fails."""
    service = _Service(name, settings)
    port = settings.port or settings.get_port(name)
    if name in INPUT_TOPICS:
        await _run_stage_service(service, import_module(f"rotorwatch_services.stages.{name}").STAGE, port)
    else:
        await _run_http_service(service, import_module(f"rotorwatch_services.{name}").create_app, port)

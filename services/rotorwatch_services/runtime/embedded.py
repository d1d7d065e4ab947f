"""The embedded runtime: one process, no broker, state in SQLite. A capture is acknowledged once its vote is on disk."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from rotorwatch.config.fleet import Fleet
from rotorwatch.errors import TryLater
from rotorwatch.records import Record
from rotorwatch_services import console, ingest, web
from rotorwatch_services.context import ServiceContext
from rotorwatch_services.runtime import pipeline
from rotorwatch_services.runtime.dead_letters import create_dead_letter, store_dead_letters
from rotorwatch_services.runtime.publisher import Publisher
from rotorwatch_services.runtime.tasks import run_in_background
from rotorwatch_services.settings import Settings
from rotorwatch_services.store import Store, initialize_store
from rotorwatch_services.store.transaction import Transaction

log = logging.getLogger("rotorwatch.alarms")


@asynccontextmanager
async def run_services(
    settings: Settings, get_fleet: Callable[[], Fleet], store: Store
) -> AsyncIterator[ServiceContext]:
    """Serve the console on `settings.port` and ingest on the next port, for the duration of the block."""
    initialize_store(store)
    unready_reason: str | None = None

    async def write_records(records: list[Record]) -> None:
        nonlocal unready_reason
        try:
            notices = await asyncio.to_thread(pipeline.process_records, records, store, settings, get_fleet())
        except TryLater as error:
            unready_reason = str(error)
            raise
        unready_reason = None
        for notice in notices:
            log.info("%s", notice.format_summary())

    def write_dead_letter(payload: bytes, reason: str, topic: str) -> None:
        transaction = Transaction(store)
        store_dead_letters(transaction, [create_dead_letter("ingest", reason, payload, topic=topic)])
        transaction.commit()

    async def publish_dead_letter(payload: bytes, reason: str, topic: str) -> None:
        await asyncio.to_thread(write_dead_letter, payload, reason, topic)

    publisher = Publisher(write_records)
    context = ServiceContext(settings, get_fleet, store, publisher.publish, publish_dead_letter, lambda: unready_reason)
    async with (
        run_in_background(publisher.run(), publisher.publish_ticks()),
        web.serve_application(ingest.create_app(context), settings.host, settings.get_port("ingest")),
        web.serve_application(console.create_app(context), settings.host, settings.get_port("console")),
    ):
        yield context

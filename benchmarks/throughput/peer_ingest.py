"""Rotorwatch's ingest for a peer: a message per capture or, with the argument `frame`, per 2,048 samples."""

import asyncio
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from aiokafka import AIOKafkaProducer

from rotorwatch.config.fleet import Fleet
from rotorwatch.serialization import messages
from rotorwatch_services import ingest, web
from rotorwatch_services.context import ServiceContext
from rotorwatch_services.runtime.tasks import run_until_stopped, wait_forever
from rotorwatch_services.settings import read_settings
from rotorwatch_services.store.sqlite import SqliteStore

FRAME_LENGTH = 2048


def encode_messages(capture: Any) -> Iterator[bytes]:
    if sys.argv[1] == "frame":  # a remainder is dropped, which favors the peer
        frames = capture.samples[: len(capture.samples) // FRAME_LENGTH * FRAME_LENGTH].reshape(-1, FRAME_LENGTH)
        yield from map(np.ndarray.tobytes, frames)
    else:
        yield messages.encode_message([capture], [0])


async def main() -> None:
    settings, fleet = read_settings(), Fleet()
    options = {"enable_idempotence": True, "linger_ms": 5, "max_batch_size": 1 << 20, "max_request_size": 4 << 20}
    async with AIOKafkaProducer(bootstrap_servers=settings.kafka, **options) as producer:

        async def publish_captures(captures: Sequence[Any]) -> None:
            topic = f"{settings.prefix}.frames"
            deliveries = [
                await producer.send(topic, value, capture.origin.machine.encode())
                for capture in captures
                for value in encode_messages(capture)
            ]
            await asyncio.gather(*deliveries)

        context = ServiceContext(settings, lambda: fleet, SqliteStore(), publish_captures, None, lambda: None)
        async with web.serve_application(ingest.create_app(context), settings.host, settings.port):
            await wait_forever()


run_until_stopped(main())

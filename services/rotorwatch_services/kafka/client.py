"""A service's Kafka consumer and producer, built on a Faust app. No other module imports Faust.

Faust's acknowledgements are disabled, because it acknowledges messages that it skips in a rebalance or whose handler
raised. Only `KafkaClient.commit` commits offsets.
"""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import faust
from aiokafka.errors import KafkaError
from faust.exceptions import ProducerSendError
from faust.transport.drivers import aiokafka as driver
from faust.types import TP

from rotorwatch.errors import Fatal
from rotorwatch_services.kafka.cluster import INPUT_TOPICS, MAX_REQUEST_BYTES, Cluster, Message, create_tls_context
from rotorwatch_services.runtime.tasks import run_in_background
from rotorwatch_services.settings import Settings

logging.getLogger(__name__).setLevel(logging.WARNING)  # Faust logs the life cycle of its subclasses to this logger
_SEND_STALL_SECONDS = 10.0  # a send that is pending for longer makes the service unready
_STOP_TIMEOUT_SECONDS = 3.0
_FETCH_MAX_WAIT_MS = 200
_FETCH_MAX_BYTES = 8 << 20


class _Producer(driver.Producer):
    def _settings_extra(self) -> Mapping[str, Any]:
        return {"acks": "all", "enable_idempotence": True}

    def _new_producer(self, transactional_id: str | None = None) -> Any:
        producer = super()._new_producer(transactional_id)
        # aiokafka retries indefinitely while a broker is unreachable, but expires a message after one request timeout
        # if its partition has no leader, as after a clean shutdown, or if it is queued behind a full batch.
        producer._message_accumulator._batch_ttl = producer._request_timeout_ms = math.inf
        return producer


class _ConsumerThread(driver.AIOKafkaConsumerThread):
    def _create_worker_consumer(self, transport: Any) -> Any:
        consumer = super()._create_worker_consumer(transport)
        # Only one fetch per broker is in flight, so a long poll on idle partitions delays a busy partition.
        consumer._fetch_max_wait_ms = _FETCH_MAX_WAIT_MS
        consumer._fetch_max_bytes = _FETCH_MAX_BYTES
        return consumer

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Disable Faust's stall detection, which relies on its own acknowledgements."""


class _Consumer(driver.Consumer):
    def _new_consumer_thread(self) -> driver.AIOKafkaConsumerThread:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)


class _Transport(driver.Transport):
    Consumer = _Consumer
    Producer = _Producer


class _App(faust.App):
    def _new_transport(self) -> _Transport:
        return _Transport(self.conf.broker_consumer, self, loop=self.loop)

    _new_producer_transport = _new_transport

    def _create_directories(self) -> None:
        """The app has no Faust tables, so it needs no data directory."""


def _create_credentials(settings: Settings) -> Any:
    tls_context = create_tls_context(settings)
    if settings.kafka_username:
        return faust.SASLCredentials(
            username=settings.kafka_username,
            password=settings.kafka_password,
            mechanism=settings.kafka_mechanism,
            ssl_context=tls_context,  # with SASL, Faust ignores an SSL context passed anywhere else
        )
    return faust.SSLCredentials(tls_context) if tls_context else None


class KafkaClient:
    def __init__(
        self,
        service: str,
        settings: Settings,
        cluster: Cluster,
        on_message: Callable[[Message], Awaitable[None]] | None,
    ) -> None:
        """`on_message` receives the service's input topic in order, possibly with duplicates and gaps.

        If it is None, the client is only a producer.
        """
        self._cluster = cluster
        self._send_start_times: list[float] = []  # of pending sends, oldest first
        self._app: Any = _App(
            cluster.get_group_id(service),
            loop=asyncio.get_running_loop(),
            broker=[f"kafka://{address}" for address in (settings.kafka or "").split(",")],
            broker_credentials=_create_credentials(settings),
            web_enabled=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            key_serializer="raw",
            value_serializer="raw",
            table_standby_replicas=0,
            stream_recovery_delay=0,
            stream_buffer_maxsize=4,  # counts messages of any size; the worker's queue is bounded in bytes
            broker_max_poll_records=256,
            broker_session_timeout=8,
            broker_heartbeat_interval=1,
            broker_rebalance_timeout=15,
            broker_request_timeout=20,
            consumer_max_fetch_size=2 << 20,
            producer_linger=0,
            producer_max_batch_size=1 << 20,
            producer_max_request_size=MAX_REQUEST_BYTES,
            producer_request_timeout=15,
        )
        self._app.producer_only = on_message is None  # the Faust setting of the same name has no effect
        if on_message:
            input_topic = cluster.get_topic_name(INPUT_TOPICS[service])

            async def consume_stream(stream: Any) -> None:
                async for event in stream.noack().events():
                    message = event.message
                    await on_message(Message(message.partition, message.offset, message.value or b""))

            self._app.agent(self._app.topic(input_topic, acks=False, allow_empty=True), name=service)(consume_stream)

    @asynccontextmanager
    async def open_connection(self) -> AsyncIterator[None]:
        """Run the Faust app for the duration of the block. If the app crashes, the block raises Fatal."""

        async def raise_on_crash() -> None:
            await self._app._crashed.wait()
            raise Fatal(f"the Kafka client crashed: {self._app.crash_reason!r}")

        try:
            async with run_in_background(raise_on_crash()):
                await self._app.start()
                yield
        finally:
            # Leaving the consumer group reassigns the partitions without waiting for the session timeout.
            await asyncio.wait([asyncio.create_task(self._app.stop())], timeout=_STOP_TIMEOUT_SECONDS)

    def get_unready_reason(self) -> str | None:
        if self._send_start_times and time.monotonic() - self._send_start_times[0] > _SEND_STALL_SECONDS:
            return (
                f"Kafka has not acknowledged a message for {_SEND_STALL_SECONDS:.0f} s: "
                "it is down, or a partition has no leader or too few in-sync replicas"
            )
        return "rebalancing" if self._app.rebalancing else None

    async def send_message(
        self, topic: str, partition: int, key: str | None, value: bytes, headers: Sequence[tuple[str, bytes]] = ()
    ) -> None:
        """Return once Kafka has acknowledged the message. Blocks during an outage; any other failure is Fatal."""
        self._send_start_times.append(start_time := time.monotonic())
        try:
            acknowledgement = await self._app.producer.send(
                self._cluster.get_topic_name(topic),
                key.encode() if key else None,
                value,
                partition,
                None,
                list(headers),
            )
            await acknowledgement
        except (KafkaError, ProducerSendError) as error:
            raise Fatal(f"Kafka rejected a message for topic {topic}, partition {partition}: {error!r}") from error
        finally:
            self._send_start_times.remove(start_time)

    async def commit(self, offsets: dict[int, int]) -> None:
        """Commit the `offsets` of the partitions still assigned. Errors are ignored: they only cause a replay."""
        thread = self._app.consumer._thread
        consumer = thread._ensure_consumer()
        assigned_offsets = {tp: offsets[tp.partition] for tp in consumer.assignment() if tp.partition in offsets}
        if assigned_offsets:
            with suppress(KafkaError):
                await thread.call_thread(consumer.commit, assigned_offsets)

"""The MQTT 5 transport. A message is acknowledged only after it is stored, as captures or as a dead letter.

The session is persistent, so the broker queues messages while ingest is down. Subscriptions are shared, so each
message goes to one replica. paho runs the connection in its own thread.
"""

import asyncio
import logging
import socket
import ssl
import sys
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from paho.mqtt.client import Client, MQTTMessage, MQTTv5, topic_matches_sub
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from rotorwatch.errors import BadInput, TryLater
from rotorwatch.records import Capture
from rotorwatch_services import metrics
from rotorwatch_services.context import ServiceContext
from rotorwatch_services.ingest.admission import MAX_CAPTURES_PER_SENSOR, Admission
from rotorwatch_services.ingest.payloads import MAX_BODY_BYTES, decode_payload
from rotorwatch_services.ingest.vendors import decode_vendor_payload

SESSION_EXPIRY_SECONDS = 7 * 24 * 3600
_QOS = 1  # at least once
_MAX_UNACKNOWLEDGED_MESSAGES = MAX_CAPTURES_PER_SENSOR // 2
_MAX_BUFFERED_BYTES = 32 << 20  # above this, the connection is not read
_MESSAGE_OVERHEAD_BYTES = 1024  # counted for each buffered message, so that empty ones are bounded too
_MAX_DEAD_LETTER_BYTES = 16 << 20  # a longer payload is truncated
_FLEET_POLL_INTERVAL_SECONDS = 1.0
_RETRY_INTERVAL_SECONDS = 1.0
_RETRIES_PER_WARNING = 60

log = logging.getLogger(__name__)


class _Message(NamedTuple):
    topic: str
    payload: bytes
    packet_id: int
    qos: int
    connection_epoch: int


class Subscriber:
    def __init__(self, context: ServiceContext, admission: Admission) -> None:
        settings = context.settings
        self._context, self._admission = context, admission
        self._host, self._port, use_tls = _parse_broker_url(settings.mqtt or "")
        self._loop = asyncio.get_running_loop()
        self._queue: asyncio.Queue[_Message] = asyncio.Queue()
        self._buffer_available = threading.Condition()
        self._buffered_bytes = 0
        self._is_stopping = False
        self._connection_epoch = 0  # incremented on disconnect: a packet ID is valid only on its own connection
        self._subscriptions: set[str] = set()
        self._last_error: str | None = None
        self._connected_gauge = metrics.MQTT_CONNECTED.labels(f"{self._host}:{self._port}")

        client_id = settings.mqtt_client_id or f"{settings.prefix}-{socket.gethostname()}-{settings.get_port('ingest')}"
        self._client = client = Client(CallbackAPIVersion.VERSION2, client_id, protocol=MQTTv5, manual_ack=True)
        if settings.mqtt_username:
            client.username_pw_set(settings.mqtt_username, settings.mqtt_password)
        if use_tls:
            try:
                client.tls_set_context(ssl.create_default_context(cafile=settings.mqtt_ca))
            except OSError as error:
                raise BadInput(f"ROTORWATCH_MQTT_CA: {settings.mqtt_ca}: {error.strerror}") from None
        elif settings.mqtt_ca:
            raise BadInput("ROTORWATCH_MQTT_CA is set, but TLS is off. Start ROTORWATCH_MQTT with mqtts://")
        client.reconnect_delay_set(min_delay=1, max_delay=10)
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_disconnect, client.on_connect_fail = self._on_disconnect, self._on_connect_fail
        client.on_message = self._on_message

    @asynccontextmanager
    async def open_session(self) -> AsyncIterator[None]:
        properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        # MaximumPacketSize is not set: the broker would drop larger messages silently, and here they are counted.
        properties.SessionExpiryInterval = SESSION_EXPIRY_SECONDS
        properties.ReceiveMaximum = _MAX_UNACKNOWLEDGED_MESSAGES
        self._client.connect_async(self._host, self._port, clean_start=False, properties=properties)
        self._client.loop_start()
        tasks = [asyncio.create_task(self._consume_messages()), asyncio.create_task(self._poll_fleet_topics())]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            with self._buffer_available:
                self._is_stopping = True
                self._buffer_available.notify()
            self._client.disconnect()
            await asyncio.to_thread(self._client.loop_stop)
            self._connected_gauge.set(0)

    # These methods run in paho's thread.

    def _on_connect(self, client: Client, _: Any, flags: Any, reason: ReasonCode, properties: Any) -> None:
        if reason.is_failure:
            self._report_error(f"connection rejected: {reason}")
        else:
            self._loop.call_soon_threadsafe(partial(self._update_subscriptions, resubscribe=True))

    def _on_subscribe(self, client: Client, _: Any, mid: int, reasons: list[ReasonCode], properties: Any) -> None:
        if failures := [reason for reason in reasons if reason.value != _QOS]:
            self._report_error(f"shared subscription at QoS {_QOS} not granted: {failures[0]}")
        else:
            self._last_error = None
            self._connected_gauge.set(1)
            log.info("subscribed at MQTT broker %s:%d", self._host, self._port)

    def _on_connect_fail(self, client: Client, _: Any) -> None:
        # paho calls this from its exception handler, and does not pass the exception.
        self._report_error(f"cannot connect: {sys.exception()}")

    def _on_disconnect(self, client: Client, _: Any, flags: Any, reason: ReasonCode, properties: Any) -> None:
        self._connection_epoch += 1
        if not self._is_stopping and self._last_error is None:
            self._report_error(f"disconnected: {reason}")

    def _report_error(self, error: str) -> None:
        self._connected_gauge.set(0)
        if error != self._last_error:
            log.error("MQTT broker %s:%d: %s", self._host, self._port, error)
        self._last_error = error

    def _on_message(self, client: Client, _: Any, message: MQTTMessage) -> None:
        with self._buffer_available:
            self._buffer_available.wait_for(lambda: self._buffered_bytes < _MAX_BUFFERED_BYTES or self._is_stopping)
            self._buffered_bytes += len(message.payload) + _MESSAGE_OVERHEAD_BYTES
        if not self._is_stopping:
            self._loop.call_soon_threadsafe(
                self._queue.put_nowait,
                _Message(message.topic, bytes(message.payload), message.mid, message.qos, self._connection_epoch),
            )

    # These methods run in the event loop.

    def _update_subscriptions(self, resubscribe: bool = False) -> None:
        settings = self._context.settings
        topics = {settings.mqtt_topic, *(vendor.topic for vendor in self._context.get_fleet().vendors if vendor.topic)}
        subscriptions = {f"$share/{settings.prefix}/{topic}" for topic in topics}
        if obsolete_subscriptions := self._subscriptions - subscriptions:
            self._client.unsubscribe(sorted(obsolete_subscriptions))
        if resubscribe or subscriptions - self._subscriptions:
            self._client.subscribe([(topic, _QOS) for topic in sorted(subscriptions)])
        self._subscriptions = subscriptions

    async def _poll_fleet_topics(self) -> None:
        while True:
            await asyncio.sleep(_FLEET_POLL_INTERVAL_SECONDS)
            if self._client.is_connected():
                self._update_subscriptions()

    async def _consume_messages(self) -> None:
        while True:
            await self._store_next_batch()

    async def _store_next_batch(self) -> None:
        """Store the queued messages, then acknowledge them in arrival order."""
        messages = [await self._queue.get()]
        captures = await self._admit_or_dead_letter(messages[0])
        # A failed write is retried in full, so the batch must fit the shift stage's deduplication window.
        while not self._queue.empty() and len(captures) < MAX_CAPTURES_PER_SENSOR:
            messages.append(self._queue.get_nowait())
            captures += await self._admit_or_dead_letter(messages[-1])
        if captures:
            await _retry_until_success(lambda: self._context.publish(captures))
            metrics.ACCEPTED.labels("mqtt").inc(len(captures))
        for message in messages:
            if message.connection_epoch == self._connection_epoch:
                self._client.ack(message.packet_id, message.qos)
        with self._buffer_available:
            self._buffered_bytes -= sum(len(message.payload) + _MESSAGE_OVERHEAD_BYTES for message in messages)
            self._buffer_available.notify()

    async def _admit_or_dead_letter(self, message: _Message) -> list[Capture]:
        try:
            return await _retry_until_success(
                lambda: admit_message(self._admission, message.topic, message.payload), TryLater
            )
        except Exception as error:
            # Catch everything: an unacknowledged message would be redelivered indefinitely and block later ones.
            reason = str(error)
            is_unexpected = not isinstance(error, BadInput)
            log.warning("rejected a message on MQTT topic %r: %s", message.topic[:200], reason, exc_info=is_unexpected)
        metrics.REJECTED.labels("mqtt", "bad_input").inc()
        payload = message.payload[:_MAX_DEAD_LETTER_BYTES]
        await _retry_until_success(lambda: self._context.publish_dead_letter(payload, reason, message.topic))
        return []


async def admit_message(
    admission: Admission, topic: str, payload: bytes, arrival_time: float | None = None
) -> list[Capture]:
    """Return the captures in `payload`. If `topic` matches a vendor's topic filter, its mapping decodes them."""
    if len(payload) > MAX_BODY_BYTES:
        raise BadInput(f"the payload of {len(payload):,} bytes exceeds the limit of {MAX_BODY_BYTES >> 20} MiB")
    vendors = admission.get_fleet().vendors
    vendor = next((vendor for vendor in vendors if vendor.topic and topic_matches_sub(vendor.topic, topic)), None)
    decode = partial(decode_vendor_payload, vendor, topic=topic) if vendor else decode_payload
    return await admission.admit_payload(decode, payload, arrival_time)


async def _retry_until_success[T](operation: Callable[[], Awaitable[T]], retry_on: type[Exception] = Exception) -> T:
    """There is no retry limit: giving up would lose the message, or stop the subscriber silently."""
    failure_count = 0
    while True:
        try:
            return await operation()
        except retry_on as error:
            if failure_count % _RETRIES_PER_WARNING == 0:
                log.warning("cannot store MQTT messages, retrying: %s", error, exc_info=not isinstance(error, TryLater))
        failure_count += 1
        await asyncio.sleep(_RETRY_INTERVAL_SECONDS)


def _parse_broker_url(url: str) -> tuple[str, int, bool]:
    """Return the host, the port, and whether to use TLS. The error omits `url`, which may contain a password."""
    with suppress(ValueError):
        parsed_url = urlsplit(url)
        if parsed_url.scheme in ("mqtt", "mqtts") and parsed_url.hostname and not parsed_url.username:
            use_tls = parsed_url.scheme == "mqtts"
            return parsed_url.hostname, parsed_url.port or (8883 if use_tls else 1883), use_tls
    raise BadInput(
        "ROTORWATCH_MQTT: expected mqtt://host:port, or mqtts:// for TLS. "
        "Set credentials in ROTORWATCH_MQTT_USERNAME and ROTORWATCH_MQTT_PASSWORD."
    )

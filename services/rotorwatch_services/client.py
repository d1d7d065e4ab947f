"""The ingest client: sends captures in the binary format, splits streams into captures, and retries."""

import http.client
import logging
import random
import ssl
from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from time import monotonic, sleep
from time import time as get_unix_time
from typing import TYPE_CHECKING, Any, NamedTuple, Self
from urllib.parse import urlsplit

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from rotorwatch.errors import BadInput, Fatal, TryLater

if TYPE_CHECKING:
    from rotorwatch.records import Capture

_MAX_BATCH_BYTES = 2 << 20
_MAX_BATCH_CAPTURES_PER_SENSOR = 32  # well below ingest's limit per request
_SOCKET_TIMEOUT_SECONDS = 60
_MIN_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS = 0.25, 15.0
_MAX_JITTER_FACTOR = 1.25  # keeps the gateways of a fleet from retrying simultaneously
_RETRYABLE_STATUSES = (408, 429, 500, 502, 503, 504)
_ENCODER = msgspec.msgpack.Encoder(enc_hook=lambda numpy_scalar: numpy_scalar.item())

log = logging.getLogger(__name__)


class _RetryableFailure(NamedTuple):
    reason: str
    retry_after_seconds: float = 0.0


class Client:
    """One connection to ingest. It is not thread-safe. A call returns after its captures are durably stored.

    `patience` is the retry timeout in seconds, and `ca` is the path of a CA certificate file for HTTPS.

    A call raises BadInput for a rejected capture, Fatal for a wrong token or URL, and TryLater if ingest is still
    unavailable or overloaded at the retry timeout. Ingest deduplicates a capture that is sent twice.
    """

    def __init__(self, url: str, token: str | None = None, *, patience: float = 300, ca: str | None = None) -> None:
        try:
            parsed_url = urlsplit(url)
            host, port = parsed_url.hostname, parsed_url.port
            if parsed_url.scheme not in ("http", "https") or not host:
                raise ValueError(url)
        except ValueError:
            raise BadInput(f"{url!r} is not a valid ingest URL. Use one such as http://127.0.0.1:8701") from None
        self._connection: http.client.HTTPConnection
        if parsed_url.scheme == "https":
            tls = ssl.create_default_context(cafile=ca)
            self._connection = http.client.HTTPSConnection(host, port, timeout=_SOCKET_TIMEOUT_SECONDS, context=tls)
        else:
            self._connection = http.client.HTTPConnection(host, port, timeout=_SOCKET_TIMEOUT_SECONDS)
        self._address = parsed_url.netloc.rpartition("@")[2]
        self._path = parsed_url.path.rstrip("/").removesuffix("/v1/captures") + "/v1/captures"
        self._headers = {"Content-Type": "application/vnd.msgpack"}
        if token:
            self._headers["Authorization"] = f"Bearer {token.strip()}"
        self._retry_timeout_seconds = patience

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def send(
        self,
        machine: str,
        sensor: str,
        samples: ArrayLike,
        rate: float,
        unit: str | None = None,
        time: float | datetime | None = None,
        **fields: Any,
    ) -> None:
        """Send one capture. `samples` has shape (n,), or (n, 3) for x, y and z. `rate` is the sample rate in Hz.

        `time` is the capture time, by default now. `fields` may be `rpm`, `state`, `bearing`, `sensitivity`, and
        `speed_profile`: rpm values, evenly spaced from the first sample to the last.
        """
        samples = _to_sample_array(samples)
        self._post_with_retries([_build_upload(machine, sensor, samples, rate, unit, _to_unix_time(time), **fields)])

    def stream(
        self,
        machine: str,
        sensor: str,
        rate: float,
        unit: str | None = None,
        *,
        seconds: float = 1.0,
        tolerance: float = 0.0,
        **fields: Any,
    ) -> Stream:
        """Open a stream that is sent as captures of `seconds`. `tolerance` is the timestamp jitter, in seconds."""
        capture_length = round(rate * seconds)
        if capture_length < 1:
            raise BadInput(f"rate: {rate:g} Hz for {seconds:g} s is less than one sample. Increase `seconds`.")
        fields |= {"machine": machine, "sensor": sensor, "rate": rate, "unit": unit}
        return Stream(self, capture_length, tolerance, fields)

    def send_captures(self, captures: Iterable[Capture], raw_unit: str | None = None) -> None:
        """Send `captures` in order and in batches. `raw_unit`, such as volts, applies to those without a scale."""
        batch: list[dict[str, Any]] = []
        batch_bytes, capture_counts = 0, Counter[tuple[str, str]]()
        for capture in captures:
            origin, scale = capture.origin, capture.scale
            sensor_key = origin.machine, origin.sensor
            if batch and (
                batch_bytes + capture.samples.nbytes > _MAX_BATCH_BYTES
                or capture_counts[sensor_key] == _MAX_BATCH_CAPTURES_PER_SENSOR
            ):
                self._post_with_retries(batch)
                batch, batch_bytes, capture_counts = [], 0, Counter()
            unit, sensitivity = ("counts", f"{scale!r} g/count") if scale else (raw_unit, None)
            fields: dict[str, Any] = {
                "sensitivity": sensitivity,
                "rpm": capture.rpm,
                "speed_profile": capture.speed_profile,
                "state": capture.state,
                "bearing": capture.bearing,
            }
            batch.append(_build_upload(*sensor_key, capture.samples, capture.rate, unit, origin.time, **fields))
            batch_bytes += capture.samples.nbytes
            capture_counts[sensor_key] += 1
        if batch:
            self._post_with_retries(batch)

    def _post_with_retries(self, uploads: list[dict[str, Any]]) -> None:
        # urllib3's Retry does not fit: it has no deadline, and it recurses once per attempt.
        body = _ENCODER.encode(uploads if len(uploads) > 1 else uploads[0])
        timeout_seconds = self._retry_timeout_seconds
        deadline, backoff_seconds = monotonic() + timeout_seconds, 0.0
        while failure := self._post_once(body):
            delay_seconds = max(failure.retry_after_seconds, backoff_seconds) * random.uniform(1, _MAX_JITTER_FACTOR)
            if monotonic() + delay_seconds > deadline and backoff_seconds:
                raise TryLater(
                    f"ingest at {self._address} did not accept the capture in {timeout_seconds:g} s: {failure.reason}"
                )
            if delay_seconds:  # the first retry is immediate and not logged, because servers close idle connections
                log.warning("ingest at %s: %s; retrying in %.1f s", self._address, failure.reason, delay_seconds)
                sleep(min(delay_seconds, timeout_seconds))
            backoff_seconds = min(max(2 * backoff_seconds, _MIN_BACKOFF_SECONDS), _MAX_BACKOFF_SECONDS)

    def _post_once(self, body: bytes) -> _RetryableFailure | None:
        """Return None on success. A permanent failure is raised."""
        try:
            self._connection.request("POST", self._path, body, self._headers)
            response = self._connection.getresponse()
            response_body = response.read()
        except (OSError, http.client.HTTPException) as error:
            self.close()
            if isinstance(error, ssl.SSLCertVerificationError):
                raise Fatal(f"{self._address}: {error.verify_message}. Pass the CA certificate as `ca`.") from None
            return _RetryableFailure(str(error) or type(error).__name__)
        if response.status == 202:
            return None
        try:
            reason = msgspec.json.decode(response_body, type=dict[str, str])["error"]
        except msgspec.DecodeError, KeyError:
            reason = f"{response.status} {response.reason}"
        if response.status in _RETRYABLE_STATUSES:
            retry_after = response.getheader("Retry-After", "")
            return _RetryableFailure(reason, float(retry_after) if retry_after.isdecimal() else 0.0)
        if response.status in (400, 413):
            raise BadInput(reason)
        remedy = "Check the token." if response.status == 401 else "Check that the port is ingest's, not the console's."
        raise Fatal(f"{self._address} responded: {reason}. {remedy}")


class Stream:
    """Splits blocks of any length into captures of `capture_length` samples. No capture spans a gap."""

    def __init__(self, client: Client, capture_length: int, tolerance_seconds: float, fields: dict[str, Any]) -> None:
        _reject_speed_profile(fields)
        self.dropped = 0  # the number of samples in segments too short to send
        self._client, self._fields = client, fields
        self._capture_length, self._tolerance_seconds = capture_length, tolerance_seconds
        self._blocks: list[NDArray[Any]] = []
        self._buffered_count = 0
        self._next_sample_time: float | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: object, *_: object) -> None:
        if exception_type is None:
            self.gap()

    def write(self, samples: ArrayLike, time: float | datetime | None = None, **fields: Any) -> None:
        """Append a block. `time` is that of its first sample, and is used to detect gaps; without it, call `gap`.

        `fields`, such as `rpm`, apply to the capture being buffered and to later ones.
        """
        _reject_speed_profile(fields)
        block = _to_sample_array(samples).copy()  # acquisition drivers reuse their buffers
        sample_rate_hz, expected_time = self._fields["rate"], self._next_sample_time
        start_time = expected_time if time is None and expected_time is not None else _to_unix_time(time)
        max_offset_seconds = self._tolerance_seconds + 0.5 / sample_rate_hz
        if expected_time is not None and abs(start_time - expected_time) > max_offset_seconds:
            self.gap()
        self._fields |= fields
        self._blocks.append(block)
        self._buffered_count += len(block)
        self._next_sample_time = start_time + len(block) / sample_rate_hz
        if self._buffered_count >= self._capture_length:
            self._flush_samples(self._buffered_count - self._buffered_count % self._capture_length)

    def gap(self) -> None:
        """End the current segment. Buffered samples are sent if they fill half a capture, and otherwise dropped."""
        try:
            if 2 * self._buffered_count >= self._capture_length:
                self._flush_samples(self._buffered_count)
            elif self._buffered_count:
                if not self.dropped:
                    sensor = self._fields["sensor"]
                    log.warning("%s: dropped %d samples before a gap or the stream's end", sensor, self._buffered_count)
                self.dropped += self._buffered_count
        finally:
            self._blocks, self._buffered_count, self._next_sample_time = [], 0, None

    def _flush_samples(self, sample_count: int) -> None:
        assert self._next_sample_time is not None
        samples, sample_rate_hz = np.concatenate(self._blocks), self._fields["rate"]
        start_time = self._next_sample_time - len(samples) / sample_rate_hz
        self._blocks, self._buffered_count = [samples[sample_count:]], len(samples) - sample_count
        for offset in range(0, sample_count, self._capture_length):
            capture_samples = samples[offset : offset + self._capture_length]
            self._client.send(samples=capture_samples, time=start_time + offset / sample_rate_hz, **self._fields)


def _reject_speed_profile(fields: dict[str, Any]) -> None:
    if "speed_profile" in fields:
        raise BadInput("speed_profile: it describes one capture, not a stream. Pass `rpm`, or use `Client.send`.")


def _to_sample_array(samples: ArrayLike) -> NDArray[Any]:
    array = np.asarray(samples)
    if array.dtype.kind not in "fiu" or array.ndim == 0 or array.shape[1:] not in ((), (3,)):
        raise BadInput(f"samples: got {array.dtype} of shape {array.shape}, expected numbers of shape (n,) or (n, 3)")
    return np.ascontiguousarray(array, "<i2" if array.dtype.name == "int16" else "<f4")


def _to_profile_array(profile: ArrayLike) -> NDArray[Any]:
    array = np.asarray(profile)
    if array.dtype.kind not in "fiu" or array.ndim != 1:
        raise BadInput(f"speed_profile: got {array.dtype} of shape {array.shape}, expected numbers of shape (n,)")
    return np.ascontiguousarray(array, "<f4")


def _to_unix_time(time: float | datetime | None) -> float:
    return get_unix_time() if time is None else time.timestamp() if isinstance(time, datetime) else float(time)


def _build_upload(
    machine: str, sensor: str, samples: NDArray[Any], rate: float, unit: str | None, time: float, **fields: Any
) -> dict[str, Any]:
    fields |= {"machine": machine, "sensor": sensor, "time": time, "rate": float(rate), "unit": unit}
    fields |= {"dtype": samples.dtype.name, "axes": "xyz" if samples.ndim == 2 else None, "samples": samples.data}
    if (profile := fields.get("speed_profile")) is not None:
        fields["speed_profile"] = _to_profile_array(profile).data
    return {name: value for name, value in fields.items() if value is not None}

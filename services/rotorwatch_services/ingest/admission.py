"""Admission control: converts a payload to captures, applies the fleet file's defaults, and enforces the limits."""

import asyncio
import math
from collections import Counter
from collections.abc import Callable

from msgspec.structs import replace

from rotorwatch.captures import DEDUPLICATION_WINDOW, make_capture
from rotorwatch.config.fleet import Fleet
from rotorwatch.errors import BadInput
from rotorwatch.models.registry import load_model
from rotorwatch.records import GENERAL, Capture
from rotorwatch_services.ingest.payloads import PayloadDecoder, Waveform
from rotorwatch_services.ingest.sensor_registry import SensorRegistry
from rotorwatch_services.store import Store

# Per request. All of them must still be in the shift stage's deduplication window when the request is retried.
MAX_CAPTURES_PER_SENSOR = DEDUPLICATION_WINDOW // 2
_MAX_INLINE_DECODE_BYTES = 4 << 20  # a larger body is decoded in a thread, so that it does not block the event loop


class Admission:
    def __init__(self, get_fleet: Callable[[], Fleet], store: Store, max_sensors: int) -> None:
        self.get_fleet = get_fleet
        self.sensor_registry = SensorRegistry(store, max_sensors)

    async def admit_payload(
        self, decode: PayloadDecoder, body: bytes, arrival_time: float | None = None
    ) -> list[Capture]:
        """Return every capture in `body`, or raise BadInput and admit none. `arrival_time` defaults to now."""
        fleet = self.get_fleet()
        if len(body) > _MAX_INLINE_DECODE_BYTES:
            captures = await asyncio.to_thread(lambda: _build_captures(decode(body), fleet, arrival_time))
        else:
            captures = _build_captures(decode(body), fleet, arrival_time)
        self.sensor_registry.enroll_sensors(captures, fleet)
        return captures


def _build_captures(waveforms: list[Waveform], fleet: Fleet, arrival_time: float | None) -> list[Capture]:
    if len(waveforms) > MAX_CAPTURES_PER_SENSOR:
        capture_counts = Counter((waveform.upload.machine, waveform.sensor) for waveform in waveforms)
        [((machine, sensor), capture_count)] = capture_counts.most_common(1)
        if capture_count > MAX_CAPTURES_PER_SENSOR:
            raise BadInput(
                f"{capture_count:,} captures of {machine[:80]} {sensor[:80]} exceed the limit of "
                f"{MAX_CAPTURES_PER_SENSOR} per sensor. Send them in several requests."
            )
    captures = []
    for waveform in waveforms:
        try:
            captures.append(_build_capture(waveform, fleet, arrival_time))
        except BadInput as error:
            raise BadInput(f"{waveform.error_prefix}{error}") from None
    return captures


def _build_capture(waveform: Waveform, fleet: Fleet, arrival_time: float | None) -> Capture:
    upload = waveform.upload
    sensor_config = fleet.get_sensor(upload.machine, waveform.sensor)
    unit, sensitivity = sensor_config.resolve_units(upload.unit, upload.sensitivity)
    capture = make_capture(
        upload.machine,
        waveform.sensor,
        waveform.capture_time or 0.0,
        upload.rate,
        waveform.samples,
        unit,
        sensitivity=sensitivity,
        rpm=upload.rpm,
        state=upload.state,
        bearing=upload.bearing,
        speed_profile=waveform.speed_profile,
    )
    if sensor_config.setup.model != GENERAL:
        # The epsilon keeps a floating-point error from rounding an integer up.
        min_sample_count = math.ceil(load_model(sensor_config.setup.model).min_seconds * upload.rate - 1e-6)
        if len(capture.samples) < min_sample_count:
            raise BadInput(
                f"samples: {len(capture.samples):,} is too short for the model of {upload.machine}. "
                f"At {upload.rate:g} Hz, send at least {min_sample_count:,}."
            )
    if arrival_time is not None:
        capture.origin = replace(capture.origin, arrived=arrival_time)
    if waveform.capture_time is None:
        # Set after the digest is computed, so that a retry has the same digest and is deduplicated.
        capture.origin = replace(capture.origin, time=capture.origin.arrived)
    return capture

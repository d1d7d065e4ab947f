"""Decodes a vendor's JSON payload with its field mapping from the fleet file."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Raw

from rotorwatch.config.vendors import TOPIC_LEVEL, Device, Vendor
from rotorwatch.errors import BadInput
from rotorwatch_services.ingest.payloads import (
    UTF8_BOM,
    ShortText,
    Upload,
    Waveform,
    extract_waveforms,
    parse_timestamp,
    translate_decode_errors,
)

_QUANTITY_PATTERN = re.compile(r"\s*(\d+(?:\.\d*)?)\s*(hz|khz|rpm)?\s*", re.IGNORECASE)
_SCALAR_DECODER = msgspec.json.Decoder(int | float | ShortText | None)

type _RawFields = dict[str, Raw]  # undecoded JSON by dotted path


def decode_vendor_payload(vendor: Vendor, body: bytes, topic: str = "") -> list[Waveform]:
    sample_paths = {"samples": vendor.samples} if isinstance(vendor.samples, str) else vendor.samples
    paths = {vendor.address, vendor.rate, vendor.time, vendor.rpm, *sample_paths.values()}
    with translate_decode_errors(body):
        fields = _extract_fields(body.removeprefix(UTF8_BOM), [path for path in paths if isinstance(path, str)])
    address = _read_device_address(vendor, fields, topic)
    device = vendor.devices.get(address) or Device(address)
    capture_time = _read_capture_time(vendor, fields)
    samples: dict[str, Any] = {axis: _get_required_field(fields, path) for axis, path in sample_paths.items()}
    try:
        upload = Upload[Raw](
            machine=device.machine,
            sensor=device.sensor or address,
            time=capture_time or 0.0,
            rate=_read_quantity(fields, str(vendor.rate)),
            unit=vendor.unit,
            sensitivity=vendor.sensitivity,
            rpm=_read_quantity(fields, vendor.rpm) if vendor.rpm and vendor.rpm in fields else None,
            **samples,
        )
    except ValueError as error:
        raise BadInput(str(error)) from None
    return [msgspec.structs.replace(waveform, capture_time=capture_time) for waveform in extract_waveforms(upload)]


def _extract_fields(text: bytes | Raw, paths: Collection[str]) -> _RawFields:
    """Return the value at each of `paths` that is present and not null. Other fields are skipped without decoding."""
    keys = tuple(sorted({path.partition(".")[0] for path in paths}))
    fields = {}
    for key, value in zip(keys, msgspec.structs.astuple(_build_decoder(keys).decode(text)), strict=True):
        if (prefix := bytes(memoryview(value)[:4])) in (b"", b"null"):
            continue
        fields[key] = value
        if nested_paths := [path.removeprefix(f"{key}.") for path in paths if path.startswith(f"{key}.")]:
            nested_fields = _extract_fields(value, nested_paths) if prefix.startswith(b"{") else {}
            fields |= {f"{key}.{path}": value for path, value in nested_fields.items()}
    return fields


@lru_cache(maxsize=256)
def _build_decoder(keys: tuple[str, ...]) -> msgspec.json.Decoder[Any]:
    fields = [(f"field{index}", Raw, msgspec.field(default=Raw(), name=key)) for index, key in enumerate(keys)]
    return msgspec.json.Decoder(msgspec.defstruct("Fields", fields))


def _get_required_field(fields: _RawFields, path: str) -> Raw:
    if path not in fields:
        raise BadInput(f"{path}: missing from the message, but required by the vendor's mapping")
    return fields[path]


def _read_scalar(fields: _RawFields, path: str) -> str:
    try:
        return str(_SCALAR_DECODER.decode(_get_required_field(fields, path)))
    except msgspec.DecodeError, UnicodeDecodeError:
        raise BadInput(f"{path}: must be a number or a short string") from None


def _read_quantity(fields: _RawFields, path_or_literal: str) -> float:
    """Return a sample rate in Hz or a shaft speed in rpm. Some vendors append the unit: `3200Hz`."""
    text = path_or_literal if _QUANTITY_PATTERN.fullmatch(path_or_literal) else _read_scalar(fields, path_or_literal)
    if not (match := _QUANTITY_PATTERN.fullmatch(text)):
        raise BadInput(f"{path_or_literal}: {text!r} is not a positive number")
    return float(match[1]) * (1000 if (match[2] or "").lower() == "khz" else 1)


def _read_device_address(vendor: Vendor, fields: _RawFields, topic: str) -> str:
    if not (match := TOPIC_LEVEL.fullmatch(vendor.address)):
        return _read_scalar(fields, vendor.address)
    level_number = int(match[1])
    if not topic or level_number > len(levels := topic.split("/")):
        raise BadInput(f"{vendor.address}: the message's MQTT topic {topic[:200]!r} has no level {level_number}")
    return levels[level_number - 1]


def _read_capture_time(vendor: Vendor, fields: _RawFields) -> float | None:
    if vendor.time is None:
        return None
    text = _read_scalar(fields, vendor.time)
    return parse_timestamp(text) / (1000 if vendor.time_unit == "ms" and _QUANTITY_PATTERN.fullmatch(text) else 1)

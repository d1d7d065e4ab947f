"""Decodes JSON, MessagePack and raw-sample payloads to waveforms, in memory proportional to the payload's size."""

import re
import struct
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta, Raw, Struct

from rotorwatch.arrays import Array
from rotorwatch.captures import MAX_SAMPLES, MIN_SAMPLES, MIN_SECONDS
from rotorwatch.errors import BadInput
from rotorwatch.validation import MAX_NAME_LENGTH, MAX_RATE, MAX_RPM, MIN_RATE, validate_name

MAX_BODY_BYTES = 64 << 20  # after decompression
MAX_CAPTURES_PER_REQUEST = 10_000
AXES = ("x", "y", "z")
UTF8_BOM = b"\xef\xbb\xbf"
_UTF16_BOMS = (b"\xff\xfe", b"\xfe\xff")
_MAX_SINGLE_PASS_BYTES = 1 << 20  # a JSON body up to this size is decoded to Python floats in one pass
_JSON_CHUNK_BYTES = 1 << 18  # a larger body's sample lists are decoded in chunks of this size
_MIN_BYTES_PER_SAMPLE = 2  # an int16, or a digit and a comma
_COMMA_PATTERN = re.compile(b",")
_FLOAT_LIST_DECODER = msgspec.json.Decoder(list[float])
_ABSENT: Any = b""  # the default of a sample field; compared by identity

ShortText = Annotated[str, Meta(max_length=256)]

# These limits are only published in the JSON Schema. `make_capture` enforces them, with errors that give the remedy.
_NAME_LIMITS = Meta(extra_json_schema={"minLength": 1, "maxLength": MAX_NAME_LENGTH})
_RATE_LIMITS = Meta(extra_json_schema={"minimum": MIN_RATE, "maximum": MAX_RATE})
_RPM_LIMITS = Meta(extra_json_schema={"minimum": 0, "maximum": MAX_RPM})
_SAMPLE_LIMITS = Meta(extra_json_schema={"minItems": MIN_SAMPLES})
_SAMPLES_DESCRIPTION = Meta(
    description=f"{MIN_SAMPLES} to {MAX_SAMPLES:,} accelerations, over {MIN_SECONDS} s or more."
)
_PROFILE_DESCRIPTION = Meta(
    description="The shaft speed in rpm, evenly spaced from the first sample to the last. As bytes, it is float32."
)
_AXIS_DESCRIPTION = Meta(description="One axis, instead of samples.")


class Upload[S: (Raw, memoryview, list[float])](Struct, kw_only=True, forbid_unknown_fields=True, gc=False):
    """One capture. Unknown fields are rejected: ignoring a misspelled `unit` would scale the samples wrongly."""

    machine: Annotated[str, _NAME_LIMITS, Meta(description="If not in the fleet file, it is enrolled with defaults.")]
    sensor: Annotated[str, _NAME_LIMITS, Meta(description="The channel's name. An axis appends .x, .y or .z to it.")]
    time: Annotated[float | ShortText, Meta(description="Of the first sample: ISO 8601 (default UTC) or Unix seconds.")]
    rate: Annotated[float, _RATE_LIMITS, Meta(description="The sample rate in Hz.")]
    unit: Annotated[
        ShortText | None,
        Meta(description="g, mg or m/s2; or V, mV, counts or FS with a sensitivity. Default: the fleet file's."),
    ] = None
    sensitivity: Annotated[float | ShortText | None, Meta(description="Such as 100 mV/g or 0.061 mg/count.")] = None
    rpm: Annotated[float | None, _RPM_LIMITS, Meta(description="The shaft speed. Default: the fleet file's.")] = None
    speed_profile: Annotated[S, Meta(extra_json_schema={"minItems": 2}), _PROFILE_DESCRIPTION] = _ABSENT
    state: Annotated[
        str | None, _NAME_LIMITS, Meta(description="The operating state, such as a load. Each has its own baseline.")
    ] = None
    bearing: Annotated[
        str | None, _NAME_LIMITS, Meta(description="A catalogue name, orders or geometry. Default: the fleet file's.")
    ] = None
    dtype: Annotated[Literal["float32", "int16"] | None, Meta(description="Required if the samples are bytes.")] = None
    axes: Annotated[Literal["xy", "xz", "yz", "xyz"] | None, Meta(description="The axes interleaved in samples.")] = (
        None
    )
    samples: Annotated[S, _SAMPLE_LIMITS, _SAMPLES_DESCRIPTION] = _ABSENT
    x: Annotated[S, _SAMPLE_LIMITS, _AXIS_DESCRIPTION] = _ABSENT
    y: Annotated[S, _SAMPLE_LIMITS, _AXIS_DESCRIPTION] = _ABSENT
    z: Annotated[S, _SAMPLE_LIMITS, _AXIS_DESCRIPTION] = _ABSENT

    def __post_init__(self) -> None:
        # Raising here stops the decoder at the first of a million tiny captures.
        if len(self.samples) + len(self.x) + len(self.y) + len(self.z) < _MIN_BYTES_PER_SAMPLE * MIN_SAMPLES:
            raise ValueError(f"samples: missing or too short. Send a list of at least {MIN_SAMPLES} numbers.")


class Waveform(Struct, gc=False):
    """One axis of an upload."""

    upload: Upload[Any]
    sensor: str
    capture_time: float | None  # None if the sensor has no clock
    samples: Array
    error_prefix: str = ""  # identifies the upload within a list
    speed_profile: Array | None = None


type PayloadDecoder = Callable[[bytes], list[Waveform]]

_LAZY_JSON_DECODER = msgspec.json.Decoder(Upload[Raw] | list[Upload[Raw]])
_EAGER_JSON_DECODER = msgspec.json.Decoder(Upload[list[float]] | list[Upload[list[float]]])
_MSGPACK_DECODER = msgspec.msgpack.Decoder(Upload[memoryview] | list[Upload[memoryview]])


def decode_payload(body: bytes) -> list[Waveform]:
    """Decode one upload or a list of uploads, in JSON or MessagePack."""
    uploads: Upload[Any] | list[Upload[Any]]
    if body.startswith(_UTF16_BOMS):
        raise BadInput("the body is UTF-16, the default encoding of Windows PowerShell. Save it as UTF-8.")
    with translate_decode_errors(body):
        # MessagePack maps and arrays start with a byte of 0x80 or above. JSON does so only with a byte order mark.
        if body[:1] >= b"\x80" and not body.startswith(UTF8_BOM):
            uploads = _MSGPACK_DECODER.decode(body)
        else:
            uploads = _decode_json(body.removeprefix(UTF8_BOM))
    if not isinstance(uploads, list):
        return extract_waveforms(uploads)
    if not 0 < len(uploads) <= MAX_CAPTURES_PER_REQUEST:
        raise BadInput(f"the list has {len(uploads):,} captures, expected 1 to {MAX_CAPTURES_PER_REQUEST:,}")
    waveforms = []
    for position, upload in enumerate(uploads, 1):
        error_prefix = f"capture {position}: "
        try:
            waveforms += extract_waveforms(upload, error_prefix)
        except BadInput as error:
            raise BadInput(f"{error_prefix}{error}") from None
    return waveforms


def _decode_json(body: bytes) -> Any:
    """Eager decoding is faster. Lazy decoding leaves the samples as text, which bounds memory and improves errors."""
    if len(body) <= _MAX_SINGLE_PASS_BYTES:
        with suppress(msgspec.ValidationError):
            return _EAGER_JSON_DECODER.decode(body)
    return _LAZY_JSON_DECODER.decode(body)


def decode_raw_samples(query: Mapping[str, str], body: bytes) -> list[Waveform]:
    """Decode a `body` that contains only samples. `query` supplies the other fields."""
    fields: dict[str, object] = {**query, "samples": memoryview(body)}
    if "time" in query:
        # URL decoding turns the unescaped + of a UTC offset into a space.
        fields["time"] = re.sub(r"(:\d\d(?:\.\d+)?) (?=\d\d(:?\d\d)?$)", r"\1+", query["time"])
    if "speed_profile" in query:
        text = memoryview(f"[{query['speed_profile']}]".encode())
        fields["speed_profile"] = memoryview(_pack_json_list("speed_profile", text))
    with translate_decode_errors(b""):
        upload = msgspec.convert(fields, Upload[memoryview], strict=False)
    return extract_waveforms(upload)


def extract_waveforms(upload: Upload[Any], error_prefix: str = "") -> list[Waveform]:
    """Return one waveform per axis of `upload`."""
    validate_name("sensor", upload.sensor)
    capture_time = parse_timestamp(upload.time)
    has_profile = upload.speed_profile is not _ABSENT
    profile = _decode_samples("speed_profile", upload.speed_profile, "float32") if has_profile else None
    if encoded_axes := {axis: encoded for axis in AXES if (encoded := getattr(upload, axis)) is not _ABSENT}:
        if upload.samples is not _ABSENT or upload.axes:
            raise BadInput("samples: give either `samples`, or `x`, `y` and `z`")
        samples_by_axis = {axis: _decode_samples(axis, encoded, upload.dtype) for axis, encoded in encoded_axes.items()}
    else:
        samples = _decode_samples("samples", upload.samples, upload.dtype)
        if not upload.axes:
            return [Waveform(upload, upload.sensor, capture_time, samples, error_prefix, profile)]
        if len(samples) % len(upload.axes):
            raise BadInput(f"samples: {len(samples):,} values do not divide evenly among the axes {upload.axes}")
        samples_by_axis = {axis: samples[index :: len(upload.axes)] for index, axis in enumerate(upload.axes)}
    return [
        Waveform(upload, f"{upload.sensor}.{axis}", capture_time, samples, error_prefix, profile)
        for axis, samples in samples_by_axis.items()
    ]


def parse_timestamp(timestamp: float | str) -> float:
    """Convert a number or ISO 8601 text to Unix seconds. A time without a UTC offset is UTC."""
    try:
        return float(timestamp)
    except ValueError:
        pass
    try:
        parsed = datetime.fromisoformat(str(timestamp))
    except ValueError:
        raise BadInput(f"time: {timestamp!r} is not a timestamp. Give ISO 8601, or seconds since 1970.") from None
    return (parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)).timestamp()


@contextmanager
def translate_decode_errors(body: bytes) -> Iterator[None]:
    """Convert an error from decoding `body` to BadInput that names the field."""
    try:
        yield
    except msgspec.ValidationError as error:
        raise BadInput(str(error)[:300]) from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        # Python's json module writes NaN and Infinity, which are invalid JSON. The decoder reports only a byte offset.
        offset = int(match[1]) if (match := re.search(r"\(byte (\d+)\)", str(error))) else 0
        if non_finite := re.search(rb"NaN|nan|Inf|inf", body[max(offset - 3, 0) : offset + 8]):
            key_end = body.rfind(b'"', 0, offset)
            field = body[body.rfind(b'"', 0, key_end) + 1 : key_end][:40].decode(errors="replace")
            raise BadInput(f"{field}: contains {non_finite[0].decode()}, expected finite numbers") from None
        raise BadInput(f"the body is not a capture in JSON or MessagePack: {error}") from None


def _decode_samples(field: str, encoded: Raw | memoryview | list[float], dtype: str | None) -> Array:
    if not isinstance(encoded, memoryview):
        if isinstance(encoded, list):
            packed = _pack_float32(field, encoded)
        else:
            packed = _pack_json_list(field, memoryview(encoded))
        samples = np.frombuffer(packed, "<f4")
        if dtype != "int16":
            return samples
        if not np.array_equal(np.rint(samples).clip(-32768, 32767), samples):
            raise BadInput(f"{field}: int16 samples must be integers from -32768 to 32767")
        return samples.astype(np.int16)
    if dtype is None:
        raise BadInput("dtype: required for binary samples. Give int16 or float32.")
    try:
        return np.frombuffer(encoded, "<i2" if dtype == "int16" else "<f4")
    except ValueError:
        raise BadInput(f"{field}: {len(encoded):,} bytes is not a multiple of the size of {dtype}") from None


def _pack_float32(field: str, values: list[float]) -> bytes:
    try:
        return struct.Struct(f"<{len(values)}f").pack(*values)
    except OverflowError:
        raise BadInput(f"{field}: contains a number too large for float32") from None


def _pack_json_list(field: str, text: memoryview) -> bytes:
    """Convert a JSON list to float32 in chunks: a list of Python floats takes up to 16 times the memory of its text."""
    remedy = "" if field == "speed_profile" else " Send three axes as `x`, `y` and `z`."
    shape_error = BadInput(f"{field}: must be a flat list of numbers.{remedy}")
    if text[0] != ord("["):
        raise shape_error
    if len(text) > _MIN_BYTES_PER_SAMPLE * MAX_SAMPLES and (sample_count := bytes(text).count(b",") + 1) > MAX_SAMPLES:
        raise BadInput(f"{field}: {sample_count:,} values exceed the limit of {MAX_SAMPLES:,}. Send shorter captures.")
    chunks, start = [], 1
    while start < len(text):
        end = comma.start() if (comma := _COMMA_PATTERN.search(text, start + _JSON_CHUNK_BYTES)) else len(text) - 1
        try:
            chunks.append(_pack_float32(field, _FLOAT_LIST_DECODER.decode(b"".join((b"[", text[start:end], b"]")))))
        except msgspec.DecodeError:
            raise shape_error from None
        start = end + 1
    return b"".join(chunks)

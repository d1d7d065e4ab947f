"""Validation of a waveform, which makes it a capture."""

import math
import struct
import time as clock
from functools import lru_cache

import numpy as np
from msgspec import structs
from xxhash import xxh3_64_intdigest

from rotorwatch.arrays import Array, Floats
from rotorwatch.bearings import parse_bearing
from rotorwatch.errors import BadInput
from rotorwatch.records import Capture, Origin
from rotorwatch.signal.framing import choose_framing
from rotorwatch.units import get_g_per_unit
from rotorwatch.validation import MAX_RATE, MAX_RPM, MIN_RATE, validate_name

MIN_SAMPLES, MAX_SAMPLES = 256, 8_000_000
MIN_SECONDS = 0.05
DEDUPLICATION_WINDOW = 512  # a retry is recognised within this many captures of the same sensor
_MAX_SAMPLE_VALUE = 1e12  # squares and their sums must fit float32
_MAX_PROFILE_LENGTH = 1 << 16  # a longer speed profile is decimated, so that the largest capture fits a message
_YEAR_1, _YEAR_9999 = -62135510400, 253402214400

parse_bearing_cached = lru_cache(1024)(parse_bearing)


def _validate_samples(samples: Array, rate: float) -> Array:
    if samples.ndim != 1 or samples.dtype.kind not in "fiu":
        raise BadInput("samples: must be a flat list of numbers")
    if len(samples) > MAX_SAMPLES:
        raise BadInput(f"samples: {len(samples):,} is past the limit of {MAX_SAMPLES:,}. Send shorter captures.")
    if len(samples) < (min_count := max(MIN_SAMPLES, math.ceil(MIN_SECONDS * rate))):
        raise BadInput(f"samples: {len(samples)} is too short to evaluate. At {rate:g} Hz, send at least {min_count}.")
    if samples.dtype == np.int16:
        return np.ascontiguousarray(samples)
    if not -_MAX_SAMPLE_VALUE < samples.min() <= samples.max() < _MAX_SAMPLE_VALUE:
        index = int(np.argmin(np.abs(samples) < _MAX_SAMPLE_VALUE))
        raise BadInput(f"samples: number {index + 1} is {samples[index]}, which is not a measurement")
    return np.ascontiguousarray(samples, np.float32)


def _validate_speed_profile(profile: Array, sample_count: int) -> Floats:
    if profile.ndim != 1 or profile.dtype.kind not in "fiu":
        raise BadInput("speed_profile: must be a flat list of numbers")
    if not 2 <= len(profile) <= sample_count:
        raise BadInput(f"speed_profile: has {len(profile):,} values, expected 2 to {sample_count:,}, the sample count")
    if not (is_valid := (profile >= 0) & (profile <= MAX_RPM)).all():
        index = int(is_valid.argmin())
        raise BadInput(f"speed_profile: number {index + 1} is {profile[index]:g}, outside 0 to {MAX_RPM:,.0f} rpm")
    if len(profile) > _MAX_PROFILE_LENGTH:
        profile = np.interp(np.linspace(0, len(profile) - 1, _MAX_PROFILE_LENGTH), np.arange(len(profile)), profile)
    return np.ascontiguousarray(profile, np.float32)


def make_capture(
    machine: str,
    sensor: str,
    time: float,
    rate: float,
    samples: Array,
    unit: str | None = None,
    *,
    sensitivity: str | float | None = None,
    rpm: float | None = None,
    state: str | None = None,
    bearing: str | None = None,
    arrived: float | None = None,
    speed_profile: Array | None = None,
) -> Capture:
    """Validate and frame one waveform. Raises BadInput, naming the field.

    `speed_profile` is in rpm, evenly spaced from the first sample to the last. Its mean is the default of `rpm`.
    """
    validate_name("machine", machine)
    validate_name("sensor", sensor)
    if not _YEAR_1 < time < _YEAR_9999:
        raise BadInput(f"time: {time} is not a date. Give ISO 8601, or seconds since 1970.")
    if not MIN_RATE <= rate <= MAX_RATE:
        raise BadInput(f"rate: {rate:g} Hz is outside {MIN_RATE:g} to {MAX_RATE:,.0f} Hz")
    if rpm is not None and not 0 <= rpm <= MAX_RPM:
        raise BadInput(f"rpm: {rpm:g} is outside 0 to {MAX_RPM:,.0f}")
    if state:
        validate_name("state", state)
    if bearing:
        validate_name("bearing", bearing)
        parse_bearing_cached(bearing)
    scale = get_g_per_unit(unit, sensitivity)
    samples = _validate_samples(samples, rate)
    if speed_profile is not None:
        speed_profile = _validate_speed_profile(np.asarray(speed_profile), len(samples))
        rpm = float(speed_profile.mean(dtype=np.float64)) if rpm is None else rpm
    frame_length, hop_length = choose_framing(len(samples), rate)
    digest = xxh3_64_intdigest(samples.data, seed=struct.unpack("<Q", struct.pack("<d", time))[0])
    origin = Origin(machine, sensor, float(time), clock.time() if arrived is None else arrived, digest)
    return Capture(
        origin,
        float(rate),
        samples,
        scale,
        frame_length,
        hop_length,
        rpm,
        state or None,
        bearing or None,
        speed_profile,
    )


def split_capture(capture: Capture, part_count: int) -> list[Capture]:
    """Return `part_count` parts of equal length, each with its own part of the speed profile and its own mean speed."""
    length = len(capture.samples) // part_count
    frame_length, hop_length = choose_framing(length, capture.rate)
    parts = [
        structs.replace(capture, samples=samples, frame_length=frame_length, hop_length=hop_length)
        for samples in capture.samples[: part_count * length].reshape(part_count, length)
    ]
    if (profile := capture.speed_profile) is not None and part_count > 1:
        positions = np.linspace(0, len(capture.samples) - 1, len(profile))
        for index, part in enumerate(parts):
            part_positions = np.linspace(index * length, (index + 1) * length - 1, min(len(profile), length))
            part.speed_profile = np.interp(part_positions, positions, profile).astype(np.float32)
            part.rpm = float(part.speed_profile.mean(dtype=np.float64))
    return parts

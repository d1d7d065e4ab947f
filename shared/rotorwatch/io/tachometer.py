"""The shaft speed from a file's tachometer: a channel of pulses, or one of speed values."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np

from rotorwatch.arrays import Array
from rotorwatch.errors import BadInput
from rotorwatch.io.channels import DEFAULT_CAPTURE_SECONDS, SPEED_PROFILE_RATE_HZ, Channel, SpeedProfile
from rotorwatch.io.metadata import normalize_name, split_unit
from rotorwatch.io.reader import select_channel
from rotorwatch.validation import MAX_RPM

_RPM_PER_UNIT = {"rpm": 1.0, "1/min": 1.0, "Hz": 60.0, "rad/s": 60 / math.tau}
_DURATION_TOLERANCE = 0.05  # relative, between the tachometer and a channel that it applies to


def attach_tachometer(
    channels: list[Channel], selector: str | None = None, pulses_per_revolution: float | None = None
) -> list[Channel]:
    """Give a file's channels the speed profile of its channel `selector`, by default of its first channel in rpm."""
    if pulses_per_revolution is not None and not 0 < pulses_per_revolution < math.inf:
        raise BadInput(f"pulses per revolution: expected a positive number, got {pulses_per_revolution:g}")
    if pulses_per_revolution is not None and selector is None:
        raise BadInput("pulses per revolution are given, but no tachometer channel")
    if selector is None:
        tachometer = next((channel for channel in channels if _get_rpm_per_unit(channel) == 1), None)
    else:
        tachometer = select_channel(channels, selector)
    others = [channel for channel in channels if channel is not tachometer and not channel.quantity]
    if tachometer is None or not tachometer.rate:  # a channel with no rate is rejected when it is evaluated
        return channels
    targets = [channel for channel in others if _has_same_duration(channel, tachometer)]
    if not targets and selector is None:
        return channels
    if not targets:
        raise BadInput(f"no acceleration channel has the duration of tachometer channel {tachometer.name}")

    profile = _measure_speed_profile(tachometer, tachometer.rate, pulses_per_revolution)
    is_measured = np.isfinite(profile.rpm)
    if not is_measured.any():
        raise BadInput(
            f"tachometer channel {tachometer.name} has no regular pulses. If it holds speeds, give it the unit rpm"
        )
    if (max_rpm := np.nanmax(profile.rpm)) > MAX_RPM:
        raise BadInput(
            f"tachometer channel {tachometer.name} reads {max_rpm:,.0f} rpm, and the limit is {MAX_RPM:,.0f}"
        )
    unmeasured_note = (
        f"tachometer channel {tachometer.name} gives no speed for {1 - is_measured.mean():.0%} of the time"
    )
    notes, mean_rpm = () if is_measured.all() else (unmeasured_note,), float(np.nanmean(profile.rpm))
    updated = {
        channel: replace(channel, speed_profile=profile, rpm=mean_rpm, notes=channel.notes + notes)
        for channel in targets
    }
    updated[tachometer] = replace(tachometer, declared_quantity="speed")
    return [updated.get(channel, channel) for channel in channels]


def _get_rpm_per_unit(channel: Channel) -> float | None:
    """None for a channel that does not hold speeds. `channel.unit` may be the user's default for acceleration."""
    if channel.unit in _RPM_PER_UNIT:
        return _RPM_PER_UNIT[channel.unit]
    is_named_rpm = channel.quantity == "speed" and "rpm" in normalize_name(channel.name).split()
    return 1.0 if is_named_rpm and not split_unit(channel.heading)[1] else None


def _has_same_duration(channel: Channel, tachometer: Channel) -> bool:
    if not (channel.rate and tachometer.rate):
        return False
    durations = len(channel.source) / channel.rate, len(tachometer.source) / tachometer.rate
    return math.isclose(*durations, rel_tol=_DURATION_TOLERANCE)


def _measure_speed_profile(tachometer: Channel, rate: float, pulses_per_revolution: float | None) -> SpeedProfile:
    """Read the channel in blocks, and average its speed over short intervals."""
    rpm_per_unit = None if pulses_per_revolution else _get_rpm_per_unit(tachometer)
    sample_count, interval_length = len(tachometer.source), max(1, int(rate / SPEED_PROFILE_RATE_HZ))
    block_count = math.ceil(sample_count / rate / DEFAULT_CAPTURE_SECONDS)
    times, speeds = [], []
    for start, stop in pairwise(np.linspace(0, sample_count, block_count + 1).astype(int).tolist()):
        values = _interpolate_missing(np.array(tachometer.source[start:stop], np.float64))
        rpm = (
            np.abs(values) * rpm_per_unit if rpm_per_unit else _convert_pulses(values, rate, pulses_per_revolution or 1)
        )
        starts = np.arange(0, len(rpm), interval_length)
        lengths = np.diff(starts, append=len(rpm))
        times.append((start + starts + (lengths - 1) / 2) / rate)
        speeds.append(np.add.reduceat(rpm, starts) / lengths)
    return SpeedProfile(np.concatenate(times), np.concatenate(speeds))


def _interpolate_missing(values: Array) -> Array:
    """A logger may write the speed less often than the vibration, leaving empty cells."""
    indices = np.flatnonzero(np.isfinite(values))
    if not len(indices):
        return np.full(len(values), np.nan)
    return values if len(indices) == len(values) else np.interp(np.arange(len(values)), indices, values[indices])


def _convert_pulses(pulses: Array, rate: float, pulses_per_revolution: float) -> Array:
    """The speed in rpm at each sample, or NaN if there is no regular pulse train."""
    from rotorwatch.signal.order_tracking import measure_tachometer_speed  # importing SciPy is slow

    speed = measure_tachometer_speed(pulses, rate, pulses_per_revolution)
    return np.full(len(pulses), np.nan) if speed is None else speed.mean_rpm * speed.profile

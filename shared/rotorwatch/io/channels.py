"""One waveform of a file, and its segmentation into captures."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from rotorwatch.arrays import Array, Floats
from rotorwatch.errors import BadInput
from rotorwatch.records import Capture
from rotorwatch.units import get_g_per_unit, get_other_quantity

DEFAULT_CAPTURE_SECONDS = 30.0
MIN_SEGMENT_SECONDS = 0.1
RATE_TOLERANCE = 0.01  # relative; sample rates this close are treated as equal
SPEED_PROFILE_RATE_HZ = 100.0
_BLOCK_SAMPLES = 2**18


class SampleSource(Protocol):
    """A sliceable sequence of samples, in memory or on disk. A NumPy array satisfies it."""

    def __len__(self) -> int: ...
    def __getitem__(self, span: slice, /) -> Array: ...


class Gap(NamedTuple):
    """A discontinuity in a channel. The field names are JSON keys of `rotorwatch inspect`."""

    sample: int  # index of the first sample after the gap
    seconds: float  # duration; negative if the time decreases, 0 if unknown


class SpeedProfile(NamedTuple):
    """The shaft speed that a tachometer measured during a recording."""

    times: Array  # seconds of samples from the first one, without the duration of gaps
    rpm: Array  # NaN where it is unknown

    def resample_interval(self, start_time: float, end_time: float) -> Array | None:
        """Evenly spaced speeds from `start_time` to `end_time`, or None if any of them is unknown."""
        point_count = max(2, int((end_time - start_time) * SPEED_PROFILE_RATE_HZ))
        speeds = np.interp(np.linspace(start_time, end_time, point_count), self.times, self.rpm)
        return speeds if np.isfinite(speeds).all() else None


@dataclass(frozen=True, eq=False)
class Channel:
    name: str
    source: SampleSource
    rate: float | None = None  # sample rate in Hz
    unit: str | None = None
    sensitivity: str | float | None = None
    rpm: float | None = None  # shaft speed, if the file declares it
    gaps: tuple[Gap, ...] = ()
    notes: tuple[str, ...] = ()  # warnings from the reader
    heading: str = ""  # the name as written in the file, including its unit
    declared_quantity: str | None = None  # a quantity other than acceleration, from the name or the metadata
    unknown_rate_reason: str = "the file does not declare it"  # the reason, if `rate` is None
    full_scale_counts: int | None = None  # for an integer WAV
    rate_uncertainty: float = 0  # relative; caused by a rounded time step
    speed_profile: SpeedProfile | None = None  # then `rpm` is its mean

    @property
    def quantity(self) -> str | None:
        """The measured quantity, if it is known not to be acceleration."""
        return get_other_quantity(self.unit) or self.declared_quantity

    @property
    def samples(self) -> Floats:
        """The whole waveform in the file's unit. Raises BadInput if it has a gap: see `iter_segments`."""
        samples = self._read_samples(0, len(self.source))
        if self.gaps or not np.isfinite(samples).all():
            raise BadInput(f"channel {self.name} has gaps or NaN, so it is not contiguous. Split the file at the gaps")
        return samples

    def require_acceleration(self) -> float:
        """Return the sample rate. Raises BadInput if it is unknown, or if the channel is not acceleration."""
        if self.quantity:
            unit_suffix = f" ({self.unit})" if self.unit else ""
            raise BadInput(f"channel {self.name} measures {self.quantity}{unit_suffix}, not acceleration")
        get_g_per_unit(self.unit, self.sensitivity)
        if self.rate is None:
            raise BadInput(
                f"the sample rate is unknown: {self.unknown_rate_reason}. Pass --rate, or give `rate` in the manifest"
            )
        return self.rate

    def iter_segments(self, max_samples: int = _BLOCK_SAMPLES) -> Iterator[tuple[int, Floats]]:
        """Yield (start index, samples) for each contiguous finite run, split evenly into at most `max_samples`."""
        for start, stop in pairwise([0, *(gap.sample for gap in self.gaps), len(self.source)]):
            block_count = math.ceil((stop - start) / max_samples)
            boundaries = np.linspace(start, stop, block_count + 1).round().astype(int).tolist()
            for block_start, block_stop in pairwise(boundaries):
                block = self._read_samples(block_start, block_stop)
                edges = np.flatnonzero(np.diff(np.isfinite(block), prepend=False, append=False))
                for run_start, run_stop in edges.reshape(-1, 2).tolist():
                    yield block_start + run_start, block[run_start:run_stop]

    @cached_property
    def count_and_rms(self) -> tuple[int, float | None]:
        """The count of finite samples, and their RMS about the mean, accumulated block by block."""
        count, mean, sum_of_squares = 0, 0.0, 0.0
        for start in range(0, len(self.source), _BLOCK_SAMPLES):
            block = np.array(self.source[start : start + _BLOCK_SAMPLES], np.float64)
            if not (is_finite := np.isfinite(block)).all():
                block = block[is_finite]
            if not len(block):
                continue
            block_mean = float(block.mean())
            block -= block_mean
            mean_delta = block_mean - mean
            correction = len(block) * mean_delta**2 * count / (count + len(block))
            sum_of_squares += float(np.einsum("i,i", block, block)) + correction
            count += len(block)
            mean += mean_delta * len(block) / count
        return count, math.sqrt(sum_of_squares / count) if count else None

    def collect_warnings(self) -> list[str]:
        """Return the reader's notes, followed by warnings about the sample rate, gaps and missing samples."""
        warnings = list(self.notes)
        if self.rate_uncertainty > RATE_TOLERANCE:
            warnings.append(
                f"the file's time step is rounded, so the sample rate may be {self.rate_uncertainty:.1%} off. "
                "Pass --rate"
            )
        if self.gaps:
            index, seconds = self.gaps[0]
            subject = "a gap" if len(self.gaps) == 1 else f"{len(self.gaps):,} gaps, the first"
            duration = f" of {seconds:.4g} s" if seconds > 0 else " where the time decreases" if seconds else ""
            warnings.append(
                f"the recording has {subject}{duration} after sample {index:,}. Its segments are not concatenated"
            )
        if missing_count := len(self.source) - self.count_and_rms[0]:
            warnings.append(
                f"channel {self.name} has gaps: {missing_count:,} of its samples are empty, NaN or infinite"
            )
        return warnings

    def _read_samples(self, start: int, stop: int) -> Floats:
        with np.errstate(over="ignore"):
            # A slice of an array is a view and must be copied; an on-disk source returns a new array.
            return np.array(self.source[start:stop], np.float32, copy=isinstance(self.source, np.ndarray) or None)


def split_into_captures(
    channel: Channel,
    machine: str,
    sensor: str,
    time: float,
    rpm: float | None = None,
    state: str | None = None,
    bearing: str | None = None,
    seconds: float = DEFAULT_CAPTURE_SECONDS,
    rate: float | None = None,
) -> Iterator[Capture]:
    """Split a channel that starts at `time` into captures of at most `seconds`, resampled to `rate` if given.

    No capture spans a gap or a missing sample. The channel's speed profile takes precedence over `rpm`.
    """
    from rotorwatch.captures import MAX_SAMPLES, MIN_SAMPLES, MIN_SECONDS, make_capture
    from rotorwatch.models.preprocessing import resample_signal

    source_rate = channel.require_acceleration()
    g_per_unit = get_g_per_unit(channel.unit, channel.sensitivity)
    gap_indices = [gap.sample for gap in channel.gaps]
    cumulative_gap_seconds = np.cumsum([0, *(max(gap.seconds, 0) for gap in channel.gaps)])
    # Short segments between gaps are skipped, but a short file is accepted down to the minimum capture length.
    min_seconds = MIN_SECONDS if len(channel.source) < MIN_SEGMENT_SECONDS * source_rate else MIN_SEGMENT_SECONDS
    min_samples = max(math.ceil(round(min_seconds * source_rate, 6)), MIN_SAMPLES)
    stated_rpm = channel.rpm if rpm is None else rpm
    has_capture = False
    for start, samples in channel.iter_segments(max(1, min(int(seconds * source_rate), MAX_SAMPLES))):
        if len(samples) < min_samples:
            continue
        has_capture = True
        gap_seconds = float(cumulative_gap_seconds[np.searchsorted(gap_indices, start, "right")])
        capture_time = time + start / source_rate + gap_seconds
        interval = start / source_rate, (start + len(samples) - 1) / source_rate
        speeds = channel.speed_profile.resample_interval(*interval) if channel.speed_profile else None
        if rate and rate != source_rate:
            samples = resample_signal(samples, source_rate, rate)
        if g_per_unit is not None:
            samples *= np.float32(g_per_unit)
        yield make_capture(
            machine, sensor, capture_time, rate or source_rate, samples, unit=None if g_per_unit is None else "g",
            rpm=stated_rpm if speeds is None else None, state=state, bearing=bearing, speed_profile=speeds,
        )  # fmt: skip
    if not has_capture:
        raise BadInput(
            f"the recording is too short to evaluate. Record at least {min_samples:,} consecutive samples "
            "with no gap or NaN"
        )

"""Division of a recording into segments, and the verdict of each. A nonstationary segment is examined in parts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import groupby

import numpy as np
from msgspec import structs

from rotorwatch.captures import split_capture
from rotorwatch.detection.operating_states import Baseline
from rotorwatch.diagnosis.evaluation import evaluate_isolated_capture
from rotorwatch.models.inference import encode_features, extract_features
from rotorwatch.models.registry import load_model
from rotorwatch.records import (
    HEALTHY,
    INCONCLUSIVE,
    OVERALL_LEVEL,
    SENSOR_FAULT,
    SEVERITIES,
    UNKNOWN,
    Capture,
    Latents,
    Measurements,
    SensorSetup,
    Verdict,
)
from rotorwatch.signal.framing import choose_framing
from rotorwatch.signal.spectrum import SLOW_SHAFT_RPM

_SEGMENT_SECONDS, _SEGMENT_REVOLUTIONS = 10.0, 60  # whichever is longer
_PART_SECONDS, _PART_REVOLUTIONS = 1.0, 15
_MIN_PART_COUNT = 4
_MIN_PART_SECONDS, _MIN_PART_SAMPLES, _MODEL_FRAME_MARGIN = 0.1, 64, 1.05
_OCTAVE_COUNT, _MIN_OCTAVE_BINS = 8, 32
_MAX_STATIONARY_POWER_RATIO = 2.0  # between two parts, in any octave
_MIN_SUSTAINED_SECONDS = 1.5  # longer than one part, which a bump can fill
_DECISIVE_DISTANCE = 2.0  # twice the anomaly threshold
_MAX_REST_RMS_G = 0.002  # the stopped IMS rig has 0.001 g; only a slow machine runs so quietly
_MAX_REST_LEVEL_COUNT = 8  # distinct sample values: the noise of a converter's last bits
_MAX_PART_SPEED_RATIO = 4.0  # of the tachometer's readings; above it, the part has a start or a stop


class SegmentKind(Enum):
    NORMAL = auto()
    FAULT = auto()
    SENSOR_FAULT = auto()
    STOP = auto()


@dataclass(frozen=True)
class Segment:
    """A verdict, and the interval that it applies to, in seconds from the start of the recording."""

    verdict: Verdict
    start: float
    end: float
    has_transient: bool
    is_clipped: bool

    @property
    def seconds(self) -> float:
        return self.end - self.start

    @property
    def kind(self) -> SegmentKind:
        if self.verdict.phase == "stopped":
            return SegmentKind.STOP
        if self.verdict.condition == SENSOR_FAULT:
            return SegmentKind.SENSOR_FAULT
        return SegmentKind.NORMAL if self.verdict.condition in (HEALTHY, INCONCLUSIVE) else SegmentKind.FAULT

    @property
    def is_classified(self) -> bool:
        return self.kind is SegmentKind.FAULT and self.verdict.condition not in (UNKNOWN, OVERALL_LEVEL)

    @property
    def is_sustained(self) -> bool:
        return self.seconds >= _MIN_SUSTAINED_SECONDS

    @property
    def is_decisive(self) -> bool:
        """Whether this is a fault that neither a bump nor a chance exceedance of the anomaly threshold explains."""
        is_marginal = self.verdict.severity != "critical" and 0 < self.verdict.distance < _DECISIVE_DISTANCE
        return self.is_classified or (self.kind is SegmentKind.FAULT and self.is_sustained and not is_marginal)

    @property
    def rank(self) -> tuple[int, float]:
        """The sort key by severity."""
        return SEVERITIES.index(self.verdict.severity), self.verdict.distance


def evaluate_segments(captures: Iterable[Capture], setup: SensorSetup, baseline: Baseline) -> Iterator[Segment]:
    """Yield one result per segment, in order."""
    for capture in _split_into_segments(captures, setup):
        yield _evaluate_segment(capture, setup, baseline)


def encode_steady_segments(captures: Iterable[Capture], setup: SensorSetup) -> Iterator[Latents]:
    """Yield the latents of each segment. Where only some of its parts have a transient, yield the other parts."""
    for capture in _split_into_segments(captures, setup):
        latents = _encode_capture(capture, setup)
        if latents.measurements.has_transient and _is_divisible(capture, setup):
            parts = [_encode_capture(part, setup) for part in _split_with_times(capture, _MIN_PART_COUNT)]
            steady_parts = [part for part in parts if not part.measurements.has_transient]
            if 2 * len(steady_parts) >= len(parts):
                yield from steady_parts
                continue
        yield latents


def _evaluate_segment(capture: Capture, setup: SensorSetup, baseline: Baseline) -> Segment:
    whole = _evaluate_capture(capture, setup, baseline)
    if not _is_divisible(capture, setup):
        return whole
    part_seconds = max(_PART_SECONDS, _get_revolution_seconds(capture, setup) * _PART_REVOLUTIONS)
    part_count = max(_MIN_PART_COUNT, int(whole.seconds / max(part_seconds, _get_min_part_seconds(capture, setup))))
    if not whole.has_transient and whole.kind is not SegmentKind.SENSOR_FAULT and _is_stationary(capture, part_count):
        return whole
    runs = _evaluate_runs(capture, part_count, setup, baseline)
    if 2 * sum(run.seconds for run in runs) < whole.seconds - _MIN_PART_SECONDS:
        return whole  # transients in most parts are the machine's own
    faults, normals, defects, stops = (
        [run for run in runs if run.kind is kind]
        for kind in (SegmentKind.FAULT, SegmentKind.NORMAL, SegmentKind.SENSOR_FAULT, SegmentKind.STOP)
    )
    # The whole segment averages more frames, so its verdict is the more sensitive unless something else distorts it.
    is_whole_valid = not (whole.has_transient or defects or stops)
    is_whole_faulty = is_whole_valid and whole.kind is SegmentKind.FAULT
    if is_whole_faulty and not normals:
        return whole
    is_mostly_faulty = sum(run.seconds for run in faults) >= sum(run.seconds for run in normals)
    is_faulty = is_whole_faulty if is_whole_valid else is_mostly_faulty
    if faults and (is_faulty or any(run.is_decisive for run in faults)):
        candidates = [whole, *faults] if is_whole_faulty else faults
        worst = max(candidates, key=lambda candidate: (candidate.is_classified, candidate.rank))
        return replace(worst, start=faults[0].start, end=faults[-1].end)
    if whole.kind is SegmentKind.SENSOR_FAULT:
        return replace(whole, start=defects[0].start, end=defects[-1].end) if defects else whole
    if is_whole_valid and whole.kind is not SegmentKind.STOP:
        return whole
    return max(normals or stops or defects, key=lambda run: run.seconds)


def _evaluate_runs(capture: Capture, part_count: int, setup: SensorSetup, baseline: Baseline) -> list[Segment]:
    """Evaluate each run of consecutive parts of one kind as one capture. Omit transients, starts and stops."""
    part_captures = _split_with_times(capture, part_count)
    parts, runs = [_evaluate_capture(part, setup, baseline) for part in part_captures], []

    def get_kind(index: int) -> SegmentKind | None:
        part, neighbors = parts[index], parts[max(0, index - 1) : index + 2]
        speeds = part_captures[index].speed_profile
        if (
            speeds is not None
            and part.kind is not SegmentKind.STOP
            and speeds.max() > _MAX_PART_SPEED_RATIO * speeds.min()
        ):
            return None
        is_start_or_stop = part.verdict.condition == UNKNOWN and any(n.kind is SegmentKind.STOP for n in neighbors)
        return None if part.has_transient or (is_start_or_stop and part.verdict.severity != "critical") else part.kind

    for kind, group in groupby(range(part_count), get_kind):
        first, *others = group
        if kind is not None and others:
            runs.append(_evaluate_capture(_join_captures(part_captures[first : others[-1] + 1]), setup, baseline))
        elif kind is not None:
            runs.append(parts[first])
    return runs


def _evaluate_capture(capture: Capture, setup: SensorSetup, baseline: Baseline) -> Segment:
    latents = _encode_capture(capture, setup)
    measurements, verdict = latents.measurements, evaluate_isolated_capture(latents, baseline)
    if verdict.condition == HEALTHY and not baseline.states and (reason := _explain_rest(capture, measurements)):
        verdict.phase, verdict.evidence = "stopped", reason
    has_fault_frequencies = measurements.rpm and (setup.bearings or setup.gears)
    has_model = measurements.order_features is not None and load_model(setup.model).supports_sample_rate(capture.rate)
    is_checked = (baseline.states or has_fault_frequencies or has_model) and verdict.phase != "stopped"
    if verdict.condition == HEALTHY and not is_checked:
        verdict.condition = INCONCLUSIVE
    start = capture.origin.time
    return Segment(verdict, start, start + measurements.seconds, measurements.has_transient, measurements.is_clipped)


def _explain_rest(capture: Capture, measurements: Measurements) -> str | None:
    """The evidence of a stop where there is no baseline to compare the level with, or None."""
    is_slow = measurements.rpm is not None and measurements.rpm < SLOW_SHAFT_RPM
    if measurements.is_calibrated:
        is_quiet = measurements.rms < _MAX_REST_RMS_G and not is_slow
        return f"The RMS is only {1000 * measurements.rms:.2g} mg." if is_quiet else None
    level_count = len(np.unique(capture.samples))
    return f"The signal takes only {level_count} values." if level_count <= _MAX_REST_LEVEL_COUNT else None


def _encode_capture(capture: Capture, setup: SensorSetup) -> Latents:
    return encode_features(extract_features([capture], [setup]))[0]


def _is_stationary(capture: Capture, part_count: int) -> bool:
    part_length = len(capture.samples) // part_count
    parts = capture.samples[: part_count * part_length].reshape(part_count, part_length).astype(np.float32)
    power = np.abs(np.fft.rfft(parts - parts.mean(axis=1, keepdims=True), norm="forward")) ** 2
    edges = [edge for octave in range(_OCTAVE_COUNT, 0, -1) if (edge := power.shape[1] >> octave) >= _MIN_OCTAVE_BINS]
    octave_power = np.add.reduceat(power, [0, *edges], axis=1)
    return bool((octave_power.max(axis=0) <= _MAX_STATIONARY_POWER_RATIO * octave_power.min(axis=0)).all())


def _get_revolution_seconds(capture: Capture, setup: SensorSetup) -> float:
    """The duration of a shaft revolution, at the lowest speed of a range, or 0 if the speed is unknown."""
    rpm = capture.rpm or setup.rpm or (setup.rpm_range and setup.rpm_range[0])
    if (speeds := capture.speed_profile) is not None:  # the mean while running, as a stop would lower it
        rpm = float(speeds[speeds >= speeds.max() / _MAX_PART_SPEED_RATIO].mean())
    return 60 / rpm if rpm else 0


def _get_min_part_seconds(capture: Capture, setup: SensorSetup) -> float:
    model_seconds = load_model(setup.model).min_seconds * _MODEL_FRAME_MARGIN
    return max(model_seconds, _MIN_PART_SECONDS, _MIN_PART_SAMPLES / capture.rate)


def _is_divisible(capture: Capture, setup: SensorSetup) -> bool:
    return len(capture.samples) / capture.rate >= _MIN_PART_COUNT * _get_min_part_seconds(capture, setup)


def _split_into_segments(captures: Iterable[Capture], setup: SensorSetup) -> Iterator[Capture]:
    for capture in captures:
        seconds = max(_SEGMENT_SECONDS, _get_revolution_seconds(capture, setup) * _SEGMENT_REVOLUTIONS)
        yield from _split_with_times(capture, max(1, round(len(capture.samples) / capture.rate / seconds)))


def _split_with_times(capture: Capture, part_count: int) -> list[Capture]:
    """Like `split_capture`, but each part has its own start time."""
    parts = split_capture(capture, part_count)
    for index, part in enumerate(parts):
        part.origin = structs.replace(capture.origin, time=capture.origin.time + index * len(part.samples) / part.rate)
    return parts


def _join_captures(parts: list[Capture]) -> Capture:
    joined = structs.replace(parts[0], samples=np.concatenate([part.samples for part in parts]))
    joined.frame_length, joined.hop_length = choose_framing(len(joined.samples), joined.rate)
    if profiles := [part.speed_profile for part in parts if part.speed_profile is not None]:
        joined.speed_profile = np.concatenate(profiles)
        joined.rpm = float(joined.speed_profile.mean(dtype=np.float64))
    return joined

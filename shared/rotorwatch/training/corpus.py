"""Labelled recordings at a common sample rate, and their chronological split into training and test sets."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from rotorwatch.arrays import Floats
from rotorwatch.errors import BadInput
from rotorwatch.io import ManifestRow, load_channel, read_manifest
from rotorwatch.models.preprocessing import resample_signal
from rotorwatch.records import HEALTHY, OVERALL_LEVEL, SENSOR_FAULT, UNKNOWN

TRAINING_FRACTION = 0.7
_RESERVED_LABELS = (UNKNOWN, OVERALL_LEVEL, SENSOR_FAULT)


@dataclass(frozen=True, eq=False)
class Recording:
    row: ManifestRow
    label: str
    samples: Floats
    rate: float  # sample rate, in Hz
    unit: str | None = None

    @property
    def operating_state(self) -> str:
        return self.row.state or ""


def load_corpus(manifest_path: Path) -> list[Recording]:
    """Load every row, resampled to the lowest sample rate among them so that bandwidth cannot leak the label."""
    rows = read_manifest(manifest_path)
    for row in rows:
        if not row.label:
            raise BadInput(f"{row.location}: no `label`. Label every recording, and the healthy ones `{HEALTHY}`.")
        if row.label in _RESERVED_LABELS:
            raise BadInput(f"{row.location}: the label `{row.label}` is reserved for built-in conditions. Rename it.")
    labels = sorted({str(row.label) for row in rows})
    if HEALTHY not in labels:
        raise BadInput(
            f"{manifest_path}: no row is labelled `{HEALTHY}` (labels: {', '.join(labels)}). "
            "The latent shift is learned from healthy signal: add a healthy recording, or rename its label."
        )
    if len(labels) < 2:
        raise BadInput(f"{manifest_path}: every row is `{HEALTHY}`. Without fault recordings, use the `general` model.")
    recordings = [_load_recording(row) for row in rows]
    common_rate_hz = min(recording.rate for recording in recordings)
    return [
        replace(
            recording, samples=resample_signal(recording.samples, recording.rate, common_rate_hz), rate=common_rate_hz
        )
        for recording in recordings
    ]


def _load_recording(row: ManifestRow) -> Recording:
    channel = load_channel(row)
    try:
        samples = channel.samples
    except BadInput as error:
        raise BadInput(f"{row.location}: {error}") from error
    if not len(samples) or samples.min() == samples.max():
        raise BadInput(f"{row.location}: the signal in {row.path.name} is empty or constant. Remove the row.")
    row = replace(row, rpm=row.rpm or channel.rpm)
    return Recording(row, str(row.label), samples, channel.require_acceleration(), channel.unit)


def list_labels(recordings: Sequence[Recording]) -> tuple[str, ...]:
    """The distinct labels: `healthy` first, then the others in alphabetical order."""
    return tuple(sorted({recording.label for recording in recordings}, key=lambda label: (label != HEALTHY, label)))


def estimate_max_frame_length(recordings: Sequence[Recording]) -> int:
    """The longest frame, in samples, that leaves test data: the median over each label and operating state."""
    groups = defaultdict(list)
    for recording in recordings:
        groups[recording.label, recording.operating_state].append(len(recording.samples))
    limits = [min(lengths) if len(lengths) > 1 else lengths[0] * (1 - TRAINING_FRACTION) for lengths in groups.values()]
    return int(np.median(limits))


def split_recordings(recordings: Sequence[Recording], frame_length: int) -> tuple[list[Recording], list[Recording]]:
    """Split each recording at TRAINING_FRACTION into disjoint training and test segments of at least one frame.

    Recordings too short to split are assigned whole: within each label and operating state, the first
    TRAINING_FRACTION of the rows go to the training set.
    """
    training_set, test_set, short_groups = [], [], defaultdict(list)
    for recording in recordings:
        sample_count = len(recording.samples)
        split_index = int(sample_count * TRAINING_FRACTION)
        if sample_count < frame_length:
            frame_seconds = frame_length / recording.rate
            raise _build_too_short_error(recording, f"less than the model's frame of {frame_seconds:.3g} s")
        if sample_count - split_index >= frame_length:
            training_set.append(replace(recording, samples=recording.samples[:split_index]))
            test_set.append(replace(recording, samples=recording.samples[split_index:]))
        else:
            short_groups[recording.label, recording.operating_state].append(recording)
    for group in short_groups.values():
        split_index = max(1, int(len(group) * TRAINING_FRACTION))
        training_set += group[:split_index]
        test_set += group[split_index:]
    test_labels = {recording.label for recording in test_set}
    for recording in training_set:
        if recording.label not in test_labels:
            min_seconds = frame_length / (1 - TRAINING_FRACTION) / recording.rate
            raise _build_too_short_error(
                recording, f"which leaves no test data for `{recording.label}` (that requires {min_seconds:.3g} s)"
            )
    return training_set, test_set


def _build_too_short_error(recording: Recording, reason: str) -> BadInput:
    return BadInput(
        f"{recording.row.location}: recording too short: {recording.row.path.name} has "
        f"{len(recording.samples) / recording.rate:.3g} s, {reason}. Provide longer or more recordings."
    )


def build_baseline_lookup[T](
    recordings: Sequence[Recording], compute_baseline: Callable[[list[Recording]], T]
) -> Callable[[Recording], T]:
    """Return a cached function from a recording to `compute_baseline` of its healthy references in `recordings`.

    The references are those of the same sensor and operating state, else of the same operating state, else all.
    """
    healthy = [recording for recording in recordings if recording.label == HEALTHY]

    @cache
    def get_baseline(operating_state: str, machine: str | None, sensor: str | None) -> T:
        same_state = [recording for recording in healthy if recording.operating_state == operating_state]
        same_sensor = [
            recording for recording in same_state if (recording.row.machine, recording.row.sensor) == (machine, sensor)
        ]
        return compute_baseline(same_sensor or same_state or healthy)

    return lambda recording: get_baseline(recording.operating_state, recording.row.machine, recording.row.sensor)

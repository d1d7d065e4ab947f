"""Cross-state evaluation: train on one operating state, and score the diagnosis in every operating state."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote

import numpy as np

from rotorwatch.arrays import Floats
from rotorwatch.bearings import parse_bearing
from rotorwatch.detection.operating_states import Baseline
from rotorwatch.diagnosis.recordings import diagnose_recording, learn_baseline
from rotorwatch.errors import BadInput
from rotorwatch.io import Channel, split_into_captures
from rotorwatch.io.channels import MIN_SEGMENT_SECONDS
from rotorwatch.models.preprocessing import compute_frame_starts
from rotorwatch.models.registry import load_model
from rotorwatch.models.storage import CARD_FILE_NAME
from rotorwatch.records import HEALTHY, INCONCLUSIVE, Capture, SensorSetup
from rotorwatch.training.corpus import Recording, build_baseline_lookup, list_labels, split_recordings
from rotorwatch.training.fitting import Architecture, ProgressCallback
from rotorwatch.training.trainer import train_model

MAX_SEGMENTS_PER_LABEL = 24
_TRAINING_PROGRESS, _SCORING_PROGRESS = 0.8, 0.2  # fractions of each model's progress

type Confusion = Counter[tuple[str, str]]  # counts by (true label, predicted condition)


@dataclass(frozen=True)
class TransferTask:
    """A source and a target operating state. The lists have one item per seed."""

    source: str
    target: str
    model_directories: list[Path]
    shifted_confusions: list[Confusion]  # with the latent shift
    unshifted_confusions: list[Confusion]


@dataclass(frozen=True)
class Score:
    """Balanced accuracy over seeds, from 0 to 1."""

    mean: float
    standard_deviation: float | None  # None for a single seed

    def __str__(self) -> str:
        deviation = "" if self.standard_deviation is None else f" ± {100 * self.standard_deviation:.1f}"
        return f"{100 * self.mean:.1f}{deviation}"


def compute_balanced_accuracy(confusion: Confusion) -> float:
    label_counts: Counter[str] = Counter()
    for (label, _), count in confusion.items():
        label_counts[label] += count
    return float(np.mean([confusion[label, label] / count for label, count in label_counts.items()]))


def compute_scores(tasks: Sequence[TransferTask]) -> tuple[Score, Score]:
    """The mean score over `tasks`, with and without the latent shift."""
    return (
        _aggregate_score(task.shifted_confusions for task in tasks),
        _aggregate_score(task.unshifted_confusions for task in tasks),
    )


def _aggregate_score(confusions_by_task: Iterable[list[Confusion]]) -> Score:
    accuracies = [list(map(compute_balanced_accuracy, confusions)) for confusions in confusions_by_task]
    seed_means = np.mean(accuracies, axis=0)
    return Score(float(seed_means.mean()), float(seed_means.std()) if len(seed_means) > 1 else None)


def group_tasks(tasks: Sequence[TransferTask]) -> dict[str, list[TransferTask]]:
    """The cross-state and the same-state tasks, by title. Empty groups are omitted."""
    groups = {
        "across states": [task for task in tasks if task.source != task.target],
        "same state": [task for task in tasks if task.source == task.target],
    }
    return {title: group for title, group in groups.items() if group}


def group_by_operating_state(recordings: Sequence[Recording]) -> dict[str, list[Recording]]:
    groups = defaultdict(list)
    for recording in recordings:
        groups[recording.operating_state].append(recording)
    for operating_state, group in groups.items():
        location = group[0].row.location
        if not operating_state and len(groups) > 1:
            raise BadInput(f"{location}: no `state`, although other rows have one. Set it on every row or on none.")
        if HEALTHY not in list_labels(group):
            raise BadInput(
                f"{location}: state `{operating_state}` has no `{HEALTHY}` row to learn the latent shift from. Add one."
            )
    return groups


def add_white_noise(recordings: Sequence[Recording], snr_db: float) -> list[Recording]:
    """Copies of `recordings` with white noise `snr_db` below the power of each."""
    rng, gain = np.random.default_rng(0), 10 ** (-snr_db / 20)
    noisy_recordings = []
    for recording in recordings:
        noise = gain * recording.samples.std() * rng.standard_normal(len(recording.samples), "f4")
        noisy_recordings.append(replace(recording, samples=recording.samples + noise))
    return noisy_recordings


def evaluate_architecture(
    recordings: Sequence[Recording],
    architecture: Architecture,
    seed_count: int,
    work_directory: Path,
    advance_progress: ProgressCallback = lambda _: None,
    healthy_seconds: float | None = None,
    target_recordings: Sequence[Recording] | None = None,
) -> list[TransferTask]:
    """Train on each operating state that has faults, and score on every operating state, including the source.

    One model per source and seed is trained into `work_directory`, unless it already exists there.
    `target_recordings`, if given, are scored instead of `recordings`.
    """
    groups = group_by_operating_state(recordings)
    sources = {state: group for state, group in groups.items() if len(list_labels(group)) > 1}
    targets = group_by_operating_state(target_recordings or recordings)
    for source_group in sources.values():  # reject short recordings now, not after minutes of training
        for target_group in targets.values():
            split_recordings(target_group, architecture.build_card(source_group).frame)

    tasks = []
    model_fraction = 1 / len(sources) / seed_count

    def advance_training(fraction: float) -> None:
        advance_progress(_TRAINING_PROGRESS * model_fraction * fraction)

    for source, source_group in sources.items():
        directories = [work_directory / f"from-{quote(source, safe='')}-seed-{seed}" for seed in range(seed_count)]
        source_tasks = [TransferTask(source, target, directories, [], []) for target in targets]
        for seed, model_directory in enumerate(directories):
            if not (model_directory / CARD_FILE_NAME).exists():
                train_model(source_group, architecture, model_directory, seed, advance_training)
            for task in source_tasks:
                shifted, unshifted = _evaluate_model(model_directory, targets[task.target], healthy_seconds)
                task.shifted_confusions.append(shifted)
                task.unshifted_confusions.append(unshifted)
                advance_progress(_SCORING_PROGRESS * model_fraction / len(source_tasks))
        tasks += source_tasks
    return tasks


def _evaluate_model(
    model_directory: Path, recordings: Sequence[Recording], healthy_seconds: float | None
) -> tuple[Confusion, Confusion]:
    """Learn baselines from the healthy training set, and diagnose the test set by frame, with and without them."""
    card = load_model(str(model_directory)).card
    training_set, test_set = split_recordings(
        [recording for recording in recordings if recording.label in card.labels], card.frame
    )

    def build_setup(recording: Recording) -> SensorSetup:
        row = recording.row
        bearings = (parse_bearing(row.bearing),) if row.bearing else ()
        return SensorSetup(str(model_directory), bearings, rpm=row.rpm, rpm_range=row.rpm_range)

    def learn_from_references(references: list[Recording]) -> Baseline:
        first = references[0]
        if healthy_seconds:
            references = [replace(first, samples=first.samples[: round(healthy_seconds * first.rate)])]
        captures = (capture for reference in references for capture in _build_captures(reference, reference.samples))
        try:
            return learn_baseline(captures, build_setup(first))
        except BadInput as error:
            raise BadInput(f"{first.row.location}: {error}") from error

    get_baseline = build_baseline_lookup(training_set, learn_from_references)
    shifted: Confusion = Counter()
    unshifted: Confusion = Counter()
    for recording, samples in _select_segments(test_set, card.frame):
        captures, setup = list(_build_captures(recording, samples)), build_setup(recording)
        shifted[recording.label, _predict_label(captures, setup, get_baseline(recording))] += 1
        unshifted[recording.label, _predict_label(captures, setup, None)] += 1
    return shifted, unshifted


def _predict_label(captures: list[Capture], setup: SensorSetup, baseline: Baseline | None) -> str:
    """An inconclusive verdict flags nothing, so it is scored as healthy."""
    condition = diagnose_recording(captures, setup, baseline).condition
    return HEALTHY if condition == INCONCLUSIVE else condition


def _select_segments(recordings: Sequence[Recording], frame_length: int) -> Iterator[tuple[Recording, Floats]]:
    """Evenly spaced segments with 50% overlap, each one frame or the minimum capture length, whichever is longer."""
    segments_by_label: dict[str, list[tuple[Recording, Floats]]] = defaultdict(list)
    for recording in recordings:
        samples = recording.samples
        length = min(max(frame_length, round(MIN_SEGMENT_SECONDS * recording.rate)), len(samples))
        starts = compute_frame_starts(len(samples), length, length // 2)
        segments_by_label[recording.label] += [(recording, samples[start : start + length]) for start in starts]
    for segments in segments_by_label.values():
        indices = np.linspace(0, len(segments) - 1, min(len(segments), MAX_SEGMENTS_PER_LABEL)).round().astype(int)
        yield from (segments[index] for index in indices)


def _build_captures(recording: Recording, samples: Floats) -> Iterator[Capture]:
    channel = Channel("", samples, recording.rate, recording.unit, recording.row.sensitivity)
    return split_into_captures(channel, "target", "sensor", 0.0, recording.row.rpm)

"""A self-contained HTML report of an evaluation: scores, confusion matrices and latent spaces."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from itertools import cycle

import jinja2
import numpy as np

from rotorwatch.arrays import Array
from rotorwatch.models.model import Model
from rotorwatch.models.registry import load_model
from rotorwatch.training.corpus import Recording, build_baseline_lookup, list_labels, split_recordings
from rotorwatch.training.evaluation import (
    Confusion,
    TransferTask,
    compute_scores,
    group_by_operating_state,
    group_tasks,
)
from rotorwatch.training.trainer import compute_mean_latent, encode_recording

MAX_POINTS_PER_LABEL = 16
PLOT_SIZE = 400  # width and height of a scatter plot, in SVG user units
_COLORS = ("#16a34a", "#2563eb", "#ea580c", "#9333ea", "#dc2626", "#0891b2", "#ca8a04", "#db2777", "#78350f", "#64748b")

type PointsByLabel = dict[str, Array]  # one row per point


@dataclass(frozen=True)
class ConfusionMatrix:
    conditions: list[str]  # the columns: the labels, then any other predicted condition
    rows: dict[str, list[float]]  # by true label, the fraction predicted as each condition


def render_evaluation_report(
    title: str, tasks: Sequence[TransferTask], recordings: Sequence[Recording], notes: Sequence[str] = ()
) -> str:
    labels, recordings_by_state = list_labels(recordings), group_by_operating_state(recordings)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return environment.from_string(files(__package__).joinpath("report.html").read_text("utf-8")).render(
        title=title,
        notes=notes,
        task_groups=group_tasks(tasks),
        seed_count=len(tasks[0].model_directories),
        colors=dict(zip(labels, cycle(_COLORS))),
        plot_size=PLOT_SIZE,
        worst_task=min(tasks, key=lambda task: compute_scores([task])[0].mean),
        compute_scores=compute_scores,
        build_matrix=lambda confusions: _build_confusion_matrix(confusions, labels),
        project_latents=lambda task: _project_latents(
            load_model(str(task.model_directories[0])),
            recordings_by_state[task.source],
            recordings_by_state[task.target],
        ),
    )


def _build_confusion_matrix(confusions: Sequence[Confusion], labels: Sequence[str]) -> ConfusionMatrix:
    total: Confusion = sum(confusions, Counter())
    conditions = [*labels, *sorted({condition for _, condition in total} - set(labels))]
    counts = {label: [total[label, condition] for condition in conditions] for label in labels}
    rows = {label: [count / sum(row) for count in row] for label, row in counts.items() if any(row)}
    return ConfusionMatrix(conditions, rows)


def _project_latents(model: Model, source: Sequence[Recording], target: Sequence[Recording]) -> list[PointsByLabel]:
    """Plot coordinates of the source's latents, and of the target's before and after the latent shift.

    The axes are the first two principal components. Unlike t-SNE, a linear projection shows the shift as a translation.
    """
    source_training_set, _ = split_recordings(source, model.card.frame)
    target = [recording for recording in target if recording.label in model.card.labels]
    target_training_set, target_test_set = split_recordings(target, model.card.frame)
    get_baseline = build_baseline_lookup(target_training_set, lambda references: compute_mean_latent(model, references))

    def collect_latents(recordings: Sequence[Recording], apply_shift: bool = False) -> PointsByLabel:
        latents_by_label = {}
        for label in list_labels(recordings):
            latents = []
            for recording in _subsample_items([recording for recording in recordings if recording.label == label]):
                shift = apply_shift * (model.healthy_mean - get_baseline(recording))
                latents += list(encode_recording(model, recording) + shift)
            latents_by_label[label] = np.array(_subsample_items(latents))
        return latents_by_label

    point_sets = [
        collect_latents(source_training_set),
        collect_latents(target_test_set),
        collect_latents(target_test_set, apply_shift=True),
    ]
    all_latents = np.concatenate([latents for point_set in point_sets for latents in point_set.values()])
    components = np.linalg.svd(all_latents - all_latents.mean(axis=0), full_matrices=False)[2][:2].T
    projection = all_latents @ components
    minimum, span = projection.min(axis=0), np.ptp(projection, axis=0) + 1e-12
    return [
        {
            label: (PLOT_SIZE * (0.05 + 0.9 * (latents @ components - minimum) / span)).round().astype(int)
            for label, latents in point_set.items()
        }
        for point_set in point_sets
    ]


def _subsample_items[T](items: list[T]) -> list[T]:
    return items[:: math.ceil(len(items) / MAX_POINTS_PER_LABEL)]

"""Batch sampling and the optimisation loop, shared by all architectures."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from rotorwatch.arrays import Floats
from rotorwatch.models.preprocessing import apply_front_end
from rotorwatch.models.storage import Card
from rotorwatch.training.corpus import Recording

type ProgressCallback = Callable[[float], None]  # receives each increment, as a fraction of the total work
type Networks = tuple[nn.Module, nn.Module]  # the encoder (inputs to latents) and the classifier (latents to logits)

_MIN_STEP_COUNT = 20
_DEFAULT_BATCH_SIZE = 64


@dataclass(frozen=True)
class TrainingRun:
    card: Card
    recordings: Sequence[Recording]  # the training set
    rng: np.random.Generator
    device: torch.device
    advance_progress: ProgressCallback
    step_multiplier: float = 1.0

    @cached_property
    def recordings_by_label(self) -> list[list[Recording]]:
        """Indexed like `card.labels`."""
        return [[recording for recording in self.recordings if recording.label == label] for label in self.card.labels]

    def sample_frames(self, recording: Recording, frame_count: int) -> Floats:
        """Frames at random offsets in `recording`."""
        windows = np.lib.stride_tricks.sliding_window_view(recording.samples, self.card.frame)
        return windows[self.rng.integers(len(windows), size=frame_count)]

    def sample_batch(self, batch_size: int) -> tuple[Tensor, Tensor]:
        """Inputs and label indices, with every label equally likely. The front end uses the card's shaft speed."""
        groups = self.recordings_by_label
        labels = self.rng.integers(len(groups), size=batch_size)
        recordings = [groups[label][self.rng.integers(len(groups[label]))] for label in labels]
        # Polarity depends on how the sensor is mounted, not on the machine's condition.
        signs = self.rng.choice(np.float32([-1, 1]), (batch_size, 1))
        frames = np.concatenate([self.sample_frames(recording, 1) for recording in recordings])
        inputs = apply_front_end(self.card, signs * frames)
        return torch.from_numpy(inputs).to(self.device), torch.from_numpy(labels).to(self.device)

    def minimize_loss(
        self,
        compute_loss: Callable[[], Tensor],
        modules: Iterable[nn.Module],
        step_count: int,
        learning_rate: float,
        progress_fraction: float = 1.0,
    ) -> None:
        """Optimise for a fixed number of steps, so that no test score selects a checkpoint.

        `progress_fraction` is this call's fraction of the whole run.
        """
        step_count = max(_MIN_STEP_COUNT, round(step_count * self.step_multiplier))
        model = nn.ModuleList(modules).to(self.device).train()
        optimizer = torch.optim.AdamW(model.parameters(), learning_rate, weight_decay=0.05, fused=True)
        scheduler = torch.optim.lr_scheduler.OneCycleLR(
            optimizer, learning_rate, total_steps=step_count, pct_start=0.15
        )
        for _ in range(step_count):
            optimizer.zero_grad()
            compute_loss().backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            scheduler.step()
            self.advance_progress(progress_fraction / step_count)
        model.eval()

    def fit_supervised(
        self,
        encoder: nn.Module,
        classifier: nn.Module,
        step_count: int,
        learning_rate: float,
        sample_batch: Callable[[], tuple[Tensor, Tensor]] | None = None,
        label_smoothing: float = 0.05,
    ) -> Networks:
        """Train both networks end to end, on batches from `sample_batch` or by default on unaugmented frames."""

        def compute_loss() -> Tensor:
            inputs, labels = sample_batch() if sample_batch else self.sample_batch(_DEFAULT_BATCH_SIZE)
            return nn.functional.cross_entropy(classifier(encoder(inputs)), labels, label_smoothing=label_smoothing)

        self.minimize_loss(compute_loss, [encoder, classifier], step_count, learning_rate)
        return encoder, classifier


@dataclass(frozen=True)
class Architecture:
    build_card: Callable[[Sequence[Recording]], Card]  # selects the name, sample rate, frame length and front end
    fit_networks: Callable[[TrainingRun], Networks]
    thread_count: int | None = None  # for small networks, thread synchronisation costs more than it saves


def build_fixed_frame_card(arch: str, front_end: str, frame_length: int, recordings: Sequence[Recording]) -> Card:
    """The card of an architecture whose frame length does not depend on the recordings."""
    settings = {"front_end": front_end}
    return Card(arch=arch, rate=recordings[0].rate, frame=frame_length, hop=frame_length, settings=settings)

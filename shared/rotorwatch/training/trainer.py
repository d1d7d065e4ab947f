"""Training of a model from labelled recordings."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import torch
from torch import nn

from rotorwatch.arrays import Floats
from rotorwatch.errors import Fatal
from rotorwatch.models.model import Model
from rotorwatch.models.storage import Card, save_model, validate_output_directory
from rotorwatch.training import attention_ae, spectral, tst
from rotorwatch.training.corpus import Recording, build_baseline_lookup, list_labels, split_recordings
from rotorwatch.training.export import export_onnx
from rotorwatch.training.fitting import Architecture, ProgressCallback, TrainingRun

ARCHITECTURES = {"spectral": spectral.ARCHITECTURE, "attention-ae": attention_ae.ARCHITECTURE, "tst": tst.ARCHITECTURE}


def select_device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # required for deterministic cuBLAS
    torch.use_deterministic_algorithms(True, warn_only=True)
    return torch.device("cuda")


def train_model(
    recordings: Sequence[Recording],
    architecture: Architecture,
    output_directory: Path,
    seed: int = 0,
    advance_progress: ProgressCallback = lambda _: None,
    step_multiplier: float = 1.0,
) -> Card:
    """Fit on the training set and save the model. The returned card's `details` hold the accuracy on the test set."""
    validate_output_directory(output_directory)
    card = msgspec.structs.replace(architecture.build_card(recordings), labels=list_labels(recordings))
    training_set, test_set = split_recordings(recordings, card.frame)

    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    run = TrainingRun(card, training_set, rng, select_device(), advance_progress, step_multiplier)
    default_thread_count = torch.get_num_threads()
    torch.set_num_threads(architecture.thread_count or default_thread_count)
    try:
        encoder, classifier = architecture.fit_networks(run)
    finally:
        torch.set_num_threads(default_thread_count)
    example_inputs, _ = run.sample_batch(2)
    example_latents = encoder(example_inputs).detach()
    networks = {
        "encoder": export_onnx(encoder, example_inputs),
        "classifier": export_onnx(nn.Sequential(classifier, nn.Softmax(dim=1)), example_latents),
    }

    # Measure the exported networks, because they are the ones used for inference.
    model = Model(card, networks)
    healthy_mean = compute_mean_latent(model, run.recordings_by_label[0])
    if not np.isfinite(healthy_mean).all():
        raise Fatal(f"training with seed {seed} diverged, so no model was saved. Try another --seed.")
    get_baseline = build_baseline_lookup(training_set, partial(compute_mean_latent, model))
    matches_by_label: dict[str, list[bool]] = {label: [] for label in card.labels}
    for recording in test_set:
        shifted_latents = encode_recording(model, recording) + healthy_mean - get_baseline(recording)
        predictions = model.predict_probabilities(shifted_latents).argmax(axis=1)
        matches_by_label[recording.label] += [card.labels[index] == recording.label for index in predictions]
    recalls = {label: float(np.mean(matches)) for label, matches in matches_by_label.items()}
    details = {"seed": seed, "held_out_accuracy": float(np.mean(list(recalls.values()))), "held_out": recalls}
    card = msgspec.structs.replace(card, healthy_mean=tuple(healthy_mean.tolist()), details=details)
    return save_model(output_directory, card, networks["encoder"], networks["classifier"])


def encode_recording(model: Model, recording: Recording) -> Floats:
    """The latent vectors of `recording`, one row per frame."""
    return model.encode_inputs(model.preprocess_signal(recording.samples, recording.rate, recording.row.rpm))


def compute_mean_latent(model: Model, recordings: Sequence[Recording]) -> Floats:
    mean: Floats = np.concatenate([encode_recording(model, recording) for recording in recordings]).mean(axis=0)
    return mean

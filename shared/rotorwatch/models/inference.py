"""From captures to model inputs, and from those to latent vectors, in batches."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from rotorwatch.features.extraction import measure_captures
from rotorwatch.models.registry import load_model
from rotorwatch.records import GENERAL, Capture, Features, Latents, SensorSetup


def extract_features(captures: Sequence[Capture], setups: Sequence[SensorSetup]) -> list[Features]:
    """Return the features of each capture, in order. Raises BadInput for one that is too short for its model."""
    models = {name: load_model(name) for name in {setup.model for setup in setups}}
    batch = []
    for capture, setup, (measurements, values) in zip(
        captures, setups, measure_captures(captures, setups), strict=True
    ):
        model = models[setup.model]
        if model.card.arch != GENERAL:
            measurements.order_features = values
            values = model.preprocess_signal(capture.samples, capture.rate, measurements.rpm or setup.rpm)
        batch.append(Features(capture.origin, setup, model.card.space, measurements, values))
    return batch


def encode_features(batch: Sequence[Features]) -> list[Latents]:
    """Return the latents of each record, in order. Each encoder runs once, on the frames of all its records."""
    indices_by_model = defaultdict(list)
    for index, features in enumerate(batch):
        indices_by_model[features.setup.model, features.space].append(index)

    values = [features.values for features in batch]
    for (name, space), indices in indices_by_model.items():
        model = load_model(name, space)
        if model.has_encoder:
            inputs = [values[index] for index in indices]
            boundaries = np.cumsum([len(rows) for rows in inputs])[:-1]
            outputs = np.split(model.encode_inputs(np.concatenate(inputs)), boundaries)
            for index, latents in zip(indices, outputs, strict=True):
                values[index] = latents
    return [
        Latents(features.origin, features.setup, features.space, features.measurements, latents)
        for features, latents in zip(batch, values, strict=True)
    ]

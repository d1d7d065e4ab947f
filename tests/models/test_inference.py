from pathlib import Path

import numpy as np

from rotorwatch.captures import make_capture
from rotorwatch.models.inference import encode_features, extract_features
from rotorwatch.records import GENERAL, SensorSetup
from tests.labelled_recordings import SAMPLE_RATE_HZ, simulate_recording

TRAINED_MODEL = str(Path(__file__).parents[1] / "formats" / "model-1")


def test_batch_of_mixed_models_and_durations_gives_the_latents_of_single_records():
    models, durations_seconds = [TRAINED_MODEL, GENERAL, TRAINED_MODEL, TRAINED_MODEL], [0.4, 1, 60, 1]
    captures = [
        make_capture("m", "s", 0, SAMPLE_RATE_HZ, simulate_recording("healthy", seconds), "g")
        for seconds in durations_seconds
    ]
    feature_batch = extract_features(captures, [SensorSetup(model) for model in models])
    latent_batch = encode_features(feature_batch)
    assert [len(latents.values) for latents in latent_batch] == [2, 1, 176, 3]
    assert latent_batch[1].values is feature_batch[1].values  # the default model has no encoder
    for features, latents in zip(feature_batch, latent_batch, strict=True):
        np.testing.assert_allclose(latents.values, encode_features([features])[0].values, atol=1e-5)

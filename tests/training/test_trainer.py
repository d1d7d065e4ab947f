from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.signal import lfilter

from rotorwatch.captures import make_capture
from rotorwatch.diagnosis.recordings import diagnose_recording, learn_baseline
from rotorwatch.models.registry import load_model
from rotorwatch.records import SensorSetup
from rotorwatch.training.corpus import load_corpus
from rotorwatch.training.trainer import ARCHITECTURES, train_model
from tests.labelled_recordings import LABELS, SAMPLE_RATE_HZ, simulate_recording, write_manifest


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return load_corpus(write_manifest(tmp_path_factory.mktemp("recordings")))


@pytest.fixture(scope="module", params=list(ARCHITECTURES))
def trained_model(request, corpus, tmp_path_factory):
    """The directory of a briefly trained model, and the torch networks that it was exported from."""
    architecture, model_directory, networks = ARCHITECTURES[request.param], tmp_path_factory.mktemp("model"), []

    def fit_networks(run):
        networks.extend(architecture.fit_networks(run))
        return networks

    train_model(
        corpus,
        replace(architecture, fit_networks=fit_networks),
        model_directory,
        step_multiplier={"spectral": 0.3, "tst": 0.06}.get(request.param, 0.15),
    )
    return str(model_directory), *networks


@pytest.mark.parametrize("batch_size", [1, 7])
def test_exported_networks_match_torch_outputs(trained_model, batch_size):
    model_directory, encoder, classifier = trained_model
    model = load_model(model_directory)
    inputs = model.preprocess_signal(simulate_recording("inner_race", seed=1), SAMPLE_RATE_HZ)[:batch_size]
    with torch.no_grad():
        latents = encoder(torch.from_numpy(inputs))
        probabilities = classifier(latents).softmax(dim=1)
    np.testing.assert_allclose(model.encode_inputs(inputs), latents.numpy(), atol=1e-4)
    np.testing.assert_allclose(model.predict_probabilities(latents.numpy()), probabilities.numpy(), atol=1e-5)


def test_trained_model_classifies_unseen_recordings(trained_model):
    setup = SensorSetup(trained_model[0], rpm=1800)

    def build_captures(label, seed):
        return [make_capture("m", "s", 0, SAMPLE_RATE_HZ, simulate_recording(label, 2, seed=seed), "g")]

    baseline = learn_baseline(build_captures("healthy", 1), setup)
    assert [diagnose_recording(build_captures(label, 2), setup, baseline).condition for label in LABELS] == list(LABELS)


@pytest.mark.parametrize("trained_model", ["spectral"], indirect=True)
def test_transfer_path_change_translates_spectral_latents_equally_for_all_labels(trained_model):
    model = load_model(trained_model[0])

    def compute_translation(label):
        samples = simulate_recording(label, seed=3)
        filtered = lfilter([1, 0.7], [1, -0.9, 0.8], samples)
        return (
            model.encode_inputs(model.preprocess_signal(filtered, SAMPLE_RATE_HZ))
            - model.encode_inputs(model.preprocess_signal(samples, SAMPLE_RATE_HZ))
        ).mean(axis=0)

    healthy, faulty = compute_translation("healthy"), compute_translation("outer_race")
    assert np.linalg.norm(faulty - healthy) < 0.25 * np.linalg.norm(healthy)


def test_training_is_deterministic_for_a_seed(corpus, tmp_path):
    hashes = [
        train_model(corpus, ARCHITECTURES["spectral"], tmp_path, seed, step_multiplier=0).hash for seed in (1, 1, 2)
    ]
    assert hashes[0] == hashes[1] != hashes[2]

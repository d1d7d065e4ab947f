import numpy as np

from rotorwatch.models.registry import load_model
from rotorwatch.records import GENERAL
from rotorwatch.training.general import build_examples, build_model


def test_same_seed_gives_identical_examples():
    assert all(map(np.array_equal, build_examples(3, seed=5), build_examples(3, seed=5), strict=True))


def test_retrained_classifier_keeps_the_latent_space_and_labels(tmp_path):
    retrained_card = build_model(tmp_path, machine_count=3, seed=5, step_count=20)
    packaged_card = load_model(GENERAL).card
    assert retrained_card.hash != packaged_card.hash
    assert (retrained_card.space, retrained_card.labels) == (packaged_card.space, packaged_card.labels)


def test_packaged_classifier_is_accurate_on_the_current_features():
    feature_rows, label_indices = build_examples(12, seed=5)
    predicted_indices = load_model(GENERAL).predict_probabilities(feature_rows).argmax(axis=1)
    assert np.mean(predicted_indices == label_indices) > 0.8

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from rotorwatch.errors import BadInput
from rotorwatch.training.corpus import load_corpus
from rotorwatch.training.evaluation import (
    TransferTask,
    add_white_noise,
    compute_balanced_accuracy,
    compute_scores,
    evaluate_architecture,
)
from rotorwatch.training.trainer import ARCHITECTURES
from tests.labelled_recordings import write_manifest

SPECTRAL = ARCHITECTURES["spectral"]


def test_balanced_accuracy_weights_labels_equally_and_counts_unknown_as_error():
    assert compute_balanced_accuracy(Counter({("healthy", "healthy"): 98, ("a", "a"): 1, ("a", "unknown"): 1})) == 0.75


def test_standard_deviation_is_over_seeds_not_tasks():
    correct, incorrect = Counter({("a", "a"): 1}), Counter({("a", "b"): 1})
    tasks = [
        TransferTask("x", "y", [], [correct, correct], [correct, incorrect]),
        TransferTask("y", "x", [], [incorrect, incorrect], [correct, incorrect]),
    ]
    assert [str(score) for score in compute_scores(tasks)] == ["50.0 ± 0.0", "50.0 ± 50.0"]


def test_white_noise_is_added_at_the_requested_snr(tmp_path):
    corpus = load_corpus(write_manifest(tmp_path))
    for clean, noisy in zip(corpus, add_white_noise(corpus, 6), strict=True):
        assert np.std(noisy.samples - clean.samples) == pytest.approx(0.501 * clean.samples.std(), rel=0.02)


def test_operating_state_without_healthy_recording_is_rejected_with_its_manifest_line(tmp_path):
    corpus = load_corpus(write_manifest(tmp_path, (1800, 1700)))
    with pytest.raises(BadInput, match="line 6: state `1700rpm` has no `healthy` row"):
        evaluate_architecture(corpus[:3] + corpus[4:], SPECTRAL, 1, tmp_path)


def test_score_uses_only_the_test_segment_of_target_fault_recordings(tmp_path):
    corpus = load_corpus(write_manifest(tmp_path, (1800, 1700)))
    healthy, inner_race, outer_race = corpus[3:]
    split_index = int(0.7 * len(inner_race.samples))

    def measure_accuracy(samples):
        target = [healthy, replace(inner_race, samples=samples), outer_race]
        (task,) = evaluate_architecture(corpus[:3], SPECTRAL, 1, tmp_path, target_recordings=target)
        return compute_scores([task])[0].mean

    assert measure_accuracy(np.r_[outer_race.samples[:split_index], inner_race.samples[split_index:]]) == 1
    assert measure_accuracy(np.r_[inner_race.samples[:split_index], outer_race.samples[split_index:]]) == pytest.approx(
        2 / 3
    )


def test_spectral_model_transfers_from_no_load_to_other_cwru_loads(data, tmp_path):
    corpus = load_corpus(data / "cwru" / "ten_classes.csv")
    no_load = [recording for recording in corpus if recording.operating_state == "0hp"]
    tasks = evaluate_architecture(no_load, SPECTRAL, 1, tmp_path, target_recordings=corpus)
    assert len(tasks) == 4
    assert min(compute_scores([task])[0].mean for task in tasks) >= 0.99

from pathlib import Path

import numpy as np
import pytest

from rotorwatch.errors import BadInput
from rotorwatch.io import ManifestRow
from rotorwatch.training.corpus import Recording, build_baseline_lookup, load_corpus, split_recordings
from tests.labelled_recordings import SAMPLE_RATE_HZ, simulate_recording, write_manifest


def build_recording(samples, label="healthy", **columns):
    return Recording(ManifestRow(Path("a.npy"), line=7, **columns), label, np.float32(samples), SAMPLE_RATE_HZ)


def test_training_and_test_segments_are_disjoint():
    (training_segment,), (test_segment,) = split_recordings([build_recording(np.arange(1000))], frame_length=300)
    assert training_segment.samples.tolist() == list(range(700))
    assert test_segment.samples.tolist() == list(range(700, 1000))


def test_short_recordings_are_assigned_whole_in_manifest_order():
    recordings = [build_recording(np.ones(400)) for _ in range(10)]
    assert split_recordings(recordings, frame_length=300) == (recordings[:7], recordings[7:])


@pytest.mark.parametrize(
    ("sample_count", "expected_message"), [(299, "less than the model's frame"), (900, "no test data")]
)
def test_too_short_recording_is_rejected_with_its_manifest_line(sample_count, expected_message):
    with pytest.raises(BadInput, match=f"line 7: recording too short: a.npy .*{expected_message}"):
        split_recordings([build_recording(np.ones(sample_count))], frame_length=300)


def test_baseline_lookup_falls_back_from_sensor_to_operating_state_to_all():
    healthy = [build_recording([0], state=state, machine=machine) for state, machine in ("a1", "a2", "b1")]
    get_references = build_baseline_lookup(healthy, list)
    assert get_references(build_recording([0], "worn", state="a", machine="2")) == [healthy[1]]
    assert get_references(build_recording([0], "worn", state="a", machine="3")) == healthy[:2]
    assert get_references(build_recording([0], "worn", state="c")) == healthy


def test_recordings_are_resampled_to_the_lowest_sample_rate(tmp_path):
    manifest = write_manifest(tmp_path)
    np.save(tmp_path / "healthy-1800.npy", simulate_recording("healthy", rate=4 * SAMPLE_RATE_HZ))
    manifest.write_text(
        manifest.read_text().replace(f"healthy-1800.npy,{SAMPLE_RATE_HZ}", f"healthy-1800.npy,{4 * SAMPLE_RATE_HZ}")
    )
    assert {(recording.rate, len(recording.samples)) for recording in load_corpus(manifest)} == {
        (SAMPLE_RATE_HZ, 3 * SAMPLE_RATE_HZ)
    }


@pytest.mark.parametrize(
    ("manifest_labels", "expected_message"),
    [
        (("normal", "a", "b"), r"no row is labelled `healthy` \(labels: a, b, normal\)"),
        (("healthy", "Healthy", "healthy"), "every row is `healthy`"),
        (("healthy", "", "b"), "line 3: no `label`"),
        (("healthy", "a", "unknown"), "line 4: the label `unknown`"),
    ],
)
def test_invalid_labels_are_rejected(tmp_path, manifest_labels, expected_message):
    with pytest.raises(BadInput, match=expected_message):
        load_corpus(write_manifest(tmp_path, manifest_labels=manifest_labels))


@pytest.mark.parametrize(
    ("samples", "expected_message"),
    [(None, "No such file"), (np.ones(9000), "constant"), (np.r_[np.ones(9000), np.nan, 2], "NaN")],
)
def test_invalid_file_is_rejected_with_its_manifest_line(tmp_path, samples, expected_message):
    manifest = write_manifest(tmp_path)
    (tmp_path / "inner_race-1800.npy").unlink()
    if samples is not None:
        np.save(tmp_path / "inner_race-1800.npy", samples)
    with pytest.raises(BadInput, match=f"line 3: .*{expected_message}"):
        load_corpus(manifest)

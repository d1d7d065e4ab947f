import json
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from rotorwatch.errors import BadInput
from rotorwatch.models.registry import load_model
from rotorwatch.models.storage import Card, read_model, save_model

FORMAT_1_MODEL = Path(__file__).parents[1] / "formats" / "model-1"
EXAMPLE_CARD = Card(arch="test", rate=12000, frame=4096, hop=4096, labels=("healthy", "worn"), healthy_mean=(0.5,))


def update_card(directory, **fields):
    path = directory / "card.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def test_format_1_model_reproduces_its_stored_latents():
    model = load_model(str(FORMAT_1_MODEL))
    probe = np.load(FORMAT_1_MODEL.with_name("model-1-probe.npz"))
    latents = model.encode_inputs(model.preprocess_signal(probe["samples"], 12000, 1800))
    assert model.card.format == 1
    np.testing.assert_allclose(latents, probe["latents"], atol=2e-3)
    assert model.card.labels[model.predict_probabilities(latents).argmax()] == "outer_race"


def test_space_hash_depends_on_encoder_and_settings_but_not_classifier(tmp_path):
    original = save_model(tmp_path, EXAMPLE_CARD, b"encoder", b"one")
    relabelled = save_model(
        tmp_path, replace(EXAMPLE_CARD, labels=("healthy",), healthy_mean=(1.0,)), b"encoder", b"two"
    )
    assert relabelled.space == original.space and relabelled.hash != original.hash
    assert save_model(tmp_path, EXAMPLE_CARD, b"other", b"one").space != original.space
    assert (
        save_model(tmp_path, replace(EXAMPLE_CARD, settings={"bands": 3}), b"encoder", b"one").space != original.space
    )


def test_newer_format_is_rejected_by_version_even_if_its_fields_differ(tmp_path):
    save_model(tmp_path, EXAMPLE_CARD)
    update_card(tmp_path, format=2, labels={"now": "a table"})
    with pytest.raises(BadInput, match="model format 2 is newer"):
        read_model(tmp_path)


@pytest.mark.parametrize(
    ("corrupt_model", "expected_message"),
    [
        (lambda directory: update_card(directory, labels=["worn", "healthy"]), "content hash"),
        (lambda directory: (directory / "encoder.onnx").write_bytes(b"enc"), "content hash"),
        (lambda directory: (directory / "classifier.onnx").unlink(), "content hash"),
        (lambda directory: (directory / "card.json").write_text("{"), "corrupt"),
        (lambda directory: (directory / "card.json").unlink(), "not a model directory"),
    ],
)
def test_corrupt_model_directory_is_rejected_with_the_cause(tmp_path, corrupt_model, expected_message):
    save_model(tmp_path, EXAMPLE_CARD, b"encoder", b"classifier")
    corrupt_model(tmp_path)
    with pytest.raises(BadInput, match=expected_message):
        read_model(tmp_path)


def test_card_with_crlf_line_endings_is_readable(tmp_path):
    card = save_model(tmp_path, EXAMPLE_CARD)
    path = tmp_path / "card.json"
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert read_model(tmp_path)[0] == card


def test_every_replaced_model_is_archived(tmp_path):
    cards = [save_model(tmp_path, EXAMPLE_CARD, encoder) for encoder in (b"one", b"two", None)]
    assert read_model(tmp_path) == (cards[2], {})
    assert read_model(tmp_path / "previous" / cards[0].hash) == (cards[0], {"encoder": b"one"})
    assert read_model(tmp_path / "previous" / cards[1].hash) == (cards[1], {"encoder": b"two"})


def test_directory_with_unrelated_files_is_not_overwritten(tmp_path):
    (tmp_path / "encoder.onnx").write_text("unrelated content")
    with pytest.raises(BadInput, match="not a model directory"):
        save_model(tmp_path, EXAMPLE_CARD, b"encoder")
    assert (tmp_path / "encoder.onnx").read_text() == "unrelated content"

import pytest

from rotorwatch.errors import BadInput
from rotorwatch.models import registry
from rotorwatch.models.registry import load_model
from rotorwatch.models.storage import Card, save_model


def test_overwritten_directory_is_reloaded_and_its_previous_latent_space_stays_available(tmp_path, monkeypatch):
    model_directory = str(tmp_path)
    monkeypatch.setattr(registry, "RECHECK_SECONDS", 3600)
    first_card = save_model(tmp_path, Card(arch="first"))
    assert load_model(model_directory).card == first_card
    second_card = save_model(tmp_path, Card(arch="second"))
    assert load_model(model_directory).card == first_card  # cached until RECHECK_SECONDS have passed
    assert load_model(model_directory, second_card.space).card == second_card  # an unknown space forces a reload
    assert load_model(model_directory, first_card.space).card == first_card

    third_card = save_model(tmp_path, Card(arch="third"))
    monkeypatch.setattr(registry, "RECHECK_SECONDS", 0)
    assert load_model(model_directory).card == third_card
    with pytest.raises(BadInput, match="no longer holds"):
        load_model(model_directory, "0123")


def test_truncated_card_leaves_the_loaded_model_in_use(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "RECHECK_SECONDS", 0)
    card = save_model(tmp_path, Card(arch="first"))
    load_model(str(tmp_path))
    (tmp_path / "card.json").write_text('{"form')
    assert load_model(str(tmp_path)).card == card

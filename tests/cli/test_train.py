import json

import pytest
from click.testing import CliRunner

from rotorwatch.models.storage import read_model
from rotorwatch_services.cli import main, train
from tests.labelled_recordings import write_manifest

MARKUP_LABEL = "<b>[/red]"


def invoke_cli(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def test_train_reports_progress_and_accuracy_and_rejected_run_keeps_existing_model(tmp_path):
    manifest, output_directory = write_manifest(tmp_path), tmp_path / "model"
    result = invoke_cli("train", manifest, "--out", output_directory)
    assert result.exit_code == 0, result.output
    assert "100%" in result.stderr
    assert "Held-out accuracy: 100.0%" in result.stdout
    saved_model = read_model(output_directory)

    result = invoke_cli("train", write_manifest(tmp_path, seconds=0.05), "--out", output_directory)
    assert result.exit_code == 1
    assert "line 2: recording too short" in result.stderr
    assert read_model(output_directory) == saved_model


def test_evaluate_prints_every_pair_and_writes_a_self_contained_report(tmp_path):
    manifest = write_manifest(tmp_path, (1800, 1700), manifest_labels=("healthy", MARKUP_LABEL, "outer_race"))
    result = invoke_cli("evaluate", manifest, "--seeds", 1, "--json", "--report", tmp_path / "report.html")
    assert result.exit_code == 0, result.output
    records = [json.loads(line) for line in result.stdout.splitlines()]
    assert {(record["source"], record["target"]): record["accuracy"] for record in records} == {
        (source, target): 1.0 for source in ("1800rpm", "1700rpm") for target in ("1800rpm", "1700rpm")
    }
    html = (tmp_path / "report.html").read_text()
    assert html.count("<svg") == html.count('class="matrix"') == 8
    assert "&lt;b&gt;[/red]" in html and MARKUP_LABEL not in html
    assert "http" not in html and "nan" not in html


@pytest.mark.parametrize("arguments", [("train", "m.csv", "--out", "model"), ("evaluate", "m.csv")])
def test_missing_torch_is_reported_with_the_install_command(arguments, monkeypatch):
    monkeypatch.setattr(train, "find_spec", lambda name: None)
    result = invoke_cli(*arguments)
    assert result.exit_code == 1
    assert 'pip install ".[train]"' in result.stderr

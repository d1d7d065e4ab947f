import io
import threading
from collections import Counter
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.io import savemat

from rotorwatch.io import load_channel, read_manifest
from rotorwatch.io.datasets import write_cwru_manifests
from rotorwatch.training.corpus import load_corpus, split_recordings
from rotorwatch.training.trainer import ARCHITECTURES
from rotorwatch_services.cli import dataset, main

RNG = np.random.default_rng(0)


def run_dataset_command(*arguments):
    return CliRunner().invoke(main, ["dataset", *map(str, arguments)])


@pytest.fixture
def mirror(monkeypatch):
    """A fake CWRU site. `failures` lists, by path, the failures to inject into the next requests."""
    monkeypatch.setattr(dataset, "BACKOFF_STEP_SECONDS", 0)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    site = SimpleNamespace(request_counts=Counter(), failures={})

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            site.request_counts[self.path] += 1
            failure = (site.failures.get(self.path) or [None]).pop(0)
            file = io.BytesIO()
            savemat(file, {f"X{int(self.path[1:-4]):03}_DE_time": RNG.normal(size=(500, 1))})
            body = b"<html>Try later</html>" if failure == "error_page" else file.getvalue()
            self.send_response(404 if failure == "not_found" else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:1000] if failure == "truncated" else body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        site.url = f"http://127.0.0.1:{server.server_port}"
        yield site
        server.shutdown()


def test_cwru_download_retries_transient_failures_and_resumes_after_404(mirror, tmp_path):
    mirror.failures = {"/105.mat": ["truncated", "error_page"], "/130.mat": ["not_found"]}
    result = run_dataset_command("cwru", tmp_path, "--url", mirror.url)
    assert result.exit_code == 1
    assert "130.mat: HTTP Error 404" in result.stderr
    assert {path.suffix for path in tmp_path.iterdir()} == {".mat"}

    assert run_dataset_command("cwru", tmp_path, "--url", mirror.url).exit_code == 0
    assert len(mirror.request_counts) == 64
    assert {path: count for path, count in mirror.request_counts.items() if count > 1} == {"/105.mat": 3, "/130.mat": 2}
    assert [len(load_channel(row).samples) for row in read_manifest(tmp_path / "ten_classes.csv")] == [500] * 40


def test_cwru_manifests_match_those_of_the_real_files(data, tmp_path):
    def read_rows(manifest):
        return {replace(row, path=row.path.name, line=0, manifest="") for row in read_manifest(manifest)}

    for manifest in write_cwru_manifests(tmp_path):
        assert read_rows(manifest) == read_rows(data / "cwru" / manifest.name)


def test_xjtu_run_is_labelled_healthy_at_start_and_faulty_at_end(tmp_path):
    run_directory = tmp_path / "XJTU-SY_Bearing_Datasets" / "37.5Hz11kN" / "Bearing2_3"
    run_directory.mkdir(parents=True)
    signals = RNG.normal(size=(32768, 2))
    header = "Horizontal_vibration_signals,Vertical_vibration_signals"
    np.savetxt(run_directory / "1.csv", signals, "%.6f", ",", header=header, comments="")
    for number in range(2, 43):
        (run_directory / f"{number}.csv").hardlink_to(run_directory / "1.csv")

    assert run_dataset_command("xjtu-sy", tmp_path).exit_code == 0
    corpus = load_corpus(tmp_path / "manifest.csv")
    labels = {recording.row.path.stem: recording.label for recording in corpus}
    assert labels == {"1": "healthy", "2": "healthy", "41": "cage", "42": "cage"}
    assert {(recording.rate, recording.row.rpm, recording.row.bearing) for recording in corpus} == {
        (25600, 2250, "UER204")
    }
    np.testing.assert_allclose(corpus[0].samples, signals[:, 0], atol=1e-5)


def test_uconn_columns_become_captures_that_fit_a_frame(tmp_path):
    matrix = RNG.normal(size=(3600, 936))
    savemat(tmp_path / "DataForClassification_TimeDomain.mat", {"AccTimeDomain": matrix})
    assert run_dataset_command("uconn", tmp_path).exit_code == 0
    corpus = load_corpus(tmp_path / "manifest.csv")
    assert [corpus[index].label for index in (103, 104, 935)] == ["healthy", "missing_tooth", "chip_1"]
    np.testing.assert_allclose(corpus[104].samples, matrix[:, 104], atol=1e-6)
    for name in ("spectral", "tst"):
        assert [len(subset) for subset in split_recordings(corpus, ARCHITECTURES[name].build_card(corpus).frame)] == [
            648,
            288,
        ]


@pytest.mark.parametrize(("name", "expected_file"), [("xjtu-sy", "Bearing1_1/1.csv"), ("uconn", "TimeDomain.mat")])
def test_empty_directory_fails_with_expected_file_name(tmp_path, name, expected_file):
    result = run_dataset_command(name, tmp_path)
    assert result.exit_code == 1
    assert expected_file in result.stderr

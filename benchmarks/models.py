"""Accuracy of the trainable models and two reference models on the public recordings, as in `rotorwatch evaluate`.

python benchmarks/models.py DATA [--only NAME]... [--heavy-seeds N] [--work DIR] [--tasks]
"""

import argparse
import os
import tempfile
import time
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn
from wdcnn import FRAME_LENGTH, WDCNN

from rotorwatch.training import attention_ae
from rotorwatch.training.corpus import load_corpus
from rotorwatch.training.evaluation import (
    TransferTask,
    add_white_noise,
    compute_scores,
    evaluate_architecture,
    group_by_operating_state,
    group_tasks,
)
from rotorwatch.training.fitting import Architecture, Networks, TrainingRun, build_fixed_frame_card
from rotorwatch.training.trainer import ARCHITECTURES, train_model

MANIFESTS = {
    "cwru": "cwru/ten_classes.csv",
    "hit": "hit/manifest.csv",
    "uestc": "uestc/manifest.csv",
    "gearbox": "gearbox/manifest.csv",
}
WINDOW_LENGTH = 64
BIN_COUNT = WINDOW_LENGTH // 2 + 1


class LogSpectrum(nn.Module):
    """The log of Welch's power spectrum of a frame, with a Hann window and 50% overlap."""

    def __init__(self) -> None:
        super().__init__()
        dft_basis = torch.fft.rfft(torch.diag(torch.hann_window(WINDOW_LENGTH)))
        self.register_buffer("kernels", torch.cat([dft_basis.real, dft_basis.imag], dim=1).T[:, None].contiguous())

    def forward(self, frames: Tensor) -> Tensor:
        power = nn.functional.conv1d(frames[:, None], self.kernels, stride=WINDOW_LENGTH // 2).square().mean(dim=2)
        return (power[:, :BIN_COUNT] + power[:, BIN_COUNT:] + 1e-6).log()


def fit_linear(run: TrainingRun) -> Networks:
    classifier = nn.Sequential(nn.BatchNorm1d(BIN_COUNT, affine=False), nn.Linear(BIN_COUNT, len(run.card.labels)))
    return run.fit_supervised(LogSpectrum(), classifier, step_count=200, learning_rate=3e-2)


def fit_wdcnn(run: TrainingRun) -> Networks:
    network = WDCNN(len(run.card.labels))
    return run.fit_supervised(network.encoder, network.classifier, step_count=400, learning_rate=3e-3)


MODELS = {
    **ARCHITECTURES,
    "no-attention": Architecture(
        attention_ae.ARCHITECTURE.build_card, partial(attention_ae.fit_networks, use_attention=False)
    ),
    "wdcnn": Architecture(partial(build_fixed_frame_card, "wdcnn", "waveform", FRAME_LENGTH), fit_wdcnn),
    "linear": Architecture(partial(build_fixed_frame_card, "linear", "waveform", 4096), fit_linear),
}
ACCURACY_GOALS = {
    ("spectral", "cwru"): "mean 99.8, worst 99",
    ("spectral", "hit"): "mean 96",
    ("spectral", "uestc"): "mean 99",
    ("spectral", "gearbox"): "mean 99",
    ("attention-ae", "cwru"): "paper: 83.63",
    ("attention-ae", "cwru, from 0hp"): "paper: 85.51",
    ("no-attention", "cwru"): "paper: 63.62",
    ("tst", "cwru, same state"): "paper: 98.63",
}


def print_results(model_name: str, test_name: str, tasks: list[TransferTask], list_tasks: bool = False) -> None:
    task_scores = [compute_scores([task]) for task in tasks]
    worst_accuracy = min(shifted.mean for shifted, _ in task_scores)
    degraded_count = sum(shifted.mean < unshifted.mean - 1e-9 for shifted, unshifted in task_scores)
    cells = [
        model_name,
        test_name,
        len(tasks[0].model_directories),
        *compute_scores(tasks),
        f"{100 * worst_accuracy:.1f}",
        f"{degraded_count} of {len(tasks)}",
        ACCURACY_GOALS.get((model_name, test_name), ""),
    ]
    print("|", " | ".join(map(str, cells)), "|", flush=True)
    if list_tasks:
        for task, (shifted, unshifted) in zip(tasks, task_scores, strict=True):
            print(f"| | {task.source} → {task.target} | | {shifted} | {unshifted} | | | |")


def measure_accuracy(
    model_name: str, data_directory: Path, work_directory: Path, seed_count: int, list_tasks: bool
) -> None:
    for dataset in MANIFESTS if model_name in ("spectral", "linear") else ["cwru"]:
        corpus = load_corpus(data_directory / MANIFESTS[dataset])
        run_evaluation = partial(
            evaluate_architecture,
            architecture=MODELS[model_name],
            seed_count=seed_count,
            work_directory=work_directory / model_name / dataset,
        )
        cross_state_tasks, same_state_tasks = group_tasks(run_evaluation(corpus)).values()
        print_results(model_name, dataset, cross_state_tasks, list_tasks)
        if model_name == "attention-ae":
            no_load_tasks = [task for task in cross_state_tasks if task.source == "0hp"]
            print_results(model_name, f"{dataset}, from 0hp", no_load_tasks)
        if model_name == "tst":
            print_results(model_name, f"{dataset}, same state", same_state_tasks, list_tasks)
        if model_name == "spectral" and dataset == "cwru":
            noisy_corpus, noisy_directory = add_white_noise(corpus, 0), work_directory / model_name / "noisy"
            for test_name, tasks in {
                "1 s of healthy signal": run_evaluation(corpus, healthy_seconds=1),
                "0 dB noise throughout": run_evaluation(noisy_corpus, work_directory=noisy_directory),
                "0 dB noise in the target only": run_evaluation(corpus, target_recordings=noisy_corpus),
            }.items():
                print_results(model_name, f"{dataset}, {test_name}", group_tasks(tasks)["across states"])


def measure_training_time(data_directory: Path) -> None:
    for dataset, manifest in MANIFESTS.items():
        recordings = next(iter(group_by_operating_state(load_corpus(data_directory / manifest)).values()))
        with tempfile.TemporaryDirectory() as model_directory:
            start_time = time.process_time()
            train_model(recordings, MODELS["spectral"], Path(model_directory))
            cpu_seconds = time.process_time() - start_time
            print(f"spectral trains on one operating state of {dataset} in {cpu_seconds:.1f} s of CPU time")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    default_data = os.environ.get("ROTORWATCH_TEST_DATA")
    parser.add_argument(
        "data", type=Path, nargs="?" if default_data else None, default=default_data, help="public data set directory"
    )
    parser.add_argument("--only", action="append", choices=MODELS, help="measure only these models")
    parser.add_argument("--heavy-seeds", type=int, default=2, help="seeds for every model except spectral, which has 5")
    parser.add_argument("--work", type=Path, help="directory in which trained models are cached between runs")
    parser.add_argument("--tasks", action="store_true", help="add a row for every pair of source and target")
    arguments = parser.parse_args()

    print("| Model | Test | Seeds | With latent shift | Without | Worst pair | Pairs degraded by the shift | Goal |")
    print("|---|---|---|---|---|---|---|---|")
    model_names = arguments.only or list(MODELS)
    with tempfile.TemporaryDirectory() as temporary_directory:
        work_directory = arguments.work or Path(temporary_directory)
        for model_name in model_names:
            seed_count = 5 if model_name == "spectral" else arguments.heavy_seeds
            measure_accuracy(model_name, arguments.data, work_directory, seed_count, arguments.tasks)
    if "spectral" in model_names:
        measure_training_time(arguments.data)


if __name__ == "__main__":
    main()

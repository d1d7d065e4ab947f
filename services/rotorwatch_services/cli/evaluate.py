"""`rotorwatch evaluate`."""

import json
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rotorwatch.errors import BadInput
from rotorwatch_services.cli import options
from rotorwatch_services.cli.train import arch_option, manifest_argument, require_torch, show_progress_bar

if TYPE_CHECKING:
    from rotorwatch.training.evaluation import TransferTask


@click.command()
@manifest_argument
@arch_option
@click.option(
    "--seeds",
    "seed_count",
    type=click.IntRange(1),
    help="Models to train per source state.  [default: 5 for spectral, else 1]",
)
@click.option(
    "--snr", "snr_db", type=click.FloatRange(-60, 200), help="Add white noise to every recording at this SNR, in dB."
)
@click.option(
    "--healthy-seconds", type=click.FloatRange(0.1), help="Limit the signal that each target baseline is learned from."
)
@click.option(
    "--report", "report_path", type=click.Path(dir_okay=False, path_type=Path), help="Also write an HTML report."
)
@options.as_json
def command(
    manifest: Path,
    arch: str,
    seed_count: int | None,
    snr_db: float | None,
    healthy_seconds: float | None,
    report_path: Path | None,
    as_json: bool,
) -> None:
    """Train on each operating `state` in MANIFEST, and score on every state, with and without the latent shift.

    The target state's baseline is learned from healthy signal only. The score is the balanced accuracy of the
    condition that `diagnose` reports for one frame, so `unknown` counts as an error.
    """
    require_torch()
    from rotorwatch.training.corpus import load_corpus

    if report_path and not report_path.parent.is_dir():
        raise BadInput(f"--report {report_path}: directory {report_path.parent} does not exist. Create it first")
    recordings = load_corpus(manifest)

    from rotorwatch.training.evaluation import add_white_noise, evaluate_architecture
    from rotorwatch.training.report import render_evaluation_report
    from rotorwatch.training.trainer import ARCHITECTURES

    if snr_db is not None:
        recordings = add_white_noise(recordings, snr_db)
    seed_count = seed_count or (5 if arch == "spectral" else 1)
    with tempfile.TemporaryDirectory() as work_directory:
        with show_progress_bar(f"Evaluating {arch}") as advance_progress:
            tasks = evaluate_architecture(
                recordings, ARCHITECTURES[arch], seed_count, Path(work_directory), advance_progress, healthy_seconds
            )
        (_print_json if as_json else _print_table)(arch, tasks)
        if report_path:
            notes = [f"white noise at an SNR of {snr_db:g} dB"] if snr_db is not None else []
            notes += [f"{healthy_seconds:g} s of healthy signal from each target"] if healthy_seconds else []
            html = render_evaluation_report(f"{arch} on {manifest.name}", tasks, recordings, notes)
            report_path.write_text(html, encoding="utf-8")
            click.echo(f"Wrote {report_path}", err=True)


def _print_json(arch: str, tasks: list[TransferTask]) -> None:
    from rotorwatch.training.evaluation import compute_scores

    for task in tasks:
        shifted, unshifted = compute_scores([task])
        record = {
            "arch": arch,
            "source": task.source,
            "target": task.target,
            "seeds": len(task.model_directories),
            "accuracy": shifted.mean,
            "spread": shifted.standard_deviation,
            "accuracy_without_shift": unshifted.mean,
            "spread_without_shift": unshifted.standard_deviation,
        }
        click.echo(json.dumps(record))


def _print_table(arch: str, tasks: list[TransferTask]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    from rotorwatch.training.evaluation import compute_scores, group_tasks

    score_columns = [Column(title, justify="right") for title in ("With latent shift", "Without")]
    caption = f"Balanced accuracy in %. Seeds: {len(tasks[0].model_directories)}"
    table = Table("Source", "Target", *score_columns, title=arch, caption=caption)
    for title, group in group_tasks(tasks).items():
        for task in group:
            table.add_row(task.source, task.target, *map(str, compute_scores([task])))
        table.add_row("Mean", title, *map(str, compute_scores(group)), style="bold", end_section=True)
    Console(markup=False, emoji=False).print(table)

"""`rotorwatch train`, and the options and helpers that it shares with `evaluate`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import click

manifest_argument = click.argument("manifest", type=click.Path(dir_okay=False, path_type=Path))
arch_option = click.option(
    "--arch",
    type=click.Choice(["spectral", "attention-ae", "tst"]),
    default="spectral",
    show_default=True,
    help="Model architecture.",
)


def require_torch() -> None:
    if not all(find_spec(name) for name in ("torch", "onnx", "onnxscript")):
        raise click.ClickException(
            'training requires torch, from the `train` extra. In a clone of Rotorwatch, run: pip install ".[train]"'
        )


@contextmanager
def show_progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances the bar by a fraction. If stderr is not a terminal, print a line every 10%."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task_id = progress.add_task(title, total=1)

        def advance_progress(fraction: float) -> None:
            completed = progress.tasks[0].completed + 1e-6  # absorbs rounding errors, so that the sum reaches 100%
            progress.advance(task_id, fraction)
            if not console.is_terminal and (tenths := int(10 * (completed + fraction))) > int(10 * completed):
                click.echo(f"{title}: {10 * tenths}%", err=True)

        yield advance_progress


@click.command()
@manifest_argument
@click.option(
    "--out", "output_directory", type=click.Path(path_type=Path), required=True, help="Model directory to write."
)
@arch_option
@click.option(
    "--seed", type=click.IntRange(0, 2**32), default=0, show_default=True, help="Random seed; training is reproducible."
)
def command(manifest: Path, output_directory: Path, arch: str, seed: int) -> None:
    """Train a model on the labelled recordings listed in MANIFEST.

    The last 30% of each recording is held out to measure accuracy. An existing model in the --out directory is
    archived in its `previous` subdirectory.
    """
    require_torch()
    from rotorwatch.models.storage import ARCHIVE_DIRECTORY_NAME, CARD_FILE_NAME, validate_output_directory
    from rotorwatch.training.corpus import load_corpus

    validate_output_directory(output_directory)
    recordings = load_corpus(manifest)
    has_existing_model = (output_directory / CARD_FILE_NAME).exists()

    from rotorwatch.training.trainer import ARCHITECTURES, select_device, train_model

    with show_progress_bar(f"Training {arch} on {select_device()}") as advance_progress:
        card = train_model(recordings, ARCHITECTURES[arch], output_directory, seed, advance_progress)

    click.echo(f"Held-out accuracy: {card.details['held_out_accuracy']:.1%}, balanced over {len(card.labels)} labels")
    for label, recall in card.details["held_out"].items():
        click.echo(f"  {recall:7.1%}  {label}")
    assert card.rate
    click.echo(
        f"Saved {output_directory} ({card.hash}). "
        f"Sample rate: {card.rate:g} Hz. Minimum capture duration: {card.frame / card.rate:.3g} s."
    )
    if has_existing_model and (archive_directory := output_directory / ARCHIVE_DIRECTORY_NAME).exists():
        click.echo(f"Previous models are archived in {archive_directory}.")

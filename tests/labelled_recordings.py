"""Labelled recordings of one simulated machine.

`python -m tests.labelled_recordings DIRECTORY` trains a model on them.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from rotorwatch.bearings import parse_bearing
from rotorwatch.simulator import Machine, simulate

SAMPLE_RATE_HZ = 12000
LABELS = ("healthy", "inner_race", "outer_race")
MACHINE = Machine(1800.0, parse_bearing("6205"), seed=1)


def simulate_recording(label, seconds=3.0, rpm=1800, rate=SAMPLE_RATE_HZ, seed=0):
    return simulate(MACHINE, seconds, rate, np.random.default_rng([seed, rpm, LABELS.index(label)]), rpm, label, 0.6)


def write_manifest(directory, speeds_rpm=(1800,), seconds=3.0, manifest_labels=LABELS):
    lines = ["path,rate,unit,rpm,bearing,state,label"]
    for rpm in speeds_rpm:
        for label, manifest_label in zip(LABELS, manifest_labels, strict=True):
            np.save(directory / f"{label}-{rpm}.npy", simulate_recording(label, seconds, rpm))
            lines.append(f"{label}-{rpm}.npy,{SAMPLE_RATE_HZ},g,{rpm},6205,{rpm}rpm,{manifest_label}")
    (directory / "manifest.csv").write_text("\n".join(lines) + "\n")
    return directory / "manifest.csv"


if __name__ == "__main__":
    from rotorwatch.training.corpus import load_corpus
    from rotorwatch.training.trainer import ARCHITECTURES, train_model

    with tempfile.TemporaryDirectory() as temporary_directory:
        corpus = load_corpus(write_manifest(Path(temporary_directory), seconds=8))
        train_model(corpus, ARCHITECTURES["spectral"], Path(sys.argv[1]))

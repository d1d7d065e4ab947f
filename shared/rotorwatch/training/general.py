"""Builds the `general` model from simulated machines alone: `python -m rotorwatch.training.general`."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from msgspec import structs
from numpy.random import Generator

from rotorwatch.arrays import Array, Floats
from rotorwatch.captures import make_capture
from rotorwatch.detection.anomaly import compare_with_mode
from rotorwatch.detection.modes import create_mode, update_mode
from rotorwatch.diagnosis.fault_scores import FaultCandidate, find_absolute_candidate, find_shifted_candidate
from rotorwatch.diagnosis.fault_types import list_conditions
from rotorwatch.diagnosis.network_input import build_classifier_features
from rotorwatch.features.extraction import measure_captures
from rotorwatch.features.observation import build_observation
from rotorwatch.features.schema import SCHEMA_VERSION
from rotorwatch.models.registry import GENERAL_DIRECTORY
from rotorwatch.models.storage import Card, save_model
from rotorwatch.records import GENERAL, UNKNOWN, Latents, SensorSetup
from rotorwatch.simulator import FAULTS, Machine, simulate
from rotorwatch.training.export import export_onnx

LABELS = (*FAULTS, UNKNOWN)
# The settings determine the latent space. Baselines hold the features, so they outlive a retrained classifier.
SETTINGS = {"evidence": SCHEMA_VERSION}
_BEARING_FAULTS = tuple(fault for fault in FAULTS if fault in list_conditions("bearing"))
_RATES = (3200, 6400, 12000, 12800, 20000, 25600, 51200)
_SECONDS = (0.1, 0.2, 0.35, 0.5, 1, 1, 1, 2, 2, 6)
_MAX_SAMPLE_COUNT = 110_000
_MAX_VELOCITY_MM_S = 4.5  # a typical boundary of ISO zone C


def _draw_setup(machine: Machine, rng: Generator) -> tuple[SensorSetup, set[str]]:
    """Return a setup with the errors and omissions of a real one, and the faults that it cannot classify."""
    speed_error = rng.uniform(-0.06, 0.06) if rng.random() < 0.4 else rng.normal(0, 0.005)
    setup = SensorSetup(bearings=(machine.bearing,), gears=machine.gears, rpm=machine.rpm * (1 + speed_error))
    undescribed_faults = set[str]()
    if (draw := rng.random()) < 0.15:
        setup = structs.replace(setup, bearings=() if draw < 0.08 else (Machine.random(rng).bearing,))
        undescribed_faults.update(_BEARING_FAULTS)
    elif draw < 0.25:
        setup = structs.replace(setup, bearings=(machine.bearing, Machine.random(rng).bearing))
    if rng.random() < 0.25:
        setup = structs.replace(setup, gears=())
        undescribed_faults.add("gear")
    return setup, undescribed_faults


def _add_modulation(samples: Floats, machine: Machine, rate: float, rng: Generator) -> Floats:
    """Add what real damaged bearings have: unequal rolling elements, shaft runout, and a remounted sensor."""
    revolutions = np.arange(len(samples), dtype=np.float32) * (machine.rpm / 60 / rate)
    log_gain = np.full_like(revolutions, rng.uniform(-1.5, 0.5) if rng.random() < 0.2 else 0)
    for order in (machine.bearing.ftf, 1.0):
        if rng.random() < 0.35:
            angles = 2 * np.pi * order * revolutions
            for harmonic, depth in enumerate(rng.uniform(0, 0.7) * rng.random(4), 1):
                log_gain += float(depth) / harmonic**0.5 * np.cos(harmonic * angles + rng.uniform(0, 7))
    modulated: Floats = samples * np.exp(log_gain)
    return modulated


def simulate_candidates(rng: Generator) -> Iterator[tuple[FaultCandidate, str]]:
    """Yield the candidates that each fault of one machine gives, with a baseline and without, and their labels."""
    machine = Machine.random(rng, geared=rng.random() < 0.4)
    setup, undescribed_faults = _draw_setup(machine, rng)
    rate = float(rng.choice(_RATES))
    seconds = min(float(rng.choice(_SECONDS)), _MAX_SAMPLE_COUNT / rate)
    baseline_count = int(rng.choice([1, 1, 2, 4]))
    faults = [None] * (baseline_count + 1) + [f for f in (*FAULTS, *_BEARING_FAULTS) if f != "gear" or machine.gears]
    captures = []
    for fault in faults:
        size, load = 0.08 * 12 ** rng.random(), rng.uniform(0.85, 1.15)
        samples = simulate(machine, seconds, rate, rng, fault=fault, size=size, load=load)
        if fault in _BEARING_FAULTS:
            samples = _add_modulation(samples, machine, rate, rng)
        captures.append(make_capture("machine", "sensor", 0, rate, samples, "g"))

    observations = [
        build_observation(Latents(captures[0].origin, setup, "", measurements, values))
        for measurements, values in measure_captures(captures, [setup] * len(captures))
    ]
    mode = create_mode(observations[0])
    for observation in observations[1:baseline_count]:
        update_mode(mode, observation)
    for observation, fault in zip(observations[baseline_count:], faults[baseline_count:], strict=True):
        label = UNKNOWN if fault is None or fault in undescribed_faults else fault
        comparison = compare_with_mode(mode, observation)
        shifted = find_shifted_candidate(observation, comparison)
        absolute = find_absolute_candidate(observation, _MAX_VELOCITY_MM_S)
        yield from ((candidate, label) for candidate in (shifted, absolute) if candidate)


def build_examples(machine_count: int, seed: int) -> tuple[Floats, Array]:
    examples = [
        (build_classifier_features(candidate), LABELS.index(label))
        for index in range(machine_count)
        for candidate, label in simulate_candidates(np.random.default_rng([seed, index]))
    ]
    return np.array([row for row, _ in examples]), np.array([label for _, label in examples])


def fit_classifier(rows: Floats, labels: Array, seed: int, step_count: int) -> bytes:
    import torch
    from torch import nn

    torch.manual_seed(seed)
    torch.set_num_threads(1)  # so that the seed determines the result
    inputs, targets = torch.from_numpy(rows), torch.from_numpy(labels)
    network = nn.Sequential(
        nn.Linear(rows.shape[1], 96), nn.SiLU(), nn.Linear(96, 64), nn.SiLU(), nn.Linear(64, len(LABELS))
    )
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=step_count)
    for batch in torch.randint(len(rows), (step_count, 256)):
        # Input noise keeps the network from relying on detail that only simulated machines have.
        noisy_inputs = inputs[batch] + 0.15 * torch.randn(len(batch), rows.shape[1])
        optimizer.zero_grad()
        torch.autograd.backward(nn.functional.cross_entropy(network(noisy_inputs), targets[batch]))
        optimizer.step()
        schedule.step()
    return export_onnx(nn.Sequential(network, nn.Softmax(dim=1)), inputs[:2])


def build_model(directory: Path, machine_count: int, seed: int, step_count: int = 4000) -> Card:
    rows, labels = build_examples(machine_count, seed)
    details = {"simulated_machines": machine_count, "examples": len(rows), "seed": seed}
    card = Card(arch=GENERAL, labels=LABELS, settings=SETTINGS, details=details)
    return save_model(
        directory, card, classifier=fit_classifier(rows, labels, seed, step_count), archive_existing=False
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=GENERAL_DIRECTORY)
    parser.add_argument("--machines", type=int, default=3000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print(f"{options.out}: {build_model(options.out, options.machines, options.seed).hash}")

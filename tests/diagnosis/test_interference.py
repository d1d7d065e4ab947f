from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from rotorwatch.bearings import parse_bearing
from rotorwatch.captures import make_capture
from rotorwatch.diagnosis.recordings import diagnose_recording, learn_baseline
from rotorwatch.records import HEALTHY, UNKNOWN, SensorSetup
from rotorwatch.simulator import Machine, simulate

RATE = 12800
PUMP = Machine(1480.0, parse_bearing("6205"), seed=3)
TIMES = np.arange(2 * RATE) / RATE


def diagnose_samples(samples, setup, healthy_samples=None):
    def wrap_samples(values):
        return [make_capture("pump", "de", 0, RATE, values, "g")]

    baseline = None if healthy_samples is None else learn_baseline(wrap_samples(healthy_samples), setup)
    return diagnose_recording(wrap_samples(samples), setup, baseline)


def add_impacts(samples, hz):
    """Add periodic impacts with the same RMS as `samples`, which resonate at a quarter of the sample rate."""
    samples_since_impact = np.arange(len(samples)) % (RATE / hz)
    impacts = np.exp(-0.08 * samples_since_impact) * np.sin(np.pi / 2 * samples_since_impact)
    return samples + impacts * (samples.std() / impacts.std())


def diagnose_transformed_signal(transform, rpm, bearing="6205"):
    """Diagnose six shaft harmonics in noise after `transform`, against a baseline from before it."""
    tones = sum(0.05 / order * np.sin(2 * np.pi * order * rpm / 60 * TIMES) for order in range(1, 7))
    samples, healthy_samples = (tones + np.random.default_rng(seed).normal(0, 0.02, len(TIMES)) for seed in (0, 1))
    setup = SensorSetup(bearings=(parse_bearing(bearing),), rpm=rpm)
    return diagnose_samples(transform(samples), setup, healthy_samples)


@pytest.mark.parametrize(
    ("hz", "rpm", "bearing", "expected_text"),
    [
        (100, 1680, "6205", "synchronous with the mains"),
        (120, 1335, "6205", "synchronous with the mains"),
        (5 * 24.5, 1470, "6203", "synchronous with the shaft"),
        (3.585 / 2 * 24.5, 1470, "6205", "at 43.9 Hz"),
    ],
)
def test_unrelated_impacts_that_coincide_with_a_fault_order_are_unknown(hz, rpm, bearing, expected_text):
    verdict = diagnose_transformed_signal(lambda samples: add_impacts(samples, hz), rpm, bearing)
    assert verdict.condition == UNKNOWN
    assert expected_text in verdict.evidence


def test_series_that_deviates_from_a_fault_order_by_more_than_slip_is_unknown():
    machine = replace(PUMP, bearing=parse_bearing("bpfo=3.81 bpfi=6.19"))
    samples = simulate(machine, 2, RATE, np.random.default_rng(0), fault="outer_race", size=0.8)
    verdict = diagnose_samples(samples, SensorSetup(bearings=(PUMP.bearing,), rpm=PUMP.rpm))
    assert verdict.condition == UNKNOWN
    assert "from where the shaft speed puts them" in verdict.evidence


@pytest.mark.parametrize(("order", "bearing"), [(3.585, "6205"), (3.585 * 0.985, "6205"), (3, "6309")])
def test_outer_race_is_classified_despite_slip_or_an_integer_order(order, bearing):
    verdict = diagnose_transformed_signal(lambda samples: add_impacts(samples, order * 24.5), 1470, bearing)
    assert verdict.condition == "outer_race"


@pytest.mark.parametrize(
    ("hz", "rpm", "expected"),
    [(100, 2940, UNKNOWN), (98, 2940, "misalignment"), (100, 3000, "misalignment"), (50, 3000, "unbalance")],
)
def test_mains_tone_near_a_shaft_order_is_not_a_shaft_fault(hz, rpm, expected):
    verdict = diagnose_transformed_signal(lambda samples: samples + 0.3 * np.cos(2 * np.pi * hz * TIMES), rpm)
    assert verdict.condition == expected


def test_less_than_one_revolution_gives_no_shaft_fault():
    setup, machine = SensorSetup(rpm=420), replace(PUMP, rpm=420)
    healthy_samples = simulate(machine, 0.1, RATE, np.random.default_rng(1))
    signals = (simulate(machine, 0.1, RATE, np.random.default_rng(n), fault="unbalance", size=1) for n in range(8))
    conditions = {diagnose_samples(samples, setup, healthy_samples).condition for samples in signals}
    assert conditions - {HEALTHY} == {UNKNOWN}


def test_faults_of_undescribed_components_are_rarely_classified():
    conditions = Counter()
    for index in range(20):
        rng = np.random.default_rng([1, index])
        machine = Machine.random(rng, geared=True)
        setup = SensorSetup(bearings=(machine.bearing,), rpm=machine.rpm * rng.uniform(0.98, 1.02))
        other_machine, size = replace(machine, bearing=Machine.random(rng).bearing), rng.uniform(0.2, 0.8)
        bearing_fault = ("inner_race", "outer_race", "rolling_element")[index % 3]
        signals = [
            simulate(machine, 2, RATE, rng, fault="gear", size=size),
            simulate(other_machine, 2, RATE, rng, fault=bearing_fault, size=size),
            add_impacts(simulate(machine, 2, RATE, rng), rng.choice([100, 120])),
            add_impacts(simulate(machine, 2, RATE, rng), rng.integers(1, 8) * machine.rpm / 60),
        ]
        healthy_samples = simulate(machine, 2, RATE, rng)
        conditions.update(diagnose_samples(samples, setup, healthy_samples).condition for samples in signals)
    assert conditions[UNKNOWN] + conditions[HEALTHY] >= 0.85 * conditions.total()

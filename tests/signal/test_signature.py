import numpy as np
import pytest

from rotorwatch.signal.signature import compute_speed_signatures, estimate_speed_offset

RATE = 6400


def compute_signature(shaft_hz, seed, extra_tones_hz=()):
    times = np.arange(RATE) / RATE
    frequencies = [*(shaft_hz * np.array([1, 2, 3, 7, 14, 23]) if shaft_hz else ()), 100, *extra_tones_hz]
    samples = np.random.default_rng(seed).normal(size=RATE) + sum(np.sin(2 * np.pi * hz * times) for hz in frequencies)
    power = np.abs(np.fft.rfft(samples * np.hanning(RATE), norm="ortho")).astype(np.float32) ** 2
    return compute_speed_signatures(power[None], 1.0)[0]


@pytest.mark.parametrize("ratio", [0.4, 0.8, 1.1, 1.6, 2.7])
def test_speed_ratio_is_found_despite_a_fixed_tone(ratio):
    offset = estimate_speed_offset(compute_signature(24.6 * ratio, 1), compute_signature(24.6, 2))
    assert np.exp(offset) == pytest.approx(ratio, rel=0.02)


def test_tones_that_a_fault_adds_are_not_a_change_of_speed():
    faulty = compute_signature(24.6, 1, 88.2 * np.arange(1, 7))
    assert estimate_speed_offset(faulty, compute_signature(24.6, 2)) == 0


def test_spectrum_with_no_shaft_tones_gives_no_change_of_speed():
    assert not estimate_speed_offset(compute_signature(0, 1), compute_signature(24.6, 2))

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rotorwatch.errors import BadInput
from rotorwatch.models.preprocessing import compute_frame_starts, compute_model_inputs
from rotorwatch.models.spectra import ENVELOPE_ORDER_COUNT, ENVELOPE_ORDER_EDGES, ENVELOPE_SPECTRA, NOISE_FLOOR
from rotorwatch.models.storage import Card
from tests.labelled_recordings import MACHINE, SAMPLE_RATE_HZ, simulate_recording

FRONT_ENDS = ("spectra", "spectrogram", "waveform")


def build_card(front_end="spectra", rpm=1800.0):
    return Card(arch="test", rate=SAMPLE_RATE_HZ, frame=4096, hop=4096, settings={"front_end": front_end, "rpm": rpm})


@given(st.integers(0, 10_000), st.integers(1, 3000))
def test_frames_cover_every_sample(extra_sample_count, frame_length):
    starts = compute_frame_starts(frame_length + extra_sample_count, frame_length, frame_length)
    assert (starts[0], starts[-1]) == (0, extra_sample_count)
    assert np.diff(starts).max(initial=0) <= frame_length


@pytest.mark.parametrize("front_end", FRONT_ENDS)
@pytest.mark.parametrize("gain", [1e-9, 1e9])
def test_inputs_are_invariant_to_gain_and_offset(front_end, gain):
    samples = simulate_recording("inner_race", 0.5)
    scaled = compute_model_inputs(build_card(front_end), (samples + 1) * np.float32(gain), SAMPLE_RATE_HZ)
    np.testing.assert_allclose(scaled, compute_model_inputs(build_card(front_end), samples, SAMPLE_RATE_HZ), atol=0.02)


@pytest.mark.parametrize("front_end", FRONT_ENDS)
@pytest.mark.parametrize("rpm", [None, 0, 1e-3, 1e6])
def test_inputs_are_finite_for_any_signal_and_speed(front_end, rpm):
    impulse = np.zeros(4096, np.int16)
    impulse[0] = 32767
    for samples in (
        np.zeros(4096, np.int16),
        impulse,
        np.sin(np.arange(4096) * np.pi / 4),
        simulate_recording("healthy", 0.4),
    ):
        assert np.isfinite(compute_model_inputs(build_card(front_end), samples, SAMPLE_RATE_HZ, rpm)).all()


@pytest.mark.parametrize("rpm", [900, 1800])
def test_outer_race_fault_peaks_at_bpfo_at_any_speed(rpm):
    inputs = compute_model_inputs(build_card(), simulate_recording("outer_race", rpm=rpm), SAMPLE_RATE_HZ, rpm)
    peak_index = inputs[:, ENVELOPE_SPECTRA].reshape(-1, ENVELOPE_ORDER_COUNT).mean(axis=0).argmax()
    assert ENVELOPE_ORDER_EDGES[peak_index] == pytest.approx(MACHINE.bearing.bpfo, rel=0.08)


def test_noise_floor_is_insensitive_to_a_strong_tone():
    noise = np.random.default_rng(0).standard_normal(SAMPLE_RATE_HZ)
    tone = 3 * np.sin(2 * np.pi * 3000 * np.arange(SAMPLE_RATE_HZ) / SAMPLE_RATE_HZ)
    floors = [
        compute_model_inputs(build_card(), samples, SAMPLE_RATE_HZ)[:, NOISE_FLOOR].mean(axis=0)
        for samples in (noise, noise + tone)
    ]
    assert np.abs(floors[1] - floors[0]).max() < 1  # the band's log power rises by 5.5


def test_too_short_capture_is_rejected_with_the_minimum_sample_count():
    with pytest.raises(BadInput, match="at least 8739 samples"):
        compute_model_inputs(build_card(), simulate_recording("healthy", rate=25600)[:8000], 25600)
    assert len(compute_model_inputs(build_card(), simulate_recording("healthy", rate=25600)[:8739], 25600)) == 1


def test_peak_memory_is_below_the_size_of_a_long_capture():
    samples = np.random.default_rng(0).standard_normal(4_000_000, np.float32)
    compute_model_inputs(build_card(), samples[:5000], SAMPLE_RATE_HZ)
    tracemalloc.start()
    compute_model_inputs(build_card(), samples, SAMPLE_RATE_HZ)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < samples.nbytes

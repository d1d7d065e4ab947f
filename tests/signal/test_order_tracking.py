import numpy as np
import pytest

from rotorwatch.signal.order_tracking import (
    estimate_speed_profile,
    measure_tachometer_speed,
    resample_to_mean_speed,
    resample_waveform,
)
from rotorwatch.signal.speed_variation import score_speed_variation

SAMPLE_RATE_HZ = 12800
SECONDS = 2
SHAFT_HZ = 24.0
BPFO = 3.5625  # 85.5 Hz, a whole bin
RESONANCE_HZ = 3500
LINE_TONE_HZ = 300
TIMES = np.arange(SECONDS * SAMPLE_RATE_HZ) / SAMPLE_RATE_HZ


def make_profile(shape, depth):
    deviation = {"ramp": 2 * TIMES / SECONDS - 1, "swing": np.sin(2 * np.pi * TIMES / SECONDS + 1)}[shape]
    return 1 + depth * deviation


def integrate_revolutions(profile):
    return np.cumsum(profile) * SHAFT_HZ / SAMPLE_RATE_HZ


def make_noise(seed=0):
    return np.random.default_rng(seed).standard_normal(len(TIMES))


def simulate_outer_race(profile):
    """Shaft harmonics and BPFO impacts that follow `profile`. The resonance and a line tone are fixed in Hz."""
    revolutions = integrate_revolutions(profile)
    impacts = np.diff(np.floor(BPFO * revolutions), prepend=0)
    response = np.exp(-900 * TIMES[:100]) * np.sin(2 * np.pi * RESONANCE_HZ * TIMES[:100])
    harmonics = sum(np.sin(2 * np.pi * order * revolutions + order) / order for order in range(1, 6))
    line_tone = 2 * np.sin(2 * np.pi * LINE_TONE_HZ * TIMES)
    return 8 * np.convolve(impacts, response)[: len(TIMES)] + harmonics + line_tone + make_noise()


def compute_envelope(samples):
    spectrum = np.fft.rfft(samples)[(RESONANCE_HZ - 800) * SECONDS : (RESONANCE_HZ + 800) * SECONDS]
    return np.abs(np.fft.ifft(spectrum))


def measure_amplitude(samples, frequency_hz):
    return 2 * np.abs(np.fft.rfft(samples, norm="forward"))[round(frequency_hz * SECONDS)]


def measure_profile_error(estimate, expected):
    centres = (np.arange(len(estimate)) + 0.5) * SECONDS / len(estimate)
    return np.percentile(np.abs(estimate / np.interp(centres, TIMES, expected) - 1), 90)


def score_captures(*captures):
    return score_speed_variation(np.fft.rfft(captures)[:, None, :2048])


def test_variation_score_is_high_only_where_speed_varies():
    steady, ramp, swing = (make_profile(*arguments) for arguments in (("ramp", 0), ("ramp", 0.15), ("swing", 0.15)))
    captures = [simulate_outer_race(profile) for profile in (steady, ramp, swing)]
    scores = score_captures(*map(compute_envelope, [*captures, make_noise(), np.zeros(len(TIMES))]))
    assert (scores > 3).tolist() == [False, True, True, False, False]


def test_variation_score_ignores_a_single_impact_and_tone_leakage():
    impact = make_noise()
    impact[9000] = 2000
    assert score_captures(impact, make_noise() + 300 * np.sin(2 * np.pi * 211.25 * TIMES)).max() < 3


def test_variation_score_is_zero_for_too_few_bins():
    assert score_speed_variation(np.ones((1, 1, 20), complex)).tolist() == [0]


@pytest.mark.parametrize("shape", ["ramp", "swing"])
@pytest.mark.parametrize("depth", [0.05, 0.15, 0.3])
def test_profile_is_recovered_despite_a_fixed_resonance_and_line_tone(shape, depth):
    expected = make_profile(shape, depth)
    profile = estimate_speed_profile(simulate_outer_race(expected), SAMPLE_RATE_HZ, SHAFT_HZ)
    assert measure_profile_error(profile, expected) < 0.004


@pytest.mark.parametrize("shaft_hz", [None, SHAFT_HZ / 2, SHAFT_HZ * 2])
def test_profile_needs_no_exact_shaft_speed(shaft_hz):
    expected = make_profile("swing", 0.15)
    profile = estimate_speed_profile(simulate_outer_race(expected), SAMPLE_RATE_HZ, shaft_hz)
    assert measure_profile_error(profile, expected) < 0.004


def test_profile_is_recovered_from_a_single_strong_1x():
    expected = make_profile("swing", 0.15)
    samples = 5 * np.sin(2 * np.pi * integrate_revolutions(expected)) + make_noise()
    assert measure_profile_error(estimate_speed_profile(samples, SAMPLE_RATE_HZ, SHAFT_HZ), expected) < 0.02


@pytest.mark.parametrize(
    "samples",
    [
        pytest.param(simulate_outer_race(np.ones(len(TIMES))), id="steady"),
        *(pytest.param(make_noise(seed), id=f"noise-{seed}") for seed in range(3)),
        pytest.param(np.r_[make_noise(3), make_noise(4), make_noise(5)], id="long-noise"),
        pytest.param(np.sin(2 * np.pi * 50.3 * TIMES), id="noiseless-tone"),
        pytest.param(np.full(len(TIMES), 7, np.int16), id="constant"),
        pytest.param(simulate_outer_race(make_profile("ramp", 0.3))[:640], id="too-short"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_no_profile_without_evidence_of_varying_speed(samples):
    assert estimate_speed_profile(samples, SAMPLE_RATE_HZ, SHAFT_HZ) is None


def test_resampling_an_envelope_restores_its_bpfo_line():
    profile = make_profile("swing", 0.3)
    expected = measure_amplitude(compute_envelope(simulate_outer_race(np.ones(len(TIMES)))), BPFO * SHAFT_HZ)
    envelope = compute_envelope(simulate_outer_race(profile))
    assert measure_amplitude(envelope, BPFO * SHAFT_HZ) < 0.4 * expected
    resampled = resample_to_mean_speed(envelope, profile)
    assert measure_amplitude(resampled, BPFO * SHAFT_HZ) == pytest.approx(expected, rel=0.1)


def test_resampling_with_a_constant_profile_returns_the_input():
    signals = np.sin(2 * np.pi * np.outer([100, 5000], TIMES))
    np.testing.assert_allclose(resample_to_mean_speed(signals, np.ones(7)), signals, atol=1e-4)


def test_resampling_to_another_sample_count_keeps_the_duration():
    resampled = resample_to_mean_speed(np.sin(2 * np.pi * 100 * TIMES), np.ones(1), 3000)
    assert len(resampled) == 3000
    assert measure_amplitude(resampled, 100) == pytest.approx(1, rel=0.01)


@pytest.mark.parametrize("speed", [0, -1, np.nan, np.inf])
def test_resampling_rejects_an_invalid_profile(speed):
    with pytest.raises(ValueError, match="expected finite speeds above 0"):
        resample_to_mean_speed(make_noise(), np.array([1, speed]))


def test_waveform_resampling_sharpens_orders_and_keeps_fixed_tones():
    profile = make_profile("ramp", 0.3)
    resampled = resample_waveform(simulate_outer_race(profile), SAMPLE_RATE_HZ, profile)
    assert measure_amplitude(resampled, 2 * SHAFT_HZ) == pytest.approx(0.5, rel=0.1)
    assert measure_amplitude(resampled, LINE_TONE_HZ) == pytest.approx(2, rel=0.1)


def make_pulses(profile, pulses_per_revolution):
    return 5.0 * (integrate_revolutions(profile) * pulses_per_revolution % 1 > 0.8) + 0.2 * make_noise()


@pytest.mark.parametrize("pulses_per_revolution", [1, 4])
@pytest.mark.parametrize("polarity", [1, -1])
def test_tachometer_gives_mean_speed_and_profile(pulses_per_revolution, polarity):
    expected = make_profile("swing", 0.3)
    pulses = polarity * make_pulses(expected, pulses_per_revolution)
    speed = measure_tachometer_speed(pulses, SAMPLE_RATE_HZ, pulses_per_revolution)
    assert speed.mean_rpm == pytest.approx(60 * SHAFT_HZ, rel=0.002)
    assert measure_profile_error(speed.profile, expected) < 0.01


def test_tachometer_tolerates_a_missing_and_a_spurious_pulse():
    expected = make_profile("ramp", 0.15)
    pulses, revolutions = make_pulses(expected, 1), integrate_revolutions(expected)
    pulses[(revolutions > 10.5) & (revolutions < 11.5)] = 0
    pulses[np.searchsorted(revolutions, 30.3)] = 5
    speed = measure_tachometer_speed(pulses, SAMPLE_RATE_HZ)
    assert speed.mean_rpm == pytest.approx(60 * SHAFT_HZ, rel=0.002)
    assert measure_profile_error(speed.profile, expected) < 0.01


@pytest.mark.parametrize("pulses", [np.zeros(1000), make_noise()], ids=["constant", "noise"])
def test_tachometer_without_a_pulse_train_gives_no_speed(pulses):
    assert measure_tachometer_speed(pulses, SAMPLE_RATE_HZ) is None


def test_tachometer_rejects_zero_pulses_per_revolution():
    with pytest.raises(ValueError, match="pulses_per_revolution is 0"):
        measure_tachometer_speed(make_noise(), SAMPLE_RATE_HZ, 0)

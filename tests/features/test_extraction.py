import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rotorwatch.bearings import parse_bearing
from rotorwatch.captures import make_capture
from rotorwatch.features.observation import build_observation
from rotorwatch.models.inference import encode_features, extract_features
from rotorwatch.records import SensorSetup
from rotorwatch.serialization import codec
from rotorwatch.signal.bands import get_envelope_bands
from rotorwatch.signal.framing import choose_framing
from rotorwatch.simulator import Machine, simulate

RATE = 12800
PUMP = Machine(1480.0, parse_bearing("6205"), seed=3)
SETUP = SensorSetup(bearings=(PUMP.bearing,), rpm=PUMP.rpm)
pytestmark = pytest.mark.filterwarnings("error")


def observe_samples(samples, rate=RATE, setup=SETUP, unit="g", **options):
    capture = make_capture("pump", "de", 0, rate, samples, unit, **options)
    return build_observation(encode_features(extract_features([capture], [setup]))[0])


def measure_samples(samples, **options):
    return observe_samples(samples, **options).measurements


def simulate_pump(seed=0, **options):
    return simulate(PUMP, 1.0, RATE, np.random.default_rng(seed), **options)


def make_tone(hz, seconds=1.0):
    """Return a sine of unit RMS."""
    return np.sqrt(2) * np.sin(2 * np.pi * hz * np.arange(round(seconds * RATE)) / RATE + 1)


def compute_velocity(rms_g, hz):
    return rms_g * 9806.65 / (2 * np.pi * hz)


@given(st.integers(256, 8_000_000), st.floats(100, 1e6))
def test_frames_cover_most_of_a_capture_and_have_fast_fft_lengths(sample_count, rate):
    frame_length, hop_length = choose_framing(sample_count, rate)
    frame_count = (sample_count - frame_length) // hop_length + 1
    assert 0.85 * sample_count < frame_length * frame_count <= sample_count
    assert 30**40 % frame_length == 0


def test_results_do_not_depend_on_batching():
    rng = np.random.default_rng(0)
    captures, setups = [], []
    for index in range(36):
        machine = Machine.random(rng)
        samples = simulate(machine, (0.1, 1, 3.3)[index % 3], 6400, rng, fault="inner_race", size=index % 2 / 2)
        captures.append(make_capture("pump", "de", 0, 6400, samples, "g"))
        rpm = machine.rpm * (0.7 if index % 5 == 0 else 1) if index % 7 else None
        setups.append(SensorSetup(bearings=(machine.bearing,), gears=machine.gears, rpm=rpm))
    expected = [extract_features([capture], [setup])[0] for capture, setup in zip(captures, setups, strict=True)]
    assert list(map(codec.pack_value, extract_features(captures, setups))) == list(map(codec.pack_value, expected))


@pytest.mark.parametrize(("hz", "seconds"), [(15, 1), (24.7, 1), (159.2, 1), (900, 1), (49.3, 0.1), (159.2, 5)])
def test_velocity_of_a_tone_is_its_acceleration_over_its_angular_frequency(hz, seconds):
    measurements = measure_samples(0.1 * make_tone(hz, seconds) + 1)
    assert measurements.velocity == pytest.approx(compute_velocity(0.1, hz), rel=0.03)
    assert measurements.rms == pytest.approx(0.1, rel=0.02)


@pytest.mark.parametrize("hz", [3.3, 1500])
def test_velocity_excludes_tones_outside_its_band(hz):
    assert measure_samples(0.1 * make_tone(hz)).velocity < 0.02 * compute_velocity(0.1, hz)


@pytest.mark.parametrize(("rpm", "hz"), [(200, 3.3), (300, 5), (590, 5)])
def test_velocity_band_starts_at_2_hz_below_600_rpm(rpm, hz):
    velocity = measure_samples(0.1 * make_tone(hz, 8), rpm=rpm).velocity
    assert velocity == pytest.approx(compute_velocity(0.1, hz), rel=0.03)


def test_velocity_band_starts_at_10_hz_from_600_rpm():
    assert measure_samples(0.1 * make_tone(3.3, 8), rpm=600).velocity < 0.02 * compute_velocity(0.1, 3.3)


def test_velocity_level_of_the_profile_does_not_depend_on_the_speed():
    samples = 0.1 * make_tone(5, 2) + 0.01 * make_tone(80, 2)
    slow, fast = (observe_samples(samples, rpm=rpm).features.velocity_level for rpm in (300, 900))
    assert slow == fast


def test_velocity_requires_a_unit_and_applies_its_scale():
    assert measure_samples(make_tone(100), unit=None).velocity is None
    velocity = measure_samples(np.rint(1000 * make_tone(100)).astype(np.int16), unit="mg").velocity
    assert velocity == pytest.approx(measure_samples(make_tone(100)).velocity, rel=1e-3)


def test_band_powers_sum_to_the_overall_power():
    observation = observe_samples(simulate_pump())
    total_power = np.sum(10 ** (observation.features.band_levels / 10))
    assert total_power == pytest.approx(observation.measurements.rms**2, rel=0.1)


@pytest.mark.parametrize("gain", [1e-25, 1e-3, 1e10])
def test_gain_changes_the_levels_and_not_the_harmonic_levels(gain):
    samples = simulate_pump(fault="outer_race", size=0.3)
    original, scaled = observe_samples(samples).features, observe_samples(samples * gain).features
    assert scaled.levels == pytest.approx(original.levels + 20 * np.log10(gain), abs=0.01)
    assert scaled.harmonic_levels == pytest.approx(original.harmonic_levels, abs=0.01)


@given(
    st.integers(256, 6007),
    st.sampled_from([100, 333.3, 3000, 5000]),
    st.sampled_from([None, 1e-3, 7, 1480, 20_000, 1e6, (1e-3, 1e6), (900, 1480)]),
    st.sampled_from(["constant", "zero", "impulse", "noise", "subnormal", "ramp", "chirp"]),
)
def test_any_capture_gives_finite_features(length, rate, speed, kind):
    noise, indices = np.random.default_rng(length).normal(size=length), np.arange(length)
    signals = {"constant": np.full(length, 9e11), "zero": 0 * noise, "impulse": indices == 99, "noise": noise}
    signals |= {"subnormal": 1e-42 * noise, "ramp": indices, "chirp": np.sin(0.1 * indices**2 / length)}
    machine = Machine.random(np.random.default_rng(length), geared=True)
    speed_option = {"rpm_range" if isinstance(speed, tuple) else "rpm": speed}
    setup = SensorSetup(bearings=(machine.bearing, PUMP.bearing), gears=machine.gears, **speed_option)
    observation = observe_samples(signals[kind].astype(np.float32), rate, setup)
    measurements = observation.measurements
    assert np.isfinite([*observation.features.values, measurements.rms, measurements.velocity]).all()


@pytest.mark.parametrize(
    ("transform", "expected_text"),
    [
        (lambda noise: 0 * noise + 1, "flat"),
        (lambda noise: np.clip(noise, -1.5, 1.5), "clipped"),
        (lambda noise: np.minimum(noise, 1), "clipped"),
        (lambda noise: noise * (np.arange(RATE) < 0.9 * RATE), "drops out"),
        (np.sign, "two values"),
        (lambda noise: np.clip(noise, -3, 3), None),
        (lambda noise: 50 * noise, None),
        (np.rint, None),
        (lambda _: make_tone(640), None),
    ],
)
def test_only_an_unusable_signal_has_a_defect(transform, expected_text):
    defect = measure_samples(transform(np.random.default_rng(0).normal(size=RATE))).signal_defect
    assert expected_text in defect if expected_text else not defect


def test_single_impact_is_a_transient_and_periodic_impacts_are_not():
    assert measure_samples(simulate_pump(seed=1, knocks=1)).has_transient
    assert not measure_samples(simulate_pump(fault="outer_race", size=1)).has_transient


@pytest.mark.parametrize("hz", [24.7, 50, 1000.3])
def test_noiseless_tone_is_not_a_transient(hz):
    assert not measure_samples(make_tone(hz)).has_transient


@pytest.mark.parametrize("rate", [25_600, 51_200, 100_000])
def test_envelope_bands_cover_housing_resonances_and_higher_frequencies_at_high_rates(rate):
    assert get_envelope_bands(rate)[2][1] < 7000
    noise, times = np.random.default_rng(0).normal(size=rate), np.arange(rate) / rate
    resonance = np.convolve(noise[::-1], np.hanning(25) * np.cos(0.65 * np.pi * np.arange(25)), "same")
    modulated = noise + 3 * resonance * (times * 90 % 1 < 0.2)
    modulated_peak, noise_peak = (observe_samples(x, rate).features.envelope_peaks.max() for x in (modulated, noise))
    assert modulated_peak > noise_peak + 6

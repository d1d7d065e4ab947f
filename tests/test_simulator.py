from itertools import islice

import numpy as np
import pytest
from scipy import signal

from rotorwatch.bearings import build_fixed_axis_gear, build_planetary_gear, parse_bearing
from rotorwatch.errors import BadInput
from rotorwatch.simulator import (
    EXCAVATOR_TRAVEL,
    FAULTS,
    VARIABLE_FREQUENCY_DRIVE,
    Machine,
    generate_operating_points,
    sample_speed_profile,
    sample_travel_drive,
    simulate,
)

BEARING = parse_bearing("6205")
SAMPLE_RATE_HZ = 25600


def simulate_samples(machine, seconds=4, rate=SAMPLE_RATE_HZ, **options):
    return simulate(machine, seconds, rate, np.random.default_rng(1), **options)


def measure_peak(samples, order, rate=SAMPLE_RATE_HZ):
    """The peak amplitude within 2% of `order` at 1,500 rpm, and its ratio to the local median."""
    spectrum = np.abs(np.fft.rfft(samples * np.hanning(len(samples))))
    order_offsets = np.abs(np.fft.rfftfreq(len(samples), 1 / rate) / 25 - order)
    amplitude = spectrum[order_offsets < 0.02 * order].max()
    return amplitude, amplitude / np.median(spectrum[order_offsets < 0.9])


def measure_envelope_prominence(samples, order, rate=SAMPLE_RATE_HZ):
    """The peak-to-median ratio at `order` in the whitened envelope spectrum, maximised over demodulation bands."""
    spectrum = np.fft.rfft(samples)
    whitened = spectrum / signal.oaconvolve(np.abs(spectrum) ** 2 + 1e-12, np.ones(25), "same").clip(1e-12) ** 0.5
    edges = np.linspace(0.05, 0.9, 6) * len(whitened)
    bands = (whitened[int(low) : int(high)] for low, high in zip(edges, edges[2:], strict=False))
    return max(measure_peak(np.abs(np.fft.ifft(band, len(samples))) ** 2, order, rate)[1] for band in bands)


@pytest.mark.parametrize("rate", [3000, SAMPLE_RATE_HZ])
@pytest.mark.parametrize(("fault", "order"), [("outer_race", BEARING.bpfo), ("inner_race", BEARING.bpfi)])
def test_bearing_fault_peaks_at_its_order_and_grows_with_size(fault, order, rate):
    machines = [Machine(1500, BEARING, seed=seed) for seed in range(9)]
    healthy, clear, severe = (
        [simulate_samples(machine, 2, rate, fault=fault, size=size) for machine in machines] for size in (0, 0.3, 1)
    )
    # The maximum of a few noise bins stays below 3.
    assert np.median([measure_envelope_prominence(samples, order, rate) for samples in healthy]) < 3
    assert np.median([measure_envelope_prominence(samples, order, rate) for samples in clear]) > 4
    assert (np.std(clear, axis=1) < np.std(severe, axis=1)).all()


def test_ball_fault_peaks_at_twice_bsf_unless_the_ball_tumbles():
    faulty = [simulate_samples(Machine(1500, BEARING, seed=seed), 2, fault="ball", size=0.5) for seed in range(9)]
    prominences = sorted(measure_envelope_prominence(samples, 2 * BEARING.bsf) for samples in faulty)
    assert prominences[2] < 3 and prominences[-3] > 5


@pytest.mark.parametrize("gear", [build_fixed_axis_gear(23, 61), build_planetary_gear(19, 35, 89, 3)])
def test_gear_fault_peaks_at_an_impact_order_of_the_stage(gear):
    machine = Machine(1500, BEARING, (gear,), seed=3)
    healthy, faulty = (simulate_samples(machine, fault="gear", size=size) for size in (0, 0.3))
    assert (
        max(
            measure_envelope_prominence(faulty, 3 * order) / measure_envelope_prominence(healthy, 3 * order)
            for order in gear.impacts
        )
        > 2
    )


@pytest.mark.parametrize(
    ("fault", "raised_orders", "unchanged_orders"),
    [("unbalance", [1], [3, 4]), ("misalignment", [2], [5, 6]), ("looseness", [3, 5, 7], [])],
)
def test_shaft_fault_raises_only_its_characteristic_harmonics(fault, raised_orders, unchanged_orders):
    machine = Machine(1500, BEARING, seed=1)
    healthy, faulty = (simulate_samples(machine, fault=fault, size=size) for size in (0, 0.3))
    assert all(measure_peak(faulty, order)[0] > 2 * measure_peak(healthy, order)[0] for order in raised_orders)
    assert all(
        measure_peak(faulty, order)[0] == pytest.approx(measure_peak(healthy, order)[0], rel=0.1)
        for order in unchanged_orders
    )


def test_sample_rate_does_not_change_the_spectrum_in_the_common_band():
    for seed in range(8):
        machine = Machine.random(np.random.default_rng(seed), geared=True)
        band_powers = []
        for rate in (3000, 100_000):
            frequencies_hz, density = signal.welch(
                simulate_samples(machine, 3, rate, fault="outer_race", size=0.5), rate, nperseg=rate // 10
            )
            band_powers.append(
                [density[(frequencies_hz >= low) & (frequencies_hz < low + 200)].sum() for low in range(0, 1200, 200)]
            )
        assert np.abs(10 * np.log10(np.divide(*band_powers))).max() < 2


def test_mesh_above_the_passband_does_not_alias_into_the_envelope_spectrum():
    machines = [Machine(1500, BEARING, (build_fixed_axis_gear(113, 127),), seed) for seed in range(9)]
    alias_order = 3000 / 25 - 113
    assert (
        max(measure_envelope_prominence(simulate_samples(machine, 16, 3000), alias_order, 3000) for machine in machines)
        < 4
    )


@pytest.mark.parametrize("fault", [*FAULTS, "cage"])
def test_random_machine_gives_reproducible_finite_samples_at_any_duration(fault):
    rng = np.random.default_rng(0)
    for seconds, rate in [(0.1, 3000), (0.1, 100_000), (1.003, 12_345)] * 4:
        machine = Machine.random(rng, geared=True)
        samples = simulate_samples(machine, seconds, rate, fault=fault, size=1, ramp=0.2)
        assert (samples.dtype, len(samples)) == (np.float32, round(seconds * rate))
        assert 1e-3 < samples.std() < 100
        assert np.array_equal(samples, simulate_samples(machine, seconds, rate, fault=fault, size=1, ramp=0.2))


def test_stopped_machine_has_low_rms_and_transients_have_high_peaks():
    machine = Machine(1500, BEARING)
    running = simulate_samples(machine)
    assert 0 < simulate_samples(machine, rpm=0, fault="outer_race", size=1).std() < running.std() / 5
    assert np.abs(simulate_samples(machine, knocks=3)).max() > 2 * np.abs(running).max()


@pytest.mark.parametrize("fault", ["gear", "rust"])
def test_unsupported_fault_is_rejected(fault):
    with pytest.raises(BadInput, match="cannot simulate"):
        simulate_samples(Machine(1500, BEARING), fault=fault, size=1)


def measure_band_levels_db(samples):
    """The levels of 24 bands of 400 Hz."""
    _, density = signal.welch(samples, SAMPLE_RATE_HZ, nperseg=1024)
    return 10 * np.log10(density[:384].reshape(24, 16).sum(axis=1))


@pytest.mark.parametrize("fault", [None, "outer_race"])
def test_profile_at_half_speed_has_the_spectrum_of_a_steady_half_speed(fault):
    for seed in range(6):
        machine = sample_travel_drive(np.random.default_rng(seed))
        varying = simulate_samples(machine, fault=fault, size=0.5, speed_profile=[0.5, 0.5, 0.5, 1, 1])
        slow = simulate_samples(machine, fault=fault, size=0.5, rpm=machine.rpm / 2)
        fast = simulate_samples(machine, fault=fault, size=0.5)
        for part, steady in ((varying[: 2 * SAMPLE_RATE_HZ], slow), (varying[-SAMPLE_RATE_HZ:], fast)):
            assert np.abs(measure_band_levels_db(part) - measure_band_levels_db(steady)).max() < 2


@pytest.mark.parametrize("shape", ["ramp", "swing"])
def test_fault_order_is_smeared_in_time_and_sharp_in_shaft_angle(shape):
    profile = sample_speed_profile(shape, 0.3, np.random.default_rng(0))
    assert (profile.min(), profile.mean(), profile.max()) == pytest.approx((0.7, 1, 1.3), abs=0.002)
    prominences = []
    for seed in range(9):
        samples = simulate_samples(Machine(1500, BEARING, seed=seed), fault="outer_race", size=1, speed_profile=profile)
        indices = np.arange(len(samples))
        angles = np.cumsum(np.interp(indices, np.linspace(0, indices[-1], len(profile)), profile))
        resampled = np.interp(indices, angles, samples)
        prominences.append([measure_envelope_prominence(waveform, BEARING.bpfo) for waveform in (samples, resampled)])
    in_time, in_angle = np.median(prominences, axis=0)
    assert in_time < 4 < in_angle / 3


@pytest.mark.parametrize("fault", FAULTS)
def test_run_up_from_rest_is_finite_and_grows(fault):
    samples = simulate_samples(sample_travel_drive(np.random.default_rng(0)), fault=fault, size=1, speed_profile=[0, 1])
    assert samples.dtype == np.float32
    assert 0 < 4 * samples[:5000].std() < samples[-5000:].std() < 100


@pytest.mark.parametrize("profile", [[], [0, 0], [1, -1], [1, np.nan], [[1, 1]]])
def test_invalid_speed_profile_is_rejected(profile):
    with pytest.raises(BadInput, match="speed_profile must be"):
        simulate_samples(Machine(1500, BEARING), speed_profile=profile)


def test_travel_drive_has_two_planetary_stages_in_series_and_a_piston_pass_tone():
    machine = sample_travel_drive(np.random.default_rng(0))
    first_stage, second_stage = machine.gears
    # A stage's sun and ring impact orders add up to its planet count times its sun's order.
    assert (second_stage.impacts[0] + second_stage.impacts[2]) / 4 == pytest.approx(first_stage.impacts[2] / 3)
    assert measure_peak(simulate_samples(machine, rpm=1500), machine.pistons)[1] > 30


@pytest.mark.parametrize("duty_cycle", [VARIABLE_FREQUENCY_DRIVE, EXCAVATOR_TRAVEL])
def test_operating_points_span_the_duty_cycle_and_stay_within_it(duty_cycle):
    points = list(islice(generate_operating_points(Machine(1000, BEARING), duty_cycle, np.random.default_rng(0)), 5000))
    running = [point for point in points if point.rpm]
    varying = [point for point in running if point.speed_profile is not None]
    speeds = np.concatenate([[point.rpm for point in running], *(point.rpm * point.speed_profile for point in varying)])
    loads = [point.load for point in running]
    assert (speeds.min() / 1000, speeds.max() / 1000) == pytest.approx(duty_cycle.speed_range)
    assert (min(loads), max(loads)) == duty_cycle.load_range
    assert 1 - len(running) / len(points) == pytest.approx(duty_cycle.stop_probability, abs=0.03)
    assert len(varying) / len(running) == pytest.approx(duty_cycle.variation_probability, abs=0.03)

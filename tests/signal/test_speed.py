import numpy as np
import pytest

from rotorwatch.signal.speed import FaultOrder, Spectra, SpeedCheck, SpeedSupport, check_stated_speed, estimate_speed

BIN_WIDTH_HZ = 0.5
RPM = 1237.0
BPFO, BPFI = 3.585, 5.415
FAULT_ORDERS = (FaultOrder(BPFO), FaultOrder(BPFI, sideband_order=1))
SHAFT_ORDERS = range(1, 7)


def make_spectra(orders=(), envelope_orders=(), rpm=RPM, seed=0, bin_width_hz=BIN_WIDTH_HZ):
    """Noise averaged over four frames, with lines 25 dB above it. Envelope lines are in one of six bands."""
    power = np.random.default_rng(seed).gamma(4, 1 / 4, (7, 4000))
    for row, row_orders in zip(power, (orders, envelope_orders), strict=False):
        for order in row_orders:
            row += 300 * np.exp(-1.4 * (np.arange(len(row)) - order * rpm / 60 / bin_width_hz) ** 2)
    return Spectra(power[0].astype(np.float32), np.log(power[1:]).clip(min=0).astype(np.float32), bin_width_hz)


def list_harmonics(order):
    return [order * harmonic for harmonic in range(1, 5)]


@pytest.mark.parametrize("low_ratio", [1 / 3, 0.45, 0.7, 1])
def test_speed_is_found_anywhere_in_a_range_that_includes_half_or_double(low_ratio):
    estimate = estimate_speed(make_spectra(range(1, 17)), (RPM * low_ratio, 3 * RPM * low_ratio))
    assert abs(estimate.rpm - RPM) < 2 * estimate.uncertainty_rpm < 0.01 * RPM


@pytest.mark.parametrize(("rpm", "bin_width_hz"), [(60, 1 / 16), (20000, 2)])
def test_speed_is_found_for_slow_and_fast_shafts(rpm, bin_width_hz):
    estimate = estimate_speed(make_spectra(SHAFT_ORDERS, rpm=rpm, bin_width_hz=bin_width_hz), (rpm / 2, rpm * 1.5))
    assert estimate.rpm == pytest.approx(rpm, rel=0.005)


def test_a_foreign_tone_does_not_displace_the_shaft_harmonics():
    spectra = make_spectra(SHAFT_ORDERS)
    spectra.power[60] *= 1e4
    assert estimate_speed(spectra, (700, 2100)).rpm == pytest.approx(RPM, rel=0.005)


def test_fault_order_selects_between_two_harmonic_series():
    spectra = make_spectra([1, 2, 3, 1.37, 2.74, 4.11], list_harmonics(BPFO))
    assert estimate_speed(spectra, (700, 2100), FAULT_ORDERS).rpm == pytest.approx(RPM, rel=0.005)


def test_mesh_order_selects_between_two_tones():
    spectra = make_spectra([1, 1.37, 23, 46])
    assert estimate_speed(spectra, (900, 2100), mesh_orders=[23]).rpm == pytest.approx(RPM, rel=0.005)


def test_two_equally_supported_speeds_give_no_estimate():
    assert estimate_speed(make_spectra([1, 1.37], seed=1), (900, 2100)) is None


@pytest.mark.parametrize("seed", range(5))
def test_noise_supports_no_speed(seed):
    spectra = make_spectra(seed=seed)
    assert estimate_speed(spectra, (700, 2100), FAULT_ORDERS) is None
    assert check_stated_speed(spectra, RPM, FAULT_ORDERS) == SpeedCheck(SpeedSupport.UNDECIDED)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rpm_range", [(700, 2100), (0.001, 0.003), (1e6, 3e6)])
def test_silent_spectra_give_no_estimate_in_any_range(rpm_range):
    assert estimate_speed(Spectra(np.zeros(129, np.float32), np.zeros((6, 32), np.float32), 20), rpm_range) is None


@pytest.mark.parametrize("ratio", [0.94, 1, 1.06])
def test_stated_speed_within_tolerance_is_supported(ratio):
    check = check_stated_speed(make_spectra(SHAFT_ORDERS, list_harmonics(BPFI)), RPM * ratio, FAULT_ORDERS)
    assert check == SpeedCheck(SpeedSupport.SUPPORTED)


@pytest.mark.parametrize("ratio", [0.5, 0.8, 1.2, BPFI / BPFO, 2])
def test_wrong_stated_speed_is_corrected_even_if_another_fault_order_matches(ratio):
    check = check_stated_speed(make_spectra(SHAFT_ORDERS, list_harmonics(BPFI)), RPM * ratio, FAULT_ORDERS)
    assert check.support == SpeedSupport.CONTRADICTED
    assert check.estimate.rpm == pytest.approx(RPM, rel=0.005)


def test_stated_speed_is_undecided_if_another_fault_at_another_speed_explains_the_lines_better():
    spectra = make_spectra([1], list_harmonics(BPFI))
    spectra.power[:] = spectra.power**0.4  # only a faint 1× tells the two speeds apart
    assert check_stated_speed(spectra, RPM * BPFI / BPFO, FAULT_ORDERS).support == SpeedSupport.UNDECIDED


def test_contradicted_speed_has_no_correction_if_the_alternatives_are_ambiguous():
    spectra = make_spectra([1, 2, 3, 1.37, 2.74, 4.11], seed=1)
    assert check_stated_speed(spectra, RPM * 0.82) == SpeedCheck(SpeedSupport.CONTRADICTED)


@pytest.mark.parametrize("rpm_range", [(0, 100), (200, 100), (100, np.inf), (np.nan, 100)])
def test_invalid_range_is_rejected(rpm_range):
    with pytest.raises(ValueError, match="rpm_range is"):
        estimate_speed(make_spectra(), rpm_range)


@pytest.mark.parametrize("stated_rpm", [0, -1, np.inf, np.nan])
def test_invalid_stated_speed_is_rejected(stated_rpm):
    with pytest.raises(ValueError, match="stated_rpm is"):
        check_stated_speed(make_spectra(), stated_rpm)

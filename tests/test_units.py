import pytest

from rotorwatch.errors import BadInput
from rotorwatch.units import get_g_per_unit


@pytest.mark.parametrize(
    ("unit", "sensitivity", "expected_factor"),
    [
        ("g", None, 1),
        (" G ", None, 1),
        ("mg", None, 0.001),
        *[(unit, None, 0.101972) for unit in ("m/s²", "m/s2", "m/s^2", "M/SEC**2", "m s-2", "m·s⁻²")],
        ("mm/s²", None, 0.000101972),
        ("g", "100 mV/g", 1),
        ("V", 100, 10),
        ("V", "0.1 V/g", 10),
        ("mV", "100", 0.01),
        ("volts", "10.2 mV/(m/s²)", 9.99722),
        ("counts", 16384, 1 / 16384),
        ("LSB", "0.061 mg/LSB", 0.000061),
        ("full scale", "50 g/FS", 50),
    ],
)
def test_unit_converts_to_g(unit, sensitivity, expected_factor):
    assert get_g_per_unit(unit, sensitivity) == pytest.approx(expected_factor, rel=1e-5)


@pytest.mark.parametrize("unit", [None, "", "V", "counts", "FS"])
def test_uncalibrated_unit_has_no_conversion_factor(unit):
    assert get_g_per_unit(unit) is None


@pytest.mark.parametrize(
    ("unit", "sensitivity", "expected_error"),
    [
        ("gee", None, "not known"),
        ("mm/s", None, "velocity"),
        ("m/s", None, "velocity"),
        ("Pa", None, "pressure"),
        ("V", "4 mV/(mm/s)", "sensitivity"),
        ("FS", "100 mV/g", "sensitivity"),
        ("V", 0, "sensitivity"),
        ("V", -100, "sensitivity"),
        ("V", float("nan"), "sensitivity"),
        (None, 100, "needs the unit"),
    ],
)
def test_invalid_unit_or_sensitivity_is_rejected(unit, sensitivity, expected_error):
    with pytest.raises(BadInput, match=expected_error):
        get_g_per_unit(unit, sensitivity)

import numpy as np
import pytest

from rotorwatch.captures import MAX_SAMPLES, make_capture, split_capture
from rotorwatch.errors import BadInput

VALID_ARGUMENTS = {
    "machine": "pump",
    "sensor": "de",
    "time": 1e9,
    "rate": 12_000,
    "samples": np.sin(np.arange(4096.0)),
    "unit": "g",
}


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("machine", ""),
        ("machine", "a\nb"),
        ("sensor", "x" * 129),
        ("time", float("nan")),
        ("time", 1e15),
        ("rate", 0),
        ("rate", float("inf")),
        ("unit", "gee"),
        ("unit", "mm/s"),
        ("rpm", -1),
        ("bearing", "no such"),
        ("samples", np.zeros((2, 4096))),
        ("samples", np.zeros(100)),
        ("samples", np.zeros(MAX_SAMPLES + 1, np.int16)),
        ("samples", np.r_[np.zeros(4096), np.nan]),
        ("samples", np.r_[np.zeros(4096), 1e300]),
        ("speed_profile", np.ones((2, 2))),
        ("speed_profile", np.array([900])),
        ("speed_profile", np.ones(4097)),
        ("speed_profile", np.array([900, -1])),
        ("speed_profile", np.array([900, np.nan])),
    ],
)
def test_invalid_value_is_rejected_with_its_field_name(field, value):
    with pytest.raises(BadInput, match=field):
        make_capture(**VALID_ARGUMENTS | {field: value})


def test_unit_sets_the_scale_and_int16_samples_are_not_converted():
    capture = make_capture(**VALID_ARGUMENTS | {"samples": np.arange(4096, dtype=np.int16), "unit": "mg"})
    assert (capture.samples.dtype, capture.scale) == (np.int16, 0.001)
    assert make_capture(**VALID_ARGUMENTS | {"unit": None}).scale is None


def test_mean_of_the_speed_profile_is_the_default_speed():
    capture = make_capture(**VALID_ARGUMENTS, speed_profile=np.array([900, 1500]))
    assert (capture.rpm, capture.speed_profile.dtype) == (1200, np.float32)
    assert make_capture(**VALID_ARGUMENTS, speed_profile=np.array([900, 1500]), rpm=1190).rpm == 1190


def test_long_speed_profile_is_decimated():
    capture = make_capture(
        **VALID_ARGUMENTS | {"samples": np.zeros(100_000)}, speed_profile=np.linspace(900, 1500, 100_000)
    )
    assert capture.speed_profile == pytest.approx(np.linspace(900, 1500, 65_536))


def test_each_part_of_a_capture_has_its_own_speeds():
    first, second = split_capture(make_capture(**VALID_ARGUMENTS, speed_profile=np.array([900, 1500])), 2)
    assert [first.rpm, second.rpm] == pytest.approx([1050, 1350], abs=0.1)
    assert second.speed_profile == pytest.approx([1200, 1500], abs=0.1)
    assert np.array_equal(second.samples, VALID_ARGUMENTS["samples"][2048:].astype(np.float32))


def test_digest_is_equal_for_a_retry_and_differs_for_another_capture_time():
    first_digest, retry_digest, later_digest = (
        make_capture(**VALID_ARGUMENTS | {"time": time}).origin.digest for time in (1e9, 1e9, 1e9 + 0.001)
    )
    assert first_digest == retry_digest != later_digest

import numpy as np
import pandas as pd
import pytest

from rotorwatch.errors import BadInput
from rotorwatch.io import load_channel, read_manifest, split_into_captures

SAMPLE_RATE_HZ = 4000
TIMES = np.arange(8 * SAMPLE_RATE_HZ) / SAMPLE_RATE_HZ
SPEEDS_RPM = 900 + 60 * TIMES
PULSES = 5.0 * (3 * np.cumsum(SPEEDS_RPM) / 60 / SAMPLE_RATE_HZ % 1 < 0.3)  # three per revolution


@pytest.fixture
def load_captures(tmp_path):
    def load_captures(columns, **cells):
        vibration = np.random.default_rng(0).normal(0, 1, len(TIMES))
        pd.DataFrame({"time": TIMES, "x": vibration, **columns}).to_csv(tmp_path / "run.csv", index=False)
        pd.DataFrame([{"path": "run.csv", "unit": "g", **cells}]).to_csv(tmp_path / "manifest.csv", index=False)
        [row] = read_manifest(tmp_path / "manifest.csv")
        return list(split_into_captures(load_channel(row), "fan", "de", 0, row.rpm, seconds=4))

    return load_captures


@pytest.mark.parametrize(
    ("columns", "cells"),
    [
        ({"RPM": SPEEDS_RPM}, {}),
        ({"shaft [rpm]": -SPEEDS_RPM}, {}),
        ({"rpm": np.where(np.arange(len(TIMES)) % 40, np.nan, SPEEDS_RPM)}, {}),
        ({"shaft [Hz]": SPEEDS_RPM / 60}, {"tachometer": "shaft"}),
        ({"aux": PULSES}, {"tachometer": 2, "pulses_per_revolution": 3, "rpm": 1480}),
    ],
    ids=["named rpm", "reversed", "sparse", "in hertz", "pulses"],
)
def test_each_capture_gets_its_part_of_the_speed_profile(load_captures, columns, cells):
    first, second = load_captures(columns, **cells)
    assert (first.rpm, second.rpm) == pytest.approx((1020, 1260), rel=1e-3)
    assert second.speed_profile == pytest.approx(np.linspace(1140, 1380, len(second.speed_profile)), rel=0.02)


@pytest.mark.parametrize(("cell", "expected_rpm"), [("1480", 1480), ("900-1480", None)])
def test_stated_speed_overrides_the_default_rpm_column(load_captures, cell, expected_rpm):
    capture, _ = load_captures({"rpm": np.full(len(TIMES), 77)}, rpm=cell)
    assert (capture.rpm, capture.speed_profile) == (expected_rpm, None)


@pytest.mark.parametrize(
    ("cells", "expected_error"),
    [
        ({"tachometer": "aux"}, "aux has no regular pulses"),
        ({"tachometer": "z"}, "no channel 'z'"),
        ({"pulses_per_revolution": 2}, "no tachometer channel"),
    ],
)
def test_unusable_tachometer_is_rejected(load_captures, cells, expected_error):
    with pytest.raises(BadInput, match=f"line 2: .*run.csv: .*{expected_error}"):
        load_captures({"aux": np.zeros(len(TIMES))}, **cells)

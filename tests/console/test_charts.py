import numpy as np
import pytest

from rotorwatch.alarms import trends
from rotorwatch.bearings import build_planetary_gear, parse_bearing
from rotorwatch.features.snapshots import build_snapshot
from rotorwatch.records import SpectrumSnapshot
from rotorwatch_services.console import charts
from tests.console.harness import make_verdict


def make_trend(times, **fields):
    trend = trends.Trend()
    for timestamp in times:
        trends.append_trend_point(trend, make_verdict("pump", timestamp=timestamp, **fields))
    return trend


@pytest.mark.parametrize("outlier_time", [1.0, 4e9])
def test_point_before_a_clock_jump_of_years_is_excluded_from_the_trend(outlier_time):
    times = [1.7e9 + 3600 * hour for hour in range(12)]
    expected = charts.render_trends(make_trend(times, distance=0.5), {})
    assert charts.render_trends(make_trend([outlier_time, *times], distance=0.5), {}) == expected


def test_constant_uncalibrated_trend_with_equal_timestamps_renders_without_nan():
    trend = make_trend([1.7e9] * 3, rms=0.0)
    plots = charts.render_trends(trend, {"opened": 1.7e9})
    assert list(plots) == ["Anomaly distance", "Acceleration"]
    assert "nan" not in "".join(plots.values())
    assert charts.render_sparkline(trend) == ""


def test_spectra_render_without_baseline_or_speed_and_mark_fault_harmonics():
    hz, levels = np.linspace(1, 1000, 256), np.zeros(256, np.float16)
    unmarked, marked = (
        SpectrumSnapshot(hz, levels, None, hz, levels, None, marks) for marks in ({}, {"shaft": 25, "inner race": 120})
    )
    unmarked_svg, marked_svg = (
        plots["Envelope spectrum"] for plots in charts.render_spectra([unmarked, marked], "inner_race")
    )
    assert "measured" in unmarked_svg
    assert "baseline<" not in unmarked_svg
    assert all(f">{name}<" in marked_svg for name in ("inner race", "2×", "3×"))


@pytest.mark.parametrize("condition", [None, "gear"])
def test_gear_mesh_is_marked_in_the_spectrum_and_tooth_impacts_in_the_envelope_spectrum(condition):
    snapshot = build_snapshot(
        np.zeros((2, 256), np.float16),
        None,
        12800,
        25,
        (parse_bearing("6205"),),
        (build_planetary_gear(19, 35, 89, 3),),
    )
    [plots] = charts.render_spectra([snapshot], condition)
    assert ">gear mesh<" in plots["Spectrum"]
    assert all(f">{member} tooth<" in plots["Envelope spectrum"] for member in ("sun", "planet", "ring"))
    assert (">outer race<" in plots["Envelope spectrum"]) == (condition is None)

"""The console's spectrum and trend plots. A wide plot also has a narrow variant, whose text is legible on a phone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from rotorwatch.alarms.trends import Trend
from rotorwatch.arrays import Array
from rotorwatch.records import SpectrumSnapshot
from rotorwatch.reporting.plots import GREY, ORANGE, Line, render_line_plot

_BLUE = "#3b82f6"  # has enough contrast on both the light and the dark theme
_NARROW_WIDTH_PX, _WIDE_WIDTH_PX, _SPECTRUM_HEIGHT_PX = 330, 560, 240
_TREND_WIDTH_PX, _TREND_HEIGHT_PX = 360, 190
_SPARKLINE_WIDTH_PX, _SPARKLINE_HEIGHT_PX = 100, 24  # the viewBox in fleet.html
_SPARKLINE_MIN_FULL_SCALE = 2.0  # anomaly distance; keeps healthy noise near the bottom

_ENVELOPE_TITLE = "Envelope spectrum"
_MIN_BIN_COUNT = 8
_MARKED_HARMONICS = (2, 3)
_ENVELOPE_SPAN_HARMONICS = 3.4  # of the highest fault frequency
_ENVELOPE_MIN_SPAN_ORDERS = 12
_GEAR_ENVELOPE_SPAN_HARMONICS = 4.4  # of the highest tooth impact frequency
_LOW_BAND_ORDERS = 10.5
_LOW_BAND_FRACTION = 1 / 16  # of the bandwidth, if the shaft speed is unknown
_HEADROOM_PER_MARK, _MAX_HEADROOM = 0.1, 0.4  # fractions of the level range, reserved for the labels of marks

_TIME_UNITS_S = (("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1))
_MIN_UNITS_PER_AXIS = 3
_CLOCK_JUMP_S = 365 * 86400
_TREND_HEADROOM_FACTOR = 1.25


class _Panel(NamedTuple):
    lines: list[Line]
    marks: dict[str, float]  # frequencies in Hz, by label


def _create_range_line(x: Array, y_min: float, y_max: float) -> Line:
    """Return an invisible line that extends the y axis to `y_min` and `y_max`."""
    return Line(x[[0, -1]], np.array([y_min, y_max]), color="none")


def _create_spectrum_lines(hz: Array, levels: Array, baseline: Array | None, max_hz: float) -> list[Line]:
    bins = slice(max(_MIN_BIN_COUNT, int(np.searchsorted(hz, max_hz))))
    series = ((baseline, "baseline", GREY), (levels, "measured", _BLUE))
    return [Line(hz[bins], y[bins].astype(float), label, color) for y, label, color in series if y is not None]


def _find_fault_mark(snapshot: SpectrumSnapshot, condition: str | None) -> str | None:
    """Return the label of the fault frequency of `condition`. For a gear, use the member whose level rose most."""
    tooth_marks = {label: hz for label, hz in snapshot.marks.items() if "tooth" in label}
    if condition == "gear" and tooth_marks:
        baseline = snapshot.envelope_baseline
        deltas_db = snapshot.envelope if baseline is None else snapshot.envelope - baseline
        return max(tooth_marks, key=lambda label: np.interp(tooth_marks[label], snapshot.envelope_hz, deltas_db))
    return None if condition is None else condition.replace("_", " ")


def _build_panels(snapshot: SpectrumSnapshot, fault_mark: str | None) -> dict[str, _Panel]:
    """Return the snapshot's panels by title."""
    mesh_marks = {label: hz for label, hz in snapshot.marks.items() if label.startswith("gear mesh")}
    envelope_marks = {label: hz for label, hz in snapshot.marks.items() if label not in mesh_marks}
    if shaft_hz := envelope_marks.get("shaft"):
        shaft_marks = {"shaft": shaft_hz} | {f"{n}×": n * shaft_hz for n in _MARKED_HARMONICS}
        low_band_hz = _LOW_BAND_ORDERS * shaft_hz
        envelope_max_hz = max(
            _ENVELOPE_SPAN_HARMONICS * max(envelope_marks.values()), _ENVELOPE_MIN_SPAN_ORDERS * shaft_hz
        )
    else:
        shaft_marks, low_band_hz, envelope_max_hz = {}, _LOW_BAND_FRACTION * snapshot.spectrum_hz[-1], np.inf
    if fault_mark in envelope_marks:
        if "tooth" in fault_mark:  # bearing frequencies are much higher, and would compress the tooth marks
            envelope_marks = {label: hz for label, hz in envelope_marks.items() if "tooth" in label}
            envelope_max_hz = _GEAR_ENVELOPE_SPAN_HARMONICS * max(envelope_marks.values())
        envelope_marks |= {f"{n}×": n * envelope_marks[fault_mark] for n in _MARKED_HARMONICS}
    spectrum = snapshot.spectrum_hz, snapshot.spectrum, snapshot.spectrum_baseline
    envelope = snapshot.envelope_hz, snapshot.envelope, snapshot.envelope_baseline
    return {
        "Spectrum": _Panel(_create_spectrum_lines(*spectrum, np.inf), mesh_marks),
        "Low-frequency spectrum": _Panel(_create_spectrum_lines(*spectrum, low_band_hz), shaft_marks),
        _ENVELOPE_TITLE: _Panel(_create_spectrum_lines(*envelope, envelope_max_hz), envelope_marks),
    }


def render_spectra(snapshots: Sequence[SpectrumSnapshot], condition: str | None) -> list[dict[str, Markup]]:
    """Return each snapshot's plots by title. Plots with the same title share their y axis, for comparison."""
    panel_sets = [_build_panels(snapshot, _find_fault_mark(snapshots[0], condition)) for snapshot in snapshots]

    def render_panel(title: str, panel: _Panel) -> Markup:
        levels = np.concatenate([line.y for panels in panel_sets for line in panels[title].lines])
        min_db, max_db = np.nanmin(levels), np.nanmax(levels)
        headroom_db = (max_db - min_db) * min(_HEADROOM_PER_MARK * len(panel.marks), _MAX_HEADROOM)
        lines = [_create_range_line(panel.lines[0].x, min_db, max_db + headroom_db), *panel.lines]
        narrow = render_line_plot(lines, "Hz", "dB", panel.marks, _NARROW_WIDTH_PX, _SPECTRUM_HEIGHT_PX)
        if title != _ENVELOPE_TITLE:
            return narrow
        wide = render_line_plot(lines, "Hz", "dB", panel.marks, _WIDE_WIDTH_PX, _SPECTRUM_HEIGHT_PX)
        return Markup('<div class="wide">{}</div><div class="narrow">{}</div>').format(wide, narrow)

    return [{title: render_panel(title, panel) for title, panel in panels.items()} for panels in panel_sets]


def render_trends(trend: Trend, event_times: dict[str, float]) -> dict[str, Markup]:
    """Return a plot of each available level, by title. `event_times` are capture times to mark, by label."""
    order = np.argsort(trend.times, kind="stable")
    # Plot only the segment with the latest point: a clock jump of years would compress it into one pixel.
    segments = np.split(order, np.flatnonzero(np.diff(trend.times[order]) > _CLOCK_JUMP_S) + 1)
    order = next(segment for segment in segments if len(order) - 1 in segment)
    times, (distance, rms, velocity) = trend.times[order], trend.levels[order].T
    unit, unit_s = next(
        ((name, size_s) for name, size_s in _TIME_UNITS_S if times[-1] - times[0] >= _MIN_UNITS_PER_AXIS * size_s),
        _TIME_UNITS_S[-1],
    )
    x, x_label = (times - times[-1]) / unit_s, f"{unit} from the latest capture"

    def render_level(y_label: str, y: Array, *reference_lines: Line, marks: dict[str, float] | None = None) -> Markup:
        range_line = _create_range_line(x, 0, _TREND_HEADROOM_FACTOR * np.nanmax(y, initial=0))
        lines = [range_line, *reference_lines, Line(x, y, color=_BLUE)]
        return render_line_plot(lines, x_label, y_label, marks, _TREND_WIDTH_PX, _TREND_HEIGHT_PX)

    distance = np.where(distance > 0, distance, np.nan)  # 0 is stored while a machine is learning or stopped
    threshold = Line(x, np.ones_like(x), "anomaly threshold", ORANGE)
    event_marks = {label: (time - times[-1]) / unit_s for label, time in event_times.items()}
    is_calibrated = np.isfinite(velocity).any()
    plots = {
        "Anomaly distance": render_level("", distance, threshold, marks=event_marks),
        "Acceleration": render_level("g RMS" if is_calibrated else "RMS", rms),
    }
    if is_calibrated:
        plots["Velocity"] = render_level("mm/s RMS", velocity)
    return plots


def render_sparkline(trend: Trend) -> str:
    """Return the anomaly distance, on a logarithmic scale, as the `points` attribute of an SVG polyline."""
    distance = trend.levels[:, 0]
    levels = np.log1p(distance[distance > 0])
    full_scale = levels.max(initial=np.log1p(_SPARKLINE_MIN_FULL_SCALE))
    xs = np.linspace(0, _SPARKLINE_WIDTH_PX, len(levels))
    ys = _SPARKLINE_HEIGHT_PX - 1 - (_SPARKLINE_HEIGHT_PX - 2) * levels / full_scale  # a margin of 1 px
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))

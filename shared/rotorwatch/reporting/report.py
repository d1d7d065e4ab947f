"""The self-contained HTML report of `rotorwatch diagnose`."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from rotorwatch.arrays import Array
from rotorwatch.reporting.plots import GREY, Line, render_line_plot
from rotorwatch.reporting.survey import ChannelResult, Survey

MAX_PLOTTED_CHANNELS = 60  # the others appear only in the table
_STATUSES = ("critical", "warning", "unchecked", "ok")  # in the order of the report
_MARKED_HARMONICS = (2, 3, 4)
_MAX_PLOTTED_HARMONIC = 4.5  # of the highest marked frequency, in the envelope spectrum
_DRIFT_CUTOFF_HZ = 5.0
_PASSBAND_FRACTION = 0.92  # of the spectrum's range; the anti-aliasing filter rolls off above it
_WAVEFORM_HEIGHT, _SPECTRUM_HEIGHT = 190, 280  # in SVG user units


def render_diagnosis_report(results: Sequence[ChannelResult], survey: Survey) -> str:
    evaluated_results = sorted(
        (result for result in results if result.verdict), key=lambda result: _STATUSES.index(result.status)
    )
    environment = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    return environment.get_template("report.html").render(
        results=evaluated_results,
        plot_sets=[_render_plots(result) for result in evaluated_results[:MAX_PLOTTED_CHANNELS]],
        errors=list(dict.fromkeys(result.error for result in results if result.error is not None)),
        status_counts=Counter(result.status for result in evaluated_results),
        survey=survey,
        now=datetime.now(UTC),
    )


def _render_plots(result: ChannelResult) -> dict[str, Markup]:
    """The SVG plots of one channel, by title."""
    unit_label = {None: "Unit unknown", "FS": "Full scale"}.get(result.unit) or str(result.unit)
    waveforms = {"Waveform": _join_segments(result.overview_segments), "Waveform detail": result.detail_waveform}
    onset_marker = (
        {"fault starts": result.fault_interval[0]} if result.fault_interval and result.fault_interval[0] else {}
    )
    plots = {
        title: render_line_plot(
            [Line(*waveform)],
            "Time (s)",
            unit_label,
            onset_marker if title == "Waveform" else {},
            height=_WAVEFORM_HEIGHT,
        )
        for title, waveform in waveforms.items()
        if waveform is not None
    }
    if result.verdict and (snapshot := result.verdict.snapshot):
        markers = snapshot.marks
        component = result.verdict.condition.replace("_", " ")
        harmonic_markers = {f"{n}×": n * markers[component] for n in _MARKED_HARMONICS if component in markers}
        max_envelope_hz = _MAX_PLOTTED_HARMONIC * max(markers.values()) if len(markers) > 1 else np.inf
        min_hz = min([_DRIFT_CUTOFF_HZ, *(marker_hz / 2 for marker_hz in markers.values())])
        max_hz = _PASSBAND_FRACTION * snapshot.spectrum_hz[-1]
        spectrum = _build_lines(snapshot.spectrum_hz, snapshot.spectrum, snapshot.spectrum_baseline, min_hz, max_hz)
        envelope = _build_lines(snapshot.envelope_hz, snapshot.envelope, snapshot.envelope_baseline, 0, max_envelope_hz)
        plots["Spectrum"] = render_line_plot(
            spectrum, "Frequency (Hz)", "dB", markers, height=_SPECTRUM_HEIGHT, log_x=True
        )
        plots["Envelope spectrum"] = render_line_plot(
            envelope, "Frequency (Hz)", "dB above noise floor", markers | harmonic_markers, height=_SPECTRUM_HEIGHT
        )
    return plots


def _build_lines(
    frequencies_hz: Array, levels_db: Array, baseline_db: Array | None, min_hz: float, max_hz: float
) -> list[Line]:
    in_band = (frequencies_hz > min_hz) & (frequencies_hz <= max_hz)
    if baseline_db is None:
        return [Line(frequencies_hz[in_band], levels_db[in_band])]
    return [
        Line(frequencies_hz[in_band], baseline_db[in_band], "baseline", GREY),
        Line(frequencies_hz[in_band], levels_db[in_band], "this recording"),
    ]


def _join_segments(segments: Sequence[Array]) -> Array:
    """Concatenate `segments` with NaN separators, so that the plotted line does not bridge a gap."""
    return np.hstack([columns for segment in segments for columns in (segment, [[segment[0, -1]], [np.nan]])])

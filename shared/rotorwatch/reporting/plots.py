"""Line plots as inline SVG, for pages without external resources. Text and grid lines inherit the page's color."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from rotorwatch.arrays import Array

BLUE, GREY, ORANGE = "#2563eb", "#94a3b8", "#c2570c"
_LEFT_PX, _RIGHT_PX, _TOP_PX, _BOTTOM_PX = 52, 12, 24, 38  # margins
_HEADER_BASELINE_PX = 12  # of the y label and the legend
_CHARACTER_WIDTH_PX = 6.4  # an estimate, to keep labels from overlapping
_MARK_HEADROOM_PX, _MARK_ROW_HEIGHT_PX, _MARK_PADDING_PX = 24, 13, 3
_MARK_ROW_COUNT = 5
_X_TICK_SPACING_PX, _LOG_TICK_SPACING_PX, _Y_TICK_SPACING_PX = 110, 70, 40
_TICK_COUNT_TOLERANCE = 1.4  # factor by which the number of ticks may exceed its target
_TICK_MULTIPLIERS = (1, 2, 5)
_Y_MARGIN_FRACTION = 0.06


@dataclass(frozen=True)
class Line:
    x: Array  # ascending
    y: Array  # NaN leaves a gap
    label: str = ""
    color: str = BLUE


def render_line_plot(
    lines: Sequence[Line],
    x_label: str,
    y_label: str,
    marks: Mapping[str, float] | None = None,
    width: int = 960,
    height: int = 240,
    log_x: bool = False,
) -> Markup:
    """Return an SVG element of `width` by `height` pixels. Later lines are drawn over earlier ones.

    `marks` are x values by label, drawn as vertical lines. Long lines are decimated with their peaks preserved.
    With `log_x`, every x must be positive.
    """
    right, bottom = width - _RIGHT_PX, height - _BOTTOM_PX
    transform_x = np.log10 if log_x else np.asarray
    x_range = _compute_range([line.x for line in lines], 0)
    y_range = _compute_range([line.y for line in lines], _Y_MARGIN_FRACTION)

    def scale_x(x: Array | float) -> Array:
        return np.asarray(np.interp(transform_x(x), transform_x(x_range), (_LEFT_PX, right)))

    def scale_y(y: Array | float) -> Array:
        return np.asarray(np.interp(y, y_range, (bottom, _TOP_PX + (_MARK_HEADROOM_PX if marks else 0))))

    if log_x:
        x_ticks = _compute_log_ticks(*x_range, width // _LOG_TICK_SPACING_PX)
    else:
        x_ticks = _compute_linear_ticks(*x_range, width // _X_TICK_SPACING_PX)
    elements = []
    for tick in x_ticks:
        x = scale_x(tick)
        elements.append(_render_grid_line(f"M{x:.1f} {_TOP_PX}V{bottom}"))
        elements.append(_render_text(x, bottom + 15, f"{tick:,.10g}", "middle"))
    for tick in _compute_linear_ticks(*y_range, height // _Y_TICK_SPACING_PX):
        y = scale_y(tick)
        elements.append(_render_grid_line(f"M{_LEFT_PX} {y:.1f}H{right}"))
        elements.append(_render_text(_LEFT_PX - 6, y + 4, f"{tick:.6g}", "end"))
    elements.append(_render_text((_LEFT_PX + right) / 2, height - 4, x_label, "middle"))
    elements.append(_render_text(0, _HEADER_BASELINE_PX, y_label, "start"))
    mark_positions = {label: float(scale_x(x)) for label, x in (marks or {}).items() if x_range[0] < x < x_range[1]}
    elements += _render_marks(mark_positions, bottom, right)
    legend_x = float(right)
    for line in lines:
        path_data = _format_path_data(scale_x(line.x), scale_y(line.y))
        elements.append(
            Markup('<path d="{}" fill="none" stroke="{}" stroke-linejoin="round"/>').format(path_data, line.color)
        )
        if line.label:
            elements.append(_render_text(legend_x, _HEADER_BASELINE_PX, f"━ {line.label}", "end", line.color))
            legend_x -= _CHARACTER_WIDTH_PX * (len(line.label) + 4)
    return Markup(
        '<svg class="plot" viewBox="0 0 {} {}" role="img" aria-label="{} against {}" font-size="12">{}</svg>'
    ).format(width, height, y_label, x_label, Markup().join(elements))


def _compute_range(arrays: Sequence[Array], margin_fraction: float) -> tuple[float, float]:
    """Return the padded range of the finite values. It has a positive width even for constant or empty input."""
    values = np.concatenate([np.empty(0), *arrays])
    values = values[np.isfinite(values)]
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
    padding = margin_fraction * (high - low) if high > low else abs(high) / 10 or 1
    return low - padding, high + padding


def _compute_linear_ticks(low: float, high: float, target_count: int) -> list[float]:
    min_step = (high - low) / max(target_count, 1) / _TICK_COUNT_TOLERANCE
    decade = 10 ** math.floor(math.log10(min_step))
    step = next(multiplier * decade for multiplier in (*_TICK_MULTIPLIERS, 10) if multiplier * decade >= min_step)
    return [index * step for index in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _compute_log_ticks(low: float, high: float, target_count: int) -> list[float]:
    exponents = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    multipliers = _TICK_MULTIPLIERS if len(_TICK_MULTIPLIERS) * math.log10(high / low) <= target_count else (1,)
    ticks = (multiplier * 10.0**exponent for exponent in exponents for multiplier in multipliers)
    return [tick for tick in ticks if low <= tick <= high]


def _render_grid_line(path_data: str) -> Markup:
    return Markup('<path d="{}" stroke="currentColor" opacity=".12"/>').format(path_data)


def _render_text(x: Array | float, y: Array | float, text: str, anchor: str, color: str = "currentColor") -> Markup:
    return Markup('<text x="{:.1f}" y="{:.1f}" text-anchor="{}" fill="{}">{}</text>').format(
        float(x), float(y), anchor, color, text
    )


def _render_marks(positions: dict[str, float], bottom: int, right: int) -> list[Markup]:
    """Draw a dashed line at each pixel position, with its label in the highest row where it overlaps no other."""
    dashed_line = Markup('<path d="M{:.1f} {}V{}" stroke="{}" stroke-dasharray="3 3" opacity=".7"/>')
    elements, row_ends = [], [0.0] * _MARK_ROW_COUNT
    for label, x in sorted(positions.items(), key=lambda item: item[1]):
        label_width = _CHARACTER_WIDTH_PX * len(label) + 2 * _MARK_PADDING_PX
        label_x = x + _MARK_PADDING_PX if x + label_width < right else x - label_width
        row = next((row for row, end in enumerate(row_ends) if end <= label_x), int(np.argmin(row_ends)))
        row_ends[row] = label_x + label_width
        row_top = _TOP_PX + _MARK_ROW_HEIGHT_PX * row
        elements.append(dashed_line.format(x, row_top, bottom, ORANGE))
        elements.append(_render_text(label_x, row_top + 10, label, "start", ORANGE))
    return elements


def _format_path_data(x: Array, y: Array) -> str:
    """Return one subpath per finite segment, with min/max decimation of the points in each pixel column."""
    segments = np.flatnonzero(np.diff(np.isfinite(y), prepend=False, append=False)).reshape(-1, 2)
    subpaths = []
    for start, stop in segments:
        xs, ys = x[start:stop], y[start:stop]
        column_starts = np.flatnonzero(np.diff(np.floor(xs), prepend=-1))
        if len(xs) > 2 * len(column_starts):
            xs = np.repeat(xs[column_starts], 2)
            extremes = np.maximum.reduceat(ys, column_starts), np.minimum.reduceat(ys, column_starts)
            ys = np.column_stack(extremes).ravel()
        points = zip(xs.tolist(), ys.tolist(), strict=True)
        subpaths.append("M" + " ".join(f"{x_px:.1f},{y_px:.1f}" for x_px, y_px in points))
    return "".join(subpaths)

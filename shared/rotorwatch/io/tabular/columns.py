"""Classification of numeric columns as time, row counter or waveform, and their conversion to channels."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rotorwatch.arrays import Array
from rotorwatch.errors import BadInput
from rotorwatch.io.channels import Channel, Gap, SampleSource
from rotorwatch.io.metadata import (
    SECONDS_PER_UNIT,
    Metadata,
    infer_quantity,
    normalize_name,
    parse_metadata,
    split_unit,
)
from rotorwatch.io.tabular.timing import MAX_UNIX_SECONDS, MIN_UNIX_SECONDS, Timing, are_rates_close, estimate_timing
from rotorwatch.units import normalize_unit

# The leading and trailing cells of a column that are checked for sensor identifiers.
ID_HEAD_CELLS, ID_TAIL_CELLS = 64, 8

_TIME_NAME = re.compile(r"(.* )?(t|ts|time|timestamps?|datetime|zeit|temps|tiempo|elapsed|epoch|utc|x value)( .*)?")
_UNAMBIGUOUS_TIME_NAME = re.compile(r"time|timestamps?|time stamp|date ?time|zeit")
_COUNTER_NAME = re.compile(
    r"(sample |row |packet )?(index|idx|number|no|nr|id|counter|seq|sequence)|unnamed 0|index level 0"
)
_SENSOR_NAME = re.compile(r"(sensor|channel|axis|device|machine|kanal|variable)( name| id)?")
_DATE_FIELD_NAME = re.compile(r"year|month|day|date")
# (name pattern, exclusive upper limit, integers only) of the hour, minute and second columns
_TIME_FIELDS = (r"h|hh|hrs?|hours?", 24, True), (r"m|mm|mins?|minutes?", 60, True), (r"s|ss|secs?|seconds?", 61, False)

_HEAD_VALUES = 4096  # inspected to classify a column
_MAX_DECREASING_FRACTION = 0.02  # of the steps of an increasing column
_MIN_UNIT_STEP_FRACTION = 0.7  # of the steps of a row counter
_MIN_MONOTONIC_FRACTION = 0.995  # of the steps of a time column with no recognized name
_MIN_TIME_INCREMENTS = 9  # of a time column with no recognized name
_MIN_REGULAR_FRACTION = 0.9  # of the rows of a time column: finite, increasing, or within the same second
_MAX_DECLARED_RATES = 4  # distinct values in a column of sample rates
_MAX_SPEED_SPREAD = 0.05  # 5th to 95th percentile, relative to the median
_MAX_SMALL_COUNTER = 256  # a counter that resets at or below this value is wrapping
_COUNTER_MODULI = (2**15, 2**16, 2**24, 2**31, 2**32)


@dataclass(frozen=True)
class Column:
    heading: str
    values: SampleSource
    unit: str | None = None  # if declared outside the heading
    is_named: bool = True  # False if the reader generated the heading
    is_time: bool = False  # the values were timestamps or times of day
    rates: tuple[float, ...] = ()  # sample rates declared for this column, in Hz
    quantity: str | None = None  # a declared quantity other than acceleration


class _Role(Enum):
    WAVEFORM = auto()
    TIME = auto()
    COUNTER = auto()
    FREQUENCY = auto()
    SENSOR_ID = auto()


class _TimeBase(NamedTuple):
    row_count: int
    stop_index: int  # excludes trailing rows with values but no time, such as totals
    timing: Timing


def make_time_column(heading: str, times: Array) -> Column:
    """Convert a datetime64 or timedelta64 array to a column of elapsed seconds."""
    return Column(heading, (times - times[0]) / np.timedelta64(1, "s"), "s", is_time=True)


def build_channels(columns: Sequence[Column], metadata: Metadata, notes: Sequence[str] = ()) -> list[Channel]:
    """Return a channel per waveform column, timed by the nearest preceding time column of its length, else the next."""
    if metadata.x_unit == "Hz":
        raise BadInput("the x axis is a frequency, so the file is a spectrum. Export the time waveform")
    columns = _merge_time_fields(_drop_empty_rows(columns))
    time_bases: list[_TimeBase] = []
    counters: list[_TimeBase] = []
    waveforms: list[tuple[Column, int]] = []  # each with the count of preceding time columns
    frequency_headings: dict[int, str] = {}  # by row count
    rates = metadata.rates
    for column in columns:
        row_count = len(column.values)
        precedes_waveforms = all(len(waveform.values) != row_count for waveform, _ in waveforms)
        role = _classify_column(column, is_only_column=len(columns) == 1, precedes_waveforms=precedes_waveforms)
        if role is _Role.FREQUENCY or row_count in frequency_headings:
            frequency_headings.setdefault(row_count, column.heading)
        elif role is _Role.TIME:
            time_bases.append(_build_time_base(column, columns, metadata.x_unit))
        elif role is _Role.COUNTER:
            counters.append(_TimeBase(row_count, row_count, Timing(None, _find_counter_gaps(column.values[:]))))
        elif role is _Role.SENSOR_ID:
            identifiers = (*column.values[:ID_HEAD_CELLS], *column.values[-ID_TAIL_CELLS:])
            parse_text_column(column.heading, [f"{identifier:g}" for identifier in identifiers])
        elif column_rates := _parse_rate_column(column):
            rates += column_rates
        else:
            waveforms.append((column, len(time_bases)))
    if frequency_headings and not waveforms:
        heading = min(frequency_headings.values())
        raise BadInput(f"{heading!r} is a frequency axis, so the file is a spectrum. Export the time waveform")
    metadata = replace(metadata, rpm=metadata.rpm or _find_constant_rpm([column for column, _ in waveforms]))
    has_unit_per_waveform = len(metadata.units) == len(waveforms)
    channels = []
    for index, (column, preceding_count) in enumerate(waveforms):
        row_count = len(column.values)
        by_priority = time_bases[:preceding_count][::-1] + time_bases[preceding_count:] + counters
        candidates = [time_base for time_base in by_priority if time_base.row_count == row_count]
        fallback = candidates[0] if candidates else _TimeBase(row_count, row_count, Timing(None))
        _, stop_index, timing = next((time_base for time_base in candidates if time_base.timing.rate), fallback)
        if stop_index < row_count:
            column = replace(column, values=column.values[:stop_index])
        timing = _reconcile_rates(timing, column.rates or rates, metadata.rate_uncertainty)
        units = metadata.units[index : index + 1] if has_unit_per_waveform else metadata.units
        channels.append(_build_channel(column, timing, replace(metadata, units=units), tuple(notes)))
    return channels


def _build_time_base(column: Column, columns: Sequence[Column], x_unit: str | None) -> _TimeBase:
    times = column.values[:]
    if len(times) > 1 and times[0] == times[1]:
        for other in columns:
            if other is not column and ((head := other.values[:ID_HEAD_CELLS]) % 1 == 0).all():
                _reject_interleaved_rows(other.heading, head)
    is_finite = np.isfinite(times)
    stop_index = len(times)
    if np.count_nonzero(is_finite) > _MIN_REGULAR_FRACTION * len(times):
        stop_index -= int(np.argmax(is_finite[::-1]))
    seconds_per_unit = _get_seconds_per_unit(column) or SECONDS_PER_UNIT.get(x_unit or "")
    timing = estimate_timing(times, seconds_per_unit)
    unit = column.unit or split_unit(column.heading)[1]
    if unit and not seconds_per_unit and not re.search(r"(?i)utc|epoch|unix", unit):
        timing = Timing(None, tuple(Gap(gap.sample, 0) for gap in timing.gaps), f"{unit!r} is not a unit of time")
    return _TimeBase(len(times), stop_index, timing)


def _parse_rate_column(column: Column) -> tuple[float, ...]:
    """Return the rates in a column such as `sample_rate`, which repeats a scalar on every row."""
    if not parse_metadata([(column.heading, float(column.values[:1][0]))]).rates:
        return ()
    values = np.unique(column.values[:])
    if len(values) > _MAX_DECLARED_RATES:
        return ()
    return parse_metadata((column.heading, float(value)) for value in values).rates


def _build_channel(column: Column, timing: Timing, metadata: Metadata, notes: tuple[str, ...]) -> Channel:
    name, heading_unit = split_unit(column.heading)
    unit = column.unit or heading_unit
    quantity = None if unit in ("g", "mg", "m/s²") else column.quantity or infer_quantity(name)
    values = column.values
    if isinstance(values, np.ndarray) and values.dtype.kind == "f" and len(values) and np.isnan(values[-1]):
        # Trailing NaN is the padding of a column that is shorter than the others.
        values = values[: np.flatnonzero(~np.isnan(values)).max(initial=-1) + 1]
    return Channel(
        name,
        values,
        timing.rate,
        unit or (None if quantity else metadata.unit),
        rpm=metadata.rpm,
        gaps=tuple(gap for gap in timing.gaps if gap.sample < len(values)),
        notes=notes,
        heading=column.heading,
        declared_quantity=quantity or (None if unit or metadata.unit else metadata.quantity),
        unknown_rate_reason=timing.unknown_rate_reason,
        rate_uncertainty=timing.rate_uncertainty,
    )


def _reconcile_rates(timing: Timing, declared_rates: tuple[float, ...], uncertainty: float) -> Timing:
    """Combine the estimated and the declared sample rates. If they conflict, the rate is unknown."""
    rates = [*declared_rates, *([timing.rate] if timing.rate else [])]
    if not rates:
        return timing
    if all(are_rates_close(rate, rates[0], uncertainty) for rate in rates):
        return Timing(timing.rate or rates[0], timing.gaps, rate_uncertainty=0 if timing.rate else uncertainty)
    conflicting = " and ".join(dict.fromkeys(f"{rate:,g}" for rate in rates[-_MAX_DECLARED_RATES:]))
    return Timing(None, timing.gaps, f"the file gives {conflicting} Hz")


def _classify_column(column: Column, is_only_column: bool, precedes_waveforms: bool) -> _Role:
    if column.is_time:
        return _Role.TIME
    if is_only_column and not column.is_named:
        return _Role.WAVEFORM
    name, heading_unit = split_unit(column.heading)
    unit = column.unit or heading_unit
    name = normalize_name(name if name[-1:].isdigit() else name.rpartition(".")[2]) if column.is_named else ""
    head = np.asarray(column.values[:_HEAD_VALUES], np.float64)
    steps = np.diff(head[np.isfinite(head)])
    is_increasing = len(steps) > 0 and (steps < 0).mean() < _MAX_DECREASING_FRACTION and bool((steps > 0).any())
    if is_increasing and precedes_waveforms and (unit == "Hz" or re.match(r"f$|freq(s|uency|uenz)?\b", name)):
        return _Role.FREQUENCY
    has_time_heading = _TIME_NAME.fullmatch(name) or _get_seconds_per_unit(column)
    # X105_DE_time is a waveform, so a name is sufficient only if it is unambiguous.
    if (has_time_heading and is_increasing) or _UNAMBIGUOUS_TIME_NAME.fullmatch(name):
        return _Role.TIME
    if _SENSOR_NAME.fullmatch(name) and name.endswith(" id"):
        return _Role.SENSOR_ID
    if _COUNTER_NAME.fullmatch(name) and not (steps % 1).any():  # pandas also names a time column `index`
        return _Role.COUNTER
    if is_only_column or not is_increasing or len(steps) < 3 or unit:
        return _Role.WAVEFORM
    if (steps == 1).mean() > _MIN_UNIT_STEP_FRACTION:
        return _Role.COUNTER
    # Vibration is never monotonic, so a monotonic column before the waveforms is the time, whatever its name.
    is_monotonic = (steps > 0).sum() >= _MIN_TIME_INCREMENTS and (steps >= 0).mean() > _MIN_MONOTONIC_FRACTION
    if not (precedes_waveforms and is_monotonic):
        return _Role.WAVEFORM
    # Small integers with steps of 0 or 1 may count packets or revolutions rather than seconds.
    return _Role.COUNTER if np.isin(steps, (0, 1)).all() and np.nanmax(head) < MIN_UNIX_SECONDS else _Role.TIME


def _get_seconds_per_unit(column: Column) -> float | None:
    last_word = normalize_name(column.heading).rpartition(" ")[2]
    unit = column.unit or split_unit(column.heading)[1] or normalize_unit(last_word)
    return SECONDS_PER_UNIT.get(unit or "") if column.is_named or column.unit else None


def _find_counter_gaps(counter: Array) -> tuple[Gap, ...]:
    """Return a gap wherever a row counter skips or resets. Integer wraparound is not a gap."""
    values = np.asarray(counter, np.float64)
    steps = np.diff(values)
    if not len(steps) or (steps == 1).mean() < _MIN_UNIT_STEP_FRACTION:
        return ()
    rows = np.flatnonzero((steps > 1) | (steps < 0))
    is_at_maximum = (values[rows] <= _MAX_SMALL_COUNTER) | np.isin(values[rows] + 1, _COUNTER_MODULI)
    is_wraparound = (steps[rows] < 0) & is_at_maximum
    return tuple(Gap(row + 1, 0) for row in rows[~is_wraparound].tolist())


def _merge_time_fields(columns: Sequence[Column]) -> Sequence[Column]:
    """Merge hour, minute, second and sub-second columns into one time column."""
    names = [normalize_name(column.heading) if column.is_named else "" for column in columns]
    for start in range(len(columns) - 3):
        fields = columns[start : start + 3]
        has_field_names = all(
            re.fullmatch(pattern, name) for (pattern, _, _), name in zip(_TIME_FIELDS, names[start:], strict=False)
        )
        is_headerless = start == 0 and not any(names)
        if not (has_field_names or is_headerless) or len({len(field.values) for field in fields}) > 1:
            continue
        if not all(
            _is_in_range(field, limit, integers_only)
            for field, (_, limit, integers_only) in zip(fields, _TIME_FIELDS, strict=True)
        ):
            continue
        hours, minutes, seconds = (np.asarray(field.values[:], np.float64) for field in fields)
        time_column = Column("time", np.unwrap(hours * 3600 + minutes * 60 + seconds, period=86400), "s", is_time=True)
        preceding = [
            column for column, name in zip(columns[:start], names, strict=False) if not _DATE_FIELD_NAME.fullmatch(name)
        ]
        merged = _merge_subseconds([*preceding, time_column, *columns[start + 3 :]], expect_microseconds=True)
        if (
            has_field_names
            or (np.diff(merged[0].values[:_HEAD_VALUES]) > 0).mean() > _MIN_REGULAR_FRACTION
            or len(merged) < len(columns) - 2
        ):
            return merged
    return _merge_subseconds(columns, expect_microseconds=False)


def _is_in_range(column: Column, limit: float, integers_only: bool = True) -> bool:
    head = np.asarray(column.values[:_HEAD_VALUES], np.float64)
    return not ((head < 0) | (head >= limit)).any() and not (integers_only and (head[np.isfinite(head)] % 1).any())


def _merge_subseconds(columns: Sequence[Column], expect_microseconds: bool) -> Sequence[Column]:
    """Add a column of milli-, micro- or nanoseconds to an adjacent column of whole seconds.

    If it has no unit, the sum must be continuous where the seconds increment.
    """
    for index, (left, right) in enumerate(pairwise(columns) if len(columns) > 2 else ()):
        for whole, fractional in ((left, right), (right, left)):
            if len(whole.values) != len(fractional.values) or not _is_whole_seconds(whole):
                continue
            if not _is_in_range(fractional, 1e9):
                continue
            seconds, subseconds = (np.asarray(column.values[:], np.float64) for column in (whole, fractional))
            declared_scale = _get_seconds_per_unit(fractional)
            max_subseconds = np.nanmax(subseconds)
            scale = declared_scale or next((size for size in (1e-3, 1e-6) if max_subseconds * size <= 1), 1e-9)
            times = seconds - np.nanmin(seconds) + subseconds * scale
            steps, is_carry = np.diff(times), np.diff(seconds) > 0
            if max_subseconds * scale > 1.001 or ((steps < 0) | is_carry).sum() * 10 >= (steps > 0).sum():
                continue
            is_continuous = is_carry.any() and np.median(steps[is_carry]) < 3 * np.median(steps[steps > 0])
            if is_continuous or declared_scale or (expect_microseconds and whole.is_time and scale == 1e-6):
                return [*columns[:index], Column("time", times, "s", is_time=True), *columns[index + 2 :]]
    return columns


def _is_whole_seconds(column: Column) -> bool:
    """Whether the column is a time in integer seconds that repeats over many rows."""
    seconds_per_unit = _get_seconds_per_unit(column)
    if seconds_per_unit not in (None, 1):
        return False
    head = column.values[:_HEAD_VALUES]
    has_time_heading = seconds_per_unit or _TIME_NAME.fullmatch(normalize_name(column.heading))
    return bool(
        (column.is_time or has_time_heading or (head > MIN_UNIX_SECONDS).all())
        and len(head) >= 2
        and _is_in_range(column, MAX_UNIX_SECONDS)
        and (np.diff(head) == 0).mean() >= _MIN_REGULAR_FRACTION
    )


def _drop_empty_rows(columns: Sequence[Column]) -> Sequence[Column]:
    """Drop all-NaN rows if a time or counter column can reveal gaps. Otherwise they mark missing samples."""
    arrays = [column.values for column in columns if isinstance(column.values, np.ndarray)]
    if len(arrays) < max(2, len(columns)) or len({len(values) for values in arrays}) > 1:
        return columns
    candidates = np.flatnonzero(np.isnan(arrays[0]))
    empty_rows = candidates[np.all([np.isnan(values[candidates]) for values in arrays], axis=0)]
    roles = (
        _classify_column(column, is_only_column=False, precedes_waveforms=index == 0)
        for index, column in enumerate(columns)
    )
    if not len(empty_rows) or all(role is _Role.WAVEFORM for role in roles):
        return columns
    return [
        replace(column, values=np.delete(values, empty_rows)) for column, values in zip(columns, arrays, strict=True)
    ]


def parse_text_column(heading: str, cells: Sequence[str]) -> Metadata:
    """Return the metadata in a text column's first and last `cells`. Raises BadInput if it names several sensors."""
    _reject_interleaved_rows(heading, np.array(cells[:ID_HEAD_CELLS]))
    # A value that occurs once may be the label of a totals row.
    repeated = sorted(cell for cell, count in Counter(cells).items() if cell and count > 1)
    if len(set(map(normalize_name, repeated))) > 1 and _SENSOR_NAME.fullmatch(normalize_name(heading)):
        raise BadInput(
            f"column {heading!r} contains both {repeated[0]!r} and {repeated[1]!r}. "
            "Save each in a separate column or file"
        )
    return parse_metadata((heading, cell) for cell in repeated[:_MAX_DECLARED_RATES])


def _reject_interleaved_rows(heading: str, head: Array) -> None:
    """Rows that cycle through the axes would be misread as one channel at a multiple of the sample rate."""
    period = len(np.unique(head))
    if 1 < period <= len(head) // 4 and np.array_equal(head[period:], head[:-period]):
        raise BadInput(f"the rows interleave {period} channels by {heading!r}. Save each channel in a separate column")


def _find_constant_rpm(columns: Sequence[Column]) -> float | None:
    for column in columns:
        if "rpm" in (column.unit, split_unit(column.heading)[1], normalize_name(column.heading)):
            speeds = np.asarray(column.values[:], np.float64)
            if len(speeds := speeds[np.isfinite(speeds)]):
                low, median, high = np.quantile(speeds, (0.05, 0.5, 0.95))
                return float(median) if high - low < _MAX_SPEED_SPREAD * median else None
    return None

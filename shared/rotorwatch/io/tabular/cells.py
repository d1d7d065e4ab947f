"""Classification of table cells, and conversion of columns of numbers and timestamps.

A row's *signature* is a string with one cell type per column, such as `tnn` for a timestamp and two numbers.
"""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from rotorwatch.arrays import Array
from rotorwatch.errors import BadInput

EMPTY, NUMBER, TIMESTAMP, TEXT = "-", "n", "t", "s"

_TIME_OF_DAY = r"(?:(?P<h>\d{1,2}):)?(?P<m>\d{1,2}):(?P<s>\d\d?)(?:[.,:](?P<f>\d+))?"
# Signatures classify cells with their digits masked, so every pattern must accept 1 wherever it accepts another digit.
_CELL_TYPES = re.compile(
    r"(?P<n>[-+\N{MINUS SIGN}]?(?:(?:\d+(?:[.,]\d+|\.)?|[.,]\d+)(?:e[-+]?\d+)?"
    r"|[1-9]\d{0,2}(?P<g>[.,'\u2019\xa0\u202f])\d{3}(?:(?P=g)\d{3})*(?:(?!(?P=g))[.,]\d+)?))"
    r"|(?P<e>|[-+]?(?:nan|inf|infinity)|n/?a|null|none|-+|#[a-z/01]+[!?]?)"
    rf"|(?P<t>(?:[\w ,./-]{{0,40}}[ T_-])?{_TIME_OF_DAY} ?(?:[ap]m)? ?(?:z|[a-z]{{3,4}}|[-+]\d\d(?::?\d\d)?)?)",
    re.IGNORECASE,
)
_MASK_DIGITS = str.maketrans("023456789", "1" * 9)  # rows that differ only in digits share a cache entry
_AMBIGUOUS_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 is either 1234 or 1.234
_TICKS_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


def classify_cell(cell: str) -> str:
    match = _CELL_TYPES.fullmatch(cell)
    return TEXT if not match else EMPTY if match.lastgroup == "e" else str(match.lastgroup)


def get_signature(row: Sequence[str]) -> str:
    """Return the row's cell types, without trailing empty cells."""
    return _get_cached_signature("\0".join(row).translate(_MASK_DIGITS))


@lru_cache(maxsize=256)
def _get_cached_signature(joined_cells: str) -> str:
    return "".join(map(classify_cell, joined_cells.split("\0"))).rstrip(EMPTY)


def find_data_signature(signatures: Sequence[str]) -> str:
    """Return the most common signature in the second half of the numeric rows; the first half may be metadata."""
    numeric_signatures = [signature for signature in signatures if NUMBER in signature]
    counts = Counter(numeric_signatures[len(numeric_signatures) // 2 :])
    return counts.most_common(1)[0][0] if counts else ""


def detect_decimal_marks(cells_by_column: dict[int, list[str]], delimiter: str, default_mark: str) -> dict[int, str]:
    """Return each column's decimal mark. An ambiguous column takes the mark of the first unambiguous one."""
    unambiguous_marks = {index: _find_unambiguous_mark(cells) for index, cells in cells_by_column.items()}
    table_mark = next(filter(None, unambiguous_marks.values()), None)
    marks = {}
    for index, cells in cells_by_column.items():
        mark = unambiguous_marks[index] or table_mark
        if not mark and (example := next(filter(_AMBIGUOUS_NUMBER.fullmatch, cells), None)):
            mark = example[-4]
            if mark == delimiter or any(re.fullmatch(r"[-+]?\d{3}", cell) for cell in cells):
                raise BadInput(
                    f"{example!r} in column {index + 1} could be thousands or decimals. "
                    "Save the numbers with a decimal point and no thousands separator"
                )
        marks[index] = mark or default_mark
    return marks


def _find_unambiguous_mark(cells: list[str]) -> str | None:
    for cell in cells:
        marks = re.findall("[.,]", cell)
        if marks and classify_cell(cell) == NUMBER and not _AMBIGUOUS_NUMBER.fullmatch(cell):
            has_only_thousands_separators = len(marks) > 1 and len(set(marks)) == 1
            return str({".": ",", ",": "."}[marks[0]] if has_only_thousands_separators else marks[-1])
    return None


def convert_to_floats(column: Any) -> Array:
    """Convert a numeric Arrow column to float64, with NaN for nulls."""
    import pyarrow as pa

    # Arrow's to_numpy imports pandas if it is installed, and even a no-op cast imports the compute kernels.
    chunks = []
    for chunk in (column if column.type == pa.float64() else column.cast(pa.float64(), safe=False)).chunks:
        values = np.frombuffer(chunk.buffers()[1] or b"", np.float64)[chunk.offset :][: len(chunk)]
        if chunk.null_count:
            is_valid = np.unpackbits(np.frombuffer(chunk.buffers()[0], np.uint8), bitorder="little")
            values = np.where(is_valid[chunk.offset :][: len(chunk)], values, np.nan)
        chunks.append(values)
    return chunks[0] if len(chunks) == 1 else np.concatenate([np.empty(0), *chunks])


def compute_elapsed_seconds(column: Any) -> Array:
    """Convert an Arrow column of timestamps, times or durations to seconds since its first value."""
    import pyarrow as pa
    import pyarrow.compute as pc

    ticks = column.cast(pa.int64() if column.type.bit_width == 64 else pa.int32())
    return convert_to_floats(pc.subtract(ticks, pc.first(ticks))) / _TICKS_PER_SECOND[column.type.unit]


def parse_timestamps(blocks: Sequence[Any]) -> Array:
    """Convert the blocks of a column of timestamp strings to seconds from an arbitrary origin.

    Arrow parses ISO 8601. Of any other format only the time of day is used, so the day/month order is irrelevant.
    dateutil parses one cell per call, which is too slow for a timestamp per sample.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    arrays = [
        block.chunks if isinstance(block, pa.ChunkedArray) else [pa.array(block, pa.string())] for block in blocks
    ]
    strings = pa.chunked_array([chunk for chunks in arrays for chunk in chunks], pa.string())
    for time_zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            strings[:1].cast(pa.timestamp("ns", time_zone))  # fail early: a failing cast of the whole column is slow
            return compute_elapsed_seconds(strings.cast(pa.timestamp("ns", time_zone)))
    fields = pc.extract_regex(strings, _TIME_OF_DAY)
    hours, minutes, seconds, fractions = (
        convert_to_floats(pc.replace_substring_regex(pc.struct_field(fields, name), "^", prefix).cast(pa.float64()))
        for name, prefix in zip("hmsf", ("0", "0", "0", "0."), strict=True)
    )
    times: Array = hours * 3600 + minutes * 60 + seconds + fractions
    if not np.nansum(hours) and not np.nansum(fractions) and len(np.unique(seconds)) < 3:  # hh:mm, not mm:ss
        return np.asarray(np.where(np.isnan(times), np.nan, minutes * 3600 + seconds * 60))
    # A 12-hour period unwraps both midnight and AM/PM. Excel's mm:ss format wraps every hour.
    is_finite = np.isfinite(times)
    times[is_finite] = np.unwrap(times[is_finite], period=12 * 3600 if np.nansum(hours) else 3600)
    return times

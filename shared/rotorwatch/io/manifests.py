"""Manifests: CSV files with one row per recording, typed by hand or exported from a spreadsheet."""

import csv
import difflib
import io
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from rotorwatch.config.speed import Speed, is_speed_range, parse_speed
from rotorwatch.errors import BadInput
from rotorwatch.io.channels import Channel
from rotorwatch.io.reader import format_channel_names, read_channels, select_channel
from rotorwatch.io.tachometer import attach_tachometer
from rotorwatch.records import HEALTHY
from rotorwatch.text import parse_number, read_text
from rotorwatch.units import get_g_per_unit

COLUMNS = (
    "path", "channel", "rate", "unit", "sensitivity", "rpm", "bearing", "state", "label", "machine", "sensor", "time",
    "tachometer", "pulses_per_revolution",
)  # fmt: skip
_COLUMN_ALIASES = {
    "sample rate": "rate",
    "sampling rate": "rate",
    "fs": "rate",
    "speed": "rpm",
    "timestamp": "time",
    "pulses per revolution": "pulses_per_revolution",
}
_NULL_CELLS = {"", "na", "n/a", "#n/a", "nan", "null", "-"}
_HEADER_SEARCH_LINES = 100
_MIN_TYPO_SIMILARITY = 0.8  # difflib ratio
_LOCALE_DATE = re.compile(r"(\d{1,2})([./-])(\d{1,2})\2(\d{4}|\d\d)\b")
_UNIX_EPOCH_EXCEL_DAYS = 25569
_MAX_UNIX_SECONDS = 1e11  # a larger Unix time is in milliseconds


@dataclass(frozen=True)
class ManifestRow:
    path: Path
    channel: str | None = None
    rate: float | None = None
    unit: str | None = None
    sensitivity: str | None = None
    rpm: float | None = None
    bearing: str | None = None
    state: str | None = None
    label: str | None = None
    machine: str | None = None
    sensor: str | None = None
    time: float | None = None  # Unix time in seconds
    line: int = 0
    manifest: str = "manifest"
    rpm_range: tuple[float, float] | None = None  # in place of `rpm`, if that cell is a range
    tachometer: str | None = None  # a channel of the same file
    pulses_per_revolution: float | None = None

    @property
    def location(self) -> str:
        """The manifest and line number, as a prefix for error messages."""
        return f"{self.manifest}, line {self.line}"


def load_channel(row: ManifestRow) -> Channel:
    """Read the row's channel. Raises BadInput if it is ambiguous, has no sample rate or is not acceleration."""
    try:
        channels = _read_row_channels(row)
        channels = [channel for channel in channels if not channel.quantity] or channels[:1]
        if len(channels) > 1:
            raise BadInput(
                f"{row.path} has {len(channels)} channels ({format_channel_names(channels)}). "
                "Select one in the `channel` column"
            )
        channels[0].require_acceleration()
    except BadInput as error:
        raise BadInput(f"{row.location}: {error}") from error
    return channels[0]


def _read_row_channels(row: ManifestRow) -> list[Channel]:
    """The `tachometer` cell takes precedence over the `rpm` cell, and that over any speed in the file."""
    channels = read_channels(row.path, None, row.rate, row.unit, row.sensitivity)
    if row.rpm_range:
        channels = [replace(channel, rpm=None) for channel in channels]
    try:
        if row.tachometer or row.pulses_per_revolution or (row.rpm is None and not row.rpm_range):
            channels = attach_tachometer(channels, row.tachometer, row.pulses_per_revolution)
        return channels if row.channel is None else [select_channel(channels, row.channel)]
    except BadInput as error:
        raise BadInput(f"{row.path}: {error}") from error


def read_manifest(path: str | Path) -> list[ManifestRow]:
    text = read_text(path)
    manifest_directory = Path(path).absolute().parent
    try:
        delimiter, cells_by_line = _parse_csv(text)
    except (BadInput, csv.Error) as error:
        raise BadInput(f"{path}: {error}") from error
    parsers: dict[str, Callable[[str], Any]] = {
        "path": lambda cell: manifest_directory / cell.replace("\\", "/"),
        "rate": lambda cell: _parse_positive_number(cell, delimiter),
        "rpm": lambda cell: _parse_speed_cell(cell, delimiter),
        "time": _make_time_parser([cells["time"] for cells in cells_by_line.values() if "time" in cells]),
        "label": lambda cell: HEALTHY if cell.casefold() == HEALTHY else cell,
        "channel": _strip_number_format,
        "tachometer": _strip_number_format,
        "pulses_per_revolution": lambda cell: _parse_positive_number(cell, delimiter),
        "bearing": _strip_number_format,
        "sensitivity": lambda cell: re.sub(r"(?<=\d),(?!\d{3}\b)|(?<=\b0),", ".", cell),
    }
    rows = []
    for line_number, cells in cells_by_line.items():
        try:
            if "path" not in cells:
                raise BadInput("`path` is empty. Give the recording's path, or delete the row")
            values = {column: _parse_cell(column, cell, parsers.get(column, str)) for column, cell in cells.items()}
            get_g_per_unit(values.get("unit"))
            if isinstance(values.get("rpm"), tuple):
                values["rpm_range"] = values.pop("rpm")
        except BadInput as error:
            raise BadInput(f"{path}, line {line_number}: {error}") from error
        rows.append(ManifestRow(**values, line=line_number, manifest=str(path)))
    if not rows:
        raise BadInput(f"{path}: the manifest lists no recordings. Add a row for each below the header")
    return rows


def _parse_cell(column: str, cell: str, parser: Callable[[str], Any]) -> Any:
    try:
        return parser(cell)
    except ValueError as error:
        raise BadInput(f"`{column}` {cell[:60]!r} {error}") from error


def _parse_csv(text: str) -> tuple[str, dict[int, dict[str, str]]]:
    """Return the delimiter, and the non-null cells by line number and column name."""
    lines = io.StringIO(text, newline=None).readlines()
    for header_index, line in enumerate(lines[:_HEADER_SEARCH_LINES]):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            header = [_normalize_column_name(cell) for cell in cells]
            if "path" in header:
                _check_header(header)
                return delimiter, _parse_body(lines, header_index + 1, header, delimiter)
    raise BadInput("no header with a `path` column. A manifest is a CSV file with a row per recording")


def _parse_body(lines: list[str], start_index: int, header: list[str], delimiter: str) -> dict[int, dict[str, str]]:
    cells_by_line = {}
    reader = csv.reader(lines[start_index:], delimiter=delimiter, skipinitialspace=True)
    for raw_cells in reader:
        line_number = start_index + reader.line_num
        cells = [cell.strip() for cell in raw_cells]
        repeats_header = [_normalize_column_name(cell) for cell in cells[:2]] == header[:2]
        if not any(cells) or cells[0].startswith("# ") or repeats_header:
            continue
        if any(cells[len(header) :]):
            raise BadInput(
                f"line {line_number} has {len(cells)} columns, expected {len(header)}. "
                f"Quote any cell that contains {delimiter!r}"
            )
        cells_by_line[line_number] = {
            column: cell
            for column, cell in zip(header, cells, strict=False)
            if column in COLUMNS and cell.casefold() not in _NULL_CELLS
        }
    return cells_by_line


def _normalize_column_name(cell: str) -> str:
    name = cell.casefold().replace("_", " ").strip().lstrip("# ")
    name = re.sub(r"\s*[(\[ ](hz|rpm|utc)[)\]]?$", "", name)
    return _COLUMN_ALIASES.get(name, name)


def _check_header(header: list[str]) -> None:
    missing_columns = [column for column in COLUMNS if column not in header]
    for name in header:
        if name in COLUMNS and header.count(name) > 1:
            raise BadInput(f"the header has `{name}` twice. Remove one of the columns")
        # Unknown columns are ignored, so a misspelled one would silently lose its values.
        if name not in COLUMNS and (
            similar := difflib.get_close_matches(name, missing_columns, 1, _MIN_TYPO_SIMILARITY)
        ):
            raise BadInput(f"column {name!r} is not known. Is it `{similar[0]}`? If not, give it a less similar name")


def _strip_number_format(cell: str) -> str:
    """Restore an identifier such as 6205 that a spreadsheet formatted as 6205.0, 6205,00 or 6,205."""
    match = re.fullmatch(r"(\d+)(?:[.,'\s](\d{3}))?(?:[.,]00?)?", cell)
    return "".join(match.groups("")) if match else cell


def _parse_speed_cell(cell: str, delimiter: str) -> Speed:
    """A single speed may be 0, for a stopped machine."""
    if not is_speed_range(cell):
        return _parse_positive_number(cell, delimiter, allow_zero=True)
    try:
        return parse_speed(cell, lambda part: _parse_positive_number(part, delimiter, allow_zero=True))
    except BadInput as error:
        raise BadInput(f"`rpm`: {error}") from error


def _parse_positive_number(cell: str, delimiter: str, allow_zero: bool = False) -> float:
    cell = re.sub(r"(?i)\s*(hz|rpm)$", "", cell)
    may_be_grouped = re.fullmatch(r"[1-9]\d{0,2}([.,]\d{3})", cell)
    if may_be_grouped and (delimiter != "," or "." in cell):
        raise ValueError("could be thousands or decimals. Write it with no separator, or not with three decimals")
    try:
        value = parse_number(cell, "," if not may_be_grouped and re.search(r",[^.]*$", cell) else ".")
    except ValueError:
        value = math.nan
    if not (0 < value < math.inf or (allow_zero and value == 0)):
        raise ValueError("is not a positive number")
    return value


def _make_time_parser(cells: Sequence[str]) -> Callable[[str], float]:
    """Return a parser to Unix time. The day/month order and the use of Excel serial dates are inferred from `cells`.

    dateutil decides per cell, so it would silently read 01/02/2024 as January in a day-first column.
    """
    dates = [date for cell in cells if (date := _LOCALE_DATE.match(cell))]
    day_first = any(int(date[1]) > 12 or date[2] == "." for date in dates)
    month_first = any(int(date[3]) > 12 for date in dates)
    uses_excel_days = all(re.fullmatch(r"[3-6]\d{4}([.,]\d+)?", cell) for cell in cells)

    def parse_time(cell: str) -> float:
        if re.fullmatch(r"\d+([.,]\d+)?", cell) and not re.fullmatch(r"(19|20)\d{6}", cell):
            value = float(cell.replace(",", "."))
            if uses_excel_days:
                return round((value - _UNIX_EPOCH_EXCEL_DAYS) * 86400, 0)
            return value / 1000 if value > _MAX_UNIX_SECONDS else value
        if (date := _LOCALE_DATE.match(cell)) and day_first == month_first and int(date[1]) != int(date[3]):
            raise ValueError("could have the day or the month first. Write it like 2024-02-01T10:30:00")
        try:
            timestamp = datetime.fromisoformat(cell)
        except ValueError:
            timestamp = _parse_locale_datetime(cell, day_first and bool(date))
        return timestamp.replace(tzinfo=timestamp.tzinfo or UTC).timestamp()

    return parse_time


def _parse_locale_datetime(cell: str, day_first: bool) -> datetime:
    from dateutil.parser import parse

    try:
        # dateutil fills missing fields from `default`, so the date is complete only if two defaults give one result.
        first, second = (parse(cell, dayfirst=day_first, default=datetime(2000 + n, n, n)) for n in (1, 2))
        if first == second and isinstance(first, datetime):
            return first
    except ValueError, OverflowError:
        pass
    raise ValueError("is not a date and time. Write it like 2024-02-01T10:30:00Z")

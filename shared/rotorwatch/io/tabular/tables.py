"""Layout detection for rows of cells from text or a worksheet: preamble, header, units row and data columns."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise, zip_longest
from typing import Any

import numpy as np

from rotorwatch.arrays import Array
from rotorwatch.errors import BadInput
from rotorwatch.io.channels import Channel
from rotorwatch.io.metadata import Metadata, parse_metadata, parse_unit_label, split_unit
from rotorwatch.io.tabular.cells import (
    EMPTY,
    NUMBER,
    TEXT,
    TIMESTAMP,
    classify_cell,
    detect_decimal_marks,
    find_data_signature,
    get_signature,
    parse_timestamps,
)
from rotorwatch.io.tabular.columns import Column, build_channels, parse_text_column
from rotorwatch.text import parse_number
from rotorwatch.units import normalize_unit

HEAD_ROWS = 2000  # the data must start within this many rows
TAIL_ROWS = 32
_SIDE_METADATA_ROWS = 32  # data rows that may have settings in adjacent columns, as oscilloscopes write them
_HEADER_SEARCH_ROWS = 12
_NUMERIC_TEXT_ROWS = 8
_MAX_HEADING_CHARS = 500
_MAX_ZERO_FRACTION = 0.01  # of integer samples; if zeros are rarer, a first row of `0` is a header
_COMMENT_PREFIXES = "#%"
_AMBIGUOUS_UNITS = ("A", "°C", "N", "K", "W", "m", "h", "counts", "FS")  # their spellings are also column names
_NAMES_ROW_LABEL = re.compile(r"(?i);?(headers?|columns?|(channel )?names?|channels?|legend):?")
_UNITS_ROW_LABEL = re.compile(r"(?i)(y[ _])?(units?|einheit)([ _]label)?:?")
_COMMENT_HEADING = re.compile(r"(?i)|(comment|remark|note|event|marker|annotation)s?|kommentar")

type Rows = Sequence[Sequence[str]]


@dataclass
class Table:
    """A table's layout, and the values appended so far. Dictionaries with integer keys are by column index."""

    start_index: int  # of the first data row
    column_types: str  # one cell type per column
    decimal_marks: dict[int, str]  # of the numeric columns
    headings: list[str]
    units: list[str | None]
    metadata: Metadata
    preamble_metadata: dict[str, list[Metadata]]  # of the rows above the data, by their first non-empty cell
    notes: list[str] = field(default_factory=list)
    blocks: dict[int, list[Any]] = field(init=False)  # arrays of numbers, or of timestamp strings
    _pending_error: BadInput | None = None  # for the first invalid row, which is a footer unless data follows
    _has_error_cell: bool = False  # a spreadsheet error such as #DIV/0!; only the first adds a note

    def __post_init__(self) -> None:
        self.blocks = {index: [] for index, type_ in enumerate(self.column_types) if type_ in (NUMBER, TIMESTAMP)}

    def append_columns(self, columns: dict[int, Any]) -> None:
        if self._pending_error is not None:
            raise self._pending_error
        for index, values in columns.items():
            self.blocks[index].append(values)

    def append_rows(self, rows: Iterable[tuple[int, Sequence[str]]]) -> None:
        """Parse (line number, cells) pairs cell by cell. This is the slow path for blocks with irregular rows."""
        parsed_rows, pending_error = [], self._pending_error
        for line_number, row in rows:
            try:
                values = self._parse_row(row)
            except ValueError as error:
                pending_error = pending_error or BadInput(f"line {line_number}: {error}")
                continue
            if pending_error is None:
                parsed_rows.append(values)
                self._note_error_cell(line_number, row)
            elif any(value == value and value != "" for value in values):  # neither NaN nor an empty timestamp
                raise pending_error
        if parsed_rows:
            self.append_columns(dict(zip(self.blocks, zip(*parsed_rows, strict=True), strict=True)))
        self._pending_error = pending_error

    def _note_error_cell(self, line_number: int, row: Sequence[str]) -> None:
        if self._has_error_cell:
            return
        for index in self.blocks:
            if index < len(row) and row[index].startswith("#") and classify_cell(row[index]) == EMPTY:
                self.notes.append(f"line {line_number}: {row[index]!r} in column {index + 1} is read as an empty cell")
                self._has_error_cell = True
                return

    def _parse_row(self, row: Sequence[str]) -> list[float | str]:
        column_count = len(self.column_types)
        label = next(filter(None, row), "")
        if label in self.preamble_metadata and not _matches_signature(get_signature(row), self.column_types):
            # A logger repeats its header after a restart. The row becomes NaN, which marks a gap.
            if parse_metadata(extract_key_values([row])) not in self.preamble_metadata[label]:
                raise ValueError(f"the header is repeated with a different {label[:40]!r}. Split the file there")
            row = ()
        elif label[:1] in _COMMENT_PREFIXES and classify_cell(label) == TEXT and 0 in self.blocks:
            row = ()
        extra_types = get_signature(row[column_count:])
        if NUMBER in extra_types and not re.match(f"{EMPTY}+{TEXT}", extra_types):
            raise ValueError(
                f"the row has {column_count + len(extra_types)} columns, expected {column_count}. "
                "Remove the extra cells, or restore a missing line break"
            )
        values: list[float | str] = []
        for index in self.blocks:
            cell = row[index] if index < len(row) else ""
            is_numeric = index in self.decimal_marks
            try:
                if is_numeric:
                    values.append(parse_number(cell, self.decimal_marks[index]))
                elif classify_cell(cell) == TIMESTAMP:
                    values.append(cell)
                else:
                    raise ValueError
            except ValueError:
                if classify_cell(cell) != EMPTY:
                    expected = "a number" if is_numeric else "a timestamp"
                    raise ValueError(
                        f"{cell[:40]!r} in column {index + 1} is not {expected}. Correct or clear the cell"
                    ) from None
                values.append(np.nan if is_numeric else "")
        return values

    def to_channels(self) -> list[Channel]:
        columns = []
        for index, blocks in self.blocks.items():
            is_time = self.column_types[index] == TIMESTAMP
            values: Array = parse_timestamps(blocks) if is_time else np.concatenate([np.empty(0), *blocks])
            blocks.clear()
            heading = self.headings[index]
            if not np.isnan(values).all():
                unit = "s" if is_time else self.units[index]
                columns.append(Column(heading or f"column {index + 1}", values, unit, bool(heading), is_time))
            elif self.units[index] or split_unit(heading)[1]:
                self.notes.append(f"skipped as empty: {heading}")
        channels = build_channels(columns, self.metadata, self.notes)
        if not channels:
            reason = self.notes[0] if self.notes else "its columns are times, counters, empty or NaN"
            raise BadInput(f"the table contains no waveform ({reason})")
        return channels


def find_table(head_rows: Rows, tail_rows: Rows, delimiter: str = "", default_mark: str = ".") -> Table | None:
    """Detect the layout from a file's first and last rows. Return None if `head_rows` has no numeric table."""
    signatures = [get_signature(row) for row in head_rows]
    data_signature = find_data_signature(signatures)
    if NUMBER not in data_signature:
        return None
    start_index = _find_first_data_row(head_rows, signatures, data_signature)
    preamble = [
        _clean_preamble_row(row)
        for row, signature in zip(head_rows[:start_index], signatures, strict=False)
        if signature
    ]
    header, units = _find_header(preamble, data_signature)
    data_rows = [
        row for row in (*head_rows[start_index:], *tail_rows) if _matches_signature(get_signature(row), data_signature)
    ]
    notes = []
    first_row = head_rows[start_index]
    if not header and len(head_rows) > start_index + 1 and _is_integer_header(first_row, data_rows[1:]):
        if len(data_signature) < 3 and first_row[0]:
            notes.append(f"the first line, {','.join(first_row)!r}, is interpreted as a pandas header")
        start_index, data_rows = start_index + 1, data_rows[1:]
    column_types = _classify_columns(data_rows, header, data_signature)
    column_count = len(column_types)
    if any(heading.endswith("(H)") for heading in header):  # next to (H) for horizontal, (V) is not volts
        header = [heading.replace("(V)", "(vertical)") for heading in header]
    numeric_cells = {
        index: [row[index] for row in data_rows if index < len(row)]
        for index, column_type in enumerate(column_types)
        if column_type == NUMBER
    }
    decimal_marks = detect_decimal_marks(numeric_cells, delimiter, default_mark)
    metadata_mark = "," if "," in decimal_marks.values() else "."
    side_rows = [
        [cell for index, cell in enumerate(row) if cell and (index >= column_count or column_types[index] == TEXT)]
        for row in data_rows[:_SIDE_METADATA_ROWS]
    ]
    side_metadata = parse_metadata(extract_key_values([row for row in side_rows if len(row) > 1]), metadata_mark)
    preamble_metadata = defaultdict(list)
    for row in head_rows[:start_index]:
        if label := next(filter(None, row), None):
            preamble_metadata[label].append(parse_metadata(extract_key_values([row])))
    table = Table(
        start_index,
        column_types,
        decimal_marks,
        [*header, *[""] * column_count][:column_count],
        [parse_unit_label(cell) for cell in [*units, *[""] * column_count][:column_count]],
        parse_metadata(extract_key_values(preamble), metadata_mark).fill_from(side_metadata),
        dict(preamble_metadata),
        notes,
    )
    _apply_text_columns(table, data_rows)
    return table


def _classify_columns(data_rows: Rows, header: list[str], data_signature: str) -> str:
    """Return each column's most frequent cell type. A mostly empty column is text, unless it has a channel name."""
    counts = Counter(map(get_signature, data_rows))
    padded_signature = data_signature.ljust(len(header), EMPTY)
    return "".join(
        TEXT if cell_type == EMPTY and _COMMENT_HEADING.fullmatch(heading) else _find_majority_type(counts, index)
        for index, (cell_type, heading) in enumerate(zip_longest(padded_signature, header, fillvalue=""))
    )


def _find_majority_type(signature_counts: Counter[str], index: int) -> str:
    def count_rows(cell_type: str) -> int:
        return sum(count for signature, count in signature_counts.items() if signature[index : index + 1] == cell_type)

    return max((NUMBER, TIMESTAMP, TEXT), key=count_rows)


def _apply_text_columns(table: Table, data_rows: Rows) -> None:
    """Update `table` with the metadata and units in its text columns, and note those that look like channels."""
    skipped_names = []
    for index in (index for index, column_type in enumerate(table.column_types) if column_type == TEXT):
        name = table.headings[index] or f"column {index + 1}"
        cells = [row[index] if index < len(row) else "" for row in data_rows]
        if _has_embedded_numbers(set(cells[-_NUMERIC_TEXT_ROWS:])):
            skipped_names.append(name)
        table.metadata = parse_text_column(name, cells).fill_from(table.metadata)
        if len(set(cells)) == 1 and index and not table.headings[index] and (unit := normalize_unit(cells[0])):
            table.units[index - 1] = unit
    if skipped_names:
        table.notes.append(f"skipped as text: {', '.join(skipped_names)}")


def _has_embedded_numbers(cells: set[str]) -> bool:
    """Whether the cells are varying text such as `0.12 g`, which may be intended as a channel."""
    return len(cells) > 1 and all(re.search(r"(^|[-+(:=\s])\d+[.,]\d+(?![\d.])", cell) for cell in cells)


def _is_integer_header(row: Sequence[str], following_rows: Rows) -> bool:
    """Whether `row` is the header `0,1,2` that pandas writes for unnamed columns, rather than a row of samples."""
    index_column_count = 0 if row[0] else 1
    labels = row[index_column_count:]
    if not following_rows or not all(re.fullmatch(r"\d{1,4}", cell) for cell in labels):
        return False
    numbers = list(map(int, labels))
    cells = [cell for data_row in following_rows for cell in data_row[index_column_count:]]
    integer_count = sum(cell.lstrip("+-").isdecimal() for cell in cells)
    first = numbers[0] if len(numbers) > 2 and numbers[0] == 1 else 0
    if numbers != list(range(first, first + len(numbers))):
        return len(numbers) > 1 and numbers == sorted(set(numbers)) and not integer_count
    if len(row) > 1:
        starts_counter = [data_row[0] for data_row in following_rows[:2]] == [str(first + 1), str(first + 2)]
        return not row[0] or not starts_counter
    return not integer_count or (integer_count == len(cells) and cells.count("0") < _MAX_ZERO_FRACTION * len(cells))


@lru_cache(maxsize=256)
def _matches_signature(signature: str, data_signature: str) -> bool:
    if data_signature.startswith(EMPTY + NUMBER) and signature.startswith(TEXT):  # column 1 has only metadata keys
        return False
    value_types = [
        actual for actual, expected in zip(signature, data_signature, strict=False) if expected in (NUMBER, TIMESTAMP)
    ]
    return TEXT not in value_types and NUMBER in value_types


def _find_first_data_row(rows: Rows, signatures: list[str], data_signature: str) -> int:
    """Return its index. A numeric row directly above headings is metadata, and leading empty rows are skipped."""
    non_empty = [index for index, signature in enumerate(signatures) if signature]
    for position, index in enumerate(non_empty):
        if (
            _matches_signature(signatures[index], data_signature)
            and len(rows[index]) >= len(data_signature)
            and all(NUMBER in signatures[following] for following in non_empty[position + 1 : position + 3])
        ):
            follows_malformed_row = position > 1 and _is_malformed_data_row(
                rows[non_empty[position - 1]], rows[non_empty[position - 2]], data_signature
            )
            return non_empty[position - 1] if follows_malformed_row else index
    return signatures.index(data_signature)


def _is_malformed_data_row(row: Sequence[str], previous_row: Sequence[str], data_signature: str) -> bool:
    """Whether `row` is a first data row with an invalid cell, which must not be mistaken for a second header."""
    cells = [
        (cell, expected) for cell, expected in zip(row, data_signature, strict=False) if expected in (NUMBER, TIMESTAMP)
    ]
    invalid_cells = [cell for cell, expected in cells if classify_cell(cell) not in (expected, EMPTY)]
    return (
        len(row) == len(previous_row) == len(data_signature)
        and set(get_signature(previous_row)) == {TEXT}
        and (len(data_signature) > 1 or bool(split_unit(previous_row[0])[1]))
        and bool(invalid_cells)
        and (
            2 * len(invalid_cells) < len(cells)
            or get_signature(row)[:1] == data_signature[0] == TIMESTAMP
            or all(re.search(r"\d[.,]\d\d|\d\W\d{4}", cell) for cell in invalid_cells)
        )
        and not _has_metadata(row)
    )


def _has_metadata(row: Sequence[str]) -> bool:
    return parse_metadata(extract_key_values([row])) != Metadata()


def _clean_preamble_row(row: Sequence[str]) -> list[str]:
    """Remove the comment prefix and trailing empty cells, and truncate long cells."""
    cells = [row[0].lstrip(_COMMENT_PREFIXES + " ") or row[0], *row[1:]]
    cells = [cell[:_MAX_HEADING_CHARS] for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _find_header(preamble: list[list[str]], data_signature: str) -> tuple[list[str], list[str]]:
    """Return the header row and the units row, searching upward from the data. Either may be empty."""
    column_count = len(data_signature)
    header: list[str] = []
    units: list[str] = []
    is_in_settings = False
    for row in reversed(preamble[-_HEADER_SEARCH_ROWS:]):
        if row[column_count : column_count + 1] == [""] and all(row[:column_count]):
            row = row[:column_count]  # the remaining cells are outside the table
        table_cells = row[:column_count] if column_count > 1 else row
        cell_units = [
            normalize_unit(cell.strip("[]()"))
            for cell in table_cells
            if parse_unit_label(cell) or cell.lower() in ("x", "y", "z")
        ]
        has_unit = any(unit is not None and unit not in _AMBIGUOUS_UNITS for unit in cell_units)
        is_mostly_units = has_unit and 2 * cell_units.count(None) <= len(cell_units)
        has_names_label = _NAMES_ROW_LABEL.fullmatch(row[0])
        if _UNITS_ROW_LABEL.fullmatch(row[0]) and len(row) > 2 and not units:
            units = row[1:] if len(row) > column_count else ["", *row[1:]]
        elif has_names_label and len(row) == column_count + 1 > 2 and NUMBER not in get_signature(row):
            header = row[1:]
        elif header or _has_metadata(row):
            continue
        elif column_count == 1 and len(row) == 2 and normalize_unit(row[1]) and has_unit:
            header, units = row[:1], row[1:]  # "Acceleration, g" was split at its comma
        elif not units and is_mostly_units and NUMBER not in get_signature(table_cells):
            # "time, g" is a header; "s, g" and "hh:mm:ss, g" below a header are units rows.
            other_rows = (other for other in preamble if other is not row)
            if None in cell_units and not any(_is_header_row(other, data_signature) for other in other_rows):
                header = row
            else:
                units = row
        elif _is_header_row(row, data_signature) and (has_names_label or not is_in_settings):
            header = row
        elif len(row) == 1 and any(split_unit(heading)[1] for heading in split_headings(row[0], column_count)):
            header = split_headings(row[0], column_count)  # numpy.savetxt allows a header with another delimiter
        elif len(preamble) == 1 and len(row) == column_count - 1 > 1 and set(get_signature(row)) == {TEXT}:
            header = ["", *row]  # R omits the heading of its row names
        else:
            # Above a two-column table, a key-value row such as "Sensor, PCB 352" is not a header.
            is_in_settings |= len(row) == 2 == column_count
    return header, units


def split_headings(line: str, column_count: int) -> list[str]:
    """Split a line such as `Time [s]  Acc Z [g]` into `column_count` headings, or return an empty list."""
    separators = (r"\s*[,;]\s*", r"\s+(?![\[(])", r"(?<=[\])])\s+", r"\s{2,}|\t", r"\s+")
    candidates = (re.split(separator, line) for separator in separators)
    return next((headings for headings in candidates if len(headings) == column_count), [])


def _is_header_row(row: list[str], data_signature: str) -> bool:
    numbers = [cell for cell in row if classify_cell(cell) == NUMBER]
    are_channel_numbers = all(re.fullmatch(r"\d{1,2}", cell) for cell in numbers) and len(set(numbers)) == len(numbers)
    has_name = any(
        classify_cell(cell) == TEXT != expected for cell, expected in zip_longest(row, data_signature, fillvalue="")
    )
    return len(row) >= len(data_signature) and has_name and are_channel_numbers


def extract_key_values(rows: Rows) -> Iterator[tuple[str, str]]:
    """Yield key-value pairs written as `key: value`, in adjacent cells, or in adjacent rows."""
    for row in rows:
        cells = [cell for cell in row if cell]
        for cell in cells:
            for clause in re.split(r"[;|]|,\s|,(?=\D)|\s+(?=\w+ ?=)", cell):
                if match := re.fullmatch(r"(.*?)\s*[:=]\s*(.+)", clause) or re.fullmatch(r"(\D+?)\s+(\d.*)", clause):
                    yield match[1], match[2]
        for index, (key, value) in enumerate(pairwise(cells)):
            value_type, unit = classify_cell(value), "".join(cells[index + 2 : index + 3])
            if value_type == NUMBER and re.fullmatch(r"(?i)[k]?(hz|s/s|sps)|[mµu]?s|rpm", unit):
                yield key, f"{value} {unit}"
            elif value_type != TEXT or normalize_unit(value) or value[:1].isdigit() or len(cells) == 2:
                yield key, value
            if index == 0 and value_type == NUMBER and set(get_signature(cells[1:])) == {NUMBER}:
                yield from ((key, other) for other in cells[2:])  # one value per channel, so that conflicts show
    for keys, values in pairwise(rows):
        if (
            set(get_signature(keys)) == {TEXT}
            and len(keys) == len(values)
            and not any(key[:1].isdigit() for key in keys)
        ):
            if classify_cell(values[0]) != TEXT:
                yield from zip(keys, values, strict=True)
            elif len(keys) > 2:  # the first two cells may be a key-value pair of their own
                pairs = zip(keys[2:], values[2:], strict=True)
                yield from ((key, value) for key, value in pairs if classify_cell(value) == NUMBER)

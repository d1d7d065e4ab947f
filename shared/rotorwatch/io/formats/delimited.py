"""Delimited text. Arrow parses it in blocks, and only a block that Arrow rejects is parsed cell by cell."""

import csv
import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from rotorwatch.errors import BadInput
from rotorwatch.io.channels import Channel
from rotorwatch.io.limits import MAX_CHANNELS, SUPPORTED_FORMATS_HINT
from rotorwatch.io.metadata import parse_metadata
from rotorwatch.io.tabular.cells import (
    NUMBER,
    TEXT,
    TIMESTAMP,
    classify_cell,
    convert_to_floats,
    detect_decimal_marks,
    find_data_signature,
    get_signature,
)
from rotorwatch.io.tabular.columns import Column, build_channels
from rotorwatch.io.tabular.tables import HEAD_ROWS, TAIL_ROWS, Table, extract_key_values, find_table, split_headings
from rotorwatch.text import parse_number, read_text

_WHITESPACE = " "  # as a delimiter, any run of spaces and tabs
_BLOCK_CHARS = 2**20
_HEAD_CHARS = 2**18  # searched for the layout
_PROBE_CHARS = 2**16  # searched for the last rows of the file, or the first row of a block
_FOOTER_CHARS = 2**11  # parsed as a separate block, so that a footer does not put a full block on the slow path
_MAX_THREADS = 8
_MAX_TALL_COLUMNS = 64  # a table with more columns than this, and than rows, has one waveform per line
_HEAD_DATA_LINES = 256
_DELIMITER_SAMPLE_LINES = 60
_DELIMITER_SAMPLE_CHARS = 1000  # per line
_REFERENCE_LINES = 8  # trailing lines that are assumed to be data
_SETTING_WITH_COMMA = re.compile(r"[^\d,]+[:=] *\d+,\d+ *[a-zA-Z/]*[,\s]*$")  # "Rate: 102,400 Hz" is one cell
_SERIAL_MONITOR_PREFIX = re.compile(r"^[\d:.]+ -> ")
_DELETE_NUMBER_CHARS = str.maketrans("", "", "0123456789+-.eE \r")


def read_delimited(path: Path) -> list[Channel]:
    text = read_text(path).rstrip("\0\x1a")  # data loggers pad the last block on a memory card
    if re.search("\r[^\n]", text[:_HEAD_CHARS]):  # CRLF is left in place: replacing it adds 50% to the parse time
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    head_lines = _get_head_lines(text)
    if any(map(_SERIAL_MONITOR_PREFIX.match, head_lines[-2:])):
        text = text.replace(" -> ", _detect_delimiter([_SERIAL_MONITOR_PREFIX.sub("", line) for line in head_lines]))
        head_lines = _get_head_lines(text)
    sample_lines, delimiter = _get_sample_lines(head_lines), _detect_delimiter(head_lines)
    column_count = max(
        (len(line.split()) if delimiter == _WHITESPACE else line.count(delimiter) for line in sample_lines), default=0
    )
    if column_count > _MAX_TALL_COLUMNS and column_count > text.count("\n"):
        return _read_transposed(text.split("\n"), delimiter)
    if column_count > 2 * MAX_CHANNELS:
        raise BadInput(
            f"the file has {column_count:,} columns, and the limit is {MAX_CHANNELS:,} channels. Split the file"
        )
    head_rows = [_split_line(line, delimiter) for line in head_lines]
    if delimiter == _WHITESPACE:
        head_rows = _rejoin_words(head_lines, head_rows)
    elif delimiter == ",":
        head_rows = [
            [line.strip(", \r")] if _SETTING_WITH_COMMA.match(line) else row
            for line, row in zip(head_lines, head_rows, strict=True)
        ]
    tail_text = text[-_PROBE_CHARS:]
    tail_rows = [_split_line(line, delimiter) for line in tail_text.split("\n")[1:-1][-TAIL_ROWS:]]
    default_mark = "," if delimiter != "," and re.search(r"\b0,\d", tail_text) else "."
    if (table := find_table(head_rows, tail_rows, delimiter, default_mark)) is None:
        raise BadInput(f"no table of numbers starts in the first {HEAD_ROWS:,} lines. {SUPPORTED_FORMATS_HINT}")
    start_offset = sum(len(line) + 1 for line in head_lines[: table.start_index])
    end_offset = _find_data_end(text, delimiter)
    if end_offset < len(text):
        table.notes.append("the last line is truncated, and is skipped")
    _parse_body(table, text, start_offset, end_offset, delimiter)
    del text  # frees memory before the blocks are concatenated
    return table.to_channels()


def _get_head_lines(text: str) -> list[str]:
    """Return the preamble and enough data lines to detect the layout."""
    lines = text[: text.find("\n", _HEAD_CHARS) + 1 or None].rstrip("\r\n").split("\n", HEAD_ROWS)[:HEAD_ROWS]
    patterns = "\n".join(lines).translate(_DELETE_NUMBER_CHARS).split("\n")
    last_irregular_index = max(
        (index for index, pattern in enumerate(patterns) if pattern != patterns[-1] or not lines[index].strip()),
        default=0,
    )
    return lines[: 2 * last_irregular_index + _HEAD_DATA_LINES]


def _split_line(line: str, delimiter: str) -> list[str]:
    if delimiter == _WHITESPACE:
        line = " ".join(line.split())
    if '"' not in line:
        return [cell.strip() for cell in line.split(delimiter)] if line.strip(" \r") else []
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
    except csv.Error:
        return [line]


def _get_sample_lines(head_lines: list[str]) -> list[str]:
    return [line for line in head_lines if line.strip()][-_DELIMITER_SAMPLE_LINES:]


def _detect_delimiter(head_lines: list[str]) -> str:
    """Return the delimiter that yields the most value cells, and then the fewest text cells."""
    sample_lines = _get_sample_lines(head_lines)

    def score_delimiter(delimiter: str) -> tuple[int, int]:
        rows = (_split_line(line[:_DELIMITER_SAMPLE_CHARS], delimiter) for line in sample_lines)
        signature = find_data_signature([get_signature(row) for row in rows])
        value_count = signature.count(NUMBER) + signature.count(TIMESTAMP) if NUMBER in signature else 0
        return value_count, -signature.count(TEXT)

    best = max(("\t", ";", "|", ",", _WHITESPACE), key=score_delimiter)
    data_lines = sample_lines[-_REFERENCE_LINES:]
    if score_delimiter(best) == (1, 0) and not any(best in line for line in data_lines):
        # With one column, the delimiter occurs only in the preamble.
        candidates = (delimiter for delimiter in "\t;," if not any(delimiter in line for line in data_lines))
        return next((delimiter for delimiter in candidates if any(delimiter in line for line in head_lines)), ";")
    return ";" if best == "," and _has_decimal_commas(sample_lines, head_lines) else best


def _has_decimal_commas(sample_lines: list[str], head_lines: list[str]) -> bool:
    """Whether a line such as `12,345` is one number rather than two. Raises BadInput if that is ambiguous."""
    lines = [line.strip() for line in sample_lines if re.match(r"\s*[-+\d]", line)]
    if not lines or not all(re.fullmatch(r"[-+]?\d+(,\d+([eE][-+]?\d+)?)?(,[-+]?\d+(,\d+)?)*", line) for line in lines):
        return False
    preceding_lines = head_lines[: head_lines.index(sample_lines[-1])]
    header = next((line for line in reversed(preceding_lines) if re.search(r"[^\W\deE]", line)), None)
    comma_counts = {line.count(",") for line in lines}
    if max(comma_counts) > 1:
        has_two_cells_per_heading = header is not None and max(comma_counts) == 2 * header.count(",") + 1
        if has_two_cells_per_heading or any(re.search(r"(^|,)-0,", line) for line in lines):
            raise BadInput("commas are both decimal marks and delimiters. Save the file with semicolons")
        return False
    if any(re.search(r"^-0,|,0\d|[eE]", line) for line in lines):
        return True
    if header is not None:
        return "," not in header
    first_values = [int(line.partition(",")[0]) for line in lines]
    if first_values == sorted(set(first_values)):  # a counter or time column, followed by the samples
        return False
    if comma_counts == {0, 1} or set(first_values) == {0}:
        return True
    raise BadInput(f"{lines[0]!r} could be two columns or one decimal number. Add a header that names the columns")


def _rejoin_words(lines: list[str], rows: list[list[str]]) -> list[list[str]]:
    """Undo whitespace splitting in the preamble: `Time [s]  Z [g]` is two cells and `Sample rate: 25600 Hz` is one."""
    data_signature = find_data_signature([get_signature(row) for row in rows[-_DELIMITER_SAMPLE_LINES:]])
    rejoined_rows = []
    for line, row in zip(lines, rows, strict=True):
        if get_signature(row).count(TEXT) > data_signature.count(TEXT) and '"' not in line:
            line = line.strip().lstrip("#% ")
            declares_rate = parse_metadata(extract_key_values([[line]])).rates
            row = [line] if declares_rate else split_headings(line, len(data_signature)) or [line]
        rejoined_rows.append(row)
    return rejoined_rows


def _find_data_end(text: str, delimiter: str) -> int:
    """Return the end offset, excluding a truncated last line, in which 1.23e-04 could be misread as 1.23."""
    *previous_lines, last_line = text[-_FOOTER_CHARS:].split("\n")
    previous_lines = [line for line in previous_lines[1:] if line.strip()][-_REFERENCE_LINES:]
    if not last_line.strip() or len(previous_lines) < _REFERENCE_LINES:
        return len(text)
    lines = (*previous_lines, last_line)
    cell_counts = [len(get_signature(_split_line(line, delimiter))) for line in lines]
    has_exponent = [bool(re.search(r"[eE][-+]\d\d+\W*$", line)) for line in lines]
    is_truncated = cell_counts[-1] < min(cell_counts[:-1]) or (all(has_exponent[:-1]) and not has_exponent[-1])
    return len(text) - len(last_line) if is_truncated and re.match(r"\W*\d|[-+]$", last_line) else len(text)


def _parse_body(table: Table, text: str, start_offset: int, end_offset: int, delimiter: str) -> None:
    footer_offset = end_offset - _FOOTER_CHARS
    boundaries = [start_offset]
    while (offset := boundaries[-1]) < end_offset:
        newline = (
            text.find("\n", min(offset + _BLOCK_CHARS, footer_offset), end_offset) if offset < footer_offset else -1
        )
        boundaries.append(newline + 1 if newline >= 0 else end_offset)
    line_number, line_offset = table.start_index + 1, start_offset
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS)) as pool:
        blocks = pool.map(lambda span: _parse_block(table, text[slice(*span)], delimiter), pairwise(boundaries))
        for (start, stop), columns in zip(pairwise(boundaries), blocks, strict=True):
            if columns:
                table.append_columns(columns)
            else:
                line_number, line_offset = line_number + text.count("\n", line_offset, start), start
                table.append_rows(_enumerate_rows(table, text[start:stop], line_number, delimiter))


def _enumerate_rows(
    table: Table, block: str, first_line_number: int, delimiter: str
) -> Iterator[tuple[int, list[str]]]:
    for line_number, line in enumerate(block.split("\n"), first_line_number):
        if row := _split_line(line, delimiter):
            # With whitespace delimiters the missing cell of a short row is unknown, so the whole row is missing.
            is_short = delimiter == _WHITESPACE and len(row) <= max(table.blocks) and TEXT not in get_signature(row)
            yield line_number, [] if is_short else row


def _parse_block(table: Table, block: str, delimiter: str) -> dict[int, object] | None:
    """Parse `block` with Arrow into values by column index. Return None if it has irregular rows."""
    data = _collapse_whitespace(block) if delimiter == _WHITESPACE else block.encode()
    column_count = len(_split_line(block[:_PROBE_CHARS].lstrip("\r\n").partition("\n")[0], delimiter))
    decimal_marks = set(table.decimal_marks.values())
    if len(decimal_marks) > 1 or column_count <= max(table.column_types.rfind(TIMESTAMP), 0):
        return None
    arrow_types = {NUMBER: pa.float64(), TIMESTAMP: pa.string(), TEXT: pa.string()}
    schema = {
        str(index): arrow_types[table.column_types[index]] if index < len(table.column_types) else pa.null()
        for index in range(column_count)
    }
    try:
        parsed = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(column_names=list(schema), use_threads=False, block_size=len(data) + 1),
            arrow_csv.ParseOptions(delimiter=delimiter),
            arrow_csv.ConvertOptions(column_types=schema, decimal_point=decimal_marks.pop(), strings_can_be_null=True),
        )
    except pa.ArrowInvalid, pa.ArrowKeyError:
        return None
    columns: dict[int, object] = {}
    for index in table.blocks:
        if index >= column_count:
            columns[index] = np.full(len(parsed), np.nan)
        else:
            columns[index] = convert_to_floats(parsed[index]) if index in table.decimal_marks else parsed[index]
    return columns


def _collapse_whitespace(block: str) -> bytes:
    """Reduce each run of whitespace to one space, and strip both ends of every line."""
    codes = np.frombuffer(f"\n{block}\n".replace("\t", " ").replace("\r", " ").encode(), np.uint8)
    codes = codes[1:][(codes[1:] != ord(" ")) | (codes[:-1] > ord(" "))]
    return bytes(codes[:-1][(codes[:-1] != ord(" ")) | (codes[1:] != ord("\n"))])


def _read_transposed(lines: list[str], delimiter: str) -> list[Channel]:
    """Read one waveform per line, each optionally preceded by its name."""
    columns: list[Column] = []
    metadata_rows = []
    has_pandas_index = False
    for line_number, row in enumerate((_split_line(line, delimiter) for line in lines), 1):
        if len(row) <= _MAX_TALL_COLUMNS:
            metadata_rows.append(row)
            continue
        if len(columns) == MAX_CHANNELS:
            raise BadInput(f"the file has one waveform per line, and more than {MAX_CHANNELS:,} lines. Split the file")
        has_pandas_index |= not columns and row[:3] == ["", "0", "1"]
        name = row.pop(0) if has_pandas_index or classify_cell(row[0]) == TEXT else ""
        decimal_mark = detect_decimal_marks({0: row[:HEAD_ROWS]}, delimiter, ".")[0]
        try:
            values = np.array([parse_number(cell or "nan", decimal_mark) for cell in row])
        except ValueError as error:
            raise BadInput(f"line {line_number}: {error}. Correct or clear the cell") from error
        columns.append(Column(name or f"line {line_number}", values, is_named=bool(name)))
    return build_channels(columns, parse_metadata(extract_key_values([row for row in metadata_rows if row])))

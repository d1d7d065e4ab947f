"""Excel workbooks, through calamine. Long sheets give channels; short ones may declare the sample rate and unit."""

import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from python_calamine import CalamineWorkbook

from rotorwatch.errors import BadInput
from rotorwatch.io.channels import Channel
from rotorwatch.io.limits import MAX_SHEET_CELLS, MAX_WORKBOOK_BYTES, check_size
from rotorwatch.io.metadata import parse_metadata
from rotorwatch.io.tabular.tables import HEAD_ROWS, TAIL_ROWS, Table, extract_key_values, find_table

_MAX_METADATA_SHEET_ROWS = 64  # applies only if the workbook also has a longer sheet
_XML_BLOCK_BYTES = 2**22
_XML_OVERLAP_BYTES = 32  # keeps a cell reference intact across blocks
_COLUMN_AFTER_H = re.compile(rb' r=["\']([A-Z]{2,}|[I-Z])\d')  # columns A to H cannot exceed MAX_SHEET_CELLS


def read_xlsx(path: Path) -> list[Channel]:
    sheets = dict(_read_sheets(path))
    max_row_count = max(map(len, sheets.values()), default=0)
    metadata_sheets = [rows for rows in sheets.values() if len(rows) <= _MAX_METADATA_SHEET_ROWS < max_row_count]
    metadata = parse_metadata(extract_key_values([_format_row(row) for rows in metadata_sheets for row in rows]))
    channels_by_sheet, errors = {}, []
    for sheet_name, rows in sheets.items():
        if rows in metadata_sheets:
            continue
        try:
            head_rows, tail_rows = rows[:HEAD_ROWS], rows[HEAD_ROWS:][-TAIL_ROWS:]
            if table := find_table([*map(_format_row, head_rows)], [*map(_format_row, tail_rows)]):
                table.metadata = table.metadata.fill_from(metadata)
                _fill_table(table, rows[table.start_index :])
                channels_by_sheet[sheet_name] = table.to_channels()
        except BadInput as error:
            errors.append(f"sheet {sheet_name!r}: {error}")
    if errors and not channels_by_sheet:
        raise BadInput(errors[0])
    workbook_notes = tuple(f"skipped: {message}" for message in errors)
    return [
        replace(
            channel,
            name=f"{sheet_name}/{channel.name}" if len(channels_by_sheet) > 1 else channel.name,
            notes=channel.notes + workbook_notes,
        )
        for sheet_name, channels in channels_by_sheet.items()
        for channel in channels
    ]


def _read_sheets(path: Path) -> Iterator[tuple[str, list[list[Any]]]]:
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise BadInput("the file is a ZIP archive, but not .xlsx or .npz. Extract it, or save it as .xlsx")
        check_size(sum(member.file_size for member in archive.infolist()), MAX_WORKBOOK_BYTES)
        for member_name in archive.namelist():
            if member_name.startswith("xl/") and member_name.endswith(".xml"):
                _check_sheet_extent(archive, member_name)
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
        for sheet in workbook.sheets_metadata:
            if sheet.typ == sheet.typ.WorkSheet:
                yield (
                    sheet.name,
                    workbook.get_sheet_by_name(sheet.name, load_merged_cells=False).to_python(skip_empty_area=False),
                )


def _check_sheet_extent(archive: zipfile.ZipFile, member_name: str) -> None:
    """calamine loads a sheet as a dense matrix, so one distant cell could allocate gigabytes."""
    row_count, column_count, overlap = 0, 0, b""
    with archive.open(member_name) as member:
        while block := member.read(_XML_BLOCK_BYTES):
            block, overlap = overlap + block, block[-_XML_OVERLAP_BYTES:]
            for letters in set(_COLUMN_AFTER_H.findall(block)):
                column_number = sum((code - ord("A") + 1) * 26**power for power, code in enumerate(letters[::-1]))
                column_count = max(column_count, column_number)
            if last_row := re.match(rb"row r=.(\d+)", block[block.rfind(b"row r=") :]):
                row_count = max(row_count, int(last_row[1]))
    if row_count * column_count > MAX_SHEET_CELLS:
        raise BadInput(
            f"a sheet spans {row_count:,} rows and {column_count:,} columns, and the limit is "
            f"{MAX_SHEET_CELLS:,} cells. Delete the cells outside the table"
        )


def _format_row(row: list[Any]) -> list[str]:
    # Excel stores every number as a float. Exponent notation keeps 1.234 from being read as grouped thousands.
    return [
        (str(int(cell)) if cell.is_integer() else f"{cell:.16e}") if isinstance(cell, float) else str(cell).strip()
        for cell in row
    ]


def _fill_table(table: Table, rows: list[list[Any]]) -> None:
    for start in range(0, len(rows), HEAD_ROWS):
        block = rows[start : start + HEAD_ROWS]
        columns = list(zip(*block, strict=True))
        if all(set(map(type, columns[index])) <= {float, int} for index in table.decimal_marks):
            table.append_columns(
                {
                    index: np.array(columns[index], float)
                    if index in table.decimal_marks
                    else [*map(str, columns[index])]
                    for index in table.blocks
                }
            )
        else:
            table.append_rows(enumerate(map(_format_row, block), table.start_index + start + 1))

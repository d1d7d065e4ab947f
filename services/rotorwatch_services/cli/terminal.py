"""Terminal output. Control characters are escaped, so that text from a file cannot inject escape sequences."""

import shutil
import textwrap
from collections.abc import Sequence

import click

_SEVERITY_COLORS = {"ok": "green", "warning": "yellow", "critical": "red"}
_COLORED_COLUMNS = ("Severity", "Status")
# Widths, in characters.
_DEFAULT_TERMINAL_WIDTH, _MIN_TERMINAL_WIDTH = 120, 40
_MIN_WRAP_WIDTH = 44
_COLUMN_GAP, _CONTINUATION_INDENT = 2, 4


def escape_unprintable(text: str) -> str:
    """Replace each unprintable character with its backslash escape."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def print_message(prefix: str, text: str) -> None:
    """Print `prefix: text` to stderr."""
    click.echo(f"{prefix}: {escape_unprintable(text)}", err=True)


def print_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print aligned columns. Only the last one wraps; in a narrow terminal it is printed below its row."""
    table = [[escape_unprintable(cell) for cell in row] for row in (headings, *rows)]
    widths = [max(map(len, column)) + _COLUMN_GAP for column in zip(*table, strict=True)][:-1]
    terminal_width = max(shutil.get_terminal_size((_DEFAULT_TERMINAL_WIDTH, 0)).columns, _MIN_TERMINAL_WIDTH)
    is_stacked = terminal_width - sum(widths) < min(_MIN_WRAP_WIDTH, max(len(row[-1]) for row in table))
    indent = " " * (_CONTINUATION_INDENT if is_stacked else sum(widths))
    for row_index, (*cells, last_cell) in enumerate(table):
        is_header = row_index == 0
        first_line = "".join(
            click.style(cell, fg=_SEVERITY_COLORS.get(cell) if heading in _COLORED_COLUMNS else None, bold=is_header)
            + " " * (width - len(cell))
            for cell, width, heading in zip(cells, widths, headings, strict=False)
        )
        if is_header and is_stacked:
            last_cell = ""
        wrapped_lines = textwrap.wrap(last_cell, terminal_width - len(indent), break_on_hyphens=False)
        if wrapped_lines and not is_stacked:
            first_line += click.style(wrapped_lines.pop(0), bold=is_header)
        click.echo("\n".join([first_line.rstrip(), *(indent + line for line in wrapped_lines)]))

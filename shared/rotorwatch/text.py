"""Decoding of text files, and locale-tolerant number parsing."""

import re
from pathlib import Path

from rotorwatch.errors import BadInput

MAX_TEXT_BYTES = 2**30
_GROUPED_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}(?:([.,' \u2019\xa0\u202f])\d{3})(?:\1\d{3})*(?:[.,]\d*)?")


def read_text(path: str | Path) -> str:
    """Decode a text file and drop its byte-order mark. Line endings are preserved."""
    from charset_normalizer import from_path

    if (byte_count := Path(path).stat().st_size) > MAX_TEXT_BYTES:
        raise BadInput(
            f"{path}: the size is {byte_count / 2**20:,.0f} MiB, and the limit is {MAX_TEXT_BYTES / 2**20:,.0f} MiB. "
            "Split the file, or save a recording as WAV or .npy, which have no limit"
        )
    # A one-byte sample disables the plausibility heuristics, so valid UTF-8 always decodes as UTF-8.
    match = from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10, steps=1, chunk_size=1).best()
    if match is None:
        raise BadInput(f"{path}: the file is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8")
    return str(match)


def parse_number(text: str, decimal_mark: str = ".") -> float:
    """Parse a number with `decimal_mark` and optional thousands separators. Raises ValueError for other text."""
    text = text.strip().replace("\N{MINUS SIGN}", "-")
    if (grouped := _GROUPED_NUMBER.fullmatch(text)) and grouped[1] != decimal_mark:
        text = text.replace(grouped[1], "")
    if "_" in text:  # float() would parse the label 1_2 as 12
        raise ValueError(f"could not convert string to float: {text!r}")
    return float(text.replace(decimal_mark, "."))

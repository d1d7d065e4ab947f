"""Limits and checks that captures and configuration share."""

import re
from typing import Any

import msgspec

from rotorwatch.errors import BadInput

MAX_NAME_LENGTH = 128
MIN_RATE, MAX_RATE = 100.0, 1_000_000.0  # Hz
MAX_RPM = 1_000_000.0


def validate_name(field: str, name: str) -> None:
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise BadInput(f"{field}: must have 1 to {MAX_NAME_LENGTH} characters, not {len(name)}")
    if not name.isprintable() or name != name.strip():
        raise BadInput(f"{field}: {name!r} has a control character, or a space at its start or end")


def convert_input[T](value: Any, target_type: type[T]) -> T:
    """Convert plain values, whose numbers may be text, to `target_type`. Raises BadInput as `field: cause`."""
    try:
        return msgspec.convert(value, target_type, strict=False)
    except msgspec.ValidationError as error:
        message = re.sub(r"(.*) - at `\$\.?(.*)`", r"\2: \1", str(error))
        raise BadInput(message.replace("Object contains unknown", "unknown")) from None

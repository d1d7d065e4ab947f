"""A shaft speed as users state it: one value, or the range of a machine whose speed varies."""

import re
from collections.abc import Callable, Sequence

from msgspec import structs

from rotorwatch.errors import BadInput
from rotorwatch.records import SensorSetup
from rotorwatch.validation import MAX_RPM

type Speed = float | tuple[float, float]  # in rpm

_RANGE_SEPARATOR = re.compile(r"(?<=\d)\s*(?:[-\N{EN DASH}]|to|\.\.)\s*")


def is_speed_range(text: str) -> bool:
    return _RANGE_SEPARATOR.search(text) is not None


def parse_speed(value: str | float | Sequence[str | float], parse_number: Callable[[str], float] = float) -> Speed:
    """Parse `1480`, `900-1480` or `[900, 1480]`. Raises BadInput, whose message the caller prefixes with the field."""
    parts = (
        _RANGE_SEPARATOR.split(value) if isinstance(value, str) else value if isinstance(value, Sequence) else [value]
    )
    try:
        speeds = [parse_number(str(part)) for part in parts]
    except ValueError:
        speeds = []
    if len(speeds) not in (1, 2):
        raise BadInput(f"expected a speed such as 1480 or a range such as 900-1480, got {value!r:.60}")
    for speed in speeds:
        if not 0 < speed <= MAX_RPM:
            raise BadInput(f"expected a speed above 0 and at most {MAX_RPM:,.0f} rpm, got {speed:g}")
    lowest, highest = speeds[0], speeds[-1]
    if lowest > highest:
        raise BadInput(f"the range starts at {lowest:g} rpm and ends at {highest:g}. Give the lowest speed first")
    return lowest if lowest == highest else (lowest, highest)


def apply_speed(setup: SensorSetup, speed: Speed | None) -> SensorSetup:
    """Return `setup` with `speed` in place of its own speed or range. None changes nothing."""
    if isinstance(speed, tuple):
        return structs.replace(setup, rpm=None, rpm_range=speed)
    return setup if speed is None else structs.replace(setup, rpm=speed, rpm_range=None)

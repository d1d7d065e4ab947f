"""Fault orders of bearings and gear stages, from a catalogue name, from geometry or from explicit orders."""

import math
import re
from functools import lru_cache

from rotorwatch.errors import BadInput
from rotorwatch.kinematics import Bearing, Gear

# Values as published. docs/bearings.md lists the sources.
CATALOGUE = {
    "6202": "bpfo=3.125 bpfi=4.875 bsf=2.175",
    "6203": "balls=8 ball=0.2656 pitch=1.122",
    "6204": "bpfo=3.052 bpfi=4.948 bsf=1.992",
    "6205": "balls=9 ball=0.3126 pitch=1.537",
    "6206": "bpfo=3.568 bpfi=5.432 bsf=2.311",
    "6207": "bpfo=3.565 bpfi=5.435 bsf=2.303",
    "6208": "bpfo=3.547 bpfi=5.453 bsf=2.256",
    "6210": "bpfo=4.093 bpfi=5.907 bsf=2.665",
    "6211": "bpfo=4.078 bpfi=5.922 bsf=2.620",
    "6212": "bpfo=4.066 bpfi=5.934 bsf=2.584",
    "6213": "bpfo=4.099 bpfi=5.901 bsf=2.685",
    "6214": "bpfo=4.104 bpfi=5.896 bsf=2.702",
    "6307": "bpfo=3.006 bpfi=4.994 bsf=1.888",
    "6308": "bpfo=3.072 bpfi=4.928 bsf=2.039",
    "6309": "bpfo=3.037 bpfi=4.963 bsf=1.955",
    "6310": "bpfo=3.047 bpfi=4.953 bsf=1.981",
    "6311": "bpfo=3.057 bpfi=4.943 bsf=2.002",
    "6312": "bpfo=3.064 bpfi=4.936 bsf=2.020",
    "6314": "bpfo=3.076 bpfi=4.924 bsf=2.050",
    "6315": "bpfo=3.081 bpfi=4.919 bsf=2.062",
    "6316": "bpfo=3.086 bpfi=4.914 bsf=2.073",
    "6318": "bpfo=3.093 bpfi=4.907 bsf=2.091",
    "ER10": "balls=8 ball=0.3125 pitch=1.319",
    "UER204": "balls=8 ball=7.92 pitch=34.55",
    "ZA2115": "balls=16 ball=0.331 pitch=2.815 angle=15.17",
}

_ORDER_KEYS = {"bpfo", "bpfi", "bsf", "ftf"}
_GEOMETRY_KEYS = {"balls", "ball", "pitch", "angle"}
_SYNTAX_HELP = 'orders ("bpfo=3.58 bpfi=5.42 bsf=2.36 ftf=0.4") or geometry ("balls=9 ball=7.94 pitch=39.04 angle=0")'
_KEY_VALUE_PATTERN = re.compile(r"([a-z]+)\s*=\s*([^\s;=]+?)(?=[\s;]|,(?!\d)|$)")
_MANUFACTURERS = "SKF|FAG|NSK|NTN|KOYO|NACHI|SNR|TIMKEN|INA|ZKL|REXNORD|LDK|MB"
# A manufacturer, the basic designation, then suffixes for seals, cage and clearance, which do not affect the geometry.
_NAME_PATTERN = re.compile(rf"(?:(?:{_MANUFACTURERS})[ -]?)?([A-Z]*)[ -]?(\d+)(?!.*\b\d{{3}})(?:[ ./-].*|[A-Z].*)?")

_MAX_TEXT_LENGTH = 200
_MIN_BALL_COUNT, _MAX_BALL_COUNT = 3, 500
_BALL_FIT_TOLERANCE = 1.02  # allows for rounded dimensions
_MIN_ORDER, _MAX_ORDER = 1e-4, 1e4
_MAX_BPFI_ORDER = 300
_MAX_BSF_RATIO = 1.6  # to the BSF at zero contact angle; a value above it is probably 2 × BSF
_MIN_SHAFT_RATIO, _MAX_SHAFT_RATIO = 1e-4, 1e4
_MAX_TOOTH_COUNT = 2000
_MAX_PLANET_COUNT = 12
_RING_TOLERANCE_TEETH = 6  # with profile shift, a real stage deviates from ring = sun + 2 × planet


@lru_cache(maxsize=1024)
def parse_bearing(text: str, shaft: float = 1.0) -> Bearing:
    """Parse a catalogue name, orders or geometry. `shaft` is the ratio of the bearing's speed to the stated speed."""
    try:
        if len(text) > _MAX_TEXT_LENGTH:
            raise BadInput(
                f"{len(text)} characters, the limit is {_MAX_TEXT_LENGTH}. Specify a catalogue name, {_SYNTAX_HELP}."
            )
        values = _parse_key_values(text)
        shaft *= values.pop("shaft", 1.0)
        if not values:
            return _look_up_bearing(_KEY_VALUE_PATTERN.sub("", text.lower()), shaft)
        if {"bpfo", "bpfi"} <= values.keys() <= _ORDER_KEYS:
            return _build_bearing_from_orders(**values, shaft=shaft)
        if {"balls", "ball", "pitch"} <= values.keys() <= _GEOMETRY_KEYS:
            return build_bearing_from_geometry(**values, shaft=shaft)
        raise BadInput(f"fault orders cannot be derived from {', '.join(values)}. Specify {_SYNTAX_HELP}.")
    except BadInput as error:
        raise BadInput(f"bearing {text[:80]!r}: {error}") from None


def build_bearing_from_geometry(
    balls: float, ball: float, pitch: float, angle: float = 0.0, shaft: float = 1.0
) -> Bearing:
    """Compute the fault orders for a stationary outer race and no slip.

    `balls` is the number of rolling elements per row, `ball` their diameter, `pitch` the pitch diameter in the same
    unit, and `angle` the contact angle in degrees.
    """
    if balls != int(balls) or not _MIN_BALL_COUNT <= balls <= _MAX_BALL_COUNT:
        raise BadInput(
            f"balls={balls:g} must be the number of rolling elements per row, "
            f"from {_MIN_BALL_COUNT} to {_MAX_BALL_COUNT}."
        )
    if not 0 < ball < _BALL_FIT_TOLERANCE * pitch * math.sin(math.pi / balls):
        raise BadInput(
            f"{balls:g} balls of diameter {ball:g} do not fit on a pitch diameter of {pitch:g}. "
            "Use the same unit for both diameters."
        )
    if not 0 <= angle <= 90:
        raise BadInput(f"angle={angle:g} must be the contact angle, from 0 to 90 degrees.")
    diameter_ratio = ball / pitch * math.cos(math.radians(angle))
    ftf = (1 - diameter_ratio) / 2
    bsf = pitch / ball * (1 - diameter_ratio**2) / 2
    return _scale_orders(balls * ftf, balls * (1 - ftf), bsf, ftf, shaft)


def build_fixed_axis_gear(driving_teeth: int, driven_teeth: int, shaft: float = 1.0) -> Gear:
    """Compute the orders of a gear pair whose driving gear rotates at `shaft` times the stated speed."""
    _validate_shaft_ratio(shaft)
    _validate_tooth_counts(driving_teeth, driven_teeth)
    return Gear(driving_teeth * shaft, (shaft, shaft * driving_teeth / driven_teeth))


def build_planetary_gear(sun: int, planet: int, ring: int, planets: int, shaft: float = 1.0) -> Gear:
    """Compute the orders of a stage with a fixed ring, and a sun that rotates at `shaft` times the stated speed.

    `sun`, `planet` and `ring` are tooth counts, and the result's impact orders are in that sequence.
    """
    _validate_shaft_ratio(shaft)
    _validate_tooth_counts(sun, planet, ring)
    if abs(ring - sun - 2 * planet) > _RING_TOLERANCE_TEETH or ring <= max(sun, planet):
        raise BadInput(
            f"ring={ring} does not fit sun={sun} and planet={planet}: expected about {sun + 2 * planet} teeth. "
            "Check the tooth counts."
        )
    if not 1 <= planets <= _MAX_PLANET_COUNT:
        raise BadInput(f"planets must be the number of planet gears, from 1 to {_MAX_PLANET_COUNT}, not {planets}.")
    carrier_order = shaft * sun / (sun + ring)
    mesh_order = ring * carrier_order
    return Gear(mesh_order, (planets * mesh_order / sun, mesh_order / planet, planets * carrier_order))


def _parse_key_values(text: str) -> dict[str, float]:
    values: dict[str, float] = {}
    for key, value_text in _KEY_VALUE_PATTERN.findall(text.lower()):
        try:
            value = float(value_text.replace(",", "."))
        except ValueError:
            value = math.nan
        if key in values or not 0 <= value < math.inf:
            raise BadInput(f"{key} must be specified once, as a positive number.")
        values[key] = value
    if values.keys() - {"shaft"} and (unparsed := _KEY_VALUE_PATTERN.sub("", text.lower()).strip(" \t,;")):
        raise BadInput(f"cannot parse {unparsed!r}. Specify {_SYNTAX_HELP}.")
    return values


def _look_up_bearing(name: str, shaft: float) -> Bearing:
    match = _NAME_PATTERN.fullmatch(name.strip().upper())
    if not match or (designation := match[1] + match[2]) not in CATALOGUE:
        raise BadInput(f"not in the catalogue ({', '.join(CATALOGUE)}). Specify its {_SYNTAX_HELP}.")
    return parse_bearing(CATALOGUE[designation], shaft)


def _build_bearing_from_orders(
    bpfo: float, bpfi: float, shaft: float, bsf: float | None = None, ftf: float | None = None
) -> Bearing:
    if bpfo > bpfi:
        raise BadInput(f"bpfo={bpfo:g} cannot exceed bpfi={bpfi:g}. Check whether they are swapped.")
    if 0 in (bpfo, bsf, ftf) or (ftf or 0) >= 1 or bpfi > _MAX_BPFI_ORDER:
        raise BadInput(
            f"orders must be positive multiples of shaft speed, with ftf below 1 and bpfi at most {_MAX_BPFI_ORDER}. "
            "Divide Hz by the shaft frequency."
        )
    # BPFO and BPFI determine the geometry except for the contact angle. BSF is estimated at 0°, where it is highest.
    diameter_ratio = (bpfi - bpfo) / (bpfi + bpfo)
    estimated_bsf = (1 - diameter_ratio**2) / (2 * diameter_ratio) if diameter_ratio else math.inf
    if bsf is None and not diameter_ratio:
        raise BadInput("bsf cannot be derived when bpfo equals bpfi. Specify bsf.")
    if bsf and bsf > _MAX_BSF_RATIO * estimated_bsf:
        raise BadInput(
            f"bsf={bsf:g} is too high for this bpfo and bpfi. Some tables list twice bsf: try bsf={bsf / 2:g}."
        )
    bsf, ftf = bsf or estimated_bsf, ftf or (1 - diameter_ratio) / 2
    if not all(_MIN_ORDER <= order <= _MAX_ORDER for order in (bpfo, bpfi, bsf, ftf)):
        raise BadInput(
            f"orders must be from {_MIN_ORDER:g} to {_MAX_ORDER:g}, "
            f"not bpfo={bpfo:g} bpfi={bpfi:g} bsf={bsf:g} ftf={ftf:g}. Check the values."
        )
    return _scale_orders(bpfo, bpfi, bsf, ftf, shaft)


def _scale_orders(bpfo: float, bpfi: float, bsf: float, ftf: float, shaft: float) -> Bearing:
    _validate_shaft_ratio(shaft)
    return Bearing(bpfo * shaft, bpfi * shaft, bsf * shaft, ftf * shaft, shaft)


def _validate_shaft_ratio(shaft: float) -> None:
    if not _MIN_SHAFT_RATIO <= shaft <= _MAX_SHAFT_RATIO:
        raise BadInput(
            "shaft must be the ratio of the component's speed to the stated speed, "
            f"from {_MIN_SHAFT_RATIO:g} to {_MAX_SHAFT_RATIO:g}, not {shaft:g}."
        )


def _validate_tooth_counts(*tooth_counts: int) -> None:
    if not all(1 <= count <= _MAX_TOOTH_COUNT for count in tooth_counts):
        raise BadInput(f"tooth counts must be from 1 to {_MAX_TOOTH_COUNT:,}, not {', '.join(map(str, tooth_counts))}.")

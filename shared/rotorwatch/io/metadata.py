"""Parsing of sample rates, units and quantities from column headings and key-value metadata."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from numbers import Real

from rotorwatch.io.tabular.timing import MIN_UNITLESS_RATE_HZ, round_to_fewest_digits
from rotorwatch.text import parse_number
from rotorwatch.units import normalize_unit

SECONDS_PER_UNIT = {"s": 1.0, "ms": 1e-3, "µs": 1e-6, "ns": 1e-9, "min": 60.0, "h": 3600.0}
_HZ_PER_UNIT = {"hz": 1, "sps": 1, "s/s": 1, "sa/s": 1, "samples/s": 1, "1/s": 1, "khz": 1e3, "ks/s": 1e3, "ksps": 1e3}
_STEP_TOLERANCE = 5e-6  # relative; file formats store the time step with about six significant digits
_SIX_DECIMALS_ERROR_SECONDS = 5e-7
_UNIT_PLACEHOLDER = re.compile(r"(?i)[-\d\s]*|none|n/?a|a\.?u\.?|e\.?u\.?|unitless|values?|sequence|[xyz]")
_BRACKETED_SUFFIX = re.compile(r"(.*?)[\s_]*(?:\[([^\[\]]*)\]|\(([^()]*)\))\s*")
_EMBEDDED_UNIT = re.compile(r"\[(g|V|[^\[\]]{2,})\]|\((g|m[gV]|[^()]+/[^()]+)\)")
_FULLWIDTH_BRACKETS = str.maketrans("\uff08\uff09\uff3b\uff3d", "()[]")
_SUFFIX_SEPARATOR = re.compile(r"(?:\s+in\s+|\s*,\s*|\s*/\s*|[\s_]+)")
# Keywords that identify a channel without a unit as something other than acceleration.
_QUANTITY_KEYWORDS = {
    "velocity": "velocity|vel|geschwindigkeit|vitesse|velocidade?|velocità|速度",
    "displacement": "displacement|disp|proximity",
    "pressure": "pressure|microphone|mic|sound|spl",
    "speed": "rpm|speed|tacho|tach|tachometer|keyphasor|drehzahl",
    "temperature": "temperature|temperatur|temp",
    "angular velocity": "gyro|gyroscope|gyr",
    "current": "current",
    "torque": "torque",
    "force": "^(load|force)$",
    "another quantity": "battery|humidity|latitude|longitude|altitude|magnetometer",
    "a label": "^(label|class|target|status|state|flag|event|marker)s?$",
}
_RATE_KEY = re.compile(
    r"(.* )?(fs|sr|odr|srate|samp(le|ling)? ?(rate|freq|frequency)|samples per second|scan rate|data rate|abtastrate"
    r"|abtastfrequenz)|rate"
)
_STEP_KEY = re.compile(
    r"(.* )?(dt|delta ?[tx]|samp(le|ling) ?(interval|period)|time ?(step|increment)|increment)|ts|t ?interval"
)
_UNRELATED_KEY = re.compile(r"\b(max|maximum|min|minimum|orig|original|default|gps|mag|display)\b")
_RPM_KEY = re.compile(r"(.* )?rpm|(shaft |motor |rotational |rotation )?speed")
_UNIT_KEY = re.compile(
    r"(([txyz]|time|horizontal|vertical|data|engineering|physical|signal|amplitude|acc\w*|(channel|ch) \d+)( axis)? )?"
    r"(units?|einheit)( label| string| \d+)?|x dimension"
)
_QUANTITY_KEY = re.compile(r"(measurement|measured|signal|sensor|data|y) (type|quantity)|quantity|measurand")
_NUMBER_WITH_UNIT = re.compile(
    r"\s*([-+]?\d[\d.,' \xa0\u202f]*(?:[eE][-+]?\d+)?)\s*[(\[]?([^\d()\[\]][^()\[\]]*|1/\w+)?[)\]]?\s*"
)


@lru_cache(maxsize=1024)
def normalize_name(name: str) -> str:
    """Split into lowercase words: `SampleRate_Hz` gives `sample rate hz`, and `X105RPM` gives `x 105 rpm`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=\d)(?=\D)|(?<=\D)(?=\d)", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold())).replace("k hz", "khz")


def parse_unit_label(label: str) -> str | None:
    """Parse a unit field. An unknown unit is returned verbatim, and is rejected only if the channel is evaluated."""
    label = label.strip().strip("[]()").strip()
    return None if _UNIT_PLACEHOLDER.fullmatch(label) else normalize_unit(label) or label


@lru_cache(maxsize=1024)
def split_unit(heading: str) -> tuple[str, str | None]:
    """Return (name, unit): `Z [g]` gives `Z` and `g`; `acc_z_mg` gives `acc_z_mg` and `mg`."""
    if bracketed := _BRACKETED_SUFFIX.fullmatch(heading.translate(_FULLWIDTH_BRACKETS)):
        name, in_brackets, in_parentheses = bracketed.groups()
        unit = parse_unit_label(in_brackets or in_parentheses or "")
        # In parentheses, (DE) is the drive end, and (H), (A) and (C) are directions or positions.
        if unit and (in_brackets or "/" in unit or (normalize_unit(unit) and in_parentheses not in ("H", "A", "C"))):
            return name or heading, unit
    if embedded_units := [unit for match in _EMBEDDED_UNIT.finditer(heading) if (unit := normalize_unit(match[0]))]:
        return heading, embedded_units[0]
    if bracketed:
        return heading, None
    for separator in _SUFFIX_SEPARATOR.finditer(heading):
        suffix = heading[separator.end() :]
        unit = normalize_unit(suffix.replace("_", "/")) or normalize_unit(suffix)
        # A single letter usually denotes an axis or a position, and `in` an input.
        if unit and (suffix in ("g", "s") or (len(suffix) > 1 and unit not in ("in", "min", "counts"))):
            return heading, unit
        if unit:
            break
    return heading, None


@lru_cache(maxsize=1024)
def infer_quantity(name: str) -> str | None:
    """Return the quantity other than acceleration that `name` denotes, or None."""
    name = normalize_name(name)
    if re.search(r"\b(acc|accel\w*|vib|vibration)\b", name) and not re.search(r"\b(vel|velocity|displacement)\b", name):
        return None
    if re.search(r"(high|low) speed", name):  # "high_speed_shaft" is a sensor position, not a tachometer
        return None
    matches = (quantity for quantity, keywords in _QUANTITY_KEYWORDS.items() if re.search(rf"\b({keywords})\b", name))
    return next(matches, None)


@dataclass(frozen=True)
class Metadata:
    """What a file declares about its waveforms."""

    rates: tuple[float, ...] = ()  # every declared sample rate, in Hz
    rate_uncertainty: float = 0  # relative; caused by a rounded time step
    units: tuple[str, ...] = ()  # in order of declaration
    x_unit: str | None = None  # the unit of the time column, or Hz for a spectrum
    rpm: float | None = None
    quantity: str | None = None  # a quantity other than acceleration

    def fill_from(self, defaults: Metadata) -> Metadata:
        """Return a copy whose unset fields are taken from `defaults`."""
        return Metadata(**{field: value or getattr(defaults, field) for field, value in vars(self).items()})

    @property
    def unit(self) -> str | None:
        """The declared unit. Conflicting units are joined into an unknown one, so that the user must pass it."""
        return " or ".join(dict.fromkeys(self.units)) or None


def parse_metadata(pairs: Iterable[tuple[str, object]], decimal_mark: str = ".") -> Metadata:
    """Parse key-value pairs such as (`Sample rate (kHz)`, `25.6`). Ambiguous values are ignored."""
    rates: list[float] = []
    fallback_rates: list[float] = []  # a unitless `rate` may be the shaft frequency
    units, rate_uncertainty, x_unit, rpm, quantity = [], 0.0, None, None, None
    for key, value in pairs:
        name, key_unit = _parse_key(key)
        is_text = isinstance(value, str)
        if is_text and _UNIT_KEY.fullmatch(name) and (label := parse_unit_label(str(value).rpartition(":")[2])):
            is_x_axis = re.match(r"(t|time|x|horizontal) ", name)
            if label in SECONDS_PER_UNIT or (is_x_axis and label.casefold() in ("hz", "frequency")):
                x_unit = label if label in SECONDS_PER_UNIT else "Hz"
            elif not is_x_axis or (name[0] == "x" and normalize_unit(label)):
                units.append(label)
        if is_text and _QUANTITY_KEY.fullmatch(name):
            quantity = infer_quantity(str(value))
        number, value_unit = _parse_value(value, decimal_mark)
        unit = value_unit or key_unit
        if not 0 < number < math.inf or _UNRELATED_KEY.search(name):
            continue
        if _RATE_KEY.fullmatch(name) and not infer_quantity(name):
            # A small value may be in kHz, or have a thousands separator, as in 25.600.
            is_ambiguous = number < MIN_UNITLESS_RATE_HZ and (not unit or re.search(r"[.,]\d{3}\b", str(value)))
            if _HZ_PER_UNIT.get(unit, 0) > 1 or ((unit in _HZ_PER_UNIT or not unit) and not is_ambiguous):
                (fallback_rates if name == "rate" and not unit else rates).append(number * _HZ_PER_UNIT.get(unit, 1))
        elif _STEP_KEY.fullmatch(name) and (
            normalize_unit(unit) in SECONDS_PER_UNIT or (not unit and number <= 1 / MIN_UNITLESS_RATE_HZ)
        ):
            rates.append(convert_step_to_rate(number * SECONDS_PER_UNIT[normalize_unit(unit) or "s"]))
            if re.match(r"\s*0[.,]\d{6}\b", str(value)):  # LabVIEW writes the step of 51,200 Hz as 0.000020
                rate_uncertainty = _SIX_DECIMALS_ERROR_SECONDS / number
        elif _RPM_KEY.fullmatch(name) and (
            normalize_unit(unit) in ("rpm", "1/min") or (not unit and name.endswith("rpm"))
        ):
            rpm = number
    return Metadata(tuple(rates or fallback_rates), rate_uncertainty, tuple(units), x_unit, rpm, quantity)


def convert_step_to_rate(step_seconds: float) -> float:
    """Return the sample rate in Hz, undoing the step's rounding: 65,535.95 Hz becomes 65,536 Hz."""
    return round_to_fewest_digits(1 / step_seconds, _STEP_TOLERANCE)


def _parse_key(key: str) -> tuple[str, str]:
    """Return the normalized name and the lowercase unit, which is empty if the key has none."""
    if match := _BRACKETED_SUFFIX.fullmatch(key.strip(" :=")):
        return normalize_name(match[1]), (match[2] or match[3] or "").strip().casefold()
    name, _, suffix = normalize_name(key).rpartition(" ")
    is_unit = suffix in _HZ_PER_UNIT or normalize_unit(suffix) in SECONDS_PER_UNIT or suffix == "rpm"
    if name and is_unit and not name.endswith(" per"):
        is_shaft_speed = suffix == "rpm" and name.split()[-1] not in ("max", "min")
        return "rpm" if is_shaft_speed else name.removesuffix(" in"), suffix
    return normalize_name(key), ""


def _parse_value(value: object, decimal_mark: str) -> tuple[float, str]:
    """Return the number, or NaN, and the lowercase unit that follows it."""
    if not isinstance(value, str):
        return float(value) if isinstance(value, Real) else math.nan, ""
    try:
        match = _NUMBER_WITH_UNIT.fullmatch(value)
        return (parse_number(match[1], decimal_mark), (match[2] or "").strip().casefold()) if match else (math.nan, "")
    except ValueError:
        return math.nan, ""

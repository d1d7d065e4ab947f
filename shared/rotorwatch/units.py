"""Units of acceleration. Any other unit is converted with a sensitivity or rejected, never assumed to be g."""

import math
import re
from functools import lru_cache

from rotorwatch.errors import BadInput

STANDARD_GRAVITY = 9.80665  # m/s²

_G_PER_UNIT = {
    "g": 1.0,
    "mg": 1e-3,
    "µg": 1e-6,
    "m/s²": 1 / STANDARD_GRAVITY,
    "cm/s²": 1e-2 / STANDARD_GRAVITY,
    "mm/s²": 1e-3 / STANDARD_GRAVITY,
    "in/s²": 0.0254 / STANDARD_GRAVITY,
    "ft/s²": 0.3048 / STANDARD_GRAVITY,
}
# Uncalibrated outputs of a sensor or ADC: (base unit, value in the base unit).
_RAW_UNITS = {"V": ("V", 1.0), "mV": ("V", 1e-3), "µV": ("V", 1e-6), "counts": ("counts", 1.0), "FS": ("FS", 1.0)}
_UNITS_BY_QUANTITY = {
    "velocity": ("m/s", "cm/s", "mm/s", "µm/s", "in/s", "ips"),
    "displacement": ("m", "cm", "mm", "µm", "nm", "in", "mil", "mils"),
    "pressure": ("Pa", "hPa", "kPa", "MPa", "bar", "mbar", "psi"),
    "sound level": ("dB", "dBA"),
    "speed": ("rpm", "1/min", "Hz"),
    "angular velocity": ("rad/s", "°/s", "dps"),
    "angle": ("°", "rad"),
    "temperature": ("°C", "°F", "K"),
    "force": ("N", "kN", "lbf"),
    "torque": ("Nm",),
    "current": ("A", "mA"),
    "power": ("W", "kW"),
    "magnetic field": ("µT",),
    "strain": ("µm/m",),
    "a ratio": ("%",),
    "time": ("s", "ms", "µs", "ns", "min", "h"),
}
_QUANTITY_BY_UNIT = {unit: quantity for quantity, units in _UNITS_BY_QUANTITY.items() for unit in units}
_SYNONYMS = {
    "g": ("gs", "g's", "gn", "g-force"),
    "mg": ("milli-g",),
    "m/s²": ("ms-2", "ms2", "m/s/s", "mps2", "metre/s2", "meter/s2"),
    "cm/s²": ("gal",),
    "in/s²": ("ips2",),
    "m/s": ("ms-1", "mps"),
    "mm/s": ("mms-1", "mmps"),
    "V": ("volt", "volts"),
    "mV": ("millivolt", "millivolts"),
    "counts": ("count", "lsb", "raw", "adc"),
    "FS": ("full scale", "full-scale"),
    "N": ("newton", "newtons"),
    "Pa": ("pascal", "pascals"),
    "°C": ("c", "℃"),
    "s": ("sec", "secs", "second", "seconds", "sek"),
    "ms": ("msec", "msecs", "millisec", "millis", "millisecond", "milliseconds"),
    "µs": ("usec", "usecs", "microsec", "micros", "microsecond", "microseconds"),
    "ns": ("nsec", "nsecs", "nanosec", "nanos", "nanosecond", "nanoseconds"),
    "min": ("minutes",),
    "h": ("hours",),
}


def _make_lookup_key(spelling: str) -> str:
    """Map equivalent spellings to one key: `m/s^2`, `M/S²` and `m/sec2` all give `m/s2`."""
    key = re.sub(r"[\s^*·.()\[\]{}_]", "", spelling.lower()).replace("/sec", "/s").replace("°", "deg")
    return key.translate(str.maketrans("²⁻µμ", "2-uu"))


_UNIT_BY_KEY = {_make_lookup_key(unit): unit for unit in (*_G_PER_UNIT, *_RAW_UNITS, *_QUANTITY_BY_UNIT)}
_UNIT_BY_KEY |= {_make_lookup_key(synonym): unit for unit, synonyms in _SYNONYMS.items() for synonym in synonyms}
_SENSITIVITY = re.compile(r"\s*(\d*\.?\d+(?:[eE][-+]?\d+)?)\s*(?:([^/]+?)\s*/(.+))?")


def normalize_unit(unit: str) -> str | None:
    """Return the canonical spelling of a unit of any quantity, or None for an unknown unit."""
    return _UNIT_BY_KEY.get(_make_lookup_key(unit))


def get_other_quantity(unit: str | None) -> str | None:
    """Return the quantity of a known unit that is not acceleration, such as `velocity`; otherwise None."""
    without_detector = re.sub(r"(?i)[-,\s(]*(rms|peak|pk|p-?p)\b.*", "", unit or "")
    return _QUANTITY_BY_UNIT.get(normalize_unit(without_detector) or "")


@lru_cache(maxsize=256)
def get_g_per_unit(unit: str | None, sensitivity: str | float | None = None) -> float | None:
    """Return the factor that converts samples in `unit` to g, or None if they are uncalibrated.

    `sensitivity` is text such as `100 mV/g`, `0.061 mg/count` or `50 g/FS`. A bare number means mV/g for voltages, as
    on a data sheet, and `unit` per g for counts and full scale. It is ignored if `unit` is a unit of acceleration.
    """
    if unit is None or not unit.strip():
        if sensitivity is not None:
            raise BadInput(f"sensitivity {sensitivity!r:.40} needs the unit of the samples. Give V, mV, counts or FS")
        return None
    canonical = normalize_unit(unit)
    if canonical is None:
        raise BadInput(f"unit {unit[:40]!r} is not known. Use g, mg or m/s², or V, mV, counts or FS with a sensitivity")
    if canonical in _QUANTITY_BY_UNIT:
        raise BadInput(f"unit {unit!r} measures {_QUANTITY_BY_UNIT[canonical]}, not acceleration. Use g, mg or m/s²")
    if canonical in _G_PER_UNIT:
        return _G_PER_UNIT[canonical]
    if sensitivity is None:
        return None
    base_unit, base_factor = _RAW_UNITS[canonical]
    return base_factor * _parse_sensitivity(str(sensitivity), base_unit)


def _parse_sensitivity(sensitivity: str, base_unit: str) -> float:
    """Return g per `base_unit`. The sensitivity may be written as raw unit per acceleration, or as its inverse."""
    default_unit = "mV" if base_unit == "V" else base_unit
    if (match := _SENSITIVITY.fullmatch(sensitivity.strip())) and 0 < (value := float(match[1])) < math.inf:
        numerator = normalize_unit(match[2] or default_unit) or ""
        denominator = normalize_unit(match[3] or "g") or ""
        for raw_unit, acceleration_unit, ratio in (
            (numerator, denominator, value),
            (denominator, numerator, 1 / value),
        ):
            if raw_unit in _RAW_UNITS and _RAW_UNITS[raw_unit][0] == base_unit and acceleration_unit in _G_PER_UNIT:
                return _G_PER_UNIT[acceleration_unit] / (ratio * _RAW_UNITS[raw_unit][1])
    raise BadInput(
        f"sensitivity {sensitivity[:40]!r} does not convert {base_unit} to acceleration. "
        f"Write it like '100 {default_unit}/g'"
    )

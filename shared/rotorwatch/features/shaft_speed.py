"""The speed at which order features are measured. A stated speed or range is a prior, and the signal decides."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from rotorwatch.arrays import Array, Floats
from rotorwatch.features.tones import SPEED_TOLERANCE
from rotorwatch.kinematics import Bearing, Gear
from rotorwatch.records import Capture, SensorSetup, is_rest_speed
from rotorwatch.signal.speed import (
    FaultOrder,
    Spectra,
    SpeedSupport,
    check_stated_speed,
    estimate_speed,
    screen_stated_speeds,
)

_DEFAULT_RPM = 1500.0
_MIN_CHECKED_REVOLUTIONS = 6  # in a frame: fewer do not resolve one speed from another
# By how much another speed must lead in `screen_stated_speeds` for a check. Mains tones and meshes often lead by less.
_MIN_LEAD, _MIN_LEAD_OVER_SHARP_HARMONICS, _MIN_LEAD_WITH_FAULT = 3.0, 5.0, 2.0
# Healthy bearings often show a faint series. For those, the coarse score of the stated speed is confirmation enough.
_MIN_CONFIRMING_SCORE, _MAX_FAINT_MARGIN = 5.5, 0.5
_MAX_NOISE_SCORE, _MIN_PLAIN_SCORE = 3.5, 7.5  # coarse scores of no shaft harmonics, and of unmistakable ones


@dataclass(frozen=True, slots=True)
class ShaftSpeed:
    rpm: float | None
    uncertainty_rpm: float | None = None  # set only if `rpm` was estimated from the signal
    is_supported: bool = True


def get_stated_speed(capture: Capture, setup: SensorSetup) -> float | None:
    """A stated speed that means a stop is not used: if the machine turns out to be running, it is wrong."""
    rpm = setup.rpm if capture.rpm is None or is_rest_speed(capture.rpm, setup) else capture.rpm
    return None if rpm is None else float(rpm)


def get_typical_speed(setup: SensorSetup) -> float:
    """Return the rpm that sets the time scales of order tracking where no speed is known."""
    return math.sqrt(math.prod(setup.rpm_range)) if setup.rpm_range else _DEFAULT_RPM


def screen_speeds(power: Floats, revolutions: Array, has_sharp_harmonics: Array, bearing_margins: Array) -> list[bool]:
    """Return for each capture of a stack whether its stated speed is doubtful enough for `resolve_speed`."""
    is_doubtful, rows = np.zeros(len(power), bool), np.flatnonzero(revolutions >= _MIN_CHECKED_REVOLUTIONS)
    if len(rows):
        stated, rival = screen_stated_speeds(power if len(rows) == len(power) else power[rows], revolutions[rows])
        is_sharp, has_fault = has_sharp_harmonics[rows], bearing_margins[rows] > 0
        min_lead = np.where(is_sharp, _MIN_LEAD_OVER_SHARP_HARMONICS, _MIN_LEAD)
        min_lead[has_fault] = _MIN_LEAD_WITH_FAULT
        is_confirmed = is_sharp | (stated > _MIN_CONFIRMING_SCORE) & (bearing_margins[rows] < _MAX_FAINT_MARGIN)
        is_doubtful[rows] = (rival - stated > min_lead) | has_fault & ~is_confirmed
    result: list[bool] = is_doubtful.tolist()
    return result


def resolve_speed(spectra: Spectra, stated_rpm: float | None, setup: SensorSetup) -> ShaftSpeed:
    """Confirm or correct `stated_rpm`, or without one, search `setup.rpm_range`."""
    fault_orders, mesh_orders, shaft_orders = _list_orders(setup.bearings, setup.gears)
    if not stated_rpm:
        estimate = setup.rpm_range and estimate_speed(spectra, setup.rpm_range, fault_orders, mesh_orders)
        return ShaftSpeed(estimate.rpm, estimate.uncertainty_rpm) if estimate else ShaftSpeed(None)
    check = check_stated_speed(spectra, stated_rpm, fault_orders, mesh_orders)
    if check.support == SpeedSupport.SUPPORTED:
        # Support may come from an envelope series alone, such as the mains', while the shaft is plainly elsewhere.
        stated, rival = screen_stated_speeds(spectra.power[None], np.array([stated_rpm / 60 / spectra.bin_width_hz]))
        return ShaftSpeed(stated_rpm, is_supported=bool(stated[0] > _MAX_NOISE_SCORE or rival[0] < _MIN_PLAIN_SCORE))
    if not (estimate := check.estimate):
        return ShaftSpeed(stated_rpm, is_supported=False)
    # The harmonics of another shaft of the same gearbox may be the highest, and they confirm the stated speed.
    if any(abs(estimate.rpm / (order * stated_rpm) - 1) < SPEED_TOLERANCE for order in shaft_orders):
        return ShaftSpeed(stated_rpm)
    return ShaftSpeed(estimate.rpm, estimate.uncertainty_rpm)


@lru_cache(maxsize=4096)
def _list_orders(
    bearings: tuple[Bearing, ...], gears: tuple[Gear, ...]
) -> tuple[list[FaultOrder], list[float], set[float]]:
    """Return the orders of the faults, of the gear meshes, and of the other shafts and gear members."""
    member_orders = {order for gear in gears for order in gear.impacts} - {1.0}
    fault_orders = [FaultOrder(order) for order in sorted(member_orders)]
    for bearing in bearings:
        fault_orders += [
            FaultOrder(bearing.bpfo),
            FaultOrder(bearing.bpfi, bearing.shaft),
            FaultOrder(bearing.ball_defect, bearing.ftf),
        ]
    shaft_orders = (member_orders | {bearing.shaft for bearing in bearings}) - {1.0}
    return fault_orders, [gear.mesh for gear in gears], shaft_orders

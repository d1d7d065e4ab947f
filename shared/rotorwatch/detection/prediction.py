"""The baseline as a function of speed: healthy statistics at a speed or a tag that has not been learned."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from msgspec.structs import replace

from rotorwatch.detection.anomaly import Comparison, compare_with_mode, compute_speed_margins
from rotorwatch.detection.modes import Mode, invalidate_features
from rotorwatch.detection.operating_states import OperatingState, get_speed_distance, list_learned_states
from rotorwatch.detection.parameters import COMPENSATION, LEARNING
from rotorwatch.features.observation import Observation
from rotorwatch.features.schema import PROFILE_SIZE, FeatureVector
from rotorwatch.signal.signature import estimate_speed_offset


@dataclass(frozen=True)
class Prediction:
    state: OperatingState
    # direct: the same running, though a speed or a tag may have begun or ceased to be given.
    kind: Literal["direct", "interpolated", "extrapolated"]
    allows_new_speed: bool = True  # the signal's own speed may explain a difference


def predict_state(states: list[OperatingState], observation: Observation) -> Prediction | None:
    """Predict from the states that have been learned. Return None if there are none."""
    learned, tag, rpm = list_learned_states(states), observation.measurements.state_tag, observation.rpm
    if not learned:
        return None
    candidates = [state for state in learned if state.tag == tag]
    if not candidates:
        candidates = [replace(state, tag=tag) for state in learned if tag is None or state.tag is None]
    if not candidates:
        return Prediction(min(learned, key=lambda state: get_speed_distance(state, rpm)), "extrapolated")
    knots = [state for state in candidates if _has_measured_speed(state, observation)]
    if not (knots and rpm and observation.is_speed_measured):
        return Prediction(_pool_states(candidates, rpm), "direct")

    nearest = min(knots, key=lambda state: get_speed_distance(state, rpm))
    if get_speed_distance(nearest, rpm) <= LEARNING.speed_tolerance:
        matches = [state for state in knots if get_speed_distance(state, rpm) <= LEARNING.speed_tolerance]
        return Prediction(replace(nearest, modes=[mode for state in matches for mode in state.modes]), "direct")
    opposite = [state for state in knots if ((state.rpm or 0) > rpm) != ((nearest.rpm or 0) > rpm)]
    if not opposite:
        return Prediction(nearest, "extrapolated")
    other = min(opposite, key=lambda state: get_speed_distance(state, rpm))
    return Prediction(_interpolate_states(nearest, other, rpm), "interpolated")


def _has_measured_speed(state: OperatingState, observation: Observation) -> bool:
    if state.has_measured_speed is None:
        return state.rpm is not None and state.rpm != observation.setup.rpm
    return state.has_measured_speed


def _pool_states(states: list[OperatingState], rpm: float | None) -> OperatingState:
    """Return one state with all their modes, to be compared without any compensation for speed."""
    is_order_feature, modes = np.arange(FeatureVector.SIZE) >= PROFILE_SIZE, []
    for state in states:
        for mode in state.modes:
            modes.append(replace(mode, rpm=rpm))
            if get_speed_distance(state, rpm) > LEARNING.speed_tolerance:
                invalidate_features(modes[-1], is_order_feature)  # they were measured at other frequencies
    return replace(states[0], rpm=rpm, modes=modes)


def _interpolate_states(nearest: OperatingState, other: OperatingState, rpm: float) -> OperatingState:
    """Move each of the nearest state's modes along the line, in the logarithm of speed, between the largest modes."""
    distance = get_speed_distance(nearest, rpm)
    weight = distance / (distance + get_speed_distance(other, rpm))
    start, end = (max(state.modes, key=lambda mode: mode.count) for state in (nearest, other))
    offsets = weight * (end.mean_values - start.mean_values)
    margins = COMPENSATION.interpolation_margin_fraction * compute_speed_margins(distance)
    modes = [
        replace(mode, rpm=rpm, mean_values=mode.mean_values + offsets, margins=margins, speed_signature=None)
        for mode in nearest.modes
    ]
    return replace(nearest, modes=modes)


def _get_speed_excess(mode: Mode, observation: Observation) -> float | None:
    """Return how far the speed that the signal shows lies outside the range that the mode has learned."""
    signature = observation.measurements.speed_signature
    if signature is None or mode.speed_signature is None:
        return None
    offset = estimate_speed_offset(signature, mode.speed_signature)
    return None if offset is None else offset - min(max(offset, mode.speed_offsets[0]), mode.speed_offsets[1])


def compare_at_relative_speed(observation: Observation, state: OperatingState) -> Comparison | None:
    """Where the signal shows a speed that no mode has learned, compare with the mode that is nearest in speed."""
    matches = [
        (excess, mode)
        for mode in state.modes
        if mode.is_frozen and (excess := _get_speed_excess(mode, observation)) is not None
    ]
    excess, mode = min(matches, key=lambda match: abs(match[0]), default=(0.0, None))
    if mode is None or abs(excess) <= math.log1p(LEARNING.speed_tolerance):
        return None
    return compare_with_mode(mode, observation, speed_offset=excess)

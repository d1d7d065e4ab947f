"""A sensor's baseline: its operating states, and the lookup of a capture's state."""

import math
from typing import Literal

from msgspec import Struct

from rotorwatch.arrays import Floats
from rotorwatch.detection.anomaly import Comparison, compare_with_mode
from rotorwatch.detection.modes import Mode
from rotorwatch.detection.parameters import LEARNING, SIGNALS
from rotorwatch.features.observation import Observation


class Exposure(Struct, array_like=True):
    """An amount of running, in captures and in time."""

    captures: int = 0
    seconds: float = 0.0

    def add_capture(self, seconds: float) -> None:
        self.captures += 1
        self.seconds += seconds

    def count_periods(self, period_captures: int | None) -> float:
        """Return the amount in learning periods: of `period_captures`, or else the default."""
        if period_captures is not None:
            return self.captures / max(period_captures, 1)
        return max(
            min(self.captures / captures, self.seconds / seconds if seconds else math.inf)
            for captures, seconds in LEARNING.periods
        )


class OperatingState(Struct, array_like=True):
    """One state tag at one speed. Whatever else varied while it was learned, such as the load, forms its modes."""

    tag: str | None
    rpm: float | None
    modes: list[Mode]
    learned: Exposure  # in this state
    elapsed: Exposure  # in any state, since learning began
    is_learning: bool = True
    needs_review: bool = False  # it may not be healthy
    is_trusted: bool = False  # a user declared it healthy
    drift_db: float = 0.0  # of the latest captures from their modes
    rejected_count: int = 0  # captures that were too clearly faulty to learn
    is_forced: bool = False  # an alarm was closed as false while it was learning, so it learns despite that condition
    has_measured_speed: bool | None = None  # `rpm` is not merely nominal; None in format 1
    accepted_velocity: float = 0.0  # mm/s that a user declared healthy
    accepted_levels: tuple[float, float] | None = None  # the overall and velocity levels of that running, in dB


class PreviousBaseline(Struct, array_like=True):
    """The last healthy baseline from before a command, against which the next one is screened."""

    cause: Literal["repaired", "sensor_replaced", "relearn"]
    rate: float
    states: list[OperatingState]
    fault_band_levels: Floats | None = None  # of the abnormal captures that preceded the command


class Baseline(Struct, array_like=True):
    rate: float | None = None
    states: list[OperatingState] = []
    scale: float | None = None  # g per sample value of the latest valid capture, or 1 where the unit is unknown
    previous: PreviousBaseline | None = None


def is_rate_changed(rate: float, expected_rate: float | None) -> bool:
    return expected_rate is not None and abs(rate / expected_rate - 1) > SIGNALS.rate_tolerance


def get_speed_distance(state: OperatingState, rpm: float | None) -> float:
    """Return the absolute logarithm of the speed ratio. A known and an unknown speed never share a state."""
    if state.rpm and rpm:
        return abs(math.log(rpm / state.rpm))
    return 0.0 if state.rpm == rpm else 2 * LEARNING.wide_speed_tolerance


def find_nearest_state(states: list[OperatingState], tag: str | None, rpm: float | None) -> OperatingState | None:
    """Return the nearest state that has a mode: first by tag, then by speed."""
    candidates = [state for state in states if state.modes]
    return min(candidates, key=lambda state: (state.tag != tag, get_speed_distance(state, rpm)), default=None)


def find_matching_state(baseline: Baseline, tag: str | None, rpm: float | None) -> OperatingState | None:
    is_narrow = len(baseline.states) < LEARNING.narrow_state_count
    tolerance, match = LEARNING.speed_tolerance if is_narrow else LEARNING.wide_speed_tolerance, None
    for state in baseline.states:
        if state.tag == tag and (distance := get_speed_distance(state, rpm)) <= tolerance:
            match, tolerance = state, distance
    return match


def list_all_states(baseline: Baseline) -> list[OperatingState]:
    return baseline.states + (baseline.previous.states if baseline.previous else [])


def list_learned_states(states: list[OperatingState]) -> list[OperatingState]:
    return [state for state in states if state.modes and state.modes[0].is_frozen]


def add_state(baseline: Baseline, tag: str | None, rpm: float | None) -> OperatingState | None:
    """Return the new state, or None if the baseline is full."""
    if len(baseline.states) >= LEARNING.max_state_count:
        return None
    baseline.states.append(state := OperatingState(tag, rpm, [], Exposure(), Exposure()))
    return state


def score_against_baseline(observation: Observation, state: OperatingState) -> list[Comparison]:
    """Compare a capture with each mode of a state, in the order of the modes."""
    has_other_tag = state.tag != observation.measurements.state_tag
    return [compare_with_mode(mode, observation, has_other_tag) for mode in state.modes]

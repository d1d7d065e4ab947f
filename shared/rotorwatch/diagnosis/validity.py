"""Whether a capture measures a running machine, and what is wrong with the sensor if anything is."""

from dataclasses import dataclass
from typing import Literal

from rotorwatch.detection.absolute_limits import find_impact_band, find_zone_violation
from rotorwatch.detection.operating_states import (
    Baseline,
    OperatingState,
    find_nearest_state,
    is_rate_changed,
    list_learned_states,
)
from rotorwatch.detection.sensor_checks import find_unit_error, has_lost_high_bands
from rotorwatch.detection.stops import has_rest_speed, has_rest_vibration, has_running_vibration
from rotorwatch.diagnosis.fault_scores import find_absolute_candidate
from rotorwatch.features.observation import Observation


@dataclass(frozen=True)
class Validity:
    """The kind says how far a capture can be used.

    valid: the capture is evaluated and may be learned; with a `reason`, the tachometer is at fault.
    clipped: a large rise over the baseline is still a machine fault.
    incomparable: only the absolute limits apply.
    unusable, stopped: it says nothing about the machine's health.
    """

    kind: Literal["valid", "clipped", "incomparable", "unusable", "stopped"]
    reason: str = ""
    unit_error: float | None = None


_VALID = Validity("valid")


def exceeds_absolute_limits(observation: Observation) -> bool:
    return bool(find_absolute_candidate(observation) or find_zone_violation(observation)) or (
        find_impact_band(observation) is not None
    )


def _find_mounting_reference(
    observation: Observation, baseline: Baseline, state: OperatingState | None
) -> OperatingState | None:
    """Return a learned state that shows how the sensor was mounted, unless a user has accepted another mounting."""
    if state and (state.is_trusted or not state.is_learning):
        return None if state.is_learning else state
    states, previous = list_learned_states(baseline.states), baseline.previous
    if previous and previous.cause != "relearn" and not is_rate_changed(observation.measurements.rate, previous.rate):
        states += previous.states
    nearest = find_nearest_state(states, observation.measurements.state_tag, observation.rpm)
    return nearest if nearest and nearest.tag == observation.measurements.state_tag else None


def check_validity(
    observation: Observation, baseline: Baseline, state: OperatingState | None, is_transient_at_rest: bool = False
) -> Validity:
    measurements, expected_rate = observation.measurements, observation.setup.rate or baseline.rate
    has_stated_stop = has_rest_speed(observation)
    if has_stated_stop and (
        is_transient_at_rest
        or has_rest_vibration(observation, baseline, state)
        or not (has_running_vibration(observation, baseline) or exceeds_absolute_limits(observation))
    ):
        return Validity("stopped", f"The stated speed is {measurements.stated_rpm:g} rpm.")
    if measurements.signal_defect:
        is_comparable = measurements.is_clipped and not is_rate_changed(measurements.rate, expected_rate)
        return Validity("clipped" if is_comparable else "unusable", measurements.signal_defect)
    if is_rate_changed(measurements.rate, expected_rate):
        reason = f"The sample rate has changed from {expected_rate:g} Hz to {measurements.rate:g} Hz."
        return Validity("incomparable", reason)
    if ratio := find_unit_error(observation, baseline):
        reason = f"The unit has changed by a factor of {ratio:.3g}, but the sample values have not. Check the unit."
        return Validity("unusable", reason, ratio)
    if is_transient_at_rest:
        return Validity("stopped", "A transient on a stopped machine.")
    if (reference := _find_mounting_reference(observation, baseline, state)) and has_lost_high_bands(
        observation, reference
    ):
        reason = "The high frequencies are lost and the low ones are not: the sensor may have slipped or come loose."
        return Validity("incomparable", reason)
    if has_rest_vibration(observation, baseline, state) and not exceeds_absolute_limits(observation):
        return Validity("stopped", "There is too little vibration for the machine to be running.")
    if has_stated_stop:
        reason = (
            f"The stated speed is {measurements.stated_rpm:g} rpm, but the machine is running. Check the tachometer."
        )
        return Validity("valid", reason)
    return _VALID

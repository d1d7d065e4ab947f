"""What a command or a change of configuration does to a sensor's baseline."""

import math
from copy import deepcopy

from rotorwatch.detection import transfer
from rotorwatch.detection.clock import record_command
from rotorwatch.detection.learning import resume_learning
from rotorwatch.detection.operating_states import Baseline, add_state, find_matching_state, is_rate_changed
from rotorwatch.detection.parameters import LEARNING
from rotorwatch.diagnosis.context import SensorContext
from rotorwatch.features.observation import build_observation
from rotorwatch.features.schema import FeatureVector
from rotorwatch.records import Command, Latents


def apply_feedback(baseline: Baseline, context: SensorContext, command: Command) -> None:
    if command.outcome == "false_alarm":
        state = find_matching_state(baseline, context.tag, context.rpm)
        # What was learned stays. A state that was rejecting captures learns them, so that growth can be measured.
        if state and state.is_learning:
            state.is_forced = True
            record_command(context.clock, command.time)
        return
    if command.outcome == "new_state":
        _accept_new_state(baseline, context)
    elif command.restarts_learning:
        fault_band_levels = FeatureVector(context.last_abnormal[0]).band_levels if context.last_abnormal else None
        transfer.restart_baseline(baseline, command.outcome or "relearn", context.is_calibrated, fault_band_levels)
    else:
        return
    if context.unit_error and command.outcome in ("new_state", None):  # the user confirms the new unit
        transfer.apply_gain(baseline, 20 * math.log10(context.unit_error))
        baseline.scale, context.unit_error = None, None
    record_command(context.clock, command.time)
    context.last_abnormal = None
    context.order_features, context.onset_level, context.is_abnormal, context.critical_count = None, None, False, 0


def _accept_new_state(baseline: Baseline, context: SensorContext) -> None:
    """Learn the present running as healthy, and keep everything else that was learned."""
    if context.rate and is_rate_changed(context.rate, baseline.rate):
        transfer.restart_baseline(baseline, "sensor_replaced", context.is_calibrated)
    elif context.packed_spectra is not None and not context.unit_error:
        state = find_matching_state(baseline, context.tag, context.rpm)
        if state is None and len(baseline.states) >= LEARNING.max_state_count:
            baseline.states.remove(min(baseline.states, key=lambda state: state.learned.captures))
        if state := state or add_state(baseline, context.tag, context.rpm):
            resume_learning(state)
            if context.last_abnormal:
                profile, velocity = FeatureVector(context.last_abnormal[0]), context.last_abnormal[1]
                state.accepted_levels = profile.overall_level, profile.velocity_level
                state.accepted_velocity = max(state.accepted_velocity, velocity)


def inherit_baseline(source: Baseline, context: SensorContext, latents: Latents) -> Baseline:
    """Return a copy of `source` for the changed configuration with which `latents` was made."""
    baseline, setup, measurements = deepcopy(source), latents.setup, latents.measurements
    if context.packed_spectra is not None and context.is_calibrated != measurements.is_calibrated:
        gain_db = transfer.estimate_gain_change(baseline, build_observation(latents), context.level)
        transfer.apply_gain(baseline, gain_db)
        baseline.scale = measurements.scale or 1.0
    has_new_kinematics = (context.bearings, context.gears) != (setup.bearings, setup.gears)
    if has_new_kinematics or context.space != latents.space:
        transfer.invalidate_configured_features(baseline, has_new_kinematics, context.space != latents.space)
    if setup.rate and is_rate_changed(setup.rate, baseline.rate):
        transfer.restart_baseline(baseline, "sensor_replaced", measurements.is_calibrated)
    return baseline

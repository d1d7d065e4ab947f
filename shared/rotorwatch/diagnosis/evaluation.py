"""From one capture to its verdict: check the signal, learn or assess, then format the result."""

from copy import copy, replace

from rotorwatch.detection import clock
from rotorwatch.detection.learning import (
    advance_learning,
    get_learning_progress,
    learn_capture,
    refine_state,
    restart_learning,
)
from rotorwatch.detection.operating_states import (
    Baseline,
    OperatingState,
    add_state,
    find_matching_state,
    find_nearest_state,
    list_all_states,
)
from rotorwatch.detection.parameters import LEARNING
from rotorwatch.detection.prediction import predict_state
from rotorwatch.detection.severity import is_tone_entering_range
from rotorwatch.detection.stops import was_learned_at_rest
from rotorwatch.diagnosis import verdicts
from rotorwatch.diagnosis.assessment import Assessment, apply_impact_limit, assess_capture
from rotorwatch.diagnosis.context import (
    SensorContext,
    average_order_features,
    build_latest_snapshot,
    record_capture,
    track_growth,
    track_repeats,
    track_transient,
)
from rotorwatch.diagnosis.explanations import explain_missing_baseline
from rotorwatch.diagnosis.fault_scores import find_absolute_candidate
from rotorwatch.diagnosis.screening import assess_against_prediction, learn_unless_faulty
from rotorwatch.diagnosis.validity import Validity, check_validity, exceeds_absolute_limits
from rotorwatch.features.observation import Observation, build_observation
from rotorwatch.records import HEALTHY, Latents, Verdict


def evaluate_capture(latents: Latents, baseline: Baseline, context: SensorContext) -> Verdict:
    """Evaluate a live capture, and learn from it what the baseline still lacks."""
    observation, measurements = build_observation(latents), latents.measurements
    if clock.predates_command(context.clock, latents.origin):
        return verdicts.build_ignored_verdict(observation)
    if clock.track_lateness(context.clock, latents.origin):
        context = copy(context)  # a backlog must not dilute what the live captures have shown
    is_transient = track_transient(context, measurements.has_transient)
    state = find_matching_state(baseline, measurements.state_tag, observation.rpm)
    seconds = 0.0  # of learning that this capture stands for
    if state is None or any(other.is_learning for other in baseline.states):
        seconds = max(measurements.seconds, clock.measure_step(context.clock, latents.origin))
    else:
        context.clock.recent_times.clear()
    validity = check_validity(observation, baseline, state, is_transient and context.is_stopped)
    if track_repeats(context, observation) and validity.kind == "valid":
        validity = Validity(
            "unusable", "The sensor keeps sending the same waveform under new times. Check its gateway."
        )
    if validity.kind == "valid":
        baseline.scale = measurements.scale or 1.0
        state = _enter_state(observation, baseline, state, context)
        verdict = _evaluate_running(observation, baseline, state, context, validity, seconds, is_transient)
    else:
        verdict = _evaluate_invalid(observation, baseline, state, context, validity)
    context.is_stopped, context.unit_error = validity.kind == "stopped", validity.unit_error
    if verdict.condition != HEALTHY and validity.kind != "unusable":
        verdict.snapshot = build_latest_snapshot(baseline, context)
    return verdict


def evaluate_isolated_capture(latents: Latents, baseline: Baseline) -> Verdict:
    """Evaluate a capture that has no predecessors, and learn nothing from it."""
    observation = build_observation(latents)
    context = SensorContext(order_features=observation.features.order_features)
    state = find_nearest_state(baseline.states, latents.measurements.state_tag, observation.rpm)
    if (validity := check_validity(observation, baseline, state)).kind == "valid":
        prediction = predict_state(baseline.states, observation)
        if prediction and prediction.kind == "interpolated":
            assessment = assess_against_prediction(observation, prediction)
        else:
            assessment = assess_capture(observation, prediction.state if prediction else None)
        context.mode_index = assessment.mode_index
        verdict = verdicts.build_assessed_verdict(observation, state, assessment, validity)
        if not (assessment.fault or assessment.comparison):
            verdict.evidence = f"{explain_missing_baseline(observation)} {verdict.evidence}".rstrip()
    else:
        verdict = _evaluate_invalid(observation, baseline, state, context, validity)
    record_capture(context, observation)
    verdict.snapshot = build_latest_snapshot(baseline, context)
    return verdict


def learn_trusted_capture(latents: Latents, baseline: Baseline) -> Validity | None:
    """Learn a capture that a user has declared healthy. If it shows a stop or a sensor fault, return that."""
    observation, measurements = build_observation(latents), latents.measurements
    state = find_matching_state(baseline, measurements.state_tag, observation.rpm)
    if (validity := check_validity(observation, baseline, state)).kind != "valid":
        return validity
    if state := state or add_state(baseline, measurements.state_tag, observation.rpm):
        if was_learned_at_rest(state, observation):
            restart_learning(state)
        state.needs_review |= find_absolute_candidate(observation) is not None
        learn_capture(baseline, state, observation, measurements.seconds)
    return None


def _enter_state(
    observation: Observation, baseline: Baseline, state: OperatingState | None, context: SensorContext
) -> OperatingState | None:
    """Return the capture's operating state, adding it if it is new. Averages do not carry over from another state."""
    tag, rpm = observation.measurements.state_tag, observation.rpm
    if state is None and (state := add_state(baseline, tag, rpm)):
        state.needs_review = context.is_abnormal
    has_moved = (context.tag, context.rpm) != (tag, rpm)
    if has_moved and state is not find_matching_state(baseline, context.tag, context.rpm):
        context.order_features = context.onset_level = None
    record_capture(context, observation)
    return state


def _evaluate_running(
    observation: Observation,
    baseline: Baseline,
    state: OperatingState | None,
    context: SensorContext,
    validity: Validity,
    seconds: float,
    is_transient: bool,
) -> Verdict:
    if (
        state
        and not is_transient
        and was_learned_at_rest(state, observation)
        and not exceeds_absolute_limits(observation)
    ):
        restart_learning(state)
        seconds = seconds or observation.measurements.seconds
    if state and not state.is_learning:
        assessment, is_compared = _assess_in_learned_state(observation, state, context, is_transient), True
    else:
        assessment, is_compared = _assess_in_new_state(observation, baseline, state, context, seconds, is_transient)
    if seconds:
        advance_learning(baseline, seconds, observation.setup.learn)

    nearest = state or find_nearest_state(baseline.states, observation.measurements.state_tag, observation.rpm)
    if is_transient:
        verdict = verdicts.build_transient_verdict(observation, nearest, assessment)
    else:
        assessment.growth_db = track_growth(context, assessment)
        if (
            assessment.fault
            and assessment.has_critical_rise
            and (state_below := find_nearest_state(baseline.states, context.tag, context.rpm))
        ):
            assessment.is_tone_entering_range = is_tone_entering_range(observation, state_below)
        verdict = verdicts.build_assessed_verdict(observation, nearest, assessment, validity)
        if verdict.condition != HEALTHY:
            context.last_abnormal = observation.features.profile, verdict.velocity or 0.0
    if not is_compared:
        verdict.phase = "learning"
        verdict.progress = get_learning_progress(state, observation.setup.learn) if state else 0.0
    return verdict


def _is_unresolved(context: SensorContext) -> bool:
    """After a critical fault, wider limits at a new speed or tag could make the same fault look normal."""
    return context.critical_count >= LEARNING.unresolved_critical_count


def _count_critical(context: SensorContext, assessment: Assessment) -> None:
    if assessment.has_critical_rise:
        context.critical_count = min(context.critical_count + 1, 2 * LEARNING.unresolved_critical_count)
    elif not assessment.fault and not assessment.is_new_speed:
        context.critical_count = max(context.critical_count - 1, 0)


def _assess_in_learned_state(
    observation: Observation, state: OperatingState, context: SensorContext, is_transient: bool
) -> Assessment:
    if is_transient:
        return assess_capture(observation, state)
    average_order_features(context, observation.features)
    assessment = assess_capture(observation, state, allows_new_speed=not _is_unresolved(context))
    if (state.needs_review or state.is_forced) and not state.is_trusted:
        apply_impact_limit(assessment, observation)
    if assessment.fault or context.critical_count:
        _count_critical(context, assessment)
    if assessment.comparison and not (assessment.fault or assessment.zone_violation or context.is_abnormal):
        refine_state(state, observation, assessment.comparison, assessment.is_new_speed)
    return assessment


def _assess_in_new_state(
    observation: Observation,
    baseline: Baseline,
    state: OperatingState | None,
    context: SensorContext,
    seconds: float,
    is_transient: bool,
) -> tuple[Assessment, bool]:
    """Also return whether the capture was compared closely enough to be called normal."""
    prediction = None if state and state.is_trusted else predict_state(baseline.states, observation)
    if prediction and _is_unresolved(context):
        prediction = replace(prediction, allows_new_speed=False)
    is_direct = prediction is not None and prediction.kind == "direct"
    is_deferred = prediction is not None and not is_direct and _is_unresolved(context)
    if is_transient:
        assessment = Assessment()
        if state and state.modes:
            state.learned.add_capture(seconds)
    elif state and not is_deferred:
        assessment = learn_unless_faulty(observation, baseline, state, prediction, seconds)
    else:
        assessment = (
            assess_against_prediction(observation, prediction) if prediction else assess_capture(observation, None)
        )
    if not is_transient and (is_direct or assessment.has_critical_rise):
        _count_critical(context, assessment)
    is_close = prediction is not None and (prediction.kind != "extrapolated" or state is None)
    return assessment, is_close and not is_deferred


def _evaluate_invalid(
    observation: Observation,
    baseline: Baseline,
    state: OperatingState | None,
    context: SensorContext,
    validity: Validity,
) -> Verdict:
    """A sensor fault does not hide a machine fault that the capture still shows."""
    if validity.kind in ("clipped", "incomparable"):
        record_capture(context, observation)
        prediction = predict_state(list_all_states(baseline), observation) if validity.kind == "clipped" else None
        assessment = assess_capture(observation, prediction.state if prediction else None)
        if assessment.has_critical_rise or assessment.zone_violation or (assessment.fault and not prediction):
            return verdicts.build_assessed_verdict(observation, state, assessment, validity)
    nearest = state or find_nearest_state(baseline.states, context.tag, context.rpm)
    progress = get_learning_progress(nearest, observation.setup.learn) if nearest else 0.0
    return verdicts.build_invalid_verdict(observation, state, validity, progress)

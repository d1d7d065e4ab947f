"""Learning an operating state: online clustering of captures into modes, and the end of the learning period."""

from rotorwatch.detection.anomaly import Comparison, compare_with_mode
from rotorwatch.detection.modes import Mode, complete_mode, create_mode, update_mode
from rotorwatch.detection.operating_states import Baseline, Exposure, OperatingState
from rotorwatch.detection.parameters import LEARNING
from rotorwatch.features.observation import Observation
from rotorwatch.features.schema import FeatureVector


def learn_capture(baseline: Baseline, state: OperatingState, observation: Observation, seconds: float) -> int:
    """Add a capture that stands for `seconds` of running to the nearest mode, or to a new one. Return its index."""
    measurements = observation.measurements
    baseline.rate = baseline.rate or measurements.rate
    state.learned.add_capture(seconds)
    if not state.modes:
        state.has_measured_speed = observation.is_speed_measured
    comparisons = [compare_with_mode(mode, observation) for mode in state.modes if not mode.is_frozen]
    nearest = min(comparisons, key=_get_symmetric_distance, default=None)
    max_mode_count = LEARNING.max_stated_mode_count if measurements.has_stated_state else LEARNING.max_mode_count
    is_full = len(comparisons) >= max_mode_count
    if is_full and nearest and nearest.distance > LEARNING.outlier_distance:
        return next(
            index for index, mode in enumerate(state.modes) if mode is nearest.mode
        )  # it would widen the limits
    if nearest and (is_full or _get_symmetric_distance(nearest) < 1):
        mode, memory = nearest.mode, LEARNING.drift_memory_captures
        weight = max(memory / (state.learned.captures + memory), LEARNING.min_drift_weight)
        state.drift_db += weight * (nearest.deltas.overall_level - state.drift_db)
        update_mode(mode, observation)
    else:
        state.modes.append(mode := create_mode(observation))
    for other in state.modes:
        other.consecutive_count = other.consecutive_count + 1 if other is mode else 0
    return next(index for index, other in enumerate(state.modes) if other is mode)


def _get_symmetric_distance(comparison: Comparison) -> float:
    """A quieter capture is no anomaly, but it is another mode."""
    return max(comparison.distance, -comparison.deltas.overall_level / comparison.limits.overall_level)


def _find_late_mode(state: OperatingState) -> Mode | None:
    """Return a mode that began late in learning and has not ended since: a rare load, or a fault."""
    mode = state.modes[-1]
    follows_another = len(state.modes) > 1 and not state.modes[-2].is_frozen
    is_unbroken = LEARNING.min_late_mode_count <= mode.consecutive_count == mode.count
    return mode if follows_another and is_unbroken and mode.count < state.learned.captures / 2 else None


def get_learning_progress(state: OperatingState, period_captures: int | None) -> float:
    if not state.is_learning:
        return 1.0
    timeout_progress = state.elapsed.count_periods(period_captures) / LEARNING.timeout_periods
    progress = max(state.learned.count_periods(period_captures), timeout_progress)
    return min(LEARNING.max_progress, progress) if state.modes else 0.0


def advance_learning(baseline: Baseline, seconds: float, period_captures: int | None) -> None:
    """Count one running capture for every state that is learning, and finish those whose period is over."""
    for state in baseline.states:
        if state.is_learning and state.modes:
            state.elapsed.add_capture(seconds)
            is_stable = period_captures is not None or (
                abs(state.drift_db) < LEARNING.max_drift_db and not _find_late_mode(state)
            )
            is_complete = is_stable and state.learned.count_periods(period_captures) >= 1
            if is_complete or state.elapsed.count_periods(period_captures) >= LEARNING.timeout_periods:
                finish_learning(state)
    if baseline.previous and baseline.states and not any(state.is_learning for state in baseline.states):
        baseline.previous = None


def refine_state(state: OperatingState, observation: Observation, comparison: Comparison, is_new_speed: bool) -> None:
    """Learn from a normal capture what a finished state lacks: a speed that the signal shows, or some features."""
    mode = comparison.mode
    if not mode.is_frozen:
        update_mode(mode, observation)
        mode.is_frozen = mode.count >= LEARNING.refinement_count
    elif not is_new_speed:
        complete_mode(mode, observation)
    elif len(state.modes) < LEARNING.max_total_mode_count:
        state.modes.append(create_mode(observation))


def _is_outlier(mode: Mode, state: OperatingState) -> bool:
    largest_count = max(other.count for other in state.modes)
    if largest_count < LEARNING.outlier_majority_ratio * max(mode.count, LEARNING.max_outlier_count):
        return False
    is_rare = mode.count <= LEARNING.max_loud_outlier_fraction * state.learned.captures
    return mode.count <= LEARNING.max_outlier_count or (
        is_rare
        and all(
            mode.mean.overall_level - other.mean.overall_level > FeatureVector(other.limits).overall_level
            for other in state.modes
            if other.count > LEARNING.max_loud_outlier_fraction * state.learned.captures
        )
    )


def finish_learning(state: OperatingState) -> None:
    late_mode = _find_late_mode(state)
    ends_loudest = late_mode is not None and all(
        late_mode.mean.overall_level >= mode.mean.overall_level for mode in state.modes
    )
    has_rejections = state.rejected_count >= LEARNING.review_rejection_count
    if not state.is_trusted and (ends_loudest or has_rejections or state.drift_db > LEARNING.max_drift_db):
        state.needs_review = True
    state.modes = [mode for mode in state.modes if mode.is_frozen or not _is_outlier(mode, state)]
    for mode in state.modes:
        mode.is_frozen = True
    state.is_learning = False


def resume_learning(state: OperatingState) -> None:
    """Learn further modes, which a user has declared healthy. The original and the latest modes are kept."""
    original, accepted = state.modes[: LEARNING.max_mode_count], state.modes[LEARNING.max_mode_count :]
    state.modes = [*original, *accepted[-LEARNING.max_accepted_mode_count :]]
    for mode in state.modes:
        mode.is_frozen = True
    state.learned, state.elapsed, state.drift_db, state.rejected_count = Exposure(), Exposure(), 0.0, 0
    state.is_learning, state.is_trusted, state.is_forced, state.needs_review = True, True, False, False


def restart_learning(state: OperatingState) -> None:
    state.needs_review |= not state.is_learning
    state.modes, state.learned, state.elapsed, state.drift_db, state.is_learning = [], Exposure(), Exposure(), 0.0, True

"""The classifier interface, and its implementations for the default model and for trained models."""

from typing import Protocol

from rotorwatch.detection.anomaly import Comparison
from rotorwatch.detection.operating_states import OperatingState, get_speed_distance
from rotorwatch.detection.parameters import LEARNING, SIGNALS
from rotorwatch.diagnosis.classification import Classification, classify_fault
from rotorwatch.diagnosis.fault_scores import FaultCandidate, find_absolute_candidate, find_shifted_candidate
from rotorwatch.diagnosis.parameters import SCORING
from rotorwatch.features.observation import Observation
from rotorwatch.features.schema import SHAFT_TONES
from rotorwatch.models.registry import load_model
from rotorwatch.records import HEALTHY, UNKNOWN
from rotorwatch.signal.spectrum import DB_PER_LN


class Classifier(Protocol):
    def __call__(
        self, observation: Observation, state: OperatingState | None, comparisons: list[Comparison]
    ) -> Classification | None:
        """Return None if no fault is found. `comparisons` are with the modes of `state`, nearest first."""


def get_classifier(observation: Observation) -> Classifier:
    return classify_by_order_features if observation.trained_latents is None else classify_by_trained_model


def classify_by_order_features(
    observation: Observation, state: OperatingState | None, comparisons: list[Comparison]
) -> Classification | None:
    if state and comparisons:
        candidate = _find_candidate(observation, state, comparisons)
    else:
        candidate = find_absolute_candidate(observation, SIGNALS.max_velocity_mm_s)
    return classify_fault(candidate) if candidate else None


def _find_candidate(
    observation: Observation, state: OperatingState, comparisons: list[Comparison]
) -> FaultCandidate | None:
    nearest, *others = comparisons
    is_other_speed = (
        max(get_speed_distance(state, observation.rpm), abs(nearest.speed_offset)) > LEARNING.speed_tolerance
    )
    # Harmonics that are new at another speed may be the healthy machine's own, unless the profile has changed too.
    candidate = find_shifted_candidate(observation, nearest) if nearest.is_anomalous or not is_other_speed else None
    if candidate and not _may_be_speed_change(candidate, nearest):
        matching = (comparison for comparison in others if not comparison.is_anomalous)
        return candidate if all(find_shifted_candidate(observation, other) for other in matching) else None
    # The absolute thresholds do not apply to a machine that came near them while it was learned.
    is_uncovered = is_other_speed or nearest.is_anomalous or nearest.mode.feature_counts is not None
    if state.is_forced or (is_uncovered and not (state.needs_review or state.is_trusted)):
        return find_absolute_candidate(observation)
    return None


def _may_be_speed_change(candidate: FaultCandidate, comparison: Comparison) -> bool:
    """Shaft tones where the baseline has none may be old tones that have moved, unless the profile has changed too."""
    if comparison.is_anomalous or candidate.observation.is_speed_stated or candidate.scores.max() >= 1:
        return False
    healthy = comparison.mode.mean
    return (
        DB_PER_LN * float(healthy.tone_levels[SHAFT_TONES].max())
        < healthy.velocity_level - SCORING.max_shaft_velocity_deficit_db
        and candidate.has_shaft_tones
    )


def classify_by_trained_model(
    observation: Observation, state: OperatingState | None, comparisons: list[Comparison]
) -> Classification | None:
    """With no baseline, a fault that exceeds the absolute thresholds is reported whatever the model says."""
    model, latents = load_model(observation.setup.model, observation.space), observation.trained_latents
    assert latents is not None
    absolute = None if comparisons else classify_by_order_features(observation, None, [])
    candidate, evidence = (absolute.candidate, absolute.evidence) if absolute else (None, None)
    if not model.supports_sample_rate(observation.measurements.rate):
        is_abnormal = absolute or (comparisons and comparisons[0].is_anomalous)
        return Classification(UNKNOWN, candidate, evidence, required_rate=model.card.rate) if is_abnormal else None
    if comparisons and (latent_mean := comparisons[0].mode.latent_mean) is not None:
        latents = latents + (model.healthy_mean - latent_mean)
    probabilities = model.predict_probabilities(latents).mean(axis=0)
    label = model.card.labels[int(probabilities.argmax())]
    if label != HEALTHY:
        return Classification(label, probability=float(probabilities.max()))
    return Classification(UNKNOWN, candidate, evidence) if absolute else None

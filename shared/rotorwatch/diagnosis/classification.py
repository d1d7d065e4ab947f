"""Classification of a fault candidate: the network proposes a fault type, and that type's own evidence must agree."""

from dataclasses import dataclass

import numpy as np

from rotorwatch.diagnosis.fault_scores import FaultCandidate
from rotorwatch.diagnosis.fault_types import FAULT_TYPES, FaultType, ImpactSource, list_conditions
from rotorwatch.diagnosis.interference import Interference, find_interference, find_tone_interference
from rotorwatch.diagnosis.network_input import build_classifier_features
from rotorwatch.diagnosis.parameters import CLASSIFICATION
from rotorwatch.features.schema import BEARING_SERIES, SHAFT_TONES, Series, Tone
from rotorwatch.models.registry import load_model
from rotorwatch.records import GENERAL, UNKNOWN

type Evidence = ImpactSource | Tone


@dataclass(frozen=True)
class Classification:
    """A fault, of a known class or `unknown`, with what its explanation needs."""

    condition: str
    candidate: FaultCandidate | None = None
    evidence: Evidence | None = None
    interference: Interference | None = None  # why the evidence gave no class
    probability: float | None = None  # that a trained model gave the condition
    required_rate: float | None = None  # in Hz, where the capture's is too low for a trained model


def classify_fault(candidate: FaultCandidate) -> Classification:
    model = load_model(GENERAL)
    probabilities = model.predict_probabilities(build_classifier_features(candidate)[None])[0] + np.float32(1e-12)
    if allowed := _list_allowed_conditions(candidate):
        probabilities *= [label in allowed for label in model.card.labels]
        probabilities /= probabilities.sum()
    proposed = FAULT_TYPES.get(model.card.labels[int(probabilities.argmax())])
    is_probable = probabilities.max() >= CLASSIFICATION.min_probability
    if proposed and is_probable and (evidence := _find_evidence(candidate, proposed)) is not None:
        interference = _check_interference(candidate, proposed, evidence)
        return Classification(UNKNOWN if interference else proposed.condition, candidate, evidence, interference)

    def rank_fault_type(fault_type: FaultType) -> tuple[float, bool]:
        scores = (candidate.scores[source.series].max() for source in fault_type.impact_sources)
        return max(scores, default=-np.inf), fault_type is proposed

    ranked = sorted(FAULT_TYPES.values(), key=rank_fault_type, reverse=True)
    all_evidence = (_find_evidence(candidate, fault_type) for fault_type in ranked)
    return Classification(UNKNOWN, candidate, next((item for item in all_evidence if item is not None), None))


def _list_raised_sources(candidate: FaultCandidate, fault_type: FaultType) -> list[ImpactSource]:
    return [source for source in fault_type.impact_sources if candidate.scores[source.series].max() >= 1]


def _find_evidence(candidate: FaultCandidate, fault_type: FaultType) -> Evidence | None:
    if sources := _list_raised_sources(candidate, fault_type):
        return sources[0]
    if fault_type.raises_mesh and candidate.has_mesh_tones:
        return Tone.MESH
    if not candidate.has_shaft_tones:
        return None
    levels = candidate.observation.features.tone_levels
    min_level = max(
        levels[Tone.SHAFT_NOISE_FLOOR] + CLASSIFICATION.min_tone_prominence_ln,
        levels[SHAFT_TONES].max() - fault_type.max_tone_deficit_ln,
    )
    raised_tones = [
        tone
        for tone in fault_type.tones
        if levels[tone] >= min_level
        and (not candidate.comparison or candidate.tone_deltas[tone] > CLASSIFICATION.min_tone_delta_ln)
    ]
    return max(raised_tones, key=lambda tone: float(levels[tone]), default=None)


def _check_interference(candidate: FaultCandidate, fault_type: FaultType, evidence: Evidence) -> Interference | None:
    measurements = candidate.observation.measurements
    if not measurements.is_speed_supported:
        return Interference("unsupported_speed", measurements.rpm or 0.0)
    if fault_type.family == "bearing":
        # One series that nothing else explains is enough.
        results = [find_interference(candidate, source) for source in _list_raised_sources(candidate, fault_type)]
        return results[0] if all(results) else None
    return find_tone_interference(candidate, evidence) if evidence in fault_type.tones else None


def _list_allowed_conditions(candidate: FaultCandidate) -> list[str]:
    """Where the evidence is all of one kind, return the conditions that the network must choose from.

    Real machines differ from simulated ones in many small ways, which are no reason for it to abstain.
    """
    if condition := _find_leading_bearing_condition(candidate):
        return [condition, *list_conditions("gear", "shaft")]
    if candidate.scores[BEARING_SERIES].max() >= 1:
        return []
    if candidate.has_shaft_tones:
        return list(FAULT_TYPES)  # a bearing whose harmonics are too faint may still have raised the shaft's
    return list_conditions("gear") if candidate.has_mesh_tones else []


def _find_leading_bearing_condition(candidate: FaultCandidate) -> str | None:
    *levels, cage_level = candidate.harmonic_deltas[BEARING_SERIES].max(axis=1).tolist()
    *_, runner_up, highest = sorted(levels)
    series = levels.index(highest)
    is_leading = (
        candidate.scores[series].max() >= 1
        and runner_up < CLASSIFICATION.max_runner_up_fraction * highest
        and (series == Series.BALL or cage_level < highest)  # BPFO is a multiple of FTF, so a cage fault raises it too
        and highest > CLASSIFICATION.min_search_max_fraction * candidate.harmonic_deltas[Series.SEARCH_MAX].max()
    )
    conditions = (
        condition
        for condition, fault_type in FAULT_TYPES.items()
        if any(source.series == series for source in fault_type.impact_sources)
    )
    return next(conditions) if is_leading else None

"""The decision on one capture of a running machine: its condition and severity. It changes no state and has no text."""

from dataclasses import dataclass
from operator import attrgetter

from rotorwatch.detection.absolute_limits import ZoneViolation, find_impact_band, find_zone_violation
from rotorwatch.detection.anomaly import Comparison
from rotorwatch.detection.operating_states import OperatingState, score_against_baseline
from rotorwatch.detection.prediction import compare_at_relative_speed
from rotorwatch.detection.severity import is_critical_growth, is_critical_level
from rotorwatch.diagnosis.classification import Classification
from rotorwatch.diagnosis.classifiers import get_classifier
from rotorwatch.features.observation import Observation
from rotorwatch.records import HEALTHY, OVERALL_LEVEL, UNKNOWN, Severity

_get_distance = attrgetter("distance")


@dataclass(slots=True)
class Assessment:
    comparison: Comparison | None = None  # with the nearest mode
    mode_index: int = 0
    fault: Classification | None = None
    zone_violation: ZoneViolation | None = None
    growth_db: float = 0.0  # of the overall level since the anomaly began
    is_tone_entering_range: bool = False
    is_new_speed: bool = False  # the signal shows a speed that was not learned, and the comparison allows for it
    impact_band: int | None = None  # where periodic impacts exceed the absolute limit
    previous_cause: str | None = None  # of the relearning, where the comparison is with the baseline before it
    common_band_rise_db: float | None = None  # over a baseline of another sample rate

    @property
    def is_classified(self) -> bool:
        return self.fault is not None and self.fault.condition != UNKNOWN

    @property
    def condition(self) -> str:
        if self.zone_violation and not self.is_classified:
            return OVERALL_LEVEL
        return self.fault.condition if self.fault else HEALTHY

    @property
    def has_critical_growth(self) -> bool:
        return self.fault is not None and is_critical_growth(self.growth_db, self.is_classified)

    @property
    def has_critical_rise(self) -> bool:
        return self.has_critical_growth or bool(
            self.fault and self.comparison and is_critical_level(self.comparison, self.is_classified)
        )

    @property
    def severity(self) -> Severity:
        if not (self.fault or self.zone_violation):
            return "ok"
        is_zone_d = self.zone_violation and self.zone_violation.zone == "D"
        return "critical" if is_zone_d or (self.has_critical_rise and not self.is_tone_entering_range) else "warning"


def assess_capture(observation: Observation, state: OperatingState | None, allows_new_speed: bool = True) -> Assessment:
    """Assess a capture against the modes of `state`, or against the absolute thresholds where there are none."""
    classify = get_classifier(observation)
    assessment = Assessment(zone_violation=find_zone_violation(observation, state))
    if state is None or not state.modes:
        assessment.fault = classify(observation, None, [])
        apply_impact_limit(assessment, observation)
        return assessment

    ranked = score_against_baseline(observation, state)
    ranked.sort(key=_get_distance)
    fault = classify(observation, state, ranked)
    is_speed_certain = observation.is_speed_stated and state.has_measured_speed is not False
    is_abnormal = fault or ranked[0].is_anomalous
    comparison = None
    if is_abnormal and allows_new_speed and not is_speed_certain:
        comparison = compare_at_relative_speed(observation, state)
    if comparison and comparison.distance <= max(ranked[0].distance, 1):
        ranked, assessment.is_new_speed = [comparison], True
        fault = classify(observation, state, ranked)
    assessment.comparison = nearest = ranked[0]
    if nearest.mode is not state.modes[0]:
        assessment.mode_index = next(index for index, mode in enumerate(state.modes) if mode is nearest.mode)
    assessment.fault = fault or (Classification(UNKNOWN) if nearest.is_anomalous else None)
    return assessment


def apply_impact_limit(assessment: Assessment, observation: Observation) -> None:
    if not assessment.fault and (band := find_impact_band(observation)) is not None:
        assessment.fault, assessment.impact_band = Classification(UNKNOWN), band

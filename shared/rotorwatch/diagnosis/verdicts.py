"""The verdict record for a finished decision."""

from rotorwatch.detection.operating_states import OperatingState
from rotorwatch.detection.parameters import LEARNING
from rotorwatch.detection.stops import has_rest_speed
from rotorwatch.diagnosis.assessment import Assessment
from rotorwatch.diagnosis.explanations import explain_assessment
from rotorwatch.diagnosis.validity import Validity
from rotorwatch.features.observation import Observation
from rotorwatch.records import HEALTHY, SENSOR_FAULT, Verdict


def _build_verdict(observation: Observation, state: OperatingState | None, evidence: str) -> Verdict:
    measurements = observation.measurements
    verdict = Verdict(observation.origin, HEALTHY, "ok", evidence, rms=measurements.rms, velocity=measurements.velocity)
    verdict.rpm = observation.rpm if observation.is_speed_stated else None
    if measurements.rpm_uncertainty is not None:
        verdict.estimated_rpm, verdict.rpm_uncertainty = measurements.rpm, measurements.rpm_uncertainty
    if state:
        speed = f"{state.rpm:.0f} rpm" if state.rpm else ""
        verdict.operating_state = f"{state.tag}, {speed}" if state.tag and speed else state.tag or speed
        verdict.review = state.needs_review
    return verdict


def build_assessed_verdict(
    observation: Observation, state: OperatingState | None, assessment: Assessment, validity: Validity
) -> Verdict:
    verdict = _build_verdict(observation, state, explain_assessment(assessment, observation))
    verdict.condition, verdict.severity = assessment.condition, assessment.severity
    verdict.distance = assessment.comparison.distance if assessment.comparison else 0.0
    verdict.zone = assessment.zone_violation.zone if assessment.zone_violation else ""
    verdict.sensor_warning = validity.reason
    return verdict


def build_transient_verdict(observation: Observation, state: OperatingState | None, assessment: Assessment) -> Verdict:
    verdict = _build_verdict(observation, state, "An isolated transient, which is not counted.")
    verdict.distance = (
        min(assessment.comparison.distance, LEARNING.max_normal_distance) if assessment.comparison else 0.0
    )
    return verdict


def build_ignored_verdict(observation: Observation) -> Verdict:
    verdict = _build_verdict(observation, None, "The capture is older than the latest command, so it is not used.")
    verdict.phase, verdict.progress, verdict.is_ignored = "learning", 0.0, True
    return verdict


def build_invalid_verdict(
    observation: Observation, state: OperatingState | None, validity: Validity, progress: float
) -> Verdict:
    verdict = _build_verdict(observation, state, validity.reason)
    verdict.progress, verdict.estimated_rpm, verdict.rpm_uncertainty = progress, None, None
    if validity.kind == "stopped":
        verdict.phase = "stopped"
        if has_rest_speed(observation):
            verdict.rpm = 0.0
    else:
        verdict.condition, verdict.severity = SENSOR_FAULT, "warning"
        verdict.phase = "learning" if progress < 1 else "watching"
    return verdict

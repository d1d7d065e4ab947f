"""One verdict for a whole recording, from the verdicts of its segments."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

from msgspec import structs

from rotorwatch.detection.learning import finish_learning
from rotorwatch.detection.operating_states import Baseline
from rotorwatch.diagnosis.consensus import elect_condition
from rotorwatch.diagnosis.evaluation import learn_trusted_capture
from rotorwatch.diagnosis.segments import Segment, SegmentKind, encode_steady_segments, evaluate_segments
from rotorwatch.errors import BadInput
from rotorwatch.records import HEALTHY, UNKNOWN, Capture, SensorSetup, Verdict

# Marginal anomalies are confirmed by this fraction of the running segments, clamped to this range of segment counts.
_QUORUM_FRACTION, _MIN_QUORUM, _MAX_QUORUM = 0.05, 2, 6
_MAX_GAP_SECONDS = 0.5  # between intervals that count as contiguous

_get_rank = attrgetter("rank")


@dataclass(frozen=True)
class RecordingDiagnosis:
    """A stop has the condition `inconclusive` and the phase `stopped`."""

    verdict: Verdict
    fault_interval: tuple[float, float] | None = None  # first and last evidence of the fault, in capture time


def learn_baseline(healthy: Iterable[Capture], setup: SensorSetup) -> Baseline:
    """Learn captures that a user has declared healthy. Raises BadInput if none shows a running machine."""
    baseline, reason = Baseline(), "There is no signal."
    for latents in encode_steady_segments(healthy, setup):
        if exclusion := learn_trusted_capture(latents, baseline):
            reason = exclusion.reason
    if not baseline.states:
        raise BadInput(f"nothing can be learned from the healthy recording. {reason}")
    for state in baseline.states:
        state.drift_db = 0.0
        finish_learning(state)
    return baseline


def diagnose_recording(captures: Iterable[Capture], setup: SensorSetup, baseline: Baseline | None = None) -> Verdict:
    return evaluate_recording(captures, setup, baseline).verdict


def evaluate_recording(
    captures: Iterable[Capture], setup: SensorSetup, baseline: Baseline | None = None
) -> RecordingDiagnosis:
    """Return the recording's verdict, and where its fault is. Capture times are seconds from the recording's start."""
    segments = _collect_segments(evaluate_segments(captures, setup, baseline or Baseline()))
    if not segments:
        raise BadInput("there is no signal to diagnose")
    by_kind = {kind: [segment for segment in segments if segment.kind is kind] for kind in SegmentKind}
    faults, normals, defects = (by_kind[SegmentKind[name]] for name in ("FAULT", "NORMAL", "SENSOR_FAULT"))
    episodes = _confirm_faults(faults, len(faults) + len(normals), has_stops=bool(by_kind[SegmentKind.STOP]))
    # A sudden fault can saturate the sensor, so sustained clipping is reported however small a share it is.
    clipped = [defect for defect in defects if defect.is_clipped and defect.is_sustained]
    if not episodes and len(defects) > len(faults) + len(normals):
        episodes = defects
    episodes = episodes or clipped
    if not episodes:
        checked = [segment for segment in normals if segment.verdict.condition == HEALTHY]
        verdict = max(checked or normals or by_kind[SegmentKind.STOP], key=_get_rank).verdict
    elif episodes[0].kind is SegmentKind.FAULT:
        verdict = _elect_verdict(faults)
    else:
        verdict = max(defects, key=_get_rank).verdict

    sentences = ["The machine is stopped."] if verdict.phase == "stopped" else []
    interval = (episodes[0].start, episodes[-1].end) if episodes else None
    if interval:
        sentences += _describe_interval(interval, segments[-1].end, len(by_kind[episodes[0].kind]), len(segments))
    sentences.append(verdict.evidence)
    if faults and not episodes:
        sentences.append(f"A brief or marginal anomaly at {faults[0].start:,.0f} s is not confirmed.")
    if defects and not (episodes and episodes[0].kind is SegmentKind.SENSOR_FAULT):
        sentences.append(f"At {defects[0].start:,.0f} s it could not be evaluated. {defects[0].verdict.evidence}")
    if (stops := by_kind[SegmentKind.STOP]) and verdict.phase != "stopped":
        sentences.append(f"The machine is at rest in {len(stops)} of the recording's {len(segments)} segments.")
    if verdict.review:
        sentences.append("The healthy recording itself may show a fault.")
    return RecordingDiagnosis(structs.replace(verdict, evidence=" ".join(filter(None, sentences))), interval)


def _collect_segments(segments: Iterable[Segment]) -> list[Segment]:
    """To bound the memory, keep the spectra only of the worst segment of each condition."""
    collected: list[Segment] = []
    worst: dict[tuple[SegmentKind, str], Segment] = {}
    for segment in segments:
        previous = worst.setdefault(key := (segment.kind, segment.verdict.condition), segment)
        if segment.rank > previous.rank:
            worst[key], previous.verdict.snapshot = segment, None
        elif segment is not previous:
            segment.verdict.snapshot = None
        collected.append(segment)
    return collected


def _confirm_faults(faults: Sequence[Segment], running_count: int, has_stops: bool) -> list[Segment]:
    """Merge contiguous fault segments, and return the merged ones that a false positive does not explain."""
    episodes: list[Segment] = []
    for fault in faults:
        if episodes and fault.start - episodes[-1].end < _MAX_GAP_SECONDS:
            worst = max(episodes[-1], fault, key=lambda segment: (segment.is_classified, segment.rank))
            episodes[-1] = replace(worst, start=episodes[-1].start, end=fault.end)
        else:
            episodes.append(fault)
    quorum = min(running_count / 2, max(_MIN_QUORUM, min(_QUORUM_FRACTION * running_count, _MAX_QUORUM)))
    decisive = [episode for episode in episodes if episode.is_decisive]
    if has_stops:  # a run-up or a coast-down is an anomaly too
        decisive = [episode for episode in decisive if episode.is_classified or episode.verdict.severity == "critical"]
    return decisive or (episodes if len(faults) >= quorum else [])


def _elect_verdict(faults: Sequence[Segment]) -> Verdict:
    """The worst segment of the elected condition. Critical segments elect first, so that mild ones cannot hide them."""
    critical = [fault for fault in faults if fault.verdict.severity == "critical"]
    condition = elect_condition(fault.verdict.condition for fault in critical)
    if condition == UNKNOWN:
        condition = elect_condition(fault.verdict.condition for fault in faults)
    worst = max(faults, key=_get_rank)
    elected = max((fault for fault in faults if fault.verdict.condition == condition), key=_get_rank, default=None)
    if elected is None:
        names = " and ".join(dict.fromkeys(fault.verdict.condition for fault in faults))
        evidence = f"The segments disagree between {names}. At {worst.start:,.0f} s: {worst.verdict.evidence}"
        return structs.replace(worst.verdict, condition=condition, evidence=evidence)
    if worst.verdict.severity == elected.verdict.severity:
        return elected.verdict
    evidence = f"{elected.verdict.evidence} It is critical at {worst.start:,.0f} s: {worst.verdict.evidence}"
    return structs.replace(elected.verdict, severity=worst.verdict.severity, evidence=evidence)


def _describe_interval(
    interval: tuple[float, float], recording_end: float, fault_count: int, segment_count: int
) -> list[str]:
    start, end = interval
    ends_early = recording_end - end >= _MAX_GAP_SECONDS
    if start >= _MAX_GAP_SECONDS or ends_early:
        ending = f"is last seen at {end:,.0f} s" if ends_early else "lasts to the end of the recording"
        return [f"The fault starts at {start:,.0f} s and {ending}."]
    if fault_count < segment_count:
        return [f"The fault is intermittent, in {fault_count} of the recording's {segment_count} segments."]
    return []

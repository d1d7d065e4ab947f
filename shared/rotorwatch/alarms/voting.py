"""Debouncing of verdicts. Each capture is one vote, and no single vote confirms anything."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from rotorwatch.diagnosis.consensus import elect_condition
from rotorwatch.records import HEALTHY, SENSOR_FAULT, UNKNOWN, Severity, Verdict

WINDOW_SIZE = 12
_RECENT_QUORUM, _RECENT_SIZE = 3, 4  # confirms a steady fault; a critical one needs the quorum in a row
_WINDOW_QUORUM = 6  # confirms an intermittent fault
_HOLD_QUORUM = 2  # keeps a confirmed condition
_MIN_OVERALL_LEVEL_VOTES = 2


class Confirmation(Struct, frozen=True, array_like=True):
    """What the votes confirm."""

    condition: str
    severity: Severity
    evidence: str
    since: float  # the capture time of its first vote


class Levels(Struct, frozen=True, array_like=True):
    """The size of a machine fault in one capture."""

    rms: float
    velocity: float  # 0 where the unit is unknown
    distance: float
    zone: str  # empty, C or D, which sort by severity


class _Vote(Struct, frozen=True, array_like=True):
    condition: str
    is_critical: bool
    time: float
    levels: Levels | None = None  # None for a sensor fault


class VoteWindow(Struct, array_like=True):
    votes: list[_Vote | None] = []  # None is healthy
    confirmed: Confirmation | None = None


def _build_vote(verdict: Verdict) -> _Vote:
    levels = Levels(verdict.rms, verdict.velocity or 0.0, verdict.distance, verdict.zone)
    return _Vote(
        verdict.condition,
        verdict.severity == "critical",
        verdict.origin.time,
        None if verdict.condition == SENSOR_FAULT else levels,
    )


def add_vote(window: VoteWindow, verdict: Verdict) -> Confirmation | None:
    """Add a verdict's vote, and return what the votes now confirm. A stopped machine does not vote."""
    if verdict.phase == "stopped":
        return window.confirmed
    is_healthy = verdict.condition == HEALTHY
    latest = None if is_healthy else _build_vote(verdict)
    window.votes = [*window.votes[1 - WINDOW_SIZE :], latest]
    if is_healthy:
        if window.confirmed and len(window.votes) - window.votes.count(None) < _HOLD_QUORUM:
            window.confirmed = None
        return window.confirmed

    # Votes for a sensor fault and votes for a machine fault never add up.
    is_sensor_fault = verdict.condition == SENSOR_FAULT
    votes = [vote if vote and (vote.condition == SENSOR_FAULT) == is_sensor_fault else None for vote in window.votes]
    previous = window.confirmed
    if previous and (previous.condition == SENSOR_FAULT) != is_sensor_fault:
        previous = None
    if previous or has_quorum(votes):
        fault_votes = [vote for vote in votes if vote]
        conditions, incumbent = (vote.condition for vote in fault_votes), previous.condition if previous else UNKNOWN
        condition = elect_condition(conditions, _RECENT_QUORUM, _MIN_OVERALL_LEVEL_VOTES, incumbent)
        is_critical = has_quorum([vote and vote.is_critical for vote in votes], _RECENT_QUORUM)
        severity: Severity = "critical" if is_critical else previous.severity if previous else "warning"
        evidence = verdict.evidence
        if previous and previous.condition == condition != verdict.condition:
            evidence = previous.evidence
        window.confirmed = Confirmation(
            condition, severity, evidence, previous.since if previous else fault_votes[0].time
        )
    return window.confirmed


def has_quorum(votes: Sequence[object], recent_size: int = _RECENT_SIZE) -> bool:
    return sum(map(bool, votes[-recent_size:])) >= _RECENT_QUORUM or sum(map(bool, votes)) >= _WINDOW_QUORUM


def count_votes(window: VoteWindow) -> dict[str, int]:
    return dict(Counter(vote.condition if vote else HEALTHY for vote in window.votes))

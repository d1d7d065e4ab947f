"""A condition that a user closed as a false alarm or a new state opens no alarm until it changes or grows."""

from rotorwatch.alarms.state import SensorState
from rotorwatch.alarms.voting import Confirmation, Levels, VoteWindow, has_quorum
from rotorwatch.records import SEVERITIES, Severity

_GROWTH_RATIO = 10 ** (3 / 20)  # 3 dB
_MIN_REFERENCE_VOTES = 3


def _compute_reference_levels(window: VoteWindow) -> Levels | None:
    """Return the second highest value of each level, so that one spike does not raise the reference."""
    levels = [vote.levels for vote in window.votes if vote and vote.levels]
    if len(levels) < _MIN_REFERENCE_VOTES:
        return None
    return Levels(
        sorted(level.rms for level in levels)[-2],
        sorted(level.velocity for level in levels)[-2],
        sorted(level.distance for level in levels)[-2],
        sorted(level.zone for level in levels)[-2],
    )


def _has_grown(levels: Levels, reference: Levels) -> bool:
    return (
        0 < _GROWTH_RATIO * reference.rms <= levels.rms
        or 0 < _GROWTH_RATIO * reference.velocity <= levels.velocity
        or _GROWTH_RATIO * max(reference.distance, 1) <= levels.distance
        or reference.zone < levels.zone
    )


def dismiss_condition(sensor: SensorState, condition: str, severity: Severity) -> None:
    sensor.dismissed, sensor.dismissed_levels = (condition, severity), _compute_reference_levels(sensor.vote_window)


def is_dismissed(sensor: SensorState, window: VoteWindow, confirmed: Confirmation) -> bool:
    """Return whether the sensor's dismissal covers what `window` confirms."""
    if sensor.dismissed is None:
        return False
    condition, severity = sensor.dismissed
    if confirmed.condition != condition or SEVERITIES.index(confirmed.severity) > SEVERITIES.index(severity):
        return False
    if (reference := sensor.dismissed_levels) is None:  # votes in format 1 have no levels
        sensor.dismissed_levels = _compute_reference_levels(sensor.vote_window)
        return True
    return not has_quorum([vote and vote.levels and _has_grown(vote.levels, reference) for vote in window.votes])

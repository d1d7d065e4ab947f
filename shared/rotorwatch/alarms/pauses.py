"""The daily and weekly pauses of a sensor that is switched off between shifts. Times are arrival times, in seconds."""

from msgspec import Struct, field

_DAY = 86400
_WEEK = 7 * _DAY
_MAX_PAUSE_COUNT = 64
_MAX_AGE = 3 * _WEEK + _DAY
_MIN_SHIFT_SECONDS = 3600  # a shorter run of captures is a burst, and the gap after it is the sensor's interval
_TOLERANCE_SECONDS = 3600  # by which a shift may end early or start late; it covers daylight saving time


class PauseHistory(Struct, array_like=True):
    shift_interval: float = 0.0  # the longest usual time between captures, pauses excluded
    shift_start: float = 0.0  # the end of the latest gap that exceeded the timeout of `shift_interval`
    pauses: list[tuple[int, int]] = field(default_factory=list)  # start and end


def _project_pause_ends(history: PauseHistory, start: float, period: int, max_age: int) -> list[float]:
    """Repeat each earlier pause with `period`, and return the ends of those that cover `start`, latest first."""
    latest_start = start + _TOLERANCE_SECONDS + history.shift_interval
    ends = (
        end + (latest_start - pause_start) // period * period
        for pause_start, end in history.pauses
        if end - pause_start < period and start - end < max_age
    )
    return sorted((end for end in ends if end > start), reverse=True)


def predict_pause_end(history: PauseHistory, start: float) -> float | None:
    """Return the time by which a regular pause from `start` ends, or None if no pause is regular then.

    A pause is regular once it has occurred twice. A weekly extension of a daily pause needs to occur only once.
    """
    if len(history.pauses) < 2:
        return None
    daily_ends = _project_pause_ends(history, start, _DAY, _WEEK)
    weekly_ends = _project_pause_ends(history, start, _WEEK, _MAX_AGE)
    ends = [daily_ends[1], *weekly_ends[:1]] if len(daily_ends) > 1 else weekly_ends[1:2]
    return max(ends) + _TOLERANCE_SECONDS if ends else None


def record_pause(history: PauseHistory, start: float, end: float) -> bool:
    """Record a gap that exceeded the timeout. Return whether it repeats an earlier pause."""
    shift_seconds, history.shift_start = start - history.shift_start, end
    if shift_seconds < _MIN_SHIFT_SECONDS:
        return False
    is_repeat = any(_project_pause_ends(history, start, period, _WEEK + _DAY) for period in (_DAY, _WEEK))
    recent_pauses = [pause for pause in history.pauses[1 - _MAX_PAUSE_COUNT :] if end - pause[1] < _MAX_AGE]
    history.pauses = [*recent_pauses, (int(start), int(end))]
    return is_repeat

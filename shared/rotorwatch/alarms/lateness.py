"""Late captures: those stamped before a sensor's newest one. They are a backlog, a repeat, or a clock set back.

They vote in a window of their own, so that they never dilute the live votes.
"""

from msgspec import Struct, field

from rotorwatch.alarms.voting import VoteWindow
from rotorwatch.records import Origin

MIN_RUN_LENGTH = 8  # late captures in a row, before their votes can open an alarm
MAX_LIVE_DELAY_SECONDS = 30.0  # a clock that was ahead and now agrees this closely has been corrected
_MIN_CLOCK_STEP_CAPTURES = 3
_MAX_REAL_TIME_RATIO = 2.0  # capture time over arrival time: a backlog arrives much faster than it was recorded


class LateRun(Struct, array_like=True):
    """The late captures since the sensor's last live one."""

    period_start: float  # an arrival time
    previous_time: float
    period_capture_seconds: float = 0.0  # the capture time covered since `period_start`
    capture_count: int = 0
    vote_window: VoteWindow = field(default_factory=VoteWindow)


def get_event_time(origin: Origin) -> float:
    """Return the plausible capture time, capped at the arrival time for a clock that is ahead."""
    return min(origin.plausible_time, origin.arrived)


def detect_clock_step(run: LateRun, origin: Origin, timeout: float) -> bool:
    """Add a capture to `run`. Return True once the run has arrived in real time for `timeout` seconds."""
    run.capture_count += 1
    run.period_capture_seconds += abs(origin.time - run.previous_time)
    run.previous_time = origin.time
    period_seconds = origin.arrived - run.period_start
    if period_seconds < timeout or run.capture_count < _MIN_CLOCK_STEP_CAPTURES:
        return False
    is_real_time = run.period_capture_seconds <= _MAX_REAL_TIME_RATIO * period_seconds
    run.period_start, run.period_capture_seconds = origin.arrived, 0.0
    return is_real_time

"""A sensor's clock, which may be unset, slow, or interleave a backlog with live captures."""

from msgspec import Struct

from rotorwatch.detection.parameters import CLOCKS, LEARNING
from rotorwatch.records import Origin


class SensorClock(Struct, array_like=True):
    recent_times: list[float] = []  # as stamped, in order of arrival
    step: float = 0.0  # seconds between the latest capture and its predecessor in capture time
    newest_time: float = 0.0  # plausible time
    late_count: int = 0  # captures in a row that were older than the newest
    lag: float = 0.0  # of the newest capture: its arrival time minus its plausible time
    cutoff: tuple[float, int] | None = None  # the latest command's time by this clock; the most captures to ignore
    ignored_count: int = 0  # captures in a row that predate that command
    real_time_ignored_count: int = 0
    last_ignored: tuple[float, float] | None = None  # its capture time and arrival time


def measure_step(clock: SensorClock, origin: Origin) -> float:
    """Return the seconds since the preceding capture in capture time, so that a stray time adds nothing."""
    step = min((origin.time - time for time in clock.recent_times if time <= origin.time), default=0.0)
    previous_step, clock.step = clock.step, step
    clock.recent_times = [*clock.recent_times[1 - CLOCKS.history_length :], origin.time]
    is_ahead = origin.time > origin.arrived + CLOCKS.max_lead_seconds
    return min(step, previous_step if is_ahead else step, LEARNING.max_step_seconds)


def track_lateness(clock: SensorClock, origin: Origin) -> bool:
    """Return whether a newer capture has been evaluated already."""
    time = origin.plausible_time
    if time < clock.newest_time and clock.late_count < CLOCKS.max_late_count:
        clock.late_count += 1
        return True
    clock.newest_time, clock.lag, clock.late_count = time, origin.arrived - time, 0
    return False


def record_command(clock: SensorClock, time: float) -> None:
    # A lag may be an upload's delay or the clock's error. Only a clock that has been seen to be right is relied on.
    is_clock_error = not 0 <= clock.lag <= CLOCKS.max_upload_delay_seconds
    is_right = abs(clock.lag) <= CLOCKS.max_lead_seconds
    clock.cutoff = (
        time - clock.lag if is_clock_error else time,
        CLOCKS.max_ignored_count if is_right else CLOCKS.max_uncertain_ignored_count,
    )
    clock.ignored_count, clock.real_time_ignored_count, clock.last_ignored = 0, 0, None


def predates_command(clock: SensorClock, origin: Origin) -> bool:
    if clock.cutoff is None:
        return False
    (cutoff_time, max_ignored_count), time = clock.cutoff, origin.plausible_time
    if time >= cutoff_time:
        clock.ignored_count, clock.real_time_ignored_count, clock.last_ignored = 0, 0, None
        return False
    if clock.last_ignored:
        step, arrival_step = time - clock.last_ignored[0], origin.arrived - clock.last_ignored[1]
        clock.real_time_ignored_count += 0 <= step <= CLOCKS.max_real_time_ratio * arrival_step
    clock.ignored_count, clock.last_ignored = clock.ignored_count + 1, (time, origin.arrived)
    if clock.real_time_ignored_count > CLOCKS.max_real_time_ignored_count or clock.ignored_count > max_ignored_count:
        clock.cutoff = None
    return clock.cutoff is not None

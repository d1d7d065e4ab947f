"""Detection of a detached sensor. It reads as a stop, so it takes a reference that shows the machine running.

A reference is another sensor of the machine, or the speed that the sensor's own captures state.
"""

from msgspec import Struct, field

from rotorwatch.records import HEALTHY, SENSOR_FAULT, Verdict

_CONTRADICTION_LIMIT = 16  # by one reference, with no running capture between them
_MIN_CONTRADICTION_INTERVAL_SECONDS = 150.0  # so that a slow start or a coast-down counts only a few times
_MAX_REFERENCE_AGE_SECONDS = 3600.0
_MAX_CLOCK_SKEW_SECONDS = 300.0  # that one sensor's clock or uploads may be ahead of another's
_MIN_DROP_RATIO = 4.0  # times further than its reference that a sensor must have dropped from its running level
_MIN_REFERENCE_LEVEL_FRACTION = 0.5  # for a reference that has never shown a stop
_SPEED_REFERENCE = ""  # no sensor has this name


class MountingState(Struct, array_like=True):
    """Times are capture times."""

    running_rms: float = 0.0  # the highest that was healthy for two captures in a row
    running_rpm: float | None = None  # at that level
    running_since: float | None = None
    last_running_time: float = 0.0
    has_stopped: bool = False  # so it can tell a stop from running
    has_tachometer: bool = False  # its stated speed has been zero, so it is not merely the nameplate's
    is_weakly_coupled: bool = False  # a user declared that it may read as stopped while the machine runs
    contradictions: dict[str, tuple[int, float]] = field(default_factory=dict)  # by reference: count, latest time


def track_running(mounting: MountingState, previous: Verdict, latest: Verdict) -> None:
    mounting.has_stopped |= latest.phase == "stopped"
    mounting.has_tachometer |= latest.rpm == 0
    if latest.phase == "stopped" or latest.condition == SENSOR_FAULT:
        mounting.running_since = None
        return
    if mounting.running_since is None or latest.origin.time < mounting.running_since:
        mounting.running_since = latest.origin.time
    elif latest.condition == HEALTHY and (sustained_rms := min(previous.rms, latest.rms)) > mounting.running_rms:
        mounting.running_rms, mounting.running_rpm = sustained_rms, latest.rpm
    mounting.last_running_time = latest.origin.time
    mounting.contradictions.clear()


def _count_contradiction(mounting: MountingState, stop: Verdict, reference: str, level_fraction: float) -> None:
    """`level_fraction` is the reference's level over its running level: a slower machine is quieter everywhere."""
    count, latest_time = mounting.contradictions.get(reference, (0, 0.0))
    has_dropped = _MIN_DROP_RATIO * stop.rms < mounting.running_rms * min(level_fraction, 1)
    is_due = not count or abs(stop.origin.time - latest_time) >= _MIN_CONTRADICTION_INTERVAL_SECONDS
    if has_dropped and is_due and not mounting.is_weakly_coupled:
        mounting.contradictions[reference] = count + 1, stop.origin.time


def check_stop_against_speed(mounting: MountingState, previous: Verdict, stop: Verdict) -> None:
    """Many gateways state a constant speed, running or not, so only a speed that varies counts."""
    if stop.rpm and previous.rpm and (mounting.has_tachometer or stop.rpm != previous.rpm):
        _count_contradiction(mounting, stop, _SPEED_REFERENCE, (stop.rpm / (mounting.running_rpm or stop.rpm)) ** 2)


def _get_device_name(sensor: str) -> str:
    return sensor[:-2] if sensor.endswith((".x", ".y", ".z")) else sensor


def check_stop_against_sensor(
    mounting: MountingState, stop: Verdict, reference_sensor: MountingState, previous: Verdict, latest: Verdict
) -> None:
    """Check one sensor's `stop` against the two latest verdicts of a sensor that shows the machine running."""
    if _get_device_name(stop.origin.sensor) == _get_device_name(latest.origin.sensor):
        mounting.contradictions.clear()  # a weak axis of a sensor that is clearly attached
    elif (since := reference_sensor.running_since) is not None and reference_sensor.running_rms and stop.rpm != 0:
        time, level_fraction = stop.origin.time, latest.rms / reference_sensor.running_rms
        # A noisy sensor, or one fitted during a stop, may mistake a stop for running.
        is_reliable = reference_sensor.has_stopped or (
            level_fraction >= _MIN_REFERENCE_LEVEL_FRACTION and since <= mounting.last_running_time
        )
        is_recent = min(abs(time - previous.origin.time), abs(time - latest.origin.time)) <= _MAX_REFERENCE_AGE_SECONDS
        if is_reliable and is_recent and since <= time <= latest.origin.time + _MAX_CLOCK_SKEW_SECONDS:
            _count_contradiction(mounting, stop, latest.origin.sensor, level_fraction)


def apply_mounting_check(mounting: MountingState, verdict: Verdict) -> Verdict:
    """Return the verdict as it votes: a stop that a reference has contradicted for long enough is a sensor fault."""
    references = (name for name, (count, _) in mounting.contradictions.items() if count >= _CONTRADICTION_LIMIT)
    if verdict.phase != "stopped" or (reference := next(references, None)) is None:
        return verdict
    source = "its stated speed" if reference == _SPEED_REFERENCE else reference
    evidence = (
        f"{verdict.origin.sensor} may have come off the machine. It reads as stopped, at "
        f"{verdict.rms / mounting.running_rms:.1%} of its running level, though {source} has shown the machine running."
    )
    return Verdict(verdict.origin, SENSOR_FAULT, "warning", evidence)

import random

import pytest

from tests.alarms.harness import (
    DAY,
    HOUR,
    MINUTE,
    START,
    STOPPED,
    MachineHarness,
)


def run_schedule(schedule, seconds, harness=None, start=0):
    """`schedule` gives each sensor its interval, its offset, and its verdict's fields at a time."""
    harness = harness or MachineHarness()
    arrivals = [
        (t, name) for name, (interval, offset, _) in schedule.items() for t in range(start + offset, seconds, interval)
    ]
    for time, name in sorted(arrivals):
        harness.send_verdict(time, name, **schedule[name][2](time))
    harness.reload_state()
    return harness


def run_continuously(_):
    return {}


def stop_at(stop_time, **fields):
    return lambda time: STOPPED | fields if time >= stop_time else fields


def run_in_shifts(time):
    return {} if time % DAY < 8 * HOUR else STOPPED


@pytest.mark.parametrize(
    ("interval", "other_interval", "offset", "max_delay"),
    [(10, 10, 3, 45 * MINUTE), (HOUR, HOUR, 1800, 20 * HOUR), (HOUR, 30, 7, 20 * HOUR), (30, HOUR, 7, 18 * HOUR)],
)
def test_detached_sensor_is_a_sensor_fault_after_a_delay(interval, other_interval, offset, max_delay):
    detach_time = 3 * max(interval, other_interval)
    schedule = {"de": (interval, 0, stop_at(detach_time)), "nde": (other_interval, offset, run_continuously)}
    assert run_schedule(schedule, detach_time + 35 * MINUTE).events == []
    harness = run_schedule(schedule, detach_time + max_delay)
    assert harness.events == [("opened", "sensor")]
    assert harness.machine.alarms[0].latest == (
        "de may have come off the machine. It reads as stopped, at 1.0% of its running level, "
        "though nde has shown the machine running."
    )


def test_all_axes_of_a_detached_sensor_are_reported_on_a_shift_machine():
    schedule = {f"de.{axis}": (HOUR, 0, stop_at(4 * HOUR)) for axis in "xyz"} | {"nde.x": (HOUR, 900, run_in_shifts)}
    [alarm] = run_schedule(schedule, 4 * DAY).machine.alarms
    assert (alarm.kind, alarm.sensors) == ("sensor", ["de.x", "de.y", "de.z"])


@pytest.mark.parametrize("seed", range(6))
def test_real_stops_raise_no_alarm_at_any_capture_interval(seed):
    rng = random.Random(seed)
    period, duty = rng.choice([2 * MINUTE, 20 * MINUTE, 5 * HOUR]), rng.uniform(0.2, 0.8)
    running = [rng.random() < duty for _ in range(10 * DAY // period + 10)]

    def create_schedule_entry(interval):
        skew = rng.randrange(100)
        return interval, rng.randrange(interval), lambda time: {} if running[(time + skew) // period] else STOPPED

    schedule = {
        f"s{index}": create_schedule_entry(interval) for index, interval in enumerate([300, 3600, 3600, 3700, 21600])
    }
    assert run_schedule(schedule, 10 * DAY).events == []


@pytest.mark.parametrize(
    "schedule",
    [
        {"de.x": (60, 0, run_continuously), "de.z": (60, 0, stop_at(HOUR)), "nde": (60, 9, run_continuously)},
        {"de": (60, 0, stop_at(0)), "nde": (60, 9, run_continuously)},
        {
            "de": (60, 0, lambda time: STOPPED | {"rms": 0.004} if time > HOUR else {"rms": 0.04}),
            "nde": (60, 9, lambda time: STOPPED if time < 300 else {"rms": 0.05 if time > HOUR else 0.5}),
        },
        {"de": (60, 0, stop_at(HOUR)), "nde": (60, 9, lambda time: {"rms": 0.07} if time > HOUR else {})},
        {"de": (60, 0, stop_at(HOUR)), "nde": (60, 2 * HOUR, run_continuously)},
        {"de": (60, 0, stop_at(HOUR, rpm=1480))},
    ],
    ids=[
        "weak axis",
        "weak sensor",
        "slower machine",
        "noisy reference",
        "reference fitted during a stop",
        "nameplate speed",
    ],
)
def test_low_level_of_an_attached_sensor_raises_no_alarm(schedule):
    assert run_schedule(schedule, 8 * HOUR).events == []


def test_backlog_from_a_stop_does_not_contradict_current_running():
    harness = run_schedule({"de": (60, 0, run_continuously), "nde": (60, 9, run_continuously)}, HOUR)
    late = (10, 0, lambda time: STOPPED | {"captured": -DAY + 20 * (time - HOUR)})
    assert run_schedule({"de": late, "nde": (10, 9, run_continuously)}, HOUR + 1800, harness, HOUR).events == []


@pytest.mark.parametrize(
    "get_speed",
    [lambda time: 1480 + time % 7, lambda time: 1480 if time else 0],
    ids=["that varies", "that has been zero"],
)
def test_measured_speed_is_a_reference_unless_it_is_zero(get_speed):
    def detach_sensor(time):
        return stop_at(HOUR)(time) | {"rpm": get_speed(time)}

    def stop_machine(time):
        return STOPPED | {"rpm": 0} if time >= HOUR else detach_sensor(time)

    assert "its stated speed" in run_schedule({"de": (60, 0, detach_sensor)}, 2 * HOUR).machine.alarms[0].evidence
    assert run_schedule({"de": (60, 0, stop_machine), "nde": (60, 9, run_continuously)}, 3 * HOUR).events == []


@pytest.mark.parametrize(("outcome", "alarm_count"), [("sensor_replaced", 1), ("false_alarm", 1), ("new_state", 0)])
def test_second_detachment_is_reported_unless_closed_as_a_new_state(outcome, alarm_count):
    schedule = {"de": (60, 0, lambda time: STOPPED if time // HOUR % 2 else {}), "nde": (60, 9, run_continuously)}
    harness = run_schedule(schedule, 2 * HOUR)
    harness.close_alarm(outcome)
    assert len(run_schedule(schedule, 4 * HOUR, harness, 2 * HOUR).machine.alarms) == alarm_count


def test_detached_sensor_is_reported_only_after_maintenance():
    schedule = {"de": (60, 0, stop_at(HOUR)), "nde": (60, 9, run_continuously)}
    harness = run_schedule(schedule, HOUR)
    harness.send_command("maintain", window=(START + harness.now, START + 4 * HOUR))
    harness.send_command("relearn")
    assert run_schedule(schedule, 4 * HOUR + 600, harness, HOUR).events == []
    assert run_schedule(schedule, 5 * HOUR, harness, 4 * HOUR + 600).events == [("opened", "sensor")]

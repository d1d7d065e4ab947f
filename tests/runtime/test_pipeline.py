"""The four stages in sequence, with a simulated clock."""

from dataclasses import dataclass, field

import numpy as np
import pytest
from msgspec.structs import replace

from rotorwatch.alarms.state import MachineState, SensorState
from rotorwatch.alarms.timeouts import IngestClock, advance_clock, report_timeouts
from rotorwatch.config.fleet import Fleet
from rotorwatch.records import Command, Tick, Verdict
from rotorwatch_services.runtime import pipeline
from rotorwatch_services.runtime.dead_letters import DEAD_LETTERS
from rotorwatch_services.settings import Settings
from rotorwatch_services.store.sqlite import SqliteStore
from rotorwatch_services.store.tables import ALARMS, BASELINES, HISTORY, MACHINES, RETIRED, SNAPSHOTS
from tests.simulated_captures import LEARNING_CAPTURES, simulate_captures
from tests.store_contents import read_store_contents


@dataclass
class PipelineHarness:
    """Its methods return the resulting alarm events, as (step, condition) pairs."""

    store: SqliteStore = field(default_factory=SqliteStore)
    now: float = 1e9

    def process_records(self, *records):
        notices = pipeline.process_records(records, self.store, Settings(learn=LEARNING_CAPTURES), Fleet())
        return [(notice.event.step, notice.event.condition) for notice in notices]

    def advance_clock(self, seconds, with_ticks=True):
        ticks = [Tick(self.now + offset) for offset in range(10, seconds + 1, 10)] if with_ticks else []
        self.now += seconds
        return [event for tick in ticks for event in self.process_records(tick)]

    def send_captures(self, captures):
        """Process `captures` with arrival times 60 s apart."""
        events = []
        for capture in captures:
            events += self.advance_clock(60) + self.process_records(
                replace(capture, origin=replace(capture.origin, arrived=self.now))
            )
        return events

    def send_command(self, action, **fields):
        alarm_id = next((alarm.id for alarm in self.alarms), None)
        return self.process_records(
            Command(f"{action}{self.now}", "pump", action, "day shift", self.now, ("de",), alarm_id, **fields)
        )

    @property
    def alarms(self):
        return ALARMS.get(self.store, "pump") or []

    @property
    def sensor(self):
        return MACHINES.get(self.store, "pump").sensors["de"]


@pytest.fixture(scope="module")
def captures():
    return list(simulate_captures("pump", 1, healthy=3 * LEARNING_CAPTURES, faulty=3 * LEARNING_CAPTURES))


@pytest.fixture
def healthy_captures(captures):
    return captures[: 3 * LEARNING_CAPTURES]


@pytest.fixture
def faulty_captures(captures):
    return captures[3 * LEARNING_CAPTURES :]


@pytest.fixture
def harness(healthy_captures):
    harness = PipelineHarness()
    assert harness.send_captures(healthy_captures[: LEARNING_CAPTURES + 2]) == []
    assert harness.sensor.last.phase == "watching"
    return harness


@pytest.fixture
def alarmed_harness(harness, faulty_captures):
    harness.send_captures(faulty_captures[:LEARNING_CAPTURES])
    assert [alarm.condition for alarm in harness.alarms] == ["outer_race"]
    return harness


def test_opened_alarm_stores_a_spectrum_snapshot(alarmed_harness):
    assert SNAPSHOTS.get(alarmed_harness.store, alarmed_harness.alarms[0].id).envelope_baseline is not None


def test_result_does_not_depend_on_batching(captures):
    interleaved = [
        capture
        for pair in zip(captures, simulate_captures("fan", 2, healthy=len(captures)), strict=True)
        for capture in pair
    ]
    batched, unbatched = PipelineHarness(), PipelineHarness()
    batched.process_records(*interleaved)
    for capture in interleaved:
        unbatched.process_records(capture)
    assert read_store_contents(batched.store) == read_store_contents(unbatched.store)
    assert batched.alarms == unbatched.alarms
    assert batched.alarms[0].latest == batched.sensor.last.evidence != batched.alarms[0].evidence


def test_retried_backlog_does_not_vote_twice(harness, healthy_captures):
    harness.process_records(*healthy_captures, *healthy_captures)
    assert harness.sensor.capture_count == len(healthy_captures)


def test_capture_time_years_ahead_does_not_block_later_captures(harness, healthy_captures):
    future_capture, *later_captures = healthy_captures[LEARNING_CAPTURES + 2 :]
    harness.send_captures([replace(future_capture, origin=replace(future_capture.origin, time=4e9)), *later_captures])
    assert harness.sensor.capture_count == len(healthy_captures)
    assert harness.advance_clock(1500) == [("opened", "sensor_fault")]


def test_bad_record_becomes_a_dead_letter_and_the_rest_of_its_batch_is_processed(harness, healthy_captures):
    first, bad, last = healthy_captures[-3:]
    initial_count = harness.sensor.capture_count
    harness.process_records(first, replace(bad, bearing="no such"), last)
    assert harness.sensor.capture_count == initial_count + 2
    [dead_letter] = DEAD_LETTERS.get_all(harness.store).values()
    assert dead_letter.service == "features" and "no such" in dead_letter.reason


def test_changed_bearing_continues_from_a_copy_of_the_baseline_and_reverting_it_reuses_the_old_one(
    harness, healthy_captures
):
    old_baselines = harness.store.read_table(BASELINES.name)
    harness.send_captures([replace(healthy_captures[-2], bearing="6205")])
    assert harness.sensor.last.phase == "watching"
    harness.send_captures(healthy_captures[-1:])
    assert harness.sensor.last.phase == "watching"
    assert old_baselines.items() < harness.store.read_table(BASELINES.name).items()


def test_healthy_captures_a_machine_stop_and_a_sensor_timeout_do_not_close_an_alarm(alarmed_harness, healthy_captures):
    stopped = [replace(capture, rpm=0.0, samples=capture.samples / 100) for capture in healthy_captures[-5:]]
    alarmed_harness.send_captures(healthy_captures[LEARNING_CAPTURES + 2 : -5] + stopped)
    alarmed_harness.advance_clock(3600)
    assert [alarm.condition for alarm in alarmed_harness.alarms] == ["outer_race", "sensor_fault"]


def test_repair_closes_the_alarm_keeps_its_history_and_relearns(alarmed_harness, healthy_captures):
    alarmed_harness.send_command("acknowledge")
    assert alarmed_harness.send_command("close", outcome="repaired", note="new bearing") == [("closed", "outer_race")]
    [baseline] = BASELINES.get_all(alarmed_harness.store).values()
    assert (alarmed_harness.alarms, baseline.states, baseline.previous.cause) == ([], [], "repaired")
    [closed] = HISTORY.get(alarmed_harness.store, "pump")
    assert [(event.step, event.by) for event in closed.events[-2:]] == [
        ("acknowledged", "day shift"),
        ("closed", "day shift"),
    ]
    assert alarmed_harness.send_captures(healthy_captures[LEARNING_CAPTURES + 2 :]) == []
    assert alarmed_harness.sensor.last.phase == "watching"


def test_duplicate_relearn_command_is_applied_once(harness, healthy_captures):
    command = Command("1", "pump", "relearn", "day shift", harness.now, ("de",))
    harness.process_records(command, *healthy_captures[LEARNING_CAPTURES + 2 : -1], command, healthy_captures[-1])
    assert harness.sensor.last.phase == "watching"


def test_false_alarm_is_suppressed_until_its_condition_has_cleared(alarmed_harness, healthy_captures, faulty_captures):
    alarmed_harness.send_command("close", outcome="false_alarm")
    assert alarmed_harness.send_captures(faulty_captures[LEARNING_CAPTURES : 2 * LEARNING_CAPTURES]) == []
    alarmed_harness.send_captures(simulate_captures("pump", 1, healthy=3 * LEARNING_CAPTURES, first=1000))
    recurrence = simulate_captures("pump", 1, healthy=0, faulty=LEARNING_CAPTURES, first=2000)
    assert "opened" in [step for step, _ in alarmed_harness.send_captures(recurrence)]


def test_closed_alarm_is_not_reopened_by_a_sensor_that_classifies_the_fault_differently(
    faulty_captures, healthy_captures
):
    def copy_to_nde_sensor(captures):
        return [replace(capture, origin=replace(capture.origin, sensor="nde"), bearing=None) for capture in captures]

    harness = PipelineHarness()
    harness.process_records(
        *healthy_captures,
        *copy_to_nde_sensor(healthy_captures),
        *faulty_captures[:LEARNING_CAPTURES],
        *copy_to_nde_sensor(faulty_captures[:LEARNING_CAPTURES]),
    )
    assert [(alarm.condition, alarm.sensors) for alarm in harness.alarms] == [("outer_race", ["de", "nde"])]
    harness.send_command("close", outcome="false_alarm")
    assert (
        harness.process_records(
            *faulty_captures[LEARNING_CAPTURES:], *copy_to_nde_sensor(faulty_captures[LEARNING_CAPTURES:])
        )
        == []
    )


def test_closing_a_timeout_alarm_keeps_false_alarm_suppression_and_allows_the_next_timeout(
    alarmed_harness, faulty_captures
):
    alarmed_harness.send_command("close", outcome="false_alarm")
    assert alarmed_harness.advance_clock(1200) == [("opened", "sensor_fault")]
    alarmed_harness.send_command("close", outcome="false_alarm")
    assert alarmed_harness.advance_clock(10) + alarmed_harness.send_captures(faulty_captures[LEARNING_CAPTURES:]) == []
    assert alarmed_harness.advance_clock(4000) == [("opened", "sensor_fault")]


def test_resent_old_dead_letter_causes_no_sensor_timeout(harness, healthy_captures):
    harness.process_records(
        replace(healthy_captures[-1], origin=replace(healthy_captures[-1].origin, arrived=harness.now - 86_400))
    )
    assert harness.advance_clock(200) == []


def test_sensor_that_sends_in_bursts_does_not_time_out(healthy_captures):
    harness, events = PipelineHarness(), []
    for burst in range(3):
        captures = healthy_captures[5 * burst : 5 * burst + 5]
        events += harness.process_records(
            *(replace(capture, origin=replace(capture.origin, time=0, arrived=harness.now)) for capture in captures)
        )
        events += harness.advance_clock(7200)
    assert events == []


def test_detached_sensor_is_a_sensor_fault_regardless_of_batching():
    rng = np.random.default_rng(0)
    de, nde = (list(simulate_captures("pump", 1, healthy=4 * LEARNING_CAPTURES, sensor=name)) for name in ("de", "nde"))
    de[LEARNING_CAPTURES + 2 :] = [
        replace(capture, samples=rng.normal(0, 1e-3, len(capture.samples)).astype("f4"))
        for capture in de[LEARNING_CAPTURES + 2 :]
    ]
    interleaved = [
        replace(capture, origin=replace(capture.origin, time=600.0 * index))
        for index, pair in enumerate(zip(de, nde, strict=True))
        for capture in pair
    ]
    batched, unbatched = PipelineHarness(), PipelineHarness()
    assert batched.process_records(*interleaved) == [("opened", "sensor_fault")]
    assert "come off" in batched.alarms[0].evidence
    for capture in interleaved:
        unbatched.process_records(capture)
    assert batched.store.read_table(MACHINES.name) == unbatched.store.read_table(MACHINES.name)


def test_frequent_short_restarts_do_not_mask_a_sensor_timeout(healthy_captures):
    machine = MachineState(
        "pump",
        {"de": SensorState(Verdict(replace(healthy_captures[0].origin, arrived=0), "healthy", "ok"), capture_count=9)},
    )
    machine.sensors["de"].interval = 86_400
    clock = IngestClock(latest=0.0)
    for now in range(10, 4 * 86_400, 10):
        if now % 86_400 > 30:
            advance_clock(clock, now, 300)
    assert [notice.event.step for notice in report_timeouts(machine, 300, clock)] == ["opened"]


def test_false_alarm_during_learning_lets_a_baseline_be_learned_and_the_condition_stays_dismissed(faulty_captures):
    harness = PipelineHarness()
    harness.send_captures(faulty_captures[:LEARNING_CAPTURES])
    assert harness.sensor.last.phase == "learning" and harness.alarms
    harness.send_command("close", outcome="false_alarm")
    assert harness.send_captures(faulty_captures[LEARNING_CAPTURES:]) == []
    assert harness.sensor.last.phase == "watching" and harness.sensor.dismissed


def test_alarm_closed_as_a_new_state_is_learned_as_healthy(alarmed_harness, faulty_captures):
    alarmed_harness.send_command("close", outcome="new_state")
    assert alarmed_harness.send_captures(faulty_captures[LEARNING_CAPTURES:]) == []
    assert (alarmed_harness.sensor.last.phase, alarmed_harness.sensor.last.condition) == ("watching", "healthy")


def test_maintenance_window_suppresses_alarms_until_it_ends(harness, faulty_captures):
    harness.send_command("maintain", window=(harness.now, harness.now + 3600))
    assert (
        harness.send_captures(faulty_captures[:LEARNING_CAPTURES])
        + harness.advance_clock(3600 - 60 * LEARNING_CAPTURES)
        == []
    )
    assert harness.send_captures(faulty_captures[LEARNING_CAPTURES:])[0][0] == "opened"


def test_sensor_timeout_opens_a_sensor_fault_that_closes_on_the_next_capture(harness, healthy_captures):
    assert harness.advance_clock(240) == []
    assert harness.advance_clock(3600) == [("opened", "sensor_fault")]
    assert harness.send_captures(healthy_captures[-1:]) == [("closed", "sensor_fault")]
    assert harness.advance_clock(12_000) == [("opened", "sensor_fault")]


def test_hourly_sensor_does_not_time_out_between_captures(healthy_captures):
    harness = PipelineHarness()
    assert [
        event
        for capture in healthy_captures[:5]
        for event in harness.send_captures([capture]) + harness.advance_clock(3540)
    ] == []


def test_ingest_outage_does_not_count_toward_the_sensor_timeout(harness):
    harness.advance_clock(86_400, with_ticks=False)
    assert harness.advance_clock(240) == []
    assert harness.advance_clock(240) == [("opened", "sensor_fault")]


def test_retired_sensor_leaves_only_its_history(alarmed_harness):
    alarmed_harness.send_command("retire")
    alarmed_harness.send_command("retire")  # a duplicate command
    assert len(RETIRED.get(alarmed_harness.store, "pump")) == 1
    assert alarmed_harness.advance_clock(3600) == []
    assert set(alarmed_harness.store.dump()) == {"history", "retired", "snapshots", "clocks"}

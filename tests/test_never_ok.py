"""A machine with a sustained severe fault, or with no valid measurement, never reads `ok`, whatever else happens."""

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from rotorwatch.alarms.status import get_machine_status
from tests.monitor import Monitor, add_tone, apply_gain, apply_low_pass

SUSTAINED_COUNT = 4  # live captures
FAULTS = {
    "bearing": {"fault": "outer_race", "size": 1},
    "unbalance": {"transform": add_tone(33, 1480 / 60)},
    "louder": {"transform": apply_gain(5)},
}
SENSOR_FAULTS = {
    "flat": {"transform": np.zeros_like},
    "slipped": {"transform": apply_low_pass},
    "wrong unit": {"unit": "mg"},
    "changed rate": {"rate": 6400},
    "stopped": {"speed": 0, "fault": None, "transform": None},
}


class MonitoredPump(RuleBasedStateMachine):
    @initialize(bearing=st.sampled_from([None, "6205"]), stated=st.sampled_from([{}, {"rpm": 1480}]))
    def learn_healthy_pump(self, bearing, stated):
        self.monitor, self.stated = Monitor(learn=10, bearing=bearing), stated
        self.fault = self.sensor_fault = None
        self.sustained_count = 0
        self.monitor.send_captures(12, seconds=0.25, **stated)
        assert self.get_status() == "ok"

    def get_status(self):
        return get_machine_status(self.monitor.machine, self.monitor.now, False)

    def send_live_captures(self, capture_count):
        options = self.stated | FAULTS.get(self.fault, {}) | SENSOR_FAULTS.get(self.sensor_fault, {})
        self.monitor.send_captures(capture_count, seconds=0.25, **options)
        self.sustained_count += capture_count

    @rule(capture_count=st.sampled_from([SUSTAINED_COUNT, 14, 35]))
    def send_captures(self, capture_count):
        self.send_live_captures(capture_count)

    @rule()
    def interleave_healthy_backlog(self):
        for _ in range(SUSTAINED_COUNT):
            self.monitor.send_captures(3, seconds=0.25, delay=86400, **self.stated)
            self.send_live_captures(1)

    @precondition(lambda self: self.fault is None)
    @rule(fault=st.sampled_from(list(FAULTS)))
    def start_fault(self, fault):
        # Only a baseline can tell that a machine is merely louder.
        if fault != "louder" or self.get_status() == "ok":
            self.fault, self.sustained_count = fault, 0
            self.send_live_captures(SUSTAINED_COUNT)

    @rule(sensor_fault=st.sampled_from([None, None, *SENSOR_FAULTS]))
    def change_sensor(self, sensor_fault):
        # Only a baseline can tell these from a quiet machine.
        if sensor_fault in (None, "flat", "stopped") or self.monitor.verdict.phase == "watching":
            self.sensor_fault, self.sustained_count = sensor_fault, 0
            self.send_live_captures(SUSTAINED_COUNT)

    @rule(field=st.sampled_from([{"bearing": "6205"}, {"bearing": "6203"}, {"bearing": None}, {"rpm": None}]))
    def change_fleet_file(self, field):
        self.monitor.fields |= field

    @rule(stated=st.sampled_from([{}, {"rpm": 1480}, {"rpm": 0}, {"unit": None}, {"state": "a"}, {"state": "b"}]))
    def change_gateway(self, stated):
        if self.sensor_fault != "wrong unit":
            self.stated = stated

    @rule(outcome=st.sampled_from(["repaired", "sensor_replaced", "false_alarm"]), is_effective=st.booleans())
    def close_alarms(self, outcome, is_effective):
        is_relearning = outcome != "false_alarm" and self.monitor.machine.alarms
        self.monitor.close_alarms(outcome)
        if is_relearning:
            self.replace_sensor()
            self.fault = None if is_effective else self.fault

    @precondition(lambda self: self.fault != "louder")  # which `relearn` declares to be a change of gain
    @rule()
    def relearn_baseline(self):
        self.monitor.send_command("relearn", sensors=("de",))
        self.replace_sensor()

    def replace_sensor(self):
        """A new baseline is of the sensor as it is now mounted and configured."""
        if self.sensor_fault not in ("flat", "stopped"):
            self.sensor_fault = None

    @rule(minutes=st.sampled_from([2, 30]))
    def start_maintenance(self, minutes):
        self.monitor.send_command("maintain", window=(self.monitor.now, self.monitor.now + 60 * minutes))

    @invariant()
    def check_status(self):
        if (self.fault or self.sensor_fault) and self.sustained_count >= SUSTAINED_COUNT:
            assert self.get_status() != "ok", self.monitor.verdict


TestMonitoredPump = MonitoredPump.TestCase
TestMonitoredPump.settings = settings(max_examples=40, stateful_step_count=14)

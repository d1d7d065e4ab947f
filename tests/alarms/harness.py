"""One machine's voting state, driven by verdicts and commands. Times are offsets in seconds from START."""

import itertools
from dataclasses import dataclass, field

from rotorwatch.alarms.commands import apply_command, list_affected_sensors
from rotorwatch.alarms.state import MachineState
from rotorwatch.alarms.status import get_machine_status
from rotorwatch.alarms.timeouts import IngestClock, report_timeouts
from rotorwatch.alarms.verdicts import apply_verdict
from rotorwatch.records import Command, Origin, Verdict
from rotorwatch.serialization.codec import pack_value, unpack_value

START, MINUTE, HOUR, DAY = 1.7e9, 60, 3600, 86400
MIN_TIMEOUT = 300
STOPPED = {"phase": "stopped", "rms": 0.002}
SEVERE = {"condition": "outer_race", "severity": "critical", "distance": 5.0, "velocity": 3.0}
INVALID = {"condition": "sensor_fault", "severity": "warning"}
_digests = itertools.count()


@dataclass
class MachineHarness:
    machine: MachineState = field(default_factory=lambda: MachineState("pump"))
    events: list = field(default_factory=list)  # step and alarm kind
    now: float = 0
    is_standby: bool = False

    def advance_to(self, time):
        self.now = time
        self._record_updates(report_timeouts(self.machine, MIN_TIMEOUT, IngestClock(START + time)))

    def send_verdict(self, time, sensor="de", condition="healthy", severity="ok", captured=None, **fields):
        self.advance_to(time)
        origin = Origin("pump", sensor, START + (time if captured is None else captured), START + time, next(_digests))
        verdict = Verdict(origin, condition, severity, **{"rms": 0.2} | fields)
        self._record_updates(apply_verdict(self.machine, verdict, MIN_TIMEOUT, self.is_standby))

    def send_verdicts(self, count, interval=MINUTE, clock_offset=0, **fields):
        for _ in range(count):
            self.send_verdict(self.now + interval, captured=self.now + interval + clock_offset, **fields)
        self.reload_state()

    def send_command(self, action, sensors=("de",), **fields):
        command = Command(str(next(_digests)), "pump", action, "operator", START + self.now, sensors, **fields)
        self._record_updates(apply_command(self.machine, command))

    def close_alarm(self, outcome, index=0):
        alarm = self.machine.alarms[index]
        sensors = list_affected_sensors(self.machine, alarm, outcome)
        self.send_command("close", sensors, alarm=alarm.id, outcome=outcome)

    def reload_state(self):
        self.machine = unpack_value(pack_value(self.machine), MachineState)

    @property
    def status(self):
        return get_machine_status(self.machine, START + self.now)

    def _record_updates(self, updates):
        self.events += [(update.event.step, update.alarm.kind) for update in updates]


def create_harness(count=20, **fields):
    harness = MachineHarness()
    harness.send_verdicts(count, **fields)
    return harness

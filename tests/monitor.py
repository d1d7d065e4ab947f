"""One simulated pump behind all four stages, with its stored state and the commands that a user can give."""

import time
import weakref
from itertools import count

import numpy as np

from rotorwatch.alarms.commands import list_affected_sensors
from rotorwatch.captures import make_capture
from rotorwatch.config.fleet import parse_fleet
from rotorwatch.records import Command
from rotorwatch.simulator import simulate
from rotorwatch_services.runtime.pipeline import process_records
from rotorwatch_services.settings import Settings
from rotorwatch_services.store import initialize_store
from rotorwatch_services.store.sqlite import SqliteStore
from rotorwatch_services.store.tables import MACHINES
from tests.sensors import PUMP, RATE

INTERVAL_SECONDS = 60.0


class Monitor:
    """Captures arrive at their own time, one a minute, unless a test says otherwise."""

    def __init__(self, learn=20, simulated=PUMP, **fields):
        self.simulated = simulated
        self.fields = {"rpm": simulated.rpm, "learn": learn} | fields
        self.store, self.seeds, self.now = SqliteStore(), count(), time.time() - 30 * 86400
        initialize_store(self.store)
        weakref.finalize(self, self.store.close)

    @property
    def fleet(self):
        return parse_fleet({"defaults": {name: value for name, value in self.fields.items() if value is not None}})

    @property
    def machine(self):
        return MACHINES.get(self.store, "pump")

    @property
    def verdict(self):
        return self.machine.sensors["de"].last

    def list_alarms(self, kind="machine"):
        return [(alarm.condition, alarm.severity) for alarm in self.machine.alarms if alarm.kind == kind]

    def send_captures(self, capture_count, *, speed=None, transform=None, delay=0.0, seconds=0.5, **options):
        """`speed` is the true rpm. `options` go to the capture, or else to the simulator."""
        stated = {name: options.pop(name) for name in ("rpm", "state") if name in options}
        unit, rate, captures = options.pop("unit", "g"), options.pop("rate", RATE), []
        for _ in range(capture_count):
            self.now += INTERVAL_SECONDS
            samples = simulate(self.simulated, seconds, rate, np.random.default_rng(next(self.seeds)), speed, **options)
            samples = transform(samples) if transform else samples
            captures.append(
                make_capture("pump", "de", self.now - delay, rate, samples, unit, arrived=self.now, **stated)
            )
        process_records(captures, self.store, Settings(), self.fleet)
        return self.verdict

    def send_command(self, action, **fields):
        self.now += 1
        command = Command(f"command-{next(self.seeds)}", "pump", action, "tester", self.now, **fields)
        process_records([command], self.store, Settings(), self.fleet)

    def close_alarms(self, outcome):
        for alarm in self.machine.alarms:
            sensors = list_affected_sensors(self.machine, alarm, outcome)
            self.send_command("close", alarm=alarm.id, outcome=outcome, sensors=sensors)


def apply_gain(gain):
    return lambda samples: gain * samples


def add_tone(velocity_mm_s, hz, rate=RATE):
    amplitude = velocity_mm_s * np.sqrt(2) * 2 * np.pi * hz / 9806.65
    return lambda samples: samples + amplitude * np.sin(2 * np.pi * hz * np.arange(len(samples)) / rate)


def apply_low_pass(samples):
    spectrum, hz = np.fft.rfft(samples), np.fft.rfftfreq(len(samples), 1 / RATE)
    return np.fft.irfft(spectrum / np.sqrt(1 + (hz / 250) ** 8), len(samples))

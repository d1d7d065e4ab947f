"""A simulated sensor whose captures pass through the library as they do in the services."""

import numpy as np

from rotorwatch.alarms.voting import VoteWindow, add_vote
from rotorwatch.bearings import parse_bearing
from rotorwatch.captures import make_capture
from rotorwatch.detection.operating_states import Baseline
from rotorwatch.diagnosis.context import SensorContext
from rotorwatch.diagnosis.evaluation import evaluate_capture
from rotorwatch.models.inference import encode_features, extract_features
from rotorwatch.records import SensorSetup
from rotorwatch.serialization.codec import pack_value, unpack_value
from rotorwatch.simulator import Machine, simulate

RATE = 12800
PUMP = Machine(1480.0, parse_bearing("6205"), seed=3)


def build_capture(samples, rate=RATE, unit="g", time=0.0, **stated):
    return make_capture("pump", "de", time, rate, samples, unit, **stated)


def simulate_pump(seconds=1.0, rate=RATE, seed=0, machine=PUMP, **options):
    return simulate(machine, seconds, rate, np.random.default_rng(seed), **options)


class Sensor:
    def __init__(self, learn=10, interval=60.0, unit="g", **setup):
        self.setup = SensorSetup(**{"bearings": (PUMP.bearing,), "rpm": PUMP.rpm, "learn": learn} | setup)
        self.baseline, self.context, self.vote_window = Baseline(), SensorContext(), VoteWindow()
        self.interval, self.unit, self.sent_count = interval, unit, 0
        self.confirmations = []

    def send_samples(self, samples, rate=RATE, **stated):
        self.sent_count += 1
        latest = build_capture(samples, rate, self.unit, self.sent_count * self.interval, **stated)
        [latents] = encode_features(extract_features([latest], [self.setup]))
        # The services store and load the state between captures.
        stored = pack_value((self.baseline, self.context, self.vote_window))
        self.baseline, self.context, self.vote_window = unpack_value(stored, tuple[Baseline, SensorContext, VoteWindow])
        verdict = evaluate_capture(latents, self.baseline, self.context)
        self.confirmations.append(add_vote(self.vote_window, verdict))
        return verdict

    def send_captures(self, capture_count, rpm=None, tachometer=False, state=None, gain=1.0, seconds=0.5, **options):
        stated = {"rpm": rpm if tachometer else None, "state": state}
        return [
            self.send_samples(gain * simulate_pump(seconds, seed=self.sent_count, rpm=rpm, **options), **stated)
            for _ in range(capture_count)
        ]

    @property
    def alarms(self):
        """Each distinct condition and severity that the votes have confirmed."""
        return list(dict.fromkeys((item.condition, item.severity) for item in self.confirmations if item))

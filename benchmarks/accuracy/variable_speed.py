"""The section `variable-speed`, on public recordings. Every rig has the same protocol, and every draw is seeded."""

import os
import re
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Literal

import numpy as np
import soxr
from numpy.random import Generator

from rotorwatch.records import Verdict
from rotorwatch.simulator import sample_speed_profile

from .recordings import Recording, load_rig_with_bearing
from .scoring import MonitoredSensor, Row, diagnose_against, format_outcomes, is_flagged, score_condition

RIGS = ("cwru", "hit", "uestc", "adi")
SPEED_TOLERANCE = 0.01
_LOOSE_SPEED_TOLERANCE = 0.03  # published speeds are setpoints, so this is reported too
_WARP_TARGETS = {0.15: 0.97, 0.3: 0.9}  # by depth: the fraction of the unwarped score
_SWING_PERIOD_SECONDS = 3.0
_OVERSAMPLING = 8  # before linear interpolation
_RANGE_RATIO = 3.0
_STATED_SPEED_ERRORS = (0.2, 0.5)
_STREAM_CAPTURE_COUNT, _STREAM_CAPTURE_SECONDS, _STREAM_INTERVAL_SECONDS = 12, 1.0, 60.0
_STREAM_RANGE_MARGIN = 1.1  # so that no learned speed lies on a bound of the stated range


@dataclass(frozen=True)
class Trial:
    recording: Recording
    healthy: Recording | None  # the source of the baseline

    def replace_fields(self, **changes: object) -> Trial:
        """Change both recordings, as they come from one sensor with one configuration."""
        return Trial(replace(self.recording, **changes), self.healthy and replace(self.healthy, **changes))


@dataclass(frozen=True)
class Protocol:
    data_directory: Path
    rigs: tuple[str, ...] = RIGS
    stride: int = 1  # use one fault in this many
    seed: int = 0

    def load_rigs(self, *names: str) -> Iterator[tuple[str, list[Recording]]]:
        """Yield those of `names` that are selected, each with every healthy recording and a sample of its faults."""
        for name in names:
            if name in self.rigs:
                rig = load_rig_with_bearing(self.data_directory, name)
                faults = [recording for recording in rig if not recording.is_healthy]
                yield name, [recording for recording in rig if recording.is_healthy] + faults[:: self.stride]

    def diagnose_trials(
        self, rig_name: str, trials: list[Trial], transform: Callable[[Trial, Generator], Trial] | None = None
    ) -> list[Verdict]:
        rng = np.random.default_rng([self.seed, RIGS.index(rig_name)])
        transformed = (transform(trial, rng) if transform else trial for trial in trials)
        return [diagnose_against(trial.recording, trial.healthy) for trial in transformed]


def list_trials(rig: list[Recording]) -> list[Trial]:
    """Pair each fault with its healthy recording. A healthy one is tested alone, and each half against the other."""
    healthy = {recording.baseline_key: recording for recording in rig if recording.is_healthy}
    trials = [Trial(recording, healthy[recording.baseline_key]) for recording in rig if not recording.is_healthy]
    for recording in healthy.values():
        first, second = recording.split_in_half()
        trials += Trial(first, second), Trial(second, first), Trial(recording, None)
    return trials


def warp_trial(trial: Trial, rng: Generator, shape: Literal["ramp", "swing"], depth: float) -> Trial:
    """Play the tested recording at a varying speed with the same mean. Its resonances move too, unlike real ones."""
    recording = trial.recording
    profile = sample_speed_profile(shape, depth, rng, max(1, round(recording.seconds / _SWING_PERIOD_SECONDS)))
    speeds = np.interp(np.linspace(0, len(profile) - 1, len(recording.samples)), np.arange(len(profile)), profile)
    oversampled = soxr.resample(np.float32(recording.samples - recording.samples.mean()), 1, _OVERSAMPLING)
    positions = (np.cumsum(speeds) - speeds[0]) / speeds.mean() * _OVERSAMPLING
    samples = np.interp(positions, np.arange(len(oversampled)), oversampled).astype(np.float32)
    return Trial(replace(recording, samples=samples), trial.healthy)


def replace_speed_with_range(trial: Trial, rng: Generator) -> Trial:
    """State only a range, in which the true speed's position is log-uniform."""
    low_rpm = trial.recording.rpm / _RANGE_RATIO ** rng.random()
    return trial.replace_fields(rpm=None, rpm_range=(low_rpm, low_rpm * _RANGE_RATIO))


def misstate_speed(trial: Trial, rng: Generator, is_nameplate: bool) -> Trial:
    rpm = float(trial.recording.rpm * (1 + rng.choice([-1, 1]) * rng.uniform(*_STATED_SPEED_ERRORS)))
    return trial.replace_fields(rpm=None, nameplate_rpm=rpm) if is_nameplate else trial.replace_fields(rpm=rpm)


def _score_trials(trials: list[Trial], verdicts: list[Verdict]) -> list[str]:
    return [
        ("flagged" if is_flagged(verdict.condition) else "passed")
        if trial.recording.is_healthy
        else score_condition(verdict.condition, trial.recording.label)
        for trial, verdict in zip(trials, verdicts, strict=True)
    ]


def _format_comparison(trials: list[Trial], verdicts: list[Verdict], reference_verdicts: list[Verdict]) -> str:
    """The reference is the same trials at their steady, true speed. It may have wrong classes of its own."""
    scores, reference_scores = _score_trials(trials, verdicts), _score_trials(trials, reference_verdicts)
    outcomes, reference = Counter(scores), Counter(reference_scores)
    newly_wrong = sum(score == "wrong" != before for score, before in zip(scores, reference_scores, strict=True))
    share = f"{outcomes['right'] / reference['right']:.0%}" if reference["right"] else "n/a"
    return (
        f"{format_outcomes(outcomes)}; {share} of the reference's {reference['right']} right; "
        f"{newly_wrong} newly wrong (reference: {reference['wrong']} wrong); "
        f"{outcomes['flagged']} of {outcomes['flagged'] + outcomes['passed']} healthy flagged "
        f"(reference: {reference['flagged']})"
    )


def generate_warp_rows(protocol: Protocol) -> Iterator[Row]:
    for name, rig in protocol.load_rigs("cwru", "hit", "adi"):
        reference = protocol.diagnose_trials(name, trials := list_trials(rig))
        for depth, min_share in _WARP_TARGETS.items():
            for shape in ("ramp", "swing"):
                verdicts = protocol.diagnose_trials(name, trials, partial(warp_trial, shape=shape, depth=depth))
                yield (
                    f"{name}, {shape} of ±{depth:.0%}",
                    _format_comparison(trials, verdicts, reference),
                    f"{min_share:.0%}; none wrong; no healthy one flagged",
                )


def generate_range_rows(protocol: Protocol) -> Iterator[Row]:
    for name, rig in protocol.load_rigs("hit", "uestc", "adi"):
        reference = protocol.diagnose_trials(name, trials := list_trials(rig))
        verdicts = protocol.diagnose_trials(name, trials, replace_speed_with_range)
        # A missing estimate counts as an error.
        errors = np.array(
            [
                abs(verdict.estimated_rpm / trial.recording.rpm - 1) if verdict.estimated_rpm else np.inf
                for trial, verdict in zip(trials, verdicts, strict=True)
            ]
        )
        yield (
            f"{name}, only a range of {_RANGE_RATIO:g}:1",
            f"{_format_comparison(trials, verdicts, reference)}; "
            f"speed within {SPEED_TOLERANCE:.0%} of the published one on {np.mean(errors <= SPEED_TOLERANCE):.0%}, "
            f"within {_LOOSE_SPEED_TOLERANCE:.0%} on {np.mean(errors <= _LOOSE_SPEED_TOLERANCE):.0%}, "
            f"no estimate on {np.mean(np.isinf(errors)):.0%}",
            "90%; none wrong; speed within 1% on 95%",
        )


def generate_misstated_speed_rows(protocol: Protocol) -> Iterator[Row]:
    for name, rig in protocol.load_rigs(*RIGS):
        trial_sets = {
            "baseline": [trial for trial in list_trials(rig) if trial.healthy],
            "no baseline": [Trial(recording, None) for recording in rig],
        }
        for description, trials in trial_sets.items():
            reference = protocol.diagnose_trials(name, trials)
            for source, is_nameplate in (("nameplate", True), ("tachometer", False)):
                verdicts = protocol.diagnose_trials(name, trials, partial(misstate_speed, is_nameplate=is_nameplate))
                yield (
                    f"{name}, {source} 20 to 50% off, {description}",
                    _format_comparison(trials, verdicts, reference),
                    "None wrong",
                )


def generate_interpolation_rows(protocol: Protocol) -> Iterator[Row]:
    for name, rig in protocol.load_rigs(*RIGS):
        # A sweep is one axis under one load. ADI's states, such as `600rpm-11lb`, end in the load.
        sweeps = defaultdict(list)
        for recording in rig:
            sweeps[recording.channel, recording.state.partition("-")[2]].append(recording)
        for source, has_tachometer in (("tachometer", True), ("only a range", False)):
            counts = sum((evaluate_intermediate_speeds(sweep, has_tachometer) for sweep in sweeps.values()), Counter())
            yield (
                f"{name}, between the learned speeds, {source}",
                f"{counts['false alarms']} of {counts['healthy']} healthy in alarm; "
                f"{counts['detected']} of {counts['faults']} faults detected "
                f"(reference, learned at their own speed: {counts['reference detected']})",
                "No alarm; faults still detected",
            )


def evaluate_intermediate_speeds(sweep: list[Recording], has_tachometer: bool) -> Counter[str]:
    """Learn the lowest and highest speed, then stream each recording of another speed to a copy of that sensor.

    A fault is thus the first signal at its speed, so a sensor that learns it as a new healthy state misses it.
    """
    lowest, *intermediate, highest = sorted(
        (recording for recording in sweep if recording.is_healthy), key=lambda recording: recording.rpm
    )
    rpm_range = (lowest.rpm / _STREAM_RANGE_MARGIN, highest.rpm * _STREAM_RANGE_MARGIN)
    changes = {} if has_tachometer else {"rpm": None, "rpm_range": rpm_range}
    capture_times = count(0.0, _STREAM_INTERVAL_SECONDS)

    def stream_recordings(sensor: MonitoredSensor, *recordings: Recording) -> bool:
        """Interleave evenly spaced captures, which overlap in a short recording. Return whether an alarm opens."""
        captures = []
        for position in np.linspace(0, 1, _STREAM_CAPTURE_COUNT):
            for recording in recordings:
                start_seconds = position * (recording.seconds - _STREAM_CAPTURE_SECONDS)
                excerpt = recording.crop_signal(start_seconds, start_seconds + _STREAM_CAPTURE_SECONDS)
                captures.append(replace(excerpt, **changes).build_capture(next(capture_times)))
        return sum(confirmation is not None for _, confirmation in sensor.evaluate_captures(captures)) > 0

    setup = replace(lowest, **changes).build_setup(_STREAM_CAPTURE_COUNT)
    counts = Counter[str]()
    for healthy in intermediate:
        sensor, reference_sensor = MonitoredSensor(setup), MonitoredSensor(setup)
        has_learning_alarm = stream_recordings(sensor, lowest, highest)
        stream_recordings(reference_sensor, healthy)
        has_false_alarm = has_learning_alarm or stream_recordings(deepcopy(sensor), healthy)
        counts["healthy"] += 1
        counts["false alarms"] += has_false_alarm
        for recording in sweep:
            if recording.state == healthy.state and not recording.is_healthy:
                counts["faults"] += 1
                # An alarm is no detection where the healthy machine raises one too.
                counts["detected"] += not has_false_alarm and stream_recordings(deepcopy(sensor), recording)
                counts["reference detected"] += stream_recordings(deepcopy(reference_sensor), recording)
    return counts


def generate_steady_speed_rows(protocol: Protocol, reference_checkout: Path | None) -> Iterator[Row]:
    """Run the `recordings` and `speed` sections of this checkout and of `reference_checkout`, each in a process."""
    if reference_checkout is None:
        yield "Steady speed", "not measured: pass --reference", "No worse, for at most 15% more CPU time"
        return
    checkouts = (Path(__file__).parents[2], reference_checkout)
    current, reference = (_run_section(checkout, "recordings", protocol.data_directory) for checkout in checkouts)
    # The wording of rows differs between releases, so match them by their first word and their numbers.
    reference_results = defaultdict(list)
    for name, result, *_ in reference:
        reference_results[name.split()[0], *re.findall(r"\d+", name)].append(result)
    for name, result, *_ in current:
        if results := reference_results[name.split()[0], *re.findall(r"\d+", name)]:
            yield f"Steady speed, {name}", f"{result} (reference: {results.pop(0)})", "No worse"
    current, reference = (_run_section(checkout, "speed", protocol.data_directory) for checkout in checkouts)
    for (name, cpu_time, *_), (_, reference_time, *_) in zip(current, reference, strict=True):
        change = float(cpu_time.split()[0]) / float(reference_time.split()[0]) - 1
        yield f"Steady speed, CPU time for {name}", f"{cpu_time}, {change:+.0%} on {reference_time}", "At most +15%"


def _run_section(checkout: Path, section: str, data_directory: Path) -> list[list[str]]:
    """Return the cells of the section's rows."""
    output = subprocess.check_output(
        [sys.executable, checkout / "benchmarks/diagnosis.py", section, "--data", data_directory],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(str(checkout / name) for name in ("shared", "services"))},
        text=True,
    )
    return [line.strip("| ").split(" | ") for line in output.strip().splitlines()[2:]]

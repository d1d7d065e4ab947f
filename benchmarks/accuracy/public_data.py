"""The sections `recordings` and `robustness`: public recordings at steady speed."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rotorwatch.records import HEALTHY, SensorSetup

from .recordings import ADI_AXES, MANIFESTS, UESTC_BEARING, Recording, load_recordings, load_rig, load_rig_with_bearing
from .scoring import Row, diagnose_against, format_outcomes, is_flagged, list_confirmations, score_condition

FEMTO_WEAR_ONSETS = {"1_1": 1200, "2_2": 170, "3_1": 490, "3_2": 1420}  # the capture index at which wear begins
_RUN_LEARNING_CAPTURES, _RUN_INTERVAL_SECONDS = 100, 10.0
_RMS_RULE_SIGMAS, _RMS_RULE_CAPTURES = 3, 5
_MAX_STREAMED_HEALTHY_CAPTURES, _MAX_STREAMED_FAULTY_CAPTURES = 20, 40


class FalsePositives(NamedTuple):
    """Counts of healthy recordings."""

    with_baseline: int  # flagged in either half, against a baseline learned from the other half
    without_baseline: int
    total: int


class RunToFailure(NamedTuple):
    """The index of the first capture with each result, or None."""

    alarm: int | None
    outer_race: int | None
    critical: int | None
    rms_rule: int | None


def count_fault_outcomes(rig: list[Recording], use_baseline: bool = True) -> Counter[str]:
    healthy = {recording.baseline_key: recording for recording in rig if recording.is_healthy}
    outcomes = Counter[str]()
    for recording in rig:
        if not recording.is_healthy:
            verdict = diagnose_against(recording, healthy[recording.baseline_key] if use_baseline else None)
            outcomes[score_condition(verdict.condition, recording.label)] += 1
    return outcomes


def count_false_positives(rig: list[Recording]) -> FalsePositives:
    healthy = [recording for recording in rig if recording.is_healthy]
    with_baseline = sum(
        is_flagged(diagnose_against(first, second).condition) or is_flagged(diagnose_against(second, first).condition)
        for first, second in map(Recording.split_in_half, healthy)
    )
    without_baseline = sum(is_flagged(diagnose_against(recording).condition) for recording in healthy)
    return FalsePositives(with_baseline, without_baseline, len(healthy))


def count_streamed_outcomes(rig: list[Recording], capture_seconds: float) -> Counter[str]:
    """Score what the votes confirm after short captures of each fault, which follow healthy ones."""
    healthy = {
        recording.baseline_key: recording.split_into_captures(capture_seconds)[:_MAX_STREAMED_HEALTHY_CAPTURES]
        for recording in rig
        if recording.is_healthy
    }
    outcomes = Counter[str]()
    for recording in rig:
        if not recording.is_healthy:
            learning_captures = healthy[recording.baseline_key]
            faulty_captures = recording.split_into_captures(capture_seconds)[:_MAX_STREAMED_FAULTY_CAPTURES]
            setup = recording.build_setup(len(learning_captures))
            confirmation = list_confirmations(learning_captures + faulty_captures, setup)[-1]
            outcomes[score_condition(confirmation.condition if confirmation else HEALTHY, recording.label)] += 1
    return outcomes


def evaluate_speed_steps(rig: list[Recording], learning_captures: int) -> tuple[int, int, int]:
    """Stream every healthy recording in captures of 1 s, and then one fault.

    Return the counts of healthy captures in alarm, of faults that raise an alarm, and of faults.
    """
    healthy = [capture for recording in rig if recording.is_healthy for capture in recording.split_into_captures(1)]
    runs = [
        list_confirmations(healthy + recording.split_into_captures(1), SensorSetup(learn=learning_captures))
        for recording in rig
        if not recording.is_healthy
    ]
    return sum(map(bool, runs[0][: len(healthy)])), sum(any(run[len(healthy) :]) for run in runs), len(runs)


def evaluate_run_to_failure(run: list[Recording]) -> RunToFailure:
    captures = (recording.build_capture(_RUN_INTERVAL_SECONDS * index) for index, recording in enumerate(run))
    confirmations = list_confirmations(captures, run[0].build_setup(_RUN_LEARNING_CAPTURES))
    rms = np.array([recording.samples.std() for recording in run])
    learned_rms = rms[:_RUN_LEARNING_CAPTURES]
    exceeds_limit = rms > learned_rms.mean() + _RMS_RULE_SIGMAS * learned_rms.std()
    exceeds_limit[:_RUN_LEARNING_CAPTURES] = False
    return RunToFailure(
        _find_first_index(confirmations),
        _find_first_index(confirmed and confirmed.condition == "outer_race" for confirmed in confirmations),
        _find_first_index(confirmed and confirmed.severity == "critical" for confirmed in confirmations),
        _find_first_index(np.convolve(exceeds_limit, np.ones(_RMS_RULE_CAPTURES)) == _RMS_RULE_CAPTURES),
    )


def _find_first_index(values: Iterable[object]) -> int | None:
    return next((index for index, value in enumerate(values) if value), None)


def _format_false_positives(rig: list[Recording]) -> str:
    return "{} flagged with a baseline, {} without, of {}".format(*count_false_positives(rig))


def generate_recording_rows(data_directory: Path) -> Iterator[Row]:
    rigs = {name: load_rig(data_directory, name) for name in MANIFESTS}
    for name in ("cwru", "hit"):
        yield f"{name} faults, healthy baseline", format_outcomes(count_fault_outcomes(rigs[name]))
        yield f"{name} faults, no baseline", format_outcomes(count_fault_outcomes(rigs[name], use_baseline=False))
    outcomes = count_fault_outcomes(load_rig_with_bearing(data_directory, "uestc"))
    yield f"uestc faults, assuming a {UESTC_BEARING} bearing", format_outcomes(outcomes)
    for name, rig in rigs.items():
        yield f"{name} healthy", _format_false_positives(rig)
    for axis in ADI_AXES:
        rig = [recording for recording in load_rig(data_directory, "adi") if recording.channel == axis]
        yield f"adi healthy, axis {axis}", _format_false_positives(rig)
    for learning_captures in (10, 100):
        alarm_count, detected_count, fault_count = evaluate_speed_steps(rigs["uestc"], learning_captures)
        yield (
            f"uestc through four speeds, learning from {learning_captures}",
            f"{alarm_count} healthy captures in alarm; {detected_count} of {fault_count} faults detected",
        )
    outcomes = count_fault_outcomes(rigs["gearbox"])
    yield "gearbox, no speed", f"{outcomes.total() - outcomes['missed']} of {outcomes.total()} broken teeth flagged"
    result = evaluate_run_to_failure(run := load_recordings(data_directory / "ims/manifest.csv"))
    yield (
        "ims",
        f"alarm at {result.alarm}, outer_race at {result.outer_race}, critical at {result.critical} of {len(run)}; "
        f"RMS rule at {result.rms_rule}",
    )
    for name, wear_onset in FEMTO_WEAR_ONSETS.items():
        result = evaluate_run_to_failure(run := load_recordings(data_directory / f"femto/{name}.csv"))
        yield (
            f"femto {name}, wear from {wear_onset}",
            f"alarm at {result.alarm}, critical at {result.critical} of {len(run)}; RMS rule at {result.rms_rule}",
        )


def generate_robustness_rows(data_directory: Path) -> Iterator[Row]:
    def crop_faults(seconds: float) -> Callable[[Recording], Recording]:
        return lambda recording: recording if recording.is_healthy else recording.crop_signal(0, seconds)

    transforms: dict[str, Callable[[Recording], Recording]] = {
        "as published": lambda recording: recording,
        "gain × 1,000, no unit": lambda recording: replace(recording, samples=recording.samples * 1000, unit=None),
        "speed 6% high": lambda recording: replace(recording, rpm=recording.rpm * 1.06),
        "speed 6% low": lambda recording: replace(recording, rpm=recording.rpm * 0.94),
        "rate 6% high": lambda recording: replace(recording, rate=recording.rate * 1.06),
        "resampled to 3 kHz": lambda recording: recording.resample_to(3000),
        "resampled to 100 kHz": lambda recording: recording.crop_signal(0, 4).resample_to(100_000),
        **{f"faults cropped to {seconds} s": crop_faults(seconds) for seconds in (1, 0.3, 0.1)},
    }
    published_rigs = [load_rig(data_directory, name) for name in ("cwru", "hit")]
    for name, transform in transforms.items():
        rigs = [list(map(transform, rig)) for rig in published_rigs]
        without_baseline = sum((count_fault_outcomes(rig, use_baseline=False) for rig in rigs), Counter())
        yield (
            name,
            *(format_outcomes(count_fault_outcomes(rig)) for rig in rigs),
            format_outcomes(without_baseline),
            sum(counts.with_baseline + counts.without_baseline for counts in map(count_false_positives, rigs)),
        )
    for seconds in (1, 0.25, 0.1):
        cells = (format_outcomes(count_streamed_outcomes(rig, seconds)) for rig in published_rigs)
        yield f"streamed in captures of {seconds} s", *cells, "", ""

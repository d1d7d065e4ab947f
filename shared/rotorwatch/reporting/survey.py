"""Diagnosis of recording files. Each channel is compared with the matching channel of the healthy files, if any."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from rotorwatch.arrays import Array
from rotorwatch.config.speed import Speed, apply_speed
from rotorwatch.detection.operating_states import Baseline
from rotorwatch.diagnosis.recordings import evaluate_recording, learn_baseline
from rotorwatch.errors import BadInput
from rotorwatch.io.channels import Channel, split_into_captures
from rotorwatch.io.reader import read_channels, select_channel
from rotorwatch.io.tachometer import attach_tachometer
from rotorwatch.records import INCONCLUSIVE, Capture, SensorSetup, Verdict
from rotorwatch.units import get_g_per_unit

STOPPED = "stopped"  # the condition that is shown for a stop
_OVERVIEW_INTERVAL_COUNT = 1000
_DETAIL_SECONDS = 0.25
_MIN_EQUAL_RATE_RATIO = 0.99  # a healthy file's sample rate counts as equal down to this ratio
_RECORD_NUMBER_PATTERN = re.compile(r"\d\d+")


@dataclass
class ChannelResult:
    """The verdict for one channel, or the error that prevented the channel or its file from being evaluated."""

    path: Path
    channel_name: str = ""
    verdict: Verdict | None = None
    error: str | None = None
    notes: list[str] = field(default_factory=list)
    sample_rate_hz: float = 0.0
    unit: str | None = None  # of the verdict's RMS and of the waveforms
    duration_seconds: float = 0.0
    rpm: float | None = None  # as stated, or the tachometer's mean
    rpm_range: tuple[float, float] | None = None
    has_baseline: bool = False
    fault_interval: tuple[float, float] | None = None  # in seconds from the start of the recording
    # Waveforms for plotting. Each array has a row of times and a row of values.
    overview_segments: list[Array] = field(default_factory=list)  # the whole recording, decimated; one per capture
    detail_waveform: Array | None = None  # a short excerpt at full resolution

    @property
    def condition(self) -> str:
        assert self.verdict
        return STOPPED if self.verdict.phase == "stopped" else self.verdict.condition

    @property
    def status(self) -> str:
        """The severity that is shown. A channel in which nothing was checked is not `ok`."""
        assert self.verdict
        return "unchecked" if self.verdict.condition == INCONCLUSIVE else self.verdict.severity

    def format_estimated_speed(self) -> str | None:
        if not (self.verdict and self.verdict.estimated_rpm):
            return None
        uncertainty = self.verdict.rpm_uncertainty
        spread = f" ± {float(f'{uncertainty:.2g}'):,g}" if uncertainty else ""
        return f"{self.verdict.estimated_rpm:,.0f}{spread} rpm"


@dataclass
class Survey:
    """The user's options and healthy reference files, and a cache of the baselines learned from them."""

    setup: SensorSetup
    channel_selector: str | None = None
    sample_rate_hz: float | None = None
    unit: str | None = None
    sensitivity: str | None = None
    speed: Speed | None = None  # takes precedence over the speed in a file, and that over the one in `setup`
    tachometer_selector: str | None = None  # takes precedence over `speed`
    pulses_per_revolution: float | None = None
    healthy_files: dict[Path, list[Channel]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    _baselines: dict[object, Baseline] = field(default_factory=dict)

    def add_healthy_file(self, path: Path, sample_rate_hz: float | None) -> None:
        """Read a healthy file. One with no usable tachometer is assumed to have the speed of the evaluated file."""
        channels = read_channels(path, None, sample_rate_hz, self.unit, self.sensitivity)
        try:
            channels = self._attach_tachometer(channels)
        except BadInput as error:
            self.notes.append(f"{path} is learned without a tachometer: {error}")
        self.healthy_files[path] = channels

    def evaluate_file(
        self, path: Path, keep_plot_data: bool, report_progress: Callable[[float], None]
    ) -> list[ChannelResult]:
        """Evaluate each selected channel. Bad input in the file or in a channel is returned as a result's `error`.

        `report_progress` receives the completed fraction of the file.
        """
        try:
            all_channels, selected_channels = self._read_file(path)
        except BadInput as error:
            return [ChannelResult(path, error=str(error))]
        channels = _filter_acceleration(selected_channels) or selected_channels[:1]
        skipped = [f"{channel.name} ({channel.quantity})" for channel in selected_channels if channel not in channels]

        def report_channel_progress(index: int, fraction: float) -> None:
            report_progress((index + fraction) / len(channels))

        results = []
        for index, channel in enumerate(channels):
            result = ChannelResult(path, channel.name)
            try:
                references = self._find_references(channel, all_channels)
                if self.healthy_files and not references:
                    result.notes.append(
                        f"no healthy channel matches {channel.name}, so it is evaluated without a baseline"
                    )
                self._evaluate_channel(
                    channel, references, result, keep_plot_data, partial(report_channel_progress, index)
                )
            except BadInput as error:
                result.error = str(error)
            if skipped and result.error is None:
                result.notes.append(f"skipped channels that are not acceleration: {', '.join(skipped)}")
            results.append(result)
        # An error common to all channels is attributed to the file, so that it is reported once.
        is_file_error = len({result.error for result in results}) == 1
        for result in results:
            if result.error is not None:
                location = path if is_file_error else f"{path}, channel {result.channel_name}"
                result.error = f"{location}: {result.error}"
        return results

    def _read_file(self, path: Path) -> tuple[list[Channel], list[Channel]]:
        """All channels of the file, and those that `channel_selector` selects."""
        channels = read_channels(path, None, self.sample_rate_hz, self.unit, self.sensitivity)
        try:
            channels = self._attach_tachometer(channels)
            return channels, channels if self.channel_selector is None else [
                select_channel(channels, self.channel_selector)
            ]
        except BadInput as error:
            raise BadInput(f"{path}: {error}") from error

    def _attach_tachometer(self, channels: list[Channel]) -> list[Channel]:
        if self.speed and self.tachometer_selector is None:
            return channels
        return attach_tachometer(channels, self.tachometer_selector, self.pulses_per_revolution)

    def _get_speed(self, channel: Channel) -> Speed | None:
        return (channel.rpm if channel.speed_profile else self.speed or channel.rpm) or None

    def _find_references(self, channel: Channel, file_channels: list[Channel]) -> dict[Path, Channel]:
        is_selected = self.channel_selector is not None
        return {
            path: reference
            for path, healthy_channels in self.healthy_files.items()
            if (reference := _match_healthy_channel(channel, file_channels, healthy_channels, is_selected))
        }

    def _evaluate_channel(
        self,
        channel: Channel,
        references: dict[Path, Channel],
        result: ChannelResult,
        keep_plot_data: bool,
        report_progress: Callable[[float], None],
    ) -> None:
        result.sample_rate_hz = sample_rate_hz = channel.require_acceleration()
        result.unit = "g" if _is_calibrated(channel) else channel.unit
        result.duration_seconds = channel.count_and_rms[0] / sample_rate_hz
        result.notes += channel.collect_warnings()
        setup = apply_speed(self.setup, self._get_speed(channel))
        result.rpm, result.rpm_range = setup.rpm, setup.rpm_range
        baseline = None
        if references:
            # Upsampling a healthy file would leave its highest band empty, making any signal there an anomaly.
            lowest_rate_hz = min(_get_reference_rate(path, reference) for path, reference in references.items())
            if lowest_rate_hz < _MIN_EQUAL_RATE_RATIO * sample_rate_hz:
                sample_rate_hz = lowest_rate_hz
                result.notes.append(f"evaluated at {sample_rate_hz:,g} Hz, the sample rate of the healthy recording")
            baseline = self._get_baseline(channel, references, sample_rate_hz, setup)

        def iterate_captures() -> Iterator[Capture]:
            for capture in _split_channel(channel, sample_rate_hz, result.rpm):
                yield capture
                end_time = capture.origin.time + len(capture.samples) / sample_rate_hz
                report_progress(min(1, end_time / result.duration_seconds))
                if keep_plot_data:
                    _append_plot_data(capture, result)

        diagnosis = evaluate_recording(iterate_captures(), setup, baseline)
        result.verdict, result.fault_interval = diagnosis.verdict, diagnosis.fault_interval
        result.has_baseline = baseline is not None
        if result.condition == INCONCLUSIVE:
            result.verdict.evidence += f" {_describe_missing_options(setup)}"
        if not keep_plot_data:
            result.verdict.snapshot = None
        elif result.fault_interval and result.detail_waveform is not None:
            result.detail_waveform = _read_detail_waveform(channel, sample_rate_hz, result.fault_interval)

    def _get_baseline(
        self, channel: Channel, references: dict[Path, Channel], sample_rate_hz: float, setup: SensorSetup
    ) -> Baseline:
        key = (*references.values(), sample_rate_hz, setup, channel.unit)
        if key not in self._baselines:
            captures = self._iterate_reference_captures(channel, references, sample_rate_hz, setup)
            self._baselines[key] = learn_baseline(captures, setup)
        return self._baselines[key]

    def _iterate_reference_captures(
        self, channel: Channel, references: dict[Path, Channel], sample_rate_hz: float, setup: SensorSetup
    ) -> Iterator[Capture]:
        start_time = 0.0
        for path, reference in references.items():
            self.notes += [f"{path}: {note}" for note in reference.collect_warnings()]
            if reference.unit != channel.unit and not (_is_calibrated(reference) and _is_calibrated(channel)):
                if reference.unit and channel.unit and "FS" not in (reference.unit, channel.unit):
                    raise BadInput(f"the unit is {channel.unit}, but {path} is in {reference.unit}. Pass --sensitivity")
                self.notes.append(f"{path} is assumed to have the same scale as the file that it is compared with")
                reference = replace(reference, unit=channel.unit, sensitivity=channel.sensitivity)
            rpm = apply_speed(setup, self._get_speed(reference)).rpm
            try:
                yield from _split_channel(reference, sample_rate_hz, rpm, start_time)
            except BadInput as error:
                raise BadInput(f"healthy file {path}: {error}") from error
            start_time += len(reference.source) / _get_reference_rate(path, reference)


def _describe_missing_options(setup: SensorSetup) -> str:
    options = [] if setup.rpm else ["the exact --rpm" if setup.rpm_range else "--rpm"]
    options += [] if setup.bearings or setup.gears else ["--bearing"]
    return f"Pass --healthy with a healthy recording{', or ' if options else ''}{' and '.join(options)}."


def _get_reference_rate(path: Path, reference: Channel) -> float:
    try:
        return reference.require_acceleration()
    except BadInput as error:
        raise BadInput(f"healthy file {path}: {error}") from error


def _is_calibrated(channel: Channel) -> bool:
    return get_g_per_unit(channel.unit, channel.sensitivity) is not None


def _filter_acceleration(channels: Sequence[Channel]) -> list[Channel]:
    return [channel for channel in channels if not channel.quantity]


def _match_healthy_channel(
    channel: Channel, file_channels: Sequence[Channel], healthy_channels: Sequence[Channel], is_selected: bool
) -> Channel | None:
    """Match by name, then by name without the record number (X105_DE_time, X097_DE_time), then by position."""
    file_channels, healthy_channels = _filter_acceleration(file_channels), _filter_acceleration(healthy_channels)
    if channel not in file_channels:
        return None
    index = file_channels.index(channel)
    for ignore_record_number in (False, True):
        names = _normalize_names(file_channels, ignore_record_number)
        healthy_names = _normalize_names(healthy_channels, ignore_record_number)
        # Generated names do not identify a channel: "column 2" is the first after a time column, else the second.
        are_names_distinctive = len(set(names)) == len(names) and not names[0].startswith("column ")
        if are_names_distinctive and set(names) & set(healthy_names):
            return healthy_channels[healthy_names.index(names[index])] if names[index] in healthy_names else None
    if len(file_channels) == len(healthy_channels):
        return healthy_channels[index]
    return healthy_channels[0] if is_selected and len(healthy_channels) == 1 else None


def _normalize_names(channels: Sequence[Channel], ignore_record_number: bool) -> list[str]:
    names = [channel.name.casefold() for channel in channels]
    return [_RECORD_NUMBER_PATTERN.sub("", name) for name in names] if ignore_record_number else names


def _split_channel(
    channel: Channel, sample_rate_hz: float, rpm: float | None, start_time: float = 0.0
) -> Iterator[Capture]:
    return split_into_captures(replace(channel, rpm=rpm), "file", "channel", start_time, rate=sample_rate_hz)


def _append_plot_data(capture: Capture, result: ChannelResult) -> None:
    """Add the capture's min-max decimation to the overview, and take the detail waveform from the first capture."""
    samples, start_time = capture.samples, capture.origin.time
    interval_length = max(1, int(result.duration_seconds * capture.rate / _OVERVIEW_INTERVAL_COUNT))
    starts = np.arange(0, len(samples), interval_length)
    extremes = np.column_stack([np.maximum.reduceat(samples, starts), np.minimum.reduceat(samples, starts)])
    result.overview_segments.append(np.array([start_time + np.repeat(starts, 2) / capture.rate, extremes.ravel()]))
    if result.detail_waveform is None and result.duration_seconds > 2 * _DETAIL_SECONDS:
        result.detail_waveform = _extract_detail_waveform(capture, start_time, np.inf)


def _read_detail_waveform(channel: Channel, sample_rate_hz: float, interval: tuple[float, float]) -> Array:
    """An excerpt of `interval`, from the first capture that overlaps it by more than a rounding error."""
    capture = next(
        capture
        for capture in _split_channel(channel, sample_rate_hz, None)
        if capture.origin.time + (len(capture.samples) - 1) / capture.rate > interval[0]
    )
    return _extract_detail_waveform(capture, *interval)


def _extract_detail_waveform(capture: Capture, start_time: float, end_time: float) -> Array:
    """The middle of the capture's samples from `start_time` to `end_time`."""
    times = capture.origin.time + np.arange(len(capture.samples)) / capture.rate
    middle_time = (max(start_time, times[0]) + min(end_time, times[-1])) / 2
    in_excerpt = np.abs(times - middle_time) <= _DETAIL_SECONDS / 2
    return np.array([times[in_excerpt], capture.samples[in_excerpt]])

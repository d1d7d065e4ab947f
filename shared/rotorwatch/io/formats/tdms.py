"""National Instruments TDMS, through npTDMS, which applies the file's scaling. Samples are read lazily."""

import logging
import weakref
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from nptdms import TdmsFile
from nptdms.log import log_manager

from rotorwatch.arrays import Array
from rotorwatch.errors import BadInput
from rotorwatch.io.channels import Channel
from rotorwatch.io.metadata import SECONDS_PER_UNIT, convert_step_to_rate, parse_metadata, parse_unit_label
from rotorwatch.io.tabular.columns import Column, build_channels, make_time_column

log_manager.set_level(logging.ERROR)  # the relevant warnings are reported in Channel.notes


class _TdmsSource:
    """Keeps a reference to the file, which stays open until its last channel is garbage-collected."""

    def __init__(self, file: Any, channel: Any) -> None:
        self._file, self._channel = file, channel

    def __len__(self) -> int:
        return len(self._channel)

    def __getitem__(self, span: slice) -> Array:
        try:
            return np.asarray(self._channel[span])
        except (ValueError, OSError) as error:
            raise BadInput(f"the file is corrupt after sample {span.start or 0:,} ({error})") from error


def read_tdms(path: Path) -> list[Channel]:
    handle = path.open("rb")
    file = TdmsFile.open(handle)
    weakref.finalize(file, handle.close)
    is_truncated = file.file_status.incomplete_final_segment
    notes = ["the file is truncated: its last segment is incomplete"] if is_truncated else []
    grouped_channels, spectrum_names = [], []
    for group in file.groups():
        columns = []
        for channel in group.channels():
            x_unit = parse_unit_label(str(channel.properties.get("wf_xunit_string", ""))) or "s"
            if x_unit not in SECONDS_PER_UNIT or "freq" in str(channel.properties.get("wf_xname", "")).lower():
                spectrum_names.append(channel.name)
            elif len(channel) > 1 and channel.dtype.kind == "M":
                columns.append(make_time_column(channel.name, channel[:]))
            elif len(channel) > 1 and channel.dtype.kind in "iuf":
                columns.append(_build_column(file, channel, SECONDS_PER_UNIT[x_unit]))
        metadata = parse_metadata((file.properties | group.properties).items())
        grouped_channels += [(group.name, channel) for channel in build_channels(columns, metadata, notes)]
    if spectrum_names and not grouped_channels:
        raise BadInput(
            f"the x axis of {spectrum_names[0]!r} is not time, so it is a spectrum. Export the time waveform"
        )
    if len({channel.name for _, channel in grouped_channels}) == len(grouped_channels):
        return [replace(channel, heading=f"{group}/{channel.heading}") for group, channel in grouped_channels]
    return [replace(channel, name=f"{group}/{channel.name}") for group, channel in grouped_channels]


def _build_column(file: Any, channel: Any, seconds_per_unit: float) -> Column:
    properties = dict(channel.properties)
    step_seconds = properties.pop("wf_increment", 0) * seconds_per_unit
    unit = parse_unit_label(str(properties.pop("unit_string", "")))
    metadata = parse_metadata(properties.items())
    # A step of 1 is LabVIEW's default for a waveform without timing.
    rates = (convert_step_to_rate(step_seconds),) if 0 < step_seconds != 1 else metadata.rates
    unit = unit or metadata.unit or parse_unit_label(str(properties.get("NI_UnitDescription", "")))
    return Column(channel.name, _TdmsSource(file, channel), unit, rates=rates)

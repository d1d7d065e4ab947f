"""Universal File Format, datasets 58 and 58b, through pyuff."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyuff

from rotorwatch.errors import BadInput
from rotorwatch.io.channels import Channel
from rotorwatch.io.limits import check_size
from rotorwatch.io.metadata import SECONDS_PER_UNIT, Metadata, convert_step_to_rate, parse_unit_label
from rotorwatch.io.tabular.columns import Column, build_channels

# Codes defined by dataset 58.
_WAVEFORM_FUNCTION_TYPES = (0, 1)  # general, time response
_TIME_AXIS_DATA_TYPES = (0, 1, 17)  # unknown, general, time
_EVEN_SPACING = 1
_QUANTITY_BY_DATA_TYPE = {
    2: "stress", 3: "strain", 5: "temperature", 8: "displacement", 9: "force", 11: "velocity", 13: "force",
    15: "pressure", 19: "speed", 21: "pressure",
}  # fmt: skip
_FIELD_CHARS_BY_ORDINATE_TYPE = {2: 13, 4: 20}  # real values in single and double precision
_ASCII_HEADER = re.compile(rb".*\n    58\s*?\n(.*\n){11}")


def read_uff(path: Path) -> list[Channel]:
    check_size(path.stat().st_size)
    file = pyuff.UFF(str(path))
    content = path.read_bytes()
    offsets = [match.start() for match in re.finditer(rb"    -1 *\r?\n    58[b\s]", content)]
    set_indices = [index for index, set_type in enumerate(file.get_dataset_types()) if set_type == 58]
    unreadable_count = len(offsets) - len(set_indices)
    datasets = [
        (not unreadable_count and _read_ascii_dataset(file, index, content, offsets[position]))
        or file.read_datasets(index)
        for position, index in enumerate(set_indices)
    ]
    if not datasets:
        raise BadInput("the file has no complete dataset 58, the UFF waveform type. Check whether it is truncated")
    notes = []
    if unreadable_count > 0:
        notes.append(f"the file is corrupt or truncated: {unreadable_count} of its datasets cannot be read")
    channels = [
        channel for dataset in datasets if _is_waveform(dataset) for channel in _convert_dataset(dataset, notes)
    ]
    if not channels:
        raise BadInput(f"{datasets[0]['id1']!r} is a spectrum or another derived function. Export the time waveform")
    name_counts = Counter(channel.name for channel in channels)
    return [
        replace(channel, name=f"{channel.name} ({position})") if name_counts[channel.name] > 1 else channel
        for position, channel in enumerate(channels, 1)
    ]


def _read_ascii_dataset(file: Any, set_index: int, content: bytes, offset: int) -> dict[str, Any] | None:
    """Read evenly spaced ASCII values, or return None. pyuff converts them slowly, and fails on padded lines."""
    if not (header := _ASCII_HEADER.match(content, offset)):
        return None
    dataset: dict[str, Any] = file.read_datasets(set_index, header_only=True)
    field_chars = _FIELD_CHARS_BY_ORDINATE_TYPE.get(dataset["ord_data_type"])
    if field_chars is None or dataset["abscissa_spacing"] != _EVEN_SPACING:
        return None
    lines = content[header.end() : content.find(b"\n    -1", header.end())].splitlines()
    fields = b"".join(map(bytes.rstrip, lines))
    if len(fields) != field_chars * dataset["num_pts"]:
        return None
    return dataset | {"data": np.frombuffer(fields, f"S{field_chars}").astype(np.float64)}


def _is_waveform(dataset: dict[str, Any]) -> bool:
    return (
        dataset["func_type"] in _WAVEFORM_FUNCTION_TYPES
        and dataset["abscissa_spec_data_type"] in _TIME_AXIS_DATA_TYPES
        and (parse_unit_label(dataset["abscissa_axis_units_lab"]) or "s") in SECONDS_PER_UNIT
        and not np.iscomplexobj(dataset["data"])
    )


def _convert_dataset(dataset: dict[str, Any], notes: list[str]) -> list[Channel]:
    labels = (dataset["id1"], dataset["rsp_ent_name"], dataset["ordinate_axis_lab"], f"node {dataset['rsp_node']}")
    name = next(label for label in labels if label.strip().upper() not in ("", "NONE"))
    x_unit = parse_unit_label(dataset["abscissa_axis_units_lab"]) or "s"
    is_even = dataset["abscissa_spacing"] == _EVEN_SPACING
    step_seconds = dataset["abscissa_inc"] * SECONDS_PER_UNIT[x_unit]
    values = np.asarray(dataset["data"])[: dataset["num_pts"]]
    waveform = Column(
        name,
        values,
        # pyuff decodes the header as UTF-8, which loses a ² encoded in Latin-1.
        parse_unit_label(dataset["ordinate_axis_units_lab"].replace("/s\N{REPLACEMENT CHARACTER}", "/s²")),
        is_named=False,
        rates=(convert_step_to_rate(step_seconds),) if is_even and step_seconds > 0 else (),
        quantity=_QUANTITY_BY_DATA_TYPE.get(dataset["ordinate_spec_data_type"]),
    )
    time_columns = [] if is_even else [Column("time", np.asarray(dataset["x"])[: len(values)], x_unit, is_time=True)]
    if len(values) < dataset["num_pts"]:
        notes = [*notes, f"channel {name} is truncated: it has {len(values):,} of {dataset['num_pts']:,} samples"]
    return build_channels([*time_columns, waveform], Metadata(), notes)

"""Parquet, through Arrow. Schema and field metadata may declare the sample rate and the unit."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rotorwatch.errors import BadInput
from rotorwatch.io.channels import Channel
from rotorwatch.io.limits import check_size
from rotorwatch.io.metadata import parse_metadata
from rotorwatch.io.tabular.cells import (
    TIMESTAMP,
    classify_cell,
    compute_elapsed_seconds,
    convert_to_floats,
    parse_timestamps,
)
from rotorwatch.io.tabular.columns import ID_HEAD_CELLS, ID_TAIL_CELLS, Column, build_channels, parse_text_column

_FLOAT64_BYTES = 8
_TIMESTAMP_STRING_BYTES = 32


def read_parquet(path: Path) -> list[Channel]:
    with pq.ParquetFile(path) as file:
        row_groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
        chunks = [group.column(index) for group in row_groups for index in range(group.num_columns)]
        # The uncompressed size is still run-length encoded, so the value count is checked too.
        check_size(sum(max(_FLOAT64_BYTES * chunk.num_values, chunk.total_uncompressed_size) for chunk in chunks))
        schema = file.schema_arrow
    string_fields = [
        field.name for field in schema if pa.types.is_string(field.type) or pa.types.is_large_string(field.type)
    ]
    metadata = parse_metadata(_decode_key_values(schema.metadata))
    # pandas stores an index after the columns, and a RangeIndex only as metadata.
    index_columns = (schema.pandas_metadata or {}).get("index_columns", [])
    range_indexes = [index for index in index_columns if isinstance(index, dict) and index["name"]]
    with pq.ParquetFile(path, read_dictionary=string_fields) as file:
        row_count = file.metadata.num_rows
        columns = [
            Column(str(index["name"]), index["start"] + index["step"] * np.arange(row_count)) for index in range_indexes
        ]
        for field in sorted(schema, key=lambda field: field.name not in index_columns):
            if pa.types.is_nested(field.type):
                raise BadInput(f"column {field.name!r} contains lists or structs. Save one row per sample")
            if pa.types.is_binary(field.type) or pa.types.is_large_binary(field.type) or not row_count:
                continue
            values = file.read([field.name], use_threads=False)[0]
            if not pa.types.is_dictionary(values.type):
                columns += _convert_field(field, values)
            elif classify_cell(str(values[0].as_py())) == TIMESTAMP:
                check_size(len(values) * _TIMESTAMP_STRING_BYTES)
                columns.append(Column(field.name, parse_timestamps([values.cast(pa.string())]), "s", is_time=True))
            else:
                cells = values[:ID_HEAD_CELLS].to_pylist() + values[-ID_TAIL_CELLS:].to_pylist()
                metadata = parse_text_column(field.name, [str(cell or "") for cell in cells]).fill_from(metadata)
    return build_channels(columns, metadata)


def _convert_field(field: Any, values: Any) -> list[Column]:
    if pa.types.is_timestamp(field.type) or pa.types.is_duration(field.type) or pa.types.is_time(field.type):
        return [Column(field.name, compute_elapsed_seconds(values), "s", is_time=True)]
    if pa.types.is_integer(field.type) or pa.types.is_floating(field.type) or pa.types.is_decimal(field.type):
        metadata = parse_metadata(_decode_key_values(field.metadata))
        return [Column(field.name, convert_to_floats(values), metadata.unit, rates=metadata.rates)]
    return []


def _decode_key_values(raw_metadata: dict[bytes, bytes] | None) -> Iterator[tuple[str, Any]]:
    for key, value in (raw_metadata or {}).items():
        if key == b"PANDAS_ATTRS":
            yield from json.loads(value).items()
        else:
            yield key.decode(errors="replace"), value.decode(errors="replace")

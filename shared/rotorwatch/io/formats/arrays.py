"""NumPy files, and the conversion of named arrays from any format: waveforms with scalar metadata."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path

import numpy as np
from numpy.lib.format import read_array

from rotorwatch.arrays import Array
from rotorwatch.errors import BadInput
from rotorwatch.io.channels import Channel
from rotorwatch.io.limits import MAX_CHANNELS, check_size
from rotorwatch.io.metadata import Metadata, parse_metadata
from rotorwatch.io.tabular.columns import Column, build_channels, make_time_column

type _ScalarsByScope = dict[str, list[tuple[str, str | float]]]  # a scope is the dotted path of a struct

_MIN_WAVEFORM_SAMPLES = 8  # shorter arrays are settings, such as a range or a sensitivity per axis
_MAX_EAGER_LOAD_BYTES = 2**24  # a larger .npy file is memory-mapped


@dataclass(frozen=True)
class _NpySource:
    """One column of a large `.npy`. It is remapped for each slice, because mapped pages count as resident memory."""

    path: Path
    column_index: int
    sample_count: int

    def __len__(self) -> int:
        return self.sample_count

    def __getitem__(self, span: slice) -> Array:
        return np.array(_orient_matrix("", np.load(self.path, mmap_mode="r"))[span, self.column_index])


def read_npy(path: Path) -> list[Channel]:
    is_large = path.stat().st_size > _MAX_EAGER_LOAD_BYTES
    array = _load_without_pickle(partial(np.load, path, mmap_mode="r" if is_large else None))
    if array.dtype.names:
        return convert_variables([("", array)])
    matrix = _orient_matrix("the array", array)
    columns = [
        Column(str(index + 1), _NpySource(path, index, len(matrix)) if is_large else matrix[:, index], is_named=False)
        for index in range(matrix.shape[1])
    ]
    channels = build_channels(columns, Metadata())
    return [replace(channel, name=str(position), heading="") for position, channel in enumerate(channels, 1)]


def read_npz(path: Path) -> list[Channel]:
    with zipfile.ZipFile(path) as archive:
        check_size(sum(member.file_size for member in archive.infolist()))
        variables, errors = [], []
        for name in archive.namelist():
            with archive.open(name) as member:
                try:
                    variables.append((name.removesuffix(".npy"), _load_without_pickle(partial(read_array, member))))
                except BadInput as error:
                    errors.append(f"{name}: {error}")
    return convert_variables(variables, errors)


def _load_without_pickle(load_array: Callable[[], Array]) -> Array:
    try:
        return load_array()
    except ValueError as error:
        if "object" in str(error).lower():
            raise BadInput("pickled Python objects are never loaded. Save numeric arrays") from error
        raise


def convert_variables(variables: Iterable[tuple[str, Array]], load_errors: Iterable[str] = ()) -> list[Channel]:
    """Convert arrays named by dotted paths, such as `bearing.gs`. A scalar applies to its struct and nested ones."""
    scalars: _ScalarsByScope = defaultdict(list)
    columns_by_scope: dict[str, list[Column]] = defaultdict(list)
    errors = list(load_errors)
    for name, array in _expand_structured_arrays(variables):
        scope, _, key = name.rpartition(".")
        if array.dtype.kind in "US" and array.size <= MAX_CHANNELS:
            strings = np.strings.decode(array, "utf-8", "replace") if array.dtype.kind == "S" else array
            scalars[scope] += [(key, str(string)) for string in strings.flat]
        elif array.size == 1 and array.dtype.kind in "iuf":
            scalars[scope].append((key, float(array.item())))
        elif array.size >= _MIN_WAVEFORM_SAMPLES and array.dtype.kind in "Mm":
            columns_by_scope[scope].append(make_time_column(name, array.ravel()))
        elif array.size >= _MIN_WAVEFORM_SAMPLES and array.dtype.kind in "iufc":
            try:
                matrix = _orient_matrix(name, array)
            except BadInput as error:
                errors.append(str(error))
                continue
            if matrix.shape[1] == 1:
                columns_by_scope[scope].append(Column(name, matrix[:, 0]))
            else:
                columns_by_scope[scope] += [
                    Column(f"{name}:{position}", values, is_named=False) for position, values in enumerate(matrix.T, 1)
                ]
    if scalars:
        columns_by_scope = {
            scope: _apply_variable_metadata(columns, scope, scalars) for scope, columns in columns_by_scope.items()
        }
    notes = [f"skipped: {message}" for message in errors]
    channels = []
    for scope, columns in columns_by_scope.items():
        # Simulink stores the time vector in the parent struct of its signals.
        parent_columns = columns_by_scope.get(scope.rpartition(".")[0], []) if scope else []
        time_columns = [column for column in parent_columns if column.heading.rpartition(".")[2] in ("t", "time")]
        metadata = _resolve_scope_metadata(scope, scalars, columns_by_scope)
        channels += build_channels([*time_columns, *columns], metadata, notes)
    if errors and not channels:
        raise BadInput(errors[0])
    return channels


def _expand_structured_arrays(variables: Iterable[tuple[str, Array]]) -> Iterator[tuple[str, Array]]:
    for name, array in variables:
        if array.dtype.names:
            yield from ((f"{name}.{field}".lstrip("."), array[field]) for field in array.dtype.names)
        else:
            yield name, array


def _apply_variable_metadata(columns: list[Column], scope: str, scalars: _ScalarsByScope) -> list[Column]:
    """Apply attributes of `x`, and scalars such as `x_unit` or `fs_x`, to `x` only. Removes them from `scalars`."""
    variable_names = [column.heading.rpartition(":")[0] or column.heading for column in columns]
    metadata_by_name = {}
    for name in set(variable_names):
        basename = re.escape(name.rpartition(".")[2])
        affix = re.compile(f"^{basename}_|_{basename}$")
        siblings = [(affix.sub("", key), value) for key, value in scalars[scope] if affix.search(key)]
        scalars[scope] = [(key, value) for key, value in scalars[scope] if not affix.search(key)]
        metadata_by_name[name] = parse_metadata([*scalars.pop(name, ()), *siblings])
    return [
        replace(column, unit=column.unit or metadata.unit or metadata.x_unit, rates=metadata.rates)
        for column, metadata in zip(columns, (metadata_by_name[name] for name in variable_names), strict=True)
    ]


def _resolve_scope_metadata(scope: str, scalars: _ScalarsByScope, waveform_scopes: Iterable[str]) -> Metadata:
    """Merge metadata by precedence: the struct itself, its ancestors, then structs that contain no waveform."""
    path = scope.split(".") if scope else []
    by_precedence = [parse_metadata(scalars.get(".".join(path[:depth]), ())) for depth in range(len(path), -1, -1)]
    settings_scopes = [
        candidate
        for candidate in scalars
        if not any(f"{waveform_scope}.".startswith(f"{candidate}.") for waveform_scope in waveform_scopes)
        and _is_visible_from(candidate, scope, waveform_scopes)
    ]
    by_precedence.append(parse_metadata(pair for settings in settings_scopes for pair in scalars[settings]))
    return reduce(Metadata.fill_from, by_precedence)


def _is_visible_from(settings_scope: str, scope: str, waveform_scopes: Iterable[str]) -> bool:
    """Settings nested in a waveform's struct apply to that struct only."""
    owners = [owner for owner in waveform_scopes if owner and settings_scope.startswith(f"{owner}.")]
    return not owners or scope in owners


def _orient_matrix(name: str, array: Array) -> Array:
    """Return `array` with shape (samples, channels). Its longer axis is time."""
    if array.dtype.kind not in "iuf":
        description = "complex, like a spectrum" if array.dtype.kind == "c" else "not numeric"
        raise BadInput(f"the values of {name} are {description}. Save a real-valued time waveform")
    matrix = array.squeeze()
    if matrix.ndim > 2 or (matrix.ndim == 2 and min(matrix.shape) > MAX_CHANNELS):
        raise BadInput(f"{name} has shape {array.shape}. Save a matrix of samples by at most {MAX_CHANNELS:,} channels")
    if matrix.ndim < 2:
        return matrix.reshape(-1, 1)
    return matrix if len(matrix) >= matrix.shape[1] else matrix.T

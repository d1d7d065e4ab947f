"""MATLAB files: versions 4 to 7 through SciPy, and 7.3, which is HDF5, through h5py."""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from rotorwatch.arrays import Array
from rotorwatch.errors import BadInput
from rotorwatch.io.channels import Channel
from rotorwatch.io.formats.arrays import convert_variables
from rotorwatch.io.limits import check_size

_HEADER_BYTES = 128
_MI_COMPRESSED = 15  # data element type
_NODE_OVERHEAD_BYTES = 1024  # charged per HDF5 node, so that cyclic links and references reach the size limit
_ONLY_OBJECTS_MESSAGE = (
    "the file contains only MATLAB objects, such as a table or a timetable. Save their columns as numeric arrays"
)


def read_mat(path: Path) -> list[Channel]:
    from scipy.io import loadmat

    check_size(_get_uncompressed_size(path))
    content = loadmat(path, appendmat=False)
    variables = [
        leaf for name, value in content.items() if not name.startswith("__") for leaf in _flatten_variable(name, value)
    ]
    channels = convert_variables(variables)
    if not channels and "__function_workspace__" in content:
        raise BadInput(_ONLY_OBJECTS_MESSAGE)
    return channels


def _get_uncompressed_size(path: Path) -> int:
    """Each compressed variable starts with a tag that gives its size, so only that tag is decompressed."""
    byte_count = path.stat().st_size
    with path.open("rb") as file:
        if not (header := file.read(_HEADER_BYTES)).startswith(b"MATLAB"):
            return byte_count
        tag = struct.Struct("<II" if header.endswith(b"IM") else ">II")
        while len(tag_bytes := file.read(tag.size)) == tag.size:
            element_type, element_bytes = tag.unpack(tag_bytes)
            end_offset = file.tell() + element_bytes
            if element_type == _MI_COMPRESSED:
                byte_count += tag.unpack(zlib.decompressobj().decompress(file.read(1024), tag.size))[1] - element_bytes
            file.seek(end_offset)
    return byte_count


def _flatten_variable(name: str, value: Any) -> Iterator[tuple[str, Array]]:
    """Yield the arrays inside structs and cell arrays, with MATLAB paths such as `runs{2}.x`."""
    if not isinstance(value, np.ndarray) or type(value).__name__ in ("MatlabOpaque", "MatlabFunction"):
        return
    if not value.dtype.names and value.dtype.kind != "O":
        yield name, value
        return
    for position, element in enumerate(value.flat, 1):
        element_name = name if value.size == 1 else f"{name}{{{position}}}"
        if value.dtype.names:
            for field in value.dtype.names:
                yield from _flatten_variable(f"{element_name}.{field}", element[field])
        else:
            yield from _flatten_variable(element_name, element)


def read_hdf5(path: Path) -> list[Channel]:
    import h5py

    variables: list[tuple[str, Array]] = []
    byte_count = 0

    def visit_node(name: str, node: Any) -> None:
        nonlocal byte_count
        byte_count += _NODE_OVERHEAD_BYTES + getattr(node, "nbytes", 0)
        check_size(byte_count)
        matlab_class = node.attrs.get("MATLAB_class")
        if "MATLAB_object_decode" in node.attrs or "MATLAB_sparse" in node.attrs or "MATLAB_empty" in node.attrs:
            return
        prefix = f"{name}." if name else ""
        if isinstance(node, h5py.Group):
            variables.extend((prefix + key, np.asarray(value)) for key, value in node.attrs.items())
            for key in node:
                if not key.startswith("#") and isinstance(node.get(key, getlink=True), h5py.HardLink):
                    visit_node(prefix + key, node[key])
        elif h5py.check_dtype(ref=node.dtype):
            # A cell array, or one field of a struct array.
            parent, _, field = name.rpartition(".")
            for position, reference in enumerate(node[()].flat, 1):
                element_name = f"{name}{{{position}}}" if matlab_class == b"cell" else f"{parent}{{{position}}}.{field}"
                visit_node(name if node.size == 1 else element_name, node.file[reference])
        elif matlab_class == b"char":
            variables.append((name, np.array("".join(map(chr, node[()].flat)))))
        elif matlab_class != b"logical":
            values = np.asarray(node[()], bytes if h5py.check_string_dtype(node.dtype) else None).T
            variables.append((name, values * node.attrs["scale_factor"] if "scale_factor" in node.attrs else values))
            variables.extend((prefix + key, np.asarray(value)) for key, value in node.attrs.items())

    with h5py.File(path, "r") as file:
        visit_node("", file)
        channels = convert_variables(variables)
        if not channels and "#subsystem#" in file:
            raise BadInput(_ONLY_OBJECTS_MESSAGE)
    return channels

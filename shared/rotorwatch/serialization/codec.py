"""MessagePack for structs, with arrays as raw buffers. Messages and stored state share it."""

import struct
from functools import cache
from typing import Any

import msgspec
import numpy as np

from rotorwatch.arrays import Array
from rotorwatch.errors import BadInput

# An array is an extension value: its code indexes this list, and its data is rank, shape and little-endian buffer.
_DTYPES = [np.dtype(name) for name in ("<f4", "<i2", "<f2", "<f8", "u1", "<i4")]
_DTYPE_CODES = {dtype: code for code, dtype in enumerate(_DTYPES)}
_HEADERS_BY_RANK = [struct.Struct(f"<B{rank}I") for rank in range(6)]


def _pack_array(array: Array | np.generic) -> object:
    if isinstance(array, np.generic):
        return array.item()
    header = _HEADERS_BY_RANK[array.ndim].pack(array.ndim, *array.shape)
    return msgspec.msgpack.Ext(_DTYPE_CODES[array.dtype], b"".join((header, np.ascontiguousarray(array).data)))


def _unpack_array(code: int, data: memoryview) -> Array:
    header = _HEADERS_BY_RANK[data[0]]
    # The copy is aligned and writable, and holds no reference to the message.
    return np.ndarray(header.unpack_from(data)[1:], _DTYPES[code], data, header.size).copy()


@cache
def _get_decoder(value_type: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(value_type, ext_hook=_unpack_array, dec_hook=lambda _, value: value)


pack_value = msgspec.msgpack.Encoder(enc_hook=_pack_array).encode


def unpack_value[T](data: bytes | memoryview, value_type: type[T]) -> T:
    try:
        value: T = _get_decoder(value_type).decode(data)  # type: ignore[arg-type]
    except (msgspec.DecodeError, ValueError, TypeError, IndexError, struct.error, RecursionError) as error:
        raise BadInput(f"malformed data: {error}") from error
    return value

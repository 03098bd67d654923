"""The array types of the detectors, and the MessagePack encoding of state that holds them."""

from array import array
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

if TYPE_CHECKING:
    CompactFloats = array[float]
else:
    CompactFloats = array
"""A short list of single-precision numbers, at 4 bytes each in memory and on disk."""

_T = TypeVar("_T")


def pack(state: object) -> bytes:
    """Encode a struct. Each NumPy array in it becomes its type's name, its shape and its bytes."""
    return msgspec.msgpack.encode(state, enc_hook=_pack_array)


def unpack(packed: bytes, kind: type[_T]) -> _T:
    """Decode what `pack` wrote. Raises ValueError if it does not fit `kind`."""
    return msgspec.msgpack.decode(packed, type=kind, dec_hook=_unpack_array)


def _pack_array(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, array):
        return value.tobytes()
    return value.dtype.str, value.shape, value.tobytes()


def _unpack_array(kind: type, packed: Any) -> Any:
    if kind is array:
        return array("f", packed)
    dtype, shape, data = packed
    return np.frombuffer(data, dtype).reshape(shape).copy()

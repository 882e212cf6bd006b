"""Turns what a caller feeds into the dense array that the loader copies."""

from ctypes import addressof, c_char
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import Error

Array = NDArray[Any]


def _from_python(name: str, value: object, dtype: np.dtype[Any]) -> Array:
    """Python's numbers have no type of their own, so they take the input's, if it can hold them."""
    try:
        given = np.asarray(value)
    except ValueError as error:
        raise Error(f"the input '{name}' is not rectangular; pad its lists to one length") from error
    if given.dtype.kind not in "biuf":
        raise Error(f"the input '{name}' must be an array, or numbers that fit {dtype}, not {value!r:.60}")
    with np.errstate(all="ignore"):
        converted = given.astype(dtype, order="C")
    lost = np.isinf(converted) & np.isfinite(given) if dtype.kind == "f" else converted != given
    if lost.any():
        raise Error(f"the input '{name}' is {dtype}, which cannot hold {given[lost].flat[0]}")
    return converted


def dense_array(name: str, value: object, dtype: np.dtype[Any]) -> Array:
    """As in ONNX Runtime, an array of another type is refused: a conversion would hide a mistake in preprocessing."""
    if not hasattr(value, "__array__"):
        return _from_python(name, value, dtype)
    try:
        array = np.asarray(value)
    except (TypeError, RuntimeError) as error:  # such as PyTorch's tensors on a GPU
        raise Error(f"the input '{name}' does not convert to a NumPy array: {error}") from error
    if array.dtype.newbyteorder("=") != dtype:
        raise Error(f"the input '{name}' must be {dtype}, not {array.dtype}; convert it with .astype('{dtype}')")
    return np.asarray(array, dtype, order="C")


def address(array: Array) -> int:
    """The buffer protocol takes a third of the time of `array.ctypes`, but wants a byte that may be written."""
    try:
        return addressof(c_char.from_buffer(array))  # type: ignore[arg-type, unused-ignore]
    except (TypeError, ValueError):
        return array.ctypes.data

"""``inplace_predict`` for a plain NumPy or CuPy array. See plugin/python/array_prediction.h."""

import ctypes
import math
import struct
import sys
from collections.abc import Callable
from typing import Any

_REQUEST = struct.Struct("PqqqqqPqiiif")
_Result = ctypes.c_int64 * 2
_HOST = -1
_LEGACY_STREAM, _THREAD_STREAM = 1, 2  # CUDA's numbers for them.


def _locate(data: Any) -> tuple[int, int, int] | None:
    """The address, device and stream of an array that the plugin can read as it is."""
    kind = type(data)
    if kind is sys.modules["numpy"].ndarray:
        place = data.__array_interface__["data"][0], _HOST, 0
    elif kind is getattr(cupy := sys.modules.get("cupy"), "ndarray", None) and cupy is not None:
        memory, cuda = data.data, cupy.cuda
        device = memory.device_id
        if device != cuda.runtime.getDevice():
            return None
        place = memory.ptr, device, cuda.get_current_stream(device).ptr or _LEGACY_STREAM
    else:
        return None
    dtype = data.dtype
    plain = data.ndim == 2 and data.flags.c_contiguous and dtype.char in "fd" and dtype.isnative
    return place if plain and place[0] % data.itemsize == 0 else None


def predict_array(
    call: Callable[..., int],
    check: Callable[[int], None],
    booster: ctypes.c_void_p,
    data: Any,
    /,
    *,
    iteration_range: tuple[int, int] = (0, 0),
    predict_type: str = "value",
    missing: float = math.nan,
    validate_features: bool = True,  # The plugin always compares the number of columns.
    base_margin: Any = None,
    strict_shape: bool = False,
    **unknown: Any,
) -> Any:
    """None where XGBoost's own function must answer, or say what is wrong."""
    plain = type(strict_shape) is bool and isinstance(missing, (float, int))  # As JSON has them.
    if unknown or not plain or base_margin is not None or (place := _locate(data)) is None:
        return None
    (address, device, stream), (rows, columns) = place, data.shape
    # A result on the device is written in place. The plugin says if it needs another width.
    cuda: Any = None if device == _HOST else sys.modules["cupy"].cuda
    found, width = _Result(), 1
    while True:
        memory: Any = cuda and cuda.alloc(4 * rows * width)
        try:
            first_round, end_round = iteration_range
            # Unpacking a tuple among these would cost as much as the packing.
            request = _REQUEST.pack(
                address, rows, columns, data.itemsize, device, stream,
                0 if memory is None else memory.ptr, width, first_round, end_round,
                predict_type == "margin", missing,
            )  # fmt: skip
        except (struct.error, OverflowError, TypeError, ValueError):
            return None
        if status := call(booster, request, found):
            check(status)
        source, width = found[0], found[1]
        if width == 0:
            return None
        if source:
            break
    shape = (rows, width) if width > 1 or strict_shape else (rows,)
    if cuda is None:
        values = (ctypes.c_float * (rows * width)).from_address(source)
        return type(data)(shape, "float32", values).copy()
    try:
        return type(data)(shape, "float32", memory)  # While the kernel runs.
    finally:
        cuda.runtime.streamSynchronize(_THREAD_STREAM)

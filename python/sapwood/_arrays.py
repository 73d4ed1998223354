"""``inplace_predict`` for a plain NumPy or CuPy array. See plugin/array_prediction.h."""

import ctypes
import math
import struct
import sys
from collections.abc import Callable
from typing import Any

_REQUEST = struct.Struct("PqqqqqPqiiif")
_Result = ctypes.c_int64 * 2
_HOST = -1
_LEGACY_STREAM = 1  # CUDA's number for it.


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


def _shape(rows: int, width: int, strict: bool) -> tuple[int, ...]:
    return (rows, width) if width > 1 or strict else (rows,)


def predict_array(
    call: Callable[..., int],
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
    if unknown or base_margin is not None or (place := _locate(data)) is None:
        return None
    (address, device, stream), (rows, columns) = place, data.shape
    # A result on the device is written in place. The plugin says if it needs another width.
    out: Any = None if device == _HOST else type(data)(_shape(rows, 1, strict_shape), "float32")
    found, width = _Result(), 1
    while True:
        try:
            first_round, end_round = iteration_range
            # Unpacking a tuple among these would cost as much as the packing.
            request = _REQUEST.pack(
                address, rows, columns, data.itemsize, device, stream,
                0 if out is None else out.data.ptr, width, first_round, end_round,
                predict_type == "margin", missing,
            )  # fmt: skip
        except (struct.error, OverflowError, TypeError, ValueError):
            return None
        if not call(booster, request, found):
            return None
        if found[0]:
            break
        width = found[1]
        out = type(data)(_shape(rows, width, strict_shape), "float32")
    if out is not None:
        return out
    values = (ctypes.c_float * (rows * found[1])).from_address(found[0])
    return type(data)(_shape(rows, found[1], strict_shape), "float32", values).copy()

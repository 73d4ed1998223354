"""``inplace_predict`` for a plain NumPy or CuPy array. See plugin/array_prediction.h."""

import ctypes
import math
import struct
import sys
from collections.abc import Callable
from typing import Any

_REQUEST = struct.Struct("Pqqqqqiiif")
_Result = ctypes.c_int64 * 2
_HOST = -1
# CUDA's numbers.
_LEGACY_STREAM, _THREAD_STREAM, _DEVICE_TO_DEVICE = 1, 2, 3


def _locate(data: Any) -> tuple[int, int, int] | None:
    """The address, device and stream of an array that the plugin can read as it is."""
    kind, cupy = type(data), sys.modules.get("cupy")
    if kind is sys.modules["numpy"].ndarray:
        place = data.__array_interface__["data"][0], _HOST, 0
    elif kind is getattr(cupy, "ndarray", None) and cupy is not None:
        device = data.data.device_id
        if device != cupy.cuda.runtime.getDevice():
            return None
        place = data.data.ptr, device, cupy.cuda.get_current_stream(device).ptr or _LEGACY_STREAM
    else:
        return None
    plain = data.ndim == 2 and data.flags.c_contiguous and data.dtype.str in ("<f4", "<f8")
    return place if plain and place[0] % data.itemsize == 0 else None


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
    try:
        request = _REQUEST.pack(
            *(address, rows, columns, data.itemsize, device, stream, *iteration_range),
            *(predict_type == "margin", missing),
        )
    except (struct.error, OverflowError, TypeError):
        return None
    found = _Result()
    if not call(booster, request, found):
        return None
    source, width = found
    shape = (rows, width) if width > 1 or strict_shape else (rows,)
    if device == _HOST:
        values = (ctypes.c_float * (rows * width)).from_address(source)
        return sys.modules["numpy"].ndarray(shape, "float32", values).copy()
    cupy = sys.modules["cupy"]
    out = cupy.ndarray(shape, "float32")
    # On XGBoost's stream, for which the legacy one waits by itself.
    runtime = cupy.cuda.runtime
    runtime.memcpyAsync(out.data.ptr, source, out.nbytes, _DEVICE_TO_DEVICE, _THREAD_STREAM)
    if stream not in (_LEGACY_STREAM, _THREAD_STREAM):
        runtime.streamSynchronize(_THREAD_STREAM)
    return out

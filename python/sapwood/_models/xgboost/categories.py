"""The names of categories, as XGBoost saves and compares them."""

import itertools
from typing import Any

import numpy as np

# By XGBoost's number for the type. UBJSON stores these as signed.
_UNSIGNED_MASKS: dict[int | None, int] = {12: 0xFFFF, 14: 0xFFFFFFFF}


def _key(name: Any) -> Any:
    """XGBoost does not tell text from bytes."""
    return name.decode(errors="surrogateescape") if isinstance(name, bytes) else name


def category_names(column: dict[str, Any]) -> list[Any]:
    if "offsets" not in column:
        mask = _UNSIGNED_MASKS.get(column.get("type"), -1)
        return [int(value) & mask for value in column["values"]]
    text = np.asarray(column["values"], np.int8).tobytes()
    return [_key(text[begin:end]) for begin, end in itertools.pairwise(column["offsets"])]


def category_codes(names: list[Any], known: list[Any]) -> list[int]:
    codes = {name: code for code, name in enumerate(known)}
    return [codes.get(_key(name), -1) for name in names]

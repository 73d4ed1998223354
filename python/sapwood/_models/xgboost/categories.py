"""The names of categories, as XGBoost saves and compares them."""

import itertools
from typing import Any

# By XGBoost's number for the type. UBJSON stores these as signed.
_UNSIGNED_MASKS: dict[int | None, int] = {12: 0xFFFF, 14: 0xFFFFFFFF}


def _key(name: Any) -> Any:
    """XGBoost does not tell text from bytes."""
    return name.decode(errors="surrogateescape") if isinstance(name, bytes) else name


def category_names(column: dict[str, Any]) -> list[Any]:
    if "offsets" not in column:
        mask = _UNSIGNED_MASKS.get(column.get("type"), -1)
        return [int(value) & mask for value in column["values"]]
    text = column["values" if "values" in column else "utf8_bytes"].tobytes()  # Renamed in 3.5.
    return [_key(text[begin:end]) for begin, end in itertools.pairwise(column["offsets"])]


def _garbled(names: list[Any]) -> list[Any]:
    """What XGBoost before 3.4 keeps of pandas' names: their bytes, cut by counts of characters."""
    text = "".join(map(str, names)).encode(errors="replace")
    offsets = itertools.accumulate(map(len, names), initial=0)
    return [_key(text[begin:end]) for begin, end in itertools.pairwise(offsets)]


def category_codes(names: list[Any], known: list[Any]) -> list[int]:
    # A model does not show that its names are garbled, and they cannot be mended: the end is lost.
    if all(isinstance(name, str | bytes) for name in names) and _garbled(names) == known:
        names = known
    # Garbled names may repeat, and then XGBoost predicts with the first.
    codes = {name: code for code, name in reversed(list(enumerate(known)))}
    return [codes.get(_key(name), -1) for name in names]

"""Reads the UBJSON that XGBoost writes.

Typed arrays, which are nearly all of a model, become NumPy views. General decoders, and JSON, make
an object of each number, which can take longer than explaining a million rows.
"""

import struct
from typing import Any

import numpy as np

_FORMATS = {"i": ">b", "U": ">B", "I": ">h", "l": ">i", "L": ">q", "d": ">f", "D": ">d"}
_NUMBERS = {marker: struct.Struct(code) for marker, code in _FORMATS.items()}
_ELEMENTS = {marker: np.dtype(code) for marker, code in _FORMATS.items()}
_CONSTANTS = {"T": True, "F": False, "Z": None}


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._at = 0

    def _marker(self) -> str:
        self._at += 1
        return chr(self._data[self._at - 1])

    def _skip(self, marker: str) -> bool:
        found = self._data[self._at] == ord(marker)
        self._at += found
        return found

    def _text(self) -> str:
        size = self.value()
        self._at += size
        return self._data[self._at - size : self._at].decode()

    def _array(self) -> Any:
        element = _ELEMENTS[self._marker()] if self._skip("$") else None
        if not self._skip("#"):
            raise ValueError("The saved model has an array of unknown length.")
        count = self.value()
        if element is None:
            return [self.value() for _ in range(count)]
        values = np.frombuffer(self._data, element, count, self._at)
        self._at += values.nbytes
        return values

    def value(self) -> Any:
        marker = self._marker()
        if number := _NUMBERS.get(marker):
            self._at += number.size
            return number.unpack_from(self._data, self._at - number.size)[0]
        if marker == "[":
            return self._array()
        if marker == "S":
            return self._text()
        if marker == "{":
            members = {}
            while not self._skip("}"):
                key = self._text()
                members[key] = self.value()
            return members
        return _CONSTANTS[marker]


def loads(data: bytes) -> Any:
    return _Reader(data).value()

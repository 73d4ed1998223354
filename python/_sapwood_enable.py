"""Imports Sapwood just before xgboost. `sapwood.pth` runs this when SAPWOOD_ENABLE is 1."""

import sys


class _Finder:
    def __init__(self) -> None:
        self._fired = False

    def find_spec(self, name: str, *_: object) -> None:
        if name == "xgboost" and not self._fired:
            self._fired = True
            __import__("sapwood")


sys.meta_path.insert(0, _Finder())

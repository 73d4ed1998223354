"""Finds the library that the xgboost package uses, which has no public way to ask."""

import contextlib
import ctypes
import importlib.util
import runpy
import sys
from pathlib import Path
from types import ModuleType


class NoLibraryError(Exception):
    """The message has the cause and the fix."""


def library_of(core: ModuleType | None) -> ctypes.CDLL | None:
    return getattr(core, "_LIB", None)


def open_library() -> ctypes.CDLL:
    """The library that the package has loaded, or would load. This does not import the package."""
    if (library := library_of(sys.modules.get("xgboost.core"))) is not None:
        return library
    spec = importlib.util.find_spec("xgboost")
    if spec is None or spec.origin is None:
        raise NoLibraryError("xgboost is not installed. Run `pip install 'xgboost<3.6'`.")
    try:
        finder = runpy.run_path(str(Path(spec.origin).with_name("libpath.py")))
        paths = finder["find_lib_path"]()
        for path in paths[:-1]:
            with contextlib.suppress(OSError):
                return ctypes.CDLL(path)
        return ctypes.CDLL(paths[-1])
    except Exception as error:
        reason = str(error).partition("\n")[0]
        raise NoLibraryError(
            f"XGBoost's library did not load ({reason}). Reinstall xgboost."
        ) from None

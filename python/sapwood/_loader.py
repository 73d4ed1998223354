"""Loads an XGBoost library that can take the plugin, and the plugin beside it."""

import ctypes
import json
import mmap
import os
import sys
import threading
import warnings
from collections import Counter
from pathlib import Path

from sapwood import _xgboost

LIBRARIES = Path(__file__).parent / "lib"
_BUNDLED_HOST = LIBRARIES / "libxgboost.so.3"

_plugin: ctypes.CDLL | None = None
_problem = "Sapwood is off, because SAPWOOD_BACKEND is `off`."
_explained: Counter[tuple[str, str]] = Counter()
_explained_lock = threading.Lock()


class _UnusableError(Exception):
    """The plugin cannot be used. The message has the cause and the fix."""


def _has_nvidia_gpu() -> bool:
    """Look without starting the driver, which would make ``fork`` unsafe."""
    return any(Path("/dev").glob("nvidia[0-9]*")) or Path("/usr/lib/wsl/lib/libcuda.so").exists()


def _has_cuda_code(library: Path) -> bool:
    with library.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        return data.rfind(b".nv_fatbin") >= 0


def _load_host(package: Path) -> None:
    """Load the bundled host, unless that would take away XGBoost's own GPU support."""
    installed = _xgboost.own_library(package)
    if (
        installed is not None
        and _has_nvidia_gpu()
        and not _has_cuda_code(_BUNDLED_HOST)
        and _has_cuda_code(installed)
    ):
        raise _UnusableError(
            "Sapwood is off, because it was built with a CPU-only XGBoost, and using that here"
            " would turn off XGBoost's own CUDA code and CuPy input. Reinstall Sapwood on this"
            " machine, or install xgboost-cpu in place of xgboost if you want the CPU-only one."
        )
    ctypes.CDLL(str(_BUNDLED_HOST))


def _private_calls(plugin: ctypes.CDLL) -> ctypes.CDLL:
    plugin.SapwoodPrivateModule.restype = ctypes.c_void_p
    return ctypes.CDLL(None, handle=plugin.SapwoodPrivateModule())


def _attach() -> ctypes.CDLL:
    package = _xgboost.find_package()
    version = None if package is None else _xgboost.version_of(package)
    if package is None or version != _xgboost.VERSION:
        found = f"xgboost {version} is installed" if package else "xgboost is not installed"
        raise _UnusableError(
            f"Sapwood is off, because {found}. Run `pip install xgboost=={_xgboost.VERSION}`."
            " sapwood.TreeExplainer still works."
        )
    imported_first = _xgboost.has_loaded_library()
    if not imported_first:
        _load_host(package)
    os.environ["_SAPWOOD_QUIET"] = "1"
    try:
        plugin = ctypes.CDLL(str(LIBRARIES / "libsapwood.so"))
    finally:
        del os.environ["_SAPWOOD_QUIET"]
    for function in (plugin.SapwoodLoad, plugin.SapwoodStats, plugin.SapwoodInfo):
        function.restype = ctypes.c_char_p
    problem = plugin.SapwoodLoad()
    if problem is None:
        if not imported_first:
            _xgboost.redirect_library(_BUNDLED_HOST)
        _xgboost.connect(_private_calls(plugin))
        return plugin
    if imported_first:
        raise _UnusableError(
            "Sapwood is off, because xgboost was imported first and its library cannot take the"
            " plugin. Put `import sapwood` before `import xgboost`, or set SAPWOOD_ENABLE=1."
            " sapwood.TreeExplainer still works."
        )
    raise _UnusableError(problem.decode())


def load() -> None:
    """Attach the plugin, or warn once and leave XGBoost as it was."""
    global _plugin, _problem
    if os.environ.get("SAPWOOD_BACKEND") == "off":
        return
    try:
        _plugin = _attach()
    except _UnusableError as error:
        _problem = str(error)
    except OSError as error:
        _problem = f"Sapwood is off, because a library did not load ({error}). Reinstall Sapwood."
    if _plugin is not None:
        os.environ["SAPWOOD_ENABLE"] = "1"
    elif sys.argv[:2] not in (["-m", "info"], ["-m", "selftest"]):  # These print it instead.
        warnings.warn(_problem, RuntimeWarning, stacklevel=3)


def count(operation: str, place: str) -> None:
    """Count a call that does not pass through the plugin."""
    with _explained_lock:
        _explained[operation, place] += 1


def counts() -> dict[str, dict[str, int]]:
    found: dict[str, dict[str, int]] = {} if _plugin is None else json.loads(_plugin.SapwoodStats())
    with _explained_lock:
        for (operation, place), calls in _explained.items():
            places = found.setdefault(operation, {})
            places[place] = places.get(place, 0) + calls
    return found


def bytes_all_reduced() -> int:
    """By this process so far, for Sapwood's kernels."""
    total = ctypes.c_int64()
    if _plugin is not None:
        _private_calls(_plugin).SapwoodBytesSummed(ctypes.byref(total))
    return total.value


def is_attached() -> bool:
    return _plugin is not None


def describe() -> str:
    """The host, backends and devices, or why there are none."""
    return _problem + "\n" if _plugin is None else str(_plugin.SapwoodInfo().decode())

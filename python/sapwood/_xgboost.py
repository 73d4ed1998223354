"""All that Sapwood knows of the inside of XGBoost's Python package."""

import ctypes
import importlib.machinery
import importlib.util
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType

VERSION = "3.4.1"


def find_package() -> Path | None:
    """Find the package's folder without importing it."""
    spec = importlib.util.find_spec("xgboost")
    return None if spec is None or spec.origin is None else Path(spec.origin).parent


def version_of(package: Path) -> str:
    path = package / "VERSION"
    return path.read_text().strip() if path.exists() else "of an unknown version"


def own_library(package: Path) -> Path | None:
    """The library that the package would load by itself."""
    folders = (package / "lib", package.parent.parent / "lib", Path(sys.base_prefix) / "lib")
    return next((f / "libxgboost.so" for f in folders if (f / "libxgboost.so").is_file()), None)


def has_loaded_library() -> bool:
    return "xgboost.libpath" in sys.modules


class _PatchingLoader(importlib.machinery.SourceFileLoader):
    def __init__(self, name: str, path: str, patch: Callable[[ModuleType], None]) -> None:
        super().__init__(name, path)
        self._patch = patch

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        self._patch(module)


class _PatchingFinder:
    def __init__(self, name: str, patch: Callable[[ModuleType], None]) -> None:
        self._name = name
        self._patch = patch

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name != self._name:
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path, target)
        if spec is not None and spec.origin is not None:
            spec.loader = _PatchingLoader(name, spec.origin, self._patch)
        return spec


def _when_imported(name: str, patch: Callable[[ModuleType], None]) -> None:
    if name in sys.modules:
        patch(sys.modules[name])
    else:
        sys.meta_path.insert(0, _PatchingFinder(name, patch))


def redirect_library(library: Path) -> None:
    """Have the package load `library` when it is imported. It has no setting for that."""

    def patch(module: ModuleType) -> None:
        vars(module)["find_lib_path"] = lambda: [str(library)]

    _when_imported("xgboost.libpath", patch)


def take_shortcuts(plugin: ctypes.CDLL) -> None:
    """Have the package call the plugin's quicker forms of two C functions (plugin/shortcuts.h)."""

    def patch(module: ModuleType) -> None:
        module._LIB.XGBoosterUpdateOneIter = plugin.SapwoodPrivateUpdateOneIter
        module._LIB.XGBoosterReset = plugin.SapwoodPrivateReset

    _when_imported("xgboost._c_api", patch)

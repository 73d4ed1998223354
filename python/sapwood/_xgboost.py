"""All that Sapwood knows of the inside of XGBoost's Python package."""

import importlib.machinery
import importlib.util
import sys
from collections.abc import Sequence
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


class _RedirectingLoader(importlib.machinery.SourceFileLoader):
    def __init__(self, name: str, path: str, library: Path) -> None:
        super().__init__(name, path)
        self._library = library

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        vars(module)["find_lib_path"] = lambda: [str(self._library)]


class _RedirectingFinder:
    def __init__(self, library: Path) -> None:
        self._library = library

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name != "xgboost.libpath":
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path, target)
        if spec is not None and spec.origin is not None:
            spec.loader = _RedirectingLoader(name, spec.origin, self._library)
        return spec


def redirect_library(library: Path) -> None:
    """Have the package load `library` when it is imported. It has no setting for that."""
    sys.meta_path.insert(0, _RedirectingFinder(library))

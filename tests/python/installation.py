"""What is installed, and altered copies of it."""

import os
import shutil
import site
import subprocess
import sys
from pathlib import Path

import sapwood

import pytest
import xgboost as xgb

CHECKOUT = Path(__file__).resolve().parents[2]
LIBRARIES = (Path(sapwood.__file__).parent / "lib").resolve()
PLUGIN = LIBRARIES / "libsapwood.so"
HOST = LIBRARIES / "libxgboost.so.3"
STOCK_LIBRARY = Path(xgb.__file__).parent / "lib" / "libxgboost.so"


def needs_stock_wheel():
    """Skip unless the xgboost package's own library hides its C++ symbols, as a wheel's does."""
    # In another process, because two XGBoosts in this one could clash.
    code = "import ctypes, sys; print(hasattr(ctypes.CDLL(sys.argv[1]), sys.argv[2]))"
    command = [sys.executable, "-c", code, STOCK_LIBRARY, "_ZTIN7xgboost9PredictorE"]
    if not STOCK_LIBRARY.exists() or subprocess.check_output(command, text=True) == "True\n":
        pytest.skip("the xgboost package's own library is not a wheel's")


needs_startup_hook = pytest.mark.skipif(
    not any((Path(folder) / "sapwood.pth").exists() for folder in site.getsitepackages()),
    reason="sapwood.pth is not in site-packages",
)


def copy_without_libraries(module, folder):
    """Copy a package into `folder`, for putting first on the path."""
    source = Path(module.__file__).parent
    ignored = shutil.ignore_patterns("lib", "__pycache__")
    return shutil.copytree(source, folder / source.name, ignore=ignored)


def path_with(folder):
    return os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))

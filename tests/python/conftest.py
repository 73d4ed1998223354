"""Tests run on the backend that SAPWOOD_BACKEND names, by default the emulator.

A fallback is an error unless a test says otherwise.
"""

import importlib.util
import os

os.environ.setdefault("SAPWOOD_BACKEND", "emulator")
os.environ["SAPWOOD_FALLBACK"] = "error"
if workers := os.environ.get("PYTEST_XDIST_WORKER_COUNT"):
    # OpenMP threads spin while they wait, which starves the other workers.
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, os.cpu_count() // int(workers))))

import sapwood  # noqa: F401

import pytest
import xgboost as xgb

# Their tests are repeated on each older version.
BY_VERSION = {
    *("answers", "binning", "caches", "differential", "inference", "matrices", "objectives"),
    *("old_models", "paging", "plain_arrays", "refusals", "support", "training", "workflows"),
    *("explainer_shap", "frames", "ranking", "survival", "xgboost_checks"),
}


@pytest.hookimpl(tryfirst=True)  # Before tests are chosen by their marks.
def pytest_collection_modifyitems(items):
    backend = os.environ["SAPWOOD_BACKEND"]
    has = {
        "gpu": backend in ("cuda", "hip"),
        "cuda_host": backend == "cuda"
        and xgb.build_info()["USE_CUDA"]
        and importlib.util.find_spec("cupy") is not None,
    }
    for item in items:
        if item.path.stem.removeprefix("test_") in BY_VERSION:
            item.add_marker(pytest.mark.by_version)
        for need, present in has.items():
            if item.get_closest_marker(need) and not present:
                item.add_marker(pytest.mark.skip(reason=f"needs a {need.replace('_', ' ')}"))


@pytest.fixture
def general_path(monkeypatch):
    """Keeps small tables from the resident kernel."""
    monkeypatch.setenv("_SAPWOOD_RESIDENT_CELLS", "0")


@pytest.fixture
def fallback_allowed(monkeypatch):
    monkeypatch.setenv("SAPWOOD_FALLBACK", "silent")

"""Faster GPU training, prediction and SHAP values for an unmodified XGBoost.

Import this before ``xgboost``, and ``device="cuda"`` runs on Sapwood's kernels.
"""

from sapwood import _loader

__all__ = ["stats"]
__version__ = "0.1.0"

_OPERATIONS = ("train", "predict", "leaf", "shap", "interactions", "bin")


def stats() -> dict[str, dict[str, int]]:
    """Count this process's calls by operation, and by where they ran.

    For example ``{"train": {"cuda": 100}, "predict": {"cuda": 2, "fallback": 1}, ...}``.
    A place is a backend's name, ``"fallback"``, or ``"cpu"`` for a booster on the CPU.
    ``train`` counts boosting rounds.
    """
    counts = _loader.counts()
    return {operation: counts.get(operation, {}) for operation in _OPERATIONS}


_loader.load()

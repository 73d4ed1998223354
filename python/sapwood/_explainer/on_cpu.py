"""The same answers from XGBoost's CPU predictor, a batch of rows at a time."""

from collections.abc import Iterator
from typing import Any

from sapwood._explainer import progress
from sapwood._explainer.rows import Rows
from sapwood._explainer.saved_model import SavedModel
from sapwood._explainer.task import Kind, Strengths, Task

import numpy as np
import xgboost as xgb
from numpy.typing import NDArray

_BATCH_VALUES = 2**24
# About a second's work for a few cores.
_BATCH_NODE_VISITS = 2**25
# XGBoost shares out rows in blocks, so a much smaller batch would leave cores idle.
_LEAST_BATCH_ROWS = 64


class OnCpu:
    def __init__(self, model: SavedModel) -> None:
        self._model = model
        self._booster = xgb.Booster(model_file=bytearray(model.raw))
        self._booster.set_param({"device": "cpu"})

    def _predict(self, values: Any, missing: float, flag: str) -> NDArray[np.float32]:
        """Rows first, and then outputs."""
        options: dict[str, Any] = {flag: True, "iteration_range": (0, self._model.rounds)}
        matrix = xgb.DMatrix(values, missing=missing)
        return self._booster.predict(matrix, validate_features=False, strict_shape=True, **options)

    def _batches(
        self, rows: Rows, kind: Kind, report: progress.Report
    ) -> Iterator[tuple[slice, NDArray[np.float32]]]:
        flags = {Kind.TREE_SUMS: ("output_margin", 0), Kind.VALUES: ("pred_contribs", 1)}
        flag, rank = flags.get(kind, ("pred_interactions", 2))
        model = self._model
        visits = sum(map(len, model.nodes)) if rank else len(model.nodes)
        size = max(_LEAST_BATCH_ROWS, _BATCH_NODE_VISITS // max(1, visits))
        width = max(model.features, model.outputs * (model.features + 1) ** rank)
        size = max(1, min(size, _BATCH_VALUES // width))
        for begin in range(0, rows.count, size):
            if not report(begin):
                return
            found = self._predict(rows.between(begin, begin + size), rows.missing, flag)
            without_bias = found[(slice(None),) * 2 + (slice(-1),) * rank]
            yield slice(begin, begin + size), np.moveaxis(without_bias, 1, -1)

    def expected_tree_sums(self) -> NDArray[np.float64]:
        row = np.zeros((1, self._model.features), np.float32)
        biases = self._predict(row, np.nan, "pred_contribs")[0, :, -1]
        return biases.astype(np.float64) - self._model.intercepts

    def run(self, task: Task) -> None:
        def work(report: progress.Report) -> None:
            for batch, found in self._batches(task.rows, task.kind, report):
                if task.pairs is not None:
                    found = found[:, task.pairs[:, 0], task.pairs[:, 1]]
                if task.kind is Kind.TREE_SUMS:
                    found = found - self._model.intercepts
                task.out[batch] = found.reshape(task.out[batch].shape)

        progress.run(work, task.rows.count)

    def strengths(self, rows: Rows) -> Strengths:
        def work(report: progress.Report) -> Strengths:
            totals = np.zeros((self._model.features,) * 2)
            for _, found in self._batches(rows, Kind.INTERACTIONS, report):
                totals += np.abs(found).sum(axis=(0, 3), dtype=np.float64)
            pairs = np.argwhere(np.triu(totals, 1)).astype(np.int32)
            return pairs, totals[tuple(pairs.T)] / (rows.count * self._model.outputs)

        return progress.run(work, rows.count)

"""The same answers from the CPU code of the model's library, a batch of rows at a time."""

from collections.abc import Iterator

from sapwood import _models
from sapwood._explainer import progress
from sapwood._explainer.rows import Rows
from sapwood._explainer.task import Kind, Strengths, Task
from sapwood._models.forest import Forest

import numpy as np
from numpy.typing import NDArray

_BATCH_VALUES = 2**24
# About a second's work for a few cores.
_BATCH_NODE_VISITS = 2**25
# A library shares out rows in blocks, so a much smaller batch would leave cores idle.
_LEAST_BATCH_ROWS = 64


class OnCpu:
    def __init__(self, forest: Forest) -> None:
        self._forest = forest
        self._predict = _models.importer(forest.library).predictor(forest)

    def _batches(
        self, rows: Rows, kind: Kind, report: progress.Report
    ) -> Iterator[tuple[slice, NDArray[np.float32]]]:
        rank = {Kind.TREE_SUMS: 0, Kind.VALUES: 1}.get(kind, 2)
        forest = self._forest
        visits = sum(len(tree.nodes) for tree in forest.trees) if rank else len(forest.trees)
        size = max(_LEAST_BATCH_ROWS, _BATCH_NODE_VISITS // max(1, visits))
        width = max(forest.features, forest.outputs * (forest.features + 1) ** rank)
        size = max(1, min(size, _BATCH_VALUES // width))
        for begin in range(0, rows.count, size):
            if not report(begin):
                return
            found = self._predict(rows.between(begin, begin + size), rows.missing, rank)
            without_bias = found[(slice(None),) * 2 + (slice(-1),) * rank]
            yield slice(begin, begin + size), np.moveaxis(without_bias, 1, -1)

    def expected_tree_sums(self) -> NDArray[np.float64]:
        row = np.zeros((1, self._forest.features), np.float32)
        biases = self._predict(row, np.nan, 1)[0, :, -1]
        return biases.astype(np.float64) - self._forest.intercepts

    def run(self, task: Task) -> None:
        def work(report: progress.Report) -> None:
            for batch, found in self._batches(task.rows, task.kind, report):
                if task.pairs is not None:
                    found = found[:, task.pairs[:, 0], task.pairs[:, 1]]
                if task.kind is Kind.TREE_SUMS:
                    found = found - self._forest.intercepts
                task.out[batch] = found.reshape(task.out[batch].shape)

        progress.run(work, task.rows.count)

    def strengths(self, rows: Rows) -> Strengths:
        def work(report: progress.Report) -> Strengths:
            totals = np.zeros((self._forest.features,) * 2)
            for _, found in self._batches(rows, Kind.INTERACTIONS, report):
                totals += np.abs(found).sum(axis=(0, 3), dtype=np.float64)
            pairs = np.argwhere(np.triu(totals, 1)).astype(np.int32)
            return pairs, totals[tuple(pairs.T)] / (rows.count * self._forest.outputs)

        return progress.run(work, rows.count)

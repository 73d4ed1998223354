"""Training from pages in host memory, with the card full but for a quarter of the binned table."""

from collections.abc import Callable
from typing import Any

import measure
from measure import ms, times

import cupy
import tables
import xgboost as xgb

BATCHES, ROWS, COLUMNS, ROUNDS = 64, 125_000, 256, 5
PARAMS = {"device": "cuda", "objective": "binary:logistic", "max_depth": 6}


class Batches(xgb.DataIter):
    def __init__(self) -> None:
        super().__init__(cache_prefix="pages", on_host=True, min_cache_page_bytes=0)
        self._x, self._y = tables.binary(BATCHES * ROWS, COLUMNS)
        self._first = 0

    def reset(self) -> None:
        self._first = 0

    def next(self, input_data: Callable[..., Any]) -> bool:
        if self._first == len(self._y):
            return False
        part = slice(self._first, self._first + ROWS)
        input_data(data=self._x[part], label=self._y[part])
        self._first += ROWS
        return True


if __name__ == "__main__":
    matrix = xgb.ExtMemQuantileDMatrix(Batches(), cache_host_ratio=1.0)

    def fit() -> tuple[float, float]:
        xgb.train(PARAMS | {"max_depth": 1}, matrix, 1)
        seconds, booster = measure.timed(lambda: xgb.train(PARAMS, matrix, ROUNDS), runs=1)
        return seconds, float(booster.eval(matrix).split(":")[-1])

    cap = BATCHES * ROWS * COLUMNS // 4
    # Kernels take their room when they are first used.
    xgb.train(PARAMS, xgb.QuantileDMatrix(*tables.binary(10_000, COLUMNS)), 1)
    ballast = cupy.cuda.Memory(cupy.cuda.runtime.memGetInfo()[0] - cap)
    ours, loss = fit()
    del ballast  # Stock gets the whole card.
    with measure.stock():
        theirs, their_loss = fit()
    measure.heading("cap MB", "Sapwood ms", "stock ms", "speed", "loss")
    measure.row(
        cap // 10**6, ms(ours), ms(theirs), times(theirs, ours), f"{loss / their_loss - 1:+.3%}"
    )

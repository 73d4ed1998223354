"""A search of 50 trials on one matrix, in one process and in four that share the GPU."""

import os
import time
from typing import Any

import measure
from measure import ms, times

import numpy as np
import tables
import training
import xgboost as xgb

TRIALS, ROUNDS = 50, 30


def trial(number: int) -> dict[str, Any]:
    rng = np.random.default_rng(number)
    return {
        "device": "cuda",
        "objective": "binary:logistic",
        "max_depth": int(rng.integers(4, 11)),
        "eta": 10 ** rng.uniform(-1.5, -0.5),
        "subsample": rng.uniform(0.6, 1),
        "colsample_bytree": rng.uniform(0.6, 1),
        "min_child_weight": 10 ** rng.uniform(0, 2),
    }


def work(numbers: range, ready: Any, results: Any) -> None:
    table, held_out = training.split(tables.binary(1_100_000, 50))
    matrix = xgb.QuantileDMatrix(*table)
    validation = xgb.QuantileDMatrix(*held_out, ref=matrix)
    xgb.train(trial(0), validation, 1)
    ready.wait()
    start = time.monotonic()
    scores = [xgb.train(trial(k), matrix, ROUNDS).eval(validation) for k in numbers]
    results.put((time.monotonic() - start, min(float(s.split(":")[-1]) for s in scores)))


def search(processes: int) -> tuple[float, float]:
    """Seconds, and the best loss."""
    context = measure.processes()
    ready, results = context.Barrier(processes), context.Queue()
    for first in range(processes):
        job = (dict(os.environ), work, range(first, TRIALS, processes), ready, results)
        context.Process(target=measure.with_environment, args=job).start()
    seconds, losses = zip(*(results.get(timeout=120) for _ in range(processes)), strict=True)
    return max(seconds), min(losses)


if __name__ == "__main__":
    measure.heading("processes", "Sapwood ms", "stock ms", "speed", "best loss")
    for count in (1, 4):
        ours, loss = search(count)
        with measure.stock():
            theirs, their_loss = search(count)
        measure.row(
            count, ms(ours), ms(theirs), times(theirs, ours), f"{loss / their_loss - 1:+.2%}"
        )

"""The latency of `inplace_predict` on a few NumPy rows, beside XGBoost's CPU predictor."""

import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import measure

import inference
import numpy as np
import xgboost as xgb


def percentiles(booster: xgb.Booster, rows: Any, threads: int) -> str:
    def call_for(seconds: float) -> list[float]:
        stamps = [time.perf_counter()]
        while stamps[-1] - stamps[0] < seconds:
            booster.inplace_predict(rows)
            stamps.append(time.perf_counter())
        return list(np.diff(stamps))

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(call_for, [0.05] * threads))
        waits = np.concatenate(list(pool.map(call_for, [0.3] * threads)))
    return " / ".join(f"{wait * 1e6:,.0f}" for wait in np.percentile(waits, [50, 99]))


if __name__ == "__main__":
    x, model = inference.trained(inference.CASES["depth 8"])
    boosters = inference.load(model), xgb.Booster({"device": "cpu"}, model_file=model)
    measure.heading("median / 99th, µs", "GPU, 1 thread", "CPU, 1", "GPU, 8 threads", "CPU, 8")
    for count in (1, 10, 100, 1000):
        cells = [percentiles(b, x[:count].get(), threads) for threads in (1, 8) for b in boosters]
        measure.row(f"{count:,} rows", *cells)

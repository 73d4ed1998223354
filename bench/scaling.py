"""Ten times the work, and sizes past 32-bit indices, whose results are checked."""

from typing import Any

import measure
from measure import ms, times

import cupy
import inference
import numpy as np
import tables
import training
import xgboost as xgb

PARAMS = {"device": "cuda", "objective": "binary:logistic", "max_depth": 8, "eta": 0.1}


def fit_seconds(rows: int, params: dict[str, Any], rounds: int, columns: int) -> float:
    table = tables.binary(rows, columns)
    return measure.timed(
        lambda m: xgb.train(params, m, rounds), lambda: xgb.QuantileDMatrix(*table)
    )[0]


def tenfold(name: str, small: float, large: float) -> None:
    measure.row(name, f"{ms(small)} ms, then {ms(large)} ms: {times(large, small)}")


def train_rows() -> None:
    tenfold(
        "50 rounds on 10M, then 100M x 28",
        *(fit_seconds(n, PARAMS, 50, 28) for n in (10**7, 10**8)),
    )


def forest() -> None:
    params = PARAMS | training.FOREST | {"num_parallel_tree": 100}
    measure.row("100 trees of depth 16 on 1M x 50", f"{ms(fit_seconds(10**6, params, 1, 50))} ms")


def depths() -> None:
    table, peaks = tables.binary(10**6, 50), []
    for depth in (8, 16, 32, 64):
        params = PARAMS | {"max_depth": depth, "min_child_weight": 0}
        with measure.peak_memory() as peak:
            xgb.train(params, xgb.QuantileDMatrix(*table), 10)
        peaks.append(f"{peak[0] / 1e6:,.0f}")
    measure.row("peak memory at depth 8, 16, 32 and 64 on 1M x 50", f"{'; '.join(peaks)} MB")


def inference_work() -> None:
    x, model = inference.trained(inference.CASES["depth 8"]._replace(rounds=5000))
    booster = inference.load(model)

    def seconds(call: str, rows: int, rounds: int) -> float:
        data = inference.repeated(x, rows)
        options: dict[str, Any] = {"iteration_range": (0, rounds)}
        if call != "predict":
            data, options[f"pred_{call}"] = xgb.DMatrix(data), True
        job = booster.inplace_predict if call == "predict" else booster.predict
        job(data, **options)
        return measure.timed(lambda: job(data, **options))[0]

    for call, rows in (("predict", 10**6), ("contribs", 10**5), ("interactions", 20_000)):
        base = seconds(call, rows, 500)
        tenfold(f"{call}: {rows:,} rows, then ten times", base, seconds(call, 10 * rows, 500))
        tenfold(f"{call}: 500 trees, then 5,000", base, seconds(call, rows, 5000))


def many_cells() -> None:
    x, y = tables.binary(2_000_000, 2500, missing=0.2)
    matrix = xgb.QuantileDMatrix(x, y)
    seconds, ours = measure.timed(lambda: xgb.train(PARAMS, matrix, 5), runs=1)
    with measure.stock():
        theirs = xgb.train(PARAMS, matrix, 5)
        found, expected = (float(b.eval(matrix).split(":")[-1]) for b in (ours, theirs))
    if abs(found / expected - 1) > 1e-4:
        raise AssertionError(f"The loss is {found}, and stock's is {expected}.")
    measure.row(
        "5 rounds on 2M x 2,500", f"{ms(seconds)} ms; loss {found:.6f}, stock {expected:.6f}"
    )


def many_results() -> None:
    x, y = tables.binary(220_000, 100)
    booster = xgb.train(PARAMS, xgb.QuantileDMatrix(x, y), 20)
    matrix = xgb.DMatrix(x)
    seconds, found = measure.timed(lambda: booster.predict(matrix, pred_interactions=True), runs=1)
    sample = np.r_[0:220_000:1000, -50:0]
    booster.set_param({"device": "cpu"})
    expected = booster.predict(xgb.DMatrix(x[sample].get()), pred_interactions=True)
    np.testing.assert_allclose(found[sample], expected, rtol=0, atol=1e-5)
    measure.row("interactions of 220,000 x 100", f"{ms(seconds)} ms; {found.size:,} values")


if __name__ == "__main__":
    measure.heading("case", "result")
    for case in (depths, train_rows, forest, inference_work, many_cells, many_results):
        if measure.wanted(case.__name__):
            case()
            cupy.get_default_memory_pool().free_all_blocks()

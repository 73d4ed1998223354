"""`XGBClassifier.fit` on tables in host memory: a new process's first call, and a warm one.

Run it with a CUDA host and with a CPU host. Only the first has stock GPU code to compare with.
"""

import re
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import measure
from measure import ms, times

import pandas as pd
import tables
import training
import xgboost as xgb


def forget_peak() -> None:
    Path("/proc/self/clear_refs").write_text("5")


def peak_bytes() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


class Result(NamedTuple):
    first_seconds: float  # It starts the GPU.
    seconds: float
    loss: float
    peak_bytes: int


def fit(path: Path, rounds: int) -> Result:
    (x, y), held_out = training.split(pd.read_pickle(path))

    def run() -> xgb.XGBClassifier:
        model = xgb.XGBClassifier(device="cuda", n_estimators=rounds, max_depth=8, eta=0.1)
        return model.fit(x, y, eval_set=[held_out], verbose=False)

    forget_peak()
    start = time.perf_counter()
    run()
    first, peak = time.perf_counter() - start, peak_bytes()
    seconds, model = measure.timed(run, runs=3)
    return Result(first, seconds, model.evals_result()["validation_0"]["logloss"][-1], peak)


def array(rows: int, columns: int) -> tables.Table:
    x, y = map(tables.on_host, tables.binary(rows, columns))
    return x, y


def frame(rows: int, columns: int) -> tables.Table:
    x, y = array(rows, columns)
    named = pd.DataFrame(x.astype("float64")).add_prefix("x")
    named["x0"] = pd.qcut(named["x0"], 40, labels=[f"group {k}" for k in range(40)])
    return named, y


CASES = {
    "NumPy": (array, (11_000_000, 28), 200),
    "pandas": (frame, (1_100_000, 50), 200),
    "small": (array, (825, 20), 10),
}


def race(name: str, path: Path) -> None:
    make, shape, rounds = CASES[name]
    pd.to_pickle(make(*shape), path)
    ours = measure.apart(fit, path, rounds)
    if not xgb.build_info()["USE_CUDA"]:
        measure.row(name, ms(ours.first_seconds), "", ms(ours.seconds), "", "", "")
        return
    with measure.stock():
        theirs = measure.apart(fit, path, rounds)
    measure.row(
        name,
        f"{ms(ours.first_seconds)} / {ms(theirs.first_seconds)}",
        times(theirs.first_seconds, ours.first_seconds),
        f"{ms(ours.seconds)} / {ms(theirs.seconds)}",
        times(theirs.seconds, ours.seconds),
        f"{ours.loss / theirs.loss - 1:+.2%}",
        f"{ours.peak_bytes / 1e6:,.0f} / {theirs.peak_bytes / 1e6:,.0f}",
    )


if __name__ == "__main__":
    measure.heading("case", "first call ms", "speed", "warm ms", "speed", "loss", "host memory MB")
    with tempfile.TemporaryDirectory() as folder:
        for each in filter(measure.wanted, CASES):
            race(each, Path(folder) / "table")

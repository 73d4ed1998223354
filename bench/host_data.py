"""`XGBClassifier.fit` on tables in host memory, and a small fit in a cold process.

Run it with a CUDA host and with a CPU host. Only the first has stock GPU code to compare with.
"""

import re
import time
from pathlib import Path
from typing import Any

import measure
from measure import ms, times

import numpy as np
import pandas as pd
import tables
import training
import xgboost as xgb


def forget_peak() -> None:
    Path("/proc/self/clear_refs").write_text("5")


def peak_bytes() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def fit(x: Any, y: Any) -> tuple[float, float, int]:
    """Seconds, the held-out loss, and the process's peak bytes while it fits."""
    (x, y), held_out = training.split((x, y))

    def run(rounds: int, rows: int | None = None) -> xgb.XGBClassifier:
        model = xgb.XGBClassifier(device="cuda", n_estimators=rounds, max_depth=8, eta=0.1)
        return model.fit(x[:rows], y[:rows], eval_set=[held_out], verbose=False)

    run(2, 2000)
    forget_peak()
    seconds, model = measure.timed(lambda: run(200), runs=3)
    return seconds, model.evals_result()["validation_0"]["logloss"][-1], peak_bytes()


def from_numpy() -> tuple[float, float, int]:
    return fit(*map(tables.on_host, tables.binary(11_000_000, 28)))


def from_pandas() -> tuple[float, float, int]:
    x, y = map(tables.on_host, tables.binary(1_100_000, 50))
    frame = pd.DataFrame(x.astype("float64")).add_prefix("x")
    frame["x0"] = pd.qcut(frame["x0"], 40, labels=[f"group {k}" for k in range(40)])
    return fit(frame, y)


def from_cold() -> tuple[float, float, int]:
    x = np.random.default_rng(1).normal(size=(750, 20))
    y = x[:, 0] > x[:, 1] * x[:, 2]
    start = time.perf_counter()
    model = xgb.XGBClassifier(n_estimators=10, device="cuda").fit(x, y)
    seconds = time.perf_counter() - start
    loss = float(model.get_booster().eval(xgb.DMatrix(x, y)).split(":")[-1])
    return seconds, loss, peak_bytes()


CASES = {"NumPy": from_numpy, "pandas": from_pandas, "cold": from_cold}


def outcome(name: str) -> tuple[float, float, int]:
    """Starting the driver varies, so a cold start is the median of five."""
    results = sorted(measure.apart(CASES[name]) for _ in range(5 if name == "cold" else 1))
    return results[len(results) // 2]


if __name__ == "__main__":
    measure.heading("case", "Sapwood ms", "stock ms", "speed", "loss", "host memory MB")
    for name in filter(measure.wanted, CASES):
        ours, loss, peak = outcome(name)
        if not xgb.build_info()["USE_CUDA"]:
            measure.row(name, ms(ours), "", "", "", f"{peak / 1e6:,.0f}")
            continue
        with measure.stock():
            theirs, their_loss, their_peak = outcome(name)
        measure.row(
            *(name, ms(ours), ms(theirs), times(theirs, ours), f"{loss / their_loss - 1:+.2%}"),
            f"{peak / 1e6:,.0f} / {their_peak / 1e6:,.0f}",
        )

"""Trains, predicts and explains the Wisconsin breast cancer table, beside stock XGBoost.

The only Sapwood in an ordinary program is ``import sapwood``. The rest of this one is the
comparison, in which each side gets a process of its own.
"""

import argparse
import multiprocessing
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import sapwood

import numpy as np
import xgboost as xgb
from matplotlib.figure import Figure
from numpy.typing import NDArray
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from tqdm import tqdm

T = TypeVar("T")

Array = NDArray[Any]

TOLERANCE = 1e-4


class Size(NamedTuple):
    rows: int
    rounds: int
    depth: int
    shap_rows: int
    interaction_rows: int


GPU_SIZE = Size(rows=1_000_000, rounds=100, depth=8, shap_rows=20_000, interaction_rows=2_000)
EMULATOR_SIZE = Size(rows=2_000, rounds=20, depth=4, shap_rows=256, interaction_rows=128)


@dataclass
class Results:
    model: bytearray
    loss: float
    seconds: dict[str, float]
    outputs: dict[str, Array] = field(default_factory=dict)
    fallbacks: int = 0


class Progress(xgb.callback.TrainingCallback):
    def __init__(self, bar: Any) -> None:
        super().__init__()
        self._bar = bar

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        self._bar.update()
        return False


def enlarge(x: Array, y: Array, rows: int) -> tuple[Array, Array]:
    """Draw noisy copies of the rows, because 569 would give a GPU nothing to do."""
    rng = np.random.default_rng(0)
    chosen = rng.integers(len(x), size=rows)
    noise = rng.standard_normal((rows, x.shape[1]), dtype=np.float32)
    return (x[chosen] + noise * x.std(axis=0) / 2).astype(np.float32), y[chosen]


def timed(job: Callable[..., T], *arguments: Any, **options: Any) -> tuple[T, float]:
    start = time.perf_counter()
    return job(*arguments, **options), time.perf_counter() - start


def measure(name: str, device: str, size: Size, model: bytearray | None) -> Results:
    """Train a model. Then predict and explain with `model` if given, so that outputs compare."""
    x, y = load_breast_cancer(return_X_y=True)
    x, held_x, y, held_y = train_test_split(x, y, random_state=0)
    x, y = enlarge(x, y, size.rows)
    params = {"device": device, "objective": "binary:logistic", "max_depth": size.depth, "eta": 0.1}
    # Starting the GPU is not timed.
    xgb.train(params, xgb.DMatrix(x[:100], y[:100]), 1).predict(xgb.DMatrix(x[:100]))

    matrix = xgb.QuantileDMatrix(x, y)
    with tqdm(total=size.rounds, desc=f"{name}: train", unit=" rounds") as bar:
        booster, seconds = timed(xgb.train, params, matrix, size.rounds, callbacks=[Progress(bar)])
    loss = log_loss(held_y, booster.predict(xgb.DMatrix(held_x)))
    results = Results(booster.save_raw(), loss, {"train": seconds})

    booster = xgb.Booster({"device": device}, model_file=model or results.model)
    jobs = {
        "predict": (size.rows, "output_margin"),
        "SHAP values": (size.shap_rows, "pred_contribs"),
        "interactions": (size.interaction_rows, "pred_interactions"),
    }
    for job, (rows, flag) in jobs.items():
        print(f"{name}: {job}, {rows:,} rows", file=sys.stderr)
        results.outputs[job], results.seconds[job] = timed(
            booster.predict, xgb.DMatrix(x[:rows]), **{flag: True}
        )
    results.fallbacks = sum(places.get("fallback", 0) for places in sapwood.stats().values())
    return results


def measure_apart(backend: str, *arguments: Any) -> Results:
    """With the backend `off`, the new process is stock XGBoost."""
    os.environ["SAPWOOD_BACKEND"] = backend
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, *arguments).result()


def find_backend() -> str:
    """Train one tiny tree and see where it ran."""
    with xgb.config_context(verbosity=0):
        xgb.train({"device": "cuda"}, xgb.DMatrix(np.eye(2), np.arange(2)), 1)
    places = sapwood.stats()["train"]
    if not places:
        sys.exit("Sapwood is off. `python -m sapwood info` says why.")
    return next((place for place in places if place != "fallback"), "emulator")


def print_comparison(ours: Results, stock: Results, stock_device: str) -> bool:
    """Returns whether the outputs agree."""
    apart = {job: np.abs(found - stock.outputs[job]).max() for job, found in ours.outputs.items()}
    agreement = {job: f"largest difference {value:.1e}" for job, value in apart.items()}
    agreement["train"] = f"held-out log loss {ours.loss:.4f}, stock {stock.loss:.4f}"
    print(f"\n{'':14}{'Sapwood':>10}{f'stock ({stock_device})':>14}{'speed':>9}   agreement")
    for job, seconds in ours.seconds.items():
        theirs = stock.seconds[job]
        print(
            f"{job:14}{seconds:8.3f} s{theirs:12.3f} s{theirs / seconds:8.2f}x   {agreement[job]}"
        )
    print(f"Calls that fell back to XGBoost's own code: {ours.fallbacks}")
    return all(value <= TOLERANCE for value in apart.values())


def draw(interactions: Array, path: Path, pairs: int = 12) -> None:
    names = load_breast_cancer().feature_names
    first, second = np.triu_indices(len(names), k=1)
    # A pair's effect is split evenly between its two cells.
    strength = 2 * np.abs(interactions).mean(axis=0)[first, second]
    strongest = np.argsort(strength)[-pairs:]
    figure = Figure(figsize=(9, 5), layout="constrained")
    axes = figure.subplots()
    labels = [f"{names[first[k]]} \N{MULTIPLICATION SIGN} {names[second[k]]}" for k in strongest]
    axes.bar_label(axes.barh(labels, strength[strongest], color="#3f7d4e"), fmt="%.3f", padding=3)
    axes.set_xlabel("Mean absolute SHAP interaction value (log odds)")
    axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle("Breast cancer diagnosis: the features that interact most")
    figure.savefig(path, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", type=Path, default=Path("interactions.png"))
    picture = parser.parse_args().picture

    backend = find_backend()
    emulated = backend.startswith("emulator")
    size = EMULATOR_SIZE if emulated else GPU_SIZE
    stock_device = "cuda" if backend == "cuda" else "cpu"
    print(
        f"Wisconsin breast cancer table, enlarged with noise to {size.rows:,} rows of 30 features."
        f"\n{size.rounds} trees of depth {size.depth}, on Sapwood's `{backend}` backend.\n",
        flush=True,
    )
    ours = measure_apart(backend, "Sapwood", "cuda", size, None)
    stock = measure_apart("off", "Stock XGBoost", stock_device, size, ours.model)
    agree = print_comparison(ours, stock, stock_device)
    if emulated:
        print(
            "\nNo GPU was used: Sapwood's kernels ran on its emulator, so THESE TIMES MEAN NOTHING."
            "\nThe agreement is real. `.venv/bin/python -m sapwood info` lists the usable GPUs."
        )
    draw(ours.outputs["interactions"], picture)
    print(f"\nThe strongest interactions are drawn in {picture.resolve()}")
    if not agree:
        sys.exit(f"The outputs differ from stock XGBoost's by more than {TOLERANCE}.")


if __name__ == "__main__":
    main()

"""sapwood.TreeExplainer on other libraries' models, beside their own code, shap and Woodelf.

Sapwood's time is that of the whole call, with reading the model. A slow peer is timed on a share of
the rows or trees, and scaled. One that has not finished in time gets a lower bound.
"""

import copy
import functools
import importlib.util
import os
import resource
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import measure
import sapwood

import catboost
import lightgbm
import numpy as np
import pandas as pd
import shap
import tables
from sklearn import ensemble

ROWS, COLUMNS = 100_000, 28
PATIENCE_SECONDS = 240
WOODELF_BYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 4
MODELS: dict[str, Callable[[], Any]] = {
    "LightGBM": lambda: lightgbm.LGBMRegressor(
        n_estimators=500, num_leaves=255, n_jobs=-1, verbose=-1
    ),
    "CatBoost": lambda: catboost.CatBoostRegressor(silent=True, allow_writing_files=False),
    "forest": lambda: ensemble.RandomForestRegressor(
        max_features="sqrt", n_jobs=-1, random_state=0
    ),
}


class Part(NamedTuple):
    model: Any
    share: float  # Of the whole model's trees.


class Case(NamedTuple):
    name: str
    model: Any
    x: Any
    for_shap: Part  # shap hands LightGBM and CatBoost to their own code, which uses every core.
    rows_for_shap: int
    for_woodelf: Part  # On the CPU. Its cost is mostly by leaf, so it gets all of the rows.


def first_trees(forest: Any, count: int) -> Part:
    part = copy.copy(forest).set_params(n_estimators=count)
    part.estimators_ = forest.estimators_[:count]
    return Part(part, count / forest.n_estimators)


def case_of(name: str, model: Any, x: Any) -> Case:
    if name == "forest":
        return Case(name, model, x[: len(x) // 10], first_trees(model, 5), 2, first_trees(model, 1))
    if name == "LightGBM":
        trees = copy.copy(model.booster_).shuffle_models().model_to_string(100)
        part = Part(lightgbm.Booster(model_str=trees), 100 / model.n_estimators)
        return Case(name, model, x, Part(model, 1), 192, part)
    return Case(name, model, x, Part(model, 1), len(x), Part(model, 1))


def time_sapwood(case: Case) -> float:
    def call() -> Any:
        return sapwood.TreeExplainer(case.model).shap_values(case.x)

    with measure.peak_memory() as peak:
        first, _ = measure.timed(call, runs=1)
    seconds, _ = measure.timed(call)
    making, _ = measure.timed(lambda: sapwood.TreeExplainer(case.model), runs=1)
    note = f"first {first:.2f}; making the explainer {making:.2f}; {peak[0] / 1e9:.1f} GB"
    measure.row(case.name, "Sapwood", f"{seconds:.3f}", note)
    return seconds


def shaps_call(name: str, model: Any) -> Callable[[Any], Any]:
    """Without shap's parsing of the model, which the libraries' own code does not need."""
    if name == "LightGBM":
        return lambda x: model.predict(x, pred_contrib=True)[:, :-1]
    if name == "CatBoost":
        return lambda x: model.get_feature_importance(catboost.Pool(x), type="ShapValues")[:, :-1]
    return functools.partial(shap.TreeExplainer(model).shap_values, check_additivity=False)


def time_shap(case: Case, ours: float) -> None:
    (model, share), rows = case.for_shap, case.x[: case.rows_for_shap]
    call = shaps_call(case.name, model)
    seconds, expected = measure.timed(lambda: call(rows))
    seconds *= len(case.x) / len(rows) / share
    peer = f"shap's call, {len(rows):,} rows and {share:.0%} of the trees"
    measure.row(case.name, peer, f"{seconds:,.2f}", measure.times(seconds, ours))
    found = sapwood.TreeExplainer(model).shap_values(rows)
    error = np.abs(found - expected).max() / np.abs(expected).max()
    measure.row(case.name, "largest difference", "", f"{error:.0e} of the largest value")
    if not error < 1e-5:
        raise AssertionError(f"{case.name}'s values differ")


def run_woodelf(pipe: Any, model: Any, x: Any, gpu: bool) -> None:
    """Its `WoodelfExplainer` makes the same calls, but then fails to put CuPy arrays in a frame."""
    from woodelf.core.cube_metric import ShapleyValues
    from woodelf.high_depth_woodelf import woodelf_for_high_depth
    from woodelf.woodelf_sparse import hybrid_woodelf

    resource.setrlimit(resource.RLIMIT_DATA, (WOODELF_BYTES, WOODELF_BYTES))
    algorithm = woodelf_for_high_depth if gpu else hybrid_woodelf

    def seconds_for(model: Any) -> float:
        call = functools.partial(algorithm, model, x, None, ShapleyValues(), gpu, verbose=False)
        return measure.timed(call, runs=1)[0]

    small = ensemble.RandomForestRegressor(1, max_depth=4, random_state=0)
    seconds_for(small.fit(x[:300], x.iloc[:300, 0] * x.iloc[:300, 1]))
    pipe.send("warm")
    pipe.send(seconds_for(model))


def time_woodelf(context: Any, case: Case, gpu: bool) -> None:
    """In a process of its own, since its GPU mode first builds tables that double with each level.

    That cost does not grow with the number of trees, so this mode gets them all, and is not scaled.
    """
    model, share = Part(case.model, 1) if gpu else case.for_woodelf
    pipe, theirs = context.Pipe()
    process = context.Process(target=run_woodelf, args=(theirs, model, case.x, gpu), daemon=True)
    process.start()
    theirs.close()
    pipe.recv()
    start = time.perf_counter()
    try:
        finished = pipe.poll(PATIENCE_SECONDS)
        result = f"{pipe.recv() / share:,.1f}" if finished else f"over {PATIENCE_SECONDS / share:,}"
    except EOFError:
        result = f"failed after {time.perf_counter() - start:.0f}"
    process.kill()
    peer = f"Woodelf on the {'GPU' if gpu else 'CPU'}, {share:.0%} of the trees"
    measure.row(case.name, peer, result, "")


def time_woodelf_side_by_side(cases: list[Case]) -> None:
    """Each run uses one core."""
    context = measure.processes()
    with ThreadPoolExecutor(2 * len(cases)) as pool:
        runs = [pool.submit(time_woodelf, context, c, gpu) for c in cases for gpu in (False, True)]
    for run in runs:
        run.result()


if __name__ == "__main__":
    values, labels = tables.synthetic(ROWS, COLUMNS, arrays=np)
    frame = pd.DataFrame(values).add_prefix("f")
    names = filter(measure.wanted, MODELS)
    chosen = [case_of(name, MODELS[name]().fit(frame, labels), frame) for name in names]
    measure.heading("model", "code", "seconds", "")
    for one in chosen:
        time_shap(one, time_sapwood(one))
    if importlib.util.find_spec("woodelf"):
        time_woodelf_side_by_side(chosen)

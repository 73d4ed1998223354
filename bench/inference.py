"""Prediction, SHAP values and interactions beside stock XGBoost's GPU code, and beside nvForest.

Prediction is `inplace_predict` on a booster in use, and as the first call after loading one.
Explanations are timed on a booster that has just been loaded, so that preparing its trees counts,
and with no other in use, so that taking device memory does too.
"""

import functools
import importlib.util
import json
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import measure
from measure import ms, times

import cupy
import numpy as np
import tables
import training
import xgboost as xgb
from tables import Table, binary


class Case(NamedTuple):
    table: Callable[[], Table]
    rounds: int
    params: dict[str, Any]
    shap_rows: int = 50_000
    interaction_rows: int = 0
    rows: int = 1_000_000


def usual() -> Table:
    return binary(1_000_000, 28)


def lopsided() -> Table:
    """Each step of the target needs all of the steps before it."""
    x, noise = tables.synthetic(1_000_000, 50)
    return x, (x > -1.7).cumprod(axis=1).sum(axis=1) + noise / 4


DEEP = {"max_depth": 8}
LEAF_WISE = {"grow_policy": "lossguide", "max_depth": 40, "max_leaves": 128}
CASES = {
    # First, so that its microseconds are timed in a process that has never been profiled.
    "100 rows": Case(usual, 500, DEEP, 100, 100, 100),
    "depth 6": Case(usual, 1000, {}, 100_000, 40_000),
    "depth 8": Case(usual, 500, DEEP, 100_000, 20_000),
    "depth 12": Case(usual, 100, {"max_depth": 12}, 40_000, 4_000),
    "depth 16": Case(usual, 20, {"max_depth": 16}, 20_000, 2_000),
    "missing values": Case(lambda: binary(1_000_000, 28, missing=0.3), 300, DEEP),
    "2,000 features": Case(lambda: binary(200_000, 2000), 300, DEEP, 20_000, rows=200_000),
    "sparse rows": Case(training.one_hot, 300, DEEP, 5_000),
    "lopsided": Case(lopsided, 200, LEAF_WISE | {"objective": "reg:squarederror"}),
    "vector leaves": Case(training.several_targets, 200, {"multi_strategy": "multi_output_tree"}),
}
if tables.has_real():
    CASES |= {
        "adult": Case(lambda: tables.real("adult"), 500, {}),
        "airline": Case(lambda: tables.real("airline"), 100, {"max_depth": 10}),
        "covertype": Case(lambda: tables.real("covertype"), 100, DEEP | training.classes(7)),
        "784 features": Case(
            lambda: tables.real("mnist"), 100, training.classes(10), 5000, 0, 200_000
        ),
    }


def repeated(x: Any, rows: int) -> Any:
    order = np.arange(rows) % x.shape[0]
    return x.iloc[order] if hasattr(x, "iloc") else x[order]


def trained(case: Case) -> tuple[Any, bytearray]:
    x, y = case.table()
    params = {"device": "cuda", "objective": "binary:logistic", "eta": 0.05} | case.params
    return x, xgb.train(params, xgb.QuantileDMatrix(x, y), case.rounds).save_raw()


def load(model: bytearray) -> xgb.Booster:
    return xgb.Booster({"device": "cuda"}, model_file=model)


class Shape(NamedTuple):
    steps: float  # Of one row's walks.
    products: int  # One for each split and quadrature point.
    depth: int


def depth_of(tree: dict[str, Any]) -> int:
    children = np.array([tree["left_children"], tree["right_children"]])
    depth, level = 0, np.array([0])
    while len(level := children[:, level[children[0, level] >= 0]].ravel()):
        depth += 1
    return depth


def shape_of(model: bytearray) -> Shape:
    steps, products, deepest = 0.0, 0, 0
    document = json.loads(load(model).save_raw("json"))
    for tree in document["learner"]["gradient_booster"]["model"]["trees"]:
        forks, depth = np.array(tree["left_children"]) >= 0, depth_of(tree)
        steps += np.sum(tree["sum_hessian"], where=forks) / tree["sum_hessian"][0]
        products += int(forks.sum() * np.ceil(depth / 2))
        deepest = max(deepest, depth)
    return Shape(steps, products, deepest)


# A cell of results, or what gives it by profiling. That waits until a model's calls are all timed.
Cell = object | Callable[[], str]


def runs_for(rows: int) -> int:
    return 51 if rows <= 1000 else 5


def nvforest_ms(model: bytearray, x: Any) -> Cell:
    if importlib.util.find_spec("nvforest") is None or not isinstance(x, cupy.ndarray):
        return ""
    import nvforest
    import treelite

    document = json.loads(load(model).save_raw("json"))
    del document["learner"]["gradient_booster"]["model"]["cats"]  # Treelite refuses their names.
    forest = nvforest.load_from_treelite_model(
        treelite.frontend.from_xgboost_json(json.dumps(document)), device="gpu"
    )
    predict = getattr(forest, "predict_proba", forest.predict)
    predict(x)
    calls = [functools.partial(predict, x, chunk_size=n) for n in (1, 2, 4, 8, 16, 32)]
    seconds = [measure.timed(call, runs=runs_for(len(x)))[0] for call in calls]
    best = calls[np.argmin(seconds)]
    return lambda: f"{ms(min(seconds))} / {ms(sum(measure.kernel_seconds(best).values()))}"


def compare(
    job: Callable[[xgb.Booster], Any], booster: Callable[[], xgb.Booster], rows: int
) -> list[str]:
    """Cells for both times, their ratio and the largest difference."""
    job(booster())
    ours, found = measure.timed(job, booster, runs_for(rows))
    with measure.stock():
        theirs, expected = measure.timed(job, booster, runs_for(rows))
    error = np.abs(tables.on_host(found) - tables.on_host(expected)).max()
    return [ms(ours), ms(theirs), times(theirs, ours), f"{error:.0e}"]


def kernel_cell(job: Callable[[], object], floor: float) -> str:
    seconds = measure.kernel_seconds(job)
    return f"{ms(sum(seconds.values()) - seconds['other'])} / {ms(floor)}"


def as_codes(frame: Any) -> Any:
    """On the GPU, and without the named categories that nvForest lacks."""
    codes = {c: frame[c].cat.codes.where(frame[c].notna()) for c in frame.select_dtypes("category")}
    return cupy.ascontiguousarray(cupy.asarray(frame.assign(**codes).to_numpy("float32")))


def race_prediction(
    name: str, model: bytearray, shape: Shape, rows: Any, rival: bool
) -> list[Cell]:
    booster, count = load(model), rows.shape[0]
    with measure.stock():
        booster.inplace_predict(rows[:100])
    # Sapwood prepares a model for many rows once it has been used enough to repay that.
    for _ in range(20 if isinstance(rows, cupy.ndarray) else 3):
        booster.inplace_predict(rows)
    # A step reads a node and a value from shared memory.
    floor = 2 * shape.steps * count / measure.lanes_per_second(32)
    return [
        *(name, shape.depth, "predict", f"{count:,}"),
        *compare(lambda b: b.inplace_predict(rows), lambda: booster, count),
        functools.partial(kernel_cell, lambda: booster.inplace_predict(rows), floor),
        nvforest_ms(model, rows) if rival else "",
    ]


def race_explanations(
    name: str, case: Case, model: bytearray, shape: Shape, x: Any
) -> Iterator[list[Cell]]:
    booster = load(model)
    # For each point a split takes seven multiplies or adds, and about as many for its partners.
    for job, count, operations in (
        ("contribs", case.shap_rows, 7),
        ("interactions", case.interaction_rows, 14),
    ):
        if count == 0:
            continue
        matrix = xgb.DMatrix(repeated(x, count))

        def explain(b: xgb.Booster, job: str = job, matrix: xgb.DMatrix = matrix) -> Any:
            flags: dict[str, Any] = {f"pred_{job}": True}
            return b.predict(matrix, **flags)

        with measure.stock():
            explain(booster, matrix=xgb.DMatrix(repeated(x, 64)))
        floor = operations * shape.products * count / measure.lanes_per_second(128)
        yield [
            *(name, shape.depth, job, f"{count:,}"),
            *compare(explain, lambda: load(model), count),
            functools.partial(kernel_cell, functools.partial(explain, booster), floor),
            "",
        ]


def race(name: str, case: Case) -> None:
    x, model = trained(case)
    shape, rows = shape_of(model), repeated(x, case.rows)
    explanations = list(race_explanations(name, case, model, shape, x))
    lines = [race_prediction(name, model, shape, rows, "multi_strategy" not in case.params)]
    if name.startswith("depth"):
        first = compare(lambda b: b.inplace_predict(rows), lambda: load(model), case.rows)
        lines.append([name, shape.depth, "first predict", f"{case.rows:,}", *first, "", ""])
    if hasattr(x, "iloc"):
        lines.append(race_prediction(f"{name}, as codes", model, shape, as_codes(rows), True))
    for line in lines + explanations:
        measure.row(*(cell() if callable(cell) else cell for cell in line))


def through_shap() -> None:
    import shap

    x, model = trained(CASES["depth 8"])
    rows = tables.on_host(x[:100_000])
    cells = compare(lambda b: shap.TreeExplainer(b)(rows).values, lambda: load(model), len(rows))
    measure.row("depth 8", 8, "shap.TreeExplainer", f"{len(rows):,}", *cells, "", "")


if __name__ == "__main__":
    measure.heading(
        *("model", "depth", "call", "rows", "Sapwood ms", "stock ms", "speed", "difference"),
        *("kernels / floor ms", "nvForest / its kernels ms"),
    )
    for each in filter(measure.wanted, CASES):
        race(each, CASES[each])
    if measure.wanted("shap"):
        through_shap()

"""The held-out metric is XGBoost's, on real tables and on those that strain fixed-point sums.

The real tables are in the folder that SAPWOOD_TEST_DATA names, as `<name>.csv.gz` with the labels
in `target*` columns, or as `<name>.svm.gz`. The emulator gets fewer rows and rounds.
"""

import functools
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from helpers import (
    CUDA_HOST,
    EMULATED,
    assert_same_inference,
    on_device,
    stock_xgboost,
    table,
    train_both,
)
from sklearn.datasets import load_svmlight_file
from sklearn.metrics import log_loss, root_mean_squared_error

pytestmark = pytest.mark.slow

TOLERANCE = 0.005
BINARY = {"objective": "binary:logistic"}
TASKS = {
    "adult": BINARY,
    "agaricus": BINARY,
    "airline": BINARY,
    "california_housing": {},
    "covertype": {"objective": "multi:softprob", "num_class": 7},
    "energy": {"multi_strategy": "multi_output_tree"},
    "higgs": BINARY,
    "lambdarank": {"objective": "rank:ndcg"},
    "mnist": {"objective": "multi:softprob", "num_class": 10},
    "nhanes1": {"objective": "survival:cox"},
    "veterans": {"objective": "survival:aft"},
}


def folder():
    if not os.environ.get("SAPWOOD_TEST_DATA"):
        pytest.skip("SAPWOOD_TEST_DATA names no folder of real tables")
    return Path(os.environ["SAPWOOD_TEST_DATA"])


@functools.cache
def load(name):
    """Features, and the arguments of a DMatrix that hold the labels."""
    if (path := folder() / f"{name}.svm.gz").exists():
        x, y, queries = load_svmlight_file(path, query_id=True)
        return x, {"label": y} | ({"qid": queries} if len(queries) else {})
    x = pd.read_csv(folder() / f"{name}.csv.gz").sample(frac=1, random_state=0)
    y = np.stack([x.pop(column) for column in list(x) if column.startswith("target")], axis=1)
    x = x.astype(dict.fromkeys(x.select_dtypes(exclude="number"), "category"))
    if name == "veterans":
        return x, {"label_lower_bound": y[:, 0], "label_upper_bound": y[:, 1]}
    return x, {"label": y.squeeze()}


def split(name, rows=None, fold=0):
    x, labels = load(name)
    units = labels.get("qid", np.arange(x.shape[0]))[:rows]
    parts = np.flatnonzero(units % 4 != fold), np.flatnonzero(units % 4 == fold)
    features = getattr(x, "iloc", x)
    return [xgb.DMatrix(features[p], **{k: v[p] for k, v in labels.items()}) for p in parts]


def metric(booster, matrix):
    return float(booster.eval(matrix).rpartition(":")[2])


def test_every_table_has_a_task():
    assert {path.name.partition(".")[0] for path in folder().glob("*.gz")} == TASKS.keys()


@pytest.mark.parametrize("name", TASKS)
def test_real_tables(name):
    params = TASKS[name] | ({"max_depth": 4} if EMULATED else {"eta": 0.1})
    rounds = (5 if EMULATED else 50) // (4 if name == "mnist" else 1)
    # One flipped tie moves the metric of a small table, so there every row is held out in turn.
    folds = 1 if EMULATED or load(name)[0].shape[0] > 10_000 else 4
    scores = []
    for fold in range(folds):
        training, held_out = split(name, 2000 if EMULATED else None, fold)
        expected, found = train_both(params, training, rounds)
        if CUDA_HOST and name == "lambdarank":  # Its ranking gradients are not the CPU's.
            with stock_xgboost():
                rival = metric(xgb.train(params | {"device": "cuda"}, training, rounds), held_out)
        else:
            rival = metric(expected, held_out)
        with on_device("predict"):
            scores.append([metric(found, held_out), metric(expected, held_out), rival])
    found, *stock = np.mean(scores, axis=0)
    assert any(found == pytest.approx(score, rel=TOLERANCE) for score in stock), (found, stock)


@pytest.mark.parametrize("method", ["uniform", "gradient_based"])
@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=pytest.mark.gpu) if "num_class" in TASKS[n] else n for n in TASKS],
)
def test_real_tables_with_sampling(name, method):
    params = TASKS[name] | {"subsample": 0.5, "sampling_method": method, "max_depth": 4}
    params |= {"colsample_bytree": 0.9, "colsample_bylevel": 0.9, "colsample_bynode": 0.7}
    training, held_out = split(name, 1500 if EMULATED or name == "mnist" else 20_000)
    rounds = 4 if EMULATED or name == "mnist" else 20

    def scores(device, seeds):
        runs = (params | {"device": device, "seed": seed} for seed in range(seeds))
        return [metric(xgb.train(run, training, rounds), held_out) for run in runs]

    stock = scores("cpu", 10)
    with on_device("train", "predict"):
        found = np.mean(scores("cuda", 2 if EMULATED else 10))
    assert found == pytest.approx(np.mean(stock), rel=TOLERANCE, abs=np.ptp(stock))


@pytest.mark.parametrize("name", ["higgs", "covertype", "california_housing"])
def test_the_main_job(name):
    x, labels = load(name)
    rows = 2000 if EMULATED else len(x)
    x, y = x.select_dtypes("number").to_numpy("float32")[:rows], labels["label"][:rows]
    options = {"n_estimators": 3, "max_depth": 4} if EMULATED else {"learning_rate": 0.1}
    regression = name == "california_housing"
    estimator = xgb.XGBRegressor if regression else xgb.XGBClassifier

    def loss(model, held_out):
        model.fit(x[~held_out], y[~held_out])
        if regression:
            return root_mean_squared_error(y[held_out], model.predict(x[held_out]))
        return log_loss(y[held_out], model.predict_proba(x[held_out]), labels=model.classes_)

    # The two sides have their own cuts, so every row is held out in turn.
    folds = [np.arange(rows) * 4 // rows == fold for fold in range(1 if EMULATED else 4)]
    expected = np.mean([loss(estimator(**options), fold) for fold in folds])
    model = estimator(device="cuda", **options)
    with on_device("train", "predict"):
        found = np.mean([loss(model, fold) for fold in folds])
    assert found == pytest.approx(expected, rel=TOLERANCE)
    assert_same_inference(model.get_booster(), xgb.DMatrix(x[:40]))


ROWS, ROUNDS = (3000, 6) if EMULATED else (200_000, 50)


def assert_same_metric(params, training, held_out, rounds=ROUNDS):
    expected, found = (metric(b, held_out) for b in train_both(params, training, rounds))
    assert found == pytest.approx(expected, rel=TOLERANCE, abs=0)


@pytest.mark.parametrize("tail", ["cauchy", "lognormal", "one outlier"])
def test_heavy_tailed_targets(tail):
    x, y = table(ROWS)
    rng = np.random.default_rng(1)
    noise = {
        "cauchy": rng.standard_cauchy(ROWS),
        "lognormal": rng.lognormal(-4, 4, ROWS),
        "one outlier": 1e9 * (np.arange(ROWS) == 0),
    }[tail]
    # The outliers would hide the error on ordinary rows from any mean, so compare medians.
    fresh, truth = table(ROWS, seed=1)
    params = {"max_depth": 5, "base_score": 0, "eta": 0.1}
    expected, found = (
        np.median(np.abs(booster.inplace_predict(fresh) - truth))
        for booster in train_both(params, xgb.DMatrix(x, y + noise), ROUNDS)
    )
    assert found == pytest.approx(expected, rel=TOLERANCE)


@pytest.mark.parametrize("by_region", [False, True])
def test_weights_from_a_millionth_to_ten_million(by_region):
    x, y = table(ROWS)
    order = np.argsort(np.argsort(x[:, 0])) if by_region else np.arange(ROWS)
    weights = np.geomspace(1e-6, 1e7, ROWS)[order]
    training = xgb.DMatrix(x, y, weight=weights)
    assert_same_metric({"max_depth": 5, "eta": 0.1}, training, xgb.DMatrix(*table(ROWS, seed=1)))


@pytest.mark.parametrize("scale", [1, 100_000])
def test_one_positive_in_100_000(scale):
    def rare(seed):
        x, y = table(100_000 if EMULATED else 2_000_000, 3, seed=seed)
        return xgb.DMatrix(x, y > np.quantile(y, 1 - 1e-5))

    params = BINARY | {"max_depth": 2 if EMULATED else 4, "scale_pos_weight": scale}
    params |= {"min_child_weight": 0.001, "max_delta_step": 1}
    assert_same_metric(params, rare(0), rare(1), 3 if EMULATED else 30)


@pytest.mark.parametrize("floor", [{}, {"min_child_weight": 0, "reg_lambda": 1e-3}])
def test_many_rounds_on_separable_data(floor):
    def separable(seed):
        # On a grid that training covers: the loss at any other point would be all that counted, and
        # where it falls turns on the last bit of a gain.
        steps = 3 if EMULATED else 15
        x = np.random.default_rng(seed).integers(-steps, steps, (steps**2 * 60, 2)) / 10
        return xgb.DMatrix(x, x[:, 0] + x[:, 1] > 0.05)

    params = BINARY | floor | {"max_depth": 2, "eta": 1 if EMULATED else 0.3}
    # The loss ends a few roundings of a probability from zero, where one bit of `eta` moves the
    # CPU's own by 0.3%. So several tables are averaged.
    rounds, tables = (200, 1) if EMULATED else (2000, 6)
    held_out = separable(tables)
    pairs = [train_both(params, separable(seed), rounds) for seed in range(tables)]
    expected, found = np.mean([[metric(b, held_out) for b in pair] for pair in pairs], axis=0)
    assert found == pytest.approx(expected, rel=TOLERANCE, abs=0)

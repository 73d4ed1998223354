"""Quantiles and bins found on the device."""

import itertools

import sapwood

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xgboost as xgb
from helpers import (
    Batches,
    assert_same_inference,
    assert_same_trees,
    cuts_of,
    frame,
    on_cpu,
    on_device,
    ran_on,
    setting,
    stock_quantiles,
    table,
    train_both,
    trees_of,
)
from xgboost.core import XGBoostError

PARAMS = {"device": "cuda", "max_depth": 3, "min_child_weight": 5}


def binned(*arguments, **options):
    with on_device("bin"):
        return sapwood.QuantileDMatrix(*arguments, **options)


def hard_columns(rows):
    rng = np.random.default_rng(0)
    columns = [
        np.where(rng.random(rows) < 0.3, np.nan, rng.normal(size=rows)),
        np.arange(rows),
        np.arange(rows) // 7 % 90,  # Runs of equal neighbours.
        rng.pareto(0.5, rows),
        rng.geometric(0.02, rows),
        np.where(rng.random(rows) < 0.9, 0, rng.normal(size=rows)),
        np.where(np.arange(rows) % 1000 < 700, rng.integers(0, 5, rows), rng.normal(size=rows)),
        np.full(rows, np.nan),
    ]
    return np.stack(columns, axis=1, dtype="float32")


WEIGHTS = {
    "none": lambda rng, rows: None,
    "whole": lambda rng, rows: rng.integers(0, 4, rows),
    "past 2^24": lambda rng, rows: rng.integers(1, 10**6, rows),
    "spread": lambda rng, rows: rng.lognormal(0, 3, rows) * (rng.random(rows) < 0.6),
}


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize(
    ("max_bin", "layout", "settings"),
    [
        (2, np.asarray, {}),
        (7, np.asarray, {"_SAPWOOD_CHUNK_CELLS": 9000}),
        (16, scipy.sparse.csr_matrix, {"_SAPWOOD_SKETCH_BYTES": 30000}),
        (256, np.asarray, {"_SAPWOOD_CHUNK_CELLS": 20000}),
    ],
)
def test_cuts_are_xgboosts(max_bin, layout, settings, weights):
    x = layout(hard_columns(9000))
    options = {"weight": WEIGHTS[weights](np.random.default_rng(1), 9000), "max_bin": max_bin}
    with setting(**settings):
        assert cuts_of(binned(x, **options)) == cuts_of(stock_quantiles(x, **options))


@pytest.mark.parametrize("rows", [1, 2, 3, 17, 18, 34, 35, 69, 70, 259, 515])
def test_cuts_are_xgboosts_where_queues_just_fill(rows):
    x = hard_columns(rows)
    assert cuts_of(binned(x, max_bin=2)) == cuts_of(stock_quantiles(x, max_bin=2))


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("rows", "max_bin", "weights"),
    [(2_000_000, 256, "none"), (1_000_000, 2048, "spread"), (20_000_000, 256, "none")],
)
def test_cuts_of_a_tall_table_are_xgboosts(rows, max_bin, weights):
    x = hard_columns(rows)
    options = {"weight": WEIGHTS[weights](np.random.default_rng(1), rows), "max_bin": max_bin}
    assert cuts_of(binned(x, **options)) == cuts_of(stock_quantiles(x, **options))


def test_cuts_are_xgboosts_where_the_last_rows_weigh_much():
    x, _ = table(400, 2)
    x[200:, 1] = 0
    options = {"weight": np.linspace(1e6, 1e8, 400), "max_bin": 16}
    assert cuts_of(binned(x, **options)) == cuts_of(stock_quantiles(x, **options))


def test_cuts_are_xgboosts_where_a_features_rows_weigh_nothing():
    x, _ = table(100, 2)
    x[50:, 1] = np.nan
    options = {"weight": 1.0 * (np.arange(100) >= 50), "max_bin": 16}
    assert cuts_of(binned(x, **options)) == cuts_of(stock_quantiles(x, **options))


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_matrix, pd.DataFrame])
@pytest.mark.parametrize("weighted", [False, True])
def test_few_distinct_values_give_xgboosts_cuts_and_model(weighted, layout):
    x, y = table(1500, 5, missing=0.2)
    x = np.round(x * [0, 0.5, 3, 10, 25]).astype("float32")
    weights = np.random.default_rng(0).integers(0, 4, len(y)) if weighted else None
    stock = stock_quantiles(layout(x), y, weight=weights)
    with setting(_SAPWOOD_CHUNK_CELLS=1000):
        ours = binned(layout(x), y, weight=weights)
    assert cuts_of(ours) == cuts_of(stock)
    assert ours.num_nonmissing() == stock.num_nonmissing()
    assert trees_of(xgb.train(PARAMS, ours, 2)) == trees_of(xgb.train(PARAMS, stock, 2))


@pytest.mark.parametrize("max_bin", [16, 256, 700])
@pytest.mark.parametrize("missing", [0, 0.3])
def test_xgboosts_own_code_reads_the_same_bins(missing, max_bin):
    x, y = frame(900, (3, 40), missing)
    ours = binned(x, y, max_bin=max_bin)
    stock = stock_quantiles(x, y, ref=ours, max_bin=max_bin)
    assert cuts_of(stock) == cuts_of(ours)
    assert (stock.get_data() != ours.get_data()).nnz == 0
    expected, found = train_both(PARAMS | {"max_bin": max_bin}, ours)
    assert_same_trees(expected, found)
    assert_same_inference(found, ours)


@pytest.mark.parametrize("kind", [binned, stock_quantiles, xgb.QuantileDMatrix, xgb.DMatrix])
def test_a_reference_gives_its_cuts(kind):
    x, y = table(600, missing=0.1)
    reference = kind(x[:300], y[:300])
    booster = xgb.train(PARAMS, reference, 2)
    ours = binned(x * 2, y, ref=reference)
    stock = stock_quantiles(x * 2, y, ref=reference)
    assert cuts_of(ours) == cuts_of(stock)
    np.testing.assert_array_equal(booster.predict(ours), on_cpu(booster).predict(stock))


def test_batches_from_an_iterator():
    x, y = table(900, 4, missing=0.1)
    ours, stock = binned(Batches(x, y, [100, 101, 700])), stock_quantiles(x, y)
    np.testing.assert_array_equal(ours.get_label(), y)
    assert trees_of(xgb.train(PARAMS, ours, 2)) == trees_of(xgb.train(PARAMS, stock, 2))


def test_a_wide_sparse_table():
    rng = np.random.default_rng(0)
    x = scipy.sparse.random(400, 5000, 0.002, "csr", "float32", rng)
    y = np.asarray(x[:, :2500].sum(axis=1)).ravel()
    ours, stock = binned(x, y), stock_quantiles(x, y)
    assert cuts_of(ours) == cuts_of(stock)
    assert (stock.get_data() != ours.get_data()).nnz == 0


def test_queries_weigh_their_rows():
    x, y = table(300, 3)
    options = {"qid": np.arange(300) // 30, "weight": np.arange(10) + 1}
    assert cuts_of(binned(x, y > 0, **options)) == cuts_of(stock_quantiles(x, y > 0, **options))


def fitted(x, y, **options):
    with on_device("bin", "train"):
        return xgb.XGBRegressor(n_estimators=2, **PARAMS).fit(x, y, **options)


def test_an_estimator_bins_its_table_and_evaluation_sets():
    x, y = table(400)
    before = sum(sapwood.stats()["bin"].values())
    model = fitted(x[:300], y[:300], eval_set=[(x[300:], y[300:])], verbose=False)
    assert sum(sapwood.stats()["bin"].values()) == before + 2
    error = np.sqrt(np.mean((on_cpu(model.get_booster()).inplace_predict(x[300:]) - y[300:]) ** 2))
    assert model.evals_result()["validation_0"]["rmse"][-1] == pytest.approx(error, rel=1e-6)


def test_an_estimator_on_the_cpu_is_left_alone():
    before = sapwood.stats()["bin"]
    xgb.XGBRegressor(n_estimators=1).fit(*table(50))
    assert sapwood.stats()["bin"] == before


def read_only(x, _):
    x = x.copy()
    x.flags.writeable = False
    return x


def memory_mapped(x, folder):
    np.save(folder / "x.npy", x)
    return np.load(folder / "x.npy", mmap_mode="r")


FORMS = {
    **{dtype: lambda x, _, t=dtype: x.astype(t) for dtype in ("f2", "f8", "i1", "u2", "i8")},
    "fortran": lambda x, _: np.asfortranarray(x),
    "slice": lambda x, _: x.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
    "negative strides": lambda x, _: x[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": read_only,
    "memory-mapped": memory_mapped,
    "nullable": lambda x, _: pd.DataFrame(x).astype({0: "Int32", 1: "Float64", 3: "boolean"}),
    "arrow-backed": lambda x, _: pd.DataFrame(x).astype(
        {0: "int16[pyarrow]", 1: "double[pyarrow]", 3: "bool[pyarrow]"}
    ),
    "booleans": lambda x, _: pd.DataFrame(x).astype({3: bool}),
    "arrow": lambda x, _: pytest.importorskip("pyarrow").table(list(x.T), names=list("abcd")),
    "polars": lambda x, _: pytest.importorskip("polars").DataFrame(x),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_table_in_any_form_gives_the_clean_arrays_model(form, tmp_path):
    x, y = table(300, 4)
    x = np.round(np.abs(x + 4) * 9)
    x[:, 3] = y > 1
    held = FORMS[form](x, tmp_path)
    expected, found = fitted(x, y), fitted(held, y)
    assert trees_of(found.get_booster()) == trees_of(expected.get_booster())
    with on_device("predict"):
        np.testing.assert_array_equal(found.predict(held), expected.predict(x))


@pytest.mark.parametrize("dtype", ["Float32", "Int64", "float[pyarrow]"])
def test_nulls_are_missing_values(dtype):
    x, y = table(300, 3, missing=0.3)
    x = np.round(x * 9)
    found = fitted(pd.DataFrame(x).astype(dtype), y)
    assert trees_of(found.get_booster()) == trees_of(fitted(x, y).get_booster())


def test_categories_unused_or_in_another_order():
    x, y = frame(400, (9,), missing=0.1)
    x["of9"] = x["of9"].cat.add_categories("unused")
    other = x.assign(of9=x["of9"].cat.reorder_categories(x["of9"].cat.categories[::-1]))
    model = fitted(x, y, eval_set=[(x.copy(), y), (other, y)], verbose=False)
    assert_same_trees(xgb.train(PARAMS | {"device": "cpu"}, binned(x, y), 2), model.get_booster())
    assert model.evals_result()["validation_0"] == model.evals_result()["validation_1"]
    np.testing.assert_array_equal(model.predict(other), model.predict(x))


@pytest.mark.parametrize(
    ("value", "options", "message"),
    [
        (np.inf, {}, "contains `inf`"),
        (-np.inf, {}, "contains `inf`"),
        (1e300, {}, "too large"),
        (-1, {"feature_types": ["c", "q"]}, "Invalid categorical value"),
    ],
)
@pytest.mark.parametrize("kind", [sapwood.QuantileDMatrix, xgb.QuantileDMatrix])
def test_bad_values_get_xgboosts_error(kind, value, options, message):
    x = np.arange(20.0).reshape(10, 2)
    x[3, 0] = value
    with pytest.raises(XGBoostError, match=message):
        kind(x, **options)


def test_infinity_may_be_the_missing_value():
    x, _ = table(100, 2, missing=0.2)
    assert cuts_of(binned(np.nan_to_num(x, nan=np.inf), missing=np.inf)) == cuts_of(binned(x))


def test_memory_runs_out_at_each_allocation(fallback_allowed):
    x, y = table(100, 3, missing=0.1)
    expected = stock_quantiles(x, y)
    for allocation in itertools.count(1):
        before = sapwood.stats()["bin"].get("fallback")
        with setting(_SAPWOOD_FAIL_ALLOCATION=allocation):
            found = sapwood.QuantileDMatrix(x, y)
        assert (found.get_data() != expected.get_data()).nnz == 0
        np.testing.assert_array_equal(found.get_label(), y)
        if sapwood.stats()["bin"].get("fallback") == before:
            break
    assert allocation > 3


def test_training_that_falls_back_uses_the_same_bins(fallback_allowed):
    matrix = binned(*table(300))
    # Before 3.4, XGBoost's GPU code can miss the best split where this limit binds.
    params = PARAMS | {"min_child_weight": 0.5}
    with setting(_SAPWOOD_FAIL_ALLOCATION=1), ran_on("fallback", "train"):
        found = xgb.train(params, matrix, 2)
    np.testing.assert_allclose(
        found.predict(matrix), xgb.train(params, matrix, 2).predict(matrix), atol=1e-5
    )

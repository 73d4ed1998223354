"""Sparse rows whose columns are out of order, or repeated."""

import sapwood

import numpy as np
import pytest
import scipy.sparse
import xgboost as xgb
from helpers import (
    CUDA_HOST,
    assert_same_inference,
    assert_same_trees,
    on_cpu,
    on_device,
    on_gpu,
    ran_on,
    table,
)
from xgboost.core import XGBoostError

ROWS = 200


def scrambled(columns, per_row, repeats):
    rng = np.random.default_rng(4)
    indices = np.concatenate([rng.choice(columns, per_row, replace=repeats) for _ in range(ROWS)])
    values = rng.standard_normal(len(indices), "float32")
    offsets = per_row * np.arange(ROWS + 1)
    return scipy.sparse.csr_matrix((values, indices, offsets), (ROWS, columns))


def test_inference_takes_the_last_entry_of_a_column():
    booster = xgb.train({"max_depth": 4}, xgb.DMatrix(*table(columns=20, missing=0.2)), 3)
    x = scrambled(20, 19, repeats=True)
    x.data[::5] = np.nan
    expected = on_cpu(booster).inplace_predict(x)
    with on_device("predict"):
        np.testing.assert_array_equal(on_gpu(booster).inplace_predict(x), expected)
    assert_same_inference(booster, xgb.DMatrix(x))


@pytest.mark.parametrize(("columns", "per_row"), [(8, 5), (900, 30)], ids=["dense", "sparse"])
def test_the_order_of_a_row_changes_no_tree(columns, per_row):
    x = scrambled(columns, per_row, repeats=False)
    x.data[::7] = np.nan
    y = np.random.default_rng(0).standard_normal(ROWS)
    params = {"device": "cuda", "max_depth": 3}
    with on_device("bin", "train"):
        found, expected = (
            xgb.train(params, sapwood.QuantileDMatrix(rows, y), 2)
            for rows in (x, x.sorted_indices())
        )
    assert found.save_raw() == expected.save_raw()


@pytest.mark.parametrize("kind", [xgb.DMatrix, sapwood.QuantileDMatrix])
def test_training_on_repeated_columns_falls_back_by_name(kind, monkeypatch):
    x = scrambled(8, 5, repeats=True)
    y = np.random.default_rng(0).standard_normal(ROWS)
    with pytest.raises(XGBoostError, match="repeats a column"):
        xgb.train({"device": "cuda"}, kind(x, y), 1)
    if CUDA_HOST:
        return  # The fallback is then XGBoost's own GPU code.
    monkeypatch.setenv("SAPWOOD_FALLBACK", "silent")
    matrix = kind(x, y)
    predictions = sum(sapwood.stats()["predict"].values())
    with ran_on("fallback", "train"):
        found = xgb.train({"device": "cuda"}, matrix, 6)
    # The margins outlive each refused round, so no round predicts the trees before it again.
    assert sum(sapwood.stats()["predict"].values()) - predictions <= 1
    assert_same_trees(xgb.train({"device": "cpu"}, matrix, 6), found)

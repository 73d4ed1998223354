"""The answers of sapwood.TreeExplainer."""

import itertools
import math

import sapwood

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xgboost as xgb
from helpers import BACKEND, DART, frame, needs, on_device, setting, table
from scipy.special import expit


def models():
    x, y = table(400, 4, missing=0.15)
    two = np.stack([y, y * y], axis=1)
    return {
        "regression": ({}, x, y),
        "deep": ({"max_depth": 12, "min_child_weight": 0}, x, y),
        "binary": ({"objective": "binary:logistic"}, x, y > 0),
        "classes": ({"objective": "multi:softprob", "num_class": 3}, x, np.digitize(y, [0, 1])),
        "vector leaves": ({"multi_strategy": "multi_output_tree"}, x, two),
        "dart": (DART | {"rate_drop": 0.5, "one_drop": 1}, x, y),
        "forest": ({"num_parallel_tree": 2, "subsample": 0.7}, x, y),
        "categories": ({}, *frame(400, (3, 40), missing=0.15)),
    }


def trained(name):
    params, x, y = models()[name]
    return xgb.train({"max_depth": 4} | params, xgb.DMatrix(x, y), 3), x, y


def outputs_last(array):
    return (
        np.moveaxis(array, 1, -1).squeeze(-1) if array.shape[1] == 1 else np.moveaxis(array, 1, -1)
    )


@pytest.mark.parametrize("name", models())
def test_values_and_interactions_are_xgboosts(name):
    if name == "vector leaves":
        needs(3, 4)
    booster, x, _ = trained(name)
    x = x[:150]
    explainer = sapwood.TreeExplainer(booster)
    with on_device("shap", "interactions"):
        values, interactions = explainer.shap_values(x), explainer.shap_interaction_values(x)
    expected = booster.predict(xgb.DMatrix(x), pred_contribs=True, strict_shape=True)
    np.testing.assert_allclose(values, outputs_last(expected[..., :-1]), atol=1e-5)
    np.testing.assert_allclose(explainer.expected_value, expected[0, :, -1].squeeze(), atol=1e-5)
    expected = booster.predict(xgb.DMatrix(x), pred_interactions=True, strict_shape=True)
    np.testing.assert_allclose(interactions, outputs_last(expected[..., :-1, :-1]), atol=1e-5)


def brute_force(booster, x, background):
    """Rows x background x features [x outputs]: Shapley values of the game of each pair of rows."""
    features = x.shape[1]
    pairs = np.array(list(itertools.product(range(len(x)), range(len(background)))))
    own, other = pd.DataFrame(x).iloc[pairs[:, 0]], pd.DataFrame(background).iloc[pairs[:, 1]]
    values = 0
    for subset in itertools.product([False, True], repeat=features):
        mixed = {c: (own if s else other)[c].array for c, s in zip(own, subset, strict=True)}
        margins = booster.inplace_predict(pd.DataFrame(mixed), predict_type="margin").astype(float)
        size = sum(subset)
        weights = [
            (1 if present else -1) / features / math.comb(features - 1, size - present)
            for present in subset
        ]
        values = values + np.multiply.outer(weights, margins)
    return np.moveaxis(values, 0, 1).reshape(len(x), len(background), features, *margins.shape[1:])


@pytest.mark.parametrize("table_bytes", [0, 2000, 2**30])
@pytest.mark.parametrize("name", models())
def test_background_values_are_exact(name, table_bytes):
    booster, x, _ = trained(name)
    rows, background = x[:5], x[100:170]
    with setting(_SAPWOOD_TABLE_BYTES=table_bytes), on_device("shap"):
        explainer = sapwood.TreeExplainer(booster, background)
        found = explainer.shap_values(rows)
    np.testing.assert_allclose(found, brute_force(booster, rows, background).mean(1), atol=1e-5)
    margins = booster.inplace_predict(background, predict_type="margin")
    np.testing.assert_allclose(explainer.expected_value, margins.mean(axis=0), atol=1e-5)


def test_a_chain_of_100_features_against_a_background():
    """Only the row of all ones reaches the deepest leaf, so the features that differ share it."""
    params = {"max_depth": 0, "eta": 1, "lambda": 0, "tree_method": "hist", "base_score": 0}
    x = 1 - np.eye(101, 100)
    booster = xgb.train(params, xgb.DMatrix(x, np.arange(101) == 100), 1)
    assert booster.get_dump()[0].count("leaf") == 101
    background = np.ones((1, 100))
    background[0, 10:90] = 0
    found = sapwood.TreeExplainer(booster, background).shap_values(x[-1:])
    np.testing.assert_allclose(found, (1 - background) / 80, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "output", "scale"),
    [
        ("regression", "raw", lambda margin, y: margin),
        ("binary", "probability", lambda margin, y: expit(margin)),
        ("binary", "log_loss", lambda margin, y: np.logaddexp(0, margin) - y * margin),
        ("regression", "log_loss", lambda margin, y: (margin - y) ** 2),
    ],
)
def test_scales_agree_with_shap(name, output, scale):
    shap = pytest.importorskip("shap")
    booster, x, y = trained(name)
    x, y = np.nan_to_num(x) + 1e-3, y.astype(float)  # shap breaks ties at a threshold otherwise.
    labels = y[:20] if output == "log_loss" else None
    ours = sapwood.TreeExplainer(booster, x[100:150], model_output=output)
    theirs = shap.TreeExplainer(booster, x[100:150], model_output=output)
    found = ours.shap_values(x[:20], labels)
    np.testing.assert_allclose(found, theirs.shap_values(x[:20], labels), atol=1e-5)
    base = ours.expected_value if labels is None else ours.expected_value(labels)
    margins = booster.inplace_predict(x[:20], predict_type="margin")
    np.testing.assert_allclose(found.sum(axis=1) + base, scale(margins, labels), atol=1e-5)


@pytest.mark.parametrize("columns", [5, 70])
@pytest.mark.parametrize("classes", [1, 3])
def test_pairs_and_rankings_are_parts_of_the_full_array(classes, columns):
    x, y = table(200, columns)
    x = pd.DataFrame(x).add_prefix("c")
    labels = np.stack([y ** (k + 1) for k in range(classes)], axis=1)
    explainer = sapwood.TreeExplainer(xgb.XGBRegressor(n_estimators=3, max_depth=4).fit(x, labels))
    full = explainer.shap_interaction_values(x)
    with on_device("interactions"), setting(_SAPWOOD_CHUNK_ROWS=128):
        pairs = explainer.shap_interaction_values(x, pairs=[("c1", "c2"), (2, 1), (0, 0), (3, 4)])
        top = explainer.top_interactions(x, k=3)
    np.testing.assert_allclose(pairs, full[:, [1, 2, 0, 3], [2, 1, 0, 4]], atol=1e-5)
    sizes = np.triu(np.abs(full).reshape(200, columns, columns, -1).mean(axis=(0, 3)), 1)
    best = np.unravel_index(np.argsort(-sizes, axis=None)[:3], sizes.shape)
    assert list(top["feature_1"]) == list(x.columns[best[0]])
    assert list(top["feature_2"]) == list(x.columns[best[1]])
    np.testing.assert_allclose(top["mean_abs_interaction"], sizes[best], rtol=1e-4)


def test_the_best_iteration_is_honoured():
    x, y = table(300)
    model = xgb.XGBRegressor(learning_rate=1, early_stopping_rounds=3)
    model.fit(x[:150], y[:150], eval_set=[(x[150:], y[150:])], verbose=False)
    assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()
    explainer = sapwood.TreeExplainer(model)
    found = explainer.shap_values(x[:50]).sum(axis=1) + explainer.expected_value
    np.testing.assert_allclose(found, model.predict(x[:50]), atol=1e-5)


def test_categories_in_another_order():
    booster, x, _ = trained("categories")
    other = x.assign(of40=x["of40"].cat.reorder_categories(x["of40"].cat.categories[::-1]))
    explainer = sapwood.TreeExplainer(booster)
    np.testing.assert_array_equal(explainer.shap_values(other), explainer.shap_values(x))


@pytest.mark.parametrize(
    "names",
    [
        np.uint16([5, 40_000, 9]),
        np.uint32([5, 3 << 30, 9]),
        np.int8([-5, 4, 9]),
        [b"a", b"b", b"c"],
    ],
    ids=["uint16", "uint32", "int8", "bytes"],
)
def test_categories_of_each_type(names):
    if getattr(names, "dtype", None) in (np.uint16, np.uint32):
        needs(3, 4)
    codes = np.arange(60) % 3
    x = pd.DataFrame({"kind": pd.Categorical.from_codes(codes, names), "other": np.arange(60) % 7})
    booster = xgb.train({"max_depth": 2}, xgb.DMatrix(x, codes * x["other"]), 2)
    with on_device("shap"):
        found = sapwood.TreeExplainer(booster).shap_values(x)
    expected = booster.predict(xgb.DMatrix(x), pred_contribs=True)
    np.testing.assert_allclose(found, expected[:, :-1], atol=1e-5)


def test_an_absent_entry_is_missing():
    booster, x, _ = trained("regression")
    sparse = scipy.sparse.csr_matrix(np.nan_to_num(x))
    explainer = sapwood.TreeExplainer(booster)
    for other in (sparse, xgb.DMatrix(x)):
        np.testing.assert_array_equal(explainer.shap_values(other), explainer.shap_values(x))


@pytest.mark.gpu
@pytest.mark.parametrize("library", ["cupy", "torch"])
@pytest.mark.parametrize("background", [False, True])
def test_device_arrays_stay_on_the_device(library, background):
    module = pytest.importorskip(library)
    booster, x, _ = trained("classes")
    there = module.asarray(x) if library == "cupy" else module.tensor(x, device="cuda")
    explainer = sapwood.TreeExplainer(booster, there[:50] if background else None)
    if BACKEND == "hip" and there.__dlpack_device__()[0] == 2:  # HIP, built for NVIDIA.
        with pytest.raises(RuntimeError, match="cannot read cuda memory"):
            explainer.shap_values(there)
        return
    calls = [explainer.shap_values] + [explainer.shap_interaction_values] * (not background)
    for call in calls:
        found = call(there[::2])
        assert type(found) is type(there)
        assert found.device == there.device
        np.testing.assert_array_equal(found.tolist(), call(x[::2]))

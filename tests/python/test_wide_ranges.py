"""Rows of very different weight get the CPU's leaves, or a fallback that says why not."""

import numpy as np
import pytest
import xgboost as xgb
from helpers import on_device, ran_on, table, train_both, trees_of
from xgboost.core import XGBoostError

PLAIN = {"base_score": 0, "eta": 1, "max_depth": 3}


def groups(rows, few):
    """One feature, whose value 0 marks the first `few` rows; the others take 1, 2 and 3."""
    group = np.where(np.arange(rows) < few, 0, 1 + np.arange(rows) % 3)
    return group[:, None].astype("float32"), group


def assert_same_margins(boosters, matrix):
    expected, found = (booster.predict(matrix, output_margin=True) for booster in boosters)
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=0)


@pytest.mark.parametrize("rules", [{}, {"lambda": 0, "min_child_weight": 0}])
@pytest.mark.parametrize("heavy", [3e3, 1e6, 1e9])
@pytest.mark.parametrize(("rows", "few"), [(900, 5), (30_000, 2), (900, 896)])
def test_light_rows(rows, few, heavy, rules):
    x, group = groups(rows, few)
    weights = np.random.default_rng(0).uniform(0.6, 2, rows) * np.where(group == 0, 1, heavy)
    # The heavy rows are fitted already, so that their gain hides nothing.
    matrix = xgb.DMatrix(x, np.where(group == 0, 7.3, 0), weight=weights)
    boosters = train_both(PLAIN | rules, matrix, 1)
    assert boosters[0].predict(matrix)[0] > 4
    assert_same_margins(boosters, matrix)


@pytest.mark.parametrize("large", [1e4, 1e7, 1e10])
@pytest.mark.parametrize("few", [4, 895])
def test_small_labels_beside_large_ones(few, large):
    x, group = groups(900, few)
    matrix = xgb.DMatrix(x, np.where(group == 0, 0.37, large * (4 - group)))
    boosters = train_both(PLAIN, matrix, 1)
    assert boosters[0].predict(matrix)[0] < 1
    assert_same_margins(boosters, matrix)


@pytest.mark.parametrize("light", [1e-9, 1e-14, 1e-17, 1e-30])
def test_nearly_weightless_rows_without_regularisation(light):
    # Versions with a least gain leave these rows with the rest, and others give them a leaf.
    x, group = groups(900, 5)
    matrix = xgb.DMatrix(x, np.where(group == 0, 2.3, 0), weight=np.where(group == 0, light, 1))
    params = PLAIN | {"lambda": 0, "min_child_weight": 0}
    if light < 1e-9 and xgb.train(params, matrix, 1).predict(matrix)[0] > 2:
        with pytest.raises(XGBoostError, match="wider range than 64-bit sums"):
            xgb.train(params | {"device": "cuda"}, matrix, 1)
    else:
        assert_same_margins(train_both(params, matrix, 1), matrix)


@pytest.mark.parametrize("large", [1e4, 1e8])
def test_labels_that_are_all_tiny_and_yet_far_apart(large):
    x, group = groups(900, 4)
    matrix = xgb.DMatrix(x, 1e-20 * np.where(group == 0, 0.37, large * (4 - group)))
    assert_same_margins(train_both(PLAIN, matrix, 1), matrix)


@pytest.mark.parametrize("large", [1e5, 1e9])
def test_small_exposures(large):
    x, group = groups(1200, 6)
    exposure = np.where(group == 0, 1.5, large)
    matrix = xgb.DMatrix(x, exposure * np.where(group == 0, 4, 1), base_margin=np.log(exposure))
    assert_same_margins(train_both({"objective": "count:poisson"}, matrix, 4), matrix)


@pytest.mark.parametrize("strategy", ["one_output_per_tree", "multi_output_tree"])
def test_light_rows_with_several_outputs(strategy):
    x, group = groups(900, 5)
    labels = np.outer(group == 0, [3.1, -0.02, 900])
    matrix = xgb.DMatrix(x, labels, weight=np.where(group == 0, 0.7, 1e8))
    assert_same_margins(train_both(PLAIN | {"multi_strategy": strategy}, matrix, 1), matrix)


@pytest.mark.parametrize("others", ["alike", "ones", "random"])
@pytest.mark.parametrize("few", [3, 7, 10, 25, 100])
def test_a_child_that_just_reaches_or_misses_the_least_weight(few, others):
    x, group = groups(2000, few)
    rest = {"alike": 1 / few, "ones": 1, "random": np.random.default_rng(0).uniform(0.5, 2, 2000)}
    weights = np.where(group == 0, 1 / few, rest[others])
    matrix = xgb.DMatrix(x, 5.0 * (group == 0), weight=weights)
    reaches = few * float(np.float32(1 / few)) >= 1
    for booster in train_both(PLAIN | {"max_depth": 1}, matrix, 1):
        assert (trees_of(booster)[0]["split_conditions"][0] == 1) == reaches


def beyond_the_sums(kind):
    x, group = groups(900, 5)
    if kind == "weights":
        matrix = xgb.DMatrix(x, 2.0 * (group == 0), weight=np.where(group == 0, 1.1, 1e17))
        return PLAIN, matrix, {}
    if kind == "labels":
        return PLAIN, xgb.DMatrix(x, np.where(group == 0, 1.1, 1e17)), {}
    hessians = np.where(group == 0, 1e-17, 1)
    unregularised = PLAIN | {"lambda": 0, "min_child_weight": 0}
    return unregularised, xgb.DMatrix(x), {"obj": lambda *_: (np.ones(900), hessians)}


@pytest.mark.parametrize("kind", ["weights", "labels", "Hessians"])
def test_a_range_beyond_the_sums_falls_back_by_name(kind, monkeypatch):
    params, matrix, options = beyond_the_sums(kind)
    with pytest.raises(XGBoostError, match="wider range than 64-bit sums"):
        xgb.train(params | {"device": "cuda"}, matrix, 1, **options)
    monkeypatch.setenv("SAPWOOD_FALLBACK", "silent")
    with ran_on("fallback", "train"):
        xgb.train(params | {"device": "cuda"}, matrix, 1, **options)


@pytest.mark.parametrize(
    "rules", [{"lambda": 0}, {"min_child_weight": 0}, {"lambda": 0, "min_child_weight": 0}]
)
@pytest.mark.parametrize("classes", [2, 3])
def test_late_rounds_of_a_separable_fit_stay_on_the_device(classes, rules):
    x, _ = table(300, 2)
    objective = {"objective": "multi:softprob", "num_class": 3}
    params = objective if classes == 3 else {"objective": "binary:logistic"}
    matrix = xgb.DMatrix(x, np.digitize(x[:, 0], [0, 1][: classes - 1]))
    with on_device("train"):
        xgb.train(params | rules | {"device": "cuda", "eta": 1, "max_depth": 2}, matrix, 40)

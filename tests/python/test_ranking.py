"""The objectives and metrics of ranking, against XGBoost's CPU code."""

import numpy as np
import pytest
import xgboost as xgb
from helpers import CUDA_HOST, DART, assert_same_trees, counting, on_cpu, scores, table, train_both
from xgboost.core import XGBoostError

PARAMS = {"max_depth": 3, "min_child_weight": 0.05}
# One row, a wave and its neighbours, and more than fit shared memory.
SIZES = [1, 2, 31, 32, 33, 65, 7, 300, 129]


def queries(grades=2, sizes=SIZES, weighted=True):
    x, y = table(sum(sizes))
    labels = np.digitize(y, np.linspace(0.3, 1.5, grades - 1))
    labels[34:66] = 0  # A query with nothing relevant.
    weights = np.random.default_rng(0).uniform(1, 2, len(sizes)) if weighted else None
    return xgb.DMatrix(x, labels, group=sizes, weight=weights)


@pytest.mark.parametrize(
    "extra",
    [
        {},
        {"lambdarank_num_pair_per_sample": 3},
        {"lambdarank_num_pair_per_sample": 1000, "lambdarank_normalization": False},
        {"lambdarank_score_normalization": False, "ndcg_exp_gain": False},
    ],
)
@pytest.mark.parametrize("objective", ["rank:pairwise", "rank:ndcg", "rank:map"])
def test_gradients(objective, extra):
    matrix = queries(2 if objective == "rank:map" else 4)
    with counting("gradient", 3):
        assert_same_trees(*train_both(PARAMS | extra | {"objective": objective}, matrix))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("gain", [False, True])
def test_metrics(gain, weighted):
    names = [name + end for name in ("ndcg", "map") for end in ("", "-", "@5", "@40-")]
    params = PARAMS | {"objective": "rank:pairwise", "ndcg_exp_gain": gain, "device": "cuda"}
    for grades, metrics in ((2, [*names, "pre", "pre@3"]), (5, names[:4])):
        matrix = queries(grades, weighted=weighted)
        booster = xgb.train(params | {"eval_metric": metrics}, matrix, 2)
        with counting("metric", 1), counting("metric", 0, "xgboost"):
            found = scores(booster, matrix)
        np.testing.assert_allclose(found, scores(on_cpu(booster), matrix), rtol=1e-9)


@pytest.mark.parametrize("sizes", [SIZES, None])
def test_a_classifier_is_scored_by_rank_and_by_row(sizes):
    x, y = table(sum(SIZES))
    matrix = xgb.DMatrix(x, y > 0, group=sizes)
    params = {"objective": "binary:logistic", "eval_metric": ["ndcg@9", "logloss"]}
    booster = xgb.train(params | {"device": "cuda"}, matrix, 2)
    with counting("metric", 1), counting("metric", 0, "xgboost"):
        found = scores(booster, matrix)
    np.testing.assert_allclose(found, scores(on_cpu(booster), matrix), rtol=1e-6)


def test_the_auc_of_queries_is_xgboosts():
    matrix = queries(sizes=SIZES[1:], weighted=False)
    params = PARAMS | {"objective": "rank:ndcg", "eval_metric": ["auc", "map"], "device": "cuda"}
    booster = xgb.train(params, matrix, 2)
    with counting("metric", 1), counting("metric", 1, "xgboost"):
        found = scores(booster, matrix)
    if not CUDA_HOST:  # Its GPU code breaks ties otherwise.
        np.testing.assert_allclose(found, scores(on_cpu(booster), matrix), rtol=1e-9)


@pytest.mark.parametrize(
    "extra",
    [{}, {"lambdarank_pair_method": "mean"}, {"rate_drop": 0.5} | DART],
    ids=["held margins", "sampled pairs", "dropout"],
)
def test_the_auc_with_a_query_of_one_row_is_the_cpus(extra):
    """XGBoost's GPU code adds unset memory for such a query."""
    matrix = queries(weighted=False)
    params = PARAMS | extra | {"objective": "rank:ndcg", "eval_metric": ["auc", "rmse"]}
    booster = xgb.train(params | {"device": "cuda"}, matrix, 2)
    with counting("metric", 1, "xgboost"):
        found = scores(booster, matrix)
    expected = scores(on_cpu(booster), matrix)
    assert found[0] == pytest.approx(expected[0], rel=1e-9)
    assert found[1] == pytest.approx(expected[1], rel=1e-6)


@pytest.mark.parametrize(
    ("extra", "sizes"),
    [
        ({"lambdarank_pair_method": "mean"}, SIZES),
        ({"lambdarank_unbiased": True, "lambdarank_bias_norm": 2}, SIZES),
        ({}, [8193]),
    ],
)
def test_what_the_kernel_lacks_gets_xgboosts_gradients(extra, sizes):
    params = PARAMS | extra | {"objective": "rank:ndcg"}
    with counting("gradient", 2, "xgboost"), counting("gradient", 0):
        boosters = train_both(params, queries(sizes=sizes), 2)
    if not CUDA_HOST:
        assert_same_trees(*boosters)


def test_new_queries_are_followed():
    def fit(device, regrouped):
        matrix = queries(weighted=False)
        booster = xgb.Booster(PARAMS | {"objective": "rank:ndcg", "device": device}, [matrix])
        for k in range(6):
            if k == 4:
                matrix = regrouped(matrix)
                matrix.set_group([300, 300])
            booster.update(matrix, k)
        return booster

    # XGBoost's objective keeps the queries that a matrix first had, so it gets another matrix.
    other = queries(weighted=False)
    with counting("gradient", 6):
        assert_same_trees(fit("cpu", lambda _: other), fit("cuda", lambda same: same))


def test_weights_of_rows_get_xgboosts_error():
    matrix = queries(weighted=False)
    matrix.set_weight(np.ones(matrix.num_row()))
    with pytest.raises(XGBoostError, match="weight"):
        xgb.train({"objective": "rank:ndcg", "device": "cuda"}, matrix, 1)

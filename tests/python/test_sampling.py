"""Sampled runs cannot match XGBoost draw for draw, so these test counts and distributions."""

import numpy as np
import pytest
import scipy.stats
import xgboost as xgb
from helpers import assert_same_inference, on_device, table, trees_of

# Seeds are fixed, so a test that passes once always does.
UNLIKELY = 1e-4


def grow(params, matrix, rounds=1, **options):
    with on_device("train"):
        return xgb.train(params | {"device": "cuda"}, matrix, rounds, **options)


def weights_given_to_rows(params, sizes, rounds):
    """How much each row counts in each tree.

    Every row is a target of its own, with no gradient in the others, so the root's weight for that
    target tells whether the row was drawn, and by how much it was scaled.
    """
    rows, huge = len(sizes), 1e6
    params = params | {"multi_strategy": "multi_output_tree", "eta": 1, "reg_lambda": huge}
    params |= {"min_child_weight": 0, "max_depth": 1}
    gradients = -np.diag(sizes), np.full((rows, rows), 1e-4)
    matrix = xgb.DMatrix(np.zeros((rows, 1)), np.zeros((rows, rows)))
    trees = trees_of(grow(params, matrix, rounds, obj=lambda *_: gradients))
    return np.array([tree["leaf_weights"] for tree in trees]) * huge / sizes


def assert_binomial(counts, trials, chances):
    tails = scipy.stats.binom(trials, chances)
    assert np.minimum(tails.cdf(counts), tails.sf(counts - 1)).min() > UNLIKELY / np.size(counts)


def test_uniform_rows_are_independent_and_equally_likely():
    weights = weights_given_to_rows({"subsample": 0.3, "num_parallel_tree": 4}, np.ones(16), 50) * 4
    drawn = weights > 0
    np.testing.assert_allclose(weights[drawn], 1, rtol=1e-4)
    assert_binomial(drawn.sum(axis=0), len(drawn), 0.3)
    together = drawn.T.astype(int) @ drawn
    assert_binomial(together[np.triu_indices(16, 1)], len(drawn), 0.09)
    for lag in (1, 4):  # The next tree of a forest, and the next round.
        assert_binomial((drawn[lag:] & drawn[:-lag]).sum(), drawn[lag:].size, 0.09)


def test_gradient_based_rows_are_drawn_by_size_and_scaled_back():
    sizes = np.array([1.0] * 8 + [3.0] * 6 + [100.0] * 2)
    chances = np.minimum(1, sizes * 6 / 26)  # Two are sure; the other six are shared by size.
    params = {"subsample": 0.5, "sampling_method": "gradient_based"}
    weights = weights_given_to_rows(params, sizes, 150)
    assert_binomial((weights > 0).sum(axis=0), len(weights), chances)
    # The threshold comes from sizes rounded to four bits.
    np.testing.assert_allclose(weights.max(axis=0), 1 / chances, rtol=2**-4)


@pytest.mark.parametrize("fraction", [0.05, 0.5, 0.95])
def test_the_cover_counts_the_rows_drawn(fraction):
    params = {"subsample": fraction, "max_depth": 2, "num_parallel_tree": 6}
    trees = trees_of(grow(params, xgb.DMatrix(*table(4000, 3))))
    counts = np.array([tree["sum_hessian"][0] for tree in trees])
    assert len(set(counts)) > 1
    assert_binomial(counts, 4000, fraction)


def test_gradient_based_sums_are_unbiased():
    x, y = table(4000, 2)
    params = {"subsample": 0.2, "sampling_method": "gradient_based", "max_depth": 1, "eta": 0}
    trees = trees_of(grow(params, xgb.DMatrix(x, y), 25))
    covers = [tree["sum_hessian"][0] for tree in trees]
    assert scipy.stats.ttest_1samp(covers, 4000).pvalue > UNLIKELY


def features_by_level(tree):
    levels, nodes = [], [0]
    while nodes := [n for n in nodes if tree["left_children"][n] >= 0]:
        levels.append({tree["split_indices"][n] for n in nodes})
        nodes = [tree[side][n] for n in nodes for side in ("left_children", "right_children")]
    return levels


def cube(columns):
    """Every combination of some flags, of which the earlier always give the better split."""
    x = np.arange(2**columns)[:, None] >> np.arange(columns) & 1
    return x, x @ 0.8 ** np.arange(columns)


FOREST = {"reg_lambda": 0, "num_parallel_tree": 20, "eta": 0}


@pytest.mark.parametrize(("fraction", "kept"), [(0.01, 1), (0.5, 3), (0.7, 4)])
def test_a_tree_gets_its_share_of_the_columns(fraction, kept):
    trees = trees_of(grow(FOREST | {"colsample_bytree": fraction}, xgb.DMatrix(*cube(6)), 3))
    used = [set().union(*features_by_level(tree)) for tree in trees]
    assert {len(features) for features in used} == {kept}
    assert_binomial(np.bincount([f for each in used for f in each], minlength=6), 60, kept / 6)


@pytest.mark.parametrize("policy", ["depthwise", "lossguide"])
def test_a_level_shares_one_draw_and_a_node_has_its_own(policy):
    matrix, params = xgb.DMatrix(*cube(6)), FOREST | {"max_depth": 3, "grow_policy": policy}
    by_level, by_node = (
        [features_by_level(tree) for tree in trees_of(grow(params | {name: 0.34}, matrix))]
        for name in ("colsample_bylevel", "colsample_bynode")
    )
    assert {len(level) for tree in by_level for level in tree} == {1}
    assert max(len(tree) for tree in by_level) == 3
    assert max(len(level) for tree in by_node for level in tree) > 2


SAMPLINGS = {
    "tree": {"colsample_bytree": 0.34},
    "level": {"colsample_bylevel": 0.34},
    "node": {"colsample_bynode": 0.34},
    "all": {"colsample_bytree": 0.84, "colsample_bylevel": 0.8, "colsample_bynode": 0.5},
}


@pytest.mark.parametrize("weights", [None, [1, 0, 2, 8, 4, 1]])
@pytest.mark.parametrize("name", SAMPLINGS)
def test_roots_use_each_feature_as_often_as_xgboosts_do(name, weights):
    matrix = xgb.DMatrix(*cube(6), feature_weights=weights)
    params = FOREST | SAMPLINGS[name] | {"max_depth": 1}
    boosters = xgb.train(params, matrix, 100), grow(params, matrix, 12)
    counts = np.array(
        [np.bincount([t["split_indices"][0] for t in trees_of(b)], minlength=6) for b in boosters]
    )
    assert scipy.stats.chi2_contingency(counts[:, counts.any(axis=0)]).pvalue > UNLIKELY
    assert counts[1, 5] == 0  # It never has a worse feature for a rival.
    assert (counts[1, 1] == 0) == (weights is not None)


@pytest.mark.parametrize("name", ["subsample", *SAMPLINGS["all"]])
def test_the_seed_decides_the_draw(name):
    matrix = xgb.DMatrix(*table(200))
    models = [
        trees_of(grow({name: 0.5, "seed": seed, "max_depth": 3}, matrix, 3)) for seed in (1, 1, 2)
    ]
    assert models[0] == models[1] != models[2]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("estimator", [xgb.XGBRFRegressor, xgb.XGBRFClassifier])
def test_random_forests(estimator, weighted):
    x, y = table(2500, 4, missing=0.05)
    if estimator is xgb.XGBRFClassifier:
        y = np.digitize(y, [-0.5, 0.5])
    weights = np.where(np.nan_to_num(x[:500, 0]) > 0, 5, 0.5) if weighted else None

    def fit(device, seed=0, dtype="float32"):
        model = estimator(device=device, n_estimators=10, max_depth=3, random_state=seed)
        return model.fit(x[:500].astype(dtype), y[:500], sample_weight=weights)

    stock = [fit("cpu", seed).score(x[500:], y[500:]) for seed in range(20)]
    with on_device("train", "predict"):
        single, double = fit("cuda"), fit("cuda", dtype="float64")
        score = single.score(x[500:], y[500:])
    assert abs(score - np.mean(stock)) < 4 * np.std(stock)
    assert trees_of(single.get_booster()) == trees_of(double.get_booster())
    assert_same_inference(single.get_booster(), xgb.DMatrix(x[:30]))

"""Drawn tables and parameter mixes give what XGBoost's CPU code gives."""

import copy
from dataclasses import dataclass

import numpy as np
import pytest
import scipy.sparse
import xgboost as xgb
from helpers import (
    DART,
    EMULATED,
    assert_same_inference,
    expected_in_place,
    is_refused,
    on_device,
    on_gpu,
    table,
    train_both,
    trees_of,
)
from hypothesis import HealthCheck, assume, event, given, settings
from hypothesis import strategies as st

seeded = settings(
    max_examples=60 if EMULATED else 600,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)

COLUMNS = {
    "normal": lambda rng, rows: rng.standard_normal(rows),
    "skewed": lambda rng, rows: np.exp(4 * rng.standard_normal(rows)),
    "few values": lambda rng, rows: rng.integers(-2, 3, rows),
    "flag": lambda rng, rows: rng.random(rows) < 0.1,
    "constant": lambda rng, rows: np.full(rows, 3),
    "3 levels": lambda rng, rows: rng.integers(0, 3, rows),
    "40 levels": lambda rng, rows: rng.integers(0, 40, rows),
}


@dataclass
class Table:
    kinds: list[str]
    missing: list[float]
    rows: int
    seed: int

    def values(self, part=0):
        rng = np.random.default_rng([self.seed, part])
        x = np.stack([COLUMNS[k](rng, self.rows) for k in self.kinds], axis=1).astype("float32")
        absent = rng.random(x.shape) < self.missing
        absent[0] = False  # XGBoost refuses a categorical column with no value.
        return np.where(absent, np.nan, x)

    def matrix(self, kind=xgb.DMatrix, label=None, part=0, **options):
        types = ["c" if name.endswith("levels") else "q" for name in self.kinds]
        return kind(self.values(part), label, feature_types=types, **options)

    def signal(self, outputs, seed=0):
        rng = np.random.default_rng([self.seed, 9, seed])
        features = np.sin(np.nan_to_num(self.values(), nan=1))
        mix = rng.standard_normal((len(self.kinds), outputs))
        return features @ mix + rng.standard_normal((self.rows, outputs))


@st.composite
def tables(draw):
    kinds = draw(st.lists(st.sampled_from(list(COLUMNS)), min_size=1, max_size=6))
    kinds *= draw(st.sampled_from([1, 1, 1, 7]))
    rates = draw(st.sampled_from([[0], [0, 0.2], [0.1, 0.9, 1]]))
    rows = draw(st.sampled_from([300, 129, 33, 5, 2, 700 if EMULATED else 20_000]))
    missing = [rates[k % len(rates)] for k in range(len(kinds))]
    return Table(kinds, missing, rows, draw(st.integers(0, 999)))


@st.composite
def parameters(draw, columns):
    choices = {
        "min_child_weight": [0, 0.3, 7],
        "reg_lambda": [0, 0.01, 20],
        "reg_alpha": [0.1, 3],
        "gamma": [0.2, 4],
        "max_delta_step": [0.7],
        "max_leaves": [2, 7, 12],
        "grow_policy": ["lossguide"],
        "max_cat_to_onehot": [1, 64],
        "max_cat_threshold": [2, 9],
        "num_parallel_tree": [2],
        "multi_strategy": ["multi_output_tree"],
    }
    optional = {name: st.sampled_from(values) for name, values in choices.items()}
    signs = st.lists(st.sampled_from([1, -1, 0]), min_size=1, max_size=columns)
    optional["monotone_constraints"] = signs.map(lambda s: f"({','.join(map(str, s))})")
    group = st.lists(st.integers(0, columns - 1), min_size=1, max_size=3, unique=True)
    optional["interaction_constraints"] = st.lists(group, min_size=1, max_size=3).map(str)
    always = {"max_depth": st.sampled_from([4, 1, 6]), "max_bin": st.sampled_from([256, 64, 600])}
    return draw(st.fixed_dictionaries(always, optional=optional))


def splits_in_order(tree):
    """Each split as (node, feature, missing goes left, threshold or categories), as it was made."""
    parents = sorted((left, node) for node, left in enumerate(tree["left_children"]) if left >= 0)
    tests = dict(enumerate(tree["split_conditions"]))
    keys = ("categories_nodes", "categories_segments", "categories_sizes")
    for node, first, size in zip(*(tree[key] for key in keys), strict=True):
        tests[node] = tree["categories"][first : first + size]
    return [(n, tree["split_indices"][n], tree["default_left"][n], tests[n]) for _, n in parents]


class Referee:
    """Follows the growth of a tree and scores splits in double precision, from the rows."""

    # Sums keep 20 bits of a typical gradient, and XGBoost scores them in single precision.
    ROUNDING = 2.0**-20

    def __init__(self, x, grad, hess, params):
        self.x, self.grad, self.hess = x, grad.astype(float), hess.astype(float)
        self.l1, self.l2 = params.get("reg_alpha", 0), params.get("reg_lambda", 1)
        self.step = params.get("max_delta_step", np.inf)
        self.least_gain = max(params.get("gamma", 0), 1e-6)
        self.best_first = params.get("grow_policy") == "lossguide"
        signs = params.get("monotone_constraints", "(0)")[1:-1].split(",")
        self.signs = dict(enumerate(map(int, signs)))
        self.nodes = [(np.arange(len(x)), -np.inf, np.inf)]

    def weight(self, rows, low, high, copies=1):
        grad, hess = self.grad[rows].sum(axis=0), self.hess[rows].sum(axis=0)
        free = -np.sign(grad) * np.maximum(abs(grad) - copies * self.l1, 0)
        return (free / (hess + copies * self.l2)).clip(-self.step, self.step).clip(low, high)

    def score(self, rows, w):
        """The loss that the weight `w` removes, and the size of the terms that it is made of."""
        square = (self.hess[rows].sum(axis=0) + self.l2) * w * w + 2 * self.l1 * abs(w)
        linear = 2 * self.grad[rows] * w
        return np.array([-linear.sum() - square.sum(), abs(linear).sum() + square.sum()])

    def children(self, split):
        node, feature, missing_left, test = split
        rows, low, high = self.nodes[node]
        values = self.x[rows, feature]
        left = ~np.isin(values, test) if isinstance(test, list) else values < np.float32(test)
        left[np.isnan(values)] = missing_left
        sides = rows[left], rows[~left]
        a, b = (self.weight(side, low, high) for side in sides)
        disordered = self.signs.get(feature, 0) * (a - b) > 0
        return sides, [np.where(disordered, self.weight(rows, low, high, 2), w) for w in (a, b)]

    def gain(self, split):
        rows, low, high = self.nodes[split[0]]
        after = sum(map(self.score, *self.children(split)))
        before = self.score(rows, self.weight(rows, low, high))
        return after[0] - before[0], self.ROUNDING * (after[1] + before[1])

    def apply(self, split):
        _, low, high = self.nodes[split[0]]
        (left, right), weights = self.children(split)
        middle = sum(weights) / 2
        bounds = {1: [(low, middle), (middle, high)], -1: [(middle, high), (low, middle)]}
        bounds = bounds.get(self.signs.get(split[1]), [(low, high)] * 2)
        self.nodes += [(left, *bounds[0]), (right, *bounds[1])]

    def assert_only_rounding_separates(self, a, b):
        splits = sorted((s for s in (a, b) if s is not None), key=lambda s: s[0])
        gains, errors = zip(*map(self.gain, splits), strict=True)
        marginal = [abs(g - self.least_gain) <= e for g, e in zip(gains, errors, strict=True)]
        tied = abs(gains[0] - gains[-1]) <= max(errors)
        if len(splits) == 2 and a[0] == b[0]:
            parts = [{tuple(side) for side in self.children(s)[0]} for s in splits]
            assert parts[0] != parts[1], f"{a} and {b} part the rows alike: the tie rule decides"
            assert tied, f"{a} and {b} gain {gains}"
        elif len(splits) == 2 and self.best_first:
            assert tied, f"{a} and {b} gain {gains}"
        else:
            assert marginal[0], f"only one tree has {splits[0]}, which gains {gains[0]}"

    def same_trees(self, expected, found):
        """True if the splits are the same; false if rounding explains their first difference."""
        splits = [[*splits_in_order(tree), None] for tree in (expected, found)]
        for a, b in zip(*splits, strict=False):
            if a != b:
                self.assert_only_rounding_separates(a, b)
                return False
            if a is not None:
                self.apply(a)
        return True


def leaf_values(tree):
    leaves = np.array(tree["left_children"]) < 0
    return np.array(tree.get("leaf_weights") or np.array(tree["split_conditions"])[leaves])


@pytest.mark.slow
@seeded
@given(tables(), st.data())
def test_trees(drawn, data):
    params = data.draw(parameters(len(drawn.kinds)))
    assume(not is_refused(params, any(kind.endswith("levels") for kind in drawn.kinds)))
    outputs = data.draw(st.sampled_from([1, 3]))
    kind = data.draw(st.sampled_from([xgb.DMatrix, xgb.QuantileDMatrix]))
    options = {"max_bin": params["max_bin"]} if kind is xgb.QuantileDMatrix else {}
    matrix = drawn.matrix(kind, np.zeros((drawn.rows, outputs)), **options)
    # Gradients that ignore the margins keep later rounds comparable after a tree has diverged.
    grads = [drawn.signal(outputs, seed).astype("float32") for seed in range(2)]
    spread = data.draw(st.sampled_from([0, 1]))
    hess = np.exp(spread * np.sin(drawn.signal(outputs, 2))).astype("float32")
    turns = iter(grads * 2)
    boosters = train_both(params, matrix, 2, obj=lambda *_: (next(turns), hess))

    expected, found = map(trees_of, boosters)
    forest, per_round = params.get("num_parallel_tree", 1), len(expected) // 2
    for number, (a, b) in enumerate(zip(expected, found, strict=True)):
        output = slice(None) if per_round == forest else [number % per_round // forest]
        grad = grads[number // per_round][:, output]
        same = Referee(drawn.values(), grad, hess[:, output], params).same_trees(a, b)
        event("same splits" if same else "diverged by rounding")
        if same:
            np.testing.assert_allclose(leaf_values(b), leaf_values(a), rtol=1e-5, atol=1e-5)
            np.testing.assert_allclose(b["sum_hessian"], a["sum_hessian"], rtol=1e-5)


def test_the_referee_excuses_nothing_but_rounding():
    x, y = table(200, 2)
    x[:, 1] = x[:, 0]
    params = {"max_depth": 1, "base_score": 0}
    (tree,) = trees_of(xgb.train(params, xgb.DMatrix(x, y), 1))

    def judge(key, value):
        other = copy.deepcopy(tree)
        other[key][0] = value
        return Referee(x, -y[:, None], np.ones((200, 1)), params).same_trees(tree, other)

    assert judge("split_indices", 0)
    with pytest.raises(AssertionError, match="the tie rule"):
        judge("split_indices", 1)
    with pytest.raises(AssertionError, match="gain"):
        judge("split_conditions", tree["split_conditions"][0] + 0.05)
    with pytest.raises(AssertionError, match="only one tree"):
        judge("left_children", -1)


@pytest.mark.slow
@seeded
@given(tables(), st.data())
def test_inference(drawn, data):
    params = data.draw(parameters(len(drawn.kinds))) | {"device": "cpu"}
    params["rate_drop"] = 0 if "multi_strategy" in params else data.draw(st.sampled_from([0, 0.5]))
    params |= DART if params["rate_drop"] else {}
    assume(not is_refused(params, any(kind.endswith("levels") for kind in drawn.kinds)))
    outputs = data.draw(st.sampled_from([1, 3]))
    booster = xgb.train(params, drawn.matrix(label=drawn.signal(outputs)), 3)

    rows = data.draw(st.sampled_from([40, 1, 130]))
    missing = [data.draw(st.sampled_from([0, 0.3]))] * len(drawn.kinds)
    fresh = Table(drawn.kinds, missing, rows, drawn.seed + 1)
    margins = fresh.signal(outputs) if data.draw(st.booleans()) else None
    options = {"iteration_range": (0, data.draw(st.integers(0, 3)))}
    options["strict_shape"] = "multi_strategy" not in params and data.draw(st.booleans())
    assert_same_inference(booster, fresh.matrix(base_margin=margins), **options)

    layouts = [np.asarray, np.asfortranarray, lambda x: scipy.sparse.csr_matrix(np.nan_to_num(x))]
    x = data.draw(st.sampled_from(layouts))(fresh.values())
    with on_device("predict"):
        found = on_gpu(booster).inplace_predict(x, base_margin=margins, **options)
    np.testing.assert_array_equal(
        found, expected_in_place(booster, x, base_margin=margins, **options)
    )

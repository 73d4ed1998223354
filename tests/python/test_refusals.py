"""What XGBoost's CPU code refuses, Sapwood's shorter ways refuse too, and in the same words."""

import re

import sapwood

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from helpers import table

X, Y = table(120, 3)
SHOPS = pd.DataFrame({"shop": pd.Categorical(np.arange(120) % 4 + 1), "size": X[:, 0]})
PLAIN = SHOPS.astype({"shop": int})
CHANGED_FRAMES = {
    "integers": (SHOPS, PLAIN),
    "floats": (SHOPS, SHOPS.astype({"shop": float})),
    "names": (SHOPS, SHOPS.assign(shop=SHOPS.shop.cat.rename_categories(list("abcd")))),
    "a new category": (SHOPS, SHOPS.assign(shop=SHOPS.shop.cat.rename_categories([1, 2, 3, 9]))),
    "a second categorical": (SHOPS, SHOPS.assign(size=SHOPS.shop)),
    "one of two": (SHOPS.assign(size=SHOPS.shop), SHOPS),
}


def refusal(call, device):
    with pytest.raises((TypeError, ValueError)) as caught:
        call(device)
    first_line = str(caught.value).splitlines()[0]
    # Without the time, the place, and the condition that failed.
    return caught.type, re.sub(r"^\[.*?\] \S+ (Check failed: .*?: )?", "", first_line)


def assert_refused_alike(call):
    assert refusal(call, "cuda") == refusal(call, "cpu")


@pytest.mark.parametrize("library", ["pandas", "pyarrow"])
@pytest.mark.parametrize("use", ["predict", "eval_set"])
@pytest.mark.parametrize("change", CHANGED_FRAMES)
def test_a_column_that_changed_its_kind(change, use, library):
    seen, new = CHANGED_FRAMES[change]
    if library == "pyarrow":
        # XGBoost takes only named categories from Arrow.
        def named(column):
            is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
            return column.cat.rename_categories(str) if is_categorical else column

        pyarrow = pytest.importorskip("pyarrow")
        seen, new = (pyarrow.table(frame.apply(named)) for frame in (seen, new))

    def call(device):
        model = xgb.XGBRegressor(device=device, n_estimators=2, max_depth=2)
        if use == "predict":
            return model.fit(seen, Y).predict(new)
        return model.fit(seen, Y, eval_set=[(new, Y)], verbose=False)

    assert_refused_alike(call)


def fitted(device, **params):
    return xgb.train({"device": device, "max_depth": 2} | params, xgb.DMatrix(X, Y > 0), 2)


def after(change, use, **params):
    """A matrix that has been used on the device goes bad."""

    def call(device):
        booster, matrix = fitted(device, **params), xgb.DMatrix(X, Y > 0)
        use(booster, matrix)
        change(matrix)
        use(booster, matrix)

    return call


SPOILERS = {
    "few labels": lambda m: m.set_label(Y[:5] > 0),
    "no labels": lambda m: m.set_label([]),
    "two labels": lambda m: m.set_label(np.stack([Y > 0] * 2, axis=1)),
    "few weights": lambda m: m.set_weight(np.ones(5)),
    "bad groups": lambda m: m.set_group([5, 5]),
    "two base margins": lambda m: m.set_base_margin(np.zeros((120, 2))),
}
USES = {"update": lambda b, m: b.update(m, 2), "eval": lambda b, m: b.eval(m)}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("spoiler", SPOILERS)
def test_a_matrix_that_went_bad(spoiler, use):
    assert_refused_alike(after(SPOILERS[spoiler], USES[use], objective="binary:logistic"))


def binned(device, *arguments, **options):
    kind = xgb.QuantileDMatrix if device == "cpu" else sapwood.QuantileDMatrix
    return kind(*arguments, **options)


def reconfigured(device, **params):
    booster = fitted(device)
    booster.set_param(params)
    return booster


CODES = np.column_stack([np.arange(120) % 4, X[:, 0]])
CALLS = {
    "a label that became too large": after(
        lambda m: m.set_label(Y * 0 + 2), lambda b, m: b.update(m, 0), objective="binary:logistic"
    ),
    "an unfitted booster": lambda d: xgb.Booster({"device": d}).inplace_predict(X),
    "a parameter with a space": lambda d: reconfigured(d, **{"a b": 1}).inplace_predict(X),
    "a bad parameter": lambda d: reconfigured(d, eta=-1).inplace_predict(X),
    "a strict_shape that is no bool": lambda d: fitted(d).inplace_predict(X, strict_shape=1),
    "a missing that is no float": lambda d: fitted(d).inplace_predict(X, missing=np.float32(1)),
    "rounds past the last": lambda d: fitted(d).inplace_predict(X, iteration_range=(0, 3)),
    "rounds backwards": lambda d: fitted(d).inplace_predict(X, iteration_range=(2, 1)),
    "short base margins": lambda d: fitted(d).inplace_predict(X, base_margin=np.zeros(5)),
    "wide base margins": lambda d: fitted(d).inplace_predict(X, base_margin=np.zeros((120, 2))),
    "a wide matrix to evaluate": lambda d: fitted(d).eval(xgb.DMatrix(np.tile(X, 2), Y)),
    "a narrow matrix to train on": lambda d: fitted(d).update(xgb.DMatrix(X[:, :2], Y), 2),
    "a class metric on a regression": lambda d: fitted(d, eval_metric="merror").eval(
        xgb.DMatrix(X, np.ones_like(Y))  # Of several bad labels, any may be named.
    ),
    "a plain metric on classes": lambda d: fitted(
        d, objective="multi:softprob", num_class=2, eval_metric="rmse"
    ).eval(xgb.DMatrix(X, Y > 0)),
    "a class past the last": lambda d: fitted(d, objective="multi:softprob", num_class=2).eval(
        xgb.DMatrix(X, Y * 0 + 2)
    ),
    "too many monotone constraints": lambda d: fitted(d, monotone_constraints="(1,0,0,1)"),
    "unreadable interaction constraints": lambda d: fitted(d, interaction_constraints="[[0"),
    "vector leaves by the approximate method": lambda d: xgb.train(
        {"device": d, "multi_strategy": "multi_output_tree", "tree_method": "approx"}
        | {"updater": "grow_quantile_histmaker"},
        xgb.DMatrix(X, np.stack([Y, Y], axis=1)),
        1,
    ),
    "another max_bin": lambda d: xgb.train({"device": d, "max_bin": 9}, binned(d, X, Y), 1),
    "a reference with another max_bin": lambda d: binned(d, X, ref=binned(d, X), max_bin=9),
    "a narrower reference": lambda d: binned(d, X, ref=binned(d, X[:, :2])),
    "infinity": lambda d: binned(d, np.where(X > 2, np.inf, X)),
    "infinity with a reference": lambda d: binned(d, np.where(X > 2, np.inf, X), ref=binned(d, X)),
    "a negative category": lambda d: binned(d, CODES - 1, feature_types=["c", "q"]),
    "a huge category": lambda d: binned(d, CODES * 2**24, feature_types=["c", "q"]),
    "few weights to bin by": lambda d: binned(d, X, Y, weight=np.ones(5)),
    "other categories to go on with": lambda d: xgb.train(
        {"device": d}, binned(d, SHOPS, Y), 1
    ).update(binned(d, PLAIN, Y), 1),
}


@pytest.mark.filterwarnings("ignore:.*updater")
@pytest.mark.parametrize("name", CALLS)
def test_a_bad_call(name):
    assert_refused_alike(CALLS[name])


@pytest.mark.parametrize("start", [-1, 3, 10**6])
def test_rounds_that_start_outside_the_model(start):
    """XGBoost itself reads past its list of rounds."""
    booster = fitted("cuda")
    for call, data in ((booster.inplace_predict, X), (booster.predict, xgb.DMatrix(X))):
        with pytest.raises(xgb.core.XGBoostError, match="Out of range"):
            call(data, iteration_range=(start, 0))


def test_too_few_feature_weights():
    """XGBoost itself reads past their end."""
    matrix = xgb.DMatrix(X, Y, feature_weights=[1, 2])
    with pytest.raises(xgb.core.XGBoostError, match="Size of feature_weights"):
        xgb.train({"device": "cuda", "colsample_bytree": 0.5}, matrix, 1)


NAMED = pd.DataFrame(X, columns=list("abc"))
USES = {
    "update": lambda booster, matrix: booster.update(matrix, 2),
    "eval": lambda booster, matrix: booster.eval(matrix),
    "predict": lambda booster, matrix: booster.predict(matrix),
}
RENAMINGS = {
    "the matrix": lambda booster, matrix: setattr(matrix, "feature_names", list("acb")),
    "no names": lambda booster, matrix: setattr(matrix, "feature_names", None),
    "the booster": lambda booster, matrix: setattr(booster, "feature_names", list("abd")),
    "another model": lambda booster, matrix: booster.load_model(
        xgb.train({}, xgb.DMatrix(NAMED.add_prefix("x"), Y), 2).save_raw()
    ),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("renaming", RENAMINGS)
def test_names_that_change_after_they_agreed(renaming, use):
    matrix = xgb.DMatrix(NAMED, Y)
    booster = xgb.train({"device": "cuda"}, matrix, 2)
    USES[use](booster, matrix)
    RENAMINGS[renaming](booster, matrix)
    with pytest.raises(ValueError, match=r"feature.names"):
        USES[use](booster, matrix)


def test_names_that_agree_are_not_read(monkeypatch):
    matrix = xgb.DMatrix(NAMED, Y)
    booster = xgb.train({"device": "cuda"}, matrix, 2)
    booster.feature_types = None
    booster.update(matrix, 2)
    assert (booster.feature_names, booster.feature_types) == (list("abc"), matrix.feature_types)
    for function in ("XGBoosterGetStrFeatureInfo", "XGDMatrixGetStrFeatureInfo"):
        monkeypatch.setattr(xgb.core._LIB, function, None)
    for use in USES.values():
        use(booster, matrix)
    assert booster.num_boosted_rounds() == 4

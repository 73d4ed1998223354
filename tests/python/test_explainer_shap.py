"""shap's own calls, served by Sapwood. The right answers are shap's with Sapwood off."""

import copy
import pickle

import sapwood

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from helpers import BACKEND, counting, on_device, output_of, setting, stock_xgboost, table

shap = pytest.importorskip("shap")
pytestmark = pytest.mark.filterwarnings("ignore:.*(mismatched devices|visible GPU|from GPU to CPU)")

VALUES, Y = table(150, 4, missing=0.1)
X = pd.DataFrame(VALUES).add_prefix("c")
# Beside XGBoost 3.2, shap refuses a background if categories are enabled.
SMALL = {"n_estimators": 3, "max_depth": 3, "device": "cuda", "enable_categorical": False}
MODELS = {
    "regressor": lambda: xgb.XGBRegressor(**SMALL).fit(X, Y),
    "binary": lambda: xgb.XGBClassifier(**SMALL).fit(X, Y > 0),
    "classes": lambda: xgb.XGBClassifier(**SMALL).fit(X, np.digitize(Y, [0, 1])),
    "booster": lambda: xgb.train({"max_depth": 3, "device": "cuda"}, xgb.DMatrix(X, Y), 3),
}


def assert_alike(found, expected):
    assert type(found) is type(expected)
    np.testing.assert_allclose(found, expected, atol=1e-5, strict=True)


def is_parsed(explainer):
    return "trees" in vars(explainer.model)


def assert_served_as_shap_would(make, x, interactions=False):
    def answers():
        explainer = make()
        explanation = explainer(x)
        parts = [explanation.values, explanation.base_values, explainer.shap_values(x)]
        parts += [explainer.expected_value]
        parts += [explainer.shap_interaction_values(x)] if interactions else []
        return explainer, explanation.feature_names, parts

    with on_device("shap", *["interactions"] * interactions):
        ours, names, found = answers()
    with stock_xgboost():
        _, expected_names, expected = answers()
    assert type(ours) is shap.TreeExplainer
    assert not is_parsed(ours)
    assert names == expected_names
    for a, b in zip(found, expected, strict=True):
        assert_alike(a, b)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("background", [None, X, VALUES[:7]], ids=["covers", "frame", "array"])
@pytest.mark.parametrize("kind", [shap.TreeExplainer, shap.Explainer])
def test_the_results_are_shaps(name, background, kind):
    model = MODELS[name]()
    assert_served_as_shap_would(lambda: kind(model, background), X[:20], background is None)


def test_probabilities_and_losses():
    model = MODELS["binary"]()
    assert_served_as_shap_would(lambda: shap.Explainer(model, X, model_output="probability"), X[:9])
    with on_device("shap"):
        ours = shap.TreeExplainer(model, X[:30], "log_loss")
        found = ours.shap_values(X[:9], Y[:9] > 0), ours.expected_value(1)
    with stock_xgboost():
        theirs = shap.TreeExplainer(model, X[:30], "log_loss")
        assert_alike(found[0], theirs.shap_values(X[:9], Y[:9] > 0))
        assert_alike(found[1], theirs.expected_value(1))


@pytest.mark.parametrize("name", MODELS)
def test_what_is_read_before_a_call(name):
    model = MODELS[name]()
    ours = shap.TreeExplainer(model)
    with stock_xgboost():
        theirs = shap.TreeExplainer(model)
        shape = theirs.expected_value.shape  # Its value lacks the trees until the first call.
        theirs.shap_values(X[:1])
    assert_alike(ours.expected_value, np.float64(theirs.expected_value).reshape(shape))
    for attribute in ("tree_limit", "num_stacked_models", "model_type", "original_model"):
        assert getattr(ours.model, attribute) == getattr(theirs.model, attribute)
    assert not is_parsed(ours)
    np.testing.assert_array_equal(ours.model.values, theirs.model.values)
    assert vars(ours.model).keys() >= vars(theirs.model).keys()
    assert not hasattr(ours.model, "colour")


def test_a_later_fit_changes_nothing():
    model = MODELS["regressor"]()
    explainer, before = shap.TreeExplainer(model, X[:9]), model.predict(X)
    model.fit(X, -Y)
    np.testing.assert_allclose(explainer.model.predict(X), before, atol=1e-5)
    with on_device("shap"):
        totals = explainer.shap_values(X).sum(1) + explainer.expected_value
    np.testing.assert_allclose(totals, before, atol=1e-5)


def test_a_booster_on_the_cpu_is_left_to_shap():
    explainer = shap.Explainer(xgb.XGBRegressor(**SMALL | {"device": "cpu"}).fit(X, Y), X[:9])
    before = sapwood.stats()
    explainer(X[:3])
    assert is_parsed(explainer)
    assert sapwood.stats() == before


def test_a_linear_booster_is_no_tree_model(fallback_allowed):
    model = xgb.XGBRegressor(booster="gblinear", n_estimators=2, device="cuda").fit(X, Y)
    assert not shap.TreeExplainer.supports_model_with_masker(model, None)


@pytest.mark.parametrize("change", ["leaves", "data", "names"])
def test_what_cannot_be_served_goes_to_shap_and_is_counted(change):
    model = MODELS["regressor"]()

    def answer():
        explainer = shap.TreeExplainer(model, X[:9])
        if change == "leaves":
            explainer.model.values *= 2
        if change == "data":
            explainer.data = explainer.data + 1
        x = X[:5].set_axis(X.columns[:: -1 if change == "names" else 1], axis=1)
        return explainer.shap_values(x, check_additivity=False)

    with stock_xgboost():
        expected = answer()
    with pytest.raises(RuntimeError, match="shap's own code would take over"):
        answer()
    with setting(SAPWOOD_FALLBACK="silent"), counting("shap", 1, "fallback"):
        np.testing.assert_array_equal(answer(), expected)


def test_pickles_open_without_sapwood(tmp_path):
    model = MODELS["binary"]()
    explainers = [shap.TreeExplainer(model), shap.Explainer(model, X[:9])]
    data = pickle.dumps(explainers)
    assert b"sapwood" not in data
    expected = [explainer.shap_values(X[:5]) for explainer in explainers]
    np.testing.assert_allclose(copy.copy(explainers[1]).shap_values(X[:5]), expected[1], atol=1e-5)
    (tmp_path / "kept").write_bytes(pickle.dumps((data, X[:5], expected)))
    code = """
        import pickle, sys, numpy
        data, x, expected = pickle.load(open("kept", "rb"))
        for explainer, values in zip(pickle.loads(data), expected):
            numpy.testing.assert_allclose(explainer(x).values, values, atol=1e-5)
        print("sapwood" in sys.modules)
    """
    assert output_of(code=code, cwd=tmp_path, SAPWOOD_ENABLE=None).split()[-1] == "False"


@pytest.mark.parametrize(("version", "places"), [(shap.__version__, [BACKEND]), ("0.99.0", [])])
def test_shap_imported_first(version, places):
    code = f"""
        import numpy, shap
        shap.__version__ = {version!r}
        import sapwood, xgboost as xgb
        x = numpy.arange(20.0).reshape(10, 2)
        shap.Explainer(xgb.XGBRegressor(n_estimators=1, device="cuda").fit(x, x[:, 0]), x)(x)
        print(*sapwood.stats()["shap"])
    """
    assert output_of(code=code, SAPWOOD_ENABLE=None).split() == places

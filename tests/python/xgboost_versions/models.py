"""Small models of each kind that XGBoost's versions save differently."""

import numpy as np
import pandas as pd
import xgboost as xgb

VERSION = tuple(map(int, xgb.__version__.split(".")[:2]))
NAMES = {
    "ascii": ["Bern", "Oslo", "Rome"],
    "accents": ["Genève", "Köln", "Zürich"],
    "ideographs": ["京都", "大阪", "東京"],
    "shifted": ["é", "a", "b"],  # Cut by characters, the bytes spell "a" where "b" was.
    "alike": ["é", "è", "a"],  # Cut so, the first and the last are the same.
    "bytes": [b"a", b"b", b"c"],
    "numbers": [-5, 4, 900],
}

_steps = np.arange(120)
X = np.column_stack([np.sin(_steps), np.where(_steps % 7 == 3, np.nan, _steps % 5), _steps % 3])
_y = 2 + X[:, 0] * (_steps % 5) / 4 + np.sin(2 * X[:, 2]) / 2
_two = np.column_stack([_y, _y * _y])
_classes = np.digitize(_y, [1.8, 2.5])

# The first version to train it under, its parameters and its labels.
MODELS = {
    "dart": ((2, 1), {"booster": "dart", "rate_drop": 0.5, "one_drop": 1}, _y),
    "forest": ((2, 1), {"num_parallel_tree": 2, "subsample": 0.5}, _y),
    "two targets": ((2, 1), {}, _two),
    "vector leaves": ((3, 2), {"multi_strategy": "multi_output_tree"}, _two),
    "given intercept": ((2, 1), {"objective": "binary:logistic", "base_score": 0.2}, _y > 2),
    "binary": ((2, 1), {"objective": "binary:logistic"}, _y > 2.4),
    "classes": ((2, 1), {"objective": "multi:softprob", "num_class": 3}, _classes),
    "gamma": ((2, 1), {"objective": "reg:gamma"}, _y),
    "poisson": ((2, 1), {"objective": "count:poisson"}, _y),
    "quantiles": ((2, 1), {"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.8]}, _y),
    "normal": ((3, 5), {"objective": "reg:normal"}, _y),
} | dict.fromkeys(NAMES, ((2, 1), {}, _y))


def table(name):
    if name not in NAMES:
        return X
    kinds = pd.Categorical.from_codes(X[:, 2].astype(int), NAMES[name])
    return pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "kind": kinds})


def trained():
    """Each model that this XGBoost has, with its margins and, if it can, its SHAP values."""
    for name, (since, params, labels) in MODELS.items():
        if since > VERSION:
            continue
        matrix = xgb.DMatrix(table(name), labels, enable_categorical=True)
        booster = xgb.train({"max_depth": 3} | params, matrix, 2)
        rows = xgb.DMatrix(table(name)[:8], enable_categorical=True)
        answers = {"margins": booster.predict(rows, output_margin=True, strict_shape=True)}
        if name != "vector leaves" or VERSION >= (3, 4):
            answers["values"] = booster.predict(rows, pred_contribs=True, strict_shape=True)
        yield name, booster, answers


def assert_explains(explainer, name, answers):
    values = explainer.shap_values(table(name)[:8]).reshape(8, 3, -1)
    margins = values.sum(axis=1) + explainer.expected_value
    np.testing.assert_allclose(margins, answers["margins"], atol=1e-5, err_msg=name)
    if "values" in answers:
        expected = np.array(answers["values"])[..., :-1].swapaxes(1, 2)
        np.testing.assert_allclose(values, expected, atol=1e-5, err_msg=name)

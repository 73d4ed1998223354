"""Saves the models in this folder. Run it once under each version of XGBoost."""

import json
from pathlib import Path

import numpy as np
import xgboost as xgb

version = tuple(map(int, xgb.__version__.split(".")[:2]))
rng = np.random.default_rng(0)
x = np.column_stack([rng.standard_normal((300, 3)), rng.integers(0, 6, 300)])
y = x[:, 0] + x[:, 1] * x[:, 2] + 2 * np.sin(2 * x[:, 3])
x[rng.random(x.shape) < 0.1] = np.nan


# The first version to save it under, its parameters and its labels. XGBoost 3.4.1 itself cannot
# load 1.0's pruned trees, or the vector leaves of 2.1 and 3.0.
MODELS = {
    "pruned": ((1, 5), {"tree_method": "exact", "gamma": 9, "objective": "binary:logistic"}, y > 0),
    "dart": ((1, 0), {"booster": "dart", "rate_drop": 0.5, "one_drop": 1}, y),
    "classes": (
        (1, 0),
        {"objective": "multi:softprob", "num_class": 3, "max_depth": 2},
        np.digitize(y, [-1, 1]),
    ),
    "forest": ((1, 6), {"num_parallel_tree": 2, "subsample": 0.5, "max_depth": 2}, y),
    "categories": ((1, 7), {}, y),
}

saved = {"rows": np.where(np.isnan(x[:8]), None, x[:8]).tolist(), "models": {}}
for name, (since, params, labels) in MODELS.items():
    if version < since:
        continue
    types = ["q", "q", "q", "c"] if name == "categories" else None
    matrix = xgb.DMatrix(x, labels, feature_types=types)
    booster = xgb.train({"tree_method": "hist", "max_depth": 3} | params, matrix, 2)
    path = Path(__file__).with_name("scratch.json")
    booster.save_model(str(path))
    margins = booster.predict(xgb.DMatrix(x[:8], feature_types=types), output_margin=True)
    saved["models"][name] = {"model": json.loads(path.read_text()), "margins": margins.tolist()}
    path.unlink()
text = json.dumps(saved, separators=(",", ":"))
Path(__file__).with_name(f"{xgb.__version__}.json").write_text(text + "\n")

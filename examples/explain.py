"""From the diabetes table that scikit-learn ships to a beeswarm plot and an interaction heat map.

Usage: ``python examples/explain.py [FOLDER]``. It needs shap and matplotlib.
"""

import sys
from pathlib import Path

import sapwood

import numpy as np
import shap
import xgboost as xgb
from matplotlib import pyplot
from sklearn.datasets import load_diabetes

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
x, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
model = xgb.XGBRegressor(device="gpu", n_estimators=40, max_depth=3, learning_rate=0.1).fit(x, y)

explainer = sapwood.TreeExplainer(model)
shap.plots.beeswarm(explainer(x), show=False)
pyplot.savefig(folder / "beeswarm.png", bbox_inches="tight")

pairs = explainer.top_interactions(x, k=None)
print(pairs.head().to_string(index=False))
strengths = np.zeros((x.shape[1], x.shape[1]))
first, second = (x.columns.get_indexer(pairs[side]) for side in ("feature_1", "feature_2"))
strengths[first, second] = strengths[second, first] = pairs["mean_abs_interaction"]
figure, axes = pyplot.subplots()
figure.colorbar(axes.imshow(strengths, cmap="Blues"), label="mean |interaction|")
axes.set_xticks(range(x.shape[1]), x.columns)
axes.set_yticks(range(x.shape[1]), x.columns)
figure.savefig(folder / "interactions.png", bbox_inches="tight")

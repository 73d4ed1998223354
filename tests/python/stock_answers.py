"""Prints a digest of each of the loaded XGBoost's own answers, for comparing two versions."""

import hashlib
import warnings

import numpy as np
import test_answers as cases
import xgboost as xgb
from helpers import table


def margins(params, matrix):
    return xgb.train(params, matrix, 3).predict(matrix, output_margin=True)


def answers():
    for name in cases.loaded_objectives():
        if name not in cases.OBJECTIVES:
            yield f"objective {name}, which is new", lambda: 0
            continue
        yield f"objective {name}", lambda name=name: margins(*cases.problem(name))
    numbers = cases.numeric()
    for name, (value, needs) in cases.SERVED.items():
        matrix = cases.two_targets() if "_cat_" in name else numbers
        params = cases.BASE | needs | {name: value}
        yield f"parameter {name}", lambda params=params, matrix=matrix: margins(params, matrix)
    for name in cases.saved_settings({}, numbers)[0]:
        yield f"a setting called {name}", lambda: 0
    for metric, (objective, *_) in cases.METRICS.items():
        params, matrix = cases.problem(objective)
        params |= {"eval_metric": metric, "eta": 0}
        yield f"metric {metric}", lambda p=params, m=matrix: cases.scores(xgb.train(p, m, 1), m)
    yield "cuts", lambda: xgb.QuantileDMatrix(table(5000)[0]).get_quantile_cut()[1]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for label, answer in answers():
        try:
            found = np.float32(answer()).tobytes()
        except xgb.core.XGBoostError:
            found = b"refused"
        print(f"{label}={hashlib.sha256(found).hexdigest()}")

"""Prints a digest of each of the loaded XGBoost's own answers, for comparing two versions."""

import hashlib
import warnings

import numpy as np
import test_answers as cases
import xgboost as xgb
from helpers import table


def margins(params, matrix):
    return xgb.train(params, matrix, 3).predict(matrix, output_margin=True)


def of_objective(name):
    return margins(*cases.problem(name))


def of_parameter(name):
    value, needs = cases.SERVED[name]
    matrix = cases.two_targets() if "_cat_" in name else cases.numeric()
    return margins(cases.BASE | needs | {name: value}, matrix)


def of_metric(name):
    params, matrix = cases.problem(cases.METRICS[name][0])
    return cases.scores(xgb.train(params | {"eval_metric": name, "eta": 0}, matrix, 1), matrix)


def of_cuts(rows):
    return xgb.QuantileDMatrix(table(rows)[0]).get_quantile_cut()[1]


ANSWERS = {
    "the objective": (of_objective, cases.loaded_objectives()),
    "the effect of": (of_parameter, cases.SERVED),
    "the metric": (of_metric, cases.METRICS),
    "the existence of": (len, cases.saved_settings({}, cases.numeric())[0]),
    "the cuts for a row count of": (of_cuts, [100, 5000]),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for label, (answer, subjects) in ANSWERS.items():
        for subject in subjects:
            try:
                found = hashlib.sha256(np.float32(answer(subject)).tobytes()).hexdigest()
            except (KeyError, ValueError):  # It is new to the tests, or XGBoost refuses it.
                found = "none"
            print(f"{label} {subject}={found}")

"""Random parameters and random sequences of calls give the CPU's answers at every step."""

import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xgboost as xgb
from helpers import on_device

ROWS, COLUMNS = 160, 4
OBJECTIVES = {
    "reg:squarederror": ["rmse", "mae"],
    "reg:pseudohubererror": ["mphe"],
    "binary:logistic": ["logloss", "rmse"],
    "count:poisson": ["poisson-nloglik"],
    "reg:tweedie": ["tweedie-nloglik@1.5", "mape"],
}
# Nothing is sampled, since those random numbers are not XGBoost's. Leaves are large, so that two
# features seldom cut the same rows, which would leave the choice to rounding.
CHOICES = {
    "max_depth": [1, 2, 3],
    "eta": [0.1, 0.5],
    "lambda": [0.5, 1, 10],
    "alpha": [0, 0.3],
    "gamma": [1e-3, 0.1],
    "min_child_weight": [2.3, 4.1],
    "grow_policy": ["depthwise", "lossguide"],
    "max_leaves": [0, 3, 5],
    "monotone_constraints": ["(0,0,0,0)", "(1,0,-1,0)"],
    "rate_drop": [0, 0, 0, 0.5],
}


class Job:
    """A booster and two matrices. Each method is one of a user's steps, and returns what it saw."""

    def __init__(self, seed, device, pool):
        self.choose, self.rng = random.Random(seed), np.random.default_rng(seed)
        self.pool = pool
        self.x = np.round(self.rng.standard_normal((ROWS, COLUMNS)) * 3)
        self.x[:, 3] = self.rng.integers(5, size=ROWS)
        self.x[self.rng.random(self.x.shape) < self.choose.choice([0, 0.1])] = np.nan
        types = ["q", "q", "q", self.choose.choice("qc")]
        self.matrices = [
            kind(self.x, self.labels(), feature_types=types)
            for kind in (xgb.DMatrix, xgb.QuantileDMatrix)
        ]
        objective = self.choose.choice(list(OBJECTIVES))
        params = {name: self.choose.choice(values) for name, values in CHOICES.items()}
        params |= {"device": device, "objective": objective, "eval_metric": OBJECTIVES[objective]}
        self.booster = xgb.Booster(params, self.matrices)
        for matrix in self.matrices:  # So that both devices use the CPU's cuts.
            xgb.train({"max_depth": 1}, matrix, 1)
        self.booster.update(self.matrices[0], 0)

    def labels(self):
        signal = np.nan_to_num(self.x) @ [0.3, -0.2, -0.1, 0.2]
        return 1 / (1 + np.exp(-signal - self.rng.standard_normal(ROWS)))

    def matrix(self):
        return self.choose.choice(self.matrices)

    def rounds(self):
        end = self.choose.randint(0, self.booster.num_boosted_rounds())
        return self.choose.choice([0, 0, self.choose.randint(0, end)]), end

    def train(self):
        matrix = self.matrix()
        for _ in range(self.choose.randint(1, 4)):
            self.booster.update(matrix, self.booster.num_boosted_rounds())

    def train_with_own_objective(self):
        def objective(margins, matrix):
            return np.tanh(margins) - matrix.get_label(), np.full(ROWS, 0.5)

        self.booster.update(self.matrix(), self.booster.num_boosted_rounds(), objective)

    def set_parameter(self):
        name = self.choose.choice(list(CHOICES))
        self.booster.set_param(name, self.choose.choice(CHOICES[name]))

    def set_start(self):
        self.booster.set_param("base_score", self.choose.uniform(0.3, 0.7))

    def set_labels(self):
        self.matrix().set_label(self.labels())

    def set_weights(self):
        self.matrix().set_weight(self.rng.uniform(0.5, 2, ROWS))

    def set_base_margin(self):
        self.matrix().set_base_margin(self.rng.normal(0, 0.2, ROWS))

    def copy(self):
        ways = [xgb.Booster.copy, xgb.Booster.reset, lambda b: pickle.loads(pickle.dumps(b))]
        self.booster = self.choose.choice(ways)(self.booster)

    def shorten(self):
        self.booster = self.booster[: self.choose.randint(1, self.booster.num_boosted_rounds())]

    def evaluate(self):
        return [float(part.split(":")[1]) for part in self.booster.eval(self.matrix()).split()[1:]]

    def predict(self):
        return self.booster.predict(self.matrix(), iteration_range=self.rounds())

    def predict_in_place(self):
        return self.booster.inplace_predict(self.x, iteration_range=self.rounds())

    def explain(self):
        flag = self.choose.choice(["pred_contribs", "pred_leaf", "pred_interactions"])
        return self.booster.predict(self.matrices[0], **{flag: True})

    def step(self):
        steps = [self.train, self.evaluate, self.predict] * 3 + [
            *(self.train_with_own_objective, self.set_parameter, self.set_start, self.set_labels),
            *(self.set_weights, self.set_base_margin, self.copy, self.shorten),
            *(self.predict_in_place, self.explain),
        ]
        chosen = self.choose.choice(steps)
        elsewhere = self.choose.random() < 0.25
        return chosen.__name__, self.pool.submit(chosen).result() if elsewhere else chosen()


@pytest.mark.parametrize("seed", range(24))
def test_a_random_sequence_of_calls(seed):
    with on_device("train"), ThreadPoolExecutor(1) as pool:
        jobs, story = [Job(seed, device, pool) for device in ("cpu", "cuda")], []
        for _ in range(25):
            (name, expected), (_, found) = (job.step() for job in jobs)
            story.append(name)
            if expected is not None:
                np.testing.assert_allclose(found, expected, 1e-4, 1e-5, err_msg=str(story))

"""The bytes that each worker all-reduces for a tree, in a collective of one on the loopback.

The times say nothing of several workers: there each of a tree's all-reduces, one more than its
depth, may sleep 5 ms in XGBoost's `src/collective/coll.cu`.
"""

import measure
from measure import ms
from sapwood._loader import bytes_all_reduced

import training
import xgboost as xgb
from xgboost.tracker import RabitTracker

ROUNDS = 10


def report(name: str) -> None:
    case = training.CASES[name]
    matrix = xgb.QuantileDMatrix(*training.split(case.table())[0])
    params = training.params_of(case) | {"num_parallel_tree": 1}
    xgb.train(params, matrix, 1)
    before = bytes_all_reduced()
    seconds, _ = measure.timed(lambda: xgb.train(params, matrix, ROUNDS), runs=1)
    measure.row(name, f"{(bytes_all_reduced() - before) / ROUNDS / 1e6:,.1f}", ms(seconds / ROUNDS))


if __name__ == "__main__":
    tracker = RabitTracker(1, "127.0.0.1")
    tracker.start()
    measure.heading("case", "MB a tree", "ms a tree, with one rank")
    with xgb.collective.CommunicatorContext(**tracker.worker_args()):
        for shape in filter(measure.wanted, ("tall", "skewed", "wide", "medium", "leaf-wise")):
            report(shape)
    tracker.wait_for()

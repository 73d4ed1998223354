"""The kernel time of each stage of training, beside the floor that its bytes or atomics set."""

import json

import measure
from measure import ms

import numpy as np
import tables
import xgboost as xgb

ROUNDS, DEPTH = 20, 8
SHAPES = {"tall": (10_000_000, 28), "wide": (400_000, 2000), "medium": (1_000_000, 50)}
KERNELS = {
    "repack": ("Gather", "TransposeRows"),
    "gradients": ("Differentiate", "CountExponents", "PickScales", "AddRoots"),
    "histogram": ("Prepare", "BuildDense"),
    "scoring": ("ScoreStored", "ScoreSmall", "AdvanceLevel"),
    "partition": ("Partition",),
    "cache update": ("UpdateMargins",),
}


def work_of(booster: xgb.Booster) -> tuple[float, int]:
    """Rows added to histograms, and nodes scored. Under squared error a cover counts rows."""
    rows, nodes = 0.0, 0
    model = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
    for tree in model["trees"]:
        left, covers = np.array(tree["left_children"]), np.array(tree["sum_hessian"])
        rows, nodes, level = rows + covers[0], nodes + 1, np.array([0])
        for _ in range(DEPTH - 1):
            firsts = left[level][left[level] >= 0]
            level = np.concatenate([firsts, firsts + 1])
            rows += np.minimum(covers[firsts], covers[firsts + 1]).sum()
            nodes += len(level)
    return rows, nodes


def profile(name: str, rows: int, columns: int) -> None:
    params = {"device": "cuda", "max_depth": DEPTH, "eta": 0.1}
    table = tables.synthetic(rows, columns)
    added, nodes = work_of(xgb.train(params, xgb.QuantileDMatrix(*table), ROUNDS))
    matrix = xgb.QuantileDMatrix(*table)
    seconds = measure.kernel_seconds(lambda: xgb.train(params, matrix, ROUNDS))
    least_bytes = {
        "repack": 2 * rows * columns,
        "gradients": ROUNDS * rows * 16,  # A margin and a label in, a pair out.
        "histogram": added * (columns + 8),
        "scoring": nodes * columns * 256 * 16,
        "partition": ROUNDS * (DEPTH - 1) * rows * 5 + 4 * (added - ROUNDS * rows),
        "cache update": ROUNDS * rows * 11,
    }
    floors = {stage: size / measure.bytes_per_second() for stage, size in least_bytes.items()}
    atomics = 2 * added * columns / measure.lanes_per_second(32)
    floors["histogram"] = max(floors["histogram"], atomics)
    spent = {stage: sum(seconds[kernel] for kernel in KERNELS[stage]) for stage in KERNELS}
    measure.row(name, *(f"{ms(spent[stage])} / {ms(floors[stage])}" for stage in KERNELS))


if __name__ == "__main__":
    measure.heading(f"ms / floor, {ROUNDS} rounds", *KERNELS)
    for shape in filter(measure.wanted, SHAPES):
        profile(shape, *SHAPES[shape])

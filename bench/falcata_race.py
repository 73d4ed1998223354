"""Training beside Falcata, which is given as many rounds as it needs to reach Sapwood's loss."""

import measure
from measure import ms, times

import cupy
import falcata
import numpy as np
import tables
import training

# XGBoost's defaults and depth-wise trees, in Falcata's words.
PARAMS = {
    "device_type": "cuda",
    "objective": "binary",
    "learning_rate": 0.1,
    "lambda_l2": 1,
    "min_data_in_leaf": 1,
    "min_sum_hessian_in_leaf": 1,
    "verbosity": -1,
}


def compare(name: str, mode: str) -> None:
    case = training.CASES[name]
    ours = training.fit(case)
    (x, y), (held_x, held_y) = training.split(case.table())
    depth = case.params.get("max_depth", 6)
    params = PARAMS | {"quant_mode": mode, "max_depth": depth or -1}
    params["num_leaves"] = case.params.get("max_leaves", 2**depth)
    data = falcata.Dataset(x, tables.on_host(y), params=params).construct()
    booster = falcata.train(params, data, case.rounds * 6 // 5)
    held_x, signs = tables.on_host(held_x), 1 - 2 * held_y
    step = case.rounds // 25
    margins = cupy.zeros(len(signs))
    for rounds in range(step, booster.current_iteration() + 1, step):
        margins += cupy.asarray(
            booster.predict(held_x, rounds - step, step, raw_score=True, use_fil=False)
        )
        loss = float(np.logaddexp(0, signs * margins).mean())
        if loss <= ours.loss * 1.001:
            break
    seconds, _ = measure.timed(lambda: falcata.train(params, data, rounds), runs=3)
    measure.row(
        *(name, mode, f"{rounds} / {case.rounds}", f"{loss / ours.loss - 1:+.2%}"),
        *(ms(seconds), ms(ours.seconds), times(seconds, ours.seconds)),
    )


if __name__ == "__main__":
    measure.heading("case", "its mode", "rounds", "its loss", "Falcata ms", "Sapwood ms", "speed")
    for shape in ("tall", "medium", "leaf-wise"):
        for quantisation in ("fixedpoint", "stochastic"):
            if measure.wanted(f"{shape} {quantisation}"):
                compare(shape, quantisation)

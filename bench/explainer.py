"""sapwood.TreeExplainer beside stock XGBoost, shap and, if it is installed, Woodelf."""

import importlib.util

import measure
import sapwood
from measure import ms, times

import inference
import numpy as np
import pandas as pd
import shap
import tables
import xgboost as xgb


def by_covers() -> None:
    x, model = inference.trained(inference.CASES["depth 8"])
    booster, rows = inference.load(model), x.get()
    explainer = sapwood.TreeExplainer(booster)
    measure.row(
        "making an explainer", ms(measure.timed(lambda: sapwood.TreeExplainer(booster))[0]), ""
    )
    measure.row("values, 1M rows", ms(measure.timed(lambda: explainer.shap_values(rows))[0]), "")
    seconds, _ = measure.timed(lambda: explainer.top_interactions(rows))
    measure.row("top_interactions, 1M rows", ms(seconds), "")
    ours, found = measure.timed(lambda: explainer.shap_interaction_values(x[:20_000]))
    matrix = xgb.DMatrix(x[:20_000])
    with measure.stock():
        booster.predict(xgb.DMatrix(x[:64]), pred_interactions=True)
        theirs, expected = measure.timed(lambda: booster.predict(matrix, pred_interactions=True))
    np.testing.assert_allclose(found.get(), expected[:, :-1, :-1], rtol=0, atol=1e-4)
    measure.row("interactions on the device, 20,000 rows", ms(ours), f"{times(theirs, ours)} stock")


def wide() -> None:
    case = inference.CASES["depth 8"]._replace(table=lambda: tables.binary(1_000_000, 500))
    x, model = inference.trained(case)
    explainer, rows = sapwood.TreeExplainer(inference.load(model)), x.get()
    with measure.peak_memory() as peak:
        seconds, _ = measure.timed(lambda: explainer.top_interactions(rows), runs=1)
    measure.row("top_interactions, 1M x 500", ms(seconds), f"{peak[0] / 1e9:.1f} GB on the device")


def with_background() -> None:
    x, model = inference.trained(inference.CASES["depth 6"]._replace(rounds=100))
    booster, rows = xgb.Booster(model_file=model), x.get()
    background = rows[-1000:]
    ours, found = measure.timed(
        lambda: sapwood.TreeExplainer(booster, background).shap_values(rows)
    )
    reference = shap.TreeExplainer(booster, shap.maskers.Independent(background, max_samples=1000))
    theirs, expected = measure.timed(
        lambda: reference.shap_values(rows[:100], check_additivity=False)
    )
    error = np.median(np.abs(found[:100] - expected).max(axis=1))
    versus = f"{times(theirs / 100, ours / len(rows))} shap a row; median difference {error:.0e}"
    measure.row("1,000 background rows, 1M rows", ms(ours), versus)
    if importlib.util.find_spec("woodelf") is None:
        return
    from woodelf import WoodelfExplainer

    frames = [pd.DataFrame(part).add_prefix("f") for part in (background, rows[:100_000])]
    seconds, _ = measure.timed(lambda: WoodelfExplainer(booster, frames[0]).shap_values(frames[1]))
    measure.row("Woodelf on the CPU, 100,000 rows", ms(seconds), "")


if __name__ == "__main__":
    measure.heading("case", "ms", "")
    for case in (by_covers, wide, with_background):
        if measure.wanted(case.__name__):
            case()

"""Models that earlier versions of XGBoost saved predict and explain on the device."""

import json
from pathlib import Path

import numpy as np
import pytest
import xgboost as xgb
from helpers import assert_same_inference, on_device, on_gpu

SAVED = {
    path.stem: json.loads(path.read_text())
    for path in sorted((Path(__file__).parent / "old_models").glob("*.json"))
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("version", "name"), [(v, n) for v in SAVED for n in SAVED[v]["models"]])
def test_old_model(version, name):
    saved = SAVED[version]["models"][name]
    booster = xgb.Booster(model_file=bytearray(json.dumps(saved["model"]).encode()))
    rows = np.array(SAVED[version]["rows"], dtype=float)
    assert_same_inference(booster, xgb.DMatrix(rows, feature_types=booster.feature_types))
    with on_device("predict"):
        margins = on_gpu(booster).inplace_predict(rows, predict_type="margin")
    np.testing.assert_allclose(margins, saved["margins"], atol=1e-6)

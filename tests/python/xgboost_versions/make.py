"""Saves the models in this folder. Run it once under each version of XGBoost.

In tests/python: `python -m xgboost_versions.make`.
"""

import base64
import json
import lzma
from pathlib import Path

import xgboost as xgb
from xgboost_versions import models

saved = {
    name: {"model": base64.b64encode(booster.save_raw("ubj")).decode()}
    | {key: array.tolist() for key, array in answers.items()}
    for name, booster, answers in models.trained()
}
path = Path(__file__).with_name(f"{xgb.__version__}.json.xz")
path.write_bytes(lzma.compress(json.dumps(saved).encode()))

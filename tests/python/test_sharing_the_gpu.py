"""These take most of the card, or measure it, so nothing else may use it meanwhile."""

import gc
import os

import numpy as np
import pytest
import xgboost as xgb
from helpers import EMULATED, collected_bytes_held, on_device, table, trees_of

pytestmark = pytest.mark.skipif(
    not EMULATED and "PYTEST_XDIST_WORKER" in os.environ, reason="needs the GPU to itself"
)


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("PyTorch sees no GPU")
    yield torch
    gc.collect()
    torch.cuda.empty_cache()


def come_and_go(boosters):
    x, y = table(100, 3)
    with on_device("train", "predict", "shap"):
        for k in range(boosters):
            matrix = (xgb.DMatrix, xgb.QuantileDMatrix)[k % 2](x, y)
            booster = xgb.train({"device": "cuda", "max_depth": 1 + k % 3}, matrix, 2)
            booster.inplace_predict(x)
            booster.predict(matrix, pred_contribs=True)


def test_boosters_leave_nothing_held():
    before = collected_bytes_held()
    come_and_go(30 if EMULATED else 1000)
    assert collected_bytes_held() <= before


@pytest.mark.gpu
def test_the_driver_gets_its_memory_back(torch):
    come_and_go(12)  # Loads the kernels, which stay.
    gc.collect()
    before = torch.cuda.mem_get_info()[0]
    come_and_go(1000)
    gc.collect()
    assert torch.cuda.mem_get_info()[0] >= before


@pytest.mark.gpu
def test_a_fit_beside_pytorch(torch):
    x, y = table(1_000_000, 40)

    def fit():
        with on_device("train", "predict", "shap"):
            model = xgb.XGBRegressor(device="cuda", n_estimators=10, max_depth=10).fit(x, y)
            booster = model.get_booster()
            values = booster.predict(xgb.DMatrix(x[:10_000]), pred_contribs=True)
            margins = model.predict(x)
        np.testing.assert_allclose(values.sum(axis=1), margins[:10_000], atol=1e-4)
        return trees_of(booster)

    alone = fit()
    gc.collect()
    hog = torch.ones(torch.cuda.mem_get_info()[0] - 2**30, dtype=torch.uint8, device="cuda")
    assert fit() == alone
    assert hog.min().item() == hog.max().item() == 1

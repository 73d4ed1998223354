"""How a booster gets its device, and keeps it."""

import copy
import json
import pickle
from pathlib import Path

import sapwood

import numpy as np
import pytest
import sklearn.base
import xgboost as xgb
from helpers import (
    CUDA_HOST,
    EMULATED,
    assert_same_trees,
    on_device,
    ran_on,
    setting,
    table,
    trees_of,
)

X, Y = table(200)
PARAMS = {"max_depth": 3, "min_child_weight": 5}
# A CUDA host rewrites an ordinal that the machine lacks.
ORDINAL = 0 if CUDA_HOST else 2
HAS_CUDA_DEVICE = xgb.build_info()["USE_CUDA"] and Path("/dev/nvidiactl").exists()


def device_of(booster):
    return json.loads(booster.save_config())["learner"]["generic_param"]["device"]


def fit(**params):
    return xgb.train(PARAMS | params, xgb.QuantileDMatrix(X, Y), 2)


def after_set_param(booster):
    booster.set_param({"eta": 0.1, "nthread": 1})
    return booster


def through_config(booster):
    loaded = xgb.Booster(model_file=booster.save_raw())
    loaded.load_config(booster.save_config())
    return loaded


JOURNEYS = {
    "set_param": after_set_param,
    "pickle": lambda booster: pickle.loads(pickle.dumps(booster)),
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
    "slice": lambda booster: booster[:1],
    "reset": lambda booster: booster.reset(),
    "load_config": through_config,
}


@pytest.mark.filterwarnings("ignore:.*GPUs are visible")
@pytest.mark.parametrize("journey", JOURNEYS)
@pytest.mark.parametrize("device", ["cuda", "gpu", "hip", f"cuda:{ORDINAL}", f"hip:{ORDINAL}"])
def test_the_device_survives(device, journey):
    with on_device("train"):
        booster = JOURNEYS[journey](fit(device=device))
    assert device_of(booster) == f"cuda:{device.partition(':')[2] or 0}"
    with on_device("train", "predict"):
        booster.inplace_predict(X)
        booster.update(xgb.DMatrix(X, Y), 2)


def test_the_device_survives_in_scikit_learn():
    model = sklearn.base.clone(xgb.XGBRegressor(device="hip", n_estimators=2, **PARAMS))
    with on_device("train"):
        model = pickle.loads(pickle.dumps(model.fit(X, Y)))
    with on_device("predict"):
        model.set_params(n_jobs=1).predict(X)


def test_the_cpu_is_left_alone():
    for _ in range(20):  # New boosters come to lie where these did.
        xgb.Booster({"device": "cuda", "num_feature": 1}).save_config()
    moved = fit(device="cuda")
    moved.set_param({"device": "cpu"})
    with ran_on("cpu", "train", "predict"):
        for booster in (fit(), fit(device="cpu"), moved):
            booster.inplace_predict(X)
            assert device_of(booster) == "cpu"


def test_a_loaded_model_is_on_the_cpu_unless_sapwood_device_says_otherwise():
    saved = fit(device="cuda").save_raw()
    with ran_on("cpu", "predict"):
        expected = xgb.Booster(model_file=saved).inplace_predict(X)
    with setting(SAPWOOD_DEVICE="gpu"):
        with on_device("predict", "shap"):
            loaded = xgb.Booster(model_file=saved)
            np.testing.assert_array_equal(loaded.inplace_predict(X), expected)
            loaded.predict(xgb.DMatrix(X), pred_contribs=True)
        with on_device("train"):
            found = fit()
        with ran_on("cpu", "train"):
            assert_same_trees(fit(device="cpu"), found)


def test_sapwood_device_reaches_a_loaded_estimator(tmp_path):
    xgb.XGBClassifier(n_estimators=2).fit(X, Y > 0).save_model(tmp_path / "model.ubj")
    with setting(SAPWOOD_DEVICE="cuda"), on_device("predict"):
        model = xgb.XGBClassifier()
        model.load_model(tmp_path / "model.ubj")
        assert model.score(X, Y > 0) > 0.8


@pytest.mark.parametrize("kind", [xgb.XGBRegressor, xgb.XGBClassifier])
@pytest.mark.parametrize("device", ["gpu", "cuda:0", "hip"])
def test_an_estimator_keeps_its_device_through_load_model(kind, device, tmp_path):
    trained = kind(n_estimators=2).fit(X, Y > 0)
    trained.save_model(tmp_path / "model.json")
    model = kind(device=device)
    for _ in range(2):  # Unfitted, and then fitted.
        model.load_model(tmp_path / "model.json")
        with on_device("predict", "leaf"):
            found, leaves = model.predict(X, output_margin=True), model.apply(X)
        np.testing.assert_allclose(found, trained.predict(X, output_margin=True), atol=1e-6)
        np.testing.assert_array_equal(leaves, trained.apply(X))


def test_an_estimator_that_says_cpu_stays_there_through_load_model():
    saved = fit().save_raw()
    with setting(SAPWOOD_DEVICE="gpu"), ran_on("cpu", "predict"):
        model = xgb.XGBRegressor(device="cpu")
        model.load_model(saved)
        model.predict(X)


@pytest.mark.skipif(not EMULATED or HAS_CUDA_DEVICE, reason="needs several devices")
@pytest.mark.parametrize("kind", [xgb.DMatrix, xgb.QuantileDMatrix, sapwood.QuantileDMatrix])
def test_boosters_on_two_gpus_repack_a_shared_matrix_once_each(kind):
    matrix = kind(X, Y)
    boosters = [xgb.Booster(PARAMS | {"device": f"gpu:{k}"}, [matrix]) for k in (0, 1)]
    with on_device("train"):
        for k in range(8):
            with setting(_SAPWOOD_FAIL_ALLOCATION=int(k >= 5)):
                for booster in boosters:
                    booster.update(matrix, k)
    assert trees_of(boosters[0]) == trees_of(boosters[1])


@pytest.mark.cuda_host
def test_sapwood_device_with_cupy_input():
    import cupy

    booster = fit()
    with setting(SAPWOOD_DEVICE="cuda"), on_device("predict"):
        found = xgb.Booster(model_file=booster.save_raw()).inplace_predict(cupy.asarray(X))
    np.testing.assert_array_equal(found.get(), booster.inplace_predict(X))


@pytest.mark.parametrize("name", ["SAPWOOD_DEVICE", "SAPWOOD_BACKEND", "SAPWOOD_FALLBACK"])
def test_a_misspelt_setting_is_named(name):
    with setting(**{name: "tpu"}), pytest.raises(xgb.core.XGBoostError, match=f"{name} is `tpu`"):
        fit(device="cuda").predict(xgb.DMatrix(X), pred_contribs=True, approx_contribs=True)


@pytest.mark.parametrize("device", ["cuda:-2", "hip:x", "cuda:0:0", "tpu"])
def test_a_misspelt_device_is_refused(device):
    with pytest.raises(xgb.core.XGBoostError, match="device"):
        fit(device=device)


@pytest.mark.filterwarnings("ignore:.*GPUs are visible")
def test_ordinals_wrap_or_fail():
    with on_device("train"):
        assert trees_of(fit(device="cuda:97")) == trees_of(fit(device="cuda"))
    with pytest.raises(xgb.core.XGBoostError, match=r"Only \d+ GPUs are visible, ordinal 97"):
        fit(device="cuda:97", fail_on_invalid_gpu_id=True)


@pytest.mark.filterwarnings("ignore:.*updater")
def test_the_updater_can_be_named():
    with on_device("train"):
        booster = fit(device="cuda", updater="grow_sapwood")
    assert_same_trees(fit(), booster)
    assert "sapwood" not in booster.save_config()
    assert b"sapwood" not in pickle.dumps(booster)
    with ran_on("cpu", "train"):
        assert trees_of(fit(updater="grow_sapwood")) == trees_of(fit())

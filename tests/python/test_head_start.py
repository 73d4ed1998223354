"""Explanations from a booster that has just been loaded, whose trees are prepared meanwhile."""

import json
from pathlib import Path

import numpy as np
import pytest
import xgboost as xgb
from helpers import collected_bytes_held, on_device, output_of, ran_on, setting, table
from xgboost.core import XGBoostError

MODELS = {
    "plain": {},
    "classes": {"objective": "multi:softprob", "num_class": 3},
    "vector leaves": {
        "objective": "multi:softprob",
        "num_class": 3,
        "multi_strategy": "multi_output_tree",
    },
    "dart": {"rate_drop": 0.5},
}


def saved(params, columns=6):
    x, y = table(300, columns, missing=0.1)
    model = xgb.train(params | {"max_depth": 4}, xgb.DMatrix(x, y > 0), 12)
    return xgb.DMatrix(x[:9]), model.save_raw("json")


def load(model, **params):
    return xgb.Booster({"device": "cuda"} | params, model_file=model)


def configured(model):
    booster = load(model)
    booster.num_features()
    return booster


@pytest.mark.parametrize("flag", ["pred_contribs", "pred_interactions"])
@pytest.mark.parametrize("columns", [6, 40])
@pytest.mark.parametrize("name", MODELS)
def test_the_same_bits_as_once_configured(name, columns, flag):
    matrix, model = saved(MODELS[name], columns)
    for end in (0, 5):
        options = {flag: True, "iteration_range": (0, end)}
        with on_device("shap" if flag == "pred_contribs" else "interactions"):
            found, expected = (b(model).predict(matrix, **options) for b in (load, configured))
        assert found.tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    ("params", "prepared"), [({}, True), ({"nthread": 1}, False), ({"device": "cpu"}, False)]
)
def test_trees_are_prepared_before_the_call_proper(params, prepared, tmp_path):
    (tmp_path / "model.json").write_bytes(saved({})[1])
    code = f"""
        import sapwood, numpy, pytest, xgboost
        from helpers import bytes_held
        params = {{"device": "cuda"}} | {params}
        booster = xgboost.Booster(params, model_file="{tmp_path}/model.json")
        with pytest.raises(xgboost.core.XGBoostError, match="columns"):
            booster.predict(xgboost.DMatrix(numpy.ones((2, 7))), pred_contribs=True)
        print(bytes_held() > 0)
    """
    printed = output_of(code=code, cwd=Path(__file__).parent, OMP_NUM_THREADS="2")
    assert printed.strip() == str(prepared)


@pytest.mark.parametrize("features", [1, 9, 2**30 - 1])
def test_trees_that_misstate_their_features(features):
    matrix, model = saved({})
    document = json.loads(model)
    for tree in document["learner"]["gradient_booster"]["model"]["trees"]:
        tree["tree_param"]["num_feature"] = str(features)
    with on_device("shap"):
        found = load(bytearray(json.dumps(document), "ascii")).predict(matrix, pred_contribs=True)
    np.testing.assert_array_equal(found, configured(model).predict(matrix, pred_contribs=True))


@pytest.mark.parametrize(
    ("params", "options", "message"),
    [
        ({"max_depth": -1}, {}, "max_depth"),
        ({"max depth": 1}, {}, "whitespace"),
        ({}, {"iteration_range": (0, 13)}, "Out of range"),
    ],
)
def test_mistakes_get_xgboosts_errors(params, options, message):
    matrix, model = saved({})
    held = collected_bytes_held()
    with pytest.raises(XGBoostError, match=message):
        load(model, **params).predict(matrix, pred_contribs=True, **options)
    assert collected_bytes_held() <= held


@pytest.mark.parametrize("sound", [True, False])
def test_memory_taken_ahead_goes_with_the_booster(sound, tmp_path):
    document = json.loads(saved({})[1])
    if not sound:
        document["learner"]["gradient_booster"]["model"]["trees"][3]["split_indices"][0] = 99
    (tmp_path / "model.json").write_text(json.dumps(document))
    code = f"""
        import sapwood, numpy, xgboost
        from helpers import bytes_held, collected_bytes_held
        booster = xgboost.Booster({{"device": "cuda"}}, model_file="{tmp_path}/model.json")
        matrix = xgboost.DMatrix(numpy.ones((2, 6)))
        try:
            values = booster.predict(matrix, pred_contribs=True)
            margins = booster.predict(matrix, output_margin=True)
            print(numpy.allclose(values.sum(axis=1), margins, atol=1e-5))
        except xgboost.core.XGBoostError as error:
            print("malformed" in str(error))
        print(bytes_held() >> 20)
        del booster, matrix
        print(collected_bytes_held())
    """
    with setting(_SAPWOOD_SPARE_BYTES=2**28):
        printed = output_of(code=code, cwd=Path(__file__).parent, OMP_NUM_THREADS="3")
    assert printed.split() == ["True", "64" if sound else "0", "0"]


def test_running_out_of_memory_is_a_fallback(fallback_allowed):
    matrix, model = saved({})
    with setting(_SAPWOOD_FAIL_ALLOCATION=3), ran_on("fallback", "shap"):
        found = load(model).predict(matrix, pred_contribs=True)
    expected = configured(model).predict(matrix, pred_contribs=True)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_forked_child_with_one_thread_starts_no_others(tmp_path):
    (tmp_path / "model.json").write_bytes(saved({})[1])
    code = f"""
        import sapwood, numpy, os, signal, xgboost
        booster = xgboost.Booster({{"nthread": 1}}, model_file="{tmp_path}/model.json")
        matrix = xgboost.DMatrix(numpy.ones((2, 6)), nthread=1)
        if os.fork() == 0:
            signal.alarm(60)
            print(booster.predict(matrix, pred_contribs=True).shape, flush=True)
            os._exit(0)
        os.wait()
    """
    assert output_of(code=code, OMP_NUM_THREADS="2").strip() == "(2, 7)"

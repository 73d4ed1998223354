"""The short way that `inplace_predict` takes for a plain array, against XGBoost's own way."""

import numpy as np
import pytest
import xgboost as xgb
from helpers import DART, on_cpu, on_device, on_gpu, ran_on, table

LONG_WAY = xgb.Booster.inplace_predict.__wrapped__
MODELS = {
    "logistic": {"objective": "binary:logistic"},
    "probabilities": {"objective": "multi:softprob", "num_class": 3},
    "labels": {"objective": "multi:softmax", "num_class": 3},
    "dart": DART | {"rate_drop": 0.5},
}
OBJECTIVES = [
    *("reg:squarederror", "reg:squaredlogerror", "reg:pseudohubererror", "reg:absoluteerror"),
    *("binary:logitraw", "rank:ndcg", "rank:map", "rank:pairwise", "reg:logistic"),
    *("binary:logistic", "reg:gamma", "reg:tweedie", "count:poisson", "multi:softprob"),
]
OPTIONS = [
    {},
    {"predict_type": "margin"},
    {"strict_shape": True},
    {"iteration_range": (1, np.int64(3))},
    {"iteration_range": (2, 2)},
    {"missing": 1},
]


@pytest.fixture(params=["numpy", pytest.param("cupy", marks=pytest.mark.cuda_host)])
def module(request):
    return pytest.importorskip(request.param)


def fitted(params):
    x, y = table(300, missing=0.1)
    x = np.round(x * 2)
    return x, on_gpu(xgb.train(params, xgb.DMatrix(x, y > 0), 4))


def bar_the_long_way(monkeypatch):
    for function in ("XGBoosterPredictFromDense", "XGBoosterPredictFromCudaArray"):
        monkeypatch.setattr(xgb.core._LIB, function, None)


def assert_same(a, b):
    assert (type(a), a.dtype, a.shape) == (type(b), b.dtype, b.shape)
    assert a.tobytes() == b.tobytes()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", MODELS)
def test_the_same_bits_and_shapes(name, dtype, module, monkeypatch):
    x, booster = fitted(MODELS[name])
    calls = [(module.asarray(x[:n], dtype), o) for n in (300, 1, 7) for o in OPTIONS]
    expected = [LONG_WAY(booster, data, **options) for data, options in calls]
    # A DART booster of its own always goes the long way.
    if (name != "labels" or module is np) and "booster" not in MODELS[name]:
        bar_the_long_way(monkeypatch)
    with on_device("predict"):
        found = [booster.inplace_predict(data, **options) for data, options in calls]
    for a, b in zip(found, expected, strict=True):
        assert_same(a, b)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_each_link_gives_xgboosts_bits(objective, module, monkeypatch):
    x, y = table(300)
    params = {"objective": objective} | ({"num_class": 3} if "multi" in objective else {})
    labels = (y > 0) + (1 if objective == "reg:gamma" else 0)
    booster = on_gpu(xgb.train(params, xgb.DMatrix(x, labels), 4))
    data = module.asarray(x)
    expected = LONG_WAY(booster, data)
    bar_the_long_way(monkeypatch)
    with on_device("predict"):
        assert_same(booster.inplace_predict(data), expected)


def test_it_follows_a_change_of_objective(module):
    x, booster = fitted({"objective": "binary:logistic"})
    data = module.asarray(x)
    before = booster.inplace_predict(data)
    for objective in ("count:poisson", "binary:hinge"):
        booster.set_param({"objective": objective})
        with on_device("predict"):
            found = booster.inplace_predict(data)
        assert_same(found, LONG_WAY(booster, data))
        assert found.tobytes() != before.tobytes()


@pytest.mark.parametrize(
    ("columns", "options", "error", "message"),
    [
        (5, {}, ValueError, "Feature shape mismatch"),
        (5, {"validate_features": False}, xgb.core.XGBoostError, "Number of columns"),
        (6, {"iteration_range": (0, 9)}, xgb.core.XGBoostError, "Out of range"),
        (6, {"missing": "none"}, xgb.core.XGBoostError, "missing"),
        (6, {"output_margin": True}, TypeError, "output_margin"),
    ],
)
def test_mistakes_get_xgboosts_errors(columns, options, error, message, module):
    _, booster = fitted({})
    with pytest.raises(error, match=message):
        booster.inplace_predict(module.zeros((3, columns)), **options)


def test_it_follows_a_change_of_device():
    x, booster = fitted({})
    with on_device("predict"):
        found = booster.inplace_predict(x)
    booster.set_param({"device": "cpu"})
    with ran_on("cpu", "predict"):
        np.testing.assert_array_equal(booster.inplace_predict(x), found)


def test_a_model_with_no_trees_gives_its_base_score():
    x, y = table(50)
    booster = on_gpu(xgb.train({"base_score": 3}, xgb.DMatrix(x, y), 0))
    with on_device("predict"):
        found = booster.inplace_predict(x)
    np.testing.assert_array_equal(found, on_cpu(booster).inplace_predict(x))
    assert (found == 3).all()


@pytest.mark.cuda_host
def test_the_input_may_be_overwritten_from_another_stream_on_return(monkeypatch):
    cupy = pytest.importorskip("cupy")
    monkeypatch.setenv("_SAPWOOD_HEAPS", "0")
    x, booster = fitted({})
    data = cupy.tile(cupy.asarray(x, "float32"), (30_000, 1))
    expected = booster.inplace_predict(x)
    other = cupy.cuda.Stream(non_blocking=True)
    bar_the_long_way(monkeypatch)
    with on_device("predict"):
        found = booster.inplace_predict(data)
        assert cupy.cuda.Stream.ptds.done
        with other:
            data.fill(0)
    np.testing.assert_array_equal(found[-len(x) :].get(), expected)

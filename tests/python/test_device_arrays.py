"""Input that is already on the GPU, which only a CUDA host accepts."""

import ctypes
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xgboost as xgb
from helpers import (
    assert_same_inference,
    assert_same_trees,
    on_cpu,
    on_device,
    on_gpu,
    table,
    train_both,
)

cp = pytest.importorskip("cupy")
pytestmark = pytest.mark.cuda_host

LAYOUTS = {
    "c": lambda x: x,
    "fortran": lambda x: x.T.copy().T,
    "strided": lambda x: x.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
}


@pytest.mark.parametrize(
    ("columns", "missing", "max_bin"),
    [(6, 0, 256), (6, 0.2, 256), (40, 0, 16), (40, 0.6, 256), (6, 0.1, 1000), (900, 0.99, 256)],
)
def test_ellpack_pages(columns, missing, max_bin):
    x, y = table(3000, columns, missing)
    matrix = xgb.QuantileDMatrix(cp.asarray(x), y, max_bin=max_bin)
    params = {"max_depth": 3, "min_child_weight": 5, "max_bin": max_bin}
    expected, found = train_both(params, matrix)
    assert_same_trees(expected, found)
    assert_same_inference(found, matrix, interactions=columns < 100)


def test_a_dmatrix_of_device_data():
    x, y = table(3000, missing=0.2)
    matrix = xgb.DMatrix(cp.asarray(x), cp.asarray(y))
    with on_device("train", "predict", "shap"):
        booster = xgb.train({"device": "cuda"}, matrix, 5)
        margins, values = booster.predict(matrix), booster.predict(matrix, pred_contribs=True)
    np.testing.assert_array_equal(margins, on_cpu(booster).inplace_predict(x))
    np.testing.assert_allclose(values.sum(axis=1), margins, atol=1e-5)


def test_any_layout_fits_the_same_model_given_the_same_cuts():
    x, y = table(3000, missing=0.1)
    reference = xgb.QuantileDMatrix(x)
    inputs = [layout(module.asarray(x)) for layout in LAYOUTS.values() for module in (np, cp)]
    with on_device("train"):
        models = {
            bytes(
                xgb.train(
                    {"device": "cuda"}, xgb.QuantileDMatrix(a, y, ref=reference), 5
                ).save_raw()
            )
            for a in inputs
        }
    assert len(models) == 1


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "i8", "u2"])
def test_prediction_in_place(layout, dtype):
    x, y = table(20000, 40)
    x = np.abs(x * 9).astype(dtype)
    booster = xgb.train({}, xgb.DMatrix(x[:2000], y[:2000]), 20)
    with on_device("predict"):
        found = on_gpu(booster).inplace_predict(LAYOUTS[layout](cp.asarray(x)), missing=3)
    np.testing.assert_array_equal(found.get(), booster.inplace_predict(x, missing=3))


def test_input_still_being_written_on_another_stream():
    x, y = table(200_000)
    booster = on_gpu(xgb.train({}, xgb.DMatrix(x[:2000], y[:2000]), 10))
    source, late = cp.asarray(x), cp.zeros(x.shape, "float32")
    booster.inplace_predict(late)
    busy = cp.ones(1 << 27, "float32")
    cp.cuda.Device().synchronize()
    with cp.cuda.Stream(non_blocking=True), on_device("predict"):
        for _ in range(50):
            busy *= 1.001
        late[:] = source
        found = booster.inplace_predict(late).get()
    np.testing.assert_array_equal(found, on_cpu(booster).inplace_predict(x))


def device_column(values, valid):
    """What cuDF hands over for one column, and the arrays that it points to."""
    data = cp.asarray(values)
    bits = cp.asarray(np.packbits(np.pad(valid, (0, -len(valid) % 512)), bitorder="little"))
    mask = {"data": (bits.data.ptr, True), "shape": (len(valid),), "typestr": "|t1", "version": 3}
    keys = ("data", "shape", "typestr", "version")
    return {key: data.__cuda_array_interface__[key] for key in keys} | {"mask": mask}, (data, bits)


def test_the_columnar_device_interface():
    x, y = table(1000, 3, missing=0.2)
    x = np.round(x * 5)
    booster = on_gpu(xgb.train({}, xgb.DMatrix(x, y), 10))
    columns = [
        device_column(np.nan_to_num(x[:, k]).astype(dtype), ~np.isnan(x[:, k]))
        for k, dtype in enumerate(["f4", "f8", "i2"])
    ]
    cp.cuda.Device().synchronize()
    config = {"type": 0, "training": False, "iteration_begin": 0, "iteration_end": 0}
    config |= {"missing": np.nan, "strict_shape": False, "cache_id": 0}
    shape, dims = ctypes.POINTER(ctypes.c_uint64)(), ctypes.c_uint64()
    result = ctypes.POINTER(ctypes.c_float)()
    with on_device("predict"):
        status = xgb.core._LIB.XGBoosterPredictFromCudaColumnar(
            booster.handle,
            json.dumps([column for column, _ in columns]).encode(),
            json.dumps(config).encode(),
            None,
            *map(ctypes.byref, (shape, dims, result)),
        )
        xgb.core._check_call(status)
    found = xgb.core._prediction_output(shape, dims, result, True).get()
    np.testing.assert_array_equal(found, on_cpu(booster).inplace_predict(x))


def test_gradients_from_cupy():
    x, y = table(2000)
    matrix = xgb.DMatrix(x, y)
    params = {"max_depth": 4, "min_child_weight": 5}
    expected = xgb.train(params, matrix, 3, obj=lambda p, _: (p - y, np.ones_like(p)))
    with on_device("train"):
        found = xgb.train(
            params | {"device": "cuda"},
            matrix,
            3,
            obj=lambda p, _: (cp.asarray(p - y), cp.ones(len(p))),
        )
    assert_same_trees(expected, found)


@pytest.mark.parametrize("kind", ["kernels", "device-wide waits"])
def test_a_fit_never_fails_another_threads_calls(kind):
    values, stop = cp.zeros(1024, "float32"), threading.Event()
    work = {"kernels": lambda: values.fill(1), "device-wide waits": cp.cuda.Device().synchronize}

    def repeat():
        while not stop.is_set():
            work[kind]()

    matrix = xgb.QuantileDMatrix(*table(200_000, 20))
    expected = xgb.train({"device": "cuda"}, matrix, 8).save_raw()
    with ThreadPoolExecutor(1) as pool, on_device("train"):
        other = pool.submit(repeat)
        try:
            for _ in range(10):
                assert xgb.train({"device": "cuda"}, matrix, 8).save_raw() == expected
        finally:
            stop.set()
    assert other.exception() is None

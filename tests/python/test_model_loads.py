"""Loading a model leaves none of its work to the call that follows."""

import ctypes
import pickle

import numpy as np
import pytest
import xgboost as xgb

TREES = 300


class HeapFigures(ctypes.Structure):
    _fields_ = (
        ("before", ctypes.c_int * 2),
        ("unmerged", ctypes.c_int),
        ("after", ctypes.c_int * 7),
    )


@pytest.mark.parametrize("source", ["file", "buffer", "pickle"])
def test_the_parsers_freed_blocks_are_merged(source, tmp_path):
    mallinfo = ctypes.CDLL(None).mallinfo
    mallinfo.restype = HeapFigures
    x = np.random.default_rng(0).normal(size=(50, 3))
    booster = xgb.train({"nthread": 1}, xgb.DMatrix(x, x[:, 0]), TREES)
    booster.save_model(path := tmp_path / "model.ubj")
    raw, pickled = booster.save_raw(), pickle.dumps(booster)
    load = {
        "file": lambda: xgb.Booster(model_file=path),
        "buffer": lambda: xgb.Booster(model_file=raw),
        "pickle": lambda: pickle.loads(pickled),
    }[source]
    loaded = []
    for _ in range(5):
        before = mallinfo().unmerged  # It counts other threads' blocks too.
        loaded.append(load())
        assert mallinfo().unmerged - before < TREES
    np.testing.assert_array_equal(loaded[-1].inplace_predict(x), booster.inplace_predict(x))

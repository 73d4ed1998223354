"""Tables that stay off the device, and are read a page at a time."""

import numpy as np
import pytest
import scipy.sparse
import xgboost as xgb
from helpers import (
    EMULATED,
    Batches,
    assert_same_inference,
    collected_bytes_held,
    frame,
    on_device,
    setting,
    table,
    trees_of,
)

PARAMS = {"device": "cuda", "max_depth": 3}


def jobs():
    x, y = table(700, 5, missing=0.1)
    wide = scipy.sparse.hstack([np.nan_to_num(x), scipy.sparse.eye(700, 900)], format="csr")
    return {
        "dense": ({}, np.nan_to_num(x), y),
        "missing": ({}, x, y),
        "sparse": ({}, wide, y),
        "categories": ({}, *frame(700, (5, 30), 0.1)),
        "leaf-wise": ({"grow_policy": "lossguide", "max_leaves": 6, "max_depth": 0}, x, y),
        "forest": ({"num_parallel_tree": 2, "subsample": 0.6, "colsample_bynode": 0.6}, x, y),
        "classes": ({"objective": "multi:softprob", "num_class": 2}, x, y > 0),
        "vector leaves": ({"multi_strategy": "multi_output_tree"}, x, np.stack([y, y * y], 1)),
        "quantile": ({"objective": "reg:absoluteerror"}, x, y),
    }


@pytest.mark.parametrize("paged", [0, 1])
@pytest.mark.parametrize("job", jobs())
def test_external_memory_gives_the_model_in_core(job, paged, tmp_path):
    extra, x, y = jobs()[job]
    with setting(_SAPWOOD_PAGED=paged, _SAPWOOD_CHUNK_ROWS=170), on_device("train"):
        batches = Batches(x, y, [250, 251, 600], cache_prefix=str(tmp_path / "cache"))
        pages = xgb.ExtMemQuantileDMatrix(batches)
        found = xgb.train(PARAMS | extra, pages, 2)
        margins = found.predict(pages)
    whole = xgb.QuantileDMatrix(x, y, ref=pages)
    assert trees_of(found) == trees_of(xgb.train(PARAMS | extra, whole, 2))
    np.testing.assert_array_equal(margins, found.predict(whole))


@pytest.mark.parametrize("kind", [xgb.DMatrix, xgb.QuantileDMatrix])
def test_matrices_from_an_iterator(kind, tmp_path):
    x, y = table(500, 4, missing=0.1)
    x = np.round(x * 9)
    prefix = str(tmp_path / "cache") if kind is xgb.DMatrix else None
    with setting(_SAPWOOD_PAGED=1, _SAPWOOD_CHUNK_ROWS=150), on_device("train"):
        pages = kind(Batches(x, y, [200, 300], cache_prefix=prefix))
        found = xgb.train(PARAMS, pages, 2)
        assert_same_inference(found, pages)
    assert trees_of(found) == trees_of(xgb.train(PARAMS, xgb.DMatrix(x, y), 2))


@pytest.mark.skipif(not EMULATED, reason="a GPU needs bench/external_memory.py's size for this")
def test_a_table_four_times_the_devices_memory():
    rows, columns = 8000, 1024
    x = np.random.default_rng(0).integers(0, 4, (rows, columns), dtype="uint8")
    y = x[:, 0] + x[:, -1] * 0.5
    params = PARAMS | {"max_depth": 2}
    with setting(_SAPWOOD_SPARE_BYTES=0):
        cap = collected_bytes_held() + x.size // 4
        with setting(_SAPWOOD_MEMORY_BYTES=cap), on_device("train"):
            found = xgb.train(params, xgb.QuantileDMatrix(x, y), 1)
    assert trees_of(found) == trees_of(xgb.train(params, xgb.QuantileDMatrix(x, y), 1))

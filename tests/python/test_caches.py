"""No cache serves stale data or outlives its owner, whatever the threads do."""

import threading
from concurrent.futures import ThreadPoolExecutor

import sapwood

import numpy as np
import pytest
import xgboost as xgb
from helpers import (
    DART,
    assert_same_inference,
    assert_same_trees,
    bytes_held,
    collected_bytes_held,
    expected_in_place,
    frame,
    on_cpu,
    on_device,
    on_gpu,
    output_of,
    setting,
    table,
    train_both,
    trees_of,
)

PARAMS = {"max_depth": 3, "min_child_weight": 5}
ON_GPU = PARAMS | {"device": "cuda"}


def assert_current(booster, x, matrix):
    """The booster itself, with whatever it has cached, agrees with its saved model."""
    saved = xgb.Booster(model_file=booster.save_raw())
    with on_device("predict", "leaf", "shap"):
        np.testing.assert_array_equal(booster.inplace_predict(x), expected_in_place(saved, x))
        for flag in ("output_margin", "pred_leaf", "pred_contribs"):
            found, expected = (b.predict(matrix, **{flag: True}) for b in (booster, saved))
            np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("kind", [xgb.DMatrix, xgb.QuantileDMatrix])
def test_a_matrix_made_where_another_was_freed(kind):
    tables = [table(100, seed=seed) for seed in range(12)]
    # Matrices of one shape, each made just after the last was freed, soon share an address.
    boosters = [xgb.Booster(PARAMS | {"device": d, "num_feature": 6}) for d in ("cpu", "cuda")]
    addresses = []
    with on_device("train", "leaf"):
        for i, (x, y) in enumerate(tables):
            matrix = kind(x, y)
            # The handle points to a shared pointer, whose first word is the matrix's address.
            addresses.append(type(matrix.handle).from_address(matrix.handle.value).value)
            for booster in boosters:
                booster.update(matrix, i)
            for _ in range(2):  # The second use keeps the rows on the device.
                np.testing.assert_array_equal(
                    *(b.predict(matrix, pred_leaf=True) for b in boosters)
                )
            del matrix
    assert_same_trees(*boosters)
    if len(set(addresses)) == len(addresses):
        pytest.skip("the allocator reused no address")


def test_an_array_changed_in_place():
    x, y = table(100)
    booster = xgb.train(ON_GPU, xgb.DMatrix(x, y), 2)
    with on_device("predict"):
        for _ in range(3):
            np.testing.assert_array_equal(
                booster.inplace_predict(x), on_cpu(booster).inplace_predict(x)
            )
            x += 0.5


@pytest.mark.parametrize("columns", [6, 40])
def test_a_model_reloaded_in_place(columns):
    x, y = table(100)
    booster = xgb.train(ON_GPU, xgb.DMatrix(x, y), 3)
    assert_current(booster, x, xgb.DMatrix(x))
    x, y = table(100, columns, seed=1)
    booster.load_model(xgb.train(PARAMS, xgb.DMatrix(x, -y), 3).save_raw())
    assert_current(booster, x, xgb.DMatrix(x))


@pytest.mark.filterwarnings("ignore:.*updater")
@pytest.mark.parametrize("change", [{"updater": "refresh"}, {"updater": "prune", "gamma": 30}])
def test_a_model_refreshed_in_place(change):
    x, y = table(200)
    booster = xgb.train(ON_GPU, xgb.DMatrix(x, y), 3)
    assert_current(booster, x, xgb.DMatrix(x))
    before, matrix = booster.inplace_predict(x), xgb.DMatrix(x, -y)
    booster.set_param(change | {"process_type": "update"})
    for i in range(3):
        with setting(SAPWOOD_FALLBACK="silent"):
            booster.update(matrix, i)
        assert_current(booster, x, xgb.DMatrix(x))
    assert (booster.inplace_predict(x) != before).any()


@pytest.mark.parametrize("extra", [{}, DART | {"rate_drop": 0.5, "one_drop": 1}])
def test_a_model_that_grows_between_predictions(extra):
    x, y = table(100, 40)
    matrix, other = xgb.DMatrix(x, y), xgb.DMatrix(x)
    booster = xgb.Booster(ON_GPU | extra | {"colsample_bytree": 0.2}, [matrix])
    for i in range(5):
        booster.update(matrix, i)
        assert_current(booster, x, other)


CHANGES = {
    "labels": lambda matrix, y: matrix.set_label(np.abs(y) * 1000),
    "weights": lambda matrix, y: matrix.set_weight(np.exp(y)),
    "feature weights": lambda matrix, y: matrix.set_info(feature_weights=np.eye(6)[2] * 1000),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_matrix_changed_between_rounds(change):
    x, y = table(400)
    # One column is drawn, and the weights leave no doubt which.
    params = PARAMS | ({"colsample_bytree": 0.17} if change == "feature weights" else {})
    boosters = []
    with on_device("train"):
        for device in ("cpu", "cuda"):
            matrix = xgb.QuantileDMatrix(x, y, feature_weights=np.eye(6)[0] * 1000)
            boosters.append(xgb.Booster(params | {"device": device}, [matrix]))
            for i in range(4):
                if i == 2:
                    CHANGES[change](matrix, y)
                boosters[-1].update(matrix, i)
    assert_same_trees(*boosters)


@pytest.mark.parametrize("kind", [xgb.DMatrix, xgb.QuantileDMatrix, sapwood.QuantileDMatrix])
@pytest.mark.parametrize("types", ["cq", "qc"])
def test_feature_types_changed_between_fits(kind, types):
    x = np.column_stack([np.arange(300) % 6, np.arange(300) % 7]).astype("float32")
    y = x[:, 0] % 2 + x[:, 1] / 9
    matrix = kind(x, y, feature_types=[types[0], "q"])
    _, first = train_both(PARAMS, matrix, 1)
    matrix.feature_types = [types[1], "q"]
    if types == "qc":  # Its cuts are not one for each category.
        with pytest.raises(xgb.core.XGBoostError, match="became categorical after"):
            xgb.train(ON_GPU, matrix, 1)
        return
    expected, found = train_both(PARAMS, matrix, 1)
    assert [any(trees_of(b)[0]["split_type"]) for b in (first, found)] == [True, False]
    assert_same_trees(expected, found)


STARTS = {
    "base margin": lambda booster, matrix: matrix.set_base_margin(np.full(200, 3.0)),
    "base score": lambda booster, matrix: booster.set_param({"base_score": 0.9}),
    "objective": lambda booster, matrix: booster.set_param({"objective": "binary:logistic"}),
}


def in_another_thread(call):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(call).result()


# XGBoost's own margins start anew in some of these cases, and not in others.
LOOKS = {
    "at once": lambda booster, matrix: booster.predict(matrix),
    "after fewer rounds": lambda booster, matrix: [
        booster.predict(matrix, iteration_range=(0, end)) for end in (1, 0)
    ],
    "from another thread": lambda booster, matrix: in_another_thread(
        lambda: booster.predict(matrix)
    ),
    "metric from another thread": lambda booster, matrix: in_another_thread(
        lambda: float(booster.eval(matrix).split(":")[-1])
    ),
    "after another round": lambda booster, matrix: (
        booster.update(matrix, 3),
        booster.predict(matrix),
    )[1],
}


@pytest.mark.parametrize("look", LOOKS)
@pytest.mark.parametrize("start", STARTS)
def test_margins_start_anew_when_xgboosts_do(start, look):
    x, y = table(200)
    x = np.round(x * 4)

    def outcome(device):
        matrix = xgb.DMatrix(x, y > 0)
        booster = xgb.Booster(PARAMS | {"device": device, "eval_metric": "rmse"}, [matrix])
        for k in range(3):
            booster.update(matrix, k)
        booster.eval(matrix)
        STARTS[start](booster, matrix)
        return LOOKS[look](booster, matrix)

    with on_device("train"):
        np.testing.assert_allclose(outcome("cuda"), outcome("cpu"), atol=1e-5)


def test_many_threads_evaluate_one_matrix():
    x, y = table(1500)
    params = ON_GPU | {"objective": "binary:logistic", "eval_metric": ["auc", "logloss"]}
    booster = xgb.train(params, xgb.DMatrix(x, y > 0), 3)
    expected = booster.eval(xgb.DMatrix(x, y > 0))
    start = threading.Barrier(4)
    with on_device("predict"), ThreadPoolExecutor(4) as pool:
        for _ in range(6):
            matrix = xgb.DMatrix(x, y > 0)
            lines = pool.map(lambda m: (start.wait(), booster.eval(m))[1], [matrix] * 4)
            assert set(lines) == {expected}


def test_one_matrix_binned_in_several_ways():
    x, y = table(400)
    matrix = xgb.DMatrix(x, y)
    with on_device("train"):
        for bins in (256, 4, 256):
            params = ON_GPU | {"max_bin": bins}
            fresh = xgb.train(params, xgb.DMatrix(x, y), 2)
            assert trees_of(xgb.train(params, matrix, 2)) == trees_of(fresh)


def test_a_slice_of_a_matrix_has_its_own_cache():
    x, y = frame(300)
    matrix = xgb.DMatrix(x, y)
    booster = xgb.train(ON_GPU, matrix, 2)
    for each in (matrix, matrix.slice(np.arange(300)[::-1]), matrix):
        assert_same_inference(booster, each, interactions=False)


def test_many_threads_predict_from_one_booster():
    x, y = frame(300, missing=0.1)
    model = xgb.train(PARAMS, xgb.DMatrix(x, y), 8)
    shared = xgb.DMatrix(x[:50])
    calls = [
        lambda booster, k: booster.inplace_predict(x[k : k + 50], iteration_range=(0, 1 + k % 8)),
        lambda booster, k: booster.predict(xgb.DMatrix(x[k : k + 50])),
        lambda booster, _: booster.predict(shared, pred_leaf=True),
        lambda booster, k: booster.predict(shared, pred_contribs=True, iteration_range=(0, k % 8)),
        lambda booster, _: booster.predict(shared, pred_interactions=True),
    ]
    booster = on_gpu(model)
    booster.save_config()  # XGBoost applies parameters lazily, which is not safe in threads.
    with on_device("predict", "leaf", "shap", "interactions"), ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda k: calls[k % 5](booster, k).copy(), range(80)))
    for k, found in enumerate(results):
        np.testing.assert_allclose(found, calls[k % 5](model, k), atol=1e-5)


@pytest.mark.parametrize("shared", [False, True])
def test_several_boosters_train_at_once(shared):
    x, y = table(300, missing=0.1)
    matrix = xgb.QuantileDMatrix(x, y)

    def fit(seed):
        params = ON_GPU | {"seed": seed, "subsample": 0.7, "max_depth": 2 + seed % 3}
        return trees_of(xgb.train(params, matrix if shared else xgb.QuantileDMatrix(x, y), 4))

    expected = [fit(seed) for seed in range(4)]
    start = threading.Barrier(4)
    with on_device("train"), ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda seed: (start.wait(), fit(seed))[1], range(4))) == expected


@pytest.mark.parametrize("first", ["booster", "matrix"])
def test_training_buffers_go_with_either_owner(first):
    with setting(_SAPWOOD_SPARE_BYTES=0):
        start = collected_bytes_held()
        owners = {"matrix": xgb.DMatrix(*table(3000))}
        owners["booster"] = xgb.Booster(ON_GPU, [owners["matrix"]])
        with on_device("train"):
            owners["booster"].update(owners["matrix"], 0)
        training = bytes_held()
        del owners[first]
        # At least the gradients go, at eight bytes a row.
        assert bytes_held() <= (start if first == "matrix" else training - 8 * 3000)
        owners.clear()
        assert bytes_held() <= start


def test_memory_pool_settings_are_named_as_ignored():
    code = """
        import warnings, numpy as np, sapwood, xgboost as xgb
        matrix = xgb.DMatrix(np.eye(9), np.arange(9))
        with warnings.catch_warnings(record=True) as caught, xgb.config_context(use_rmm=True):
            warnings.simplefilter("always")
            for _ in range(2):
                xgb.train({"device": "cuda"}, matrix, 1)
        print(*(w.message for w in caught))
    """
    assert output_of(code=code).count("Sapwood's own buffers ignore `use_rmm`") == 1

"""What programs do around the growing of a tree gives what it gives on the CPU."""

import numpy as np
import pytest
import scipy.sparse
import xgboost as xgb
from helpers import (
    CUDA_HOST,
    EMULATED,
    Batches,
    assert_same_inference,
    assert_same_trees,
    bytes_held,
    frame,
    needs,
    on_cpu,
    on_device,
    table,
    train_both,
    trees_of,
)

BASE = {"max_depth": 3, "min_child_weight": 5}


def with_cpu_cuts(x, y=None, **options):
    """Made from host data, so a CUDA host's boosters share its cuts with the CPU's."""
    return xgb.QuantileDMatrix(x, y, **options)


@pytest.mark.parametrize("objective", ["rank:ndcg", "rank:pairwise", "rank:map"])
def test_ranking(objective):
    x, y = table(900, missing=0.1)
    grades = np.digitize(y, [0] if objective == "rank:map" else [-1, 0, 1])
    weights = np.random.default_rng(0).uniform(0.5, 2, 30)
    matrix = xgb.DMatrix(x, grades, group=[30] * 30, weight=weights)
    boosters = train_both({"objective": objective, "max_depth": 3}, matrix)
    if not CUDA_HOST:  # Whose ranking gradients are rounded, and so are not the CPU's.
        assert_same_trees(*boosters)
    scores = [float(on_cpu(b).eval(matrix).rpartition(":")[2]) for b in boosters]
    assert scores[1] == pytest.approx(scores[0], rel=0.005)


@pytest.mark.parametrize("distribution", ["normal", "logistic", "extreme"])
def test_accelerated_failure_time(distribution):
    x, y = table(900, missing=0.1)
    upper = np.where(np.arange(900) % 3 == 0, np.inf, np.exp(y / 2) * (1 + np.arange(900) % 2))
    matrix = xgb.DMatrix(x, label_lower_bound=np.exp(y / 2), label_upper_bound=upper)
    params = BASE | {"objective": "survival:aft", "aft_loss_distribution": distribution}
    assert_same_trees(*train_both(params, matrix))


@pytest.mark.parametrize("strategy", ["one_output_per_tree", "multi_output_tree"])
@pytest.mark.parametrize("kind", ["quantile", "expectile"])
def test_quantiles_and_expectiles(kind, strategy):
    if kind == "expectile":
        needs(3, 3)
    params = {"objective": f"reg:{kind}error", f"{kind}_alpha": [0.1, 0.5, 0.9]}
    x, y = table(900, missing=0.1)
    matrix = xgb.DMatrix(x, y, weight=np.random.default_rng(0).uniform(0.5, 2, 900))
    assert_same_trees(*train_both(BASE | params | {"multi_strategy": strategy}, matrix))


@pytest.mark.parametrize("columns", [1, 2])
@pytest.mark.parametrize("extra", [{}, {"grow_policy": "lossguide", "max_leaves": 6}])
def test_reduced_gradients(columns, extra):
    x, y = table(600, missing=0.1)
    labels = np.stack([y, np.abs(y), y * y, -y / 2], axis=1)

    class Reduced(pytest.importorskip("xgboost.objective").TreeObjective):  # Gone in 3.5.
        def __call__(self, iteration, y_pred, dtrain):
            return y_pred - labels, np.ones_like(labels)

        def split_grad(self, iteration, grad, hess):
            return grad[:, :columns].copy(), hess[:, :columns].copy()

    params = BASE | extra | {"multi_strategy": "multi_output_tree"}
    expected, found = train_both(params, xgb.DMatrix(x, labels), obj=Reduced())
    assert_same_trees(expected, found)
    assert_same_inference(found, xgb.DMatrix(x[:40]))


def test_several_targets_with_scalar_leaves_and_base_margins():
    x, y = table(missing=0.1)
    labels = np.stack([y, y * y], axis=1)
    assert_same_trees(*train_both(BASE, xgb.DMatrix(x, labels, base_margin=labels[::-1] / 3)))


@pytest.mark.parametrize("kind", [xgb.DMatrix, xgb.QuantileDMatrix])
def test_evaluation_sets_and_early_stopping(kind):
    x, y = frame(900, missing=0.1)
    training = with_cpu_cuts(x[:400], y[:400])
    held_out = kind(x[400:], y[400:], **({} if kind is xgb.DMatrix else {"ref": training}))
    logs, boosters = [{}, {}], []
    with on_device("train", "predict"):
        for device, log in zip(("cpu", "cuda"), logs, strict=True):
            params = BASE | {"device": device, "eta": 0.9, "eval_metric": ["mae", "rmse"]}
            options = {"evals": [(training, "train"), (held_out, "test")], "evals_result": log}
            boosters.append(xgb.train(params, training, 50, early_stopping_rounds=2, **options))
    assert boosters[0].best_iteration == boosters[1].best_iteration < 40
    for name, metrics in logs[0].items():
        for metric, values in metrics.items():
            np.testing.assert_allclose(logs[1][name][metric], values, rtol=1e-5)


def test_cross_validation():
    x, y = table(600, missing=0.1)
    # With fewer values than bins, a CUDA host's cuts part the rows as the CPU's do.
    matrix = xgb.DMatrix(np.round(x.clip(-1.5, 1.5) * 2), y)
    expected = xgb.cv(BASE, matrix, 4, nfold=3)
    with on_device("train", "predict"):
        found = xgb.cv(BASE | {"device": "cuda"}, matrix, 4, nfold=3)
    for column in ("train-rmse-mean", "test-rmse-mean"):
        np.testing.assert_allclose(found[column], expected[column], rtol=1e-5)


@pytest.mark.parametrize("first", ["cpu", "cuda"])
@pytest.mark.parametrize("through_file", [False, True])
def test_continued_training(first, through_file):
    matrix = with_cpu_cuts(*frame(missing=0.1))
    expected = xgb.train(BASE, matrix, 5)
    begun = xgb.train(BASE | {"device": first}, matrix, 2)
    with on_device("train"):
        model = begun.save_raw() if through_file else begun
        found = xgb.train(BASE | {"device": "cuda"}, matrix, 3, xgb_model=model)
    assert_same_trees(expected, found)


def test_the_device_changes_between_rounds():
    matrix = with_cpu_cuts(*table(missing=0.1))
    booster = xgb.Booster(BASE, [matrix])
    with on_device("train"):
        for i in range(6):
            booster.set_param({"device": ["cuda", "cpu"][i // 2 % 2]})
            booster.update(matrix, i)
    assert_same_trees(xgb.train(BASE, matrix, 6), booster)


@pytest.mark.parametrize("kind", [xgb.DMatrix, xgb.QuantileDMatrix, xgb.ExtMemQuantileDMatrix])
@pytest.mark.parametrize("data", ["dense", "missing", "missing in one batch", "categories"])
def test_matrices_made_in_batches(kind, data, tmp_path):
    x, y = (frame if data == "categories" else table)(800, missing=0.2 * (data == "missing"))
    if data == "missing in one batch":
        x[310:320, 0] = np.nan
    prefix = None if kind is xgb.QuantileDMatrix else str(tmp_path / "cache")
    matrix = kind(Batches(x, y, [300, 333], cache_prefix=prefix, on_host=False))
    expected, found = train_both(BASE, matrix)
    assert_same_trees(expected, found)
    assert_same_inference(found, matrix)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [xgb.DMatrix, xgb.QuantileDMatrix])
def test_very_many_sparse_columns(kind):
    rows, columns = (2000, 100_000) if EMULATED else (100_000, 1_000_000)
    rng = np.random.default_rng(0)
    dense, y = table(rows, 3, missing=0.3)
    rare = scipy.sparse.random(rows, columns - 3, 5 / columns, dtype="float32", rng=rng)
    x = scipy.sparse.hstack([rare, scipy.sparse.csr_matrix(np.nan_to_num(dense))], format="csr")
    matrix = kind(x, y)
    params = BASE | {"max_depth": 1 if EMULATED else 3}
    expected = xgb.train(params, matrix, 1)

    before = bytes_held()
    found = xgb.Booster(params | {"device": "cuda"}, [matrix])
    with on_device("train", "predict", "shap"):
        found.update(matrix, 0)
        # XGBoost gives even an empty column a bin. One byte a cell would be many times this.
        assert bytes_held() - before < 200 * (x.nnz + columns)
        margins = found.inplace_predict(x)
        values = found.predict(xgb.DMatrix(x[:2]), pred_contribs=True)
    assert max(trees_of(found)[0]["split_indices"]) >= columns - 3
    assert_same_trees(expected, found)
    np.testing.assert_array_equal(margins[:50], on_cpu(found).inplace_predict(x[:50]))
    np.testing.assert_allclose(values.sum(axis=1), margins[:2], atol=1e-5)

"""Workers in processes of their own, joined by XGBoost's tracker on the loopback address."""

import json
import multiprocessing
import os
import signal
import time
from concurrent.futures import ProcessPoolExecutor

import sapwood

import numpy as np
import pytest
import scipy.sparse
import xgboost as xgb
from helpers import BACKEND, frame, on_device, setting, several_workers, table, trees_of
from xgboost.core import XGBoostError
from xgboost.tracker import RabitTracker

PARAMS = {"device": "cuda", "max_depth": 3, "base_score": 0.5, "nthread": 1}
ROWS = 600


def jobs():
    """Few distinct values, so that any number of workers finds the same cuts."""
    x, y = table(ROWS, 5)
    x = np.round(x * 8)
    holes = x.copy()
    holes[:40:2, 0] = np.nan
    categories, target = frame(ROWS, (3, 12))
    categories = categories.round(1).sort_values("of12")  # The first worker alone has level 0.
    wide = scipy.sparse.hstack([x, scipy.sparse.eye(ROWS, 700)], format="csr")
    forest = {"num_parallel_tree": 3, "colsample_bytree": 0.8, "colsample_bynode": 0.6}
    return {
        "plain": ({}, x, y),
        "outliers on one worker": ({}, x, y * np.where(np.arange(ROWS) < 5, 1e5, 1)),
        "small labels on one worker": ({}, x, np.where(x[:, 0] < -16, 1, 1e7 * (9 + y))),
        "missing on one worker": ({"objective": "binary:logistic"}, holes, y > 0),
        "a category on one worker": ({}, categories, target[categories.index]),
        "sparse": ({}, wide, y),
        "classes": ({"objective": "multi:softprob", "num_class": 2}, x, y > 0),
        "forest": (forest, x, y),
        "leaf-wise": ({"grow_policy": "lossguide", "max_leaves": 7, "max_depth": 0}, x, y),
        "vector leaves": ({"multi_strategy": "multi_output_tree"}, x, np.stack([y, y * y], 1)),
        "gradients from the host": ({"objective": "reg:pseudohubererror"}, x, y),
    }


def join(arguments, rank):
    return xgb.collective.CommunicatorContext(**arguments, dmlc_task_id=str(rank), dmlc_timeout=60)


def fit_part(arguments, rank, job, part, settings):
    extra, x, y = jobs()[job]
    with setting(**settings), join(arguments, rank):
        before = sapwood.stats()["train"]
        booster = xgb.train(PARAMS | extra, xgb.DMatrix(x[part], y[part], nthread=1), 2)
    places = {k for k, calls in sapwood.stats()["train"].items() if calls != before.get(k)}
    return trees_of(booster), places


def start_tracker(workers):
    tracker = RabitTracker(workers, "127.0.0.1", sortby="task", timeout=60)
    tracker.start()
    return tracker


@pytest.fixture(scope="module")
def pool():
    with ProcessPoolExecutor(3, multiprocessing.get_context("spawn")) as pool:
        yield pool


def fit_together(pool, job, starts, settings=({}, {}, {})):
    ends = [0, *starts, ROWS]
    tracker = start_tracker(len(ends) - 1)
    futures = [
        pool.submit(fit_part, tracker.worker_args(), k, job, slice(*ends[k : k + 2]), settings[k])
        for k in range(len(ends) - 1)
    ]
    results = [future.result(120) for future in futures]
    tracker.wait_for(60)
    return results


def fit_alone(job, device="cuda"):
    extra, x, y = jobs()[job]
    return trees_of(xgb.train(PARAMS | extra | {"device": device}, xgb.DMatrix(x, y), 2))


@several_workers
@pytest.mark.parametrize("starts", [[300], [40, 599], [0, 100]], ids=["even", "uneven", "empty"])
@pytest.mark.parametrize("job", jobs())
def test_any_number_of_workers_gives_one_workers_bits(pool, job, starts):
    if "category" in job and starts[0] == 0:
        with pytest.raises(XGBoostError, match="cannot have empty input"):  # XGBoost's own rule.
            fit_together(pool, job, starts)
        return
    assert fit_together(pool, job, starts) == [(fit_alone(job), {BACKEND})] * (len(starts) + 1)


def fit_with_feature_weights(arguments, rank):
    """As under Dask, a worker without rows is given no weights."""
    extra, x, y = jobs()["forest"]
    with join(arguments, rank):
        matrix = xgb.DMatrix(x, y, feature_weights=[1, 9, 1, 5, 0]) if rank else xgb.DMatrix(x[:0])
        return trees_of(xgb.train(PARAMS | extra, matrix, 2))


@several_workers
def test_an_empty_worker_samples_by_the_others_feature_weights(pool):
    extra, x, y = jobs()["forest"]
    expected = xgb.train(PARAMS | extra, xgb.DMatrix(x, y, feature_weights=[1, 9, 1, 5, 0]), 2)
    tracker = start_tracker(2)
    futures = [pool.submit(fit_with_feature_weights, tracker.worker_args(), k) for k in range(2)]
    assert [future.result(120) for future in futures] == [trees_of(expected)] * 2
    tracker.wait_for(60)


@several_workers
@pytest.mark.parametrize(
    "trouble", [{"_SAPWOOD_PAGED": 1, "_SAPWOOD_CHUNK_ROWS": 90}, {"_SAPWOOD_HISTOGRAM_BYTES": 1}]
)
def test_workers_short_of_memory(pool, trouble):
    settings = [trouble, {} if "_SAPWOOD_PAGED" in trouble else trouble]
    assert fit_together(pool, "plain", [300], settings) == [(fit_alone("plain"), {BACKEND})] * 2


@several_workers
@pytest.mark.slow
@pytest.mark.parametrize("allocation", [1, 4, 9, 15, 25])
def test_when_one_worker_falls_back_all_do(pool, allocation):
    silent = {"SAPWOOD_FALLBACK": "silent"}
    settings = [silent, silent | {"_SAPWOOD_FAIL_ALLOCATION": allocation}]
    first, second = fit_together(pool, "plain", [300], settings)
    assert first == second
    assert first[1] == {"fallback"}
    assert [t["split_indices"] for t in first[0]] == [
        t["split_indices"] for t in fit_alone("plain")
    ]


def test_a_collective_of_one():
    """On a CUDA host this goes through NCCL."""
    expected, before = fit_alone("forest"), sapwood._loader.bytes_all_reduced()
    tracker = start_tracker(1)
    with on_device("train"):
        found, _ = fit_part(tracker.worker_args(), 0, "forest", slice(None), {})
    tracker.wait_for(60)
    assert found == expected
    assert sapwood._loader.bytes_all_reduced() > before


def fit_until_killed(arguments, rank, folder):
    _, x, y = jobs()["plain"]
    part = slice(rank * 300, rank * 300 + 300)
    checkpoint = folder / "checkpoint.ubj"

    def objective(margins, _):
        if rank == 1 and booster.num_boosted_rounds() == 2 and not resumed:
            time.sleep(0.2)  # By now the other worker is inside the round.
            os.kill(os.getpid(), signal.SIGKILL)
        return margins - y[part], np.ones(300)

    resumed, error = checkpoint.exists(), None
    with join(arguments, rank):
        matrix = xgb.DMatrix(x[part], y[part])
        booster = xgb.Booster(PARAMS, [matrix], model_file=checkpoint if resumed else None)
        try:
            while (rounds := booster.num_boosted_rounds()) < 4:
                booster.update(matrix, rounds, fobj=objective)
                if rank == 0:
                    booster.save_model(checkpoint)
        except XGBoostError as raised:
            error = str(raised)
        (folder / f"{rank}.json").write_text(json.dumps([error, booster.num_boosted_rounds()]))


@several_workers
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_killed_worker_fails_the_others_and_training_resumes(tmp_path):
    def run():
        tracker = start_tracker(2)
        context = multiprocessing.get_context("spawn")
        workers = [
            context.Process(target=fit_until_killed, args=(tracker.worker_args(), k, tmp_path))
            for k in range(2)
        ]
        for worker in workers:
            worker.start()
        workers[1].join(120)
        workers[0].join(30)  # Well within the collective's own timeout.
        assert not workers[0].is_alive()
        return json.loads((tmp_path / "0.json").read_text())

    error, rounds = run()
    assert error is not None
    assert rounds == 2
    assert run() == [None, 4]
    _, x, y = jobs()["plain"]
    expected = xgb.train(PARAMS, xgb.DMatrix(x, y), 4, obj=lambda p, _: (p - y, np.ones(ROWS)))
    assert trees_of(xgb.Booster(model_file=tmp_path / "checkpoint.ubj")) == trees_of(expected)

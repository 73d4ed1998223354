"""XGBoost's Dask interface, on a local cluster of processes."""

import contextlib
import os
import signal
import time
from concurrent.futures import CancelledError

import sapwood

import numpy as np
import pytest
import xgboost as xgb
from helpers import BACKEND, on_cpu, setting, several_workers, table, trees_of

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")
dxgb = pytest.importorskip("xgboost.dask")
pytestmark = [pytest.mark.cluster, several_workers]

PARAMS = {"device": "cuda", "max_depth": 3, "base_score": 0.5}
LOOPBACK = xgb.collective.Config(tracker_host_ip="127.0.0.1")
X, Y = table(600, 4)
X = np.round(X * 8)
X[:30:2, 0] = np.nan


@pytest.fixture(scope="module")
def client():
    # Without the variable that this process would pass on, only `preload` brings the plugin.
    options = {"threads_per_worker": 1, "preload": ["sapwood"], "dashboard_address": None}
    with (
        setting(SAPWOOD_ENABLE=0),
        distributed.LocalCluster(n_workers=2, host="127.0.0.1", **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def spread(client, values, starts):
    """One partition on each worker."""
    workers = sorted(client.nthreads())
    parts = [
        da.from_delayed(client.scatter(part, [worker], hash=False), part.shape, part.dtype)
        for part, worker in zip(np.split(values, starts), workers, strict=True)
    ]
    return client.persist(da.concatenate(parts))


@contextlib.contextmanager
def on_workers(client, operation, count):
    before = client.run(sapwood.stats)
    yield
    grown = [
        [place for place, calls in stats[operation].items() if calls != old[operation].get(place)]
        for stats, old in zip(client.run(sapwood.stats).values(), before.values(), strict=True)
    ]
    assert sum(BACKEND in places for places in grown) >= count


def fit(client, starts, params=PARAMS, kind=dxgb.DaskDMatrix):
    matrix = kind(client, spread(client, X, starts), spread(client, Y, starts))
    return dxgb.train(client, params, matrix, 3, coll_cfg=LOOPBACK)["booster"]


def fit_alone(params=PARAMS):
    return trees_of(xgb.train(params, xgb.DMatrix(X, Y), 3))


@pytest.mark.parametrize("kind", [dxgb.DaskDMatrix, dxgb.DaskQuantileDMatrix])
@pytest.mark.parametrize("starts", [[300], [599]])
def test_two_workers(client, starts, kind):
    with on_workers(client, "train", 2):
        assert trees_of(fit(client, starts, kind=kind)) == fit_alone()


def test_an_empty_partition(client):
    assert trees_of(fit(client, [0])) == fit_alone()


def test_a_forest(client):
    model = dxgb.DaskXGBRFRegressor(n_estimators=4, coll_cfg=LOOPBACK, **PARAMS)
    x = spread(client, X, [250])
    with on_workers(client, "train", 2):
        model.fit(x, spread(client, Y, [250]))
    assert np.corrcoef(model.predict(x).compute(), Y)[0, 1] > 0.7


@pytest.mark.parametrize(
    ("flag", "operation"),
    [
        ("output_margin", "predict"),
        ("pred_contribs", "shap"),
        ("pred_interactions", "interactions"),
    ],
)
def test_inference_by_partition(client, flag, operation):
    booster = xgb.train(PARAMS, xgb.DMatrix(X, Y), 3)
    with on_workers(client, operation, 1):
        found = dxgb.predict(client, booster, spread(client, X, [200]), **{flag: True}).compute()
    expected = on_cpu(booster).predict(xgb.DMatrix(X), **{flag: True})
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_worker_without_the_plugin_stops_the_job(client):
    def switch(backend):
        os.environ["SAPWOOD_BACKEND"] = backend

    worker = sorted(client.nthreads())[:1]
    client.run(switch, "off", workers=worker)
    try:
        with pytest.raises(RuntimeError, match=f"{worker[0]} has no Sapwood.*preload"):
            fit(client, [300])
    finally:
        client.run(switch, BACKEND, workers=worker)
    assert trees_of(fit(client, [300])) == fit_alone()


def test_a_killed_worker_fails_the_job_and_training_resumes(client, tmp_path):
    checkpoint = tmp_path / "checkpoint.ubj"

    class SaveThenDie(xgb.callback.TrainingCallback):
        def after_iteration(self, model, epoch, log):
            if xgb.collective.get_rank() == 0:
                model.save_model(checkpoint)
            elif epoch == 1:
                time.sleep(0.5)  # By now the other worker is inside the next round.
                os.kill(os.getpid(), signal.SIGKILL)

    def train(rounds, **options):
        matrix = dxgb.DaskDMatrix(client, spread(client, X, [300]), spread(client, Y, [300]))
        return dxgb.train(client, PARAMS, matrix, rounds, coll_cfg=LOOPBACK, **options)["booster"]

    workers = set(client.nthreads())
    with pytest.raises((xgb.core.XGBoostError, CancelledError, distributed.KilledWorker)):
        train(3, callbacks=[SaveThenDie()])
    deadline = time.monotonic() + 120
    while len(now := set(client.nthreads())) != 2 or now == workers:  # Dask starts a replacement.
        assert time.monotonic() < deadline
        time.sleep(0.1)
    saved = xgb.Booster(model_file=checkpoint)
    assert saved.num_boosted_rounds() == 2
    assert trees_of(train(1, xgb_model=saved)) == fit_alone()


def test_a_third_worker_that_joins_later(client):
    client.cluster.scale(3)
    client.wait_for_workers(3, timeout=120)
    with on_workers(client, "train", 3):
        assert trees_of(fit(client, [20, 400])) == fit_alone()

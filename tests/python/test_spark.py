"""XGBoost's Spark estimators, in local mode with two tasks."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from helpers import BACKEND, on_cpu, setting, several_workers, table, trees_of

sql = pytest.importorskip("pyspark.sql")
xgb_spark = pytest.importorskip("xgboost.spark")
pytestmark = [pytest.mark.cluster, several_workers]

PARAMS = {"device": "cuda", "max_depth": 3, "base_score": 0.5}
X, Y = table(400, 3)
X = np.round(X * 8)


@pytest.fixture(scope="module")
def rows():
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.executorEnv.SAPWOOD_ENABLE": "1",
    }
    with setting(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable, SAPWOOD_ENABLE=0):
        session = sql.SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    table = pd.DataFrame({"id": range(len(Y)), "features": X.tolist(), "label": Y})
    yield session.createDataFrame(table).repartition(2)
    session.stop()


def test_fit_and_transform(rows, tmp_path):
    class Record(xgb.callback.TrainingCallback):
        def after_training(self, model):
            stats = json.dumps(sys.modules["sapwood"].stats()["train"])
            (tmp_path / f"{os.getpid()}.json").write_text(stats)
            return model

    options = {"n_estimators": 3, "num_workers": 2, "pred_contrib_col": "values"}
    model = xgb_spark.SparkXGBRegressor(callbacks=[Record()], **options, **PARAMS).fit(rows)
    assert [json.loads(path.read_text()) for path in tmp_path.iterdir()] == [{BACKEND: 3}] * 2
    expected = xgb.train(PARAMS, xgb.DMatrix(X, Y), 3)
    assert trees_of(model.get_booster()) == trees_of(expected)

    model.get_booster().set_param({"device": "cpu"})  # As it is once saved and loaded.
    with ThreadPoolExecutor(1) as pool:  # Like CrossValidator's, its thread has no active session.
        assert pool.submit(sql.SparkSession.getActiveSession).result() is None
        transformed = pool.submit(model.transform, rows).result()
    found = transformed.toPandas().sort_values("id")
    np.testing.assert_array_equal(found["prediction"], on_cpu(expected).inplace_predict(X))
    values = on_cpu(expected).predict(xgb.DMatrix(X), pred_contribs=True)
    np.testing.assert_allclose(np.stack(found["values"].map(list)), values, atol=1e-5)

    def report(_):
        stats = sys.modules["sapwood"].stats() if "sapwood" in sys.modules else {}
        yield pd.DataFrame({"stats": [json.dumps(stats)]})

    # Spark reuses its Python workers in turn, so this many tasks reach all of them.
    reports = rows.sparkSession.range(8, numPartitions=8).mapInPandas(report, "stats string")
    stats = [json.loads(row.stats) for row in reports.collect()]
    for operation in ("predict", "shap"):
        assert {place for each in stats for place in each.get(operation, {})} == {BACKEND}


def test_a_task_without_the_plugin_stops_only_a_job_on_the_gpu(rows):
    class OffInOneTask:
        """Switches the plugin off where it is unpickled, if that is in task 1."""

        def __reduce__(self):
            def switch():
                from pyspark import TaskContext

                if TaskContext.get().partitionId() == 1:
                    os.environ["SAPWOOD_BACKEND"] = "off"
                return xgb.callback.EvaluationMonitor()

            return switch, ()

    options = {"n_estimators": 2, "num_workers": 2, "callbacks": [OffInOneTask()]}
    estimator = xgb_spark.SparkXGBRegressor(**options, **PARAMS)
    with pytest.raises(Exception, match="task 1 has no Sapwood"):
        estimator.fit(rows)
    assert xgb_spark.SparkXGBRegressor(**options).fit(rows).get_booster().num_boosted_rounds() == 2

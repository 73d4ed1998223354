"""`xgboost.spark`: a job's tasks check that they agree, and `transform` reaches their GPUs."""

import functools
import inspect
import operator
from collections.abc import Callable
from contextvars import ContextVar
from types import ModuleType
from typing import Any

from sapwood._patches.workers import make_judge, make_probe

_job_is_on_gpu = ContextVar("job_is_on_gpu", default=False)


def _checked_for_spark(communicator: Callable[..., Any]) -> Callable[..., Any]:
    """Have the tasks of a barrier stage compare notes before they open XGBoost's collective."""
    probe, judge = make_probe(), make_judge("set spark.executorEnv.SAPWOOD_ENABLE=1")

    def checked(context: Any, **arguments: Any) -> Any:
        judge({f"task {k}": what for k, what in enumerate(context.allGather(probe()))})
        return communicator(context, **arguments)

    return checked


class _Communicator:
    """Stands in for XGBoost's. Spark sends a job's tasks the checked one only if it is on a GPU."""

    def __init__(self, stock: Callable[..., Any]) -> None:
        self._stock = stock

    def __reduce__(self) -> tuple[Any, ...]:
        chosen = _checked_for_spark(self._stock) if _job_is_on_gpu.get() else self._stock
        return operator.getitem, ([chosen], 0)


def _on_the_tasks_gpu(predict: Callable[..., Any]) -> Callable[..., Any]:
    """XGBoost gives a Spark model its task's GPU only where there are cuDF and CuPy."""
    probe = make_probe()

    def on_gpu(model: Any, *arguments: Any) -> Any:
        from pyspark import TaskContext

        context = TaskContext.get()
        on_host = not hasattr(arguments[0], "to_cupy")
        if context is not None and on_host and probe() != "no Sapwood":
            gpus = context.resources().get("gpu")
            model.set_params(device=f"cuda:{gpus.addresses[0].strip() if gpus else 0}")
        return predict(model, *arguments)

    return on_gpu


def _note_the_device(owner: Any, method: str) -> None:
    """Only the dataset knows its session: `CrossValidator`'s threads have no active one."""
    stock = getattr(owner, method)

    @functools.wraps(stock)
    def noting(self: Any, dataset: Any) -> Any:
        asks_for_session = inspect.signature(self._run_on_gpu).parameters  # From XGBoost 3.3 on.
        session = [dataset.sparkSession] if asks_for_session else []
        token = _job_is_on_gpu.set(self._run_on_gpu(*session))
        try:
            return stock(self, dataset)
        finally:
            _job_is_on_gpu.reset(token)

    setattr(owner, method, noting)


def _predict_on_the_gpu(model_class: Any) -> None:
    stock = model_class._get_predict_func

    @functools.wraps(stock)
    def get_predict_func(self: Any) -> Any:
        return _on_the_tasks_gpu(stock(self)) if _job_is_on_gpu.get() else stock(self)

    model_class._get_predict_func = get_predict_func


def patch(module: ModuleType) -> None:
    # The functions that Spark sends to its tasks take this module's globals with them.
    vars(module)["CommunicatorContext"] = _Communicator(module.CommunicatorContext)
    _note_the_device(module._SparkXGBEstimator, "_fit")
    _note_the_device(module._SparkXGBModel, "_transform")
    _predict_on_the_gpu(module._SparkXGBModel)
    _predict_on_the_gpu(module._ClassificationModel)

"""What runs on the workers of Dask and Spark.

Those may lack Sapwood, so what is sent to them is a nested function, which travels by value, and
names nothing of this package.
"""

import contextlib
import operator
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any


def _make_probe() -> Callable[[], str]:
    def probe() -> str:
        import os
        import sys

        import xgboost  # noqa: F401  With SAPWOOD_ENABLE, this is what loads the plugin.

        package = sys.modules.get("sapwood")
        off = os.environ.get("SAPWOOD_BACKEND") == "off"
        if package is None or off or not package._loader.is_attached():
            return "no Sapwood"
        return f"Sapwood {package.__version__}"

    return probe


def _make_judge(fix: str) -> Callable[[dict[str, str]], None]:
    def judge(found: dict[str, str]) -> None:
        if len(set(found.values())) > 1:
            listed = "; ".join(f"{worker} has {what}" for worker, what in sorted(found.items()))
            raise RuntimeError(
                f"Training on a GPU needs the same Sapwood on every worker, or on none: {listed}."
                f" Install it on each, and {fix}."
            )

    return judge


async def check_dask(client: Any, workers: Sequence[str]) -> None:
    found = await client.run(_make_probe(), workers=list(workers))
    _make_judge('start the workers with preload=["sapwood"]')(found)


def _checked_for_spark(communicator: Callable[..., Any]) -> Callable[..., Any]:
    """Have the tasks of a barrier stage compare notes before they open XGBoost's collective."""
    probe, judge = _make_probe(), _make_judge("set spark.executorEnv.SAPWOOD_ENABLE=1")

    def checked(context: Any, **arguments: Any) -> Any:
        judge({f"task {k}": what for k, what in enumerate(context.allGather(probe()))})
        return communicator(context, **arguments)

    return checked


class SparkCommunicator:
    """Stands in for XGBoost's. Spark sends a job's tasks the checked one only if it is on a GPU."""

    def __init__(self, stock: Callable[..., Any]) -> None:
        self._stock = stock
        self._checks = ContextVar("checks", default=False)

    @contextlib.contextmanager
    def checking(self, on_gpu: bool) -> Iterator[None]:
        token = self._checks.set(on_gpu)
        try:
            yield
        finally:
            self._checks.reset(token)

    def __reduce__(self) -> tuple[Any, ...]:
        chosen = _checked_for_spark(self._stock) if self._checks.get() else self._stock
        return operator.getitem, ([chosen], 0)


def on_the_tasks_gpu(predict: Callable[..., Any]) -> Callable[..., Any]:
    """XGBoost gives a Spark model its task's GPU only where there are cuDF and CuPy."""
    probe = _make_probe()

    def on_gpu(model: Any, *arguments: Any) -> Any:
        from pyspark import TaskContext

        context = TaskContext.get()
        on_host = not hasattr(arguments[0], "to_cupy")
        if context is not None and on_host and probe() != "no Sapwood":
            gpus = context.resources().get("gpu")
            model.set_params(device=f"cuda:{gpus.addresses[0].strip() if gpus else 0}")
        return predict(model, *arguments)

    return on_gpu

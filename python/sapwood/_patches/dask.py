"""`xgboost.dask`: a job on GPUs first checks that its workers agree. It would hang otherwise."""

import functools
from types import ModuleType
from typing import Any

from sapwood._patches.workers import make_judge, make_probe


def patch(module: ModuleType) -> None:
    stock = module._train_async

    @functools.wraps(stock)
    async def train(**options: Any) -> Any:
        if options["params"].get("device") not in (None, "cpu"):
            workers = module._get_workers_from_data(options["dtrain"], options["evals"])
            found = await options["client"].run(make_probe(), workers=list(workers))
            make_judge('start the workers with preload=["sapwood"]')(found)
        return await stock(**options)

    vars(module)["_train_async"] = train

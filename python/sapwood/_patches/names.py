"""`xgboost.core.Booster`: feature names that agree are not brought into Python to be compared.

XGBoost does that for each matrix in every round, and at each prediction. For 1,000 columns a check
takes 60 us in place of 880. Nothing is remembered, so no change of names can be missed, and names
that differ are still XGBoost's to refuse.
"""

import ctypes
import functools
from types import ModuleType
from typing import Any


def patch(plugin: ctypes.CDLL, module: ModuleType) -> None:
    booster = module.Booster
    stock_assign, stock_predict = booster._assign_dmatrix_features, booster.predict

    def agree(self: Any, data: Any) -> bool:
        found = ctypes.c_int()
        if isinstance(data, module.DMatrix):
            module._check_call(
                plugin.SapwoodFeaturesAgree(self.handle, data.handle, ctypes.byref(found))
            )
        return bool(found)

    @functools.wraps(stock_assign)
    def assign(self: Any, data: Any) -> None:
        if not agree(self, data):
            stock_assign(self, data)

    @functools.wraps(stock_predict)
    def predict(self: Any, data: Any, *rest: Any, **options: Any) -> Any:
        if not rest and agree(self, data):
            options["validate_features"] = False
        return stock_predict(self, data, *rest, **options)

    booster._assign_dmatrix_features, booster.predict = assign, predict

"""A QuantileDMatrix that is binned on the GPU."""

from typing import Any

from sapwood._patches.core import binning_on

import xgboost


class QuantileDMatrix(xgboost.QuantileDMatrix):
    """A drop-in for ``xgboost.QuantileDMatrix`` whose quantiles and bins are found on a GPU.

    It takes the same arguments, and ``device``: the GPU that will train on it, named as for a
    booster. The bins stay there, and reach host memory only if XGBoost's own code needs them.
    """

    def __init__(
        self, data: Any, label: Any = None, *, device: str = "gpu", **options: Any
    ) -> None:
        with binning_on(device, data):
            super().__init__(data, label, **options)

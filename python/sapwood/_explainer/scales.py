"""The scales that `model_output` names, as functions of the margin."""

import enum
from typing import Any

from sapwood import _models
from sapwood._models.forest import Forest

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit


class Scale(enum.IntEnum):
    """`OutputScale` in include/sapwood/explainer.h."""

    MARGIN = 0
    PROBABILITY = 1
    LOGISTIC_LOSS = 2
    SQUARED_LOSS = 3

    @property
    def is_loss(self) -> bool:
        return self in (Scale.LOGISTIC_LOSS, Scale.SQUARED_LOSS)


def choose(model_output: str, forest: Forest) -> Scale:
    if model_output == "raw":
        return Scale.MARGIN
    by_loss = {
        "probability": {"logistic": Scale.PROBABILITY},
        "log_loss": {"logistic": Scale.LOGISTIC_LOSS, "squared": Scale.SQUARED_LOSS},
    }.get(model_output)
    if by_loss is None:
        raise NotImplementedError(
            f"`model_output={model_output!r}` is not supported. Use 'raw', 'probability' or"
            " 'log_loss'."
        )
    objective, losses = forest.objective, _models.importer(forest.library).LOSSES
    by_objective = {name: by_loss[loss] for name, loss in losses.items() if loss in by_loss}
    if objective not in by_objective:
        raise NotImplementedError(
            f"`model_output={model_output!r}` is not supported for the objective {objective}, only"
            f" for {', '.join(by_objective)}. Use 'raw'."
        )
    return by_objective[objective]


def mean_over(margins: NDArray[np.float64], scale: Scale, labels: Any = 0) -> NDArray[np.float64]:
    """The mean on `scale` of rows x outputs margins, for each label."""
    mean: NDArray[np.float64] = margins.mean(axis=0)
    if scale is Scale.PROBABILITY:
        mean = expit(margins).mean(axis=0)
    elif scale is Scale.LOGISTIC_LOSS:
        mean = np.logaddexp(0, margins).mean(axis=0) - labels * mean
    elif scale is Scale.SQUARED_LOSS:
        mean = margins.var(axis=0) + (mean - labels) ** 2
    return mean

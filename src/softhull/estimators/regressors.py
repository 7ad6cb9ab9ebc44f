"""SVR and NuSVR."""

from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from softhull._arrays import Floats, Rows
from softhull._sklearn import Interval
from softhull.engine.kernels.base import Function
from softhull.engine.models.model import Model
from softhull.engine.training.data import TrainingData
from softhull.engine.training.formulations.regression import (
    EpsilonRegression,
    NuRegression,
    QuantileRegression,
)
from softhull.estimators import inputs
from softhull.estimators.base import FRACTION, POSITIVE_C, QUANTILE, BaseSVM
from softhull.estimators.batching import prediction
from softhull.estimators.docstrings import with_common_parts
from softhull.estimators.inputs import Constraints
from softhull.estimators.views import View

if TYPE_CHECKING:
    import torch


class BaseRegressor(RegressorMixin, BaseSVM):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _data(self, X: Rows, y: Any, weight: Floats) -> TrainingData:
        rows = np.flatnonzero(weight)
        return TrainingData(X, rows, inputs.numbers(self, y, len(weight))[rows], weight[rows])

    @prediction
    def predict(self, X: Any) -> Floats:
        """The predicted target of each row, or a column for each output."""
        return self._apply(Model.values, X)


@with_common_parts
class SVR(BaseRegressor):
    """Support vector regression, in place of `sklearn.svm.SVR`.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a unit of error outside the tube. Infinity allows none.
    epsilon : float, default=0.1
        The half-width of the tube within which errors cost nothing.
    quantile : float, default=0.5
        The share of the targets that is to lie below the prediction. Errors then cost 2 * quantile
        where the prediction is too low, and 2 * (1 - quantile) where it is too high.
    {kernel parameters}

    Attributes
    ----------
    {attributes}
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **BaseSVM._parameter_constraints,
        "C": POSITIVE_C,
        "epsilon": [Interval(Real, 0, None, closed="left")],
        "quantile": QUANTILE,
    }
    _standard_name = "SVR"

    def __init__(
        self,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
        quantile: float = 0.5,
        kernel: str | Function = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
        warm_start: bool = False,
        max_time: float | None = None,
        n_jobs: int | None = None,
        device: "str | torch.device" = "cpu",
    ) -> None:
        self._store_parameters(locals())

    def _formulation(self) -> EpsilonRegression:
        if self.quantile == 0.5:
            return EpsilonRegression(float(self.C), float(self.epsilon))
        return QuantileRegression(float(self.C), float(self.epsilon), quantile=float(self.quantile))


@with_common_parts
class NuSVR(BaseRegressor):
    """Support vector regression that finds its own tube, in place of `sklearn.svm.NuSVR`.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the weight lies outside the tube.
    C : float, default=1.0
        The cost of a unit of error outside the tube.
    {kernel parameters}

    Attributes
    ----------
    {attributes}
    epsilon_ : float, or an array with one for each output
        The half-width of the tube that it found. SVR gives the same model with this epsilon.
    """

    epsilon_ = View()

    _parameter_constraints: ClassVar[Constraints] = {
        **BaseSVM._parameter_constraints,
        "nu": FRACTION,
        "C": [Interval(Real, 0, None, closed="neither")],
    }
    _standard_name = "NuSVR"

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: str | Function = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
        warm_start: bool = False,
        max_time: float | None = None,
        n_jobs: int | None = None,
        device: "str | torch.device" = "cpu",
    ) -> None:
        self._store_parameters(locals())

    def _formulation(self) -> NuRegression:
        return NuRegression(float(self.C), float(self.nu))

"""What the estimators with a kernel share."""

from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, cast

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from softhull._arrays import Floats, Matrix, Result, Rows, count_rows, stored_values
from softhull._sklearn import Interval, StrOptions
from softhull.engine.devices import device_for
from softhull.engine.devices.base import Device
from softhull.engine.kernels import NAMED, kernel_type
from softhull.engine.kernels.base import BuiltInKernel, Kernel
from softhull.engine.kernels.sparse import widened
from softhull.engine.models import gradients
from softhull.engine.models.model import Model, NotFinite, within_memory
from softhull.engine.models.standard import support_vectors_of
from softhull.engine.settings import Settings
from softhull.engine.training.data import TrainingData
from softhull.engine.training.kernel.space import KernelSpace
from softhull.estimators import export, inputs, views
from softhull.estimators.common import Estimator, Task
from softhull.estimators.inputs import Constraints
from softhull.estimators.running import computing, kernel_values_of
from softhull.estimators.views import View
from softhull.formats import checks, schema, state
from softhull.formats.schema import State, require
from softhull.formats.state import Kind

POSITIVE_C = [Interval(Real, 0, None, closed="right")]
QUANTILE = [Interval(Real, 0, 1, closed="neither")]
FRACTION = [Interval(Real, 0, 1, closed="right")]


class BaseSVM(Estimator):
    support_ = View()
    support_vectors_ = View()
    n_support_ = View()
    dual_coef_ = View()
    intercept_ = View()
    gamma_ = View()

    _kind: ClassVar[Kind] = "targets"
    _fitted_names = schema.KERNEL_MODEL
    _parameter_constraints: ClassVar[Constraints] = {
        **Estimator._parameter_constraints,
        "kernel": [StrOptions(set(NAMED)), callable],
        "degree": [Interval(Integral, 0, 2**31, closed="left")],
        "gamma": [StrOptions({"scale", "auto"}), Interval(Real, 0, None, closed="left")],
        "coef0": [Interval(Real, None, None, closed="neither")],
        "shrinking": ["boolean"],
        "cache_size": [Interval(Real, 0, None, closed="neither")],
    }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        kind = kernel_type(self.kernel)
        tags.input_tags.pairwise = kind.pairwise
        tags.input_tags.sparse = not kind.pairwise
        tags.input_tags.positive_only = kind.nonnegative
        return tags

    def _kernel_type(self) -> type[Kernel]:
        return kernel_type(self.kernel)

    @abstractmethod
    def _data(self, X: Rows, y: Any, weight: Floats) -> TrainingData:
        """Check the targets, and pick the rows that take part."""

    def _task(self, X: Any, y: Any, sample_weight: Any, settings: Settings, device: Device) -> Task:
        X = inputs.training_rows(self, X, device)
        data = self._data(X, y, inputs.weights(sample_weight, count_rows(X)))
        kernel = inputs.kernel_for(self, data)
        known = kernel_values_of(len(data.rows))
        space = KernelSpace(kernel, X, data.rows, settings.cache_bytes, device, known=known)
        return Task(space, data, settings)

    def _rows_to_predict(self, X: Any) -> Rows:
        return cast(Rows, inputs.table(self, X, self._kernel_type(), fitting=False))

    def _show(self, model: Model) -> None:
        self.__dict__.pop("_gamma", None)
        views.show(self, views.in_sklearn_layout(model))

    @property
    def _model(self) -> Model:
        """The fit. Its kernel stays as it was, whatever is set since."""
        if "_fitted" not in self.__dict__:
            check_is_fitted(self, "_fitted")
        return views.current(self, self._kind)

    @property
    def coef_(self) -> Matrix:
        """The normal vectors of a linear kernel, one row for each decision function."""
        normals = self._model.expansion.normals if "_fitted" in self.__dict__ else None
        if normals is None:
            raise AttributeError("coef_ is only available after a fit with the linear kernel.")
        stored_values(normals).flags.writeable = False
        return normals

    @property
    def feature_importances_(self) -> Floats:
        """How much the decision values change with each feature, as shares of the sum.

        Each is the root mean square of the gradient at the support vectors, times the feature's
        deviation among them. They are computed at each call.
        """
        if "_fitted" not in self.__dict__ or not isinstance(self._model.kernel, BuiltInKernel):
            raise AttributeError("feature_importances_ needs a fit with a built-in kernel.")
        model = self._model
        with computing(self.n_jobs):
            return gradients.as_importances(gradients.sensitivities(model, model.expansion.vectors))

    @property
    def _gamma(self) -> float:
        """Where code written for scikit-learn looks for the resolved gamma."""
        assigned = vars(self).get("_gamma")
        return float(self.gamma_ if assigned is None else assigned)

    @_gamma.setter
    def _gamma(self, value: float) -> None:
        """Its subclasses keep their own there. The next fit replaces it."""
        self.__dict__["_gamma"] = value

    def _apply(self, method: Callable[..., Result], X: Any, *arguments: object) -> Result:
        """Check X, and call one of the model's methods with it and the device."""
        model = self._model
        expansion = support_vectors_of(model)
        if expansion.first_index is not None and np.ndim(X) == 2:
            shape = np.shape(X)
            if sp.issparse(X) and shape[1] < self.n_features_in_:
                X = widened(X, self.n_features_in_)
            elif shape[1] > self.n_features_in_:
                model = replace(model, expansion=expansion.widened(shape[1]))
                wider = self._showing(model, n_features_in_=shape[1])
                return wider._apply(method, X, *arguments)
        device = device_for(self.device, self.cache_size)
        with computing(self.n_jobs), within_memory(float(self.cache_size) * 2**20):
            if expansion.reads_in_place:
                # A bad value then shows in the result, with no search of X.
                with suppress(NotFinite):
                    rows = inputs.design_rows(self, X, fitting=False)
                    return method(model, rows, device, *arguments)
            X = inputs.table(self, X, type(model.kernel), fitting=False)
            return method(model, X, device, *arguments)

    def to_sklearn(self) -> BaseEstimator:
        """The fitted estimator of `sklearn.svm` that predicts the same.

        BudgetSVC gives an SVC, and SVDD with the rbf kernel a OneClassSVM.
        """
        return export.to_sklearn(self)

    def _stored(self) -> State:
        stored = state.kernel_entries(self._model) if "_fitted" in self.__dict__ else {}
        return stored | {name: value for name, value in vars(self).items() if name not in views.OWN}

    def _restore(self, stored: State) -> None:
        if "certificate_" in stored:
            views.show(self, state.kernel_model(stored, self._kind))
        self.__dict__.update(
            {n: value for n, value in stored.items() if n not in schema.PRIVATE_ENTRIES}
        )

    def _check_stored(self, stored: State) -> None:
        inputs.check_parameters(self)
        kernel = stored.get("_kernel")
        require(isinstance(kernel, tuple) and len(kernel) == 3, "_kernel")
        argument, degree, coef0 = stored["_kernel"]
        inputs.check_parameters(type(self)(kernel=argument, degree=degree, coef0=coef0))
        checks.check_with_kernel(stored, self._kind)

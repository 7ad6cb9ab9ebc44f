"""What all estimators share: they check the input, call `train`, and show the model."""

import copy
import math
import time
import warnings
from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from softhull._arrays import Floats, Result, Rows, count_rows, stored_values
from softhull._pickling import PickledByPublicName
from softhull.devices import device_for
from softhull.devices.base import Device
from softhull.estimators import converter, export, inputs, state, views
from softhull.estimators.running import computing, progress_bar
from softhull.estimators.views import View
from softhull.kernels import NAMED, kernel_type
from softhull.kernels.base import Kernel
from softhull.kernels.frame import widened
from softhull.models.data import TrainingData
from softhull.models.formulation import Formulation
from softhull.models.model import Model
from softhull.models.training import train
from softhull.solver.certificate import Certificate, combined
from softhull.solver.problem import Settings

POSITIVE_C = [Interval(Real, 0, None, closed="right")]
FRACTION = [Interval(Real, 0, 1, closed="right")]


class BaseSVM(PickledByPublicName, BaseEstimator, metaclass=ABCMeta):
    support_, support_vectors_, n_support_ = View(), View(), View()
    dual_coef_, intercept_, gamma_ = View(), View(), View()

    _model_type: ClassVar[type[Model]] = Model
    _standard_name: ClassVar[str]  # of the estimator in sklearn.svm that can hold its model
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "kernel": [StrOptions(set(NAMED)), callable],
        "degree": [Interval(Integral, 0, 2**31, closed="left")],
        "gamma": [StrOptions({"scale", "auto"}), Interval(Real, 0, None, closed="left")],
        "coef0": [Interval(Real, None, None, closed="neither")],
        "tol": [Interval(Real, 0, None, closed="neither")],
        "shrinking": ["boolean"],
        "cache_size": [Interval(Real, 0, None, closed="neither")],
        "verbose": ["verbose"],
        "max_iter": [Interval(Integral, -1, None, closed="left")],
        "warm_start": ["boolean"],
        "device": [str, HasMethods("__enter__")],  # or a torch.device, without importing it
        "max_time": [Interval(Real, 0, None, closed="right"), None],
        "n_jobs": [
            Interval(Integral, 1, None, closed="left"),
            Interval(Integral, None, -1, closed="right"),
            None,
        ],
    }

    def _store_parameters(self, arguments: dict[str, Any]) -> None:
        """Takes a constructor's locals()."""
        for name in self._parameter_constraints.keys() & arguments.keys():
            setattr(self, name, arguments[name])

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        converter.register(cls)

    def __sklearn_tags__(self) -> Any:
        tags, kind = super().__sklearn_tags__(), kernel_type(self.kernel)
        tags.input_tags.pairwise, tags.input_tags.sparse = kind.pairwise, not kind.pairwise
        tags.input_tags.positive_only = kind.nonnegative
        return tags

    @abstractmethod
    def _formulation(self) -> Formulation: ...

    @abstractmethod
    def _data(self, X: Rows, y: Any, weight: Floats) -> TrainingData:
        """Check the targets, and pick the rows that take part."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If that fails or is interrupted, an earlier fit stays as it was.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            For kernel="precomputed", the Gram matrix.
        y : array-like of shape (n_samples,)
            Labels or targets.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k acts as k copies of the row, and 0 as leaving it out.
        """
        former = self.__dict__.copy()
        earlier = self._model if "_fitted" in former and self.warm_start else None
        try:
            with self._training(X, y, sample_weight) as task:
                (fit,) = train([self._formulation()], *task, warm_starts=[earlier])
            views.show(self, views.in_sklearn_layout(fit.model))
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(former)
            raise
        for message in fit.warnings:
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    @contextmanager
    def _training(
        self, X: Any, y: Any, sample_weight: Any
    ) -> Iterator[tuple[Kernel, TrainingData, Settings, Device]]:
        """Check everything, set up the threads and the progress bar, and give `train` its input."""
        started = time.monotonic()
        inputs.check_parameters(self)
        device = device_for(self.device, self.cache_size)
        X = inputs.training_rows(self, X, device)
        data = self._data(X, y, inputs.weights(sample_weight, count_rows(X)))
        title = f"Fitting {type(self).__name__}"
        with computing(self.n_jobs), progress_bar(title, self.verbose) as progress:
            settings = Settings(
                tol=float(self.tol),
                max_steps=math.inf if self.max_iter == -1 else int(self.max_iter),
                deadline=started + (self.max_time or math.inf),
                max_time=self.max_time,
                shrinking=bool(self.shrinking),
                cache_bytes=float(self.cache_size) * 2**20,
                progress=progress,
            )
            yield inputs.kernel_for(self, data), data, settings, device

    def _showing(self, model: Model, **changes: Any) -> Self:
        """A copy with this model as its fit, and these other attributes."""
        other = copy.copy(self)
        other.__dict__.update(changes)
        views.show(other, views.in_sklearn_layout(model))
        return other

    @property
    def _model(self) -> Any:
        """The fit, which is of `_model_type`. Its kernel stays as it was, whatever is set since."""
        if "_fitted" not in self.__dict__:
            check_is_fitted(self, "_fitted")
        return views.current(self)

    @property
    def coef_(self) -> Any:
        """The normal vectors of a linear kernel, one row for each decision function."""
        if "_fitted" not in self.__dict__ or (normals := self._model.normals) is None:
            raise AttributeError("coef_ is only available after a fit with the linear kernel.")
        stored_values(normals).flags.writeable = False
        return normals

    @property
    def _gamma(self) -> float:
        """Where code written for scikit-learn looks for the resolved gamma."""
        return float(self.gamma_)

    def _apply(self, method: Callable[..., Result], X: Any, *arguments: Any) -> Result:
        """Check X, and call one of the model's methods with it and the device."""
        model = self._model
        if model.first_index is not None and len(shape := np.shape(X)) == 2:
            if sp.issparse(X) and shape[1] < self.n_features_in_:
                X = widened(X, self.n_features_in_)
            elif shape[1] > self.n_features_in_:
                wider = self._showing(model.widened(shape[1]), n_features_in_=shape[1])
                return wider._apply(method, X, *arguments)
        X = inputs.table(self, X, type(model.kernel), fitting=False)
        with computing(self.n_jobs):
            return method(model, X, device_for(self.device, self.cache_size), *arguments)

    def to_sklearn(self) -> Any:
        """The fitted estimator of `sklearn.svm` that predicts the same.

        BudgetSVC gives an SVC, and SVDD with the rbf kernel a OneClassSVM.
        """
        return export.to_sklearn(self)

    def onnx_parser(self) -> Callable[..., None]:
        """skl2onnx calls this for an estimator whose outputs are not read by a wrapper."""
        return lambda scope, inputs: converter.mark_as_parsed(self, scope)

    def __getstate__(self) -> dict[str, Any]:
        stored = state.attributes(self._model) if "_fitted" in self.__dict__ else {}
        stored |= {name: value for name, value in vars(self).items() if name not in views.OWN}
        if "_kernel" in stored:
            stored["certificate_"] = tuple(dict(vars(part)) for part in self.certificate_.parts)
        return stored | {"_format": state.FORMAT}

    def __setstate__(self, stored: dict[str, Any]) -> None:
        stored = dict(stored)
        if stored.pop("_format") > state.FORMAT:
            raise ValueError("This model was stored by a newer softhull. Upgrade to open it.")
        if "certificate_" in stored:
            stored["certificate_"] = combined([Certificate(**p) for p in stored["certificate_"]])
            views.show(self, state.restored(self._model_type, stored))
        self.__dict__.update({n: value for n, value in stored.items() if n not in state.PRIVATE})

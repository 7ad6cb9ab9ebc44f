"""What LinearSVC and LinearSVR share. Their fitted attributes are plain, and are the model."""

from abc import abstractmethod
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from softhull._arrays import Floats, Matrix, RemoteRows, Result, Rows
from softhull._sklearn import SVMS, Interval, StrOptions
from softhull.engine.certificate import IMPORTED
from softhull.engine.devices.base import Device
from softhull.engine.kernels.base import Kernel
from softhull.engine.kernels.builtin import Linear
from softhull.engine.kernels.design import Design
from softhull.engine.models.model import Model, NotFinite
from softhull.engine.settings import Settings
from softhull.engine.training.data import TrainingData
from softhull.engine.training.linear.space import WeightSpace
from softhull.estimators import export, inputs
from softhull.estimators.common import Estimator, Task
from softhull.estimators.inputs import Constraints
from softhull.estimators.running import computing
from softhull.formats import checks, schema, state
from softhull.formats.schema import State


class BaseLinear(Estimator):
    coef_: Matrix

    _fitted_names = schema.LINEAR_MODEL
    _parameter_constraints: ClassVar[Constraints] = {
        **Estimator._parameter_constraints,
        "max_iter": [Interval(Integral, 0, None, closed="left")],
        "C": [Interval(Real, 0, None, closed="neither")],
        "dual": ["boolean", StrOptions({"auto"})],
        "fit_intercept": ["boolean"],
        "intercept_scaling": [Interval(Real, 0, None, closed="neither"), StrOptions({"auto"})],
        "random_state": ["random_state"],
    }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = True
        return tags

    @abstractmethod
    def _data(self, design: Design, y: Any, weight: Floats) -> TrainingData: ...

    def _has_l1_penalty(self) -> bool:
        return False

    def _task(self, X: Any, y: Any, sample_weight: Any, settings: Settings, device: Device) -> Task:
        automatic = self.intercept_scaling == "auto"
        scaling = 1.0 if automatic else float(self.intercept_scaling)
        bias = scaling if self.fit_intercept else 0.0
        rows = inputs.held_rows(self, X, device) or inputs.design_rows(self, X, fitting=True)
        design = device.design(rows, bias)
        if not np.isfinite(design.squared_norms).all():
            raise inputs.not_finite(self, np.ones(1) if isinstance(rows, RemoteRows) else rows)
        data = self._data(design, y, inputs.weights(sample_weight, design.count))
        space = WeightSpace(design, self._has_l1_penalty(), automatic and bias > 0)
        return Task(space, data, settings)

    def _rows_to_predict(self, X: Any) -> Rows:
        return inputs.design_rows(self, X, fitting=False, whole=True)

    def _refuse_unless(self, supported: bool, penalty: str) -> None:
        """Programs may count on scikit-learn's refusals, as in a grid over these parameters."""
        if not supported:
            raise ValueError(
                f"Unsupported set of arguments: scikit-learn has no model of penalty={penalty!r}, "
                f"loss={self.loss!r}, dual={self.dual!r}. Leave dual='auto', and use the squared "
                "hinge with the L1 penalty."
            )

    def _show(self, model: Model) -> None:
        entries = state.linear_entries(model)
        if not self.warm_start:
            entries["_duals"] = None
        if not (self.fit_intercept or model.intercept.any()):
            entries["intercept_"] = 0.0  # as in scikit-learn
        for name, value in entries.items():
            if value is None:
                self.__dict__.pop(name, None)
            else:
                self.__dict__[name] = value

    @property
    def _model(self) -> Model:
        if "coef_" not in self.__dict__:
            check_is_fitted(self, "coef_")
        return state.linear_model(self.__dict__)

    def _apply(self, method: Callable[[Model, Rows], Result], X: Any) -> Result:
        """A value that is not finite shows in the result, so X is searched only if there is one."""
        model = self._model
        coef = model.expansion.vectors
        rows = inputs.design_rows(self, X, fitting=False, whole=sp.issparse(coef))
        if rows.shape[1] != coef.shape[1]:
            raise ValueError(f"X has {rows.shape[1]} features, but coef_ has {coef.shape[1]}.")
        try:
            with computing(self.n_jobs):
                return method(model, rows)
        except NotFinite:
            raise inputs.not_finite(self, rows) from None

    def to_sklearn(self) -> BaseEstimator:
        """The fitted estimator of `sklearn.svm` that predicts the same. It has no probabilities."""
        check_is_fitted(self, "coef_")
        if "_matrix" in self.__dict__:
            raise ValueError(
                f"scikit-learn's {self._standard_name} has no matrix as y. Use softhull.save."
            )
        export.refuse_most_probable(self._model)
        theirs = export.alike(SVMS[self._standard_name], self)
        if self.intercept_scaling == "auto":
            theirs.intercept_scaling = getattr(self, "intercept_scaling_", 1.0)
        return export.with_attributes(theirs, self, ("coef_", "intercept_", "classes_", "n_iter_"))

    def _kernel_type(self) -> type[Kernel]:
        return Linear

    def _stored(self) -> State:
        return {name: value for name, value in vars(self).items() if name != "_duals"}

    def _restore(self, stored: State) -> None:
        self.__dict__.update(stored)
        if isinstance(stored.get("coef_"), np.ndarray):
            self.coef_ = np.asfortranarray(self.coef_)

    def _check_stored(self, stored: State) -> None:
        inputs.check_parameters(self)
        checks.check_linear(stored, is_classifier(self))


def adopt_linear(ours: BaseLinear, theirs: BaseEstimator) -> BaseLinear:
    export.with_attributes(ours, theirs, ("coef_", "intercept_", "classes_"))
    ours.certificate_ = IMPORTED
    ours.n_iter_ = int(getattr(theirs, "n_iter_", 0))
    ours.__dict__.update(intercept_scaling_=float(theirs.intercept_scaling), _softmax=False)
    ours._restore({"coef_": ours.coef_})
    return ours

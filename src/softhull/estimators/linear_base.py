"""What LinearSVC and LinearSVR share. Their fitted attributes are plain, and are the model."""

from abc import abstractmethod
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_is_fitted

from softhull._arrays import Floats, Matrix, RemoteRows
from softhull._sklearn import SVMS, Interval, StrOptions
from softhull.engine.certificate import IMPORTED
from softhull.engine.devices.base import Device
from softhull.engine.kernels.base import Kernel
from softhull.engine.kernels.builtin import Linear
from softhull.engine.kernels.design import Design
from softhull.engine.models.linear_model import LinearModel
from softhull.engine.solvers.dual.problem import Settings
from softhull.engine.training.linear import LinearData
from softhull.estimators import export, inputs
from softhull.estimators.common import Estimator, Task
from softhull.estimators.running import computing
from softhull.formats import schema, state

_OPTIONAL = {"classes": "classes_", "matrix": "_matrix", "prob_a": "probA_", "prob_b": "probB_"}
_OPTIONAL |= {"certificate": "certificate_", "n_iter": "n_iter_", "duals": "_duals"}
_OPTIONAL |= {"intercept_scaling": "intercept_scaling_", "softmax": "_softmax"}
_OPTIONAL |= {"cancellation": "_cancellation"}


class BaseLinear(Estimator):
    _fitted_names = schema.LINEAR_MODEL
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **Estimator._parameter_constraints,
        "max_iter": [Interval(Integral, 0, None, closed="left")],
        "C": [Interval(Real, 0, None, closed="neither")],
        "dual": ["boolean", StrOptions({"auto"})],
        "fit_intercept": ["boolean"],
        "intercept_scaling": [Interval(Real, 0, None, closed="neither"), StrOptions({"auto"})],
        "random_state": ["random_state"],
    }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = True
        return tags

    @abstractmethod
    def _data(self, design: Design, y: Any, weight: Floats) -> LinearData: ...

    def _task(self, X: Any, y: Any, sample_weight: Any, settings: Settings, device: Device) -> Task:
        automatic = self.intercept_scaling == "auto"
        scaling = 1.0 if automatic else float(self.intercept_scaling)
        bias = scaling if self.fit_intercept else 0.0
        rows: Any = inputs.held_rows(self, X, device) or inputs.design_rows(self, X, fitting=True)
        if not np.isfinite((design := device.design(rows, bias)).squared_norms).all():
            raise inputs.not_finite(self, np.ones(1) if isinstance(rows, RemoteRows) else rows)
        data = self._data(design, y, inputs.weights(sample_weight, design.count))
        return Linear(), replace(data, may_raise_bias=automatic and bias > 0), settings, device

    def _refuse_unless(self, supported: bool, penalty: str) -> None:
        """Programs may count on scikit-learn's refusals, as in a grid over these parameters."""
        if not supported:
            raise ValueError(
                f"Unsupported set of arguments: scikit-learn has no model of penalty={penalty!r}, "
                f"loss={self.loss!r}, dual={self.dual!r}. Leave dual='auto', and use the squared "
                "hinge with the L1 penalty."
            )

    def _show(self, model: LinearModel) -> None:
        model = model if self.warm_start else replace(model, duals=None)
        for field, name in _OPTIONAL.items():
            self.__dict__[name] = value = getattr(model, field)
            if value is None or (isinstance(value, np.ndarray) and not value.size):
                del self.__dict__[name]
        single = model.classes is None and not model.matrix
        self.coef_: Any = model.coef[0] if single else model.coef
        self.intercept_: Any = (
            model.intercept if self.fit_intercept or model.intercept.any() else 0.0
        )

    @property
    def _model(self) -> LinearModel:
        if "coef_" not in (own := vars(self)):
            check_is_fitted(self, "coef_")
        coef = self.coef_ if sp.issparse(self.coef_) else np.atleast_2d(self.coef_)
        fields = {field: own[name] for field, name in _OPTIONAL.items() if name in own}
        if "classes" in fields:  # Programs set these attributes from JSON, as lists.
            fields["classes"] = np.asarray(fields["classes"])
        intercept = np.zeros(coef.shape[0]) + self.intercept_
        return LinearModel(coef=coef, intercept=intercept, **fields)

    def _values(self, X: Any) -> tuple[LinearModel, Floats]:
        """A value that is not finite shows in the result, so X is searched only if there is one."""
        model = self._model
        rows: Matrix = inputs.design_rows(self, X, fitting=False, whole=sp.issparse(model.coef))
        if rows.shape[1] != model.coef.shape[1]:
            raise ValueError(
                f"X has {rows.shape[1]} features, but coef_ has {model.coef.shape[1]}."
            )
        with computing(self.n_jobs):
            values = model.values(rows)
        if not np.isfinite(values).all():
            raise inputs.not_finite(self, rows)
        return model, values

    def to_sklearn(self) -> Any:
        """The fitted estimator of `sklearn.svm` that predicts the same. It has no probabilities."""
        if self._model.matrix:
            raise ValueError(
                f"scikit-learn's {self._standard_name} has no matrix as y. Use softhull.save."
            )
        theirs = export.alike(SVMS[self._standard_name], self)
        if self.intercept_scaling == "auto":
            theirs.intercept_scaling = self._model.intercept_scaling
        return export.with_attributes(theirs, self, ("coef_", "intercept_", "classes_", "n_iter_"))

    def _kernel_type(self) -> type[Kernel]:
        return Linear

    def _stored(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_duals"}

    def _restore(self, stored: dict[str, Any]) -> None:
        self.__dict__.update(stored)
        if isinstance(stored.get("coef_"), np.ndarray):
            self.coef_ = np.asfortranarray(self.coef_)

    def _check_stored(self, stored: dict[str, Any]) -> None:
        state.check_linear(self, stored)


def adopt_linear(ours: BaseLinear, theirs: Any) -> BaseLinear:
    export.with_attributes(ours, theirs, ("coef_", "intercept_", "classes_"))
    ours.certificate_ = IMPORTED
    ours.n_iter_ = int(getattr(theirs, "n_iter_", 0))
    ours.__dict__.update(intercept_scaling_=float(theirs.intercept_scaling), _softmax=False)
    ours._restore({"coef_": ours.coef_})
    return ours

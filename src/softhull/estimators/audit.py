"""A certificate recomputed from a fitted model's public attributes and its training data."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from softhull._arrays import shape_of
from softhull.engine.certificate import Certificate
from softhull.engine.devices.base import CPU
from softhull.engine.solvers.dual.problem import Settings
from softhull.engine.training.audit import audit
from softhull.engine.training.linear_training import audit_linear
from softhull.engine.training.reduced.fitting import audit as audit_reduced
from softhull.estimators import inputs, pipelines
from softhull.estimators.adoption import TWINS, from_sklearn, model_of
from softhull.estimators.base import BaseSVM
from softhull.estimators.classifiers import BudgetSVC
from softhull.estimators.linear_base import BaseLinear
from softhull.estimators.novelty import SVDD
from softhull.estimators.reduced import ReducedSet, inner_svm
from softhull.estimators.running import computing


def certify(model: Any, X: Any, y: Any = None, sample_weight: Any = None) -> Certificate:
    """Recompute a model's certificate from scratch, in float64.

    Parameters
    ----------
    model : fitted estimator
        One of softhull's or of `sklearn.svm`, or a Pipeline or search around one.
    X, y, sample_weight
        As they were passed to `fit`.

    Returns
    -------
    Certificate
        It judges the model's coefficients and intercept as they stand, against the problem that
        its parameters state. For NuSVC that has `nu_`, for BudgetSVC `C_`, and for every
        classifier the offset "margin". For ReducedSet it is restricted to the model's vectors.
    """
    model, X = pipelines.unwrapped(model, X)
    reduced = isinstance(model, ReducedSet)
    model = inner_svm(model)
    twin = _unfitted_twin(model)
    check_is_fitted(model)
    if isinstance(twin, BaseLinear):
        return _certify_linear(twin, model, X, y, sample_weight)
    X = inputs.training_rows(twin, X, CPU)
    shape = shape_of(X)
    weight = inputs.weights(sample_weight, shape_of(X)[0])
    if shape[0] != model.shape_fit_[0] or (not callable(twin.kernel) and shape != model.shape_fit_):
        raise ValueError(f"X has shape {shape}, but the model was fitted on {model.shape_fit_}.")
    data = twin._data(X, y, weight)
    _check_classes(model, data)
    if reduced:
        with computing(twin.n_jobs):
            return audit_reduced(twin._formulation(), model._model, data, Settings(float(twin.tol)))
    if (count := len(data.subproblems)) != len(model.intercept_):
        raise ValueError(f"y calls for {count} decision functions, not {len(model.intercept_)}.")
    if isinstance(model, BaseSVM):
        fitted = model._model
    else:  # scikit-learn counts only the rows with weight, and predicts with no normal vector
        support = np.flatnonzero(weight)[model.support_]
        fitted = replace(model_of(model), support=support, held_normals=None)
    settings = Settings(float(twin.tol), cache_bytes=twin.cache_size * 2**20)
    with computing(twin.n_jobs):
        fitted = replace(fitted, kernel=inputs.kernel_for(twin, data, fitted.kernel.gamma))
        return audit(twin._formulation(), fitted, data, settings)


def _certify_linear(twin: BaseLinear, model: Any, X: Any, y: Any, weight: Any) -> Certificate:
    fitted = (model if isinstance(model, BaseLinear) else from_sklearn(model))._model
    if twin.intercept_scaling == "auto":
        twin.intercept_scaling = fitted.intercept_scaling
    with computing(twin.n_jobs):
        _, data, settings, _ = twin._task(X, y, weight, Settings(float(twin.tol)), CPU)
        _check_classes(model, data)
        if (shape := (data.functions, twin.n_features_in_)) != fitted.coef.shape:
            raise ValueError(f"X and y call for coef_ of shape {shape}, not {fitted.coef.shape}.")
        return audit_linear(twin._formulation(), fitted, data, settings)


def _check_classes(model: Any, data: Any) -> None:
    if hasattr(model, "classes_") and not np.array_equal(data.classes, model.classes_):
        raise ValueError(
            f"The classes with weight are {data.classes}, but the model has {model.classes_}."
        )


def _unfitted_twin(model: Any) -> Any:
    kinds = [twin for kind, twin in TWINS.items() if isinstance(model, kind | twin)]
    kinds += [kind for kind in (SVDD, BudgetSVC) if isinstance(model, kind)]
    if not kinds:
        raise TypeError(
            f"certify takes an SVM of softhull's or scikit-learn's, not {type(model).__name__}."
        )
    twin = kinds[0]()
    twin.set_params(
        **{name: getattr(model, name) for name in twin.get_params() if hasattr(model, name)}
    )
    inputs.check_parameters(twin)
    twin.probability = False  # whose folds would draw on the model's random state
    return twin

"""A certificate recomputed from a fitted model's public attributes and its training data."""

import copy
import math
from dataclasses import replace
from typing import Any, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from softhull._arrays import shape_of
from softhull._sklearn import take
from softhull.engine.certificate import Certificate
from softhull.engine.devices.base import CPU
from softhull.engine.models.model import Model
from softhull.engine.models.standard import support_vectors_of
from softhull.engine.settings import Settings
from softhull.engine.training.data import LabelledData, TrainingData
from softhull.engine.training.kernel.space import KernelSpace
from softhull.engine.training.reduced.space import SpanOfModel
from softhull.engine.training.trainer import Trainer
from softhull.estimators import export, inputs, pipelines
from softhull.estimators.adoption import TWINS, from_sklearn, model_of
from softhull.estimators.base import BaseSVM
from softhull.estimators.common import Estimator, Task
from softhull.estimators.linear_base import BaseLinear
from softhull.estimators.reduced import ReducedSet, inner_svm
from softhull.estimators.running import computing


def certify(model: BaseEstimator, X: Any, y: Any = None, sample_weight: Any = None) -> Certificate:
    """Recompute a model's certificate from scratch, in float64.

    Parameters
    ----------
    model : fitted estimator
        One of softhull's or of `sklearn.svm`, or a Pipeline, search or TransformedTargetRegressor
        around one.
    X, y, sample_weight
        As they were passed to `fit`.

    Returns
    -------
    Certificate
        It judges the model's coefficients and intercept as they stand, against the problem that
        its parameters state. For NuSVC that has `nu_`, for BudgetSVC `C_`, and for every
        classifier the offset "margin". For ReducedSet it is restricted to the model's vectors.
    """
    y = pipelines.targets_as_fitted(model, y)
    rows = pipelines.rows_as_fitted(model)
    if rows is not None:
        X, y, sample_weight = (
            each if each is None else take(each, rows) for each in (X, y, sample_weight)
        )
    model, X = pipelines.unwrapped(model, X)
    svm = inner_svm(model)
    twin = _twin(svm)
    check_is_fitted(svm)
    settings = replace(twin._settings(), max_steps=math.inf, deadline=math.inf)
    with computing(twin.n_jobs):
        if isinstance(twin, BaseLinear):
            fitted, task = _linear_task(twin, svm, X, y, sample_weight, settings)
        else:
            fitted, task = _kernel_task(cast(BaseSVM, twin), svm, X, y, sample_weight, settings)
        space = SpanOfModel(fitted) if isinstance(model, ReducedSet) else task.space
        return Trainer(space, settings).audit(twin._formulation(), fitted, task.data)


def _kernel_task(
    twin: BaseSVM, svm: BaseEstimator, X: Any, y: Any, sample_weight: Any, settings: Settings
) -> tuple[Model, Task]:
    X = inputs.training_rows(twin, X, CPU)
    shape = shape_of(X)
    weight = inputs.weights(sample_weight, shape[0])
    if shape[0] != svm.shape_fit_[0] or (not callable(twin.kernel) and shape != svm.shape_fit_):
        raise ValueError(f"X has shape {shape}, but the model was fitted on {svm.shape_fit_}.")
    data = twin._data(X, y, weight)
    _check_classes(svm, data)
    if isinstance(svm, BaseSVM):
        fitted = svm._model
    else:  # scikit-learn counts only the rows with weight, and predicts with no normal vector.
        fitted = model_of(svm)
        support = np.flatnonzero(weight)[svm.support_].astype(np.int32)
        expansion = replace(support_vectors_of(fitted), support=support, held_normals=None)
        fitted = replace(fitted, expansion=expansion)
    kernel = inputs.kernel_for(twin, data, fitted.kernel.gamma)
    return fitted, Task(KernelSpace(kernel, X, data.rows, settings.cache_bytes), data, settings)


def _linear_task(
    twin: BaseLinear, svm: BaseEstimator, X: Any, y: Any, sample_weight: Any, settings: Settings
) -> tuple[Model, Task]:
    ours = svm if isinstance(svm, BaseLinear) else from_sklearn(svm)
    if twin.intercept_scaling == "auto":
        twin.intercept_scaling = getattr(ours, "intercept_scaling_", 1.0)
    task = twin._task(X, y, sample_weight, settings, CPU)
    _check_classes(svm, task.data)
    needed = task.data.functions, twin.n_features_in_
    shape = ours._model.expansion.vectors.shape
    if shape != needed:
        raise ValueError(f"X and y call for coef_ of shape {needed}, not {shape}.")
    return ours._model, task


def _check_classes(model: BaseEstimator, data: TrainingData) -> None:
    if isinstance(data, LabelledData) and not np.array_equal(data.classes, model.classes_):
        raise ValueError(
            f"The classes with weight are {data.classes}, but the model has {model.classes_}."
        )


def _twin(model: BaseEstimator) -> Estimator:
    """An estimator of softhull's that states the model's problem, and is free to be changed."""
    kind = next((ours for theirs, ours in TWINS.items() if isinstance(model, theirs)), None)
    if kind is not None:
        twin: Estimator = export.alike(kind, model)
    elif isinstance(model, Estimator):
        twin = copy.copy(model)
    else:
        raise TypeError(
            f"certify takes an SVM of softhull's or scikit-learn's, not {type(model).__name__}."
        )
    inputs.check_parameters(twin)
    twin.probability = False  # whose folds would draw on the model's random state
    return twin

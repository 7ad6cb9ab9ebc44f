"""A candidate whose folds can be stated as arrays: one of our kernel SVMs, perhaps after a scaler.

Its input is checked once for all folds. What a fold learns from its rows, which is the scaler,
gamma="scale" and balanced weights, is still learned from its training rows alone.
"""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, cast

import numpy as np
import sklearn
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from softhull._arrays import EPSILON, Floats, Indices, Matrix, count_rows
from softhull.engine.devices.base import CPU
from softhull.engine.kernels import kernel_of
from softhull.engine.kernels.base import BuiltInKernel, Kernel
from softhull.engine.kernels.matrix import KernelMatrix
from softhull.engine.solvers.dual import curvature
from softhull.engine.training.data import AgainstRestData, LabelledData, TrainingData
from softhull.estimators import inputs
from softhull.estimators.base import BaseSVM
from softhull.estimators.classification import BaseClassifier
from softhull.estimators.regressors import BaseRegressor
from softhull.model_selection import answers, shared
from softhull.model_selection.folds import Data
from softhull.model_selection.splits import Split
from softhull.model_selection.wrappers import final_step


@dataclass(frozen=True)
class Plain:
    svm: BaseSVM
    scaler: StandardScaler | None
    data: TrainingData  # of all rows, each with a weight of 1
    weight: Floats  # the user's

    @classmethod
    def of(cls, estimator: BaseEstimator, data: Data) -> Self | None:
        """None for any other candidate, and for input of which a fit would say anything."""
        svm, prefix = final_step(estimator)
        scalers = _scalers(estimator)
        if scalers is None or len(scalers) > 1 or not _is_plain_svm(svm):
            return None
        params = dict(data.fit_params)
        weight = params.pop(f"{prefix}sample_weight", None)
        if params or np.ndim(data.y) != 1 or sklearn.get_config()["enable_metadata_routing"]:
            return None
        svm = copy.copy(svm)
        try:
            if weight is not None and not np.min(weight) >= 0:
                return None
            X = inputs.table(svm, data.X, svm._kernel_type(), fitting=True)
            whole = svm._data(X, data.y, np.ones(count_rows(X)))
            weight = inputs.weights(weight, count_rows(X))
        except (TypeError, ValueError):
            return None
        if isinstance(whole, AgainstRestData) or whole.fold is not None:
            return None
        if scalers and (svm._kernel_type().pairwise or not isinstance(X, np.ndarray)):
            return None
        complete = len(whole.rows) == len(weight)  # which a class of no weight is not
        return cls(svm, next(iter(scalers), None), whole, weight) if complete else None

    @property
    def size(self) -> int:
        return len(self.weight)

    @cached_property
    def has_one_kernel(self) -> bool:
        """Whether the kernel is the same whichever rows it is fitted on."""
        fixed = self.svm._kernel_type().pairwise or shared.is_same_in_all_folds(self.svm)
        return fixed and self.scaler is None

    @property
    def balances(self) -> bool:
        return getattr(self.svm, "class_weight", None) == "balanced"

    def seen_by(self, split: Split) -> tuple[Matrix, Kernel]:
        """All rows and the kernel, as the fit on this split has them."""
        X = cast(Matrix, self.data.X)
        X = X if split.columns is None else X[:, split.columns]
        if self.has_one_kernel:
            return X, inputs.kernel_for(self.svm, replace(self.data, X=X), self._unused_gamma())
        train = split.train
        if self.scaler:
            X = _standardised(self.scaler, cast(Floats, X), train)
        weight = self.weight[train]
        rows = np.arange(len(train))
        kernel = inputs.kernel_for(self.svm, TrainingData(X[train], rows, weight, weight))
        cast(BuiltInKernel, kernel).check(X)
        return X, kernel

    def _unused_gamma(self) -> float | None:
        return 1.0 if self.svm.gamma == "scale" else None

    def matrix(self, split: Split) -> KernelMatrix:
        """That kernel over all rows."""
        X, kernel = self.seen_by(split)
        movable = self.svm._formulation().movable
        matrix = CPU.training_kernel(kernel, X, self.data.rows, movable).matrix
        if curvature.is_negative(matrix, np.zeros(matrix.size), 0):
            raise ValueError("The kernel is not positive semidefinite.")
        return matrix

    def targets(self, splits: list[Split]) -> Floats | Indices:
        """A row for each split."""
        rows = self.data.rows
        return self.data.y.take([split.sources(rows) for split in splits])

    def weights(self, splits: list[Split], y: Floats | Indices) -> Floats:
        """A row for each split. One whose training rows lack a class has no weight at all."""
        weight = np.tile(self.weight, (len(splits), 1))
        for own, split in zip(weight, splits, strict=True):
            if split.listed is None:
                own[split.test] = 0
            else:
                own *= np.bincount(split.listed, minlength=self.size)
        if not isinstance(self.data, LabelledData):
            return weight
        classes = len(self.data.classes)
        cells = cast(Indices, y) + classes * np.arange(len(splits))[:, None]
        totals = np.bincount(cells.ravel(), weight.ravel(), classes * len(splits))
        totals = totals.reshape(-1, classes)
        factors = np.broadcast_to(self.data.class_weight, totals.shape)
        if self.balances:
            factors = totals.mean(axis=1, keepdims=True) / totals
        factors = np.where(totals.all(axis=1, keepdims=True), factors, 0)
        return np.asarray(weight * factors.ravel()[cells])


def _scalers(estimator: BaseEstimator) -> list[StandardScaler] | None:
    """The steps before the last. None if there is any other step or wrapper."""
    if type(estimator) is not Pipeline:
        return [] if final_step(estimator)[0] is estimator else None
    *steps, last = (step for _, step in estimator.steps)
    steps = [step for step in steps if not (step is None or step == "passthrough")]
    plain = all(_is_plain_scaler(step) for step in steps) and final_step(last)[0] is last
    return steps if plain else None


def _is_plain_scaler(step: BaseEstimator) -> bool:
    return type(step) is StandardScaler and all(
        isinstance(value, bool) for value in step.get_params().values()
    )


def _is_plain_svm(svm: BaseEstimator) -> bool:
    """Whether its model is the optimum of its loss, which a batch then finds as a fit would."""
    if not (isinstance(svm, BaseClassifier | BaseRegressor) and answers.can_stand_in(svm)):
        return False
    kernel = kernel_of(svm.kernel, 0, svm.degree, svm.coef0)
    convex = kernel.pairwise or (isinstance(kernel, BuiltInKernel) and kernel.definite == "proven")
    unlimited = svm.max_iter == -1 and svm.max_time is None and svm.device == "cpu"
    formulation = svm._formulation()
    just_its_loss = formulation.is_just_its_loss() and formulation.offset == "margin"
    return bool(convex and unlimited and just_its_loss)


def _standardised(scaler: StandardScaler, X: Floats, train: Indices) -> Floats:
    """All rows, as the scaler would give them after a fit on the training rows."""
    rows = X[train].astype(np.float64, copy=False)
    mean = rows.mean(axis=0)
    rows -= mean
    out = X - mean if scaler.with_mean else X.astype(np.float64)
    if scaler.with_std:
        variance = np.einsum("ij,ij->j", rows, rows) / len(rows)
        # It leaves a column alone whose variance is within the rounding of these sums.
        error = len(rows) * EPSILON
        constant = variance <= error * variance + (error * mean) ** 2
        out /= np.where(constant, 1, np.sqrt(variance))
    return out

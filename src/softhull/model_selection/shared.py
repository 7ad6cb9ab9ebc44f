"""One matrix of kernel values for many fits, where they cost more to compute than to read."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, clone

from softhull._arrays import Floats, Indices, Rows, count_rows
from softhull._sklearn import take
from softhull.engine.devices.base import CPU
from softhull.engine.kernels import kernel_of, kernel_type
from softhull.engine.kernels.base import BuiltInKernel, Kernel
from softhull.engine.kernels.builtin import Linear
from softhull.engine.training.data import TrainingData
from softhull.engine.training.kernel.space import KernelSpace
from softhull.estimators import inputs
from softhull.estimators.base import BaseSVM
from softhull.estimators.novelty import SVDD
from softhull.model_selection import answers
from softhull.model_selection.folds import Data, Fold, prepare

_WORTHWHILE = 100  # features in use in an average row


def is_worthwhile(svm: BaseEstimator, X: Any, count: int, params: Iterable[str]) -> bool:
    """Whether the kernel is costly on rows like X's, and its matrix of so many rows fits.

    `params` are the names of what `fit` is given. The other cases cannot be stated by a matrix.
    """
    if not answers.can_stand_in(svm) or set(params) - {"sample_weight"}:
        return False
    if not isinstance(svm, BaseSVM) or isinstance(svm, SVDD):
        return False
    kernel = kernel_of(svm.kernel, 0, svm.degree, svm.coef0)
    if not (isinstance(kernel, BuiltInKernel) and kernel.definite == "proven"):
        return False
    if svm.device != "cpu" or 8 * count**2 > svm.cache_size * 2**20:
        return False
    width = math.prod(X.shape[1:] if hasattr(X, "shape") else np.shape(X[0]))
    if isinstance(kernel, Linear) and width < count:  # Its products go through the normal vector.
        return False
    return bool((X.nnz / X.shape[0] if sp.issparse(X) else width) >= _WORTHWHILE)


def is_same_in_all_folds(svm: BaseEstimator) -> bool:
    """Whether the kernel does not depend on the training rows."""
    kind = kernel_type(getattr(svm, "kernel", None))
    return issubclass(kind, BuiltInKernel) and (
        svm.gamma != "scale" or "gamma" not in kind.parameters
    )


def across_folds(
    svm: BaseEstimator, data: Data, rows: Indices, numbers: Sequence[int], parts: list[str]
) -> tuple[Floats, list[Callable[[], Fold]]]:
    """One matrix of these untransformed rows, and these folds on it."""
    X = inputs.training_rows(clone(svm), data.X, CPU)
    ones = np.ones(len(rows))
    gamma = 1.0 if svm.gamma == "scale" else None  # which this kernel then does not use
    kernel = inputs.kernel_for(svm, TrainingData(X, rows, ones, ones), gamma)
    space = _stored(svm, kernel, X, rows)
    # The matrix takes the place of the features, so the folds need no copy of them.
    bare = replace(data, X=np.empty((count_rows(data.X), 0)))

    def on_matrix(number: int) -> Fold:
        split = data.splits[number]
        fold = prepare(svm, bare, number, parts, False)
        places = rows.searchsorted(split.train), rows.searchsorted(split.test)
        return _on_matrix(fold, space, data.targets(split, rows), rows, *places)

    return cast(Floats, space.X), [partial(on_matrix, number) for number in numbers]


def within_fold(svm: BaseEstimator, fold: Fold) -> Fold:
    """A fold on a matrix of its own, where the rows or gamma are the fold's own."""
    svm = clone(svm)
    test = fold.scored["test"]
    X = inputs.table(svm, fold.X, kernel_type(svm.kernel), fitting=True)
    kernel = inputs.kernel_for(svm, svm._data(X, fold.y, inputs.weights(fold.weight, X.shape[0])))
    both = X, inputs.table(svm, test.X, type(kernel), fitting=False)
    rows = sp.vstack(both, format="csr") if sp.issparse(X) else np.vstack(both)
    cast(BuiltInKernel, kernel).check(rows)
    space = _stored(svm, kernel, rows, np.arange(rows.shape[0]))
    # The held-out rows take no part, so they may repeat a training row's target and number.
    stand_in = np.minimum(space.rows, X.shape[0] - 1)
    y = None if fold.y is None else take(fold.y, stand_in)
    places = np.split(space.rows, [X.shape[0]])
    return _on_matrix(fold, space, y, fold.numbers[stand_in], *places)


def _stored(svm: BaseEstimator, kernel: Kernel, X: Rows, rows: Indices) -> KernelSpace:
    return KernelSpace(kernel, X, rows, svm.cache_size * 2**20).stored(svm._formulation().movable)


def _on_matrix(
    fold: Fold, space: KernelSpace, y: Any, numbers: Indices, train: Indices, test: Indices
) -> Fold:
    """Rows outside the training set stay in, with no weight."""
    matrix = cast(Floats, space.X)
    weight = np.bincount(train, inputs.weights(fold.weight, len(train)), len(matrix))
    scored = {
        part: rows._replace(X=matrix[test if part == "test" else train])
        for part, rows in fold.scored.items()
    }
    params = {"sample_weight": weight}
    return replace(fold, X=matrix, y=y, params=params, numbers=numbers, scored=scored, stored=space)

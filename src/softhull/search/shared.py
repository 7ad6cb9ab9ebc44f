"""One matrix of kernel values for many fits, where they cost more to compute than to read."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from softhull._arrays import Indices, Reals, count_rows
from softhull.devices.base import CPU
from softhull.estimators import inputs
from softhull.estimators.base import BaseSVM
from softhull.estimators.novelty import SVDD
from softhull.kernels import kernel_of, kernel_type
from softhull.kernels.base import BuiltInKernel, Kernel
from softhull.kernels.builtin import Linear
from softhull.models.data import TrainingData
from softhull.search.folds import Data, Fold

_WORTHWHILE = 100  # features in use in an average row


def is_worthwhile(svm: Any, fold: Fold) -> bool:
    """Whether the kernel is costly and its matrix fits. The rest cannot be stated by a matrix."""
    if not type(svm).__module__.startswith("softhull.") or fold.params.keys() - {"sample_weight"}:
        return False  # A subclass may expect features in any of its methods.
    if not isinstance(svm, BaseSVM):
        return False
    X, count = fold.X, count_rows(fold.X) + count_rows(fold.scored["test"].X)
    kernel = kernel_of(svm.kernel, 0, svm.degree, svm.coef0)
    computed = isinstance(kernel, BuiltInKernel) and kernel.definite == "proven"
    if not computed or isinstance(kernel, Linear) or isinstance(svm, SVDD):
        return False
    if svm.device != "cpu" or 8 * count**2 > svm.cache_size * 2**20:
        return False
    if sp.issparse(X):
        return bool(X.nnz >= _WORTHWHILE * X.shape[0])
    filled = math.prod(X.shape[1:] if hasattr(X, "shape") else np.shape(X[0]))
    return bool(filled >= _WORTHWHILE)


def across_folds(
    svm: Any, data: Data, rows: Indices, folds: Sequence[Fold], splits: Sequence[Any]
) -> list[Callable[[], Fold]]:
    """The folds for kernel="precomputed", all on one matrix of these untransformed rows."""
    X, ones = inputs.training_rows(clone(svm), data.X, CPU), np.ones(len(rows))
    matrix = _matrix(inputs.kernel_for(svm, TrainingData(X, rows, ones, ones)), X, rows)
    y = None if data.y is None else _safe_indexing(data.y, rows)
    return [
        partial(_on_matrix, fold, matrix, y, rows, *map(rows.searchsorted, split))
        for fold, split in zip(folds, splits, strict=True)
    ]


def within_fold(svm: Any, fold: Fold) -> Fold:
    """A fold for kernel="precomputed", where the rows or gamma are the fold's own."""
    svm, test = clone(svm), fold.scored["test"]
    X = inputs.table(svm, fold.X, kernel_type(svm.kernel), fitting=True)
    kernel = inputs.kernel_for(svm, svm._data(X, fold.y, inputs.weights(fold.weight, X.shape[0])))
    both = X, inputs.table(svm, test.X, type(kernel), fitting=False)
    rows = sp.vstack(both, format="csr") if sp.issparse(X) else np.vstack(both)
    cast(BuiltInKernel, kernel).check(rows)
    matrix = _matrix(kernel, rows, np.arange(rows.shape[0]))
    # The held-out rows take no part, so they may repeat a training row's target and number.
    stand_in = np.minimum(np.arange(len(matrix)), X.shape[0] - 1)
    y = None if fold.y is None else _safe_indexing(fold.y, stand_in)
    places = np.split(np.arange(len(matrix)), [X.shape[0]])
    return _on_matrix(fold, matrix, y, fold.numbers[stand_in], *places)


def _matrix(kernel: Kernel, X: Any, rows: Indices) -> Reals:
    everything = np.arange(len(rows))
    return CPU.training_kernel(kernel, X, rows).matrix.block(everything, everything)


def _on_matrix(fold: Fold, matrix: Reals, y: Any, numbers: Any, train: Any, test: Any) -> Fold:
    """Rows outside the training set stay in, with no weight."""
    weight = np.bincount(train, inputs.weights(fold.weight, len(train)), len(matrix))
    scored = {
        part: rows._replace(X=matrix[test if part == "test" else train])
        for part, rows in fold.scored.items()
    }
    return replace(
        fold, X=matrix, y=y, params={"sample_weight": weight}, numbers=numbers, scored=scored
    )

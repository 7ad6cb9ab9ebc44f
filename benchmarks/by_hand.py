"""A peer that users build themselves: a Gram matrix from BLAS, and then scikit-learn."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import svm
from sklearn.metrics import pairwise_kernels
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor


class SVC:
    kind, wrapper = svm.SVC, OneVsRestClassifier

    def __init__(self, kernel: str = "rbf", gamma: float | None = None, **others: Any) -> None:
        self.kernel, self.gamma = kernel, gamma
        self.single = self.kind(kernel="precomputed", **others)

    def gram(self, X: Any) -> Any:
        if self.kernel != "tanimoto":
            return pairwise_kernels(X, self.rows, self.kernel, filter_params=True, gamma=self.gamma)
        A, B = (sp.csr_array(M).astype(np.float32).toarray() for M in (X, self.rows))
        shared = A @ B.T  # which is exact for bits
        union = np.add.outer((A * A).sum(axis=1), (B * B).sum(axis=1))
        union -= shared
        return np.divide(shared, union, dtype=np.float64)

    def fit(self, X: Any, y: Any) -> "SVC":
        self.rows, self.svm = (
            X,
            self.single if y.ndim == 1 else self.wrapper(self.single, n_jobs=-1),
        )
        self.svm.fit(self.gram(X), y)
        return self

    def predict(self, X: Any) -> Any:
        return self.svm.predict(self.gram(X))


class SVR(SVC):
    kind, wrapper = svm.SVR, MultiOutputRegressor

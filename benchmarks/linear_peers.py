"""LIBLINEAR's multi-core build and Snap ML, behind the face of LinearSVC."""

import os
from typing import Any

import numpy as np

THREADS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


class _Peer:
    def __init__(self, C: float = 1.0, penalty: str = "l2", loss: str = "squared_hinge") -> None:
        self.C, self.penalty, self.loss = C, penalty, loss

    def predict(self, X: Any) -> Any:
        values = X @ self.coef_.T + self.intercept_
        return self.classes_[
            values.argmax(axis=1) if values.shape[1] > 1 else 1 * (values[:, 0] > 0)
        ]


class Liblinear(_Peer):
    def __init__(self, newton: bool, **parameters: Any) -> None:
        super().__init__(**parameters)
        if newton and (self.penalty, self.loss) != ("l2", "squared_hinge"):
            raise NotImplementedError("has no Newton solver for this objective")
        self.solver = 5 if self.penalty == "l1" else 3 if self.loss == "hinge" else 1 + newton

    def fit(self, X: Any, y: Any) -> "Liblinear":
        from liblinear.liblinearutil import train

        model = train(y, X, f"-q -B 1 -s {self.solver} -c {self.C} -m {THREADS}")
        labels = np.array(model.get_labels())
        shape = X.shape[1] + 1, len(labels) if len(labels) > 2 else 1
        weights, order = np.ctypeslib.as_array(model.w, shape).T, labels.argsort()
        weights = weights[order] if len(labels) > 2 else weights * (1 if order[0] else -1)
        self.classes_, self.coef_, self.intercept_ = labels[order], weights[:, :-1], weights[:, -1]
        return self


class Snap(_Peer):
    def fit(self, X: Any, y: Any) -> "Snap":
        from snapml import SupportVectorMachine

        if self.penalty != "l2":
            raise NotImplementedError("has no L1 penalty")
        settings = {"loss": self.loss, "fit_intercept": True, "n_jobs": THREADS}
        model = SupportVectorMachine(regularizer=1 / self.C, **settings).fit(X, y)
        self.classes_, self.coef_ = np.unique(y), np.atleast_2d(model.coef_)
        self.intercept_ = np.ravel(model.intercept_)
        return self

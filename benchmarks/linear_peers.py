"""LIBLINEAR's multi-core build, Snap ML and ReHLine, behind the face of LinearSVC."""

import os
from typing import Any

import numpy as np

THREADS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


class _Peer:
    def __init__(
        self,
        C: float = 1.0,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        multi_class: str = "ovr",
    ) -> None:
        self.C = C
        self.penalty = penalty
        self.loss = loss if multi_class == "ovr" else multi_class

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
        solvers = {"squared_hinge": 2 if newton else 1, "hinge": 3, "crammer_singer": 4}
        self.solver = 5 if self.penalty == "l1" else solvers[self.loss]

    def fit(self, X: Any, y: Any) -> "Liblinear":
        from liblinear.liblinearutil import train

        threads = "" if self.loss == "crammer_singer" else f"-m {THREADS}"  # which it cannot use
        model = train(y, X, f"-q -B 1 -s {self.solver} -c {self.C} {threads}")
        labels = np.array(model.get_labels())
        shape = X.shape[1] + 1, len(labels) if len(labels) > 2 or self.solver == 4 else 1
        weights, order = np.ctypeslib.as_array(model.w, shape).T, labels.argsort()
        weights = weights[order] if len(labels) > 2 else weights * (1 if order[0] else -1)
        self.classes_, self.coef_, self.intercept_ = labels[order], weights[:, :-1], weights[:, -1]
        return self


class Snap(_Peer):
    def fit(self, X: Any, y: Any) -> "Snap":
        from snapml import SupportVectorMachine

        if self.penalty != "l2" or self.loss == "crammer_singer":
            raise NotImplementedError("does not have this objective")
        settings = {"loss": self.loss, "fit_intercept": True, "n_jobs": THREADS}
        model = SupportVectorMachine(regularizer=1 / self.C, **settings).fit(X, y)
        self.classes_, self.coef_ = np.unique(y), np.atleast_2d(model.coef_)
        self.intercept_ = np.ravel(model.intercept_)
        return self


class Rehline(_Peer):
    """For the hinge loss alone."""

    def fit(self, X: Any, y: Any) -> "Rehline":
        from rehline import plq_Ridge_Classifier

        if not isinstance(X, np.ndarray):
            raise NotImplementedError("takes no sparse rows")
        model = plq_Ridge_Classifier({"name": "svm"}, C=self.C, n_jobs=-1).fit(X, y)
        self.classes_ = model.classes_
        self.coef_ = np.atleast_2d(model.coef_)
        self.intercept_ = np.ravel(model.intercept_)
        return self

"""SearchCV takes what GridSearchCV takes, and does what it does."""

import tracemalloc
from collections import Counter
from importlib import import_module
from importlib.util import find_spec
from inspect import signature

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from problems import data_for
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from user_classes import ByWidth

from softhull import SVC, SearchCV

GRID = {"C": [0.1, 1, 10]}
FORMS = {
    "list": np.ndarray.tolist,
    "tuples": lambda X: tuple(map(tuple, X)),
    "list of arrays": list,
    "objects": lambda X: X.astype(object),
    "pandas": lambda X: pd.DataFrame(X, index=np.arange(len(X))[::-1]).add_prefix("x"),
    "polars": pl.DataFrame,
    "coo": sp.coo_matrix,
}


def assert_same(estimator, grid, X, y, fit=None, **more):
    ours, theirs = (
        kind(estimator, grid, cv=3, **more).fit(X, y, **fit or {})
        for kind in (SearchCV, GridSearchCV)
    )
    for key in (key for key in theirs.cv_results_ if key.startswith("split")):
        assert_allclose(ours.cv_results_[key], theirs.cv_results_[key])
    return ours


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("width", "gamma"), [(4, "scale"), (120, "scale"), (120, 0.01)])
def test_every_form_of_rows(form, width, gamma):
    X, y = data_for(SVC(), 60, width, classes=3)
    assert_same(SVC(gamma=gamma), GRID, FORMS[form](X), y.tolist(), {"sample_weight": [1, 2] * 30})
    if width == 4:
        free = (SearchCV(SVC(), cv=3).fit(rows, y).best_params_ for rows in (X, FORMS[form](X)))
        assert next(free) == next(free)


def test_a_subclass_is_scored_by_its_own_fit():
    class Shifted(SVC):
        def fit(self, X, y, shift):
            return super().fit(X + shift[:, None], y)

    X, y = data_for(SVC(), classes=3)
    assert assert_same(ByWidth(), {"width": [0.05, 2.0]}, X, y).best_params_ == {"width": 2.0}
    assert_same(Shifted(), GRID, X, y, {"shift": 3.0 * y})
    assert SearchCV(ByWidth()).fit(X, y).best_params_ == {}


def test_a_grid_may_swap_the_last_step():
    grid = [{"last__C": [1, 9]}, {"last": [RidgeClassifier()], "last__alpha": [0.01, 1]}]
    assert_same(Pipeline([("last", SVC())]), grid, *data_for(SVC()))


# Callbacks came with scikit-learn 1.9, and have a base class from 1.10 on.
callback = import_module("sklearn.callback") if find_spec("sklearn.callback") else None


class Tally(getattr(callback, "FitCallback", object)):
    def __init__(self):
        self.calls = Counter()

    def setup(self, estimator, context):
        self.calls["setup"] += 1

    def teardown(self, estimator, context):
        self.calls["teardown"] += 1

    def on_fit_task_begin(self, estimator, context, *, X=None):
        self.calls["begin", context.task_name, None if X is None else len(X)] += 1

    def on_fit_task_end(self, estimator, context):
        self.calls["end", context.task_name] += 1


@pytest.mark.skipif(not callback, reason="needs scikit-learn 1.9")
@pytest.mark.parametrize("fit", [{}, {"sample_weight": np.arange(120) % 3}])
def test_callbacks_are_called_as_by_grid_search(fit):
    scoring = next(iter(signature(callback.ScoringMonitor).parameters))
    monitor = callback.ScoringMonitor(**{scoring: "accuracy"})
    X, y = data_for(SVC())
    ours, theirs, free = Tally(), Tally(), Tally()
    SearchCV(SVC(), GRID).set_callbacks(ours, monitor).fit(X, y, **fit)
    GridSearchCV(SVC(), GRID).set_callbacks(theirs).fit(X, y, **fit)
    assert ours.calls == theirs.calls and ours.calls["end", "candidate-split-evaluation"] == 15
    SearchCV(SVC()).set_callbacks(free).fit(X, y)
    assert free.calls.keys() == ours.calls.keys()


@pytest.mark.parametrize("grid", [GRID, None])
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_precomputed_matrix_is_copied_only_for_the_fits_that_run(grid, n_jobs):
    X, y = data_for(SVC(), 2400)
    X[:, 0] += 5 * (y == 0)
    K, svm = X @ X.T, SVC(kernel="precomputed", cache_size=1)
    tracemalloc.start()
    try:
        SearchCV(svm, grid, cv=10, n_jobs=n_jobs, return_train_score=True, refit=False).fit(K, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1.25 * n_jobs * K.nbytes

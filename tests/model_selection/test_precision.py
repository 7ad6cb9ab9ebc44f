"""A search fits roughly what cannot win, and its refit reads the folds' kernel values."""

from collections import defaultdict

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import data_for, decisions
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from softhull import SVC, SVR, SearchCV, _core
from softhull.engine.training.trainer import Trainer

GRID = {"C": [0.03, 1, 30], "gamma": [0.2, 3]}


@pytest.fixture
def tolerances(monkeypatch):
    """Those to which each pair of C and gamma is fitted on the folds."""
    seen, real = defaultdict(set), Trainer.held_out

    def spy(trainer, formulations, *arguments, **options):
        for formulation in formulations:
            seen[formulation.C, trainer.space.kernel.gamma].add(trainer.settings.tol)
        return real(trainer, formulations, *arguments, **options)

    monkeypatch.setattr(Trainer, "held_out", spy)
    return seen


@pytest.mark.parametrize("model", [SVC(), SVR()], ids=["SVC", "SVR"])
def test_only_contenders_are_fitted_to_the_end(tolerances, model):
    X, y = data_for(model, 1800, 3)
    ours = SearchCV(model, GRID, cv=3).fit(X, y)
    theirs = GridSearchCV(model, GRID, cv=3).fit(X, y)
    assert ours.best_params_ == theirs.best_params_
    assert ours.best_score_ == pytest.approx(theirs.best_score_, abs=1e-5)
    assert_allclose(*(s.cv_results_["mean_test_score"] for s in (ours, theirs)), atol=1e-3)
    assert min(tolerances[ours.best_params_["C"], ours.best_params_["gamma"]]) == model.tol
    assert sum(min(used) > model.tol for used in tolerances.values()) >= 2
    on_three = SearchCV(model, GRID, cv=3, n_jobs=3).fit(X, y)
    assert_array_equal(*(s.cv_results_["mean_test_score"] for s in (ours, on_three)))


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (SVC(tol=1e-4), {}),
        (SVC(), {"scoring": "f1"}),
        (SVC(), {"refit": lambda results: 0}),
        (SVC(), {"return_train_score": True}),
    ],
)
def test_every_fit_is_exact_where_the_drift_is_not_known(tolerances, model, options):
    SearchCV(model, {"C": [0.03, 0.3], "gamma": [0.2, 1]}, cv=3, **options).fit(
        *data_for(model, 1800, 3)
    )
    assert set().union(*tolerances.values()) == {model.tol}


@pytest.mark.parametrize("uneven", ["weights", "targets"])
def test_every_fit_is_exact_where_a_few_rows_decide_the_score(tolerances, uneven):
    X, y = data_for(SVR(), 1800, 3)
    heavy = np.where(np.arange(1800) == 7, 500.0, 1.0)
    given = {"y": y, "sample_weight": heavy} if uneven == "weights" else {"y": y + heavy}
    SearchCV(SVR(), {"C": [0.03, 0.3], "gamma": [0.2, 1]}, cv=3).fit(X, **given)
    assert set().union(*tolerances.values()) == {SVR().tol}


@pytest.mark.parametrize("model", [SVC(kernel="linear"), SVC(gamma=0.003), SVR(gamma=0.003)])
def test_the_refit_computes_no_gram_matrix_again(monkeypatch, model):
    X, y = data_for(model, 60, 300)
    blocks, real = [], _core.block
    monkeypatch.setattr(_core, "block", lambda *a: blocks.append(None) or real(*a))
    search = SearchCV(model, {"C": [0.1, 1, 10]}).fit(X + 3, y)
    assert len(blocks) == 1
    alone = clone(model).set_params(**search.best_params_).fit(X + 3, y)
    assert_allclose(decisions(search.best_estimator_, X), decisions(alone, X), atol=1e-8)


@pytest.mark.parametrize("weight", [np.ones(60), np.arange(60) % 3.0])
def test_the_refit_reads_no_other_kernels_values(weight):
    X, y = data_for(SVC(), 60, 300)
    grid = {"C": [0.1, 1, 10], "gamma": [0.003, 1.0]}
    search = SearchCV(SVC(), grid).fit(X, y, sample_weight=weight)
    assert search.best_params_["gamma"] == 0.003  # whose matrix was not the last
    alone = SVC(**search.best_params_).fit(X, y, weight)
    assert_array_equal(search.decision_function(X), alone.decision_function(X))

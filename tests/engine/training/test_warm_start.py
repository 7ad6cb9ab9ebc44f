"""A warm start reaches the optimum of a cold fit, with less work."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from problems import ESTIMATORS, data_for, decisions
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from softhull import SVC, SVDD, SVR, BudgetSVC, NuSVC, NuSVR, OneClassSVM, certify


def assert_as_cold(model, X, y, weight=None):
    cold = clone(model).set_params(warm_start=False).fit(X, y, weight)
    assert model.certificate_.converged and certify(model, X, y, weight).converged
    duals = [[part.dual for part in fit.certificate_.parts] for fit in (model, cold)]
    np.testing.assert_allclose(*duals, rtol=1e-5)
    np.testing.assert_allclose(decisions(model, X), decisions(cold, X), atol=2e-3)
    return cold


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize(
    ("model", "change"),
    [
        (SVC(), {"C": 10}),
        (SVC(), {"C": 0.01}),
        (SVC(), {"class_weight": {0: 3}}),
        (SVC(offset="bayes", probability=True), {"gamma": 1.0}),
        (NuSVC(), {"nu": 0.8}),
        (NuSVC(nu=0.8), {"nu": 0.5}),
        (BudgetSVC(budget=145), {"budget": 160}),
        (SVR(), {"C": 5, "epsilon": 0.3}),
        (NuSVR(), {"nu": 0.2, "C": 3}),
        (OneClassSVM(), {"nu": 0.2}),
        (SVDD(), {"nu": 0.7}),
    ],
    ids=str,
)
def test_after_a_change_of_parameters(model, change, kernel):
    X, y = data_for(model, 400)
    model = clone(model).set_params(kernel=kernel, warm_start=True, tol=1e-6).fit(X, y)
    assert_as_cold(model.set_params(**change).fit(X, y), X, y)


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_after_appending_rows_and_changing_weights(kind, form):
    model = kind(warm_start=True, gamma=0.3, tol=1e-6)
    X, y = data_for(model, 900, classes=3)
    model.fit(form(X[:880]), None if y is None else y[:880])
    assert_as_cold(model.fit(form(X), y), X, y)
    weight = np.random.default_rng(0).integers(0, 3, len(X))
    assert_as_cold(model.fit(form(X), y, weight), X, y, weight)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_a_tighter_tol_goes_on_from_a_pickle(kind):
    model = kind(warm_start=True)
    X, y = data_for(model, 3000)
    model = pickle.loads(pickle.dumps(model.fit(X, y)))
    cold_steps = np.sum(model.n_iter_)
    assert np.sum(model.fit(X, y).n_iter_) < cold_steps / 2
    assert_as_cold(model.set_params(tol=1e-6).fit(X, y), X, y)


@pytest.mark.usefixtures("fine_clock")
def test_fits_that_run_out_of_time_add_up():
    model = SVC(C=10, warm_start=True, max_time=1e-9, tol=1e-6)
    X, y = data_for(model, 4000)
    duals = []
    for _ in range(5):
        with pytest.warns(ConvergenceWarning, match="max_time"):
            duals.append(model.fit(X, y).certificate_.dual)
    # One fit may well return the model that it began with, if its round has led to a worse one.
    assert (np.diff(duals) > -1e-5 * duals[-1]).all()
    assert duals[2] > 1.05 * duals[0] and duals[4] > 1.05 * duals[2]
    assert_as_cold(model.set_params(max_time=None).fit(X, y), X, y)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_on_unrelated_data(kind):
    model = kind(warm_start=True, tol=1e-6)
    model.fit(*data_for(model, 300, width=6, classes=4))
    X, y = data_for(model, 80, width=2, classes=3, seed=1)
    assert_as_cold(model.fit(X, y), X, y)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_a_few_appended_rows_take_few_steps(kind):
    model = kind(warm_start=True, gamma=0.1)
    X, y = data_for(model, 5000)
    model.fit(X[:-5], None if y is None else y[:-5])
    assert np.sum(model.fit(X, y).n_iter_) < 0.7 * np.sum(clone(model).fit(X, y).n_iter_)

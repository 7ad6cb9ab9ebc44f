"""Each model's optimum, against Clarabel, the KKT conditions and worked values."""

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose
from problems import ESTIMATORS, data_for, decisions
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from softhull import SVC, SVDD, SVR, NuSVC, OneClassSVM, certify
from softhull.engine.solvers.dual import subsample

KERNELS = [{"kernel": "linear"}, {"kernel": "poly", "coef0": 1.0}, {"kernel": "rbf"}]


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda params: params["kernel"])
@pytest.mark.parametrize("kind", ESTIMATORS)
def test_the_optimum_and_certificate_agree_with_clarabel(isa, kind, kernel):
    model = kind(**kernel)
    X, y = data_for(model, 90)
    weight = np.random.default_rng(1).uniform(0.5, 2, 90)
    certificate = model.fit(X, y, weight).certificate_
    K = reference.gram(model, X)
    dual = reference.dual(model, K, y, weight)
    optimum, ours = dual.value(dual.solve()), reference.dual_point(model, weight)
    assert certificate.converged and certificate.reason == "optimal"
    assert dual.is_feasible(ours, 1e-12)
    values = [
        dual.value(ours),
        reference.primal(model, K, X, y, weight),
        certificate.primal,
        certificate.dual,
    ]
    assert_allclose(values, optimum, rtol=1e-7)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_an_early_stop_warns_and_its_certificate_brackets_the_optimum(kind):
    model = kind(max_iter=8)
    X, y = data_for(model, 90)
    with pytest.warns(ConvergenceWarning, match=r"raise max_iter.*duality gap is \d"):
        certificate = model.fit(X, y).certificate_
    K, weight = reference.gram(model, X), np.ones(90)
    dual = reference.dual(model, K, y, weight)
    assert (certificate.converged, certificate.reason, model.fit_status_) == (False, "max_iter", 1)
    assert certificate.dual < dual.value(dual.solve()) < certificate.primal
    assert_allclose(certificate.dual, dual.value(reference.dual_point(model, weight)), 1e-9)
    if kind.__name__ != "NuSVR":  # whose tube the reference picks anew
        assert_allclose(certificate.primal, reference.primal(model, K, X, y, weight), 1e-9)
    size = max(abs(certificate.primal), abs(certificate.dual))
    assert_allclose(certificate.gap, (certificate.primal - certificate.dual) / size)


@pytest.mark.parametrize("shrinking", [True, False])
@pytest.mark.parametrize("tol", [1e-3, 1e-8])
def test_kkt_conditions_hold_on_every_row_of_a_large_fit(isa, shrinking, tol):
    model = SVC(C=3.0, tol=tol, shrinking=shrinking)
    X, y = data_for(model, 5000, 6)
    margin = model.fit(X, y).decision_function(X) * (2 * y - 1)
    alpha = np.abs(reference.coefficients(model, len(X)))
    worst = max((1 - margin[alpha < 3]).max(), (margin[alpha > 0] - 1).max())
    assert 0 < worst <= model.certificate_.violation * (1 + 1e-4) <= tol
    assert abs(model.dual_coef_.sum()) < 1e-9 and alpha.max() == 3


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda params: params["kernel"])
@pytest.mark.parametrize("kind", ESTIMATORS)
def test_a_large_fit_has_the_certificate_of_a_float64_recomputation(isa, kind, kernel):
    model = kind(**kernel)
    X, y = data_for(model, 3000)
    own, again = model.fit(X, y).certificate_, certify(model, X, y)
    assert own.converged and again.converged and own.gap <= 1e-3
    assert_allclose([own.primal, own.dual], [again.primal, again.dual], rtol=1e-5)
    assert_allclose(own.violation, again.violation, rtol=0.01, atol=1e-5)
    assert_allclose(own.gap, again.gap, rtol=0.01, atol=1e-8)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_a_start_from_a_subsample_reaches_the_same_optimum(kind, monkeypatch):
    X, y = data_for(kind(), 13_000, 3)
    order = np.argsort(X[:, 0])
    X, y, weight = X[order], y if y is None else y[order], 1 + np.arange(13_000) % 3
    sketched = kind(tol=1e-6).fit(X, y, weight)
    monkeypatch.setattr(subsample, "_FROM", 10**9)
    cold = kind(tol=1e-6).fit(X, y, weight)
    assert certify(sketched, X, y, weight).converged and np.any(sketched.n_iter_ != cold.n_iter_)
    assert_allclose(decisions(sketched, X[::20]), decisions(cold, X[::20]), atol=5e-5)


@pytest.mark.parametrize(
    ("model", "classes"),
    [(SVC(C=30), 2), (SVC(C=30), 6), (SVC(kernel="poly"), 3), (OneClassSVM(), 2)],
    ids=repr,
)
def test_labels_are_those_of_float64_even_on_the_boundary(isa, model, classes):
    X, y = data_for(model, 3000, 10, classes)

    def exact(rows):  # small batches are computed in float64
        return np.concatenate([model.predict(part) for part in np.split(rows, 20)])

    model.fit(X, y)
    near, far = X[:1000].copy(), X[1000:2000].copy()
    own = exact(near)
    for _ in range(30):  # to where float32 cannot tell the sides apart
        middle = (near + far) / 2
        same = exact(middle) == own
        near[same], far[~same] = middle[same], middle[~same]
    assert np.mean(exact(near) != exact(far)) > 0.3
    for rows in (near, far):
        assert (model.predict(rows) == exact(rows)).all()


def test_a_probe_of_the_rounding_leaves_the_certificate_true_despite_outliers():
    X, y = data_for(SVC(), 2500, 1200)
    X[:5] *= 30
    model = SVC(C=5.0).fit(X, y)
    assert_allclose(model.certificate_.violation, certify(model, X, y).violation, atol=2e-5)


@pytest.mark.parametrize("cache_size", [1e-3, 45, 200])
def test_the_cache_changes_nothing_but_the_time(cache_size):
    X, y = data_for(SVR(), 2500, 300)
    model = SVR(C=10.0, cache_size=cache_size).fit(X, y)
    assert_allclose(model.predict(X), SVR(C=10.0, tol=1e-7).fit(X, y).predict(X), atol=2e-3)


@pytest.mark.parametrize(
    ("nu", "weight", "slope", "intercept"),
    [
        (0.2, None, 1, -1),
        (0.4, None, 1 / 2, -1 / 4),  # neither class has a free row
        (0.6, None, 1 / 3, 0),
        (0.8, None, 1 / 3, 0),  # the largest nu
        (0.5, [1, 2, 1, 1, 1], 2 / 3, -1),
    ],
)
def test_worked_values_of_nu_classification(nu, weight, slope, intercept):
    model = NuSVC(nu=nu, kernel="linear").fit(np.c_[[-3, 0, 2, 3, 8]], [0, 0, 1, 1, 1], weight)
    assert_allclose([model.coef_[0, 0], model.intercept_[0]], [slope, intercept], atol=1e-9)


@pytest.mark.parametrize("kernel", ["linear", lambda A, B: A @ B.T])
def test_the_smallest_ball_around_a_right_triangle_stands_on_its_hypotenuse(kernel):
    X = np.array([[0, 0], [6, 0], [0, 8], [1, 1], [2, 3]]) + 100.0
    model = SVDD(kernel=kernel, nu=0.1).fit(X)
    assert_allclose(model.radius_, 5)
    assert_allclose(model.dual_coef_ @ X[model.support_], [[103, 104]])
    assert_allclose(model.score_samples(np.array([[103, 110]])), [-36])
    assert_allclose(decisions(model, X), 25 - ((X - [103, 104]) ** 2).sum(axis=1), atol=1e-6)
    if kernel == "linear":
        assert_allclose(model.coef_, [[103, 104]])
        assert_allclose(model.intercept_, [25 - 103**2 - 104**2])


def test_with_a_constant_diagonal_the_ball_is_the_one_class_model():
    X, _ = data_for(SVDD())
    ball, plane = SVDD(nu=0.2).fit(X), OneClassSVM(nu=0.2).fit(X)
    assert_allclose(ball.dual_coef_ * 24, plane.dual_coef_, atol=1e-6)
    assert_allclose(ball.decision_function(X) * 12, plane.decision_function(X), atol=1e-6)


@pytest.mark.parametrize("kind", [SVC, SVR])
def test_momentum_cuts_the_steps_at_a_large_C(kind, monkeypatch):
    model = kind(C=1000, gamma=0.1)
    X, y = data_for(model, 1000, width=6)
    monkeypatch.setattr("softhull.engine.solvers.dual.solve.try_interior_point", None)
    fast = clone(model).fit(X, y)
    monkeypatch.setattr("softhull.engine.solvers.dual.smo._SLOW", 1e9)
    slow = clone(model).fit(X, y)
    assert certify(fast, X, y).converged and np.sum(fast.n_iter_) < 0.6 * np.sum(slow.n_iter_)
    assert slow.certificate_.dual < fast.certificate_.primal < 1.001 * slow.certificate_.primal

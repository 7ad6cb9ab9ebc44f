"""Each objective and each method against Clarabel, and the fits that other solvers leave undone."""

import numpy as np
import pytest
import scipy.sparse as sp
from linear_reference import OBJECTIVES, problems
from problems import DRAWS, data_for
from sklearn import svm
from sklearn.base import is_classifier
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine
from sklearn.exceptions import ConvergenceWarning

from softhull import LinearSVC, certify, l1_min_c
from softhull.engine.solvers.primal import l1_penalty, solve, systems
from softhull.engine.solvers.primal.descent import DualDescent
from softhull.engine.solvers.primal.interior import InteriorPoint
from softhull.engine.solvers.primal.newton import NewtonOnWeights


def check(model, X, y, s=1.0):
    """The certificate's primal is the model's own, and its dual a true bound on the optimum."""
    assert model.certificate_.converged
    for (primal, w), part in zip(problems(model, X, y, s), model.certificate_.parts, strict=True):
        value, optimum = primal.value(w), primal.value(primal.solve())
        assert part.primal == pytest.approx(value, rel=1e-8)
        optimum = min(optimum, value)  # On badly scaled data, Clarabel's weights may be the worse.
        assert part.dual <= optimum * (1 + 1e-9)
        assert value == pytest.approx(optimum, rel=max(model.tol, 1e-7))
        assert part.gap == pytest.approx((part.primal - part.dual) / part.primal, abs=1e-12)


@pytest.mark.parametrize("name", OBJECTIVES)
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("more", [{}, {"fit_intercept": False}, {"intercept_scaling": 7, "C": 20}])
def test_each_objective(name, classes, more):
    model = OBJECTIVES[name](tol=1e-8, **more)
    X, y = data_for(model, 80, classes=classes)
    if is_classifier(model):
        model.class_weight = {0: 3, 1: 0.5}
    s = np.random.default_rng(0).integers(4, size=80)
    check(model.fit(X + 1, y, s), X + 1, y, s)


METHODS = {
    "descent": lambda x, loss, l1, start: DualDescent(x, loss, start),
    "newton": lambda x, loss, l1, start: NewtonOnWeights(x, loss, start),
    "interior": lambda x, loss, l1, start: InteriorPoint(x, loss, l1),
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", [name for name in OBJECTIVES if name != "l1"])
@pytest.mark.parametrize(("form", "width"), [(np.array, 5), (sp.csr_array, 5), (np.array, 90)])
def test_each_method_alone(method, name, form, width, isa, monkeypatch):
    monkeypatch.setattr(solve, "_first_method", METHODS[method])
    for kind in (DualDescent, NewtonOnWeights):
        monkeypatch.setattr(kind, "successor", lambda self: None)
    model = OBJECTIVES[name](tol=1e-6)
    X, y = data_for(model, 50, width, classes=3)
    check(model.fit(form(X), y), X, y)


@pytest.mark.parametrize("name", OBJECTIVES)
@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_problems_too_large_for_a_factor(name, form, isa, monkeypatch):
    """They take conjugate gradients, or under the L1 penalty coordinate descent."""
    for module in (systems, l1_penalty):
        monkeypatch.setattr(module, "LARGEST", 0)
    model = OBJECTIVES[name](C=1 if name == "l1" else 100)
    X, y = data_for(model, 100, 30, classes=3)
    X *= np.random.default_rng(0).random(X.shape) < 0.4
    check(model.fit(form(X), y), X, y)


@pytest.mark.parametrize("name", OBJECTIVES)
@pytest.mark.parametrize("C", [1, 1000])
def test_unscaled_data_converges_with_the_defaults(name, C):
    model = OBJECTIVES[name](C=C)
    loaders = [load_breast_cancer, load_wine] if is_classifier(model) else [load_diabetes]
    for load in loaders:
        X, y = load(return_X_y=True, **({} if is_classifier(model) else {"scaled": False}))
        check(model.fit(X, y), X, y)
        assert model.n_iter_ < model.max_iter and certify(model, X, y).converged


@pytest.mark.parametrize("seed", range(DRAWS // 2))
def test_random_problems(seed):
    random = np.random.default_rng(seed)
    model = list(OBJECTIVES.values())[seed % 6](C=10 ** random.uniform(-3, 3))
    count, width = random.integers(8, 90), random.choice([1, 3, 12, 120])
    X, y = data_for(model, count, width, random.integers(2, 5), seed)
    X = (X + random.choice([0, 0, 20])) * 10 ** random.uniform(-2, 2, random.choice([1, width]))
    X *= random.random(X.shape) < random.choice([0.2, 1])
    X[1], s = X[0], 10 ** random.uniform(-1, 1, count)
    model.set_params(fit_intercept=random.random() < 0.8)
    check(model.fit(sp.csr_array(X) if seed % 5 == 0 else X, y, s), X, y, s)


def test_the_l1_penalty_gives_exact_zeros():
    X, y = data_for(LinearSVC(), 100, 60)
    model = LinearSVC(penalty="l1", C=0.05).fit(X, y)
    ((primal, w),) = problems(model, X, y)
    assert 0 < np.count_nonzero(w) < 30
    np.testing.assert_array_equal(w != 0, np.abs(primal.solve()) > 1e-7)
    least = l1_min_c(X, y)
    assert not model.set_params(C=0.999 * least).fit(X, y).coef_.any()
    assert model.set_params(C=1.01 * least).fit(X, y).coef_.any()


@pytest.mark.filterwarnings("ignore:Liblinear failed")  # 1.6's, at this tolerance
@pytest.mark.parametrize("name", OBJECTIVES)
def test_certify_judges_scikit_learns_models(name):
    ours = OBJECTIVES[name]()
    X, y = data_for(ours, 80, classes=3)
    theirs = ours.fit(X, y).to_sklearn().set_params(tol=1e-9, max_iter=10**6, random_state=0)
    assert type(theirs) is getattr(svm, type(ours).__name__)
    np.testing.assert_allclose(theirs.fit(X, y).coef_, ours.coef_, atol=1e-4)
    assert certify(theirs.set_params(tol=1e-4), X, y).converged
    theirs.coef_ = 1.5 * theirs.coef_
    found = certify(theirs, X, y)
    assert found.reason == "violated"
    for (primal, w), part in zip(problems(theirs, X, y), found.parts, strict=True):
        assert part.primal == pytest.approx(primal.value(w))
        assert part.dual == pytest.approx(primal.value(primal.solve()), rel=1e-5)


def test_certify_refuses_other_data():
    X, y = data_for(LinearSVC(), classes=3)
    model = LinearSVC().fit(X, y)
    with pytest.raises(ValueError, match="coef_ of shape"):
        certify(model, X[:, :2], y)
    with pytest.raises(ValueError, match="classes with weight"):
        certify(model, X, y + 1)
    assert certify(model.set_params(fit_intercept=False), X, y).reason == "infeasible"


@pytest.mark.parametrize("name", OBJECTIVES)
@pytest.mark.parametrize("limit", [{"max_iter": 1}, {"max_time": 1e-9}])
@pytest.mark.usefixtures("fine_clock")
def test_a_fit_that_is_cut_short_says_so_and_can_go_on(name, limit):
    model = OBJECTIVES[name](C=100, warm_start=True, **limit)
    X, y = data_for(model, 100, 40, classes=3)
    with pytest.warns(ConvergenceWarning, match=f"{next(iter(limit))}.*duality gap"):
        model.fit(X, y)
    assert model.certificate_.reason in limit
    for (primal, w), part in zip(problems(model, X, y), model.certificate_.parts, strict=True):
        assert part.dual <= primal.value(primal.solve()) * (1 + 1e-9)
        assert part.primal == pytest.approx(primal.value(w))
        assert part.primal <= primal.value(0 * w) * (1 + 1e-12)
    check(model.set_params(max_iter=1000, max_time=None).fit(X, y), X, y)

"""ReducedSet solves the SVM's own problem within its span, by both of its methods."""

import numpy as np
import pytest
from problems import counts_for, data_for
from reference import KERNELS
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel

import softhull
from softhull import SVC, SVR, NuSVC, NuSVR, ReducedSet
from softhull.engine.training.reduced import selection

MODELS = [SVC(C=3), SVC(C=1000), NuSVC(nu=0.6), SVR(C=3), SVR(epsilon=0), NuSVR(C=3, nu=0.4)]


@pytest.fixture(params=["held", "streamed"])
def method(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr("softhull.engine.training.reduced.solver._FEW", 0)


def nystroem(X, vectors, gamma):
    """The Gram matrix of the rows' projections on the span, by NumPy alone."""
    across = rbf_kernel(X, vectors, gamma=gamma)
    return across @ np.linalg.solve(rbf_kernel(vectors, gamma=gamma), across.T)


@pytest.mark.parametrize("svm", MODELS, ids=str)
def test_it_is_the_exact_svm_of_the_projected_rows(svm, method):
    X, y = data_for(svm, 500)
    weight, svm = np.arange(500) % 3, clone(svm).set_params(gamma=0.3, tol=1e-7)
    model = ReducedSet(svm, 15).fit(X, y, weight)
    gram = nystroem(X, model.vectors_, 0.3)
    exact = clone(svm).set_params(kernel="precomputed").fit(gram, y, weight)
    values = rbf_kernel(X, model.vectors_, gamma=0.3) @ model.dual_coef_[0] + model.intercept_[0]
    method = "decision_function" if is_classifier(svm) else "predict"
    np.testing.assert_allclose(getattr(model, method)(X), values, atol=1e-8)
    np.testing.assert_allclose(values, getattr(exact, method)(gram), atol=5e-3 * values.std())
    for found in model.certificate_, softhull.certify(model, X, y, weight):
        assert (found.converged, found.reason) == (True, "restricted")
        assert [found.primal, found.dual] == pytest.approx([exact.certificate_.dual] * 2, rel=1e-5)


@pytest.mark.parametrize("svm", MODELS, ids=str)
def test_certify_sees_a_spoilt_model(svm, method):
    X, y = data_for(svm, 400)
    model = ReducedSet(svm, 12).fit(X, y)
    assert softhull.certify(model, X, y).converged
    model.intercept_[0] += 0.3
    assert softhull.certify(model, X, y).reason == "violated"


@pytest.mark.parametrize("outputs", ["ovo", "ovr", "labels", "targets"])
def test_all_functions_share_the_vectors(outputs, method):
    X, y = data_for(SVC(), 600, classes=4)
    svm = SVC(gamma=0.3, tol=1e-6, decision_function_shape="ovo", class_weight="balanced")
    if outputs == "targets":
        svm, y = SVR(gamma=0.3, tol=1e-6), np.c_[y, X[:, 0] ** 2]
    elif outputs == "labels":
        y = np.c_[y == 0, y > 1, y > 9]
    else:
        svm.multi_class = outputs
    model = ReducedSet(svm, 20).fit(X, y)
    exact = (
        clone(svm).set_params(kernel="precomputed").fit(gram := nystroem(X, model.vectors_, 0.3), y)
    )
    method = "predict" if outputs == "targets" else "decision_function"
    np.testing.assert_allclose(getattr(model, method)(X), getattr(exact, method)(gram), atol=0.02)
    assert model.dual_coef_.shape == (len(exact.intercept_), 20)
    assert softhull.certify(model, X, y).converged


@pytest.mark.filterwarnings("ignore:The kernel is not")  # of the exact sigmoid model
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("kind", [SVC, SVR])
def test_every_kernel_comes_near_its_exact_model(kind, kernel, method):
    X, y = counts_for(kind(), 700, 8, density=0.7)
    svm = kind(kernel=kernel, gamma=0.05)
    model = ReducedSet(svm, 80).fit(X, y)
    assert model.certificate_.reason == "restricted" and model.vectors_.shape[0] <= 80
    assert model.score(X, y) > svm.fit(X, y).score(X, y) - 0.08


def test_enough_vectors_give_the_exact_model():
    X, y = data_for(SVC(), 150)
    model, exact = ReducedSet(svm := SVC(tol=1e-6)).fit(X, y), svm.fit(X, y)
    np.testing.assert_allclose(model.decision_function(X), exact.decision_function(X), atol=0.02)
    assert model.certificate_.reason == "restricted"


@pytest.mark.parametrize(("kernel", "share"), [("rbf", 0.8), ("poly", 0.98)])
def test_choosing_beats_chance_and_moving_beats_choosing(kernel, share, monkeypatch):
    X, y = data_for(SVR(), 1500, 6)

    def objective():
        return ReducedSet(SVR(kernel=kernel, coef0=1, C=10), 15).fit(X, y).certificate_.primal

    moved = objective()
    monkeypatch.setattr(selection, "moved", lambda normals, start, settings: start)
    chosen, random = objective(), np.random.default_rng(0)
    monkeypatch.setattr(selection, "candidates", lambda _, count: random.permutation(X)[:count])
    assert moved < share * chosen and 0.98 * chosen < 0.9 * min(objective() for _ in range(3))


def test_hulls_that_overlap_in_the_span(method):
    X, y = data_for(SVC(), 600)
    y[::5] = 1 - y[::5]
    with pytest.warns(ConvergenceWarning, match="soft hulls"):
        model = ReducedSet(NuSVC(nu=0.2, gamma=1), 10).fit(X, y)
    assert model.score(X, y) > max(y.mean(), 1 - y.mean()) + 0.05


@pytest.mark.parametrize("offset", ["margin", "bayes"])
def test_probabilities_and_offsets(offset, method):
    random = np.random.default_rng(0)
    y = random.random(2000) < 0.3
    X = random.normal(size=(2000, 2)) + 1.5 * y[:, None]
    model = ReducedSet(SVC(kernel="linear", probability=True, offset=offset), 5).fit(X, y)
    odds = 1.5 * X.sum(axis=1) - 2.25 + np.log(0.3 / 0.7)
    assert np.abs(model.predict_proba(X)[:, 1] - 1 / (1 + np.exp(-odds))).mean() < 0.02
    assert np.mean(model.predict(X) == (odds > 0)) > 0.98

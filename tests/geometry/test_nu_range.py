"""The usable range of nu, what NuSVC does outside it, and paths within it."""

import numpy as np
import pytest
import reference
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from problems import blobs, data_for
from scipy.optimize import linprog
from sklearn.exceptions import ConvergenceWarning

from softhull import SVC, NuSVC, certify
from softhull.geometry import describe, nu_path, nu_range

HOPELESS = np.c_[[0, 0, -2, -1, 1, 6]], [1, 1, 0, 0, 0, 0]


def least_nu_by_linear_programming(X, y, weight):
    signed = np.c_[X, np.ones(len(X))].T * (2 * y - 1)
    best = linprog(
        -np.ones(len(X)), A_eq=signed, b_eq=np.zeros(len(signed)), bounds=np.c_[0 * weight, weight]
    )
    return -best.fun / weight.sum()


def test_worked_ranges():
    apart = nu_range(np.c_[[-3, 0, 2, 3, 8]], [0, 0, 1, 1, 1], kernel="linear")
    assert (apart.low, apart.high, apart.resolution) == (0, 0.8, 0)
    touching = nu_range(np.c_[[0, 3, 4, -3, -1, 1]], [1, 1, 1, 0, 0, 0], kernel="linear")
    assert_allclose([touching.low, touching.high], [5 / 12, 1])
    assert 0.5 in touching and 0.4 not in touching and str(touching) == "0.4167 < nu <= 1 (exact)"


@pytest.mark.parametrize("kernel", ["linear", lambda A, B: A @ B.T])
def test_distinct_centroids_are_not_enough(kernel):
    found = nu_range(*HOPELESS, kernel=kernel)
    assert not found and found.low == found.high == pytest.approx(2 / 3)
    assert str(found).startswith("no usable nu")
    assert nu_range(*HOPELESS, kernel=kernel, class_weight="balanced")


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("count", [60, 2500])
def test_the_linear_limit_is_exact_whatever_the_units(count, container):
    X, y = data_for(SVC(), count, 12)
    random = np.random.default_rng(0)
    X[:, 2:] *= random.random((count, 10)) < 0.1
    weight = random.integers(4, size=count) * 1.0
    found = nu_range(
        container(X * np.logspace(-5, 6, 12)), y, kernel="linear", sample_weight=weight
    )
    assert_allclose(found.low, least_nu_by_linear_programming(X, y, weight), atol=1e-6)
    assert_allclose(found.high, 2 * np.bincount(y, weight).min() / weight.sum())


@pytest.mark.parametrize("count", [100, 1500])
def test_a_polynomial_bracket_holds_the_limit_of_its_feature_map(count):
    X, y = blobs(0, count // 2, count // 2, 1.5)
    exact = least_nu_by_linear_programming(np.c_[X, X**2, X.prod(axis=1)], y, np.ones(count))
    found = nu_range(X, y, kernel="poly", degree=2, coef0=1)
    assert exact <= found.low <= exact + 1e-3
    assert found.low - 2e-3 <= found.bracket[0] <= found.bracket[1] == found.low


@pytest.mark.parametrize("resolution", [0.03, 0.003])
def test_the_bracket_holds_the_nu_at_which_the_hulls_are_that_far_apart(resolution):
    X, y = blobs(1, 50, 50, 1.5)
    found = nu_range(X, y, gamma=0.5, resolution=resolution)
    distances = []
    for nu in (found.bracket[0] - 1e-4, found.bracket[1] + 1e-4):
        model = NuSVC(nu=nu, gamma=0.5).fit(X, y)
        dual = reference.dual(model, reference.gram(model, X), y, np.ones(100))
        distances.append(np.sqrt(-2 * dual.value(dual.solve())))
    assert distances[0] < resolution == found.resolution < distances[1]
    assert np.diff(found.bracket) < 0.01


def test_with_the_rbf_kernel_only_conflicting_copies_overlap():
    X, y = data_for(SVC(), 60, 8)
    assert nu_range(X, y).low == 0
    assert_allclose(nu_range(np.r_[X, X[:6]], np.r_[y, 1 - y[:6]]).low, 12 / 66, atol=1e-3)


def test_limited_effort_gives_a_coarser_resolution_and_a_range_that_still_works():
    X, y = blobs(0, 3000, 2000, 1.5)
    quick, longer = (nu_range(X, y, gamma=5, effort=effort) for effort in (1, 10))
    assert quick.resolution > longer.resolution > 1e-6 and quick.low > longer.low
    model = NuSVC(nu=quick.low + 1e-3, gamma=5).fit(X, y)
    assert describe(model, X, y).distance > quick.resolution


def test_many_classes_share_the_range_that_all_pairs_have():
    X, y = data_for(SVC(), 200, classes=3)
    X, y = (
        X[(y > 0) | (np.arange(200) > 80)],
        np.array(list("abc"))[y[(y > 0) | (np.arange(200) > 80)]],
    )
    found = nu_range(X, y, kernel="linear")
    for pair, own in found.pairs.items():
        alone = nu_range(X[np.isin(y, pair)], y[np.isin(y, pair)], kernel="linear")
        assert_allclose([own.low, own.high], [alone.low, alone.high], atol=1e-7)
    assert list(found.pairs) == [("a", "b"), ("a", "c"), ("b", "c")]
    assert found.low == max(p.low for p in found.pairs.values())
    assert found.high == min(p.high for p in found.pairs.values())


@pytest.mark.parametrize("count", [100, 1500])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_overlapping_hulls_give_a_warning_and_a_real_model(kernel, count):
    X, y = blobs(5, count, count, 1.5)
    X = X[:, :1] if kernel == "rbf" else X
    with pytest.warns(
        ConvergenceWarning,
        match=r"overlap at nu=0.2.*usable range of nu is about 0\.[345].* to 1\.",
    ) as caught:
        model = NuSVC(nu=0.2, kernel=kernel, coef0=1).fit(X, y)
    assert len(caught) == 1 and model.nu == 0.2 and 0.35 < model.nu_ < 0.55
    assert model.score(X, y) > 0.74 and certify(model, X, y).converged
    if kernel == "linear":
        assert 0 < model.nu_ - least_nu_by_linear_programming(X, y, np.ones(2 * count)) < 1e-3


def test_only_the_pairs_that_overlap_get_another_nu():
    X, y = blobs(5, 100, 100, 1.5)
    X, y = np.r_[X, X[:100] + 20], np.r_[y, [2] * 100]
    with pytest.warns(ConvergenceWarning, match="classes 0 and 1 overlap"):
        model = NuSVC(nu=0.2, kernel="linear", probability=True, random_state=0).fit(X, y)
    assert_allclose(model.nu_, [0.478632, 0.2, 0.2], atol=1e-3)
    assert np.mean(model.predict_proba(X).argmax(axis=1) == y) > 0.8


@pytest.mark.parametrize(
    ("data", "kernel"), [(HOPELESS, "linear"), ((np.ones((6, 2)), HOPELESS[1]), "rbf")]
)
def test_when_no_nu_works_the_fit_says_so(data, kernel):
    with pytest.warns(ConvergenceWarning, match="overlap for every nu"):
        model = NuSVC(kernel=kernel).fit(*data)
    assert model.certificate_.reason == "trivial" and not model.certificate_.converged
    assert_array_equal(model.predict(data[0]), 0)
    with pytest.raises(ValueError, match="no usable nu"):
        nu_path(*data, kernel=kernel)


@pytest.mark.parametrize(("count", "classes"), [(120, 2), (120, 3), (3000, 2)])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_path_has_the_models_of_separate_fits(kernel, count, classes):
    X, y = data_for(SVC(), count, classes=classes)
    weight, nus = 1 + np.arange(count) % 3, [0.5, 0.8, 0.45, 0.6]
    path = nu_path(X, y, nus, kernel=kernel, sample_weight=weight, decision_function_shape="ovo")
    assert_array_equal(path.nu, nus)
    for k, model in enumerate(path.models):
        cold = NuSVC(nu=nus[k], kernel=kernel, decision_function_shape="ovo").fit(X, y, weight)
        assert_allclose(model.decision_function(X), cold.decision_function(X), atol=5e-3)
        assert model.nu == nus[k] and certify(model, X, y, weight).converged
        described = describe(cold, X, y, weight)
        parts = list(described.values()) if classes > 2 else [described]
        assert_allclose(np.ravel(path.distance[k]), [part.distance for part in parts], 1e-3)
        assert_allclose(path.C[k], cold.C_, 5e-3)
        assert np.all(path.error_share[k] <= nus[k] + 1e-12) and np.all(
            path.support_share[k] >= nus[k] - 1e-12
        )
        assert np.all(path.support_share[k] - path.error_share[k] < 0.3)


def test_the_default_path_spans_the_range_in_few_steps():
    X, y = blobs(0, 2000, 1500, 2)
    path = nu_path(X, y)
    assert len(path.models) == 20 and path.nu[-1] == 6 / 7 and path.nu[0] < 0.45
    assert (np.diff(path.distance) > 0).all() and (np.diff(path.C) < 0).all()
    cold = sum(NuSVC(nu=nu).fit(X, y).n_iter_[0] for nu in path.nu)
    assert sum(model.n_iter_[0] for model in path.models) < cold / 2


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        (lambda X, y: nu_range(X, y, kernel="sigmoid"), "not positive semidefinite"),
        (lambda X, y: nu_range(X, y, resolution=0), "resolution"),
        (lambda X, y: nu_range(X, y, nu=0.3), "nu does not apply"),
        (lambda X, y: nu_range(X, y, gama=1), "gama"),
        (lambda X, y: nu_path(X, y, [0.5, 0.9]), r"exceeds 0\.5,"),
        (lambda X, y: nu_path(X, y, 0), "positive count"),
    ],
)
def test_misuse(action, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        action(*blobs(0, 30, 10, 2))

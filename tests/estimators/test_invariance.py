"""What the mathematics says does not matter, does not matter."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from problems import ESTIMATORS, blobs, data_for, decisions
from sklearn.base import clone

from softhull import SVC, SVDD, SVR, NuSVC, NuSVR, OneClassSVM

SIZES = [100, 1500]  # solved almost exactly, and solved to the tolerance through float32


@st.composite
def cases(draw):
    model = draw(st.sampled_from(ESTIMATORS))(
        kernel=draw(st.sampled_from(["linear", "poly", "rbf"])), tol=1e-8, coef0=1.0
    )
    seed, count = draw(st.integers(0, 10**6)), draw(st.sampled_from([45, 200, 700]))
    X, y = data_for(model, count, draw(st.integers(4, 9)), draw(st.integers(2, 3)), seed)
    return model, X, np.zeros(count) if y is None else y, np.random.default_rng(seed)


def assert_alike(first, second, share):
    assert_allclose(first, second, rtol=0, atol=share * np.ptp(second))


@given(cases())
def test_row_order(case):
    model, X, y, random = case
    order = random.permutation(len(X))
    assert_alike(
        decisions(clone(model).fit(X[order], y[order]), X), decisions(model.fit(X, y), X), 1e-5
    )


@given(cases())
def test_weights_are_repeats(case):
    model, X, y, random = case
    copies = random.integers(4, size=len(X))
    repeated = clone(model).fit(X.repeat(copies, axis=0), y.repeat(copies))
    model.fit(X, y, sample_weight=copies)
    assert_allclose(model.gamma_, repeated.gamma_)
    assert_alike(decisions(model, X), decisions(repeated, X), 1e-5)
    assert copies[model.support_].all()
    assert_array_equal(X[model.support_], model.support_vectors_)


@given(cases())
def test_dense_and_sparse_give_the_same_bits(case):
    model, X, y, random = case
    X = np.c_[X, random.normal(size=(len(X), 30)) * (random.random((len(X), 30)) < 0.05)]
    sparse = clone(model).fit(sp.csr_array(X), y)
    assert_array_equal(sparse.dual_coef_.toarray(), model.fit(X, y).dual_coef_)
    assert_alike(decisions(sparse, X), decisions(model, X), 1e-12)


def test_the_scale_of_large_sparse_data_is_its_weighted_variance():
    X = sp.random_array(
        (600, 500), density=0.02, format="csr", random_state=np.random.default_rng(0)
    )
    copies = np.arange(600) % 3
    expected = 1 / (500 * X.toarray().repeat(copies, axis=0).var())
    assert_allclose(SVDD().fit(X, sample_weight=copies).gamma_, expected)


@pytest.mark.parametrize("kind", [SVC, NuSVC])
def test_class_weights_multiply_sample_weights(kind):
    X, y = data_for(kind(), classes=3)
    weight, factors = 1 + np.arange(120) % 3, np.array([0.7, 1, 1.4])
    by_class = kind(gamma=0.2, class_weight={0: 0.7, 2: 1.4}).fit(X, y, weight)
    assert_alike(
        decisions(by_class, X), decisions(kind(gamma=0.2).fit(X, y, weight * factors[y]), X), 1e-7
    )
    balanced = kind(class_weight="balanced").fit(X, y, weight)
    assert_allclose(balanced.class_weight_ * np.bincount(y, weight), weight.sum() / 3)


def test_balancing_makes_a_large_nu_feasible():
    X, y = blobs(12, 54, 6, 2.5)
    model = NuSVC(nu=0.47, kernel="linear", class_weight="balanced").fit(X, y)
    assert_allclose(
        [*model.coef_[0], *model.intercept_], [1.000526, 0.216596, -1.269472], atol=1e-5
    )


@pytest.mark.parametrize("kind", [SVC, NuSVC])
def test_a_class_without_weight_is_left_out(kind):
    X, y = data_for(kind(), classes=3)
    expected = kind().fit(X[y != 1], y[y != 1])
    for model in (
        kind().fit(X, y, y != 1),
        kind(class_weight={1: 0}).fit(X, y),
        kind(class_weight="balanced").fit(X, y, y != 1),
    ):
        assert_array_equal(model.classes_, [0, 2])
        assert_alike(decisions(model, X), decisions(expected, X), 1e-9)
        assert_array_equal(X[model.support_], expected.support_vectors_)


def test_negative_weights_count_as_zero_with_a_warning():
    X, y = data_for(SVC())
    weight = np.where(np.arange(120) % 5, 1, -1)
    with pytest.warns(UserWarning, match="negative sample_weight"):
        model = SVC().fit(X, y, weight)
    assert_array_equal(model.dual_coef_, SVC().fit(X, y, weight > 0).dual_coef_)


@pytest.mark.parametrize("count", SIZES)
@pytest.mark.parametrize("shift", [2000, 1.7e9])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    ("kind", "kernel"),
    [
        (kind, kernel)
        for kind in ESTIMATORS
        for kernel in ("linear", "rbf")
        if (kind, kernel) != (OneClassSVM, "linear")
    ],
)
def test_a_column_of_years_or_timestamps(kind, kernel, container, shift, count):
    model = kind(kernel=kernel, gamma=0.2)
    X, y = data_for(model, count)
    moved = container(X + np.array([shift, 0, 0, 0]))
    assert_alike(decisions(clone(model).fit(moved, y), moved), decisions(model.fit(X, y), X), 2e-3)


@pytest.mark.parametrize("count", SIZES)
@pytest.mark.parametrize("scale", [1e-4, 1e6])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize("kind", ESTIMATORS)
def test_the_unit_of_the_features(kind, kernel, scale, count):
    X, y = data_for(kind(), count)
    scaled, unit = kind(kernel=kernel), 1.0
    if kernel == "linear" and hasattr(scaled, "C"):
        scaled.set_params(C=scale**-2)
    elif kernel == "linear" and kind is not NuSVC:
        unit = scale**2
    expected = decisions(kind(kernel=kernel).fit(X, y), X)
    assert_alike(decisions(scaled.fit(X * scale, y), X * scale) / unit, expected, 2e-3)


@pytest.mark.parametrize("count", SIZES)
@pytest.mark.parametrize("scale", [1e-40, 1e-6, 1e15])
@pytest.mark.parametrize("kind", [SVR, NuSVR])
def test_the_unit_and_offset_of_the_targets(kind, scale, count):
    X, y = data_for(kind(), count)
    scaled = kind(C=scale, **({"epsilon": 0.1 * scale} if kind is SVR else {})).fit(
        X, (y + 1e6) * scale
    )
    assert_alike(scaled.predict(X) / scale - 1e6, kind().fit(X, y).predict(X), 2e-3)


@pytest.mark.parametrize("count", SIZES)
@pytest.mark.parametrize("weight", [1e-12, 1e12])
@pytest.mark.parametrize("kind", ESTIMATORS)
def test_the_unit_of_the_weights(kind, weight, count):
    X, y = data_for(kind(), count)
    model = kind(**({"C": 1 / weight} if hasattr(kind(), "C") else {})).fit(
        X, y, np.full(count, weight)
    )
    unit = weight if kind is OneClassSVM else 1
    assert_alike(decisions(model, X) / unit, decisions(kind().fit(X, y), X), 2e-3)


@pytest.mark.parametrize("count", SIZES)
@pytest.mark.parametrize("kind", [OneClassSVM, SVDD])
def test_every_nu_below_one_row_gives_the_same_region(kind, count):
    X, _ = data_for(kind(), count)
    tiny, small = (kind(nu=nu).fit(X) for nu in (1e-12, 0.5 / count))
    assert_alike(*(m.decision_function(X) / m.dual_coef_.sum() for m in (tiny, small)), 2e-3)


@pytest.mark.parametrize("count", SIZES)
def test_a_tiny_gamma_gives_the_linear_model(count):
    X, y = data_for(SVC(), count)
    for rbf, linear in (
        (SVC(gamma=1e-8, C=0.5e8), SVC(kernel="linear")),
        (NuSVC(gamma=1e-8), NuSVC(kernel="linear")),
    ):
        assert_alike(
            rbf.fit(X, y).decision_function(X), linear.fit(X, y).decision_function(X), 2e-3
        )
    ball = SVDD(kernel="linear").fit(X).decision_function(X)
    assert_alike(SVDD(gamma=1e-8).fit(X).decision_function(X) / 2e-8, ball, 2e-3)


@pytest.mark.parametrize("count", SIZES)
def test_a_tiny_cost_still_finds_the_direction(count):
    """As C falls, the normal tends to that of the largest nu."""
    X, y = blobs(0, count * 3 // 4, count // 4, 2.5)
    normals = [
        m.fit(X, y).coef_ for m in (SVC(kernel="linear", C=1e-9), NuSVC(kernel="linear", nu=0.5))
    ]
    assert_allclose(*(w / np.linalg.norm(w) for w in normals), atol=2e-3)

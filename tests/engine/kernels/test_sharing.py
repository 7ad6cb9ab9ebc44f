"""Matrices that spare kernel values: by one triangle, and by leaving out negligible ones."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import kernel_values

import softhull
from softhull import _core, _threads
from softhull.engine.devices.base import CPU
from softhull.engine.kernels import kernel_of, nearness
from softhull.engine.kernels.triangle import TriangleMatrix
from softhull.engine.solvers.dual import regions


def matrix_of(name, X, gamma):
    return CPU.training_kernel(kernel_of(name, gamma, 3, 0), X, np.arange(X.shape[0])).matrix


def test_a_triangle_serves_any_block_and_product():
    random = np.random.default_rng(0)
    X = random.normal(size=(1500, 5))
    kept, K = np.sort(random.permutation(1500)[:1300]), kernel_values("rbf", X, X, 0.2)
    triangle = TriangleMatrix(matrix_of("rbf", X, 0.2), kept)
    for rows, columns in (kept, kept), (kept[5::3], random.permutation(kept)[:90]):
        coef = random.normal(size=len(columns))
        assert_allclose(triangle.block(rows, rows), K[np.ix_(rows, rows)], atol=1e-13)
        assert_allclose(
            triangle.product(rows, columns, coef), K[rows][:, columns] @ coef, atol=1e-11
        )


def islands(count, categories=12):
    """Two measurements and a category, in [0, 1]."""
    random = np.random.default_rng(0)
    points, category = random.random((count, 2)), random.integers(categories, size=count)
    y = np.sin(9 * points[:, 0] + category) + points[:, 1] + random.normal(0, 0.2, count)
    return np.hstack([points, np.eye(categories)[category]]), y


@pytest.fixture
def small_is_large(monkeypatch):
    monkeypatch.setattr(nearness, "_LEAST_ROWS", 1000)
    monkeypatch.setattr(nearness, "_LEAF_ROWS", 32)
    monkeypatch.setattr(nearness, "_LEAST_ENTRIES", 0)
    monkeypatch.setattr(regions, "_REGION", 600)


@pytest.mark.parametrize("name", ["rbf", "laplacian", "chi2"])
@pytest.mark.parametrize("categories", [0, 40])
def test_what_is_left_out_is_within_the_counted_error(isa, name, categories, small_is_large):
    """On a line, entries of every size occur."""
    line = (
        np.random.default_rng(0).random((1200, 1)) * {"rbf": 40, "laplacian": 40, "chi2": 900}[name]
    )
    X = 3 * islands(1200, categories)[0] if categories else line
    K, rows = kernel_values(name, X, X, 20.0), np.random.default_rng(1).permutation(1200)
    exact = matrix_of(name, sp.csr_array(X) if categories else X, 20.0)
    for matrix in exact, exact.as_float32():
        epsilon, leaf = np.finfo(matrix.dtype).eps, matrix._leaves.leaf
        far = ~matrix._near[np.ix_(leaf, leaf)]
        assert far.mean() > 0.5 and K[far].max() <= matrix.omitted * epsilon
        coef = np.where(np.arange(500) % 2, 3.0, -3.0)
        error = matrix.product(rows, rows[:500], coef) - K[rows][:, rows[:500]] @ coef
        bound = matrix.magnitude[rows] * matrix.rounding(rows[:500], coef) * epsilon
        assert (abs(error) < 8 * bound).all()
        plain = _core.rounding(matrix.magnitude, rows[:500], coef)
        assert matrix.subset(rows).rounding(np.arange(500), coef) == plain + 1500 * matrix.omitted


def test_nothing_is_sorted_where_little_can_be_skipped(small_is_large, monkeypatch):
    monkeypatch.setattr(nearness, "Leaves", None)
    assert matrix_of("rbf", islands(1200)[0], 1.0).omitted == 0


@pytest.mark.parametrize("kind", ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"])
def test_a_fit_by_regions_is_exact(kind, small_is_large, monkeypatch):
    X, y = islands(3000)
    y = y if kind.endswith("SVR") else y > 0.5
    solved, solve_region = [], regions._solve_region
    monkeypatch.setattr(regions, "_solve_region", lambda *a: solved.append(0) or solve_region(*a))
    model, other = (getattr(softhull, kind)(gamma=30.0, n_jobs=n).fit(X, y) for n in (1, 2))
    assert solved and model.certificate_.converged
    assert_array_equal(model.dual_coef_, other.dual_coef_)
    monkeypatch.setattr(nearness, "_LEAST_ROWS", np.inf)
    assert softhull.certify(model, X, y).converged
    assert model.certificate_.dual == pytest.approx(other.fit(X, y).certificate_.dual, rel=1e-4)


def test_the_core_refuses_leaves_that_do_not_fit():
    points, rows = _core.Points64(np.zeros(6), np.zeros(3), 2, None, None), np.arange(3)

    def product(near, row_leaves, column_leaves):
        entries, out = (("inner_product", "exp2", 1), points, rows, points, rows, 1), np.zeros(3)
        _core.near_product(*entries, near, row_leaves, column_leaves, np.ones(3), out)
        return out

    near = np.eye(3, dtype=bool)
    assert_array_equal(product(near, 0 * rows, rows), 1)
    for faulty in (near[:2], rows, rows), (near, rows + 1, rows), (near, rows, rows[:2]):
        with pytest.raises(ValueError), _threads.allow(1):
            product(*faulty)

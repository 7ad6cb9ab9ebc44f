"""Rows so wide that the core reads them in strips, and that a linear search shares their Gram."""

import numpy as np
import pytest
from sklearn.metrics import pairwise_kernels
from sklearn.model_selection import GridSearchCV

from softhull import SVC, SVR, SearchCV
from softhull.engine.devices.base import CPU
from softhull.engine.kernels import kernel_of
from softhull.model_selection import plain, shared, together


@pytest.mark.parametrize("name", ["linear", "rbf", "laplacian"])
def test_blocks_and_products_over_several_strips_and_groups(name):
    random = np.random.default_rng(0)
    X, rows, coef = random.normal(size=(211, 2100)), np.arange(211), random.normal(size=211)
    K = pairwise_kernels(X, metric=name, filter_params=True, gamma=3e-4)
    matrix = CPU.training_kernel(kernel_of(name, 3e-4, 3, 0), X, rows, movable=False).matrix
    for own, share in ((matrix, 1e-12), (matrix.as_float32(), 1e-5)):
        error = share * np.abs(K).max()
        np.testing.assert_allclose(own.block(rows, rows), K, 0, error)
        np.testing.assert_allclose(own.block(rows[:50], rows[3:]), K[3:, :50], 0, error)
        np.testing.assert_allclose(own.product(rows, rows, coef), K @ coef, 0, 20 * error)


@pytest.mark.parametrize("kind", [SVC, SVR])
@pytest.mark.parametrize("in_batches", [True, False])
def test_a_linear_search_computes_one_gram_matrix_for_all_folds(kind, in_batches, monkeypatch):
    random, y = np.random.default_rng(0), np.arange(60) % 2
    X, grid = random.normal(size=(60, 300)) + 50 + 0.2 * y[:, None], {"C": [1e-3, 1e-2, 1]}
    made, matrix = [], shared._stored
    monkeypatch.setattr(shared, "_stored", lambda *given: made.append(1) or matrix(*given))
    stack = together.GramStack
    monkeypatch.setattr(
        together,
        "GramStack",
        lambda kernels, **more: made.extend(kernels) or stack(kernels, **more),
    )
    if not in_batches:
        monkeypatch.setattr(plain.Plain, "of", lambda *given: None)
    ours, theirs = (
        search(kind(kernel="linear"), grid).fit(X, y).cv_results_["mean_test_score"]
        for search in (SearchCV, GridSearchCV)
    )
    assert len(made) == 1
    np.testing.assert_allclose(ours, theirs, atol=1e-6)

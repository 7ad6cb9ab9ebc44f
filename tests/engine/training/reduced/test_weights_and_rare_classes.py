"""ReducedSet chooses its vectors where the weight is, and for every class."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import data_for
from sklearn.feature_selection import SelectFromModel

from softhull import SVC, ReducedSet


def test_rows_of_tiny_weight_attract_no_vectors():
    random = np.random.default_rng(0)
    X = random.normal(size=(12_000, 3))
    y = X[:, 0] * X[:, 1] > 0
    X[600:] += 30 * random.normal(size=(11_400, 3))
    weight = np.where(np.arange(12_000) < 600, 1, 1e-6)
    model = ReducedSet(SVC(gamma=0.5, C=10), 30).fit(X, y, weight)
    assert model.score(X[:600], y[:600]) > 0.9


@pytest.mark.parametrize("multi_class", ["ovo", "ovr"])
def test_remote_rare_classes_are_found(multi_class):
    X, y = data_for(SVC(), 30_000)
    y[:60] = np.arange(60) // 20 + 2
    X[:60] = X[:60] / 3 + 12 * np.eye(4)[y[:60] - 2]
    model = ReducedSet(SVC(gamma=0.3, multi_class=multi_class), 60).fit(X, y)
    assert model.score(X[:60], y[:60]) > 0.9


@pytest.mark.parametrize("heavy", [slice(5), slice(-5, None)])
def test_it_converges_with_a_few_heavy_rows(heavy):
    X, y = data_for(SVC(), 20_000)
    weight = np.ones(20_000)
    weight[heavy] = 1e5
    assert ReducedSet(SVC(), 40).fit(X, y, weight).certificate_.converged


def test_it_converges_with_a_balanced_rare_class():
    X, _ = data_for(SVC(), 30_000)
    y = np.arange(30_000) % 2500 == 0
    assert ReducedSet(SVC(class_weight="balanced"), 60).fit(X, y).certificate_.converged


def test_coef_means_weights_on_the_features():
    X, y = data_for(SVC(), 600, 8)
    linear = ReducedSet(SVC(kernel="linear"), 8).fit(X, y)
    assert_allclose(X @ linear.coef_[0] + linear.intercept_, linear.decision_function(X), atol=1e-8)
    chosen = SelectFromModel(linear, max_features=2, threshold=0).fit(X, y)
    assert chosen.get_support(indices=True).tolist() == [0, 1]
    assert not hasattr(ReducedSet(SVC(), 8).fit(X, y), "coef_")

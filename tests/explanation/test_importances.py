"""Importances from gradients, and the summary that stands for the training rows."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from problems import decisions
from reference import KERNELS
from sklearn.feature_selection import RFE, SelectFromModel

from softhull import SVC, SVDD, SVR, ReducedSet
from softhull.explanation import background


@pytest.mark.filterwarnings("ignore:The kernel is not")  # the sigmoid
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("kind", [SVR, SVDD])
@pytest.mark.parametrize("kernel", KERNELS)
def test_they_follow_the_slopes_of_the_decision_function(kernel, kind, form):
    X = np.random.default_rng(0).uniform(0.1, 2, (40, 5)) * [1, 2, 1, 0.5, 0]
    model = kind(kernel=kernel, gamma=0.3, coef0=0.5).fit(form(X), X[:, 0] * X[:, 1])
    Z = X[model.support_]
    steps = 1e-6 * np.eye(5)[:4]
    slopes = np.array([decisions(model, Z + step) - decisions(model, Z - step) for step in steps])
    expected = np.append(np.sqrt((slopes**2).mean(axis=1)) * Z.std(axis=0)[:4], 0)
    assert_allclose(model.feature_importances_, expected / expected.sum(), atol=1e-5)


@pytest.mark.parametrize("classes", [2, 4])
def test_they_let_scikit_learn_select_features_under_the_rbf_kernel(classes):
    X = np.random.default_rng(0).normal(size=(400, 8))
    y = (X[:, 2] * X[:, 5] > 0) + (classes - 2) * (X[:, 2] > 0)
    for selector in RFE(SVC(), n_features_to_select=2), SelectFromModel(SVC()):
        assert selector.fit(X, y).get_support(indices=True).tolist() == [2, 5]
    assert set(ReducedSet(SVC(), 30).fit(X, y).feature_importances_.argsort()[-2:]) == {2, 5}


def test_a_model_that_can_have_none():
    assert not hasattr(SVC(), "feature_importances_")
    assert not hasattr(
        SVC(kernel="precomputed").fit(np.eye(4), [0, 1, 0, 1]), "feature_importances_"
    )
    assert not SVR().fit(np.eye(4), np.ones(4)).feature_importances_.any()


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("rows", "groups"), [(10, 1), (45, 4), (640, 16)])
def test_each_row_of_the_summary_is_the_mean_of_ten_or_more(rows, groups, form):
    """In the identity's columns, a mean shows how many rows it has."""
    far = np.arange(rows)[:, None] % 2 * 100.0
    summary = background.summary(form(np.hstack([np.eye(rows), far])))
    summary = summary.toarray() if sp.issparse(summary) else summary
    assert len(summary) == groups and summary[:, :-1].max() <= 0.1
    assert (np.count_nonzero(summary[:, :-1], axis=0) == 1).all()
    assert groups == 1 or np.ptp(summary[:, -1]) == pytest.approx(100)

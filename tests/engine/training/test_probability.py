import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import blobs, data_for
from scipy.special import expit, logit
from sklearn import svm
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

from softhull import SVC, NuSVC
from softhull.engine.models import probabilities
from softhull.engine.training import folds
from softhull.engine.training.likelihood import Judged, fit_sigmoids


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("kind", [SVC, NuSVC])
def test_log_loss_on_digits_is_no_worse_than_scikit_learns(kind):
    X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
    ours, theirs = (
        each(probability=True, random_state=0).fit(X, y).predict_proba(X_test)
        for each in (kind, getattr(svm, kind.__name__))
    )
    assert_allclose(ours.sum(axis=1), 1)
    assert log_loss(y_test, ours) <= log_loss(y_test, theirs)


@pytest.mark.parametrize(
    "model", [SVC(kernel="linear"), SVC(gamma=0.05), NuSVC(kernel="linear", nu=0.6)], ids=repr
)
def test_probabilities_approach_the_true_ones(model):
    X, y = blobs(0, 1500, 1500, 1.5)
    p = model.set_params(probability=True, random_state=0).fit(X, y).predict_proba(X)[:, 1]
    assert np.abs(p - expit(1.5 * (X[:, 0] - 0.75))).mean() < 0.03
    assert_allclose(
        p, 1 - expit(model.probA_ * model.decision_function(X) - model.probB_), atol=1e-6
    )


def test_a_model_that_memorises_noise_is_not_trusted():
    X, y = blobs(0, 150, 150, 0)
    model = SVC(gamma=300, C=100, probability=True, random_state=0).fit(X, y)
    assert model.score(X, y) > 0.95
    assert np.abs(model.predict_proba(X) - 0.5).mean() < 0.15


@pytest.mark.parametrize("seed", range(12))
def test_the_order_of_decision_values_is_never_reversed(seed):
    X, y = blobs(seed, 2 + seed, 1 + seed % 3, seed % 2 * 6)
    model = SVC(gamma=0.1, probability=True, random_state=seed).fit(X, y)
    p = model.predict_proba(X)[np.argsort(model.decision_function(X)), 1]
    assert (np.diff(p) >= 0).all() and p[0] < p[-1]


@pytest.mark.parametrize("unit", [1, 1e-9])
def test_calibration_is_weighted(unit):
    X, y = blobs(15, 270, 30, 1)
    weight = np.where(y, 9.0, 1.0) * unit
    model = SVC(C=1 / unit, kernel="linear", probability=True, random_state=0).fit(X, y, weight)
    assert_allclose(np.average(model.predict_proba(X)[:, 1], weights=weight), 0.5, atol=0.03)
    assert np.ptp(model.predict_proba(X)[:, 1]) > 0.6


def test_the_seed_decides_the_folds_and_nothing_else():
    X, y = data_for(SVC(), classes=3)
    first, again, other = (SVC(probability=True, random_state=seed).fit(X, y) for seed in (0, 0, 1))
    assert_array_equal(first.predict_proba(X), again.predict_proba(X))
    assert not np.array_equal(first.probA_, other.probA_)
    assert_array_equal(other.dual_coef_, SVC().fit(X, y).dual_coef_)
    assert_allclose(np.exp(first.predict_log_proba(X)), first.predict_proba(X))


def test_the_deprecated_default_means_false():
    assert not hasattr(SVC(probability="deprecated").fit(*data_for(SVC())), "predict_proba")


def test_folds_are_stratified():
    fold = folds.stratified(np.repeat([0, 1, 2], [90, 3, 1]), None, np.random.RandomState(0))
    assert np.bincount(fold[:90]).tolist() == [30, 30, 30]
    assert sorted(fold[90:]) == [-1, 0, 1, 2]


@pytest.mark.filterwarnings("ignore:'C' was deprecated:FutureWarning")  # in scikit-learn 1.10
def test_the_sigmoid_is_a_logistic_regression_on_platts_targets():
    X, y = blobs(0, 30, 10, 2)
    slope, bias = fit_sigmoids(Judged(X[:, 0], y * 1.0, np.ones(40), np.array([40])), 1)
    target = np.where(y, 11 / 12, 1 / 32)
    expected = LogisticRegression(C=1e12, tol=1e-10).fit(
        np.r_[X, X][:, :1], [1] * 40 + [0] * 40, np.r_[target, 1 - target]
    )
    assert_allclose([slope[0], bias[0]], [expected.coef_[0, 0], expected.intercept_[0]], atol=1e-3)


def test_coupling_recovers_consistent_probabilities():
    p = np.random.default_rng(0).dirichlet(np.ones(5), 20)
    first, second = np.triu_indices(5, 1)
    logits = logit(p[:, first] / (p[:, first] + p[:, second])).T
    assert_allclose(probabilities.coupled(logits, 5), p, atol=1e-12)


@pytest.mark.parametrize("classes", [2, 3])
def test_probabilities_of_few_rows_do_not_depend_on_the_solver_s_path(classes):
    X, y = data_for(SVC(), 150, classes=classes)
    built_in, supplied = (
        SVC(kernel=kernel, probability=True, random_state=0).fit(X, y).predict_proba(X)
        for kernel in ("linear", lambda a, b: a @ b.T)
    )
    assert_allclose(built_in, supplied, atol=1e-7)

"""Probabilities come from rows that the fit did not see, in every engine."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.datasets import make_blobs

from softhull import SVC, LinearSVC, ReducedSet, SearchCV
from softhull.engine.training import copies, folds

OPTIONS = {"probability": True, "random_state": 0, "C": 100}
MEMORISERS = [SVC(**OPTIONS), LinearSVC(**OPTIONS), ReducedSet(SVC(**OPTIONS), 100)]


def coin_tosses(count=120):
    """Wide rows, which any model can learn by heart."""
    random = np.random.default_rng(0)
    return random.normal(size=(count, 150)), np.arange(count) % 2


def confidence(model, X):
    return model.predict_proba(X).max(axis=1).mean()


@pytest.mark.parametrize("model", MEMORISERS, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize("times", [1, 3])
def test_coin_tosses_get_no_confidence_however_often_they_are_copied(model, times):
    X, y = coin_tosses()
    model = clone(model).fit(np.tile(X, (times, 1)), np.tile(y, times))
    assert model.score(X, y) > 0.9
    assert confidence(model, X) < 0.7


@pytest.mark.parametrize("model", MEMORISERS, ids=lambda model: type(model).__name__)
def test_a_search_keeps_groups_whole_in_its_folds_and_in_the_calibration(model):
    X, y = coin_tosses(60)
    groups = np.arange(60).repeat(4)
    X = X[groups] + 0.05 * np.random.default_rng(1).normal(size=(240, 150))
    order = np.random.default_rng(2).permutation(240)
    grid = {"estimator__C" if isinstance(model, ReducedSet) else "C": [100]}
    search = SearchCV(model, grid).fit(X[order], y[groups][order], groups=groups[order])
    assert search.best_score_ < 0.7
    assert confidence(search, X) < 0.8


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("seconds", [1e-4, 0.01, 0.05])
@pytest.mark.parametrize("kind", [SVC, LinearSVC])
def test_running_out_of_time_gives_no_confidence(kind, seconds):
    random = np.random.default_rng(0)
    X = random.normal(size=(700, 800))
    model = kind(max_time=seconds, **OPTIONS).fit(X, np.arange(700) % 2)
    assert confidence(model, X) < 0.8


@pytest.mark.parametrize("model", [SVC(multi_class="ovr"), LinearSVC()], ids=repr)
def test_many_classes_against_the_rest_are_calibrated(model):
    X, y = make_blobs(2000, 25, centers=50, cluster_std=7, random_state=0)
    X /= 10
    model.set_params(probability=True, random_state=0).fit(X[:500], y[:500])
    assert confidence(model, X[500:]) == pytest.approx(model.score(X[500:], y[500:]), abs=0.06)


def test_copies_are_found_in_any_layout():
    X, y = coin_tosses(30)
    X = np.maximum(X, 0).astype(np.float32)
    rows = np.r_[0:30, 4, 7, 4]
    for layout in (np.asarray, np.float64, np.asfortranarray, sp.csr_array):
        assert copies.of_rows(layout(X[rows]), y[rows]).tolist() == rows.tolist()
    assert copies.of_rows(X, y) is None


def test_rows_of_a_few_categories_recur_by_nature():
    X = np.random.default_rng(0).integers(3, size=(500, 3))
    assert copies.of_rows(X * 1.0, X[:, 0]) is None


def test_units_of_two_kinds_are_joined_and_stay_in_one_fold():
    units = folds.joined(np.arange(60) // 2, (np.arange(60) + 1) // 2)
    assert len(np.unique(units)) == 1
    units = folds.joined(np.arange(60) // 2, np.arange(60) // 4)
    fold = folds.stratified(np.arange(60) % 2, units, np.random.RandomState(0)).reshape(15, 4)
    assert (fold == fold[:, :1]).all()
    assert np.bincount(fold[:, 0]).tolist() == [3] * 5

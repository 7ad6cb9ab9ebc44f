"""intercept_scaling="auto" gives scikit-learn's model, unless the intercept's penalty harms it."""

import numpy as np
import pytest
from linear_reference import OBJECTIVES
from numpy.testing import assert_allclose, assert_array_equal
from problems import data_for
from sklearn import datasets
from sklearn.preprocessing import scale

import softhull
from softhull import LinearSVC, LinearSVR, certify


@pytest.mark.parametrize("name", OBJECTIVES)
def test_a_harmless_penalty_stays(name):
    X, y = data_for(OBJECTIVES[name](), 300, classes=3)
    chosen = OBJECTIVES[name]().fit(scale(X), y)
    assert chosen.intercept_scaling_ == 1
    assert_array_equal(chosen.coef_, OBJECTIVES[name](intercept_scaling=1).fit(scale(X), y).coef_)


@pytest.mark.parametrize("load", [datasets.load_iris, datasets.load_digits])
def test_the_usual_examples_get_scikit_learns_model(load):
    assert LinearSVC().fit(*load(return_X_y=True)).intercept_scaling_ == 1


@pytest.mark.parametrize("name", ["absolute", "squared"])
@pytest.mark.parametrize("level", [750, -1e5])
def test_the_level_of_the_targets_does_no_harm(name, level):
    X, y = data_for(LinearSVR(), 200)
    model = OBJECTIVES[name]().fit(X, y + level)
    assert model.score(X, y + level) > OBJECTIVES[name]().fit(X, y).score(X, y) - 0.02
    assert certify(model, X, y + level).converged


@pytest.mark.parametrize("name", ["squared hinge", "hinge", "l1", "crammer_singer"])
def test_a_column_of_years(name, tmp_path):
    years = np.arange(1990.0, 2020).repeat(10)[:, None]
    late = years[:, 0] >= 2005
    model = OBJECTIVES[name]().fit(years, late)
    assert model.score(years, late) == 1
    softhull.save(model, tmp_path / "m")
    loaded = softhull.load(tmp_path / "m")
    assert loaded.intercept_scaling_ == model.intercept_scaling_ > 1
    assert certify(loaded, years, late).converged
    assert model.to_sklearn().intercept_scaling == model.intercept_scaling_


def test_a_number_is_obeyed():
    X, y = [[2, 1], [3, 1], [1, 3], [2, 3]], [0, 0, 1, 1]
    held, free, freer = (
        LinearSVC(penalty="l1", C=4, tol=1e-7, intercept_scaling=scaling).fit(X, y).intercept_[0]
        for scaling in (1, 100, 1000)
    )
    assert held == 0
    assert free < -1
    assert_allclose(free, freer, atol=0.015)

"""The tube that a NuSVR finds."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import data_for

import softhull
from softhull import SVR, NuSVR, ReducedSet


@pytest.mark.parametrize("count", [120, 700])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_svr_gives_the_same_model_with_that_epsilon(kernel, count):
    X, y = data_for(SVR(), count)
    found = NuSVR(nu=0.3, kernel=kernel, tol=1e-6).fit(X, 50 * y)
    same = SVR(epsilon=found.epsilon_, kernel=kernel, tol=1e-6).fit(X, 50 * y)
    assert found.epsilon_ > 5
    assert_allclose(found.predict(X), same.predict(X), atol=1e-3)


@pytest.mark.parametrize("count", [300, 4000])
def test_about_nu_of_the_rows_lie_outside_a_reduced_set_s_tube(count):
    X, y = data_for(SVR(), count)
    model = ReducedSet(NuSVR(nu=0.3), 10).fit(X, y)
    assert np.mean(np.abs(y - model.predict(X)) > model.epsilon_) == pytest.approx(0.3, abs=0.03)


def test_a_model_that_passes_through_its_rows_has_no_tube():
    X, y = data_for(SVR(), 300)
    assert NuSVR(C=1e4, gamma=5).fit(X, y).epsilon_ == pytest.approx(0, abs=1e-3)


def test_each_output_has_its_own_and_all_are_stored(tmp_path):
    X, y = data_for(SVR())
    model = NuSVR(C=0.1).fit(X, np.c_[y, 100 * y])
    assert_allclose(model.epsilon_, [NuSVR(C=0.1).fit(X, k * y).epsilon_ for k in (1, 100)], 1e-5)
    softhull.save(model, tmp_path / "model")
    for other in softhull.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert other.epsilon_.tolist() == model.epsilon_.tolist()
    assert not hasattr(SVR().fit(X, y), "epsilon_")

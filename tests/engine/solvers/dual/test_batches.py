"""The core's solver of small problems, beside the one in Python."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from problems import data_for, decisions

import softhull
from softhull import SVC, SVR, NuSVC, NuSVR
from softhull.engine.training.formulations import base
from softhull.engine.training.kernel import batches


@pytest.fixture
def alone(monkeypatch):
    """Fits the model by batches alone, and returns a copy that was fitted with none."""

    def fit(model, *data):
        with monkeypatch.context() as patch:
            patch.setattr(base, "solve", None)
            model.fit(*data)
        with monkeypatch.context() as patch:
            patch.setattr(batches.Batches, "of", lambda *_: [])
            return type(model)(**model.get_params()).fit(*data)

    return fit


@pytest.mark.parametrize("kind", [SVC, NuSVC, SVR, NuSVR])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "laplacian"])
def test_a_batch_finds_the_same_models(isa, kind, kernel, alone):
    model = kind(kernel=kernel, tol=1e-5)
    X, y = data_for(model, 140, 6, classes=5)
    weight = np.random.default_rng(0).uniform(0.5, 2, len(y))
    other = alone(model, X, y, weight)
    assert_allclose(decisions(model, X), decisions(other, X), atol=1e-5)
    duals = (
        [part.dual for part in m.certificate_.parts or [m.certificate_]] for m in (model, other)
    )
    assert_allclose(*duals, rtol=1e-8)
    assert softhull.certify(model, X, y, sample_weight=weight).converged


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("cache_size", [0.5, 200])
def test_tiles_in_float32_give_certified_models(form, kernel, cache_size, alone):
    """The classes are uneven, and form several groups."""
    random = np.random.default_rng(0)
    y = np.minimum(random.geometric(0.06, 1500), 30)
    X = random.normal(size=(31, 300))[y] / 3 + random.normal(size=(1500, 300))
    X = form(X * (random.random(X.shape) < (1 if form is np.array else 0.3)))
    model = SVC(kernel=kernel, cache_size=cache_size, decision_function_shape="ovo")
    other = alone(model, X, y)
    assert_allclose(decisions(model, X[:50]), decisions(other, X[:50]), atol=3e-3)
    checked = softhull.certify(model, X, y)
    assert checked.converged and checked.violation <= model.certificate_.violation + 2e-5


def test_calibration_in_a_batch_is_the_same(alone):
    model = SVC(probability=True, random_state=0)
    X, y = data_for(model, 240, classes=4)
    other = alone(model, X, y)
    assert_allclose(model.predict_proba(X), other.predict_proba(X), atol=0.02)


def test_threads_do_not_change_a_batch():
    X, y = data_for(SVC(), 2000, 10, classes=60)
    first, second = (SVC(n_jobs=n).fit(X, y) for n in (1, 3))
    assert_array_equal(first.dual_coef_, second.dual_coef_)
    assert first.certificate_ == second.certificate_


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_votes_counted_in_the_core_are_those_of_the_decision_values(isa, kernel):
    X, y = data_for(SVC(), 3000, 8, classes=12)
    model = SVC(kernel=kernel, decision_function_shape="ovo").fit(X[:900], y[:900])
    wins, (first, second) = model.decision_function(X) > 0, np.triu_indices(12, 1)
    votes = wins @ np.eye(12)[first] + ~wins @ np.eye(12)[second]
    assert_array_equal(model.predict(X), votes.argmax(axis=1))

"""A formulation that a contributor adds gets its own model from every solver, or a refusal."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import softhull
from softhull import SVC, SVR, LinearSVC, LinearSVR, ReducedSet
from softhull.engine.loss import Loss, hinge
from softhull.engine.training.formulations.base import Formulation
from softhull.engine.training.formulations.classification import CClassification
from softhull.engine.training.formulations.regression import EpsilonRegression


@dataclass(frozen=True)
class Censored(Formulation):
    """The example of CONTRIBUTING.md. A target at the limit means that value or any above it."""

    C: float
    limit: float

    def loss(self, y, weight):
        cost = self.C * weight
        high = np.where(y < self.limit, 0.0, np.inf)
        return Loss(y, np.zeros(len(y)), high, cost, cost)


@dataclass(frozen=True)
class PinballHinge(CClassification):
    """Rows beyond the margin cost a little too, so each has two variables."""

    def loss(self, y, weight):
        cost = self.C * weight
        zeros = np.zeros(len(y))
        return Loss(y, zeros, zeros, np.where(y > 0, 1, 0.2) * cost, np.where(y > 0, 0.2, 1) * cost)


@dataclass(frozen=True)
class OtherBounds(EpsilonRegression):
    """It changes the dual problem, and not the loss."""

    def problem(self, matrix, part):
        problem = super().problem(matrix, part)
        return replace(problem, upper=0.9 * problem.upper, lower=0.1 * problem.lower)


def with_formulation(kind, formulation, **parameters):
    return type("Own", (kind,), {"_formulation": lambda self: formulation})(**parameters)


def line(count):
    random = np.random.default_rng(0)
    X = random.normal(size=(count, 2))
    return X, 2 * X[:, 0] + 0.3 * random.normal(size=count)


@pytest.mark.parametrize("count", [250, 260, 2900, 3100])
@pytest.mark.parametrize("solver", ["kernel", "reduced", "weights"])
def test_a_new_loss_is_solved_at_every_size(solver, count):
    X, y = line(count)
    model = with_formulation(SVR, Censored(1.0, 0.5), kernel="linear")
    if solver == "reduced":
        model = ReducedSet(model, 2)
    elif solver == "weights":
        model = with_formulation(LinearSVR, Censored(1.0, 0.5))
    model.fit(X, np.minimum(y, 0.5))
    assert model.certificate_.converged
    assert_allclose(np.ravel(model.coef_), [2, 0], atol=0.15)  # The usual loss gives about 1.3.
    assert softhull.certify(model, X, np.minimum(y, 0.5)).converged


@pytest.mark.parametrize("count", [200, 3100])
def test_a_classifier_s_loss_may_have_two_sides(count):
    X, y = line(count)
    labels = y + np.random.default_rng(1).normal(size=count) > 0
    formulation = PinballHinge(1.0)
    exact = with_formulation(SVC, formulation, kernel="linear", probability=True).fit(X, labels)
    reduced = ReducedSet(with_formulation(SVC, formulation, kernel="linear", tol=1e-6), 2)
    weights = with_formulation(LinearSVC, formulation, intercept_scaling=100, tol=1e-6)
    for other in reduced, weights:
        assert_allclose(other.fit(X, labels).coef_, exact.coef_, atol=0.02)
    assert exact.coef_[0, 0] < 0.8 * SVC(kernel="linear").fit(X, labels).coef_[0, 0]


@pytest.mark.parametrize("count", [250, 260])
def test_a_batch_does_not_solve_the_parent_s_problem(count):
    X, y = line(count)
    model = with_formulation(SVR, OtherBounds(1.0, 0.0), kernel="linear").fit(X, y)
    assert np.mean(y < model.predict(X)) == pytest.approx(0.9, abs=0.02)


def test_the_other_solvers_refuse_a_changed_dual_problem():
    formulation = OtherBounds(1.0, 0.0)
    reduced = ReducedSet(with_formulation(SVR, formulation), 5)
    for model in reduced, with_formulation(LinearSVR, formulation):
        with pytest.raises(TypeError, match="would skip OtherBounds's own steps"):
            model.fit(*line(100))


def test_a_solver_refuses_a_loss_that_it_cannot_minimise():
    @dataclass(frozen=True)
    class WithNu(CClassification):
        def loss(self, y, weight):
            return hinge(y, weight, margin=0, nu=0.5)

    X, y = line(100)
    with pytest.raises(ValueError, match="no squared loss"):
        with_formulation(SVC, CClassification(1.0, squared=True)).fit(X, y > 0)
    with pytest.raises(ValueError, match="no loss with nu"):
        with_formulation(LinearSVC, WithNu(1.0)).fit(X, y > 0)

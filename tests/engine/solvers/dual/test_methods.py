"""Each method by itself, on problems whose optimum Clarabel finds."""

import math

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from problems import data_for

from softhull import SVC, NuSVC
from softhull.engine.devices.base import CPU
from softhull.engine.kernels.builtin import RBF, Linear, Polynomial, Sigmoid
from softhull.engine.settings import Settings
from softhull.engine.solvers.dual import solve, subsample
from softhull.engine.solvers.dual.iterate import Iterate
from softhull.engine.solvers.dual.method import Limits
from softhull.engine.solvers.dual.momentum import Momentum
from softhull.engine.solvers.dual.optimality import assess
from softhull.engine.solvers.dual.problem import Problem
from softhull.engine.solvers.dual.rescue import try_interior_point
from softhull.engine.solvers.dual.smo import block_smo
from softhull.engine.training.decomposition import Subproblem
from softhull.engine.training.formulations.classification import CClassification
from softhull.engine.training.formulations.nu_classification import NuClassification

TO_THE_END = Limits(1e-9, 1e7, math.inf)


def problem_of(kernel, count, formulation=None):
    X, y = data_for(SVC(), count, 3)
    X, y = X[np.argsort(-y)], 2.0 * np.sort(y)[::-1] - 1
    matrix = CPU.training_kernel(kernel, X, np.arange(count)).matrix
    return (formulation or CClassification(2.0)).problem(
        matrix, Subproblem(np.arange(count), y, np.ones(count))
    )


def whole(problem):
    return problem.matrix.block(problem.everything, problem.everything)


def judged(iterate):
    """Its optimality, after checking what every method promises of it."""
    problem, beta = iterate.problem, iterate.beta
    assert (problem.lower <= beta).all() and (beta <= problem.upper).all()
    for group in problem.groups:
        assert beta[group].sum() == pytest.approx(problem.start[group].sum(), abs=1e-8)
    residual = problem.target - problem.matrix.times(beta)
    assert_allclose(iterate.residual, residual, atol=1e-7 if iterate.epsilon < 1e-9 else 2e-3)
    return assess(problem, beta, residual, 1e-3)


@pytest.mark.parametrize("method", [block_smo, try_interior_point])
@pytest.mark.parametrize("kernel", [Linear(), Polynomial(0.3, 2, 1.0)], ids=["linear", "poly"])
@pytest.mark.parametrize("nu", [None, 0.7])
def test_a_method_reaches_the_optimum(method, kernel, nu):
    problem = problem_of(kernel, 80, nu and NuClassification(nu))
    iterate = Iterate(problem)
    assert method(iterate, TO_THE_END, Settings())
    model = NuSVC(nu=nu) if nu else SVC(C=2.0)
    model.classes_ = np.array([-1, 1])
    dual = reference.dual(
        model, whole(problem), np.sign(problem.lower + problem.upper), np.ones(80)
    )
    found = -judged(iterate).objective * problem.objective_scale
    assert found == pytest.approx(dual.value(dual.solve()), rel=1e-7)


def test_one_pair_step_is_that_of_the_derivation():
    """Two points at -1 and 1 have r_i - r_j = 2 and c = 4, so the step is 1 / 2 or the room."""
    matrix = CPU.training_kernel(Linear(), np.array([[1.0], [-1]]), np.arange(2)).matrix
    for C, step in ((9.0, 0.5), (0.25, 0.25)):
        iterate = Iterate(
            CClassification(C).problem(
                matrix, Subproblem(np.arange(2), np.array([1.0, -1]), np.ones(2))
            )
        )
        block_smo(iterate, Limits(0.0, 1, math.inf), Settings())
        assert iterate.steps == 1 and iterate.beta.tolist() == [step, -step]


@pytest.mark.parametrize("shrinking", [False, True])
def test_block_smo_hands_back_at_each_limit(shrinking):
    problem, settings = problem_of(RBF(0.5), 3000), Settings(shrinking=shrinking)
    iterate = Iterate(problem)
    block_smo(iterate, Limits(0.0, 300, math.inf), settings)
    first = judged(iterate)
    assert iterate.steps == 300
    block_smo(iterate, Limits(0.0, 1e7, iterate.work), settings)
    second = judged(iterate)
    assert second.objective < first.objective and second.violation > 0.1
    block_smo(iterate, Limits(0.01, 1e7, math.inf), settings)
    assert judged(iterate).gap < second.gap / 100


@pytest.mark.parametrize(
    ("kernel", "limits"),
    [
        (Sigmoid(0.1), TO_THE_END),
        (Linear(), Limits(0.0, 10, math.inf)),
        (Linear(), Limits(0.0, 1e7, 1.0)),
        (RBF(50.0), Limits(0.0, 1e7, 3e7)),
    ],
    ids=["indefinite", "few steps", "little work", "full rank"],
)
def test_the_interior_point_method_declines_and_changes_nothing(kernel, limits):
    iterate = Iterate(problem_of(kernel, 600))
    assert not try_interior_point(iterate, limits, Settings())
    assert not iterate.beta.any() and iterate.steps == iterate.work == 0


def test_the_subsample_start_is_feasible_and_near_the_optimum(monkeypatch):
    monkeypatch.setattr(subsample, "_FROM", 4000)
    problem = problem_of(RBF(0.1), 6000)
    start = judged(subsample.subsample_start(problem, Settings(), solve._solve_sample))
    assert start.relative_gap < 0.05
    limited = subsample.subsample_start(problem, Settings(max_steps=100), solve._solve_sample)
    assert_array_equal(limited.beta, problem.start)


def test_momentum_repeats_a_growing_share_of_a_move_until_the_objective_rises():
    variables, lower, upper = np.arange(3), np.full(3, -9.0), np.array([9.0, 9, 0])
    momentum, move = Momentum(np.zeros(3)), np.array([1.0, -1, 0])
    for sweep, gain, share in ((1, 1.0, 1 / 4), (2, 1.0, 2 / 5), (3, -1.0, 0)):
        momentum.gain = gain
        ahead = momentum.push(variables, sweep * move, lower, upper, 3)
        assert_allclose(ahead, (sweep + share) * move)


def test_verifying_recomputes_the_residuals_that_bear_on_the_violation():
    iterate = Iterate(problem := problem_of(RBF(0.5), 1500))
    block_smo(iterate, Limits(1e-4, 1e7, math.inf), Settings())
    exact, free = problem.target - problem.matrix.times(iterate.beta), np.abs(iterate.beta) % 2 > 0
    assert np.abs(iterate.residual - exact)[free].max() > 1e-8
    assert iterate.verify(0.0) and not iterate.verify(0.0)
    assert_allclose(iterate.residual[free], exact[free], atol=1e-11)


def test_the_gap_of_a_worked_example():
    """Soft hulls of (-3, 0) and (2, 3, 8) at mu = 2 / 3, from equal weights in each class."""
    X, beta = np.array([[2.0], [3], [8], [-3], [0]]), np.array([2, 2, 2, -3, -3]) / 6
    matrix, zeros = CPU.training_kernel(Linear(), X, np.arange(5)).matrix, np.zeros(5)
    lower, upper = np.minimum(np.sign(beta), 0) * 2 / 3, np.maximum(np.sign(beta), 0) * 2 / 3
    problem = Problem(matrix, zeros, lower, upper, beta, 3, lambda *_: 1.0)
    found = solve.solve(problem, Settings(max_steps=0))
    assert (found.optimality.objective, found.optimality.gap) == pytest.approx(
        (1225 / 72, 175 / 12)
    )
    assert found.certificate.reason == "max_iter" and type(found.certificate.reason) is str

"""The stopping policy, on made-up progress."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

from softhull.engine.devices.base import CPU
from softhull.engine.kernels import kernel_of
from softhull.engine.settings import Settings
from softhull.engine.solvers.dual.optimality import Optimality
from softhull.engine.solvers.dual.stopping import StoppingPolicy
from softhull.engine.training.decomposition import Subproblem
from softhull.engine.training.formulations.regression import EpsilonRegression


def policy_for(count=1000, **settings):
    matrix, bounds = SimpleNamespace(magnitude=np.ones(count)), np.ones(count)
    problem = SimpleNamespace(negligible=-math.inf, inclusive=False, exceeds_mass=lambda _: False)
    vars(problem).update(matrix=matrix, lower=-bounds, upper=bounds)
    iterate = SimpleNamespace(
        beta=np.zeros(count), steps=1, work=1.0, problem=problem, feasible=True
    )
    return StoppingPolicy(iterate, Settings(**settings)), iterate


def state(violation, gap=1e-6, noise=1e-15):
    return Optimality([0.0], violation, 1e-3, noise, -1.0, gap, 1.0, 2.0, 0.0)


@pytest.mark.parametrize(
    ("limit", "reason"),
    [({"max_steps": 1}, "max_iter"), ({"deadline": 0}, "max_time"), ({"max_work": 0}, "stalled")],
)
def test_a_limit_ends_the_fit(limit, reason):
    assert not policy_for()[0].should_stop(state(1.0))
    policy, _ = policy_for(**limit)
    assert policy.should_stop(state(1.0)) and policy.gave_up == reason


def test_it_goes_beyond_the_tolerance_only_while_that_is_cheap():
    policy, iterate = policy_for()
    assert policy.should_stop(state(9e-4)) and not policy.should_stop(state(9e-4, gap=0.1))
    iterate.steps += 60_000
    assert policy.should_stop(state(9e-4, gap=0.1)) and policy.gave_up is None
    assert not policy_for(100)[0].should_stop(state(1e-6))
    assert policy_for(100, polish=False)[0].should_stop(state(9e-4))


@pytest.mark.parametrize(("rate", "reason"), [(0.5, None), (0.95, "stalled")])
def test_idle_windows_are_a_stall(rate, reason):
    policy, iterate = policy_for()
    for window in range(1, 5):
        iterate.steps = window * 10**6
        assert policy.window_is_over and policy.gave_up is None
        policy.open_window(state(rate**window, rate**window), rescued=False, rescue_left=True)
        assert not policy.window_is_over
    assert policy.gave_up == reason


@pytest.mark.parametrize(("rescued", "reason"), [(True, None), (False, "precision")])
def test_setbacks_end_the_fit_unless_it_is_rescued(rescued, reason):
    policy, _ = policy_for()
    for _ in range(9):
        assert policy.gave_up is None
        policy.note_setback(lambda: rescued)
    assert policy.gave_up == reason


def test_variables_that_cancel_do_not_end_the_trial_of_a_tube_without_width():
    """NuSVR returns that trial's model if its coefficients are small, so it must be finished."""
    matrix = CPU.training_kernel(kernel_of("rbf", 1.0, 3, 0.0), np.eye(2), np.arange(2)).matrix
    problem = EpsilonRegression(5.0, 0.0).problem(
        matrix, Subproblem(np.arange(2), np.array([1.0, -1]), np.ones(2))
    )
    assert problem.mass(np.array([5.0, 4, -4, -5])) == 2
    assert problem.mass(np.array([2.0, 0, 0, -2])) == 4

"""Starts from parts, working sets that grow, and shrinking inside a batch."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import data_for, decisions
from sklearn import svm
from sklearn.base import clone

from softhull import SVC, SVR, _core, certify
from softhull.engine.devices.base import CPU
from softhull.engine.kernels.builtin import RBF
from softhull.engine.solvers.dual import active, parts, subsample
from softhull.engine.solvers.dual.iterate import Iterate
from softhull.engine.training.decomposition import Subproblem
from softhull.engine.training.formulations.classification import CClassification


def problem_on(X, gamma):
    rows = np.arange(len(X))
    matrix = CPU.training_kernel(RBF(gamma), X, rows).matrix
    labels = np.where(rows % 2, 1.0, -1.0)
    return CClassification(1.0).problem(matrix, Subproblem(rows, labels, np.ones(len(X))))


def test_parts_are_the_clusters_of_a_local_kernel():
    random = np.random.default_rng(0)
    cluster = random.permutation(4400) % 2
    X = random.normal(size=(4400, 3)) + 6 * cluster[:, None]
    found = parts.local_parts(problem_on(X, 0.5))
    assert_array_equal(np.sort(np.concatenate(found)), np.arange(4400))
    assert [len(part) for part in found] == [1100] * 4
    assert all(np.bincount(cluster[part]).max() > 0.97 * len(part) for part in found)


def test_rows_with_no_neighbourhoods_have_no_parts():
    X = np.random.default_rng(0).normal(size=(8800, 60))
    assert parts.local_parts(problem_on(X, 1 / 60)) == []


@pytest.mark.parametrize("model", [SVC(C=30, gamma=6), SVR(C=30, gamma=6)], ids=["SVC", "SVR"])
def test_a_start_from_parts_leads_to_the_optimum_on_any_threads(monkeypatch, model):
    X, y = data_for(model, 2400, 3)
    expected = clone(model).fit(X, y).certificate_.primal
    counts = []

    def counting(problem, found, *limits):
        counts.append(len(found))
        return parts.solve_parts(problem, found, *limits)

    monkeypatch.setattr(subsample, "_FROM", 2000)
    monkeypatch.setattr(subsample, "solve_parts", counting)
    monkeypatch.setattr(parts, "_PART", 600)
    one, three = (clone(model).set_params(n_jobs=n).fit(X, y) for n in (1, 3))
    assert counts == [4, 4]
    assert_array_equal(decisions(one, X), decisions(three, X))
    assert certify(one, X, y).converged
    assert one.certificate_.primal == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize(("cache_size", "largest"), [(200, 2560), (10, 1536), (6, 1024)])
def test_the_working_set_grows_within_the_cache(monkeypatch, cache_size, largest):
    sizes, real = [], _core.smo

    def spy(gram, chosen, beta, *arguments):
        if len(chosen) < len(beta):  # and so not one block
            sizes.append(len(chosen))
        return real(gram, chosen, beta, *arguments)

    monkeypatch.setattr(_core, "smo", spy)
    X, y = data_for(SVC(), 5000, 8)
    model = SVC(C=10, gamma=1, cache_size=cache_size).fit(X, y)
    assert certify(model, X, y).converged
    assert sizes[0] == active.WORKING_SET and max(sizes) == largest


def test_shrinking_inside_a_batch_gives_libsvms_model():
    X, y = data_for(SVC(), 1200, 4, classes=3)
    ours, theirs = (kind(C=20, tol=1e-6).fit(X, y) for kind in (SVC, svm.SVC))
    assert len(ours.support_) < len(X) * 0.6  # so most variables are set aside
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)


def test_a_small_rounding_after_a_huge_one_still_puts_the_residuals_in_doubt():
    iterate = Iterate(problem_on(np.arange(8.0)[:, None], 1.0))
    iterate.note_rounding(1e40)
    assert iterate.verify(1e-9)
    iterate.residual += 1e-3
    iterate.note_rounding(1e14)
    assert iterate.verify(1e-9)
    assert_array_equal(iterate.residual, iterate.problem.target)

"""What the Trainer does when the time is up. Work is counted here, and never timed."""

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from softhull import SVC, SVR, LinearSVC, NuSVC, ReducedSet, _core
from softhull.engine.kernels import nearness
from softhull.engine.solvers.dual import batch
from softhull.engine.training.kernel.space import KernelSolver

LATE = {"max_time": 1e-9, "probability": True}


def blobs(count, classes, width=20):
    random = np.random.default_rng(0)
    y = np.arange(count) % classes
    return 2 * random.normal(size=(classes, width))[y] + random.normal(size=(count, width)), y


@pytest.mark.parametrize("count", [300, 4000])
@pytest.mark.parametrize(
    "model",
    [
        SVC(**LATE),
        SVC(kernel="linear", **LATE),
        SVC(multi_class="ovr", **LATE),
        NuSVC(**LATE),
        LinearSVC(**LATE),
        ReducedSet(SVC(**LATE), 30),
    ],
    ids=str,
)
def test_problems_that_were_never_begun_get_a_rough_model(model, count, fine_clock):
    X, y = blobs(count, 12)
    with pytest.warns(ConvergenceWarning, match="ran out of time"):
        model.fit(X, y)
    assert model.certificate_.reason == "max_time"
    assert model.score(X, y) > 0.95
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)


def test_many_outputs_and_labels_do_too(fine_clock):
    X, classes = blobs(3000, 8)
    labels = np.c_[np.eye(8)[classes], np.zeros(3000)]
    for model in SVR(max_time=1e-9), SVC(max_time=1e-9), LinearSVC(max_time=1e-9):
        with pytest.warns(ConvergenceWarning, match="ran out of time"):
            model.fit(X, labels)
        assert np.mean(np.round(model.predict(X)) == labels) > 0.99


def test_a_rough_model_claims_no_bound_from_its_sample(fine_clock):
    with pytest.warns(ConvergenceWarning):
        model = SVC(max_time=1e-9).fit(*blobs(4000, 12))
    assert all(part.gap == np.inf for part in model.certificate_.parts)


def test_late_pairs_are_not_solved_one_by_one(fine_clock, monkeypatch):
    alone, solve = [], KernelSolver.solve
    monkeypatch.setattr(KernelSolver, "solve", lambda *given: alone.append(1) or solve(*given))
    with pytest.warns(ConvergenceWarning, match="1770 such pairs"):
        SVC(max_time=1e-9).fit(*blobs(600, 60))
    assert len(alone) < 20


def test_one_call_of_the_core_does_a_bounded_amount_of_work(monkeypatch):
    works, solve = [], _core.solve_batch

    def spy(*given):
        solve(*given)
        works.append(given[-1].view(batch.FIGURES)["work"].max())

    monkeypatch.setattr(_core, "solve_batch", spy)
    monkeypatch.setattr(batch, "_MOST_WORK", 2e6)
    random = np.random.default_rng(0)
    model = SVC(multi_class="ovr", C=1e4).fit(random.normal(size=(600, 4)), np.arange(600) % 3)
    assert model.certificate_.converged and 1e6 < max(works) < 3e6


def test_a_tree_that_heavy_tails_make_deep_is_given_up(monkeypatch):
    read, box = [], nearness._box
    monkeypatch.setattr(nearness, "_box", lambda X, rows: read.append(len(rows)) or box(X, rows))
    X = np.random.default_rng(0).lognormal(1, 2, (5000, 100))
    assert nearness._leaf_boxes(X) is None and sum(read) <= 41 * len(X)

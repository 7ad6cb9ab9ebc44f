"""Solving an estimator's contests, from scratch or from what earlier fits found."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from softhull._arrays import Indices
from softhull.estimators.inputs import Sample
from softhull.kernels.base import Subset
from softhull.models.seeds import Seed
from softhull.models.training import Contest, Machine, Space, run_all
from softhull.solver.problem import Settings


class Earlier:
    """A fitted model's coefficients, as the seeds of another fit.

    Rows are matched by number and classes by label. A wrong match costs only time.
    """

    def __init__(self, model: Any, numbers: Indices | None = None) -> None:
        """`numbers` are those of the rows that the model was fitted on, if not 0, 1, 2, ..."""
        dual_coef = (
            model.dual_coef_.toarray() if sp.issparse(model.dual_coef_) else model.dual_coef_
        )
        self._classes = {c: k for k, c in enumerate(np.ravel(getattr(model, "classes_", [])))}
        self._coef = np.pad(dual_coef, ((0, 0), (0, 1))) * (-1 if len(self._classes) == 2 else 1)
        self._costs = model._costs
        support = model.support_ if numbers is None else numbers[model.support_]
        # Every other row, up to one past the last, points to the column of zeros.
        self._column = np.full(support.max(initial=-1) + 2, -1, np.int32)
        self._column[support] = np.arange(len(support))

    def seed(self, contest: Contest, numbers: Indices, classes: Any) -> Seed | None:
        """`numbers` are those of the contest's rows, and `classes` the new fit's labels."""
        columns = self._column.take(numbers, mode="clip")
        if not contest.classes:
            return Seed(self._coef[0, columns], self._costs[0])
        first, second = (self._classes.get(classes[c], -1) for c in contest.classes)
        if not 0 <= first < second:
            return None
        pair = first * (2 * len(self._classes) - first - 1) // 2 + second - first - 1
        lines = np.where(contest.y > 0, second - 1, first)
        return Seed(self._coef[lines, columns], self._costs[pair])


def train(
    models: Sequence[Any],
    space: Space,
    sample: Sample,
    settings: Settings,
    earlier: Sequence[Earlier | None],
    numbers: Indices,
) -> list[tuple[list[Machine], float]]:
    """The machines of each model, and the seconds that they took.

    The models are siblings. Each starts from its `earlier` fit, or else from the one before it.
    A contest is solved for all of them in turn, while its kernel values are at hand. Models that
    are not reached by the deadline are left off. `numbers` are those of the sample's rows.
    """
    contests, classes = models[0]._contests(sample), getattr(models[0], "classes_", None)

    def job(index: int, settings: Settings) -> list[tuple[Machine, float]]:
        contest, found, solved = contests[index], [], None
        kernel = Subset(space.kernel, contest.rows)
        for model, fit in zip(models, earlier, strict=True):
            if solved and settings.out_of_time():
                break
            started, seed = time.perf_counter(), solved and Seed.of(solved, contest)
            if fit:
                seed = fit.seed(contest, numbers[contest.rows], classes) or seed
            solved = model._solve(kernel, contest, settings, seed)
            machine = model._machine(solved, contest, sample, settings)
            found.append((machine, time.perf_counter() - started))
        return found

    solves = 1 if sample.fold is None else 2 + int(sample.fold.max())
    by_contest = run_all(job, len(contests), space.kernel, settings, solves)
    return [
        ([machine for machine, _ in steps], sum(seconds for _, seconds in steps))
        for steps in zip(*by_contest, strict=False)
    ]

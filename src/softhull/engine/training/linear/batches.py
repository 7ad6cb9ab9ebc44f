"""Solving a linear classifier's small problems in the core, many in one call."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from softhull._arrays import Floats, Indices, spans
from softhull.engine.certificate import Certificate, Reason
from softhull.engine.kernels.design import Design
from softhull.engine.models.model import Model
from softhull.engine.settings import Settings
from softhull.engine.solvers.primal.batch import MOST_STEPS, Solutions, solve_batch, step_work
from softhull.engine.solvers.primal.losses import IntervalLoss
from softhull.engine.training.decomposition import OneAgainstRest
from softhull.engine.training.formulations.base import Formulation
from softhull.engine.training.linear import intercept
from softhull.engine.training.linear.functions import LinearFunction, cancellations
from softhull.engine.training.space import Batch, Candidate

# These are tuned, in nominal nanoseconds for one of Newton's steps: the most for a problem, beyond
# which Python's share of it is small, and the most for a batch, which Ctrl-C cannot stop.
_SMALL = 2e5
_BATCH = 2e6


def are_small(design: Design) -> bool:
    return design.local and step_work(design) < _SMALL


@dataclass(frozen=True)
class Batches:
    """Of problems with the L2 penalty. Those with any loss but the squared hinge are left."""

    design: Design
    columns: Indices | None  # see `LinearFunction`
    subproblems: OneAgainstRest
    mean_row: Floats
    start_of: Callable[[Model, int], Floats | None]  # a problem's weights in an earlier model

    def of(self, candidates: Sequence[Candidate], settings: Settings) -> list[Batch]:
        if candidates[0].found.calibrator or settings.max_steps < MOST_STEPS:
            return []
        has_both_sides = self.subproblems.totals.min(axis=0) > 0
        numbers = (has_both_sides & ~candidates[0].found.done).nonzero()[0]
        return [
            Batch(len(numbers[some]), partial(self._solve, numbers[some], candidates))
            for some in spans(len(numbers), _BATCH / step_work(self.design))
        ]

    def _solve(self, numbers: Indices, candidates: Sequence[Candidate], settings: Settings) -> None:
        """Each candidate starts from its own earlier model, or else from the one before it."""
        parts = self.subproblems.batch(numbers, by_side=False)
        w = np.zeros((len(numbers), self.design.size))
        for k, candidate in enumerate(candidates):
            started = time.perf_counter()
            loss = IntervalLoss.of(candidate.formulation.loss(parts.y, parts.weight))
            if (k and settings.out_of_time()) or not loss.is_squared_hinge or loss.cap < np.inf:
                return
            if candidate.start:
                for j, number in enumerate(numbers.tolist()):
                    earlier = self.start_of(candidate.start, number)
                    w[j] = w[j] if earlier is None else earlier
            label = np.sign(loss.low).reshape(len(numbers), -1)
            cost = loss.cost.reshape(label.shape)
            found = solve_batch(self.design, label, cost, w, settings.tol)
            kept = found.converged
            w = np.where(kept[:, None], found.w, 0)
            if not kept.all():
                found = found.among(kept)
            functions = self._functions(candidate.formulation, found, label[kept], cost[kept])
            seconds = (time.perf_counter() - started) / len(numbers)
            for number, function in zip(numbers[kept].tolist(), functions, strict=False):
                candidate.found.put(number, function, seconds)

    def _functions(
        self, formulation: Formulation, found: Solutions, label: Floats, cost: Floats
    ) -> Iterator[LinearFunction]:
        weights = found.w.copy()
        weights[:, -1] *= self.design.bias
        cancellation = cancellations(weights, found.f.T, self.mean_row).tolist()
        centre = intercept.Centre.of(self.mean_row)
        each_step = step_work(self.design)
        for j, evidence in enumerate(intercept.evidence_of_batch(found, label, cost)):
            figures = found.figures[j]
            primal = float(figures["primal"])
            dual = min(float(figures["dual"]), primal)
            steps = int(figures["steps"])
            gap = (primal - dual) / primal
            support = found.beta[j].nonzero()[0]
            yield LinearFunction(
                formulation=formulation,
                certificate=Certificate(True, primal, dual, gap, gap, str(Reason.OPTIMAL)),
                intercept=float(weights[j, -1]),
                rows=support,
                coef=found.beta[j][support],
                steps=steps,
                work=steps * each_step,
                weights=weights[j],
                columns=self.columns,
                penalty=intercept.weighed(evidence, False, centre, 1.0),
                cancellation=cancellation[j],
            )

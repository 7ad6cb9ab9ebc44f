"""intercept_scaling="auto": whether the penalty on a linear model's intercept harms the model.

The intercept b is s times the weight of a constant feature of value s, and so costs (b / s)^2 / 2.
With scikit-learn's s = 1 that is harmless for centred data, and ruinous for targets near 750 or a
column of years. It counts as harm if setting the intercept free lowers the objective markedly, and
for a classifier also gives better labels.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from softhull._arrays import Floats, dot
from softhull.engine.solvers.primal.batch import Solutions
from softhull.engine.solvers.primal.losses import PrimalLoss
from softhull.engine.solvers.primal.objective import yardstick
from softhull.engine.solvers.primal.solve import PrimalSolution

# The harm counts if it exceeds this share of what the features gain over the best constant,
_OF_GAIN = 0.1
# or this share of the objective itself, which is small where the classes can be parted.
_OF_OBJECTIVE = 0.5
_LEAST = 0.01  # of the objective; less is never harm, even where the features gain nothing
# Labels are better only if they differ by more than this share, and by more than so many rows.
_FEWER = 0.1
_FEW_ROWS = 2
_MARGIN = 10.0  # by which a free intercept's scaling exceeds the least that would serve


class Penalty(NamedTuple):
    """What a fit shows of its intercepts' penalty. All but the scaling add up over functions."""

    possible_harm: float = 0.0  # an estimate from above, which spares most fits a second solution
    tolerated_harm: float = 0.0
    errors: float = 0.0  # training rows on the wrong side, by their weights relative to the mean
    support: float = 0.0  # rows with a dual variable, which bound the errors of leave-one-out
    rows: float = 0.0
    free_scaling: float = 1.0  # at which the penalty would be negligible

    def gives_worse_labels_than(self, free: "Penalty") -> bool:
        """Wide data may have no training errors either way, and then the support vectors tell."""
        fewer_errors = self.errors - free.errors
        if fewer_errors > max(_FEWER * self.errors, _FEW_ROWS):
            return True
        return fewer_errors >= 0 and self.support - free.support > _FEWER * self.rows + _FEW_ROWS


def of_all(penalties: Sequence[Penalty]) -> Penalty:
    """A model's functions share one scaling."""
    if not penalties:
        return Penalty()
    totals = Penalty(*np.sum(penalties, axis=0).tolist())
    return totals._replace(free_scaling=max(penalty.free_scaling for penalty in penalties))


class Evidence(NamedTuple):
    """Of one function, in the units of its problem."""

    primal: float
    own: float  # that objective with a cap on each row's loss
    of_constant: float  # the same for the best constant
    constant: float  # its size
    imbalance: float  # |sum of beta|, which a free intercept makes zero; summed over joint classes
    squared_imbalance: float
    mass: float  # the sum of |beta|
    moment: float  # the imbalance times the size of the intercept's weight
    l1_norm: float  # of the weights
    errors: float
    support: float
    rows: float


def evidence_of(solution: PrimalSolution, loss: PrimalLoss, l1: bool) -> Evidence:
    beta = solution.last.beta
    assert beta is not None
    constant = loss.best_constant()
    sums = np.abs(beta.sum(axis=0))
    rows = int(np.count_nonzero(loss.cost))
    wrong = loss.by_row(solution.f) >= loss.cost  # A hinge reaches 1 at the boundary.
    return Evidence(
        primal=solution.certificate.primal,
        own=yardstick(loss, l1, solution.w, solution.f, solution.certificate.primal),
        of_constant=yardstick(loss, l1, np.zeros(1), constant, loss.total(constant)),
        constant=float(np.abs(constant[0]).max()),
        imbalance=float(sums.sum()),
        squared_imbalance=dot(sums, sums),
        mass=float(np.abs(beta).sum()),
        moment=dot(sums, np.abs(solution.w[..., -1])),
        l1_norm=float(np.abs(solution.w).sum()),
        errors=rows * float(loss.cost.sum(where=wrong) / loss.cost.sum()),
        support=int(np.count_nonzero(beta.reshape(len(wrong), -1).any(axis=1))),
        rows=rows,
    )


def evidence_of_batch(found: Solutions, label: Floats, cost: Floats) -> list[Evidence]:
    """The same for squared hinges that need no cap, whose best constant is the mean label."""
    total = cost.sum(axis=1)
    constant = (cost * label).sum(axis=1) / total
    sums = np.abs(found.beta.sum(axis=1))
    rows = np.count_nonzero(cost, axis=1)
    fields = {
        "primal": found.figures["primal"],
        "own": found.figures["primal"],
        "of_constant": total * (1 - constant**2),
        "constant": np.abs(constant),
        "imbalance": sums,
        "squared_imbalance": sums**2,
        "mass": np.abs(found.beta).sum(axis=1),
        "moment": sums * np.abs(found.w[:, -1]),
        "l1_norm": np.abs(found.w).sum(axis=1),
        "errors": rows * cost.sum(axis=1, where=label * found.f <= 0) / total,
        "support": np.count_nonzero(found.beta, axis=1),
        "rows": rows,
    }
    table = np.array([fields[name] for name in Evidence._fields]).T
    return [Evidence(*line) for line in table.tolist()]


class Centre(NamedTuple):
    """The size of the mean row."""

    length: float
    largest: float  # entry

    @classmethod
    def of(cls, mean_row: Floats) -> Self:
        return cls(math.sqrt(dot(mean_row, mean_row)), float(np.abs(mean_row).max()))


def weighed(evidence: Evidence, l1: bool, centre: Centre, scale: float) -> Penalty:
    """`scale` is the factor from this problem's objective to the model's."""
    reachable = min(evidence.own, evidence.of_constant or 1.0)
    gain = evidence.of_constant - reachable
    tolerated = min(max(_OF_GAIN * gain, _LEAST * reachable), _OF_OBJECTIVE * reachable)
    return Penalty(
        possible_harm=scale * _possible_harm(evidence, l1, centre),
        tolerated_harm=scale * tolerated,
        errors=evidence.errors,
        support=evidence.support,
        rows=evidence.rows,
        free_scaling=_free_scaling(evidence.constant, reachable, l1, centre),
    )


def _possible_harm(evidence: Evidence, l1: bool, centre: Centre) -> float:
    """With a free intercept, the dual variables must sum to zero.

    Taking their present sum d off them evenly costs the dual objective |d b| and d's share of its
    value, and moves w by d times the mean row. Under the L1 penalty, they must then shrink to be
    feasible again.
    """
    direct = evidence.moment + evidence.imbalance / (evidence.mass or 1.0) * evidence.primal
    if l1:
        return direct + evidence.imbalance * centre.largest * evidence.l1_norm
    return direct + evidence.squared_imbalance * centre.length * centre.length / 2


def _free_scaling(typical_target: float, objective: float, l1: bool, centre: Centre) -> float:
    """The intercept is a typical target less w . centre.

    The first part's penalty must be small beside the objective. The second's is small beside that
    of w once the scaling is large beside the mean row. The result is a power of ten.
    """
    for_target = typical_target / (objective if l1 else math.sqrt(objective))
    least = max(for_target, centre.length, 1.0)
    return float(10.0 ** math.ceil(math.log10(_MARGIN * least)))

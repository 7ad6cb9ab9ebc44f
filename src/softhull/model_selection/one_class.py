"""Tuning a one-class model with no labels.

On its training rows it rejects at most nu, whatever gamma is. A tighter boundary leaves less room
for novelties, but from some point on it also rejects more than nu of new normal rows. The best is
the tightest before that point. Tightness is the share of support vectors, which any kernel has.
"""

import math
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from softhull._arrays import Floats
from softhull.model_selection.axes import Lattice
from softhull.model_selection.trials import Trials

_EXCESS = 0.25  # of nu (1 - nu): at nu = 0.05, it is a rate of 6.2%
_LOOSEST = -8  # steps of gamma below the median distance's; the kernel is then all but linear


def accepted(model: BaseEstimator, X: Any, y: Any = None, sample_weight: Any = None) -> float:
    """The share of the rows that lie inside the boundary."""
    return float(np.average(model.predict(X) > 0, weights=sample_weight))


def allowed(nu: float, rows: int) -> float:
    """The greatest share of so many held-out rows that still counts as about nu."""
    return nu + max(_EXCESS * nu * (1 - nu), math.sqrt(nu * (1 - nu) / rows))


def _excess(trials: Trials, index: int) -> float:
    """Of the rejected share over the allowed one. NaN unless every fold was scored."""
    rejected = 1 - float(np.mean([trials.score(index, k) for k in trials.every_fold]))
    rows = len(np.unique(np.concatenate([split.test for split in trials.data.splits])))
    return rejected - allowed(float(trials.svm(index).nu), rows)


def ranks(trials: Trials) -> Floats:
    """Those within their allowance come first, by tightness; then the rest, by their excess."""
    keys = []
    for index in range(len(trials.params)):
        excess = _excess(trials, index)
        if math.isnan(excess):
            keys.append((math.inf, 0.0, 0.0))
            continue
        support = sum(trials.outcomes[index, k].support for k in trials.every_fold)
        keys.append((max(excess, 0), -support, -excess))
    return np.array([1 + sum(other < key for other in keys) for key in keys], np.int32)


def shortfall(trials: Trials) -> str:
    """A warning, if even the best candidate rejects too much."""
    best = int(ranks(trials).argmin())
    if not _excess(trials, best) > 0:
        return ""
    nu = float(trials.svm(best).nu)
    rejected = 1 - trials.table()[best].mean()
    return (
        f"No candidate rejects about nu={nu:g} of the held-out rows: the best rejects "
        f"{rejected:.1%}. It takes more rows, fewer features or a smoother kernel."
    )


def walk(trials: Trials, lattice: Lattice, start: int) -> int:
    """Try gammas from this step on, until the allowance is crossed. Return the best one's step."""
    steps: list[int] = []

    def within(step: int) -> bool:
        steps.append(step)
        trials.run([trials.add(lattice.params((step,) * len(lattice.axes)))], trials.every_fold)
        return _excess(trials, len(steps) - 1) <= 0

    if within(start) and lattice.has_width:
        misses = 0  # in a row; one may be noise
        while misses < 2 and steps[-1] < lattice.axes[0].most and not trials.out_of_time():
            misses = 0 if within(steps[-1] + 1) else misses + 1
    elif lattice.has_width:
        while steps[-1] > _LOOSEST and not trials.out_of_time() and not within(steps[-1] - 1):
            pass
    return steps[int(ranks(trials).argmin())]

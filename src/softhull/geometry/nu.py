"""The usable range of nu, and the models along it."""

import copy
import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from softhull._arrays import Floats, Table
from softhull.estimators.classifiers import SVC, NuSVC
from softhull.estimators.inputs import Sample
from softhull.kernels.base import Subset
from softhull.models import nu_limits, offsets
from softhull.models.formulations import RESOLUTION
from softhull.models.seeds import Seed
from softhull.models.training import Contests, Machine, Space, run_all
from softhull.solver import curvature
from softhull.solver.problem import Settings


@dataclass(frozen=True)
class NuRange:
    """Every nu with low < nu <= high gives a classifier that is not trivial.

    Attributes
    ----------
    low, high : float
        If low >= high, no nu works, and the range is false as a condition.
    bracket : (float, float)
        Proven bounds on the nu at which the hulls are `resolution` apart. `low` is the upper one.
    resolution : float
        A distance relative to the longest row in feature space, or 0 if `low` is exact.
    pairs : dict
        The range of each pair of classes. The fields above hold for all pairs at once.
    """

    low: float
    high: float
    bracket: tuple[float, float]
    resolution: float
    pairs: dict[tuple[Any, Any], "NuRange"] = field(default_factory=dict, repr=False)

    def __bool__(self) -> bool:
        return self.low < self.high

    def __contains__(self, nu: float) -> bool:
        return self.low < nu <= self.high

    def __str__(self) -> str:
        if not self:
            return f"no usable nu: the soft hulls overlap even at the largest, {self.high:.4g}"
        how = f"hulls at least {self.resolution:.2g} apart" if self.resolution else "exact"
        return f"{self.low:.4g} < nu <= {self.high:.4g} ({how})"


def nu_range(
    X: Table,
    y: Any,
    *,
    sample_weight: Any = None,
    resolution: float = RESOLUTION,
    effort: float = 10,
    **parameters: Any,
) -> NuRange:
    """The interval of nu in which the soft hulls of the classes are apart.

    Parameters
    ----------
    X, y, sample_weight
        As for `NuSVC.fit`.
    resolution : float, default=1e-6
        Hulls nearer than this, relative to the longest row in feature space, count as touching.
        It must be at least 1e-7. A linear kernel with up to 2,500 features needs none.
    effort : float, default=10
        The most work, in ordinary fits; small problems may take half a second. If it runs out
        first, the result is for the finest resolution that was reached, and says which.
    **parameters
        Those of NuSVC, such as kernel, gamma and class_weight.
    """
    if not (1e-7 <= resolution < 1 and effort >= 1):
        raise ValueError("resolution must be from 1e-7 up to 1, and effort at least 1.")
    template = _template(SVC, parameters)
    with template._prepared(X, y, sample_weight) as (_, sample, space, settings):
        return _range(template, sample, space, settings, resolution, effort)


def _template(kind: Any, parameters: dict[str, Any]) -> Any:
    for name in {"nu", "C", "probability", "warm_start"} & parameters.keys():
        raise TypeError(f"{name} does not apply here.")
    return kind(**parameters)


def _range(
    model: Any, sample: Sample, space: Space, settings: Settings, resolution: float, effort: float
) -> NuRange:
    if space.kernel.definite == "no" or curvature.is_negative(
        space.kernel, np.zeros(space.kernel.size), 0
    ):
        raise ValueError("The kernel is not positive semidefinite, so it has no soft hulls.")
    contests = Contests(sample.y, sample.weight)

    def job(index: int, settings: Settings) -> NuRange:
        contest = contests[index]
        found = nu_limits.bracket(
            Subset(space.kernel, contest.rows), contest, settings, resolution, effort
        )
        high = nu_limits.most_nu(contest)
        low = found.separate if found.separate < high * (1 - 1e-7) else high
        return NuRange(low, high, (min(found.overlapping, low), low), found.resolution)

    each = run_all(job, len(contests), space.kernel, settings)
    labels, low = model.classes_.tolist(), max(part.low for part in each)
    return NuRange(
        low,
        min(part.high for part in each),
        (max(part.bracket[0] for part in each), low),
        max(part.resolution for part in each),
        {(labels[a], labels[b]): part for (a, b), part in zip(contests.pairs, each, strict=True)},
    )


@dataclass(frozen=True)
class NuPath:
    """Models along nu. With more than two classes, each measure has a column for each pair.

    Attributes
    ----------
    nu : ndarray
    models : list of NuSVC
    distance : ndarray
        Between the soft hulls.
    C : ndarray
        With which SVC gives the same model.
    support_share, error_share : ndarray
        Of the weight: on support vectors, and on rows inside the margin or beyond. nu is between.
    """

    nu: Floats
    models: list[NuSVC] = field(repr=False)
    distance: Floats
    C: Floats
    support_share: Floats
    error_share: Floats


def nu_path(
    X: Table, y: Any, nus: int | ArrayLike = 20, *, sample_weight: Any = None, **parameters: Any
) -> NuPath:
    """Fit NuSVC for many values of nu, each started from its neighbour's solution.

    Parameters
    ----------
    X, y, sample_weight
        As for `NuSVC.fit`.
    nus : int or array-like, default=20
        The values, or how many to spread evenly over the usable range. That is found with little
        effort, so for most kernels it stops short of the costly values just above the limit.
    **parameters
        Those of NuSVC, such as kernel, gamma and class_weight.
    """
    template, automatic = _template(NuSVC, parameters), isinstance(nus, int | np.integer)
    values = np.array(nus, np.float64, ndmin=1)
    if (
        values.ndim != 1
        or not values.size
        or not (values > 0).all()
        or (not automatic and values.max() > 1)
    ):
        raise ValueError("nus must be a positive count, or values above 0 and at most 1.")
    template.nu = 1e-300 if automatic else float(values.max())  # which `_prepared` checks
    with template._prepared(X, y, sample_weight) as (X, sample, space, settings):
        if automatic:
            usable = _range(template, sample, space, replace(settings, progress=None), 1e-4, 1.5)
            if not usable:
                raise ValueError(f"There is {usable}.")
            values = np.linspace(usable.low, usable.high, int(values[0]) + 1)[1:]
        contests = Contests(sample.y, sample.weight)

        def job(index: int, settings: Settings) -> list[tuple[Machine, list[float]]]:
            contest, seed, found = contests[index], None, {}
            kernel, total = Subset(space.kernel, contest.rows), float(contest.weight.sum())
            for done, nu in enumerate(np.unique(values)[::-1], 1):
                solved = nu_limits.solve_nu(
                    float(nu), kernel, contest, replace(settings, progress=None), seed
                )
                seed = Seed.of(solved, contest)
                machine = offsets.machine(template.offset, solved, contest)
                size = np.abs(solved.solution.value)
                short = (size == contest.weight) & (
                    contest.y * solved.decisions() < 1 - settings.tol
                )
                distance = (
                    2 * max(solved.solution.standing.squared_norm, 0) ** 0.5 / float(size.sum())
                )
                shares = [float(contest.weight[rows].sum()) / total for rows in (size > 0, short)]
                found[nu] = machine, [distance, machine.factor, *shares]
                if settings.progress:
                    settings.progress(done / len(values))
            return [found[nu] for nu in values]

        results = run_all(job, len(contests), space.kernel, settings)
        models, doubts = [], []
        for k, nu in enumerate(values):
            model, machines = copy.copy(template), [result[k][0] for result in results]
            model.nu = float(nu)
            model._publish(X, sample, space, machines)
            models.append(model)
            doubts += model._doubts(sample, space, machines)
    for message in dict.fromkeys(doubts):
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    measures = np.array([[step[1] for step in result] for result in results]).T
    return NuPath(values, models, *(measures[..., 0] if len(results) == 1 else measures))

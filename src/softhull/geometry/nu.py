"""The usable range of nu, and the models along it."""

import warnings
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from softhull._arrays import Floats
from softhull.engine.settings import Settings
from softhull.engine.solvers.dual import curvature
from softhull.engine.solvers.dual.derivation import RESOLUTION
from softhull.engine.training.formulations.base import Solved
from softhull.engine.training.formulations.classification import CClassification
from softhull.engine.training.formulations.nu_limits import most_nu
from softhull.engine.training.functions import DecisionFunction
from softhull.engine.training.kernel.space import KernelSpace
from softhull.engine.training.trainer import Trainer
from softhull.estimators.classifiers import SVC, NuSVC
from softhull.estimators.common import Task
from softhull.geometry.bracket import bracket

Template = TypeVar("Template", SVC, NuSVC)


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
    pairs: dict[tuple[object, ...], "NuRange"] = field(default_factory=dict, repr=False)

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
    X: Any,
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
    with template._training(X, y, sample_weight) as task:
        return _range(task, resolution, effort)


def _template(kind: type[Template], parameters: dict[str, Any]) -> Template:
    for name in parameters:
        if name in ("nu", "C", "probability", "warm_start"):
            raise TypeError(f"{name} does not apply here.")
    return kind(**parameters)


def _range(task: Task, resolution: float, effort: float) -> NuRange:
    space = cast(KernelSpace, task.space)
    whole = space.prepared(movable=True).matrix
    if whole.definite == "no" or curvature.is_negative(whole, np.zeros(whole.size), 0):
        raise ValueError("The kernel is not positive semidefinite, so it has no soft hulls.")

    solver = space.solver(CClassification(1.0), task.data, task.settings)

    def job(number: int, settings: Settings) -> tuple[tuple[object, ...], NuRange]:
        matrix, part = solver.part(number)
        found = bracket(matrix, part, settings, resolution, effort)
        high = most_nu(part)
        low = found.separate if found.separate < high * (1 - 1e-7) else high
        return part.labels, NuRange(low, high, (min(found.overlapping, low), low), found.resolution)

    pairs = dict(Trainer.each_problem(job, solver, np.arange(solver.count), task.settings))
    low = max(part.low for part in pairs.values())
    return NuRange(
        low,
        min(part.high for part in pairs.values()),
        (max(part.bracket[0] for part in pairs.values()), low),
        max(part.resolution for part in pairs.values()),
        pairs,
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
    X: Any, y: Any, nus: int | ArrayLike = 20, *, sample_weight: Any = None, **parameters: Any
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
    template = _template(NuSVC, parameters)
    automatic = isinstance(nus, int | np.integer)
    values = np.array(nus, np.float64, ndmin=1)
    if (
        values.ndim != 1
        or not values.size
        or not (values > 0).all()
        or (not automatic and values.max() > 1)
    ):
        raise ValueError("nus must be a positive count, or values above 0 and at most 1.")
    measured: dict[object, list[list[float]]] = {}

    def measure(solved: Solved, function: DecisionFunction) -> None:
        part = solved.subproblem
        size = np.abs(solved.solution.beta)
        short = (size == part.weight) & (part.y * solved.decisions() < 1 - template.tol)
        distance = 2 * max(solved.solution.optimality.squared_norm, 0) ** 0.5 / float(size.sum())
        shares = [float(part.weight[rows].sum() / part.weight.sum()) for rows in (size > 0, short)]
        measured.setdefault(part.labels, []).append([distance, function.factor, *shares])

    with template._training(X, y, sample_weight) as task:
        if automatic:
            usable = _range(
                task._replace(settings=replace(task.settings, progress=None)), 1e-4, 1.5
            )
            if not usable:
                raise ValueError(f"There is {usable}.")
            values = np.linspace(usable.low, usable.high, int(values[0]) + 1)[1:]
        rising, place = np.unique(values, return_inverse=True)
        formulations = [replace(template._formulation(), nu=nu) for nu in rising[::-1].tolist()]
        space = replace(cast(KernelSpace, task.space), observe=measure)
        fits = list(Trainer(space, task.settings).fit(formulations, task.data))
    place = len(fits) - 1 - place
    models = [template._showing(fits[k].model, nu=formulations[k].nu) for k in place]
    for message in dict.fromkeys(message for k in place for message in fits[k].warnings):
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    subproblems = task.data.subproblems
    measures = np.array([measured[subproblems.labels(k)] for k in range(len(subproblems))])[
        :, place
    ].T
    return NuPath(values, models, *(measures[..., 0] if len(measured) == 1 else measures))

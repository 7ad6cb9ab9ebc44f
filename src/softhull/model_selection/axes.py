"""What to search when no grid is given: a lattice of powers of two, placed by the data."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple, cast

import numpy as np
from sklearn.base import clone, is_regressor
from sklearn.utils.extmath import row_norms

from softhull._arrays import Floats, count_rows
from softhull.engine.kernels.builtin import DistanceKernel, Linear
from softhull.engine.training.formulations.cost_path import ordinary_cost
from softhull.engine.training.formulations.nu_limits import tightest_limit
from softhull.engine.training.kernel.space import KernelSpace
from softhull.engine.training.linear.space import WeightSpace
from softhull.estimators import inputs
from softhull.estimators.classifiers import NuSVC
from softhull.estimators.common import Estimator
from softhull.estimators.linear_base import BaseLinear
from softhull.geometry.nu import nu_range
from softhull.model_selection.folds import Fold

Point = tuple[int, ...]  # steps along each axis

_ROUGH = 0.02  # the tolerance of a trial, in units of the margin or the targets' deviation
_ROUGH_GAP = 1e-3  # and for a linear model, whose tolerance is a relative gap


class Axis(NamedTuple):
    name: str
    origin: float
    ratio: float  # between neighbours; a step up makes the fit more flexible
    least: int
    most: int
    scan: tuple[int, ...]  # the steps to try first


class Lattice:
    def __init__(
        self,
        svm: Estimator,
        prefix: str,
        folds: Callable[[int], list[Fold]],
        count: int,
        fixed: frozenset[str],
    ) -> None:
        """`folds` gives the data of each SVM that is fitted on a fold."""
        self._svm = svm
        self._prefix = prefix
        self._folds = folds
        self._count = count
        self.has_width = False  # whether the first axis is the gamma of a kernel that decays
        fold = folds(0)[0]
        fixed = fixed | ({"gamma", "C", "epsilon", "nu"} - svm.get_params().keys())
        self.axes: list[Axis] = []
        probe = clone(svm)
        probe.verbose = False
        probe.device = "cpu"
        if "gamma" in svm._kernel_type().parameters and "gamma" not in fixed:
            typical, local = _distances(probe, fold)
            probe.gamma = _power_of_two(1 / typical)
            finer = range(7, min(round(math.log2(typical / local)), 16) + 1, 3)
            self.has_width = issubclass(svm._kernel_type(), DistanceKernel)
            scan = (-4, -2, 0, 2, 4, *finer) if self.has_width else (-2, 0)
            self.axes.append(Axis("gamma", probe.gamma, 2, -16, 20, scan))
        cost, unit = _cost_and_unit(probe, fold)
        linear = isinstance(svm, BaseLinear)
        self.rough_tol = _ROUGH_GAP if linear else _ROUGH * unit
        if hasattr(svm, "C"):
            scan = (-6, -3, 0, 3, 6) if linear else (-2, 0, 2)
            self.axes.append(Axis("C", _power_of_two(4 * cost), 2, -14, 32, scan))
        if hasattr(svm, "epsilon"):
            self.axes.append(Axis("epsilon", _power_of_two(unit / 8), 0.5, -3, 8, (0,)))
        if isinstance(svm, NuSVC):
            most = min(_largest_nu(probe, fold) for k in range(count) for fold in folds(k))
            # Just short of the limit, which the whole data may put a little lower.
            self.axes.append(Axis("nu", 0.49 * most, 2**-0.25, -4, 40, (-2, 0, 2, 6)))
        self.axes = [axis for axis in self.axes if axis.name not in fixed]
        self._least_nu = cache(self._find_least_nu)

    def params(self, point: Point) -> dict[str, float]:
        return {self._prefix + name: value for name, value in self._values(point).items()}

    def __contains__(self, point: Point) -> bool:
        if not all(a.least <= k <= a.most for a, k in zip(self.axes, point, strict=True)):
            return False
        values = self._values(point)
        if "nu" not in values or point[-1] == self.axes[-1].least:
            return True
        return values["nu"] > self._least_nu(values.get("gamma", self._svm.gamma))

    def _values(self, point: Point) -> dict[str, float]:
        return {a.name: a.origin * a.ratio**k for a, k in zip(self.axes, point, strict=True)}

    def _find_least_nu(self, gamma: float | str) -> float:
        svm = self._svm
        # Other kernels' limits are found with room to spare, and at a greater cost.
        count = self._count if svm._kernel_type() is Linear else 1
        folds = (fold for k in range(count) for fold in self._folds(k))
        names = "kernel", "degree", "coef0", "class_weight", "multi_class", "cache_size", "n_jobs"
        kernel: dict[str, Any] = {name: getattr(svm, name) for name in names} | {"gamma": gamma}
        try:
            return max(
                nu_range(f.X, f.y, sample_weight=f.weight, effort=4, **kernel).low for f in folds
            )
        except ValueError:  # an indefinite kernel has no hulls, and so no limit
            return 0.0


def _cost_and_unit(svm: Estimator, fold: Fold) -> tuple[float, float]:
    """A C at which a row can move its own decision value by about a unit, and that unit."""
    with svm._training(fold.X, fold.y, fold.weight) as task:
        data = task.data
        space = task.space
        formulation = svm._formulation()
        unit = (float(np.std(data.y)) or 1.0) if is_regressor(svm) else 1.0
        if isinstance(space, KernelSpace):
            matrix = space.prepared(formulation.movable).matrix
            return ordinary_cost(matrix, data.weight) * unit, unit
        space = cast(WeightSpace, space)
        size = float(np.mean(data.sample_weight * space.design.squared_norms)) or 1.0
        cost = 1 / (math.sqrt(size) if space.l1 else size)
        # A squared loss grows with the unit as the penalty does.
        return cost * (1.0 if formulation.loss(np.ones(1), np.ones(1)).squared else unit), unit


def _power_of_two(value: float) -> float:
    return math.ldexp(1, round(math.log2(value)))


def _distances(svm: Estimator, fold: Fold) -> tuple[float, float]:
    """The median of the kernel's distance between rows, and that to a row's tenth nearest.

    For kernels of inner products, both are the median squared length.
    """
    with svm._training(fold.X, fold.y, fold.weight) as task:
        space = cast(KernelSpace, task.space)
        kernel = space.kernel
        data = task.data
        count = len(data.rows)
        X = cast(Floats, data.X)
        few, many = (np.arange(0, count, -(-count // n)) for n in (200, 4000))
        if isinstance(kernel, DistanceKernel):  # A gamma of their own size gives distances back.
            unit = kernel.mean_distance(X[data.rows[many]], np.full(len(many), 1 / len(many)))
            probe = replace(kernel, gamma=1 / unit)
            matrix = space.device.training_kernel(probe, X, data.rows).matrix
            sizes = -unit * np.log(np.maximum(matrix.block(many, few), 1e-280))
        else:
            sizes = row_norms(X[data.rows[few]].astype(np.float64), squared=True)[None]
    apart = sizes > 1e-12 * sizes.max()
    if not apart.any():
        return 1.0, 1.0
    typical = float(np.median(sizes[apart]))
    nearest = np.sort(np.where(apart, sizes, typical))[:, :10][:, -1]
    return typical, min(float(np.median(nearest)), typical)


def _largest_nu(svm: NuSVC, fold: Fold) -> float:
    data = svm._data(fold.X, fold.y, inputs.weights(fold.weight, count_rows(fold.y)))
    return tightest_limit(data.subproblems)[1]

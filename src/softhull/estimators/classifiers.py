"""SVC, NuSVC and BudgetSVC."""

from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import Interval

from softhull._arrays import Floats
from softhull.estimators import export
from softhull.estimators.base import FRACTION, POSITIVE_C
from softhull.estimators.classification import BaseClassifier
from softhull.estimators.docstrings import with_common_parts
from softhull.estimators.inputs import Sample
from softhull.kernels.base import Kernel
from softhull.kernels.function import Function
from softhull.models import nu_limits
from softhull.models.budget import ImpossibleBudget, solve_budget
from softhull.models.formulations import CClassification, NuClassification, largest_nu
from softhull.models.seeds import Seed
from softhull.models.training import Contest, Machine, Solved, Space
from softhull.solver.problem import Settings


@with_common_parts
class SVC(BaseClassifier):
    """Support vector classification, in place of `sklearn.svm.SVC`.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a unit of margin error. Infinity asks for a hard margin.
    {kernel parameters}
    {classifier parameters}

    Attributes
    ----------
    {attributes}
    {classifier attributes}
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **BaseClassifier._parameter_constraints,
        "C": POSITIVE_C,
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str | Function = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool | str = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: int | np.random.RandomState | None = None,
        offset: str = "margin",
        warm_start: bool = False,
        max_time: float | None = None,
        n_jobs: int | None = None,
        device: Any = "cpu",
    ) -> None:
        self._store_parameters(locals())

    def _formulation(self) -> CClassification:
        return CClassification(float(self.C))


@with_common_parts
class NuSVC(BaseClassifier):
    """Classification by the nearest points of two soft hulls, in place of `sklearn.svm.NuSVC`.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the weight has margin errors, and at least this share supports. If
        the hulls overlap at this nu, the fit warns and uses the least one that it can resolve.
    {kernel parameters}
    {classifier parameters}

    Attributes
    ----------
    {attributes}
    {classifier attributes}
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **BaseClassifier._parameter_constraints,
        "nu": FRACTION,
    }

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: str | Function = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool | str = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: int | np.random.RandomState | None = None,
        offset: str = "margin",
        warm_start: bool = False,
        max_time: float | None = None,
        n_jobs: int | None = None,
        device: Any = "cpu",
    ) -> None:
        self._store_parameters(locals())

    def _formulation(self) -> NuClassification:
        return NuClassification(float(self.nu))

    def _solve(
        self, kernel: Kernel, contest: Contest, settings: Settings, seed: Seed | None
    ) -> Solved:
        return nu_limits.solve_nu(float(self.nu), kernel, contest, settings, seed)

    def _doubts(
        self, sample: Sample, space: Space, machines: list[Machine], polished: bool = True
    ) -> list[str]:
        used = [machine for machine in machines if machine.certificate.reason != "trivial"]
        messages = super()._doubts(sample, space, used, polished)
        nus, totals = np.ravel(self.nu_), np.bincount(sample.y, sample.weight)
        hopeless = [
            k for k, machine in enumerate(machines) if machine.certificate.reason == "trivial"
        ]
        raised = [k for k in np.flatnonzero(nus > self.nu).tolist() if k not in hopeless]
        pairs = self._contests(sample).pairs if hopeless or raised else []

        def name(k: int, others: int) -> str:
            first, second = self.classes_[list(pairs[k])].tolist()
            more = f" (and of {others} more pairs)" if others else ""
            return f"The soft hulls of classes {first!r} and {second!r}{more}"

        if hopeless:
            messages.append(
                f"{name(hopeless[0], len(hopeless) - 1)} overlap for every nu, so no nu gives a "
                "classifier, and the heavier class is always chosen. Try another kernel or gamma, "
                'or class_weight="balanced".'
            )
        if raised:
            k = max(raised, key=lambda k: nus[k])
            most = largest_nu(*totals[list(pairs[k])])
            messages.append(
                f"{name(k, len(raised) - 1)} overlap at nu={self.nu}, or lie too close to resolve. "
                f"The usable range of nu is about {nus[k]:.4g} to {most:.4g}. The model is that "
                "of the least nu that could be resolved, which is in nu_."
            )
        return messages

    def _check_classes(self, totals: Floats) -> None:
        if len(totals) < 2:
            raise ValueError(
                "The specified nu is infeasible, as any is: only one class has rows with weight."
            )
        lightest, heaviest = totals.argmin(), totals.argmax()
        limit = largest_nu(totals[lightest], totals[heaviest])
        if self.nu > limit * (1 + 1e-12):
            first, second = self.classes_[[lightest, heaviest]].tolist()
            raise ValueError(
                f"The specified nu is infeasible: nu={self.nu} exceeds {limit:.12g}, the limit for "
                f"classes {first!r} and {second!r}, which is twice the lighter one's share of "
                'their weight. Lower nu, or use class_weight="balanced", which allows any nu.'
            )


@with_common_parts
class BudgetSVC(BaseClassifier):
    """The classifier with the widest margin whose total slack is within a budget.

    A row's slack is its shortfall from the margin, as a share of the margin, so a misclassified
    row has more than 1. The model is the SVC whose C, in `C_`, spends the budget.

    Parameters
    ----------
    budget : float, default=None
        The weighted sum of slack for each pair of classes. None is what C=1 would spend.
    {kernel parameters}
    {classifier parameters}

    Attributes
    ----------
    {attributes}
    {classifier attributes}
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **BaseClassifier._parameter_constraints,
        "budget": [Interval(Real, 0, None, closed="left"), None],
    }

    def __init__(
        self,
        *,
        budget: float | None = None,
        kernel: str | Function = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool | str = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: int | np.random.RandomState | None = None,
        offset: str = "margin",
        warm_start: bool = False,
        max_time: float | None = None,
        n_jobs: int | None = None,
        device: Any = "cpu",
    ) -> None:
        self._store_parameters(locals())

    def _formulation(self) -> CClassification:
        return CClassification(1.0)

    def _solve(
        self, kernel: Kernel, contest: Contest, settings: Settings, seed: Seed | None
    ) -> Solved:
        if self.budget is None:
            return super()._solve(kernel, contest, settings, seed)
        try:
            return solve_budget(float(self.budget), kernel, contest, settings, seed)
        except ImpossibleBudget as limits:
            first, second = self.classes_[list(contest.classes)].tolist()
            least = f"{limits.least:.6g}" if limits.exact else f"about {limits.least:.4g}"
            raise ValueError(
                f"budget={self.budget} is impossible for classes {first!r} and {second!r}. The "
                f"possible range is from {least}, the least slack that could be reached, up to but "
                f"not including {limits.most:.6g}, from where the margin is unbounded."
            ) from None

    def _standard_form(self) -> SVC:
        plain: SVC = export.recast(SVC, self)
        plain.C = float(np.median(self.C_))
        return plain

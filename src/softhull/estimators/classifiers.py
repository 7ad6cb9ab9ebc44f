"""SVC, NuSVC and BudgetSVC."""

from numbers import Real
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from softhull._sklearn import Interval, StrOptions
from softhull.engine.kernels.base import Function
from softhull.engine.training.formulations.budget import SlackBudget
from softhull.engine.training.formulations.classification import CClassification
from softhull.engine.training.formulations.nu_classification import NuClassification
from softhull.estimators.base import FRACTION, POSITIVE_C
from softhull.estimators.classification import BaseClassifier
from softhull.estimators.docstrings import with_common_parts
from softhull.estimators.inputs import Constraints
from softhull.estimators.labels import ClassWeight

if TYPE_CHECKING:
    import torch


_MULTI_CLASS = [StrOptions({"ovo", "ovr"})]


@with_common_parts
class SVC(BaseClassifier):
    """Support vector classification, in place of `sklearn.svm.SVC`.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a unit of margin error. Infinity asks for a hard margin.
    {kernel parameters}
    {classifier parameters}
    {multi_class}

    Attributes
    ----------
    {attributes}
    {classifier attributes}
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **BaseClassifier._parameter_constraints,
        "C": POSITIVE_C,
        "multi_class": _MULTI_CLASS,
    }
    _standard_name = "SVC"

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
        class_weight: ClassWeight = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: int | np.random.RandomState | None = None,
        multi_class: str = "ovo",
        offset: str = "margin",
        warm_start: bool = False,
        max_time: float | None = None,
        n_jobs: int | None = None,
        device: "str | torch.device" = "cpu",
    ) -> None:
        self._store_parameters(locals())

    def _formulation(self) -> CClassification:
        return CClassification(float(self.C), offset=self.offset)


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
    {multi_class}

    Attributes
    ----------
    {attributes}
    {classifier attributes}
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **BaseClassifier._parameter_constraints,
        "nu": FRACTION,
        "multi_class": _MULTI_CLASS,
    }
    _standard_name = "NuSVC"
    _one_class_left = (
        "The specified nu is infeasible, as any is: only one class has rows with weight."
    )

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
        class_weight: ClassWeight = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: int | np.random.RandomState | None = None,
        multi_class: str = "ovo",
        offset: str = "margin",
        warm_start: bool = False,
        max_time: float | None = None,
        n_jobs: int | None = None,
        device: "str | torch.device" = "cpu",
    ) -> None:
        self._store_parameters(locals())

    def _formulation(self) -> NuClassification:
        return NuClassification(float(self.nu), offset=self.offset)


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

    _parameter_constraints: ClassVar[Constraints] = {
        **BaseClassifier._parameter_constraints,
        "budget": [Interval(Real, 0, None, closed="left"), None],
    }
    multi_class = "ovo"  # A budget is for a pair of classes, so this is no parameter.
    _standard_name = "SVC"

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
        class_weight: ClassWeight = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: int | np.random.RandomState | None = None,
        offset: str = "margin",
        warm_start: bool = False,
        max_time: float | None = None,
        n_jobs: int | None = None,
        device: "str | torch.device" = "cpu",
    ) -> None:
        self._store_parameters(locals())

    def _formulation(self) -> SlackBudget:
        return SlackBudget(1.0, budget=self.budget, offset=self.offset)

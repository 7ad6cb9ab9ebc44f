"""SVC and NuSVC."""

from typing import Any, ClassVar

import numpy as np

from softhull._arrays import Floats
from softhull.estimators.base import FRACTION, POSITIVE_C
from softhull.estimators.classification import BaseClassifier
from softhull.estimators.docstrings import with_common_parts
from softhull.kernels.function import Function
from softhull.models.formulations import CClassification, NuClassification, largest_nu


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
    classes_, class_weight_, probA_, probB_
        As in scikit-learn. A class without weight is left out.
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
        max_time: float | None = None,
        n_jobs: int | None = None,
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
        At most this share of the weight has margin errors, and at least this share supports.
    {kernel parameters}
    {classifier parameters}

    Attributes
    ----------
    {attributes}
    classes_, class_weight_, probA_, probB_
        As in scikit-learn. A class without weight is left out.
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
        max_time: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._store_parameters(locals())

    def _formulation(self) -> NuClassification:
        return NuClassification(float(self.nu))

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

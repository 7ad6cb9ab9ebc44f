"""What all estimators share: the course of a fit, its attributes, and prediction in batches."""

import copy
import math
import time
import warnings
from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
import sklearn
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from softhull._arrays import Floats, Indices, Table, count_rows, spans, take_rows
from softhull.estimators import explanations, export, inputs, state
from softhull.estimators.inputs import Sample
from softhull.estimators.lazy import is_lazy
from softhull.estimators.running import computing, device_for, progress_bar
from softhull.estimators.warm import Earlier, train
from softhull.kernels import expansions
from softhull.kernels.base import Kernel
from softhull.kernels.device import CPU, Device
from softhull.kernels.formula import Formula, overflow
from softhull.kernels.frame import widened
from softhull.models import pairs
from softhull.models.formulations import Formulation
from softhull.models.seeds import Seed, solve_from
from softhull.models.training import (
    Contest,
    KernelChoice,
    Machine,
    Solved,
    Space,
)
from softhull.solver.certificate import Certificate, combined
from softhull.solver.problem import Settings

STATE_FORMAT = 1  # of pickles, which hold plain data only and so outlive any internal class

POSITIVE_C = [Interval(Real, 0, None, closed="right")]
FRACTION = [Interval(Real, 0, 1, closed="right")]


class BaseSVM(BaseEstimator, metaclass=ABCMeta):
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "kernel": [StrOptions({"linear", "poly", "rbf", "sigmoid", "precomputed"}), callable],
        "degree": [Interval(Integral, 0, 2**31, closed="left")],
        "gamma": [StrOptions({"scale", "auto"}), Interval(Real, 0, None, closed="left")],
        "coef0": [Interval(Real, None, None, closed="neither")],
        "tol": [Interval(Real, 0, None, closed="neither")],
        "shrinking": ["boolean"],
        "cache_size": [Interval(Real, 0, None, closed="neither")],
        "verbose": ["verbose"],
        "max_iter": [Interval(Integral, -1, None, closed="left")],
        "warm_start": ["boolean"],
        "device": [str, HasMethods("__enter__")],  # or a torch.device, without importing it
        "max_time": [Interval(Real, 0, None, closed="right"), None],
        "n_jobs": [
            Interval(Integral, 1, None, closed="left"),
            Interval(Integral, None, -1, closed="right"),
            None,
        ],
    }

    def _store_parameters(self, arguments: dict[str, Any]) -> None:
        """Takes a constructor's locals()."""
        for name in self._parameter_constraints.keys() & arguments.keys():
            setattr(self, name, arguments[name])

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__module__.startswith("softhull.") and not cls.__name__.startswith("Base"):
            cls.__module__ = "softhull"  # pickles then name it where it will always be

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    @abstractmethod
    def _formulation(self) -> Formulation: ...

    @abstractmethod
    def _sample(self, y: Any, weight: Floats) -> Sample:
        """Check the targets, and pick the rows that take part."""

    def _contests(self, sample: Sample) -> Sequence[Contest]:
        offset = float(np.median(sample.y))
        return [Contest(np.arange(len(sample.rows)), sample.y - offset, sample.weight, offset)]

    def fit(self, X: Table, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If that fails or is interrupted, an earlier fit stays as it was.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            For kernel="precomputed", the Gram matrix.
        y : array-like of shape (n_samples,)
            Labels or targets.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k acts as k copies of the row, and 0 as leaving it out.
        """
        former = self.__dict__.copy()
        earlier = Earlier(self) if "_cache" in former and self.warm_start else None
        try:
            with self._prepared(X, y, sample_weight) as (X, sample, space, settings):
                ((machines, _),) = train([self], space, sample, settings, [earlier], sample.rows)
                self._publish(X, sample, space, machines)
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(former)
            raise
        for message in self._doubts(sample, space, machines):
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    @contextmanager
    def _prepared(
        self, X: Table, y: Any, sample_weight: Any
    ) -> Iterator[tuple[Table, Sample, Space, Settings]]:
        """Check everything, and set up the kernel, the threads and the progress bar."""
        started = time.monotonic()
        inputs.check_parameters(self)
        device = self._device(self.kernel)
        if self.device == "dask" and is_lazy(X):
            X = inputs.remote_table(self, X)
        else:
            X = inputs.table(self, X, self.kernel, fitting=True)
        sample = self._sample(y, inputs.weights(sample_weight, count_rows(X)))
        title = f"Fitting {type(self).__name__}"
        with computing(self.n_jobs), progress_bar(title, self.verbose) as progress:
            settings = Settings(
                tol=float(self.tol),
                max_steps=math.inf if self.max_iter == -1 else int(self.max_iter),
                deadline=started + (self.max_time or math.inf),
                shrinking=bool(self.shrinking),
                cache_bytes=float(self.cache_size) * 2**20,
                progress=progress,
            )
            built_in = not callable(self.kernel) and self.kernel != "precomputed"
            self.gamma_ = inputs.resolve_gamma(self.gamma, X, sample) if built_in else 0.0
            self._kernel = self.kernel, int(self.degree), float(self.coef0)
            movable = self._formulation().movable
            space = Space.of(self._choice(), X, sample.rows, movable, settings.cache_bytes, device)
            self._check_space(space)
            yield X, sample, space, settings

    def _device(self, kernel: Any) -> Device:
        device = device_for(self.device, self.cache_size)
        if device is not CPU and (callable(kernel) or kernel == "precomputed"):
            raise ValueError(
                f"device={self.device!r} computes the linear, poly, rbf and sigmoid kernels. A "
                "function or a precomputed kernel needs device='cpu'."
            )
        return device

    def _check_space(self, space: Space) -> None:
        """Refuse a kernel that the model cannot use."""

    def _sibling(self, sample: Sample, changes: dict[str, Any]) -> Self:
        """Within `_prepared`, a copy with new values that leave the sample and space the same."""
        sibling = copy.copy(self)
        sibling.__dict__.update(changes)
        return sibling

    def _doubts(
        self, sample: Sample, space: Space, machines: list[Machine], polished: bool = True
    ) -> list[str]:
        return explanations.doubts(vars(self), space, machines, polished)

    def _choice(self) -> KernelChoice:
        """The kernel as it was fitted, whatever has been set since."""
        kernel, degree, coef0 = self._kernel
        if callable(kernel) or kernel == "precomputed":
            return kernel  # type: ignore[no-any-return]
        return Formula.of(kernel, self.gamma_, degree, coef0)

    def _solve(
        self, kernel: Kernel, contest: Contest, settings: Settings, seed: Seed | None
    ) -> Solved:
        return solve_from(seed, self._formulation(), kernel, contest, settings)

    def _machine(
        self, solved: Solved, contest: Contest, sample: Sample, settings: Settings
    ) -> Machine:
        return Machine.of(solved, contest)

    def _layout(self, sample: Sample, machines: list[Machine]) -> tuple[Indices, Indices, Floats]:
        """The support rows, their number in each class, and their coefficients."""
        return machines[0].rows, np.array([len(machines[0].rows)]), machines[0].coef[None]

    def _publish(self, X: Table, sample: Sample, space: Space, machines: list[Machine]) -> None:
        support, n_support, dual_coef = self._layout(sample, machines)
        support, choice = sample.rows[support], self._choice()
        intercept = np.array([machine.intercept for machine in machines])
        if not (np.isfinite(dual_coef).all() and np.isfinite(intercept).all()):
            raise overflow()
        sparse = sp.issparse(X) and isinstance(choice, Formula)
        self.support_, self.n_support_ = support.astype(np.int32), n_support.astype(np.int32)
        self.dual_coef_: Table = (
            _as_configured(state.every_entry_stored(dual_coef)) if sparse else dual_coef
        )
        self.support_vectors_ = np.empty((0, 0))
        self._normals = self._kept = None
        for name in state.IMPORTED_ONLY:
            self.__dict__.pop(name, None)
        if isinstance(choice, Formula):
            vectors = X[support].astype(np.float64, copy=False)
            self.support_vectors_ = (
                _as_configured(vectors) if sparse else np.ascontiguousarray(vectors)
            )
            if choice.name == "linear":
                normals, shifts = space.normals(machines, X.shape[1] if sparse else None)
                self._normals, intercept = (
                    _as_configured(normals) if sparse else normals,
                    intercept - shifts,
                )
        elif callable(choice):
            # Rows of other kinds are opaque, so the function gets them whole, as it did in fit.
            self._kept = take_rows(X, support) if hasattr(X, "shape") else copy.copy(X)
        self.intercept_ = intercept
        self._costs = np.array([machine.factor * machine.formulation.cost for machine in machines])
        self.shape_fit_ = X.shape if hasattr(X, "shape") else (len(X),)
        self.n_iter_: Any = machines[0].steps
        self.certificate_ = combined([machine.certificate for machine in machines])
        reasons = {part.reason for part in self.certificate_.parts}
        self.fit_status_ = int(not reasons <= {"optimal", "indefinite"})
        self._cache: dict[Any, expansions.Expansion] = {}  # by device

    @property
    def coef_(self) -> Table:
        """The normal vectors of a linear kernel, one row for each decision function."""
        if getattr(self, "_normals", None) is None:
            raise AttributeError("coef_ is only available after a fit with the linear kernel.")
        coef: Any = self._normals
        (coef.data if sp.issparse(coef) else coef).flags.writeable = False
        return coef

    @property
    def _gamma(self) -> float:
        """Where code written for scikit-learn looks for the resolved gamma."""
        return self.gamma_

    def _mixing(self) -> Table:
        dual_coef = self.dual_coef_.toarray() if sp.issparse(self.dual_coef_) else self.dual_coef_
        return pairs.mixing(dual_coef, self.n_support_.astype(np.int64))

    def _build_expansion(self) -> expansions.Expansion:
        choice, device = self._choice(), self._device(self._kernel[0])
        if self._normals is not None:
            return expansions.LinearExpansion(self._normals)
        if isinstance(choice, Formula):
            return device.expansion(choice, self.support_vectors_, self._mixing())
        support = self.support_.astype(np.int64)
        if isinstance(choice, str):
            return expansions.PrecomputedExpansion(support, self._mixing())
        if hasattr(self._kept, "shape"):
            support = np.arange(len(support))
        return expansions.FunctionExpansion(choice, self._kept, support, self._mixing())

    def _decisions(self, expansion: expansions.Expansion, X: Table, for_votes: bool) -> Floats:
        """A row for each decision function, and a column for each row of X.

        `for_votes` allows rough values, so long as they elect the label that exact ones would.
        """

        def in_doubt(sums: Floats, pair_error: Floats, row_error: Floats) -> Indices:
            return pairs.undecided(
                sums, np.array(self.intercept_, float), pair_error, row_error, len(self.n_support_)
            )

        sums = expansion.sums_for_labels(X, in_doubt) if for_votes else expansion.sums(X)
        sums += self.intercept_[:, None]
        return sums

    def _check_is_fitted(self) -> None:
        if "_cache" not in self.__dict__:
            check_is_fitted(self, "_cache")

    def _predict_with(
        self, X: Table, finish: Callable[[Floats], NDArray[Any]], for_votes: bool = False
    ) -> NDArray[Any]:
        """Turn each batch's decision values into results, which have a row for each row of X."""
        self._check_is_fitted()
        if "_open_width" in self.__dict__ and len(shape := np.shape(X)) == 2:
            if sp.issparse(X) and shape[1] < self.n_features_in_:
                X = widened(X, self.n_features_in_)
            elif shape[1] > self.n_features_in_:
                return self._for_width(shape[1])._predict_with(X, finish, for_votes)
        return self._predict_checked(
            inputs.table(self, X, self._kernel[0], fitting=False), finish, for_votes
        )

    def _for_width(self, width: int) -> Self:
        """A LIBSVM file does not name the features in which every support vector is zero."""
        wider = copy.copy(self)
        wider.n_features_in_ = width
        if self._kernel[0] != "precomputed":
            wider.support_vectors_ = widened(self.support_vectors_, width)
        if self._normals is not None:
            wider._normals = widened(self._normals, width)
        return wider

    def _predict_checked(
        self, X: Table, finish: Callable[[Floats], NDArray[Any]], for_votes: bool = False
    ) -> NDArray[Any]:
        count, out = count_rows(X), np.empty(0)
        with computing(self.n_jobs):
            if self.device not in self._cache:
                self._cache[self.device] = self._build_expansion()
            expansion = self._cache[self.device]
            for batch in spans(count, expansion.batch):
                decisions = self._decisions(
                    expansion, X if count <= expansion.batch else take_rows(X, batch), for_votes
                )
                if not np.isfinite(decisions).all():
                    raise ValueError(
                        "Decision values overflow float64: X has values too large for this model."
                    )
                result = finish(decisions)
                if batch.start == 0:
                    out = np.empty((count, *result.shape[1:]), result.dtype)
                out[batch] = result
        return out

    def _standard_form(self) -> "BaseSVM":
        """See `export.standard_form`."""
        return self

    def to_sklearn(self) -> Any:
        """The fitted estimator of `sklearn.svm` that predicts the same.

        BudgetSVC gives an SVC, and SVDD with the rbf kernel a OneClassSVM.
        """
        return export.to_sklearn(self)

    def onnx_parser(self) -> Callable[..., None]:
        """skl2onnx asks this of an estimator that it does not know."""
        return lambda scope, inputs: export.stand_in_for_onnx(self, scope)

    def __getstate__(self) -> dict[str, Any]:
        stored = {**self.__dict__, "_format": STATE_FORMAT}
        if stored.pop("_cache", None) is not None:
            stored["certificate_"] = tuple(dict(vars(part)) for part in self.certificate_.parts)
        return stored

    def __setstate__(self, stored: dict[str, Any]) -> None:
        stored = dict(stored)
        if stored.pop("_format") > STATE_FORMAT:
            raise ValueError("This model was stored by a newer softhull. Upgrade to open it.")
        if "certificate_" in stored:
            parts = [Certificate(**part) for part in stored["certificate_"]]
            stored |= {"certificate_": combined(parts), "_cache": {}}
        self.__dict__.update(stored)


def _as_configured(matrix: Table) -> Table:
    as_array = sklearn.get_config()["sparse_interface"] == "sparray"
    return sp.csr_array(matrix) if as_array else sp.csr_matrix(matrix)

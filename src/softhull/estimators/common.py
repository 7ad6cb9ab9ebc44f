"""What all estimators share: they check the input, call the Trainer, and show the model."""

import copy
import math
import time
from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self

from sklearn.base import BaseEstimator

from softhull._arrays import Rows
from softhull._pickling import PickledByPublicName
from softhull._sklearn import HasMethods, Interval, is_replaced_by
from softhull.engine.devices import device_for
from softhull.engine.devices.base import Device
from softhull.engine.kernels.base import Kernel
from softhull.engine.models.model import Model
from softhull.engine.settings import Settings
from softhull.engine.training.data import TrainingData
from softhull.engine.training.formulations.base import Formulation
from softhull.engine.training.space import Space
from softhull.engine.training.trainer import Trainer
from softhull.estimators import converter, inputs
from softhull.estimators.batching import USUAL_CACHE_SIZE
from softhull.estimators.inputs import Constraints
from softhull.estimators.running import computing, jobs_allowed, progress_bar, report, supervision
from softhull.formats import migrations, state
from softhull.formats.schema import FORMAT, State


class Task(NamedTuple):
    """A fit's checked input."""

    space: Space
    data: TrainingData
    settings: Settings


class _StandIn(ABCMeta):
    def __instancecheck__(cls, instance: object) -> bool:
        """While `sklearn.svm` hands out a class of ours, its own models count as of that class."""
        return super().__instancecheck__(instance) or is_replaced_by(instance, cls)


class Estimator(PickledByPublicName, BaseEstimator, metaclass=_StandIn):
    _standard_name: ClassVar[str]  # of the estimator in sklearn.svm that can hold its model
    _fitted_names: ClassVar[frozenset[str]]  # that a model file may hold
    _parameter_constraints: ClassVar[Constraints] = {
        "tol": [Interval(Real, 0, None, closed="neither")],
        "verbose": ["verbose"],
        "max_iter": [Interval(Integral, -1, None, closed="left")],
        "warm_start": ["boolean"],
        "max_time": [Interval(Real, 0, None, closed="right"), None],
        "n_jobs": [
            Interval(Integral, 1, None, closed="left"),
            Interval(Integral, None, -1, closed="right"),
            None,
        ],
        "device": [str, HasMethods("__enter__")],  # or a torch.device, without importing it
    }

    def _store_parameters(self, arguments: dict[str, object]) -> None:
        """Takes a constructor's locals()."""
        for name in self._parameter_constraints.keys() & arguments.keys():
            setattr(self, name, arguments[name])

    def __init_subclass__(cls, **kwargs: object) -> None:
        super().__init_subclass__(**kwargs)
        converter.register(cls)

    @abstractmethod
    def _kernel_type(self) -> type[Kernel]: ...

    @abstractmethod
    def _formulation(self) -> Formulation: ...

    @abstractmethod
    def _task(self, X: Any, y: Any, sample_weight: Any, settings: Settings, device: Device) -> Task:
        """Check the data."""

    @abstractmethod
    def _rows_to_predict(self, X: Any) -> Rows:
        """Check new rows in full, against those that `_task` was given."""

    @abstractmethod
    def _show(self, model: Model) -> None:
        """Make the model this estimator's fit."""

    @property
    @abstractmethod
    def _model(self) -> Model:
        """The fit, with any edits of its attributes."""

    @abstractmethod
    def _stored(self) -> State:
        """The attributes as pickles and model files hold them."""

    @abstractmethod
    def _restore(self, stored: State) -> None: ...

    @abstractmethod
    def _check_stored(self, stored: State) -> None:
        """Raise a ValueError unless the parameters and this state form a usable model."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If that fails or is interrupted, an earlier fit stays as it was.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            For kernel="precomputed", the Gram matrix.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Labels or targets. For a classifier, a matrix holds 0 and 1, and may be sparse.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k acts as k copies of the row, and 0 as leaving it out.
        """
        former = self.__dict__.copy()
        start = self._model if "certificate_" in former and self.warm_start else None
        try:
            with self._training(X, y, sample_weight) as task:
                trainer = Trainer(task.space, task.settings)
                (fit,) = trainer.fit([self._formulation()], task.data, [start])
            self._show(fit.model)
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(former)
            raise
        report(fit)
        return self

    @contextmanager
    def _training(self, X: Any, y: Any, sample_weight: Any) -> Iterator[Task]:
        """Check everything, and set up the device, the threads and the progress bar."""
        settings = self._settings()
        search = supervision.get()
        device = device_for(self.device, getattr(self, "cache_size", 0))
        with device.session(), computing(jobs_allowed(self.n_jobs)):
            task = self._task(X, y, sample_weight, settings, device)
            settings = search.limited(settings, len(task.data.rows)) if search else settings
            with progress_bar(f"Fitting {type(self).__name__}", self.verbose) as progress:
                yield task._replace(
                    settings=replace(settings, progress=progress) if progress else settings
                )

    def _settings(self) -> Settings:
        """Check the parameters. The time of a fit counts from here."""
        started = time.monotonic()
        inputs.check_parameters(self)
        return Settings(
            tol=float(self.tol),
            max_steps=math.inf if self.max_iter == -1 else int(self.max_iter),
            deadline=started + (self.max_time or math.inf),
            max_time=self.max_time,
            shrinking=bool(getattr(self, "shrinking", True)),
            cache_bytes=float(getattr(self, "cache_size", USUAL_CACHE_SIZE)) * 2**20,
        )

    def _showing(self, model: Model, **changes: object) -> Self:
        """A copy with this model as its fit, and these other attributes."""
        other = copy.copy(self)
        other.__dict__.update(changes)
        other._show(model)
        return other

    def onnx_parser(self) -> Callable[..., None]:
        """skl2onnx calls this for an estimator whose outputs are not read by a wrapper."""
        return lambda scope, inputs: converter.mark_as_parsed(self, scope)

    def __getstate__(self) -> State:
        stored = self._stored()
        if "certificate_" in stored:
            stored["certificate_"] = state.stored_certificate(self.certificate_)
        return stored | {"_format": FORMAT}

    @classmethod
    def _migrated(cls, stored: State) -> State:
        return migrations.estimator(stored, [kind.__name__ for kind in cls.__mro__])

    def __setstate__(self, stored: State) -> None:
        stored = self._migrated(stored)
        if "certificate_" in stored:
            stored["certificate_"] = state.restored_certificate(stored["certificate_"])
        del stored["_format"]
        self._restore(stored)

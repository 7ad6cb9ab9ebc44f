"""What the user has fixed about the model."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from softhull.automatic.wishes import Wishes
from softhull.cli.training.dataset import Dataset
from softhull.cli.training.scores import METRICS
from softhull.cli.training.targets import Label
from softhull.encoding.spelling import category_key
from softhull.engine.kernels import kernel_type
from softhull.estimators import inputs
from softhull.estimators.classifiers import SVC, NuSVC
from softhull.estimators.linear import LinearSVC, LinearSVR
from softhull.estimators.novelty import SVDD, OneClassSVM
from softhull.estimators.regressors import SVR, NuSVR
from softhull.tables.model import task_of
from softhull.tables.sheet import listed

MODELS = {
    kind.__name__.lower(): kind
    for kind in (SVC, NuSVC, SVR, NuSVR, OneClassSVM, SVDD, LinearSVC, LinearSVR)
}
TUNABLE = ("gamma", "C", "nu", "epsilon")


class _Models(NamedTuple):
    """The models for one task."""

    usual: type
    with_nu: type  # that which --nu asks for
    linear: type | None


_MODELS_FOR = {
    "classification": _Models(SVC, NuSVC, LinearSVC),
    "regression": _Models(SVR, NuSVR, LinearSVR),
    "novelty": _Models(OneClassSVM, OneClassSVM, None),
}
_WIDE = 500  # columns; with more of them than rows too, the classes can be parted by a plane
_NOVELTY_NU = 0.05
_OF_ANY_MODEL = {"class_weight", "probability", "n_jobs", "device"}


@dataclass(frozen=True)
class Recipe:
    model: str | None
    given: dict[str, object]  # arguments of the estimator, with class_weight as it was typed
    seed: int = 0
    max_time: float | None = None
    metric: str | None = None
    vectors: int | None = None

    def task(self, asked: str | None) -> str | None:
        """A model implies its task."""
        implied = task_of(MODELS[self.model]()) if self.model else asked
        if asked and implied != asked:
            raise ValueError(f"--model {self.model} is for {implied}, not for --task {asked}.")
        return implied

    def is_automatic(self, data: Dataset) -> bool:
        """Whether no flag fixes any part of the model, so that AutoSVC or AutoSVR chooses it."""
        free = not (self.model or self.vectors) and self.given.keys() <= _OF_ANY_MODEL
        return free and data.task != "novelty"

    def wishes(self, data: Dataset, scoring: str | None) -> Wishes:
        given = self._estimator(
            _MODELS_FOR[data.task].usual, data
        ).get_params()  # which checks them
        return Wishes(
            class_weight=given.get("class_weight"),
            probability=given.get("probability", False),
            scoring=scoring,
            seed=self.seed,
            n_jobs=given["n_jobs"],
            device=given["device"],
        )

    def main_metric(self, data: Dataset) -> str:
        known = list(METRICS[data.task])
        if not self.metric:
            return "balanced_accuracy" if self.given.get("class_weight") else known[0]
        if self.metric not in known:
            choice = (
                "It is tuned without labels"
                if data.task == "novelty"
                else f"Choose from {listed(known)}"
            )
            raise ValueError(f"--metric {self.metric} does not apply to {data.task}. {choice}.")
        if self.metric == "auc" and len(data.labels) > 2:
            count = len(data.labels)
            raise ValueError(f"--metric auc is for two classes, and {data.target!r} has {count}.")
        return self.metric

    def estimators(self, data: Dataset) -> list[BaseEstimator]:
        """Where flags fix a part of the model. It is linear for text or width, if it can be."""
        models = _MODELS_FOR[data.task]
        linear = models.linear
        kinds = [models.with_nu if "nu" in self.given else models.usual]
        texts = sum(feature.kind == "text" for feature in data.features.others.values())
        if self.model:
            kinds = [MODELS[self.model]]
        elif (
            linear
            and not self.vectors
            and self.given.keys() <= linear().get_params().keys()
            and self.given.get("device", "dask") == "dask"
        ):
            if len(data.features) > max(_WIDE, data.rows) or len(data.features) <= 3 * texts:
                kinds = [linear]
            elif texts:
                kinds = [linear, *kinds]
        if self.vectors and kinds[0] not in (SVC, NuSVC, SVR, NuSVR):
            raise ValueError(
                f"--vectors is for svc, nusvc, svr and nusvr, not {kinds[0].__name__}."
            )
        return [self._estimator(kind, data) for kind in kinds]

    def _estimator(self, kind: type, data: Dataset) -> BaseEstimator:
        task = data.task
        model = kind()
        given = dict(self.given)
        kernel = kernel_type(str(given["kernel"])) if "kernel" in given else model._kernel_type()
        for name in given:
            flag = "--" + name.replace("_", "-")
            if name not in model.get_params():
                hint = "" if self.model else " --task or --model chooses another."
                raise ValueError(
                    f"{flag} does not apply to {kind.__name__}, a model for {task}.{hint}"
                )
            if name in vars(kernel()) and name not in kernel.parameters:
                raise ValueError(f"{flag} does not apply to the {kernel.name} kernel.")
        if "degree" in kernel.parameters:
            given.setdefault("coef0", 1.0)  # or else it has no terms of lower degree
        if task == "novelty":
            given.setdefault("nu", _NOVELTY_NU)
        if task == "classification":
            given["random_state"] = self.seed
        if "class_weight" in given:
            classes = np.unique(data.y[: data.rows]).tolist()
            given["class_weight"] = _class_weights(str(given["class_weight"]), classes)
        inputs.check_parameters(model.set_params(**given))
        return model

    def tuned(self, model: BaseEstimator) -> list[str]:
        unused = [] if "gamma" in model._kernel_type().parameters else ["gamma"]
        names = [n for n in TUNABLE if hasattr(model, n) and n not in [*self.given, *unused]]
        return [name for name in names if name != "nu" or isinstance(model, NuSVC)]


def _class_weights(text: str, classes: list[Label]) -> dict[Label, float] | str:
    if text.lower() == "balanced":
        return "balanced"
    known = {category_key(str(label)): label for label in classes}
    weights = {}
    for item in text.split(","):
        label, _, weight = item.rpartition("=")
        try:
            weights[known[category_key(label)]] = float(weight)
            if not 0 < float(weight) < np.inf:
                raise ValueError
        except (KeyError, ValueError):
            raise ValueError(
                f"--class-weight takes 'balanced', or positive weights as in '{classes[0]}=2', but "
                f"not {item!r}. The classes are {listed(classes, 20)}."
            ) from None
    return dict.fromkeys(classes, 1.0) | weights

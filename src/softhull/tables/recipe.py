"""What the user has fixed about the model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from softhull.estimators import inputs
from softhull.estimators.classifiers import SVC, NuSVC
from softhull.estimators.linear import LinearSVC, LinearSVR
from softhull.estimators.novelty import SVDD, OneClassSVM
from softhull.estimators.regressors import SVR, NuSVR
from softhull.kernels import kernel_type
from softhull.tables.cells import category_key
from softhull.tables.model import task_of
from softhull.tables.sheet import listed

MODELS = {
    kind.__name__.lower(): kind
    for kind in (SVC, NuSVC, SVR, NuSVR, OneClassSVM, SVDD, LinearSVC, LinearSVR)
}
TUNABLE = ("gamma", "C", "nu", "epsilon")

_NOVELTY_NU = 0.05
_FREE_INTERCEPT = 10.0  # Its weight is then at most a tenth of the target's deviation.


@dataclass(frozen=True)
class Recipe:
    model: str | None
    given: dict[str, Any]  # arguments of the estimator, with class_weight as it was typed
    seed: int = 0
    max_time: float | None = None

    def task(self, asked: str | None) -> str | None:
        """A model implies its task."""
        implied = task_of(MODELS[self.model]()) if self.model else asked
        if asked and implied != asked:
            raise ValueError(f"--model {self.model} is for {implied}, not for --task {asked}.")
        return implied

    def estimator(self, task: str, y: Any) -> Any:
        fitting = [kind for kind in MODELS.values() if task_of(kind()) == task]
        kind = (
            MODELS[self.model] if self.model else fitting["nu" in self.given and task != "novelty"]
        )
        model, given = kind(), dict(self.given)
        kernel = kernel_type(given["kernel"]) if "kernel" in given else model._kernel_type()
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
        if kind is LinearSVR:  # whose intercept is penalised, while the target is not centred
            given["intercept_scaling"] = _FREE_INTERCEPT * max(
                abs(np.mean(y)) / (np.std(y) or 1), 1
            )
        if task == "classification":
            given["random_state"] = self.seed
        if "class_weight" in given:
            given["class_weight"] = _class_weights(given["class_weight"], np.unique(y).tolist())
        inputs.check_parameters(model.set_params(**given))
        return model

    def tuned(self, model: Any) -> list[str]:
        unused = [] if "gamma" in model._kernel_type().parameters else ["gamma"]
        names = [n for n in TUNABLE if hasattr(model, n) and n not in [*self.given, *unused]]
        return [name for name in names if name != "nu" or isinstance(model, NuSVC)]


def _class_weights(text: str, classes: list[Any]) -> Any:
    if text.lower() == "balanced":
        return "balanced"
    known, weights = {category_key(str(label)): label for label in classes}, {}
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

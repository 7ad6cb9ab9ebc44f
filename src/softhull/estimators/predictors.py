"""Any fitted object as a list of steps and a `Model`, which is all that the exports read."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator

from softhull.encoding import transformers
from softhull.encoding.columns import Encoding
from softhull.encoding.steps import Step
from softhull.engine.models.expansions import Weights
from softhull.engine.models.model import Model
from softhull.engine.models.readouts import Classes, Region
from softhull.estimators import pipelines
from softhull.estimators.common import Estimator
from softhull.estimators.reduced import inner_svm
from softhull.formats.predictor import Predictor


def predictor_of(fitted: BaseEstimator, what: str) -> Predictor:
    """For an SVM, alone or inside wrappers. `what` is the format, for a refusal to name."""
    parts = pipelines.split(fitted)
    svm = inner_svm(parts.last)
    if not isinstance(svm, Estimator):
        raise TypeError(
            f"{what} takes one of softhull's estimators, not {type(svm).__name__}. "
            "skl2onnx.to_onnx exports wrappers around them."
        )
    steps = list[Step]()
    for name, transformer in parts.steps:
        if isinstance(transformer, pipelines.SelfPreparing) and steps:
            raise TypeError(f"{what} cannot hold steps before an {name}, which needs none.")
        if isinstance(transformer, pipelines.SelfPreparing):
            steps += transformer._steps
        elif transformers.is_known(transformer):
            steps.append(transformers.step_of(transformer))
        else:
            raise transformers.refusal(name, transformer, what)
    model = model_for_own_targets(svm, parts.of_targets, what)
    first = parts.steps[0].transformer if parts.steps else svm
    names = getattr(first, "feature_names_in_", None)
    if steps and isinstance(steps[0], Encoding) and steps[0].features:  # which may be only some
        names = np.array([feature.name for feature in steps[0].features], object)
    return Predictor(
        steps=steps,
        model=model,
        width=getattr(first, "n_features_in_", 0) if names is None else len(names),
        names=None if names is None else names.tolist(),
        break_ties=getattr(svm, "break_ties", False),
        by_pair=getattr(svm, "decision_function_shape", "") == "ovo",
    )


def model_for_own_targets(svm: Estimator, scalers: Sequence[BaseEstimator], what: str) -> Model:
    """The SVM's model with the scalers of its targets undone, which its coefficients can absorb."""
    model = svm._model
    for scaler in reversed(scalers):
        step = transformers.step_of_targets(scaler, what)
        if isinstance(model.readout, Classes | Region) or len(step.scale) != len(model.intercept):
            raise ValueError(
                "The target's scaler needs a regression with an output for each column."
            )
        expansion = model.expansion.times(step.scale)
        if isinstance(expansion, Weights) and expansion.cancellation is not None:
            # The scaled targets' deviation is about 1, so the centre cancels by this much more.
            added = float(np.abs(step.centre / step.scale).max())
            expansion = replace(expansion, cancellation=expansion.cancellation + added)
        model = replace(
            model, expansion=expansion, intercept=model.intercept * step.scale + step.centre
        )
    return model

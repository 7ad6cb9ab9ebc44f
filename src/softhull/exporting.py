"""to_onnx, and the C export."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import BaseEstimator

from softhull.encoding import transformers
from softhull.estimators import pipelines
from softhull.estimators.common import Estimator
from softhull.estimators.converter import NeedsFloat64
from softhull.estimators.predictors import predictor_of
from softhull.estimators.reduced import inner_svm
from softhull.estimators.running import computing
from softhull.formats.predictor import Predictor

if TYPE_CHECKING:
    from onnx import ModelProto


def to_onnx(model: Any) -> "ModelProto":
    """A fitted model as an `onnx.ModelProto`, which predicts the same or is refused.

    Parameters
    ----------
    model : one of softhull's estimators, a Pipeline or search around one, or what `load` returned
        Its kernel must be built in. A pipeline with other steps than scikit-learn's scalers,
        Normalizer and PCA needs skl2onnx. A TransformedTargetRegressor may scale the target.

    Notes
    -----
    The input "X" has float32 rows, or float64 ones where float32 could not hold them or the
    results. A model from `softhull train` has an input for each column instead. docs/formats.md
    lists the outputs.
    """
    parts = pipelines.split(model)
    svm = inner_svm(parts.last)
    for name, step in parts.steps:
        known = transformers.is_known(step) or isinstance(step, pipelines.SelfPreparing)
        if isinstance(svm, Estimator) and not known:
            return _by_skl2onnx(model, name, step)
    predictor = _predictor(model, "to_onnx")
    try:
        from softhull.formats.onnx_graph.export import onnx_model
    except ModuleNotFoundError:
        raise ImportError("The export to ONNX needs onnx: pip install 'softhull[onnx]'") from None
    with computing(getattr(svm, "n_jobs", None)):
        return onnx_model(predictor)


def to_c(model: Any, stem: str) -> tuple[str, str]:
    """The code of anything that `load` returns, and the prefix of its names."""
    from softhull.formats.c_code import writer  # which loads the template engine

    return writer.source(_predictor(model, "The C export"), stem)


def _predictor(model: Any, what: str) -> Predictor:
    """A TableModel is known by its method, since its module is slow to load."""
    own: Callable[[], Predictor] | None = getattr(model, "_predictor", None)
    return own() if own else predictor_of(model, what)


def _by_skl2onnx(model: BaseEstimator, name: str, step: BaseEstimator) -> "ModelProto":
    cause = f"The step {name!r}, a {type(step).__name__}, needs skl2onnx"
    try:
        import skl2onnx
    except ImportError as error:
        raise ImportError(f"{cause}, which cannot be imported: {error}") from None
    advice = "Call skl2onnx.to_onnx with the types of the inputs, or register a converter."
    if not hasattr(model, "n_features_in_"):
        raise TypeError(f"{cause}, and the pipeline takes no rows of numbers. {advice}")
    try:
        try:
            return skl2onnx.to_onnx(model, np.zeros((1, model.n_features_in_), np.float32))
        except NeedsFloat64:
            return skl2onnx.to_onnx(model, np.zeros((1, model.n_features_in_), np.float64))
    except (RuntimeError, NotImplementedError) as error:
        raise TypeError(f"{cause}, which failed on the pipeline. {advice}") from error

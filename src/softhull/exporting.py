"""to_onnx."""

from typing import Any

import numpy as np

from softhull.encoding import scalers
from softhull.estimators import pipelines
from softhull.estimators.common import Estimator
from softhull.estimators.converter import NeedsFloat64, graph_of
from softhull.estimators.reduced import inner_svm
from softhull.estimators.running import computing
from softhull.formats.precision import needs_float64


def to_onnx(model: Any) -> Any:
    """A fitted model as an `onnx.ModelProto`, which predicts the same or is refused.

    Parameters
    ----------
    model : one of softhull's estimators, a Pipeline or search around one, or what `load` returned
        Its kernel must be built in. A pipeline with other steps than scikit-learn's scalers and
        Normalizer needs skl2onnx.

    Notes
    -----
    The input "X" has float32 rows, or float64 ones where float32 could not hold them or the
    results. A model from `softhull train` has an input for each column instead. docs/formats.md
    lists the outputs.
    """
    features = getattr(model, "_features", None)
    steps, svm = pipelines.split(model.estimator_ if features else model)
    if not isinstance(svm := inner_svm(svm), Estimator):
        raise TypeError(
            f"to_onnx takes one of softhull's estimators, not {type(svm).__name__}. "
            "skl2onnx.to_onnx exports wrappers around them."
        )
    if others := [step for step in steps if not scalers.is_scaler(step[1])]:
        return _by_skl2onnx(model, *others[0])
    scalings = [scalers.formula(step) for _, step in steps]
    with computing(svm.n_jobs):
        dtype = np.float64 if needs_float64(svm._model, scalings) else np.float32
    source = "svm/X" if features or steps else "X"
    nodes, outputs = graph_of(svm, source, dtype)
    from softhull.formats.onnx_graph.export import rows_input, whole_model
    from softhull.formats.onnx_graph.scaling import scaled

    if not features:
        before = scaled(scalings, "X", source, dtype) if steps else []
        inputs = [rows_input("X", svm.n_features_in_, dtype)]
        return whole_model([*before, *nodes], inputs, outputs, dtype)
    from softhull.tables.exports import onnx_preprocessing

    before, inputs = onnx_preprocessing(features, source, list(outputs), dtype)
    return whole_model([*before, *nodes], inputs, outputs, dtype)


def _by_skl2onnx(model: Any, name: str, step: Any) -> Any:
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

"""to_onnx."""

from typing import Any

import numpy as np

from softhull.estimators.common import Estimator
from softhull.estimators.converter import graph_of


def to_onnx(model: Any) -> Any:
    """A fitted model as an `onnx.ModelProto`, which predicts the same or comes with a warning.

    Parameters
    ----------
    model : one of softhull's estimators, a search around one, or what `load` returned
        Its kernel must be built in. For a pipeline or another wrapper, use `skl2onnx.to_onnx`.

    Notes
    -----
    The input "X" has float32 rows; a model from `softhull train` has one for each column instead.
    docs/formats.md lists the outputs.
    """
    features = getattr(model, "_features", None)
    svm = model.estimator_ if features else getattr(model, "best_estimator_", model)
    if not isinstance(svm, Estimator):
        raise TypeError(
            f"to_onnx takes one of softhull's estimators, not {type(svm).__name__}. "
            "skl2onnx.to_onnx exports pipelines and wrappers around them."
        )
    nodes, outputs = graph_of(svm, source := "svm/X" if features else "X", np.float32)
    from softhull.onnx_graph.export import rows_input, whole_model

    if not features:
        return whole_model(nodes, [rows_input(source, svm.n_features_in_)], outputs)
    from softhull.tables.exports import onnx_preprocessing

    before, inputs = onnx_preprocessing(features, source, list(outputs))
    return whole_model([*before, *nodes], inputs, outputs)

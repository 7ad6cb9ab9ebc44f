"""A table's model for programs that know nothing of softhull."""

import copy
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from softhull.io.atomic import replacing
from softhull.io.libsvm_estimators import write_libsvm_model
from softhull.tables.encoding import Feature


def write_libsvm(
    estimator: Any, features: list[Feature], path: Path, ranges: Path
) -> dict[str, Any]:
    """Write the model, and its scaling for svm-scale. Return what the files cannot hold."""
    facts: dict[str, Any] = {}
    if features and is_classifier(estimator) and estimator.classes_.dtype.kind == "U":
        facts["labels"] = dict(enumerate(estimator.classes_.tolist()))
        estimator = copy.copy(estimator)
        estimator.classes_ = np.arange(len(estimator.classes_))
    if not features:
        write_libsvm_model(estimator, path)
        return facts
    lines, meanings = ["x", "-1 1"], list[str]()
    for feature in features:
        for k, output in enumerate(feature.outputs()):
            scaled = feature.kind != "category" and not k
            centre, scale = (feature.centre, feature.scale) if scaled else (0, 1)
            unit = " in days since 1970" * (feature.kind == "date")
            meanings.append(
                f"{output}{unit}, or {feature.fill:.17g} for a gap" if scaled else output
            )
            lines.append(f"{len(meanings)} {centre - scale:.17g} {centre + scale:.17g}")
    with replacing(ranges) as file:
        file.write("".join(f"{line}\n" for line in lines).encode())
        write_libsvm_model(estimator, path)
    return facts | {"ranges": str(ranges), "features": dict(enumerate(meanings, 1))}


def write_onnx(estimator: Any, features: list[Feature], path: Path) -> dict[str, Any]:
    """With features, the graph has an input for each column, and does the preprocessing."""
    try:
        import skl2onnx
    except ImportError:
        raise ImportError(
            "The export to ONNX needs skl2onnx: pip install 'softhull[onnx]'"
        ) from None

    example = np.zeros((1, estimator.n_features_in_), np.float32)
    model = skl2onnx.to_onnx(estimator, example, target_opset={"": 18, "ai.onnx.ml": 3})
    if features:
        model = _with_preprocessing(model, features)
    with replacing(path) as file:
        file.write(model.SerializeToString())
    return {
        part: [value.name for value in getattr(model.graph, part[:-1])]
        for part in ("inputs", "outputs")
    }


def _with_preprocessing(model: Any, features: list[Feature]) -> Any:
    from onnx import TensorProto, compose, helper

    outputs = [value.name for value in model.graph.output]
    model = compose.add_prefix(model, "svm/", rename_outputs=False)  # clear of the columns' names
    graph, nodes, inputs, parts = model.graph, list[Any](), [], []

    def apply(operator: str, *sources: str, **attributes: Any) -> str:
        name = f"table/{len(nodes)}"
        nodes.append(helper.make_node(operator, sources, [name], name, **attributes))
        return name

    for feature in features:
        name = feature.name + "_" * (feature.name in outputs)
        kind = TensorProto.STRING if feature.kind == "category" else TensorProto.DOUBLE
        inputs.append(helper.make_tensor_value_info(name, kind, [None, 1]))
        if feature.kind == "category":
            known = {"cats_strings": feature.categories, "zeros": 1}
            parts.append(
                apply("Flatten", apply("OneHotEncoder", name, domain="ai.onnx.ml", **known))
            )
            continue
        fill, centre, scale = (
            apply("Constant", value=helper.make_tensor("", TensorProto.DOUBLE, [], [value]))
            for value in (feature.fill, feature.centre, feature.scale)
        )
        gaps = apply("IsNaN", name)
        scaled = apply("Div", apply("Sub", apply("Where", gaps, fill, name), centre), scale)
        for output in (scaled, gaps)[: 1 + feature.marked]:
            parts.append(apply("Cast", output, to=TensorProto.FLOAT))
    nodes.append(helper.make_node("Concat", parts, [graph.input[0].name], axis=1))
    whole = helper.make_graph(
        [*nodes, *graph.node], "softhull", inputs, graph.output, graph.initializer
    )
    versions = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 3)]
    return helper.make_model(whole, opset_imports=versions, ir_version=8)

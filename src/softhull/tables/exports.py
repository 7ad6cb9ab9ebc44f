"""A table's model for programs that know nothing of softhull."""

import copy
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from sklearn.base import is_classifier

from softhull.estimators.reduced import ReducedSet
from softhull.formats.atomic import replacing
from softhull.libsvm_files import write_libsvm_model
from softhull.tables.features import Feature
from softhull.tables.sheet import listed

UNITS = {"date": " in days since 1970", "time": " in hours since midnight"}


def refuse_text(features: list[Feature], form: str) -> None:
    if names := [feature.name for feature in features if feature.kind == "text"]:
        raise ValueError(
            f"{form} cannot hold free text, which the model has in {listed(names)}. Predict with "
            "softhull, or train with --ignore for that."
        )


def write_libsvm(
    estimator: Any, features: list[Feature], path: Path, ranges: Path
) -> dict[str, Any]:
    """Write the model, and its scaling for svm-scale. Return what the files cannot hold."""
    refuse_text(features, "LIBSVM's model file")
    facts: dict[str, Any] = {}
    named = is_classifier(estimator) and estimator.classes_.dtype.kind == "U"
    if features and named and not isinstance(estimator, ReducedSet):  # which is refused below
        facts["labels"] = dict(enumerate(estimator.classes_.tolist()))
        estimator = copy.copy(estimator)
        estimator.classes_ = np.arange(len(estimator.classes_))
    if not features:
        write_libsvm_model(estimator, path)
        return facts
    lines = ["x", "-1 1"]
    meanings = list[str]()
    for feature in features:
        for k, output in enumerate(feature.outputs()):
            scaled = feature.kind != "category" and not k
            centre, scale = (feature.centre, feature.scale) if scaled else (0, 1)
            unit = UNITS.get(feature.kind, "")
            meanings.append(
                f"{output}{unit}, or {feature.fill:.17g} for a gap" if scaled else output
            )
            lines.append(f"{len(meanings)} {centre - scale:.17g} {centre + scale:.17g}")
    with replacing(ranges) as file:
        file.write("".join(f"{line}\n" for line in lines).encode())
        write_libsvm_model(estimator, path)
    return facts | {"ranges": str(ranges), "features": dict(enumerate(meanings, 1))}


def onnx_preprocessing(
    features: list[Feature], target: str, outputs: list[str], dtype: DTypeLike
) -> tuple[list[Any], list[Any]]:
    """Nodes that make the SVM's input `target`, and their own inputs, one for each column."""
    from onnx import TensorProto, helper

    refuse_text(features, "The ONNX export")
    nodes = list[Any]()
    inputs = []
    parts = []

    def apply(operator: str, *sources: str, **attributes: Any) -> str:
        name = f"table/{len(nodes)}"
        nodes.append(helper.make_node(operator, sources, [name], name, **attributes))
        return name

    for feature in features:
        name = feature.name + "_" * (feature.name in outputs)
        kind = TensorProto.STRING if feature.kind == "category" else TensorProto.DOUBLE
        inputs.append(helper.make_tensor_value_info(name, kind, [None, 1]))
        if feature.kind == "category":
            spelled = feature.spelled()
            positions = apply(
                "LabelEncoder",
                name,
                domain="ai.onnx.ml",
                keys_strings=list(spelled),
                values_int64s=list(spelled.values()),
            )
            known = {"cats_int64s": list(range(len(feature.categories))), "zeros": 1}
            indicators = apply("OneHotEncoder", positions, domain="ai.onnx.ml", **known)
            parts.append(apply("Flatten", indicators))
            if feature.pooled:  # 1 where all the others are 0
                values = helper.make_tensor("", TensorProto.FLOAT, [], [0.5])
                most = apply("ReduceMax", parts[-1], apply("Constant", value_ints=[1]))
                parts.append(apply("Less", most, apply("Constant", value=values)))
            continue
        fill, centre, scale, *codes = (
            apply("Constant", value=helper.make_tensor("", TensorProto.DOUBLE, [], [value]))
            for value in (feature.fill, feature.centre, feature.scale, *feature.codes)
        )
        gaps = apply("IsNaN", name)
        for code in codes:
            gaps = apply("Or", gaps, apply("Equal", name, code))
        scaled = apply("Div", apply("Sub", apply("Where", gaps, fill, name), centre), scale)
        parts += [scaled, gaps] if feature.marked else [scaled]
    reals = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    parts = [apply("Cast", part, to=reals) for part in parts]
    nodes.append(helper.make_node("Concat", parts, [target], axis=1))
    return nodes, inputs

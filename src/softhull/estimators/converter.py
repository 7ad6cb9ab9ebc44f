"""Our ONNX graph as skl2onnx's converter, so that pipelines and wrappers export around ours.

skl2onnx looks estimators up by their exact class, and takes seconds to import. So each class is
registered at once if skl2onnx is loaded, and otherwise as soon as the program loads it.
"""

import sys
import warnings
from collections.abc import Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING
from weakref import WeakSet

import numpy as np
from sklearn.base import BaseEstimator

from softhull import _sklearn
from softhull.encoding import transformers
from softhull.engine.models.readouts import AgainstRest
from softhull.estimators.running import computing
from softhull.formats.precision import needs_float64

if TYPE_CHECKING:
    from skl2onnx.common._container import ModelComponentContainer
    from skl2onnx.common._topology import Operator, Scope, Variable

_PACKAGE = "skl2onnx"
_ALIAS = "SofthullSVM"
_EITHER = [True, False]
_OPTIONS = {
    "zipmap": [*_EITHER, "columns"],
    "nocl": _EITHER,
    "output_class_labels": _EITHER,
    "raw_scores": _EITHER,
}


class NeedsFloat64(ValueError):
    """skl2onnx was asked for float32, in which the model would predict something else."""


class _OnImport(MetaPathFinder):
    """Finds nothing itself, and leaves `sys.meta_path` once it has seen skl2onnx load."""

    def __init__(self) -> None:
        self.waiting = WeakSet[type]()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != _PACKAGE:
            return None
        others = (f for f in sys.meta_path if f is not self and hasattr(f, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_register(module: ModuleType) -> None:
                with _sklearn.unpatched():  # so that it knows scikit-learn's own classes
                    load(module)
                if module.__name__ == _PACKAGE and self in sys.meta_path:
                    sys.meta_path.remove(self)
                    for kind in list(self.waiting):
                        register(kind)

            spec.loader.exec_module = load_and_register  # type: ignore[method-assign]
        return spec


_on_import = _OnImport()


def register(kind: type) -> None:
    """`kind` is an SVM's class, or that of a search or ReducedSet around one."""
    if not hasattr(sys.modules.get(_PACKAGE), "update_registered_converter"):
        _on_import.waiting.add(kind)
        if _on_import not in sys.meta_path:
            sys.meta_path.insert(0, _on_import)
        return
    try:
        _register(kind)
    except Exception as error:  # A change in skl2onnx must not keep either package from loading.
        warnings.warn(f"skl2onnx cannot export softhull's models: {error!r}", stacklevel=2)


def _register(kind: type) -> None:
    from skl2onnx import _parse, _supported_operators, update_registered_converter

    if hasattr(kind, "_formulation"):
        update_registered_converter(
            kind, _ALIAS, _shapes, _convert, parser=_parse_svm, options=_OPTIONS
        )
    else:
        _supported_operators.sklearn_operator_name_map[kind] = "SklearnGridSearchCV"
        _parse.update_registered_parser(kind, _parse_search)


def _parse_svm(
    scope: "Scope", model: BaseEstimator, inputs: list["Variable"], custom_parsers: object = None
) -> object:
    """Without the ZipMap that skl2onnx's parser for classifiers adds."""
    from skl2onnx._parse import _parse_sklearn_simple_model

    return _parse_sklearn_simple_model(scope, model, inputs, custom_parsers)


def _parse_search(
    scope: "Scope", model: BaseEstimator, inputs: list["Variable"], custom_parsers: object = None
) -> object:
    from skl2onnx._parse import parse_sklearn

    inner = model._fitted_svm() if hasattr(model, "n_vectors") else model.best_estimator_
    scope.add_options(id(inner), scope.get_options(model) or None)
    return parse_sklearn(scope, inner, inputs, custom_parsers=custom_parsers)


def mark_as_parsed(estimator: BaseEstimator, scope: "Scope") -> None:
    """Its outputs are then the user's. A wrapper declares its own operators, and reads theirs."""
    for operator in scope.operators.values():
        if operator.raw_operator is estimator:
            operator.for_user = True


def _shapes(operator: "Operator") -> None:
    from skl2onnx.common.data_types import Int64TensorType, StringTensorType

    estimator = operator.raw_operator
    rows = operator.inputs[0].get_first_dimension()
    classes = getattr(estimator, "classes_", None)
    model = estimator._model
    columns = len(model.intercept if classes is None else classes)
    operator.outputs[-1].type.shape = [rows, columns]
    if isinstance(model.readout, AgainstRest) and model.readout.matrix:
        operator.outputs[0].type = Int64TensorType([rows, columns])
    elif classes is not None:
        text = isinstance(classes[0], str)
        operator.outputs[0].type = (StringTensorType if text else Int64TensorType)([rows])
        if len(classes) > 2 and getattr(estimator, "decision_function_shape", "") == "ovo":
            operator.outputs[1].type.shape = [rows, None]
    elif len(operator.outputs) == 2:
        operator.outputs[0].type = Int64TensorType([rows, 1])


def _fault_of_wrapper(
    scope: "Scope", estimator: BaseEstimator, raw: bool, opset: int
) -> str | None:
    """What skl2onnx 1.20 gets wrong around any SVM, scikit-learn's too."""
    wrappers = (operator.raw_operator for operator in scope.operators.values())
    wrapper = next(
        (w for w in wrappers if any(estimator is own for own in getattr(w, "estimators_", ()))),
        None,
    )
    kind = type(wrapper).__name__
    calibrated = hasattr(estimator, "predict_proba")
    if kind == "OneVsRestClassifier" and calibrated and not raw:
        return "it labels by probabilities, where predict does not. Use the option raw_scores."
    if kind == "BaggingClassifier" and not (calibrated or raw) and opset >= 13:
        return "it sums the votes over the wrong axis. Use target_opset=12, or probability=True."
    if kind == "StackingClassifier" and raw and len(estimator.classes_) == 2:
        return "it takes two decision values for one. Fit the SVMs with probability=True."
    return None


def _refuse_other_outputs(options: dict[str, object]) -> None:
    for name in "zipmap", "nocl", "output_class_labels":
        if options[name]:
            raise ValueError(
                f"softhull's ONNX graph does not honour the option {name}={options[name]!r}. Its "
                "outputs are the labels and a tensor of scores, in the order of classes_."
            )


def _refuse_lost_digits(scope: "Scope", estimator: BaseEstimator) -> None:
    steps = (operator.raw_operator for operator in scope.operators.values())
    known = [step for step in steps if transformers.is_known(step)]
    # Which of them feed which is not known here, so each is judged by itself.
    chains = [[transformers.step_of(step)] for step in known] or [[]]
    with computing(estimator.n_jobs):
        if any(needs_float64(estimator._model, chain) for chain in chains):
            raise NeedsFloat64(
                "float32 cannot hold this model's rows or results, so its graph would predict "
                "something else. Give skl2onnx an input of float64, or use softhull.to_onnx."
            )


def _convert(scope: "Scope", operator: "Operator", container: "ModelComponentContainer") -> None:
    from onnx.helper import get_attribute_value
    from skl2onnx.common.data_types import DoubleTensorType

    from softhull.formats.onnx_graph.export import add_model
    from softhull.formats.onnx_graph.outputs import Style

    if container.target_opset < 11:
        raise ValueError("softhull's ONNX graph needs a target_opset of 11 or more.")
    estimator = operator.raw_operator
    (source,) = operator.inputs
    raw = container.get_options(estimator, {"raw_scores": False})["raw_scores"]
    fault = _fault_of_wrapper(scope, estimator, raw, container.target_opset)
    if fault:
        raise ValueError(f"skl2onnx's graph of this wrapper would not predict the same: {fault}")
    if hasattr(operator, "for_user"):
        _refuse_other_outputs(container.get_options(estimator, dict.fromkeys(_OPTIONS, False)))
    dtype = np.float64 if isinstance(source.type, DoubleTensorType) else np.float32
    if dtype is np.float32:
        _refuse_lost_digits(scope, estimator)
    style = Style(
        break_ties=getattr(estimator, "break_ties", False),
        by_pair=getattr(estimator, "decision_function_shape", "") == "ovo",
        raw_scores=raw,
        wrapped=not hasattr(operator, "for_user"),
    )
    with computing(estimator.n_jobs):
        nodes, outputs = add_model(
            estimator._model,
            getattr(estimator, "n_features_in_", 0),
            style,
            source.full_name,
            dtype,
            lambda: scope.get_unique_variable_name(f"svm{len(scope.onnx_variable_names)}"),
        )
    for node in nodes:
        attributes = {
            attribute.name: get_attribute_value(attribute) for attribute in node.attribute
        }
        container.add_node(
            node.op_type, list(node.input), list(node.output), name=node.name, **attributes
        )
    for output, variable in zip(outputs.values(), operator.outputs, strict=True):
        container.add_node(
            "Identity",
            output.tensor.name,
            variable.full_name,
            name=scope.get_unique_operator_name("svm"),
        )

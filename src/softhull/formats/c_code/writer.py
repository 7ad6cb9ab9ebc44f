"""Filling the C template."""

import math
import re
from collections.abc import Sequence
from typing import Any

import jinja2
import numpy as np
import scipy.sparse as sp

from softhull._arrays import dense
from softhull.encoding import scalers
from softhull.encoding.steps import Affine
from softhull.engine.kernels.base import BuiltInKernel
from softhull.engine.kernels.builtin import Linear
from softhull.engine.models.classifier import AgainstRest, Classifier
from softhull.engine.models.linear_model import LinearModel
from softhull.engine.models.probabilities import LEAST_PROBABILITY, LEAST_SHARE
from softhull.engine.training.formulations.novelty import Ball, Detector
from softhull.estimators import pipelines
from softhull.estimators.reduced import inner_svm
from softhull.formats.c_code import expressions
from softhull.formats.precision import needs_float64
from softhull.tables.exports import refuse_text
from softhull.tables.features import Feature

MOST_VALUES = 10_000_000  # of the vectors, which are dense
MOST_ON_STACK = 100_000  # numbers


def source(saved: Any, stem: str) -> tuple[str, str]:
    """The code for anything that `load` returns, and the prefix of its names."""
    features: Sequence[Feature] = getattr(saved, "_features", ())
    refuse_text(list(features), "The C export")
    steps, last = pipelines.split(saved.estimator_ if features else saved)
    svm = inner_svm(last)
    model = svm._model
    width = svm.n_features_in_
    if not isinstance(kernel := getattr(model, "kernel", Linear()), BuiltInKernel):
        raise ValueError("The C export holds the built-in kernels, but no precomputed one.")
    if not len(model.intercept):
        raise ValueError("The model has only one class, and so nothing to compute.")
    vectors, coef = _terms(model)
    classes: Any = getattr(model, "classes", None)
    by_pairs = isinstance(model, Classifier) and not isinstance(model, AgainstRest)
    square = len(model.classes) ** 2 if by_pairs and len(model.prob_a) else 0
    on_stack = width + len(model.intercept) + square
    if vectors.shape[0] * width > MOST_VALUES or on_stack > MOST_ON_STACK:
        raise ValueError(
            f"The C export holds {MOST_VALUES:,} values of vectors, and {MOST_ON_STACK:,} numbers "
            f"on the stack. This model has {vectors.shape[0]:,} vectors of {width:,} features, and "
            f"needs {on_stack:,}. --vectors or ReducedSet gives a smaller one."
        )
    if not features:
        names = getattr(saved, "feature_names_in_", range(1, width + 1))
        features = [Feature(str(name), "number", fill=math.nan) for name in names]
    prefix = re.sub(r"^(?![a-z])", "model_", re.sub(r"[^a-z0-9]+", "_", stem.lower())).rstrip("_")[
        :40
    ]
    scale = kernel.frame(np.zeros((1, 1))).scale
    biases = kernel.bias(np.arange(2.0))
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("softhull.formats.c_code", "."),
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {
        "number": expressions.number,
        "numbers": lambda values: expressions.initialiser(
            map(expressions.number, np.ravel(values).tolist())
        ),
        "integers": lambda values: expressions.initialiser(map(str, map(int, values))),
        "texts": lambda values: expressions.initialiser(map(expressions.text, values)),
    }
    scalings = [scalers.formula(step) for _, step in steps]
    standardising = [(feature.centre, feature.scale) for feature in features]
    spelled = [feature.spelled() for feature in features]
    order = getattr(model, "precedence", None)
    code = templates.get_template("model.c.jinja").render(
        name=prefix,
        model=model,
        width=width,
        features=features,
        one_more=[feature.marked or feature.pooled for feature in features],
        spellings=[text for own in spelled for text in own],
        meanings=[position for own in spelled for position in own.values()],
        spelling_starts=np.cumsum([0, *map(len, spelled)]),
        codes=[(k, code) for k, feature in enumerate(features) for code in feature.codes],
        category_starts=np.cumsum([0, *(len(feature.categories) for feature in features)]),
        has_fill=[not math.isnan(feature.fill) for feature in features],
        fills=np.nan_to_num([feature.fill for feature in features]),
        scalings=scalings,
        needs_float64=needs_float64(model, [*scalings, Affine(*np.array(standardising).T)]),
        scale=scale,
        vectors=dense(vectors) * scale,
        coef=coef,
        bias=(biases[0], biases[1] - biases[0]),  # Every bias is linear in the size.
        labels=None if classes is None else classes.tolist(),
        by_pairs=by_pairs,
        break_ties=by_pairs and svm.break_ties and len(model.classes) > 2,
        order=range(np.size(classes)) if order is None else order,
        matrix=bool(getattr(model, "matrix", None)),
        ball=isinstance(model, Ball),
        detector=isinstance(model, Detector),
        least_probability=LEAST_PROBABILITY,
        least_share=LEAST_SHARE,
        stack=8 * (on_stack + 2 * np.size(classes)),
        **expressions.formula(kernel),
    )
    return code, prefix


def _terms(model: Any) -> tuple[Any, Any]:
    """The vectors, and a CSR matrix with a row for each and a column for each function."""
    normals = model.coef if isinstance(model, LinearModel) else model.normals
    if normals is None:
        return model.support_vectors, model.coef_matrix()
    return normals, sp.eye_array(normals.shape[0], format="csr")

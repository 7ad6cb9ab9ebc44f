"""Filling the C template."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import jinja2
import numpy as np
import scipy.sparse as sp

from softhull._arrays import Matrix, Sparse, dense
from softhull.encoding import calendar
from softhull.encoding.columns import Encoding
from softhull.encoding.features import Feature, refuse_text
from softhull.encoding.piecewise import PiecewiseLinear
from softhull.encoding.steps import Affine, NumericStep, Projection, width_after
from softhull.engine.kernels.base import BuiltInKernel
from softhull.engine.models.expansions import Ball, Expansion
from softhull.engine.models.probabilities import LEAST_PROBABILITY, LEAST_SHARE
from softhull.engine.models.readouts import AgainstRest, Calibration, Classes, Pairs, Region
from softhull.formats.c_code import expressions
from softhull.formats.precision import needs_float64
from softhull.formats.predictor import Predictor

MOST_VALUES = 10_000_000  # of the vectors, which are dense
MOST_ON_STACK = 100_000  # numbers


def source(predictor: Predictor, stem: str) -> tuple[str, str]:
    """The code, and the prefix of its names."""
    model = predictor.model
    kernel = model.kernel
    readout = model.readout
    features = _features(predictor)
    refuse_text(features, "The C export")
    if not isinstance(kernel, BuiltInKernel):
        raise ValueError("The C export holds the built-in kernels, but no precomputed one.")
    if not len(model.intercept):
        raise ValueError("The model has only one class, and so nothing to compute.")
    vectors, coef = _terms(model.expansion)
    stages = _stages(predictor)
    on_stack = _check_size(predictor, stages, vectors.shape[0])
    classes = readout.classes.tolist() if isinstance(readout, Classes) else []
    precedence = readout.precedence if isinstance(readout, Pairs) else None
    prefix = _prefix(stem)
    scale = kernel.frame(np.zeros((1, 1))).scale
    biases = kernel.bias(np.arange(2.0))
    spelled = [feature.spelled() for feature in features]
    standardising = Affine(
        np.array([feature.centre for feature in features]),
        np.array([feature.scale for feature in features]),
    )
    code = _template().render(
        name=prefix,
        # The columns that come in
        features=features,
        one_more=[feature.marked or feature.pooled for feature in features],
        spellings=[text for own in spelled for text in own],
        meanings=[position for own in spelled for position in own.values()],
        spelling_starts=np.cumsum([0, *map(len, spelled)]),
        codes=[(k, code) for k, feature in enumerate(features) for code in feature.codes],
        category_starts=np.cumsum([0, *(len(feature.categories) for feature in features)]),
        has_fill=[not math.isnan(feature.fill) for feature in features],
        fills=np.nan_to_num([feature.fill for feature in features]),
        # The steps
        calendar=calendar if any(feature.calendar for feature in features) else None,
        stages=stages,
        width=predictor.model_width,
        needs_float64=needs_float64(model, predictor.steps)
        or needs_float64(model, [standardising]),
        # The expansion
        scale=scale,
        vectors=dense(vectors) * scale,
        coef=coef,
        intercept=model.intercept,
        bias=(biases[0], biases[1] - biases[0]),  # Every bias is linear in the size.
        ball=isinstance(model.expansion, Ball),
        **expressions.formula(kernel),
        # The readout
        labels=classes,
        sign=readout.sign,
        calibration=readout.calibration if isinstance(readout, Classes) else Calibration(),
        by_pairs=isinstance(readout, Pairs),
        break_ties=isinstance(readout, Pairs) and predictor.break_ties and len(classes) > 2,
        order=range(len(classes)) if precedence is None else precedence,
        matrix=isinstance(readout, AgainstRest) and readout.matrix,
        detector=isinstance(readout, Region),
        least_probability=LEAST_PROBABILITY,
        least_share=LEAST_SHARE,
        stack=8 * (on_stack + 2 * max(len(classes), 1)),
    )
    return code, prefix


class _Stage(NamedTuple):
    """A step on numbers, as the template needs it."""

    step: NumericStep
    kind: str
    width: int
    width_after: int
    buffer: int  # the number of the array that holds its input

    @property
    def in_place(self) -> bool:
        return not isinstance(self.step, PiecewiseLinear | Projection)


def _stages(predictor: Predictor) -> list[_Stage]:
    stages = list[_Stage]()
    width = predictor.width
    for step in predictor.steps:
        after = width_after(step, width)
        if not isinstance(step, Encoding):
            buffer = sum(not stage.in_place for stage in stages)
            stages.append(_Stage(step, type(step).__name__, width, after, buffer))
        width = after
    return stages


def _features(predictor: Predictor) -> Sequence[Feature]:
    """Without an encoding, every column is a number that is taken as it is."""
    names = predictor.names or range(1, predictor.width + 1)
    for step in predictor.steps:
        if isinstance(step, Encoding):
            return step.named(names)
    return [Feature(str(name), "number", fill=math.nan) for name in names]


def _terms(expansion: Expansion) -> tuple[Matrix, Sparse]:
    """The vectors, and a CSR matrix with a row for each and a column for each function."""
    normals = expansion.normals
    if normals is None:
        return expansion.vectors, expansion.coef_matrix()
    return normals, sp.eye_array(normals.shape[0], format="csr")


def _check_size(predictor: Predictor, stages: list[_Stage], vectors: int) -> int:
    """Returns the numbers that the code has on the stack."""
    readout = predictor.model.readout
    width = predictor.model_width
    projections = [stage for stage in stages if isinstance(stage.step, Projection)]
    values = vectors * width + sum(stage.width * stage.width_after for stage in projections)
    buffers = sum(stage.width for stage in stages if not stage.in_place)
    on_stack = width + buffers + len(predictor.model.intercept)
    if isinstance(readout, Pairs) and len(readout.calibration.prob_a):
        on_stack += len(readout.classes) ** 2
    if values > MOST_VALUES or on_stack > MOST_ON_STACK:
        raise ValueError(
            f"The C export holds {MOST_VALUES:,} values of vectors, and {MOST_ON_STACK:,} numbers "
            f"on the stack. This model has {vectors:,} vectors of {width:,} features, {values:,} "
            f"values in all, and needs {on_stack:,}. --vectors or ReducedSet gives a smaller one."
        )
    return on_stack


def _prefix(stem: str) -> str:
    """A name that C allows."""
    plain = re.sub(r"[^a-z0-9]+", "_", stem.lower())
    return re.sub(r"^(?![a-z])", "model_", plain).rstrip("_")[:40]


def _template() -> jinja2.Template:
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
    return templates.get_template("model.c.jinja")

"""Whether float32 can hold a model's rows and results, as its exports need to know."""

from collections.abc import Sequence

import numpy as np

from softhull._arrays import SINGLE_EPSILON, Floats, Matrix, stored_values
from softhull.encoding.columns import Encoding
from softhull.encoding.piecewise import PiecewiseLinear
from softhull.encoding.steps import Affine, Projection, Step
from softhull.engine.models.model import Model, NotFinite
from softhull.engine.models.readouts import Classes

TOLERABLE = 1e-3  # of the decision values' deviation, which is the default tolerance of a fit
_MOST_CANCELLATION = TOLERABLE / SINGLE_EPSILON
_TRIED_ROWS = 500


def needs_float64(model: Model, steps: Sequence[Step] = ()) -> bool:
    """Whether rounding the rows before these steps, or the results, would change the answers."""
    if _loses_digits(steps):
        return True
    rows = model.expansion.typical_rows(_TRIED_ROWS)
    if not (rows.shape[0] and len(model.intercept)):
        return _cancellation(model) > _MOST_CANCELLATION
    exact = model.values(rows)
    try:
        rounded = model.values(_rounded(rows)).astype(np.float32)
    except NotFinite:
        return True
    return not np.abs(rounded - exact).max() <= TOLERABLE * deviation(model, exact)


def _loses_digits(steps: Sequence[Step]) -> bool:
    """Whether the differences between rows lie in digits that float32 lacks, as with Unix times."""
    size: Floats | float = 0.0  # of the numbers that were rounded, in each column's present units
    for step in steps:
        if isinstance(step, Affine):
            size = np.maximum(size, np.abs(step.centre)) / np.abs(step.scale)
            if (size > _MOST_CANCELLATION).any():
                return True
        elif isinstance(step, Projection):
            size = np.sqrt(np.maximum(size, np.abs(step.centre)) ** 2 @ step.axes**2)
            if (size > _MOST_CANCELLATION * step.deviation).any():
                return True
        elif isinstance(step, Encoding) and not step.features:
            size = np.abs(step.numbers.centre / step.numbers.scale)[step.owners]
            if (size > _MOST_CANCELLATION).any():
                return True
        elif isinstance(step, PiecewiseLinear):
            # The kernel changes much over a height of 1.
            before = size[step.columns, None] if isinstance(size, np.ndarray) else size
            size = ((before + np.abs(step.knots[:, 1:])) * step.slopes).max(axis=1)
            if (size > _MOST_CANCELLATION).any():
                return True
        else:  # Named columns come as float64, and a length is relative.
            size = 0.0
    return False


def deviation(model: Model, decisions: Floats) -> float:
    """The scale of a model's decision values, from those of its support vectors."""
    # A one-class model's support vectors may all lie on its boundary, far below its offset.
    offset = 0.0 if model.findings.offset is None else abs(float(model.findings.offset[0]))
    return max(float(decisions.std(axis=0).max()), offset) or float(np.abs(decisions).max()) or 1.0


def _cancellation(model: Model) -> float:
    """A model that was not fitted here shows it only by its intercept, beside the margin."""
    if model.expansion.cancellation is not None:
        return model.expansion.cancellation
    return (
        float(np.abs(model.intercept).max(initial=0)) if isinstance(model.readout, Classes) else 0.0
    )


def _rounded(rows: Matrix) -> Matrix:
    copy = rows.astype(np.float64)
    values = stored_values(copy)
    values[:] = np.clip(values, -3e38, 3e38).astype(np.float32)
    return copy

"""Whether float32 can hold a model's rows and results, as its exports need to know."""

from collections.abc import Sequence

import numpy as np

from softhull._arrays import SINGLE_EPSILON, Floats, Matrix, stored_values
from softhull.encoding.steps import Affine, Scaling
from softhull.engine.kernels.base import BuiltInKernel
from softhull.engine.models.linear_model import LinearModel
from softhull.engine.models.model import Model, NotFinite
from softhull.engine.training.formulations.novelty import Detector

TOLERABLE = 1e-3  # of the decision values' deviation, which is the default tolerance of a fit
_MOST_CANCELLATION = TOLERABLE / SINGLE_EPSILON
_TRIED_ROWS = 500


def needs_float64(model: Model | LinearModel, scalings: Sequence[Scaling] = ()) -> bool:
    """Whether rounding the rows before these steps, or the results, would change the answers."""
    if any(map(is_far_from_zero, scalings)):
        return True
    if isinstance(model, LinearModel):
        return _cancellation(model) > _MOST_CANCELLATION
    if not (
        isinstance(model.kernel, BuiltInKernel) and len(model.intercept) and len(model.support)
    ):
        return False
    rows = model.support_vectors[:: len(model.support) // _TRIED_ROWS + 1]
    exact = model.decision_function(rows)
    try:
        rounded = model.decision_function(_rounded(rows)).astype(np.float32)
    except NotFinite:
        return True
    return not np.abs(rounded - exact).max() <= TOLERABLE * deviation(model, exact)


def is_far_from_zero(scaling: Scaling) -> bool:
    """Whether a column's spread lies in digits that float32 lacks, as with Unix times."""
    if not isinstance(scaling, Affine):
        return False
    return bool((np.abs(scaling.centre) > _MOST_CANCELLATION * np.abs(scaling.scale)).any())


def deviation(model: Model, decisions: Floats) -> float:
    """The scale of a model's decision values, from those of its support vectors."""
    # A one-class model's support vectors may all lie on its boundary, far below its offset.
    offset = abs(float(model.offset[0])) if isinstance(model, Detector) else 0.0
    return max(float(decisions.std(axis=0).max()), offset) or float(np.abs(decisions).max()) or 1.0


def _cancellation(model: LinearModel) -> float:
    """A model that was not fitted here shows it only by its intercept, beside the margin."""
    if model.cancellation is not None:
        return model.cancellation
    return 0.0 if model.classes is None else float(np.abs(model.intercept).max())


def _rounded(rows: Matrix) -> Matrix:
    copy: Matrix = rows.astype(np.float64)  # type: ignore[union-attr]
    values = stored_values(copy)
    values[:] = np.clip(values, -3e38, 3e38).astype(np.float32)
    return copy

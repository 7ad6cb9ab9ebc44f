"""From decision functions over the training rows to a `Model` that stands by itself."""

from collections.abc import Sequence
from typing import Any, TypeVar, cast

import numpy as np
import scipy.sparse as sp

from softhull._arrays import EPSILON, Floats, Indices, Matrix, dot, shape_of
from softhull.kernels.base import overflow
from softhull.kernels.matrix import LowRankMatrix
from softhull.kernels.supplied import SuppliedKernel
from softhull.models.formulation import DecisionFunction, Training
from softhull.models.model import NO_VECTORS, Model, normals_are_small
from softhull.solver.certificate import STATIONARY, combined

Kind = TypeVar("Kind", bound=Model)

_NEGLIGIBLE = 1e-7  # of `tol`, which is as far as any fit is polished


def assemble(
    kind: type[Kind],
    functions: Sequence[DecisionFunction],
    training: Training,
    layout: tuple[Indices, Indices, Floats] | None = None,
    **fields: Any,
) -> Kind:
    """`layout` is from `pairs.pack` if there are several functions. `fields` are the kind's own."""
    kernel, (matrix, frame, _), data, _ = training
    first, X = functions[0], data.X
    support, n_support, dual_coef = layout or (first.rows, [len(first.rows)], first.coef[None])
    support, intercept = data.rows[support], np.array([f.intercept for f in functions])
    if not (np.isfinite(dual_coef).all() and np.isfinite(intercept).all()):
        raise overflow()
    if isinstance(kernel, SuppliedKernel):
        fields |= {"support_vectors": NO_VECTORS, "kept_rows": kernel.rows_to_keep(X, support)}
    else:
        vectors = cast(Floats, X)[support].astype(np.float64, copy=False)
        fields["support_vectors"] = vectors if sp.issparse(X) else np.ascontiguousarray(vectors)
    if frame and isinstance(matrix, LowRankMatrix):
        vectors, classes = fields["support_vectors"], len(n_support)
        if normals_are_small(vectors, classes) or _sums_cancel(functions, training):
            rows: list[Matrix] = []
            for k, function in enumerate(functions):
                normal = normal_of(function, matrix)
                intercept[k] -= dot(
                    normal, frame.centre
                )  # w . (x - centre) + b, for the data's origin
                rows.append(frame.sparse_row(normal, shape_of(X)[1]) if sp.issparse(X) else normal)
            fields["held_normals"] = (
                sp.vstack(rows, format="csr") if sp.issparse(X) else np.array(rows)
            )
        elif frame.centre.any():
            along = matrix.points.project(matrix.rows, frame.centre)
            intercept -= [dot(function.coef, along[function.rows]) for function in functions]
    certificate = combined([function.certificate for function in functions])
    return kind(
        kernel=kernel,
        support=support.astype(np.int32),
        n_support=np.asarray(n_support, np.int32),
        dual_coef=dual_coef,
        intercept=intercept,
        certificate=certificate,
        shape_fit=shape_of(X),
        costs=np.array([f.factor * f.formulation.cost for f in functions]),
        fit_status=int(any(part.reason not in STATIONARY for part in certificate.parts)),
        last_iterates={k: f.last_iterate for k, f in enumerate(functions) if f.last_iterate},
        **{"n_iter": first.steps, **fields},
    )


def _sums_cancel(functions: Sequence[DecisionFunction], training: Training) -> bool:
    """Whether normals summed from the support vectors, at the data's own origin, would be worse."""
    _, frame, reach = training.over_rows
    assert frame
    size = reach + dot(frame.centre, frame.centre)
    return any(
        f.normal is not None
        or EPSILON * size * np.add.reduce(np.abs(f.coef)) > _NEGLIGIBLE * training.settings.tol
        for f in functions
    )


def normal_of(function: DecisionFunction, matrix: LowRankMatrix) -> Floats:
    given = function.normal
    return matrix.points.combine(function.rows, function.coef) if given is None else given

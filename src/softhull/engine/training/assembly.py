"""From decision functions over the training rows to a `Model` that stands by itself."""

from typing import Any, TypeVar, cast

import numpy as np
import scipy.sparse as sp

from softhull._arrays import EPSILON, Floats, Indices, Matrix, dense, dot, shape_of
from softhull.engine import certificate
from softhull.engine.kernels.base import overflow
from softhull.engine.kernels.frame import Frame
from softhull.engine.kernels.matrix import LowRankMatrix
from softhull.engine.kernels.points import copied_rows
from softhull.engine.kernels.supplied import SuppliedKernel
from softhull.engine.models.model import NO_VECTORS, Model, normals_are_small
from softhull.engine.training.formulations.base import Training
from softhull.engine.training.functions import DecisionFunctions, Terms

Kind = TypeVar("Kind", bound=Model)
Layout = tuple[Indices, Indices, Floats]  # the support vectors, their number by class, dual_coef

_NEGLIGIBLE = 1e-7  # of `tol`, which is as far as any fit is polished
_FEW = 16  # normals, which are summed one at a time


def support_by_class(rows: Indices, labels: Indices) -> tuple[Indices, Indices, Indices]:
    """These rows once each and in order of class, their number by class, and each one's place."""
    used = np.zeros(len(labels), bool)
    used[rows] = True
    support = used.nonzero()[0]
    support = support[labels[support].argsort(kind="stable")]
    position = np.empty(len(labels), np.int64)
    position[support] = np.arange(len(support))
    return support, np.bincount(labels[support], minlength=labels.max() + 1), position[rows]


def laid_out(terms: Terms, lines: Indices, count: int, labels: Indices) -> Layout:
    """With each term in its line, of so many."""
    support, n_support, columns = support_by_class(terms.rows, labels)
    dual_coef = np.zeros((count, len(support)))
    dual_coef[lines, columns] = terms.coef
    return support, n_support, dual_coef


def assemble(
    kind: type[Kind],
    functions: DecisionFunctions,
    training: Training,
    layout: Layout | None = None,
    sign: int = 1,
    **fields: Any,
) -> Kind:
    """By default, `dual_coef` has a row for each function. `fields` are the kind's own."""
    kernel, (matrix, frame, _), data, _ = training
    terms = functions.terms
    figures = functions.figures
    X = data.X
    if layout is None:
        layout = laid_out(terms, terms.function, len(functions), np.zeros(len(data.rows), np.int64))
    support, n_support, dual_coef = data.rows[layout[0]], *layout[1:]
    intercept = figures["intercept"].copy()
    if not (np.isfinite(terms.coef).all() and np.isfinite(intercept).all()):
        raise overflow()
    if isinstance(kernel, SuppliedKernel):
        fields |= {"support_vectors": NO_VECTORS, "kept_rows": kernel.rows_to_keep(X, support)}
    else:
        fields["support_vectors"] = copied_rows(cast(Matrix, X), support)
    if frame and isinstance(matrix, LowRankMatrix):
        small = normals_are_small(fields["support_vectors"], len(functions), len(dual_coef))
        if small or _sums_cancel(functions, training):
            normals = _normals(functions, matrix)
            intercept -= _times_centre(normals, frame)  # w . (x - centre) + b, at the data's origin
            normals = (
                frame.sparse_rows(normals, shape_of(X)[1]) if sp.issparse(X) else dense(normals)
            )
            fields["held_normals"] = normals if sign > 0 else -cast(Floats, normals)
        elif frame.centre.any():
            along = matrix.points.project(matrix.rows, frame.centre)
            intercept -= np.bincount(terms.function, terms.coef * along[terms.rows], len(functions))
    steps = np.minimum(figures["steps"], 2**31 - 1).astype(np.int32)
    return kind(
        kernel=kernel,
        support=support.astype(np.int32),
        n_support=n_support.astype(np.int32),
        dual_coef=dual_coef if sign > 0 else -dual_coef,
        intercept=sign * intercept,
        certificate=certificate.of_table(functions.certificates),
        shape_fit=shape_of(X),
        costs=figures["factor"] * figures["cost"],
        n_iter=steps if len(steps) > 1 or "classes" in fields else int(figures["steps"][0]),
        fit_status=int(
            not certificate.reasons(functions.certificates) <= {*certificate.STATIONARY}
        ),
        last_iterates={k: f.last_iterate for k, f in functions.alone.items() if f.last_iterate},
        **fields,
    )


def _sums_cancel(functions: DecisionFunctions, training: Training) -> bool:
    """Whether normals summed from the support vectors, at the data's own origin, would be worse."""
    _, frame, reach = training.over_rows
    assert frame
    terms = functions.terms
    mass = functions.figures["mass"]
    offset = dot(frame.centre, frame.centre)
    # The centre drops out only as far as the coefficients sum to zero.
    excess = np.abs(np.bincount(terms.function, terms.coef, len(functions)))
    error = EPSILON * (reach + offset) * mass + excess * (offset + (reach * offset) ** 0.5)
    scale = np.minimum(reach * mass, 1)  # which bounds the decision values' range
    apart = any(function.normal is not None for function in functions.alone.values())
    return apart or bool((error > _NEGLIGIBLE * training.settings.tol * scale).any())


def _normals(functions: DecisionFunctions, matrix: LowRankMatrix) -> Matrix:
    """A row for each function, in the frame."""
    function, rows, coef = functions.terms
    given = {k: f.normal for k, f in functions.alone.items() if f.normal is not None}
    if len(functions) <= _FEW:
        own = (function == k for k in range(len(functions)))
        summed = (matrix.points.combine(rows[terms], coef[terms]) for terms in own)
        return np.array([given.get(k, normal) for k, normal in enumerate(summed)])
    coef = coef * ~np.isin(function, list(given))
    normals = sp.csr_array((coef, (function, rows)), (len(functions), matrix.size))
    normals = normals @ matrix.points.as_matrix()
    if given:
        placing = sp.eye_array(len(functions), format="csc")[:, list(given)]
        normals = normals + placing @ sp.vstack([sp.csr_array(n[None]) for n in given.values()])
    return cast(Matrix, normals)


def _times_centre(normals: Matrix, frame: Frame) -> Floats:
    if isinstance(normals, np.ndarray):
        return np.asarray((normals * frame.centre).sum(axis=1))
    return dense(normals @ frame.centre)

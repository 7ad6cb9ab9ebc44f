"""From dual coefficients on the training rows to an expansion that stands by itself."""

import math
from dataclasses import replace
from typing import cast

import numpy as np
import scipy.sparse as sp

from softhull._arrays import EPSILON, Floats, Matrix, dense, dot, shape_of
from softhull.engine.kernels.base import overflow
from softhull.engine.kernels.frame import Frame
from softhull.engine.kernels.matrix import LowRankMatrix
from softhull.engine.kernels.points import copied_rows
from softhull.engine.kernels.supplied import SuppliedKernel
from softhull.engine.models.expansions import NO_VECTORS, Ball, SupportVectors
from softhull.engine.training.data import LabelledData
from softhull.engine.training.decomposition import OneAgainstOne
from softhull.engine.training.formulations.base import FitContext
from softhull.engine.training.functions import DecisionFunctions, Terms

_NEGLIGIBLE = 1e-7  # of `tol`, which is as far as any fit is polished
_FEW = 16  # normals, which are summed one at a time


def support_vectors(
    functions: DecisionFunctions, context: FitContext, sign: int
) -> tuple[SupportVectors, Floats]:
    """The expansion and the intercepts, times the sign, at the data's own origin."""
    terms = functions.terms()
    expansion = _laid_out(functions, terms, context, sign)
    intercept = functions.figures["intercept"].copy()
    matrix = context.prepared.matrix
    frame = context.prepared.frame
    if not (frame and isinstance(matrix, LowRankMatrix)):
        return expansion, sign * intercept
    # The linear kernel's frame has moved the rows, so a function is w . (x - centre) + b.
    if expansion.normals_are_small or _sums_cancel(functions, terms, context):
        normals = _normals(functions, terms, matrix)
        intercept -= _times_centre(normals, frame)
        expansion = replace(expansion, held_normals=_over_features(sign * normals, context))
    elif frame.centre.any():
        along = matrix.points.project(matrix.rows, frame.centre)
        intercept -= np.bincount(terms.function, terms.coef * along[terms.rows], len(functions))
    return expansion, sign * intercept


def ball(functions: DecisionFunctions, context: FitContext) -> tuple[Ball, Floats]:
    function = functions.alone[0]
    matrix = context.prepared.matrix
    frame = context.prepared.frame
    plain = _laid_out(functions, functions.terms(), context, 1)
    squared_radius = function.intercept + function.squared_norm
    diagonal = float(matrix.diagonal.min()) if context.kernel.pairwise else math.nan
    expansion = Ball.of(plain, np.array([-squared_radius]), diagonal)
    if not (frame and isinstance(matrix, LowRankMatrix)):
        return expansion, np.array([function.intercept])
    summed = function.normal
    if summed is None:
        summed = matrix.points.combine(matrix.rows[function.rows], function.coef)
    centre = summed + frame.centre
    if expansion.normals_are_small:
        expansion = replace(expansion, held_normals=_over_features(centre[None], context))
    return expansion, np.array([squared_radius - dot(centre, centre)])


def _laid_out(
    functions: DecisionFunctions, terms: Terms, context: FitContext, sign: int
) -> SupportVectors:
    """The support vectors are grouped by class, and pairs of classes are packed as in `pairs`."""
    data = context.data
    kernel = context.kernel
    if not np.isfinite(terms.coef).all():
        raise overflow()
    labels = data.y if isinstance(data, LabelledData) else np.zeros(len(data.rows), np.int64)
    used = np.zeros(len(labels), bool)
    used[terms.rows] = True
    support = used.nonzero()[0]
    support = support[labels[support].argsort(kind="stable")]
    column = np.empty(len(labels), np.int64)
    column[support] = np.arange(len(support))

    subproblems = data.subproblems
    lines = terms.function
    height = len(functions)
    if isinstance(subproblems, OneAgainstOne):
        first, second = subproblems.pairs[:, terms.function]
        lines = np.where(labels[terms.rows] == first, second - 1, first)
        height = len(subproblems.classes) - 1
    dual_coef = np.zeros((height, len(support)))
    dual_coef[lines, column[terms.rows]] = sign * terms.coef

    rows = data.rows[support]
    supplied = isinstance(kernel, SuppliedKernel)
    return SupportVectors(
        kernel=kernel,
        support=rows.astype(np.int32),
        support_vectors=NO_VECTORS if supplied else copied_rows(cast(Matrix, data.X), rows),
        n_support=np.bincount(labels[support], minlength=labels.max() + 1).astype(np.int32),
        dual_coef=dual_coef,
        packed=isinstance(subproblems, OneAgainstOne),
        shape_fit=shape_of(data.X),
        costs=functions.figures["factor"] * functions.figures["cost"],
        kept_rows=kernel.rows_to_keep(data.X, rows) if isinstance(kernel, SuppliedKernel) else None,
        last_iterates={k: f.last_iterate for k, f in functions.alone.items() if f.last_iterate},
    )


def _sums_cancel(functions: DecisionFunctions, terms: Terms, context: FitContext) -> bool:
    """Whether normals summed from the support vectors, at the data's own origin, would be worse."""
    if any(function.normal is not None for function in functions.alone.values()):
        return True
    frame = context.prepared.frame
    reach = context.prepared.reach
    assert frame
    mass = functions.figures["mass"]
    offset = dot(frame.centre, frame.centre)
    # The centre drops out only as far as the coefficients sum to zero.
    excess = np.abs(np.bincount(terms.function, terms.coef, len(functions)))
    error = EPSILON * (reach + offset) * mass + excess * (offset + (reach * offset) ** 0.5)
    scale = np.minimum(reach * mass, 1)  # which bounds the decision values' range
    return bool((error > _NEGLIGIBLE * context.tol * scale).any())


def _normals(functions: DecisionFunctions, terms: Terms, matrix: LowRankMatrix) -> Matrix:
    """A row for each function, in the frame."""
    count = len(functions)
    points = matrix.points
    rows = matrix.rows[terms.rows]
    given = {k: f.normal for k, f in functions.alone.items() if f.normal is not None}
    if count <= _FEW:
        owns = (terms.function == k for k in range(count))
        summed = (points.combine(rows[own], terms.coef[own]) for own in owns)
        return np.array([given.get(k, normal) for k, normal in enumerate(summed)])
    coef = terms.coef * ~np.isin(terms.function, list(given))
    normals = sp.csr_array((coef, (terms.function, rows)), (count, points.count))
    normals = normals @ points.as_matrix()
    if given:
        placing = sp.eye_array(count, format="csc")[:, list(given)]
        normals = normals + placing @ sp.vstack([sp.csr_array(n[None]) for n in given.values()])
    return cast(Matrix, normals)


def _times_centre(normals: Matrix, frame: Frame) -> Floats:
    if isinstance(normals, np.ndarray):
        return np.asarray((normals * frame.centre).sum(axis=1))
    return dense(normals @ frame.centre)


def _over_features(normals: Matrix, context: FitContext) -> Matrix:
    """From the frame's columns to the data's own, sparse if the data is."""
    X = context.data.X
    assert context.prepared.frame
    if sp.issparse(X):
        return context.prepared.frame.sparse_rows(normals, shape_of(X)[1])
    return dense(normals)

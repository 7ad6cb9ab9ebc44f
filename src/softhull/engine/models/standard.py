"""Models as other libraries hold them: the five kinds of LIBSVM and scikit-learn."""

import math
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from softhull._arrays import EPSILON, Floats, dense
from softhull.engine import certificate
from softhull.engine.certificate import IMPORTED
from softhull.engine.kernels.supplied import SuppliedKernel
from softhull.engine.models.expansions import NO_VECTORS, Ball, SupportVectors
from softhull.engine.models.model import Findings, Model
from softhull.engine.models.readouts import AgainstRest, Pairs, Readout, Region

_TRIED_ROWS = 200
_MOST_ERROR = 1e-5  # of the decision values' deviation


def imported(
    expansion: SupportVectors, intercept: Floats, readout: Readout, findings: Findings
) -> Model:
    """A model that another library fitted, and so one without a certificate."""
    count = len(intercept)
    if isinstance(expansion.kernel, SuppliedKernel):
        expansion = replace(expansion, support_vectors=NO_VECTORS)
    greatest = np.abs(dense(expansion.dual_coef)).max(initial=1e-300)
    expansion = replace(expansion, costs=np.full(count, greatest)).with_fresh_normals()
    if isinstance(readout, Pairs):
        unknown = math.nan if count == 1 else np.full(count, math.nan)
        findings = findings._replace(nu=unknown, C=unknown, shifts=np.zeros(count))
        if findings.class_weight is None:
            findings = findings._replace(class_weight=np.ones(len(readout.classes)))
    if isinstance(readout, Region):
        findings = findings._replace(offset=-intercept)
    parts = certificate.table_of(IMPORTED).repeat(max(count, 1))
    return Model(expansion, intercept, readout, certificate.of_table(parts), findings)


def support_vectors_of(model: Model) -> SupportVectors:
    """For what needs a model's training rows, which a linear model does not keep."""
    if not isinstance(model.expansion, SupportVectors):
        raise ValueError(
            "A linear model holds weights, and this format holds support vectors. "
            "Use ONNX, or a model with kernel='linear'."
        )
    return model.expansion


def standard_form(model: Model) -> Model:
    """The same decision functions, for a library that predicts from support vectors alone."""
    expansion = support_vectors_of(model)
    if isinstance(model.readout, AgainstRest):
        raise ValueError(
            "This format holds pairs of classes, but the model sets each class or label against "
            "the rest. Use ONNX or softhull.save."
        )
    if not isinstance(model.readout, Pairs) and len(model.intercept) > 1:
        raise ValueError("This format holds one output. Use ONNX or softhull.save.")
    if isinstance(expansion, Ball):
        return _as_one_class(model, expansion)
    if _sum_cancels(expansion):
        return replace(model, expansion=_by_normals(expansion))
    return model


def _as_one_class(model: Model, ball: Ball) -> Model:
    if not (ball.kernel.unit_diagonal or ball.kernel.pairwise):
        raise ValueError(
            "Other libraries have no SVDD, and it equals a one-class SVM only where K(x, x) is "
            "constant, as with the rbf kernel. Use softhull.save for this model."
        )
    intercept = model.intercept - (ball.diagonal if ball.kernel.pairwise else 1.0)
    return replace(
        model,
        expansion=replace(ball.centre(), dual_coef=2 * dense(ball.dual_coef)),
        intercept=intercept,
        findings=model.findings._replace(offset=-intercept, radius=None),
    )


def _sum_cancels(expansion: SupportVectors) -> bool:
    """Whether a linear kernel's sum over support vectors would lose the decision values' digits."""
    count = len(expansion.support)
    if expansion.normals is None or not count:
        return False
    vectors = sp.csr_array(expansion.vectors)
    tried = vectors[:: count // _TRIED_ROWS + 1]
    exact = dense(tried @ expansion.normals.T)
    drift = np.abs(dense(tried @ expansion.summed_normals().T) - exact).max()
    largest_kernel_value = float(vectors.multiply(vectors).sum(axis=1).max())
    mass = float(abs(sp.csr_array(expansion.coef_matrix())).sum(axis=0).max())
    rounding = EPSILON * largest_kernel_value * mass
    return bool(drift + rounding > _MOST_ERROR * max(float(exact.std(axis=0).max()), 1e-300))


def _by_normals(expansion: SupportVectors) -> SupportVectors:
    """The same functions, each with its normal vector as its one support vector.

    That of a pair of classes counts as a vector of the first, with a coefficient of 1 against the
    second.
    """
    classes = len(expansion.n_support)
    count = expansion.functions
    first, second = np.triu_indices(max(classes, 2), 1)
    dual_coef = np.zeros((max(classes, 2) - 1, count))
    dual_coef[second - 1, np.arange(count)] = 1
    normals = expansion.normals
    assert normals is not None
    return replace(
        expansion,
        support=np.arange(count, dtype=np.int32),
        support_vectors=np.ascontiguousarray(normals)
        if isinstance(normals, np.ndarray)
        else normals,
        n_support=np.bincount(first, minlength=classes).astype(np.int32),
        dual_coef=dual_coef,
    )

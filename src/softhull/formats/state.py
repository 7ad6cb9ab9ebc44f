"""Between a `Model` and the named entries that estimators show, and pickles and files hold."""

from typing import Literal, TypeAlias, cast

import numpy as np
import scipy.sparse as sp

from softhull._arrays import Floats
from softhull.engine import certificate
from softhull.engine.certificate import IMPORTED, Certificate
from softhull.engine.kernels import kernel_of
from softhull.engine.models.expansions import NO_VECTORS, Ball, SupportVectors, Weights
from softhull.engine.models.model import Findings, Model
from softhull.engine.models.readouts import (
    AgainstRest,
    Calibration,
    Classes,
    Pairs,
    Readout,
    Region,
)
from softhull.engine.models.standard import support_vectors_of
from softhull.formats.schema import State

# What an estimator with a kernel predicts: targets, classes, or the sides of a plane or a ball.
Kind: TypeAlias = Literal["targets", "classes", "region", "ball"]
ONE_CLASS = "region", "ball"

_FINDINGS = {
    "n_iter": "n_iter_",
    "fit_status": "fit_status_",
    "class_weight": "class_weight_",
    "shifts": "_shifts",
    "nu": "nu_",
    "C": "C_",
    "epsilon": "epsilon_",
    "offset": "offset_",
    "radius": "radius_",
    "libsvm_probability": "_libsvm_probability",
}
_FINDINGS_OF_KIND = {
    "targets": ("epsilon",),
    "classes": ("class_weight", "shifts", "nu", "C"),
    "region": ("offset",),
    "ball": ("offset", "radius"),
}


def kernel_entries(model: Model) -> State:
    expansion = support_vectors_of(model)
    kernel = expansion.kernel
    readout = model.readout
    entries: State = {
        "_kernel": (kernel.argument, kernel.degree, kernel.coef0),
        "gamma_": kernel.gamma,
        "support_": expansion.support,
        "support_vectors_": expansion.support_vectors,
        "n_support_": expansion.n_support,
        "dual_coef_": expansion.dual_coef,
        "intercept_": model.intercept,
        "certificate_": model.certificate,
        "shape_fit_": expansion.shape_fit,
        "_costs": expansion.costs,
        "_normals": expansion.held_normals,
        "_kept": expansion.kept_rows,
    }
    for name, value in model.findings._asdict().items():
        if value is not None:
            entries[_FINDINGS[name]] = value
    if expansion.first_index is not None:
        entries["_open_width"] = expansion.first_index
    if isinstance(expansion, Ball):
        entries["_diagonal"] = expansion.diagonal
    if isinstance(readout, Classes):
        entries["classes_"] = readout.classes
        entries["probA_"] = readout.calibration.prob_a
        entries["probB_"] = readout.calibration.prob_b
    if isinstance(readout, Classes) and readout.calibration.decides:
        entries["_most_probable"] = True
    if isinstance(readout, AgainstRest):
        entries["_outputs"] = readout.matrix or "classes"
        entries["_softmax"] = readout.calibration.softmax
    if isinstance(readout, Pairs) and not expansion.packed:
        entries["_outputs"] = "pairs"
    if isinstance(readout, Pairs) and readout.precedence is not None:
        entries["_precedence"] = readout.precedence
    return entries


def kernel_model(entries: State, kind: Kind) -> Model:
    argument, degree, coef0 = entries["_kernel"]
    expansion = SupportVectors(
        kernel=kernel_of(argument, entries["gamma_"], degree, coef0),
        support=entries["support_"],
        support_vectors=entries.get("support_vectors_", NO_VECTORS),
        n_support=entries["n_support_"],
        dual_coef=entries["dual_coef_"],
        packed=kind == "classes" and "_outputs" not in entries,
        shape_fit=entries["shape_fit_"],
        costs=entries["_costs"],
        held_normals=entries.get("_normals"),
        kept_rows=entries.get("_kept"),
        first_index=entries.get("_open_width"),
    )
    if kind == "ball":
        expansion = Ball.of(expansion, entries["offset_"], entries["_diagonal"])
    names = "n_iter", "fit_status", "libsvm_probability", *_FINDINGS_OF_KIND[kind]
    found = {name: entries[_FINDINGS[name]] for name in names if _FINDINGS[name] in entries}
    readout = _readout(entries, kind)
    return Model(
        expansion, entries["intercept_"], readout, entries["certificate_"], Findings(**found)
    )


def _readout(entries: State, kind: Kind) -> Readout:
    if kind != "classes":
        return Region() if kind in ONE_CLASS else Readout()
    outputs = entries.get("_outputs", "pairs")
    if outputs == "pairs":
        return Pairs(entries["classes_"], _calibration(entries), entries.get("_precedence"))
    matrix = None if outputs == "classes" else outputs
    return AgainstRest(entries["classes_"], _calibration(entries), matrix)


def _calibration(entries: State) -> Calibration:
    if "probA_" not in entries:
        return Calibration()
    sigmoids = entries["probA_"], entries["probB_"]
    return Calibration(*sigmoids, entries.get("_softmax", False), "_most_probable" in entries)


def linear_entries(model: Model) -> State:
    """An entry that does not apply is None. "_duals" is never stored."""
    weights = cast(Weights, model.expansion)
    readout = model.readout
    single = not isinstance(readout, Classes) and len(model.intercept) == 1
    calibration = readout.calibration if isinstance(readout, Classes) else Calibration()
    calibrated = len(calibration.prob_a) > 0
    entries: State = {
        "coef_": cast(Floats, weights.coef)[0] if single else weights.coef,
        "intercept_": model.intercept,
        "intercept_scaling_": weights.intercept_scaling,
        "certificate_": model.certificate,
        "n_iter_": int(np.max(model.findings.n_iter)),
        "classes_": None,
        "probA_": calibration.prob_a if calibrated else None,
        "probB_": calibration.prob_b if calibrated else None,
        "_softmax": calibration.softmax,
        "_most_probable": calibration.decides or None,
        "_matrix": None if single else "dense",
        "_cancellation": weights.cancellation,
        "_duals": weights.duals,
    }
    if isinstance(readout, AgainstRest):
        entries["classes_"] = readout.classes
        entries["_matrix"] = readout.matrix
    return entries


def linear_model(entries: State) -> Model:
    """Programs set these attributes by hand, as lists from JSON, so only two are needed."""
    coef = entries["coef_"]
    weights = Weights(
        coef=coef if sp.issparse(coef) else np.atleast_2d(coef),
        intercept_scaling=entries.get("intercept_scaling_", 1.0),
        cancellation=entries.get("_cancellation"),
        duals=entries.get("_duals"),
    )
    readout = Readout()
    if "classes_" in entries:
        classes = np.asarray(entries["classes_"])
        readout = AgainstRest(classes, _calibration(entries), entries.get("_matrix"))
    intercept = np.zeros(weights.coef.shape[0]) + entries["intercept_"]
    return Model(weights, intercept, readout, entries.get("certificate_", IMPORTED))


def stored_certificate(whole: Certificate) -> State:
    table = certificate.table_of(whole)
    return {name: table[name].copy() for name in certificate.TABLE.names or ()}


def restored_certificate(columns: State) -> Certificate:
    table = np.empty(len(columns["reason"]), certificate.TABLE)
    for name, column in columns.items():
        table[name] = column
    return certificate.of_table(table)

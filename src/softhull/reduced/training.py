"""`reduce`: an exact fit of some rows, the choice of vectors, and the fit of all rows to those."""

import math
import time
from dataclasses import replace
from typing import Any, cast

import numpy as np

from softhull import _linalg
from softhull._arrays import Floats, Matrix, Numeric, dense
from softhull.devices.base import CPU, Device
from softhull.kernels.base import BuiltInKernel, Kernel
from softhull.models.advice import unfinished_warnings
from softhull.models.classifier import AgainstRest, Classifier, SharedPairs
from softhull.models.data import AgainstRestData, LabelledData, TrainingData
from softhull.models.formulation import Formulation
from softhull.models.jobs import MANY, Fit, each_problem, part_of
from softhull.models.model import Model
from softhull.models.nu_classification import NuClassification
from softhull.models.nu_limits import tightest_limit
from softhull.models.training import train
from softhull.reduced import functions, selection
from softhull.reduced.functions import Function
from softhull.reduced.span import Basis, Span
from softhull.solver.certificate import REASONS, Certificate, Reason, combined, of_table, table_of
from softhull.solver.problem import Settings

# The exact fit takes so many rows for each vector, within these bounds, and of each class no fewer
# than the last figure. Its tolerance matters little, since it only guides the choice.
_PILOT_ROWS, _LEAST_PILOT, _MOST_PILOT, _LEAST_OF_CLASS = 25, 3000, 50_000, 100
_PILOT_TOL = 0.02


def reduce(
    formulation: Formulation,
    wanted: int,
    kernel: Kernel,
    data: TrainingData,
    settings: Settings,
    device: Device,
) -> Fit[Model]:
    started = time.perf_counter()
    formulation.check(data)
    exact = _pilot(formulation, kernel, data, _within(settings, 0, 0.3), device, wanted)
    basis = _basis(exact, wanted, _within(settings, 0.3, 0.5))
    span, starts = (
        Span(basis, device.spread(cast(Numeric, data.X)), device),
        _projected(exact, basis),
    )

    def job(number: int, own: Settings) -> Function:
        return functions.fitted(formulation, span, data, number, starts[number], own)

    _ = basis.whitening  # once, before threads share it
    if len(starts) > 1:
        span.hold(data.rows)
    found = each_problem(job, len(starts), len(starts) > MANY, part_of(settings, 0.5, 1))
    model = _model(exact, basis, found, data)
    unit = "functions" if len(found) > 1 else None
    warnings = unfinished_warnings(
        table_of(model.certificate), settings, formulation.remedy, unit, nu=math.nan
    )
    if Reason.TRIVIAL in {function.certificate.reason for function in found}:
        warnings = [message for message in warnings if "trivial" not in message]
    warnings += [remark for function in found for remark in function.remarks][:1]
    return Fit(model, warnings, 0.0, time.perf_counter() - started)


def audit(
    formulation: Formulation, model: Model, data: TrainingData, settings: Settings
) -> Certificate:
    """Of the restricted problem, for the model's own vectors."""
    span = Span(
        Basis(cast(BuiltInKernel, model.kernel), model.support_vectors), cast(Numeric, data.X), CPU
    )
    given = _functions(model, dense(model.dual_coef))
    if len(given) != (count := functions.count_functions(data)):
        raise ValueError(f"y calls for {count} decision functions, not {len(given)}.")
    return _restricted(
        [
            functions.audited(formulation, span, data, k, one, settings)
            for k, one in enumerate(given)
        ]
    )


def _within(settings: Settings, begin: float, end: float) -> Settings:
    """For a stage with this share of the progress, and so of the time that is left."""
    now = time.monotonic()
    deadline = now + (settings.deadline - now) * (end - begin) / (1 - begin)
    return replace(part_of(settings, begin, end), deadline=deadline)


def _pilot(
    formulation: Formulation,
    kernel: Kernel,
    data: TrainingData,
    settings: Settings,
    device: Device,
    wanted: int,
) -> Model:
    size = max(min(_PILOT_ROWS * wanted, _MOST_PILOT), _LEAST_PILOT, 4 * wanted)
    data = _sample(data, size) if len(data.rows) > size else data
    if isinstance(data, LabelledData):
        data = replace(data, fold=None)
        formulation = replace(formulation, offset="margin")  # type: ignore[call-arg]
    if isinstance(formulation, NuClassification):
        formulation = replace(
            formulation,
            nu=min(formulation.nu, tightest_limit(cast(LabelledData, data).subproblems)[1]),
        )
    rough = replace(settings, tol=max(settings.tol, _PILOT_TOL), polish=False, max_steps=math.inf)
    (fit,) = train([formulation], kernel, data, rough, device)
    model: Model = fit.model
    if not len(model.support):  # Every function is a constant, which any vector serves.
        vector = cast(Any, data.X)[data.rows[:1]].astype(np.float64)
        coef, sizes = (
            np.zeros((model.dual_coef.shape[0], 1)),
            model.n_support + (np.arange(len(model.n_support)) == 0),
        )
        model = replace(
            model,
            support=data.rows[:1].astype(np.int32),
            support_vectors=vector,
            dual_coef=coef,
            n_support=sizes,
            held_normals=None,
        )
    return model


def _sample(data: TrainingData, size: int) -> TrainingData:
    """About so many rows. A rare class keeps more than its share, at less weight."""
    share, draw = (
        np.array([size / len(data.rows)]),
        np.random.default_rng(0).random(len(data.rows), np.float32),
    )
    if not isinstance(data, LabelledData):
        some = np.flatnonzero(draw < share[0])
        return TrainingData(data.X, data.rows[some], data.y[some], data.sample_weight[some])
    shares = np.minimum(np.maximum(share, _LEAST_OF_CLASS / np.bincount(data.y)), 1)
    some = np.flatnonzero(draw < shares.astype(np.float32)[data.y])
    weight = data.sample_weight[some] * share / shares[data.y[some]]
    more: Any = {"positive": data.positive[:, some]} if isinstance(data, AgainstRestData) else {}
    return replace(data, rows=data.rows[some], y=data.y[some], sample_weight=weight, **more)


def _basis(exact: Model, wanted: int, settings: Settings) -> Basis:
    normals = selection.Normals.of(exact)
    vectors: Matrix = selection.candidates(exact, wanted)
    if not len(chosen := selection.greedy(normals, vectors, wanted)):
        raise ValueError(
            f"No support vector has a positive K(x, x) under the {normals.kernel.name} kernel, so "
            "they span no model. Scale the data, or raise coef0."
        )
    start = vectors[chosen]
    if (
        len(chosen) == wanted
        and (vectors := selection.moved(normals, start, settings)) is not start
    ):
        start = vectors[selection.greedy(normals, vectors, wanted)]  # without any that have met
    return Basis(normals.kernel, start)


def _projected(exact: Model, basis: Basis) -> list[Function]:
    values = CPU.expansion(basis.kernel, exact.support_vectors, exact.coef_matrix()).sums(
        basis.vectors
    )
    return _functions(exact, _linalg.solved_columns(basis.factor, values.T).T)


def _functions(model: Model, coef: Floats) -> list[Function]:
    """The model's, with these coefficients."""
    count, certificate = len(model.intercept), model.certificate
    if not isinstance(model, Classifier):
        return [Function(coef[k], float(model.intercept[k]), certificate) for k in range(count)]
    sign, (nu, C) = (
        model.sign,
        (np.broadcast_to(value, count).tolist() for value in (model.nu, model.C)),
    )
    return [
        Function(
            sign * coef[k],
            sign * float(model.intercept[k]),
            certificate,
            0,
            nu[k],
            C[k],
            sign * model.shifts[k],
        )
        for k in range(count)
    ]


def _restricted(parts: list[Certificate]) -> Certificate:
    table = table_of(combined(parts))
    table["reason"][table["reason"] == 0] = REASONS.index(Reason.RESTRICTED)
    return of_table(table)


def _model(exact: Model, basis: Basis, found: list[Function], data: TrainingData) -> Model:
    def each(name: str) -> Floats:
        return np.array([getattr(function, name) for function in found])

    sign = exact.sign if isinstance(exact, Classifier) else 1
    fields: dict[str, Any] = {
        "kernel": basis.kernel,
        "support": np.arange(basis.size, dtype=np.int32),  # They are no rows of the data.
        "support_vectors": basis.vectors,
        "n_support": np.int32(basis.size) * (np.arange(len(exact.n_support)) == 0),
        "dual_coef": sign * each("coef"),
        "intercept": sign * each("intercept"),
        "certificate": _restricted([function.certificate for function in found]),
        "shape_fit": exact.shape_fit,
        "costs": exact.costs,
        "n_iter": each("steps").astype(np.int32),
    }
    if not isinstance(exact, Classifier):
        return Model(**fields).after_edit(True)
    calibrated = slice(0 if cast(LabelledData, data).fold is None else None)
    fields |= {
        "classes": exact.classes,
        "class_weight": exact.class_weight,
        "shifts": sign * each("shift"),
    }
    fields |= {"prob_a": -each("slope")[calibrated], "prob_b": -each("bias")[calibrated]}
    fields |= {name: each(name) if sign > 0 else float(each(name)[0]) for name in ("nu", "C")}
    if isinstance(exact, AgainstRest):
        return AgainstRest(**fields, outputs=exact.outputs).after_edit(True)
    return SharedPairs(**fields).after_edit(True)

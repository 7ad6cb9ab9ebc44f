"""`reduce`: an exact fit of some rows, the choice of vectors, and the fit of all rows to those."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from softhull import _linalg
from softhull._arrays import Floats, Indices, Mask, Matrix, Numeric, dense
from softhull.engine import sampling
from softhull.engine.certificate import REASONS, Certificate, Reason, combined, of_table, table_of
from softhull.engine.devices.base import CPU, Device
from softhull.engine.kernels.base import BuiltInKernel, Kernel
from softhull.engine.models.classifier import AgainstRest, Classifier, SharedPairs
from softhull.engine.models.model import Model
from softhull.engine.solvers.dual.problem import Settings
from softhull.engine.solvers.restricted.span import Basis, Span
from softhull.engine.training import calibration, folds
from softhull.engine.training.advice import tube_warnings, unfinished_warnings
from softhull.engine.training.calibration import Calibration, Calibrator, Refit
from softhull.engine.training.data import AgainstRestData, LabelledData, TrainingData
from softhull.engine.training.formulations.base import Formulation
from softhull.engine.training.formulations.nu_classification import NuClassification
from softhull.engine.training.formulations.nu_limits import tightest_limit
from softhull.engine.training.formulations.regression import EpsilonRegression
from softhull.engine.training.jobs import MANY, Fit, each_problem, part_of
from softhull.engine.training.reduced import functions, selection
from softhull.engine.training.reduced.functions import Function
from softhull.engine.training.training import train

# The exact fit takes so many rows for each vector, within these bounds, and of each class no fewer
# than the last figure. Its tolerance matters little, since it only guides the choice.
_PILOT_ROWS = 25
_LEAST_PILOT = 3000
_MOST_PILOT = 50_000
_LEAST_OF_CLASS = 100
_PILOT_TOL = 0.02
_ENOUGH_HELD_OUT = 2000  # rows, after which calibration takes no further fold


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
    calibrator = data.calibrator()
    own = calibration.leaving_time(part_of(settings, 0, 0.5)) if calibrator else settings
    exact, span, found = _fit(formulation, wanted, kernel, data, own, device)
    calibrated = Calibration()
    if calibrator:

        def fit_to(some: TrainingData) -> _Reduced:
            loose = calibration.loosened(settings, len(some.rows))
            return _fit(formulation, wanted, kernel, some, loose, device)

        calibrated = _calibrated(calibrator, cast(LabelledData, data), fit_to, settings)
    model = _model(exact, span.basis, found, calibrated)
    unit = "functions" if len(found) > 1 else None
    warnings = unfinished_warnings(
        table_of(model.certificate), settings, formulation.remedy, unit, nu=math.nan
    )
    if Reason.TRIVIAL in {function.certificate.reason for function in found}:
        warnings = [message for message in warnings if "trivial" not in message]
    warnings += [remark for function in found for remark in function.remarks][:1]
    if isinstance(formulation, EpsilonRegression):
        warnings += tube_warnings(formulation.epsilon, data.y)
    return Fit(model, warnings, 0.0, time.perf_counter() - started)


class _Reduced(NamedTuple):
    exact: Model  # of the sample from which the vectors were chosen
    span: Span
    functions: list[Function]


def _fit(
    formulation: Formulation,
    wanted: int,
    kernel: Kernel,
    data: TrainingData,
    settings: Settings,
    device: Device,
) -> _Reduced:
    exact = _pilot(formulation, kernel, data, _within(settings, 0, 0.3), device, wanted)
    basis = _basis(exact, wanted, _within(settings, 0.3, 0.5))
    span = Span(basis, device.spread(cast(Numeric, data.X)), device)
    starts = _projected(exact, basis)

    def job(number: int, own: Settings) -> Function:
        return functions.fitted(formulation, span, data, number, starts[number], own)

    _ = basis.whitening  # once, before threads share it
    if len(starts) > 1:
        span.hold(data.rows)
    found = each_problem(job, len(starts), len(starts) > MANY, part_of(settings, 0.5, 1))
    span.release()
    return _Reduced(exact, span, found)


def _calibrated(
    calibrator: Calibrator,
    data: LabelledData,
    fit_to: Callable[[TrainingData], _Reduced],
    settings: Settings,
) -> Calibration:
    """The vectors fit the rows that chose them, so each fold gets vectors of its own.

    The folds stop once they have held out enough rows. The result of a fit without a fold is held
    as each row's number among the fits, since its values would take rows times functions.
    """
    assert data.fold is not None
    before = np.append(0, np.cumsum(np.bincount(data.fold[data.fold >= 0], minlength=1)))
    fold = np.where(before[data.fold] < _ENOUGH_HELD_OUT, data.fold, folds.NEVER)
    fits: list[_Reduced] = []

    def refit(held: Mask, warm: bool) -> Refit:
        fits.append(fit_to(_subset(data, np.flatnonzero(~held))))
        finished = all(calibration.is_finished(f.certificate) for f in fits[-1].functions)
        return Refit(np.full(len(held), len(fits) - 1.0), finished)

    scored_by = calibration.held_out_values(fold, refit, False, settings)
    for number in range(functions.count_functions(data)):
        own, y, _ = functions.task(data, number)
        if y.min() == y.max():
            calibrator.record_constant(number, y[0])
            continue
        rows = np.arange(len(data.rows))[own]
        values = np.full(len(rows), np.nan)
        for k, fit in enumerate(fits):
            if (held := scored_by[rows] == k).any():
                function = fit.functions[number]
                values[held] = fit.span.times(data.rows[rows[held]], function.coef)
                values[held] += function.intercept
        calibrator.record_one(number, rows, y, values)
    return calibrator.result()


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
        coef = np.zeros((model.dual_coef.shape[0], 1))
        sizes = model.n_support + (np.arange(len(model.n_support)) == 0)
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
    """About so many rows, by their weights. A rare class or label keeps more than its share.

    With equal weights, each row keeps its own. A light row that was drawn stands for several.
    """
    importance = data.weight * (size / data.weight.sum())
    for members in _classes(data):
        own = data.weight[members]
        importance[members] = np.maximum(importance[members], own * (_LEAST_OF_CLASS / own.sum()))
    # Heavy rows cannot take up all of their part, so the rest of the size goes to the others.
    rows, chance = sampling.by_importance(importance, max(np.minimum(importance, 1).sum(), size))
    factors = np.maximum(size / len(data.rows) / chance, 1)
    some = _subset(data, rows)
    return replace(some, sample_weight=some.sample_weight * factors)


def _classes(data: TrainingData) -> Iterator[Indices]:
    """The rows of each class, or of the rarer side of each label."""
    if isinstance(data, AgainstRestData) and data.layout != "classes":
        for positive in data.positive:
            rarer = positive if 2 * np.count_nonzero(positive) < len(positive) else ~positive
            if rarer.any():
                yield np.flatnonzero(rarer)
    elif isinstance(data, LabelledData):
        yield from np.split(np.argsort(data.y, kind="stable"), np.bincount(data.y).cumsum()[:-1])


def _subset(data: TrainingData, some: Indices) -> TrainingData:
    """With these of the rows that take part, and with no calibration."""
    changes: dict[str, Any] = {}
    if isinstance(data, LabelledData):
        changes["fold"] = None
    if isinstance(data, AgainstRestData):
        changes["positive"] = data.positive[:, some]
    weight = data.sample_weight[some]
    return replace(data, rows=data.rows[some], y=data.y[some], sample_weight=weight, **changes)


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
    count = len(model.intercept)
    certificate = model.certificate
    if not isinstance(model, Classifier):
        return [Function(coef[k], float(model.intercept[k]), certificate) for k in range(count)]
    sign = model.sign
    (nu, C) = (np.broadcast_to(value, count).tolist() for value in (model.nu, model.C))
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


def _model(exact: Model, basis: Basis, found: list[Function], calibrated: Calibration) -> Model:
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
    fields |= {
        "classes": exact.classes,
        "class_weight": exact.class_weight,
        "shifts": sign * each("shift"),
    }
    fields |= {"prob_a": calibrated.prob_a, "prob_b": calibrated.prob_b}
    fields |= {name: each(name) if sign > 0 else float(each(name)[0]) for name in ("nu", "C")}
    if isinstance(exact, AgainstRest):
        return AgainstRest(**fields, outputs=exact.outputs, softmax=calibrated.softmax).after_edit(
            True
        )
    return SharedPairs(**fields).after_edit(True)

"""Fitting one decision function within the span: on coordinates that are held, or in passes."""

import math
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from softhull import _linalg
from softhull._arrays import Floats, dense, dot
from softhull.engine import sampling
from softhull.engine.certificate import Certificate, Reason
from softhull.engine.kernels.builtin import Linear
from softhull.engine.models.classifier import Classifier
from softhull.engine.solvers.dual.problem import Settings
from softhull.engine.solvers.restricted import newton
from softhull.engine.solvers.restricted.hinges import Hinges
from softhull.engine.solvers.restricted.newton import Point
from softhull.engine.solvers.restricted.span import Span
from softhull.engine.training.data import AgainstRestData, LabelledData, TrainingData
from softhull.engine.training.formulations import offsets
from softhull.engine.training.formulations.base import Formulation
from softhull.engine.training.formulations.classification import Classification
from softhull.engine.training.jobs import part_of
from softhull.engine.training.training import train

# A function with at most so many rows for each vector, or in all, has their coordinates held.
_HELD = 6
_FEW = 3000
_THINNING = 8
_LEAST_STAGE = 50  # Each earlier stage has an eighth, down to 50 rows for each vector.
_STAGE_TOL = 0.02
_PLACED_ON = 200_000  # rows, which decide an offset


class Function(NamedTuple):
    """A classifier's is positive for its first class."""

    coef: Floats
    intercept: float
    certificate: Certificate
    steps: int = 0
    nu: float = math.nan
    C: float = math.nan
    shift: float = 0.0
    remarks: tuple[str, ...] = ()


def count_functions(data: TrainingData) -> int:
    if isinstance(data, AgainstRestData):
        return len(data.positive)
    if isinstance(data, LabelledData):
        return math.comb(len(data.classes), 2)
    return 1 if data.y.ndim == 1 else data.y.shape[1]


def task(data: TrainingData, number: int) -> tuple[Any, Any, Floats]:
    """Which of the rows that take part a function is fitted to, their y, and their weights.

    A classifier's y is +1 for its first class and -1 for its second. This copies less than a
    `Subproblem` does, since there may be ten million rows.
    """
    if not isinstance(data, LabelledData):
        return slice(None), data.y if data.y.ndim == 1 else data.y[:, number], data.sample_weight
    own: Any = slice(None)
    if isinstance(data, AgainstRestData):
        first = data.positive[number]
        factors = data.class_weight[data.y] * data.factors[number][first.view(np.int8)]
    else:
        pair = _pair(len(data.classes), number)
        own = own if len(data.classes) == 2 else np.flatnonzero(np.isin(data.y, pair))
        first = data.y[own] == pair[0]
        factors = data.class_weight[data.y[own]]
    factors *= data.sample_weight[own]
    return own, np.where(first, np.int8(1), np.int8(-1)), factors


def _pair(classes: int, number: int) -> tuple[int, int]:
    first = 0
    while number >= classes - 1 - first:
        number = number - (classes - 1 - first)
        first = first + 1
    return first, first + 1 + number


def hinges(
    formulation: Formulation, data: TrainingData, number: int, C: float, nu: float
) -> Hinges:
    """`C` and `nu` are read only for a nu-SVC, which C scales so that its margin is about 1."""
    (own, y, weight) = task(data, number)
    given = vars(formulation)
    rows = data.rows[own]
    nu = given.get("nu", 0.0) if math.isnan(nu) else nu * ("nu" in given)
    cost = weight * given.get("C", C)
    if isinstance(formulation, Classification):
        return Hinges(
            rows, y[None], np.broadcast_to(0.0, len(y)), cost, float(not nu), int(nu > 0), nu
        )
    signs = np.broadcast_to(np.array([[1], [-1]], np.int8), (2, len(y)))
    return Hinges(rows, signs, y, cost, -given.get("epsilon", 0.0), -int(nu > 0), nu)


def fitted(
    formulation: Formulation,
    span: Span,
    data: TrainingData,
    number: int,
    start: Function,
    settings: Settings,
) -> Function:
    """`start` is the exact model's projection on the span."""
    loss = hinges(formulation, data, number, start.C, math.nan)
    if len(loss.sign) == 1 and loss.sign.min() == loss.sign.max():  # a label that all or none have
        exact = Certificate(True, 0.0, 0.0, 0.0, 0.0, str(Reason.OPTIMAL))
        side = float(loss.sign[0, 0])
        return Function(0 * start.coef, side, exact)
    if len(loss.rows) <= max(_HELD * span.basis.size, _FEW):
        return _on_coordinates(formulation, span, data, number, settings)
    solution = in_stages(span, loss, start, settings)
    remarks = tuple[str, ...]()
    if solution.certificate.reason == Reason.TRIVIAL:
        del solution
        remarks = (
            f"On {span.basis.size} vectors the soft hulls overlap at nu={loss.nu:g}. "
            f"The model is that of C={start.C:.4g}. Raise nu or n_vectors.",
        )
        loss = loss._replace(offset=1.0, pull=0, nu=0.0)
        solution = in_stages(span, loss, start, settings)
    (coef, intercept, level), f, alpha, certificate, steps = solution
    if not isinstance(formulation, Classification):
        return Function(coef, intercept, certificate, steps)
    margin = level if loss.pull and level > 0 else 1.0
    certificate = in_solver_s_scale(certificate, loss)
    f /= margin
    nu = loss.nu or float(alpha.sum() / loss.cost.sum())
    C = vars(formulation).get("C", start.C) / margin
    function = Function(
        coef / margin, intercept / margin, certificate, steps, nu, C, remarks=remarks
    )
    return _placed(function, formulation.offset, loss, f, alpha[0])


def in_solver_s_scale(certificate: Certificate, loss: Hinges) -> Certificate:
    """A nu-SVC's objective is stated for variables that sum to 1 in each class."""
    scale = (2 / loss.mass) ** 2 if loss.pull > 0 else 1.0
    return replace(certificate, primal=scale * certificate.primal, dual=scale * certificate.dual)


def in_stages(span: Span, loss: Hinges, start: Function, settings: Settings) -> newton.Solution:
    """A sample's solution is close to that of all rows, and far cheaper."""
    count = len(loss.rows)
    point = Point(start.coef, start.intercept, 1.0)
    if loss.pull < 0:
        some = loss.sample(10_000)
        f = span.times(some.rows, point.coef) + point.intercept
        point = point._replace(level=some.best_level(f))
    least = max(_LEAST_STAGE * span.basis.size, 20_000)
    stages = int(math.log(max(count / least, 1), _THINNING))
    for size in (count // _THINNING**k for k in range(stages, 0, -1)):
        rough = replace(settings, tol=max(settings.tol, _STAGE_TOL), progress=None)
        found = newton.solve(span, loss.sample(size), point, rough)
        point = point if found.certificate.reason == Reason.TRIVIAL else found.point
    return newton.solve(span, loss, point, part_of(settings, 0.1 * bool(stages), 1))


def _placed(function: Function, offset: str, loss: Hinges, f: Floats, alpha: Floats) -> Function:
    """With the intercept that this rule for the offset gives."""
    if offset == "margin":
        return function
    rows, chance = sampling.by_importance(loss.importance(), _PLACED_ON)
    if not alpha[rows].any():
        return function
    y = loss.sign[0, rows].astype(np.float64)
    shift = offsets.intercept(offset, f[rows], y, loss.cost[rows] / chance, alpha[rows] / chance)
    return function._replace(intercept=function.intercept + shift, shift=shift)


def _on_coordinates(
    formulation: Formulation, span: Span, data: TrainingData, number: int, settings: Settings
) -> Function:
    """In an orthonormal basis of the span, the restricted problem is one with the linear kernel."""
    own, y, weight = task(data, number)
    X = span.features(data.rows[own])
    every = np.arange(len(y))
    part = TrainingData(X, every, y, weight)
    if isinstance(data, LabelledData):
        plain = data.sample_weight[own]
        second = (y < 0).astype(np.int64)
        factors = np.array([weight[k] / plain[k] for k in (second.argmin(), second.argmax())])
        names = np.array(data.subproblems.labels(number), object)
        part = LabelledData(X, every, second, weight / factors[second], names, factors)
    (fit,) = train(
        [formulation], Linear(), part, replace(settings, tol=settings.tol / 4, polish=False)
    )
    model = fit.model
    coef = _linalg.product(span.basis.whitening.T, dense(cast(Floats, model.normals)).T)[:, 0]
    remarks = tuple(message for message in fit.warnings if "soft hulls" in message)
    found = Function(
        coef,
        float(model.intercept[0]),
        model.certificate.parts[0],
        int(np.sum(model.n_iter)),
        remarks=remarks,
    )
    if not isinstance(model, Classifier):
        return found
    return found._replace(
        coef=-coef,
        intercept=-found.intercept,
        nu=float(model.nu),
        C=float(model.C),
        shift=-float(model.shifts[0]),
    )


def audited(
    formulation: Formulation,
    span: Span,
    data: TrainingData,
    number: int,
    given: Function,
    settings: Settings,
) -> Certificate:
    """A gap needs dual variables, which the model does not store, so they are solved for."""
    loss = hinges(formulation, data, number, given.C, given.nu)
    given = given._replace(intercept=given.intercept - given.shift)
    f = span.times(loss.rows, given.coef) + given.intercept
    penalty = dot(given.coef, _linalg.product(span.basis.gram, given.coef[:, None])[:, 0]) / 2
    level = loss.best_level(f) if loss.pull else 0.0
    primal = penalty + loss.total(f, level)
    finer = replace(settings, tol=settings.tol / 100)
    dual = min(in_stages(span, loss, given, finer).certificate.dual, primal)
    surplus = loss.surplus(f, level, loss.cap())
    gap = newton.relative_gap(primal, dual, 0.0)
    violation = newton.relative_gap(primal, dual, surplus)
    reason = Reason.OPTIMAL if violation <= 1.02 * settings.tol else Reason.VIOLATED
    return in_solver_s_scale(
        Certificate(reason == Reason.OPTIMAL, primal, dual, gap, violation, str(reason)), loss
    )

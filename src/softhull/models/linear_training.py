"""Fitting and auditing linear models, one problem at a time."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np
import scipy.sparse as sp

from softhull._arrays import Floats, Indices, Sparse, dense, dot, spans
from softhull.linear.losses import Loss
from softhull.linear.method import Start
from softhull.linear.solve import Solution, solve
from softhull.models import calibration
from softhull.models.advice import unfinished_warnings
from softhull.models.jobs import Fit, each_problem, share_of
from softhull.models.linear import LinearData, LinearFormulation
from softhull.models.linear_model import LinearModel
from softhull.solver.certificate import Certificate, Reason, combined, table_of
from softhull.solver.problem import Settings

_CALIBRATION_TOL = 1e-3  # which moves held-out decision values far less than they spread
_AUDIT_TOL = 0.01  # of `tol`, to which an audit finds the optimum
_THREADED_FROM = 1e5  # nominal nanoseconds for a pass. Smaller problems are mostly Python.


class _Function(NamedTuple):
    """What is kept of a problem's solution."""

    w: Floats
    duals: Sparse
    sigmoids: tuple[Floats, Floats]
    certificate: Certificate
    iterations: int
    work: float
    seconds: float


def train_linear(
    formulations: Sequence[LinearFormulation],
    data: LinearData,
    settings: Settings,
    earlier: Sequence[LinearModel | None],
    numbers: Indices,
    skip_late: bool,
) -> list[Fit[LinearModel]]:
    """As `train`, which calls it."""
    x, count = data.design, formulations[0].problems(data)

    def job(index: int, own: Settings) -> list[_Function]:
        found, last = list[_Function](), Start()
        for formulation, model in zip(formulations, earlier, strict=True):
            if found and skip_late and settings.out_of_time():
                break
            started, loss = time.perf_counter(), formulation.loss(data, index)
            start = _start(model, data, index if count > 1 else slice(None), numbers) or last
            share = share_of(own, len(found), len(formulations))
            w, _, last, certificate, iterations, work = solution = solve(
                x, loss, formulation.l1, share, start
            )
            sigmoids = _sigmoids(solution, loss, formulation, data, index, settings)
            duals = sp.csr_array(np.atleast_2d(cast(Floats, last.beta).T))
            certificate = _rescaled(certificate, formulation.objective_scale(data))
            seconds = time.perf_counter() - started
            found.append(_Function(w, duals, sigmoids, certificate, iterations, work, seconds))
        return found

    def fit(formulation: LinearFormulation, functions: Sequence[_Function]) -> Fit[LinearModel]:
        rows = [row for function in functions for row in np.atleast_2d(function.w)]
        by_feature = np.empty((x.size - 1, len(rows)))
        for strip in spans(x.size - 1, 2**15 / len(rows) + 256):  # which stays in the cache
            np.stack([row[strip] for row in rows], axis=1, out=by_feature[strip])
        slopes, biases = map(np.concatenate, zip(*(f.sigmoids for f in functions), strict=True))
        certificate = combined([function.certificate for function in functions])
        model = LinearModel(
            coef=by_feature.T,
            intercept=x.bias * np.array([row[-1] for row in rows]),
            classes=data.classes,
            matrix=data.matrix,
            prob_a=-slopes,
            prob_b=-biases,
            certificate=certificate,
            n_iter=max(function.iterations for function in functions),
            duals=sp.vstack([function.duals for function in functions], format="csr"),
        )
        unit = "problems" if count > 1 else None
        warnings = unfinished_warnings(table_of(certificate), settings, formulation.remedy, unit)
        return Fit(
            model, warnings, max(f.work for f in functions), sum(f.seconds for f in functions)
        )

    _ = x.squared_norms  # on all threads, before the problems share them out
    together = x.pass_work(x.count) > _THREADED_FROM
    results = zip(*each_problem(job, count, together, settings), strict=False)
    return list(map(fit, formulations, results))


def _rescaled(certificate: Certificate, scale: float) -> Certificate:
    return replace(certificate, primal=scale * certificate.primal, dual=scale * certificate.dual)


def _weights(model: LinearModel, data: LinearData, own: int | slice) -> Floats:
    rows = [own] if isinstance(own, int) else own
    last = model.intercept[rows] / (data.design.bias or np.inf)
    w: Floats = np.column_stack([dense(model.coef[rows]), last])
    return w[0] if len(w) == 1 else w


def _start(
    model: LinearModel | None, data: LinearData, own: int | slice, numbers: Indices
) -> Start | None:
    """A wrong match of rows or classes costs only time."""
    if model is None or len(model.intercept) != data.functions:
        return None
    w = _weights(model, data, own) if model.coef.shape[1] == data.design.size - 1 else None
    if model.duals is None:
        return Start(w)
    known = np.pad(dense(model.duals[[own] if isinstance(own, int) else own]), ((0, 0), (0, 1)))
    beta = known.take(numbers, axis=1, mode="clip")
    return Start(w, beta[0] if len(beta) == 1 else beta.T)


def _sigmoids(
    solution: Solution,
    loss: Loss,
    formulation: LinearFormulation,
    data: LinearData,
    index: int,
    settings: Settings,
) -> tuple[Floats, Floats]:
    """Platt's, on each row's decision value from a fit without the row's fold."""
    if data.fold is None:
        return np.empty(0), np.empty(0)
    loose = calibration.loosened(settings, len(data.fold), _CALIBRATION_TOL)
    f, late = solution.f.copy(), solution.certificate.reason == Reason.MAX_TIME
    for number in range(0 if late else data.fold.max() + 1):
        rest = replace(loss, cost=loss.cost * ~(held := data.fold == number))
        f[held] = solve(data.design, rest, formulation.l1, loose, solution.last).f[held]
    used = data.weight > 0
    values = np.atleast_2d(f[used].T)
    first = np.array([data.column(index + k)[used] for k in range(len(values))], np.float64)
    weight, sizes = np.tile(data.weight[used], len(values)), np.full(len(values), used.sum())
    return calibration.fit_sigmoids(
        calibration.HeldOut(values.ravel(), first.ravel(), weight, sizes), 1
    )


def audit_linear(
    formulation: LinearFormulation, model: LinearModel, data: LinearData, settings: Settings
) -> Certificate:
    """Weights prove no bound alone, so each problem is solved from them for a dual point."""
    x, count = data.design, formulation.problems(data)

    def judge(index: int, own: Settings) -> Certificate:
        loss = formulation.loss(data, index)
        w = _weights(model, data, index if count > 1 else slice(None))
        penalty = float(np.abs(w).sum()) if formulation.l1 else dot(w, w) / 2
        primal = penalty + loss.total(x.values(w))
        finer = replace(own, tol=_AUDIT_TOL * own.tol)
        dual = min(solve(x, loss, formulation.l1, finer, Start(w)).certificate.dual, primal)
        gap = (primal - dual) / (primal or 1.0)
        reason = Reason.OPTIMAL if gap <= own.tol else Reason.VIOLATED
        if not x.bias and model.intercept.any():
            reason = Reason.INFEASIBLE
        certificate = Certificate(reason == Reason.OPTIMAL, primal, dual, gap, gap, str(reason))
        return _rescaled(certificate, formulation.objective_scale(data))

    return combined(each_problem(judge, count, x.pass_work(x.count) > _THREADED_FROM, settings))

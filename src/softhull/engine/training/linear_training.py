"""Fitting and auditing linear models, one problem at a time."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np
import scipy.sparse as sp

from softhull._arrays import EPSILON, Floats, Indices, Mask, Sparse, dense, spans
from softhull.engine.certificate import CUT_SHORT, Certificate, Reason, combined, reasons, table_of
from softhull.engine.kernels.design import Design
from softhull.engine.models.linear_model import LinearModel
from softhull.engine.solvers.dual.problem import Settings
from softhull.engine.solvers.primal.extremes import audited, solve
from softhull.engine.solvers.primal.losses import Loss
from softhull.engine.solvers.primal.method import Start
from softhull.engine.solvers.primal.solve import Solution
from softhull.engine.training import calibration, intercept
from softhull.engine.training.advice import unfinished_warnings
from softhull.engine.training.calibration import Calibration, Calibrator, Refit
from softhull.engine.training.jobs import Fit, each_problem, share_of
from softhull.engine.training.linear import LinearData, LinearFormulation

_CALIBRATION_TOL = 1e-3  # which moves held-out decision values far less than they spread
_THREADED_FROM = 1e5  # nominal nanoseconds for a pass. Smaller problems are mostly Python.


_EXACT = Certificate(True, 0.0, 0.0, 0.0, 0.0, str(Reason.OPTIMAL))


class _Function(NamedTuple):
    """What is kept of a problem's solution."""

    w: Floats  # whose last is the intercept itself
    duals: Sparse
    certificate: Certificate
    iterations: int = 0
    work: float = 0.0
    seconds: float = 0.0
    penalty: intercept.Penalty = intercept.Penalty()
    cancellation: float = 0.0


def train_linear(
    formulations: Sequence[LinearFormulation],
    data: LinearData,
    settings: Settings,
    earlier: Sequence[LinearModel | None],
    numbers: Indices,
    skip_late: bool,
) -> list[Fit[LinearModel]]:
    """As `train`, which calls it."""
    centre = intercept.mean_row(data.design, data.weight)
    found = _train(formulations, data, settings, earlier, numbers, skip_late, centre)
    fits = []
    for formulation, (fit, penalty) in zip(formulations, found, strict=False):
        if penalty.possible_harm > penalty.tolerated_harm:
            fit = _freed_if_harmed(formulation, data, settings, numbers, centre, fit, penalty)
        fits.append(fit)
    return fits


def _freed_if_harmed(
    formulation: LinearFormulation,
    data: LinearData,
    settings: Settings,
    numbers: Indices,
    centre: Floats,
    fit: Fit[LinearModel],
    penalty: intercept.Penalty,
) -> Fit[LinearModel]:
    """This fit, unless one with a free intercept is markedly better."""
    freed = replace(data, design=data.design.with_bias(penalty.free_scaling))
    # Its variables are far from balanced, and so would be a poor start.
    start = replace(fit.model, duals=None)
    quiet = replace(settings, progress=None)
    ((other, free),) = _train([formulation], freed, quiet, [start], numbers, False, centre)
    before = table_of(fit.model.certificate)["primal"].sum()
    after = table_of(other.model.certificate)
    if fit.model.certificate.converged and not reasons(after).isdisjoint(CUT_SHORT):
        # Only the bound can clear the first fit. Otherwise the second gives its warning.
        harmed = before - after["dual"].sum() > penalty.tolerated_harm
    else:
        harmed = before - after["primal"].sum() > penalty.tolerated_harm
        harmed = harmed and (data.classes is None or penalty.gives_worse_labels_than(free))
    chosen = other if harmed else fit
    return chosen._replace(work=max(fit.work, other.work), seconds=fit.seconds + other.seconds)


def _train(
    formulations: Sequence[LinearFormulation],
    data: LinearData,
    settings: Settings,
    earlier: Sequence[LinearModel | None],
    numbers: Indices,
    skip_late: bool,
    centre: Floats,
) -> list[tuple[Fit[LinearModel], intercept.Penalty]]:
    """With the design's own bias. `centre` is the mean row."""
    x = data.design
    count = formulations[0].problems(data)
    calibrators = [data.calibrator() for _ in formulations]

    def job(index: int, own: Settings) -> list[_Function]:
        if side := data.constant_side(index):
            return [_constant(x, index, side, calibrator) for calibrator in calibrators]
        found: list[_Function] = []
        last = Start()
        for formulation, model, calibrator in zip(formulations, earlier, calibrators, strict=True):
            if found and skip_late and settings.out_of_time():
                break
            started = time.perf_counter()
            loss = formulation.loss(data, index)
            start = _start(model, data, index if count > 1 else slice(None), numbers) or last
            share = share_of(own, len(found), len(formulations))
            share = calibration.leaving_time(share) if calibrator else share
            solution = solve(x, loss, formulation.l1, share, start)
            last = solution.last
            if calibrator:
                _calibrate(calibrator, solution, loss, formulation.l1, data, index, settings)
            scale = formulation.objective_scale(data)
            penalty = intercept.Penalty()
            if data.may_raise_bias:
                penalty = intercept.weighed(solution, loss, formulation.l1, centre, scale)
            w = solution.w.copy()
            w[..., -1] *= x.bias
            duals = sp.csr_array(np.atleast_2d(cast(Floats, last.beta).T))
            certificate = _rescaled(solution.certificate, scale)
            function = _Function(
                w=w,
                duals=duals,
                certificate=certificate,
                iterations=solution.iterations,
                work=solution.work,
                seconds=time.perf_counter() - started,
                penalty=penalty,
                cancellation=_cancellation(w, solution.f, centre),
            )
            found.append(function)
        return found

    _ = x.squared_norms  # on all threads, before the problems share them out
    together = x.pass_work(x.count) > _THREADED_FROM
    by_formulation = zip(*each_problem(job, count, together, settings), strict=False)
    return [
        (
            _assembled(formulation, data, settings, functions, calibrator),
            intercept.of_all([function.penalty for function in functions]),
        )
        for formulation, calibrator, functions in zip(
            formulations, calibrators, by_formulation, strict=False
        )
    ]


def _cancellation(w: Floats, f: Floats, centre: Floats) -> float:
    terms = np.abs(w[..., :-1] * centre).sum(axis=-1) + np.abs(w[..., -1])
    deviation = float(f[:: len(f) // 2000 + 1].std(axis=0).max())
    return float(terms.max()) / deviation if deviation > EPSILON * terms.max() else 0.0


def _constant(x: Design, index: int, side: float, calibrator: Calibrator | None) -> _Function:
    """A label that all rows have, or none, gets an intercept even if the other labels have none."""
    if calibrator:
        calibrator.record_constant(index, side)
    return _Function(np.append(np.zeros(x.size - 1), side), sp.csr_array((1, x.count)), _EXACT)


def _assembled(
    formulation: LinearFormulation,
    data: LinearData,
    settings: Settings,
    functions: Sequence[_Function],
    calibrator: Calibrator | None,
) -> Fit[LinearModel]:
    width = data.design.size - 1
    rows = [row for function in functions for row in np.atleast_2d(function.w)]
    by_feature = np.empty((width, len(rows)))
    for strip in spans(width, 2**15 / len(rows) + 256):  # which stays in the cache
        np.stack([row[strip] for row in rows], axis=1, out=by_feature[strip])
    calibrated = calibrator.result() if calibrator else Calibration()
    certificate = combined([function.certificate for function in functions])
    model = LinearModel(
        coef=by_feature.T,
        intercept=np.array([row[-1] for row in rows]),
        classes=data.classes,
        matrix=data.matrix,
        prob_a=calibrated.prob_a,
        prob_b=calibrated.prob_b,
        softmax=calibrated.softmax,
        intercept_scaling=data.design.bias or 1.0,
        cancellation=max(function.cancellation for function in functions),
        certificate=certificate,
        n_iter=max(function.iterations for function in functions),
        duals=sp.vstack([function.duals for function in functions], format="csr"),
    )
    unit = "problems" if len(functions) > 1 else None
    warnings = unfinished_warnings(table_of(certificate), settings, formulation.remedy, unit)
    warnings += formulation.remarks(data)
    work = max(function.work for function in functions)
    return Fit(model, warnings, work, sum(function.seconds for function in functions))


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


def _calibrate(
    calibrator: Calibrator,
    solution: Solution,
    loss: Loss,
    l1: bool,
    data: LinearData,
    index: int,
    settings: Settings,
) -> None:
    """Record the held-out values of a problem's function, or of all for Crammer and Singer's."""
    assert data.fold is not None
    loose = calibration.loosened(settings, len(data.fold), _CALIBRATION_TOL)

    def refit(held: Mask, warm: bool) -> Refit:
        rest = replace(loss, cost=loss.cost * ~held)
        found = solve(data.design, rest, l1, loose, solution.last if warm else Start())
        return Refit(found.f, calibration.is_finished(found.certificate))

    warm = calibration.is_finished(solution.certificate)
    values = calibration.held_out_values(data.fold, refit, warm, settings)
    rows = np.flatnonzero(data.weight)
    columns = np.broadcast_to(values.T, (solution.f[0].size, len(values)))
    for number, column in enumerate(columns, index):
        y = np.where(data.column(number)[rows], 1.0, -1.0)
        calibrator.record_one(number, rows, y, column[rows])


def audit_linear(
    formulation: LinearFormulation, model: LinearModel, data: LinearData, settings: Settings
) -> Certificate:
    """A gap needs dual variables, which a linear model does not store, so they are solved for."""
    x = data.design
    count = formulation.problems(data)

    def judge(index: int, own: Settings) -> Certificate:
        loss = formulation.loss(data, index)
        w = _weights(model, data, index if count > 1 else slice(None))
        side = data.constant_side(index)
        if side and not w[:-1].any() and side * model.intercept[index] >= 1:
            return _EXACT
        certificate = audited(x, loss, formulation.l1, w, own)
        if not x.bias and model.intercept[index if count > 1 else slice(None)].any():
            certificate = replace(certificate, converged=False, reason=str(Reason.INFEASIBLE))
        return _rescaled(certificate, formulation.objective_scale(data))

    return combined(each_problem(judge, count, x.pass_work(x.count) > _THREADED_FROM, settings))

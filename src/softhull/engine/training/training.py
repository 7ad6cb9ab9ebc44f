"""`train`, through which every front end fits its models."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from softhull import _threads
from softhull._arrays import Indices, Result
from softhull.engine.devices.base import CPU, Device
from softhull.engine.kernels.base import Kernel
from softhull.engine.kernels.matrix import KernelMatrix
from softhull.engine.kernels.stored import kept
from softhull.engine.models.model import Model
from softhull.engine.solvers.dual.problem import Settings
from softhull.engine.training import calibration
from softhull.engine.training.advice import convergence_warnings
from softhull.engine.training.batches import Batches
from softhull.engine.training.data import LabelledData, TrainingData
from softhull.engine.training.decomposition import OneAgainstOne, Subproblem
from softhull.engine.training.formulations.base import Formulation, Solved, Training, WarmStart
from softhull.engine.training.formulations.classification import Classification, held_out_decisions
from softhull.engine.training.functions import DecisionFunction, DecisionFunctions
from softhull.engine.training.jobs import Fit, each_problem, part_of, share_of
from softhull.engine.training.linear import LinearData
from softhull.engine.training.linear_training import train_linear
from softhull.engine.training.warm import warm_start


def train(
    formulations: Sequence[Formulation],
    kernel: Kernel,
    data: TrainingData | LinearData,
    settings: Settings,
    device: Device = CPU,
    warm_starts: Sequence[Model | None] = (),
    numbers: Indices | None = None,
    observe: Callable[[Solved, DecisionFunction], None] | None = None,
    skip_late: bool = False,
) -> Iterator[Fit[Any]]:
    """Fit formulations of one kind on one kernel. Each model is put together when it is asked for.

    A subproblem is solved for all formulations in turn, while its kernel values are at hand. Each
    starts from its own model in `warm_starts`, or else from the formulation before it. Rows are
    matched with that model's by their `numbers`, and a wrong match costs only time. Small ones go
    in batches, unless `observe` is to see each solution. With `skip_late`, formulations that the
    deadline finds unbegun are left off.
    """
    earlier = warm_starts or [None] * len(formulations)
    numbers = data.rows if numbers is None else numbers[data.rows]
    if isinstance(data, LinearData):  # whose formulations and models hold weights, and no kernel
        kinds = cast(Any, formulations)
        starts = cast(Any, earlier)
        return iter(train_linear(kinds, data, settings, starts, numbers, skip_late))
    for formulation in formulations:
        formulation.check(data)
    movable = formulations[0].movable
    over_rows = device.training_kernel(kernel, data.X, data.rows, movable, settings.cache_bytes)
    training = Training(kernel, over_rows, data, settings)
    formulations[0].check_kernel(training)
    subproblems = data.subproblems
    found = [DecisionFunctions(len(subproblems), data.calibrator()) for _ in formulations]
    batches = Batches(formulations, training, earlier, numbers, found)
    batched = 0.0 if observe else batches.run()

    def job(number: int, part: Subproblem, matrix: KernelMatrix, own: Settings) -> None:
        solved = None
        for k, (formulation, model) in enumerate(zip(formulations, earlier, strict=True)):
            if k and skip_late and settings.out_of_time():
                break
            if found[k].done[number]:
                continue
            calibrator = found[k].calibrator
            if part.one_sided:
                found[k].put(number, cast(Classification, formulation).constant(part))
                if calibrator:
                    calibrator.record_constant(number, part.y[0])
                continue
            started = time.perf_counter()
            share = share_of(own, k, len(formulations))
            warm = warm_start(model, subproblems, number, numbers) if model else None
            warm = warm or (solved and solved.warm_start())
            coef, steps = batches.unfinished.get((k, number), (None, 0))
            if coef is not None:
                warm = WarmStart(coef, formulation.cost)
                share = replace(share, max_steps=share.max_steps - steps)
            solved = formulation.solve(
                matrix, part, calibration.leaving_time(share) if calibrator else share, warm
            )
            function = formulation.decision_function(solved, training)
            if calibrator:
                fold = cast(Indices, cast(LabelledData, data).fold)[part.rows]
                values = held_out_decisions(solved, settings, fold) + function.shift
                calibrator.record_one(number, part.rows, part.y, values)
            if observe:
                observe(solved, function)
            function = function._replace(steps=function.steps + steps)
            found[k].put(number, function, time.perf_counter() - started)

    def fit(formulation: Formulation, functions: DecisionFunctions) -> Fit[Model]:
        warnings = convergence_warnings(formulation, functions, training)
        figures = functions.figures
        model = formulation.model(functions, training)
        return Fit(model, warnings, float(figures["work"].max()), float(figures["seconds"].sum()))

    if len(left := np.flatnonzero(~np.logical_and.reduce([f.done for f in found]))):
        matrix = over_rows.matrix
        if len(left) > 1 and not isinstance(subproblems, OneAgainstOne):  # All read all of it.
            matrix = kept(matrix, settings.cache_bytes)
        each_subproblem(job, matrix, data, part_of(settings, batched, 1), left)
    finished = itertools.takewhile(lambda functions: functions.done.all(), found)
    return map(fit, formulations, finished)


def each_subproblem(
    job: Callable[[int, Subproblem, KernelMatrix, Settings], Result],
    matrix: KernelMatrix,
    data: TrainingData,
    settings: Settings,
    numbers: Indices | None = None,
) -> list[Result]:
    """Run the job on each subproblem and its part of the matrix, and report the joint progress."""
    chosen = list(range(len(data.subproblems))) if numbers is None else numbers.tolist()
    # Subproblems run side by side if there are enough to keep the threads evenly busy, and each
    # has 10 million multiply-adds. Tinier ones are mostly Python, over which threads only contend.
    rows = float(data.subproblems.sizes[chosen].sum()) / len(chosen)
    large = rows**2 * (matrix.cost + 60) > 1e7 * data.fits_per_subproblem
    together = len(chosen) >= 3 * _threads.count() and large and matrix.thread_safe

    def run(index: int, own: Settings) -> Result:
        part = data.subproblems[chosen[index]]
        return job(chosen[index], part, matrix.subset(part.rows), own)

    return each_problem(run, len(chosen), together, settings)

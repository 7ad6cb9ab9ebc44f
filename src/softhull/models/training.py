"""`train`, through which every front end fits its models."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

import numpy as np

from softhull import _threads
from softhull._arrays import Indices, Result
from softhull.devices.base import CPU, Device
from softhull.kernels.base import Kernel
from softhull.kernels.matrix import KernelMatrix
from softhull.models import pairs
from softhull.models.advice import convergence_warnings
from softhull.models.classifier import Classifier
from softhull.models.data import Subproblem, TrainingData
from softhull.models.formulation import DecisionFunction, Formulation, Solved, Training, WarmStart
from softhull.models.jobs import Fit, each_problem, share_of
from softhull.models.linear import LinearData
from softhull.models.linear_training import train_linear
from softhull.models.model import Model
from softhull.solver.problem import Settings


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
    matched with that model's by their `numbers`, and a wrong match costs only time. `observe` sees
    each solution. With `skip_late`, formulations that the deadline finds unbegun are left off.
    """
    earlier = warm_starts or [None] * len(formulations)
    numbers = data.rows if numbers is None else numbers[data.rows]
    if isinstance(data, LinearData):  # whose formulations and models hold weights, and no kernel
        return iter(
            train_linear(
                cast(Any, formulations), data, settings, cast(Any, earlier), numbers, skip_late
            )
        )
    for formulation in formulations:
        formulation.check(data)
    movable = formulations[0].movable
    over_rows = device.training_kernel(kernel, data.X, data.rows, movable, settings.cache_bytes)
    training = Training(kernel, over_rows, data, settings)
    formulations[0].check_kernel(training)

    def job(
        part: Subproblem, matrix: KernelMatrix, own: Settings
    ) -> list[tuple[DecisionFunction, float]]:
        found, solved = list[tuple[DecisionFunction, float]](), None
        for formulation, model in zip(formulations, earlier, strict=True):
            if solved and skip_late and settings.out_of_time():
                break
            started = time.perf_counter()
            warm = model and _warm_start(model, part, numbers[part.rows])
            share = share_of(own, len(found), len(formulations))
            solved = formulation.solve(
                matrix, part, share, warm or (solved and solved.warm_start())
            )
            function = formulation.decision_function(solved, training)
            if observe:
                observe(solved, function)
            found.append((function, time.perf_counter() - started))
        return found

    def fit(
        formulation: Formulation, results: Sequence[tuple[DecisionFunction, float]]
    ) -> Fit[Model]:
        functions, seconds = zip(*results, strict=True)
        model, work = formulation.model(functions, training), max(f.work for f in functions)
        return Fit(
            model, convergence_warnings(formulation, functions, training), work, sum(seconds)
        )

    return map(
        fit,
        formulations,
        zip(*each_subproblem(job, over_rows.matrix, data, settings), strict=False),
    )


def each_subproblem(
    job: Callable[[Subproblem, KernelMatrix, Settings], Result],
    matrix: KernelMatrix,
    data: TrainingData,
    settings: Settings,
) -> list[Result]:
    """Run the job on each subproblem and its part of the matrix, and report the joint progress."""
    count = len(data.subproblems)
    # Subproblems run side by side if there are enough to keep the threads evenly busy, and each
    # has 10 million multiply-adds. Tinier ones are mostly Python, over which threads only contend.
    rows = matrix.size / math.sqrt(count / 2)  # in a pair of classes
    large = rows**2 * (matrix.cost + 60) > 1e7 * data.fits_per_subproblem
    together = count >= 3 * _threads.count() and large and matrix.thread_safe

    def run(index: int, own: Settings) -> Result:
        part = data.subproblems[index]
        return job(part, matrix.subset(part.rows), own)

    return each_problem(run, count, together, settings)


def _warm_start(model: Model, part: Subproblem, numbers: Indices) -> WarmStart | None:
    if isinstance(model, Classifier):
        first, second = (model.position.get(label, -1) for label in part.labels)
        if not 0 <= first < second:
            return None
        function = pairs.index(first, second, len(model.classes))
        coef = model.sign * model.coefficients(numbers, np.where(part.y > 0, second - 1, first))
    else:
        function, coef = 0, model.coefficients(numbers)
    if last := (model.last_iterates or {}).get(function):
        every = np.zeros(max(model.shape_fit[0], int(numbers.max()) + 1))
        every[last[0]] = last[1]
        coef = every[numbers]
    return WarmStart(coef, model.costs[function])

"""From rows and a formulation to fitted decision functions, one for each contest."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np
import scipy.sparse as sp

from softhull import _threads
from softhull._arrays import Floats, Indices, Table, count_rows, dot, take_rows
from softhull.kernels import function
from softhull.kernels.base import Kernel, Subset
from softhull.kernels.device import CPU, Device
from softhull.kernels.formula import Formula
from softhull.kernels.frame import Frame
from softhull.kernels.stored import StoredKernel
from softhull.models.formulations import CClassification, Formulation, NuClassification
from softhull.solver.certificate import Certificate
from softhull.solver.problem import Problem, Settings
from softhull.solver.solve import Solution, solve

KernelChoice: TypeAlias = Formula | function.Function | Literal["precomputed"]
Result = TypeVar("Result")

_SIGNS = np.array([1.0, -1.0])


class Contest(NamedTuple):
    """The rows of one problem: a pair of classes, or all rows for the other models."""

    rows: Indices
    y: Floats
    weight: Floats
    offset: float = 0.0  # taken off the targets, to spare their digits
    classes: tuple[int, ...] = ()


class Contests(Sequence[Contest]):
    """The pairs (0, 1), (0, 2), ..., (1, 2), ... of classes, each built when it is asked for."""

    def __init__(self, labels: Indices, weight: Floats) -> None:
        order = np.argsort(labels, kind="stable")
        self.members = np.split(order, np.cumsum(np.bincount(labels))[:-1])
        self.pairs = list(itertools.combinations(range(len(self.members)), 2))
        self._weight = weight

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, index: int) -> Contest:  # type: ignore[override]
        first, second = [self.members[c] for c in self.pairs[index]]
        rows = np.concatenate((first, second))
        return Contest(
            rows,
            _SIGNS.repeat((len(first), len(second))),
            self._weight[rows],
            0.0,
            self.pairs[index],
        )


@dataclass(frozen=True)
class Space:
    """The kernel over the training rows, and the frame that they were placed in, if any."""

    kernel: Kernel
    frame: Frame | None = None
    reach: float = 0.0  # the greatest squared norm of a placed row

    @classmethod
    def of(
        cls,
        choice: KernelChoice,
        X: Table,
        rows: Indices,
        movable: bool,
        cache_bytes: float,
        device: Device = CPU,
    ) -> "Space":
        if isinstance(choice, str):
            return cls(Subset(StoredKernel(np.ascontiguousarray(X)), rows))
        if len(rows) < count_rows(X):
            X = take_rows(X, rows)
        if isinstance(choice, Formula):
            frame = choice.frame(X, movable)
            kernel, placed = device.kernel(choice, frame, X)
            return cls(kernel, frame, placed.points.squared_norms.max())
        if 8 * len(rows) ** 2 <= cache_bytes:
            return cls(StoredKernel(function.evaluate(choice, X, X)))
        return cls(function.FunctionKernel(choice, X))

    def normal(self, machine: "Machine") -> Floats:
        features = self.kernel.features()
        assert features is not None
        given = machine.normal
        return features[0].combine(machine.rows, machine.coef) if given is None else given

    def normals(
        self, machines: Sequence["Machine"], sparse_width: int | None
    ) -> tuple[Table, Floats]:
        """For a linear kernel, the normal vectors and their inner products with the centre."""
        assert self.frame is not None
        rows, shifts = [], []
        for normal in map(self.normal, machines):
            shifts.append(dot(normal, self.frame.centre))
            rows.append(self.frame.sparse_row(normal, sparse_width) if sparse_width else normal)
        return sp.vstack(rows, format="csr") if sparse_width else np.array(rows), np.array(shifts)


class Solved(NamedTuple):
    formulation: Formulation
    problem: Problem
    solution: Solution

    def model(self) -> tuple[float, float]:
        """The factor from variables to coefficients, and the intercept."""
        return self.formulation.model(self.problem, self.solution.standing)

    def by_row(self, count: int) -> Floats:
        """The sum of each row's variables."""
        value = self.solution.value
        return value if len(value) == count else value[:count] + value[count:]

    def decisions(self) -> Floats:
        """A classifier's decision values on its own rows, to the precision of the residuals."""
        factor, intercept = self.model()
        return factor * (self.problem.target - self.solution.residual) + intercept

    def exact_sums(self) -> tuple[Floats, float]:
        """K b on every row and b' K b, computed afresh in float64."""
        problem, solution = self.problem, self.solution
        if solution.normal is not None and (features := problem.kernel.features()):
            sums = features[0].project(features[1], solution.normal)
            return sums, dot(solution.normal, solution.normal)
        support = solution.value.nonzero()[0]
        sums = problem.kernel.product(problem.everything, support, solution.value[support])
        return sums, max(dot(solution.value, sums), 0.0)


def solve_contest(
    formulation: Formulation,
    kernel: Kernel,
    contest: Contest,
    settings: Settings,
    start: Floats | None = None,
    near: Solution | None = None,
) -> Solved:
    """`kernel` is over the contest's rows. For `start` and `near`, see `solve`."""
    problem = formulation.problem(kernel, contest.y, contest.weight)
    return Solved(formulation, problem, solve(problem, settings, start, near))


class Machine(NamedTuple):
    """One decision function: sum_j coef[j] K(rows[j], x) + intercept, in the space's frame."""

    formulation: Formulation  # the one that was solved in the end
    rows: Indices
    coef: Floats
    intercept: float
    factor: float  # from variables to coefficients
    squared_norm: float  # of the sum, in feature space
    normal: Floats | None  # the sum as a vector, if that is more accurate than `coef`
    certificate: Certificate
    steps: int
    work: float
    negative_curvature: bool
    shift: float = 0.0  # the part of the intercept that is not the optimum's
    held_out: Floats | None = None  # decision values from cross-validation, for calibration

    @classmethod
    def of(cls, solved: Solved, contest: Contest) -> "Machine":
        (factor, intercept), solution = solved.model(), solved.solution
        coef = solved.by_row(len(contest.rows))
        support = coef.nonzero()[0]
        return cls(
            solved.formulation,
            contest.rows[support],
            factor * coef[support],
            intercept + contest.offset,
            factor,
            factor * solution.standing.squared_norm * factor,
            None if solution.normal is None else factor * solution.normal,
            solution.certificate,
            solution.iterate.steps,
            solution.iterate.work,
            solution.negative_curvature,
        )

    def nu_and_C(self, total_weight: float) -> tuple[float, float]:
        """The parameters with which NuSVC and SVC give this classifier."""
        if isinstance(self.formulation, NuClassification):
            return self.formulation.nu, self.factor
        assert isinstance(self.formulation, CClassification)
        C = self.formulation.C
        return float(np.add.reduce(np.abs(self.coef))) / total_weight / C, C

    def negated(self) -> "Machine":
        normal = None if self.normal is None else -self.normal
        return self._replace(
            coef=-self.coef, intercept=-self.intercept, normal=normal, shift=-self.shift
        )


def run_all(
    job: Callable[[int, Settings], Result],
    count: int,
    kernel: Kernel,
    settings: Settings,
    solves: int = 1,
) -> list[Result]:
    """Run `count` jobs of about `solves` solves each, and report their joint progress."""
    report, shares, total = settings.progress, [0.0] * count, 0.0
    # Tiny problems are mostly Python, over which threads would only contend. A user's function
    # is called from the user's thread alone.
    rows = kernel.size / math.sqrt(count / 2)  # in a pair of classes
    together = (
        count >= 3 * _threads.count()
        and rows**2 * (kernel.cost + 60) > 1e7 * solves
        and not isinstance(kernel, function.FunctionKernel)
    )

    def run(index: int) -> Result:
        if report is None:
            return job(index, settings)

        def advance(share: float) -> None:
            nonlocal total
            total += max(share - shares[index], 0)
            shares[index] = max(share, shares[index])
            report(total / count)

        result = job(index, replace(settings, progress=advance))
        advance(1.0)
        return result

    return _threads.side_by_side(run, range(count)) if together else [run(i) for i in range(count)]

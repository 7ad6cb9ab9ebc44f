"""Fitting a model as svm-train states it, with its cross-validation and probability models."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from softhull._arrays import Floats, Indices, Table
from softhull.cli.libsvm import scoring
from softhull.cli.libsvm.running import Failure, warn
from softhull.estimators import explanations
from softhull.io.libsvm_model import SVM_TYPES, LibsvmModel
from softhull.kernels.base import Subset
from softhull.kernels.formula import Formula, overflow
from softhull.models import calibration, formulations, nu_limits, offsets, pairs
from softhull.models.training import (
    Contest,
    Contests,
    Machine,
    Solved,
    Space,
    run_all,
    solve_contest,
)
from softhull.solver.problem import Settings


@dataclass
class Options:
    svm_type: str = "c_svc"
    kernel: str = "rbf"
    degree: int = 3
    gamma: float = 0.0
    coef0: float = 0.0
    C: float = 1.0
    nu: float = 0.5
    epsilon: float = 0.1
    cache_size: float = 100.0
    tol: float = 1e-3
    shrinking: int = 1
    probability: int = 0
    weights: dict[int, float] = field(default_factory=dict)

    @property
    def classifies(self) -> bool:
        return self.svm_type in SVM_TYPES[:2]

    def formulation(self) -> formulations.Formulation:
        return {
            "c_svc": formulations.CClassification(self.C),
            "nu_svc": formulations.NuClassification(self.nu),
            "one_class": formulations.OneClass(self.nu),
            "epsilon_svr": formulations.EpsilonRegression(self.C, self.epsilon),
            "nu_svr": formulations.NuRegression(self.C, self.nu),
        }[self.svm_type]


class Data(NamedTuple):
    X: Table  # with a precomputed kernel, column 0 has the row's serial number
    y: Floats

    def take(self, rows: Indices) -> "Data":
        return Data(self.X[rows], self.y[rows])


def labels_in_order(y: Floats) -> tuple[Indices, Indices]:
    """The labels as they first appear, but +1 before -1; and each row's position among them."""
    labels, first, position = np.unique(y.astype(np.int64), return_index=True, return_inverse=True)
    order = np.array([1, 0]) if labels.tolist() == [-1, 1] else np.argsort(first)
    return labels[order], np.argsort(order)[position]


def fit(options: Options, data: Data, say: Callable[[str], None]) -> LibsvmModel:
    count = len(data.y)
    labels, position = labels_in_order(data.y) if options.classifies else (np.empty(0, int),) * 2
    model = LibsvmModel(
        options.svm_type, options.kernel, options.degree, options.gamma, options.coef0,
        np.empty(0), np.empty((0, 0)), data.X[:0], labels, np.zeros(len(labels), np.int64),
    )  # fmt: skip
    if len(labels) == 1:
        warn("training data in only one class. The model will always predict it.")
        return model
    contests: Contests | list[Contest]
    if options.classifies:
        factors = np.array([options.weights.get(label, 1.0) for label in labels.tolist()])
        contests = Contests(position, factors[position])
    else:
        offset = 0.0 if options.svm_type == "one_class" else float(np.median(data.y))
        contests = [Contest(np.arange(count), data.y - offset, np.ones(count), offset)]
    machines = _solve(options, data, contests, say)

    support, coef = machines[0].rows, machines[0].coef[None]
    if isinstance(contests, Contests):
        support, nr_sv, coef = pairs.pack(machines, position)
        model = replace(model, nr_sv=nr_sv)
        say(f"Total nSV = {len(support)}")
    rho, vectors = -np.array([machine.intercept for machine in machines]), data.X[support]
    if not (np.isfinite(coef).all() and np.isfinite(rho).all()):
        raise overflow()
    if options.kernel == "precomputed":
        vectors = sp.csr_array(vectors[:, :1])
    model = replace(model, rho=rho, coef=coef, vectors=vectors)
    if not options.probability:
        return model
    if isinstance(contests, Contests):
        probA, probB = calibration.platt(machines, contests, np.ones(count))
        return replace(model, probA=probA, probB=probB)
    if options.svm_type == "one_class":
        return replace(model, prob_density_marks=_marks(scoring.decisions(model, data.X)[0]))
    errors = np.abs(data.y - cross_validate(replace(options, probability=0), data, 5, say))
    scale = errors[errors <= 5 * 2**0.5 * errors.mean()].mean()
    say(scoring.LAPLACE_NOTE + f" {scale:g}")
    return replace(model, probA=np.array([scale]))


def _solve(
    options: Options, data: Data, contests: Contests | list[Contest], say: Callable[[str], None]
) -> list[Machine]:
    """Intercepts are for the data's own origin, as a sum over support vectors needs them."""
    formulation, everything = options.formulation(), np.arange(len(data.y))
    settings = Settings(
        options.tol, shrinking=bool(options.shrinking), cache_bytes=options.cache_size * 2**20
    )
    if options.kernel == "precomputed":
        gram = data.X[:, data.X[:, :1].toarray().ravel().astype(np.int64)].toarray()
        space = Space.of("precomputed", gram, everything, False, 0)
    else:
        formula = Formula.of(options.kernel, options.gamma, options.degree, options.coef0)
        space = Space.of(formula, data.X, everything, formulation.movable, 0)
    fold = None
    if isinstance(contests, Contests):
        sizes = [len(rows) for rows in contests.members]
        limit = formulations.largest_nu(min(sizes), max(sizes))
        if options.svm_type == "nu_svc" and options.nu > limit * (1 + 1e-12):
            raise Failure(
                f"ERROR: specified nu is infeasible\nThese classes allow at most {limit:.6g}."
            )
        if options.probability:
            fold = calibration.stratified_folds(contests.members, np.random.RandomState(0))

    def job(index: int, settings: Settings) -> tuple[Machine, str]:
        contest = contests[index]
        kernel = Subset(space.kernel, contest.rows)
        if options.svm_type == "nu_svc":
            solved = nu_limits.solve_nu(options.nu, kernel, contest, settings, None)
        else:
            solved = solve_contest(formulation, kernel, contest, settings)
        machine = (
            offsets.machine("margin", solved, contest)
            if contest.classes
            else Machine.of(solved, contest)
        )
        if fold is not None:
            held_out = calibration.held_out_decisions(solved, contest, settings, fold[contest.rows])
            machine = machine._replace(held_out=held_out)
        if options.kernel == "linear":
            shift = space.normals([machine], data.X.shape[1])[1][0]
            machine = machine._replace(intercept=machine.intercept - shift)
        return machine, _summary(options, solved, machine, contest)

    machines, summaries = zip(*run_all(job, len(contests), space.kernel, settings), strict=True)
    say("\n".join(summaries))
    parameters = {
        "tol": options.tol,
        "kernel": options.kernel,
        "gamma_": options.gamma,
        "nu": options.nu,
    }
    if hasattr(formulation, "C"):
        parameters["C"] = options.C
    for message in explanations.doubts(parameters, space, machines, True):
        warn(message)
    if options.svm_type == "nu_svc":
        used = max(machine.nu_and_C(len(contests[k].rows))[0] for k, machine in enumerate(machines))
        if used > options.nu:
            warn(f"the soft hulls overlap at nu = {options.nu:g}, so the model is for {used:.4g}.")
    return list(machines)


def _summary(options: Options, solved: Solved, machine: Machine, contest: Contest) -> str:
    standing, size = solved.solution.standing, np.abs(solved.by_row(len(contest.rows)))
    lines = ["*", f"optimization finished, #iter = {machine.steps}"]
    if options.svm_type == "nu_svc":
        lines.append(f"C = {machine.factor:f}")
    elif options.svm_type == "nu_svr":
        lines.append(f"epsilon = {(standing.levels[0] - standing.levels[1]) / 2:f}")
    elif options.svm_type != "one_class" and not np.ptp(contest.weight):
        lines.append(f"nu = {size.sum() / (options.C * contest.weight.sum()):f}")
    bounded = np.count_nonzero(size >= solved.formulation.cost * contest.weight)
    lines.append(f"obj = {standing.objective * machine.factor**2:f}, rho = {-machine.intercept:f}")
    return "\n".join([*lines, f"nSV = {len(machine.rows)}, nBSV = {bounded}"])


def _marks(decisions: Floats) -> Floats:
    """The midpoints of five quantile ranges on each side of zero."""
    outside, inside = np.sort(decisions[decisions < 0]), np.sort(decisions[decisions >= 0])
    if min(len(outside), len(inside)) < 5:
        warn("under five rows lie on one side of the boundary, too few for probabilities.")
        return np.empty(0)
    below, above = np.arange(5) * len(outside) // 5, np.arange(1, 6) * len(inside) // 5 - 1
    edges = np.concatenate([outside[below], [0], inside[above]])
    return np.asarray((edges[:-1] + edges[1:]) / 2)


def cross_validate(options: Options, data: Data, folds: int, say: Callable[[str], None]) -> Floats:
    """Each row's prediction by a model that did not see it."""
    count = len(data.y)
    if count < 2:
        raise Failure("ERROR: cross-validation needs at least two rows")
    if folds > count:
        warn(f"# folds ({folds}) > # data ({count}), so each row is a fold.")
    order = np.random.default_rng(0).permutation(count)
    if options.classifies:
        order = order[np.argsort(data.y[order], kind="stable")]
    predicted = np.empty(count)
    for number in range(min(folds, count)):
        held = np.sort(order[number::folds])
        model = fit(options, data.take(np.setdiff1d(order, held)), say)
        predicted[held] = scoring.predict(
            model, data.X[held], options.classifies and model.has_probabilities
        )[0]
    return predicted

"""Fitting a model as svm-train states it, with its cross-validation and probability models."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from softhull._arrays import Floats, Indices, Matrix, Sparse
from softhull.cli.libsvm import scoring
from softhull.cli.libsvm.running import Failure, warn
from softhull.engine.kernels.base import Kernel
from softhull.engine.kernels.builtin import RBF
from softhull.engine.solvers.dual.problem import Settings
from softhull.engine.training import copies, folds
from softhull.engine.training.data import LabelledData, TrainingData
from softhull.engine.training.formulations.base import Formulation, Solved
from softhull.engine.training.formulations.classification import CClassification
from softhull.engine.training.formulations.novelty import OneClass
from softhull.engine.training.formulations.nu_classification import NuClassification
from softhull.engine.training.formulations.nu_limits import tightest_limit
from softhull.engine.training.formulations.regression import EpsilonRegression, NuRegression
from softhull.engine.training.functions import DecisionFunction
from softhull.engine.training.training import train
from softhull.formats.libsvm_model import SVM_TYPES, LibsvmModel


@dataclass
class Options:
    svm_type: str = "c_svc"
    kernel: type[Kernel] = RBF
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

    def formulation(self) -> Formulation:
        return {
            "c_svc": CClassification(self.C),
            "nu_svc": NuClassification(self.nu),
            "one_class": OneClass(self.nu),
            "epsilon_svr": EpsilonRegression(self.C, self.epsilon),
            "nu_svr": NuRegression(self.C, self.nu),
        }[self.svm_type]


class Data(NamedTuple):
    X: Sparse  # with a precomputed kernel, column 0 has the row's serial number
    y: Floats

    def take(self, rows: Indices) -> "Data":
        return Data(self.X[rows], self.y[rows])


def labels_in_order(y: Floats) -> tuple[Indices, Indices]:
    """The labels as they first appear, but +1 before -1; and each row's position among them."""
    labels, first, position = np.unique(y.astype(np.int64), return_index=True, return_inverse=True)
    order = np.array([1, 0]) if labels.tolist() == [-1, 1] else np.argsort(first)
    return labels[order], np.argsort(order)[position]


def fit(options: Options, data: Data, say: Callable[[str], None]) -> LibsvmModel:
    kernel = options.kernel(options.gamma, options.degree, options.coef0)
    checked = _checked(options, data)
    labels = (
        checked.classes.astype(np.int64) if isinstance(checked, LabelledData) else np.empty(0, int)
    )
    if len(labels) == 1:
        warn("training data in only one class. The model will always predict it.")
        nothing = np.empty(0), np.empty((0, 0)), data.X[:0]
        return LibsvmModel(
            options.svm_type,
            kernel,
            *nothing,
            labels,
            np.zeros(1, np.int64),
            calibrated=bool(options.probability),
        )
    cache_bytes = options.cache_size * 2**20
    summaries = {}
    settings = Settings(options.tol, shrinking=bool(options.shrinking), cache_bytes=cache_bytes)

    def observe(solved: Solved, function: DecisionFunction) -> None:
        summaries[solved.subproblem.labels] = _summary(options, solved, function)

    (found,) = train([options.formulation()], kernel, checked, settings, observe=observe)
    vectors = data.X[found.model.support]
    vectors = sp.csr_array(vectors[:, :1]) if kernel.pairwise else vectors
    model = LibsvmModel.of(found.model, options.svm_type, vectors)
    for pair, rho in zip(list(combinations(labels.tolist(), 2)) or [()], model.rho, strict=True):
        say(summaries[pair].format(rho=rho))
    for message in found.warnings:
        warn(message)
    if options.classifies:
        say(f"Total nSV = {vectors.shape[0]}")
    if options.classifies or not options.probability:
        return model
    if options.svm_type == "one_class":
        return replace(model, prob_density_marks=_marks(scoring.decisions(model, data.X)))
    errors = np.abs(data.y - cross_validate(replace(options, probability=0), data, 5, say))
    scale = errors[errors <= 5 * 2**0.5 * errors.mean()].mean()
    say(scoring.LAPLACE_NOTE + f" {scale:g}")
    return replace(model, probA=np.array([scale]))


def _checked(options: Options, data: Data) -> TrainingData:
    X: Matrix = data.X
    rows = np.arange(len(data.y))
    ones = np.ones(len(data.y))
    if options.kernel.pairwise:
        X = data.X[:, data.X[:, :1].toarray().ravel().astype(np.int64)].toarray()
    if not options.classifies:
        return TrainingData(X, rows, 0 * ones if options.svm_type == "one_class" else data.y, ones)
    labels, position = labels_in_order(data.y)
    factors = np.array([options.weights.get(label, 1.0) for label in labels.tolist()])
    checked = LabelledData(X, rows, position, ones, labels, factors)
    limit = tightest_limit(checked.subproblems)[1] if len(labels) > 1 else 1
    if options.svm_type == "nu_svc" and options.nu > limit * (1 + 1e-12):
        raise Failure(
            f"ERROR: specified nu is infeasible\nThese classes allow at most {limit:.6g}."
        )
    if not options.probability:
        return checked
    units = copies.of_rows(X, position)
    return replace(checked, fold=folds.stratified(position, units, np.random.RandomState(0)))


def _summary(options: Options, solved: Solved, function: DecisionFunction) -> str:
    """LIBSVM's lines for one problem, with a gap for rho."""
    optimality = solved.solution.optimality
    size = np.abs(solved.by_row())
    weight = solved.subproblem.weight
    lines = ["*", f"optimization finished, #iter = {function.steps}"]
    if options.svm_type == "nu_svc":
        lines.append(f"C = {function.factor:f}")
    elif options.svm_type == "nu_svr":
        lines.append(f"epsilon = {(optimality.multipliers[0] - optimality.multipliers[-1]) / 2:f}")
    elif options.svm_type != "one_class" and not np.ptp(weight):
        lines.append(f"nu = {size.sum() / (options.C * weight.sum()):f}")
    bounded = np.count_nonzero(size >= solved.formulation.cost * weight)
    lines.append(f"obj = {optimality.objective * function.factor**2:f}, rho = {{rho:f}}")
    return "\n".join([*lines, f"nSV = {len(function.rows)}, nBSV = {bounded}"])


def _marks(decisions: Floats) -> Floats:
    """The midpoints of five quantile ranges on each side of zero."""
    outside = np.sort(decisions[decisions < 0])
    inside = np.sort(decisions[decisions >= 0])
    if min(len(outside), len(inside)) < 5:
        warn("under five rows lie on one side of the boundary, too few for probabilities.")
        return np.empty(0)
    below = np.arange(5) * len(outside) // 5
    above = np.arange(1, 6) * len(inside) // 5 - 1
    edges = np.concatenate([outside[below], [0], inside[above]])
    return np.asarray((edges[:-1] + edges[1:]) / 2)


def cross_validate(options: Options, data: Data, parts: int, say: Callable[[str], None]) -> Floats:
    """Each row's prediction by a model that did not see it."""
    count = len(data.y)
    if count < 2:
        raise Failure("ERROR: cross-validation needs at least two rows")
    if parts > count:
        warn(f"# folds ({parts}) > # data ({count}), so each row is a fold.")
    order = np.random.default_rng(0).permutation(count)
    if options.classifies:
        order = order[np.argsort(data.y[order], kind="stable")]
    predicted = np.empty(count)
    for number in range(min(parts, count)):
        held = np.sort(order[number::parts])
        model = fit(options, data.take(np.setdiff1d(order, held)), say)
        predicted[held] = scoring.predict(
            model, data.X[held], options.classifies and model.has_probabilities
        )[0]
    return predicted

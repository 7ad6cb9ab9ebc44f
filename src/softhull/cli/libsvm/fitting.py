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
from softhull.engine.models.readouts import Classes, Region
from softhull.engine.models.standard import support_vectors_of
from softhull.engine.settings import Settings
from softhull.engine.training import copies, folds
from softhull.engine.training.data import LabelledData, TrainingData, UnlabelledData
from softhull.engine.training.formulations.base import Formulation, Solved
from softhull.engine.training.formulations.classification import CClassification
from softhull.engine.training.formulations.novelty import OneClass
from softhull.engine.training.formulations.nu_classification import NuClassification
from softhull.engine.training.formulations.nu_limits import tightest_limit
from softhull.engine.training.formulations.regression import EpsilonRegression, NuRegression
from softhull.engine.training.functions import DecisionFunction, Fit
from softhull.engine.training.held_out import HeldOut, Split
from softhull.engine.training.kernel.space import KernelSpace
from softhull.engine.training.trainer import Trainer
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


def labels_in_order(y: Floats) -> tuple[Indices, Indices]:
    """The labels as they first appear, but +1 before -1; and each row's position among them."""
    labels, first, position = np.unique(y.astype(np.int64), return_index=True, return_inverse=True)
    order = np.array([1, 0]) if labels.tolist() == [-1, 1] else np.argsort(first)
    return labels[order], np.argsort(order)[position]


def fit(options: Options, data: Data, say: Callable[[str], None]) -> LibsvmModel:
    return _Session(options, data, say).fit(np.arange(len(data.y)))


def cross_validate(options: Options, data: Data, parts: int, say: Callable[[str], None]) -> Floats:
    """Each row's prediction by a model that did not see it."""
    return _Session(options, data, say).cross_validate(np.arange(len(data.y)), parts)


class _Session:
    """Fits on some or all of the rows, which share one kernel and print what LIBSVM does."""

    def __init__(self, options: Options, data: Data, say: Callable[[str], None]) -> None:
        self._options = options
        self._data = data
        self._say = say
        self._summaries: dict[tuple[object, ...], str] = {}  # of the last fit, by pair of labels
        self._X: Matrix = data.X
        if options.kernel.pairwise:
            serial_numbers = data.X[:, :1].toarray().ravel().astype(np.int64)
            self._X = data.X[:, serial_numbers].toarray()
        self._kernel = options.kernel(options.gamma, options.degree, options.coef0)
        cache_bytes = options.cache_size * 2**20
        rows = np.arange(len(data.y))
        space = KernelSpace(self._kernel, self._X, rows, cache_bytes, observe=self._observe)
        settings = Settings(options.tol, shrinking=bool(options.shrinking), cache_bytes=cache_bytes)
        self._trainer = Trainer(space, settings)

    def fit(self, rows: Indices) -> LibsvmModel:
        options = self._options
        training = self._training_data(rows)
        label = _only_label(training)
        if label is not None:
            return LibsvmModel(
                options.svm_type,
                self._kernel,
                rho=np.empty(0),
                coef=np.empty((0, 0)),
                vectors=self._data.X[:0],
                label=np.array([label]),
                nr_sv=np.zeros(1, np.int64),
                calibrated=bool(options.probability),
            )
        (found,) = self._trainer.fit([options.formulation()], training)
        return self._reported(found, rows, bool(options.probability))

    def cross_validate(self, rows: Indices, parts: int, probability: bool | None = None) -> Floats:
        """The predictions for these rows. `probability` overrules the option."""
        options = self._options
        probability = bool(options.probability) if probability is None else probability
        y = self._data.y[rows]
        if len(rows) < 2:
            raise Failure("ERROR: cross-validation needs at least two rows")
        if parts > len(rows):
            warn(f"# folds ({parts}) > # data ({len(rows)}), so each row is a fold.")
        order = np.random.default_rng(0).permutation(len(rows))
        if options.classifies:
            order = order[np.argsort(y[order], kind="stable")]
        predicted = np.empty(len(rows))
        for number in range(min(parts, len(rows))):
            held = np.sort(order[number::parts])
            training = self._training_data(np.delete(rows, held))
            label = _only_label(training)
            if label is not None:
                predicted[held] = label
                continue
            split = Split(training, self._X[rows[held]])
            (answers,) = self._trainer.held_out([options.formulation()], [split])
            self._reported(answers.fit, training.rows, probability)
            predicted[held] = _predictions(answers, probability)
        return predicted

    def _observe(self, solved: Solved, function: DecisionFunction) -> None:
        self._summaries[solved.subproblem.labels] = _summary(self._options, solved, function)

    def _training_data(self, rows: Indices) -> TrainingData:
        options = self._options
        y = self._data.y[rows]
        ones = np.ones(len(rows))
        if options.svm_type == "one_class":
            return UnlabelledData(self._X, rows, 0 * ones, ones)
        if not options.classifies:
            return TrainingData(self._X, rows, y, ones)
        labels, position = labels_in_order(y)
        factors = np.array([options.weights.get(label, 1.0) for label in labels.tolist()])
        checked = LabelledData(self._X, rows, position, ones, labels, factors)
        limit = tightest_limit(checked.subproblems)[1] if len(labels) > 1 else 1
        if options.svm_type == "nu_svc" and options.nu > limit * (1 + 1e-12):
            raise Failure(
                f"ERROR: specified nu is infeasible\nThese classes allow at most {limit:.6g}."
            )
        if not options.probability:
            return checked
        units = copies.of_rows(self._X, position, rows)
        return replace(checked, fold=folds.stratified(position, units, np.random.RandomState(0)))

    def _reported(self, found: Fit, rows: Indices, probability: bool) -> LibsvmModel:
        """Print the lines of a fit on these rows, and return it as LIBSVM holds it."""
        options = self._options
        X = self._data.X
        vectors = X[support_vectors_of(found.model).support]
        vectors = sp.csr_array(vectors[:, :1]) if self._kernel.pairwise else vectors
        model = LibsvmModel.of(found.model, options.svm_type, vectors)
        pairs = list(combinations(model.label.tolist(), 2)) or [()]
        for pair, rho in zip(pairs, model.rho, strict=True):
            self._say(self._summaries[pair].format(rho=rho))
        for message in found.warnings:
            warn(message)
        if options.classifies:
            self._say(f"Total nSV = {vectors.shape[0]}")
        if options.classifies or not probability:
            return model
        if options.svm_type == "one_class":
            return replace(model, prob_density_marks=_marks(scoring.decisions(model, X[rows])))
        errors = np.abs(self._data.y[rows] - self.cross_validate(rows, 5, probability=False))
        scale = errors[errors <= 5 * 2**0.5 * errors.mean()].mean()
        self._say(scoring.LAPLACE_NOTE + f" {scale:g}")
        return replace(model, probA=np.array([scale]))


def _only_label(data: TrainingData) -> int | None:
    """That of rows which are all of one class, with a warning."""
    if not isinstance(data, LabelledData) or len(data.classes) > 1:
        return None
    warn("training data in only one class. The model will always predict it.")
    return int(data.classes[0])


def _predictions(answers: HeldOut, probability: bool) -> Floats:
    """By LIBSVM's rules, in which a row on a one-class boundary is outside."""
    readout = answers.fit.model.readout
    if isinstance(readout, Region):
        return np.where(answers.values() > 0, 1.0, -1.0)
    if isinstance(readout, Classes) and probability:
        return np.asarray(readout.classes[answers.probabilities().argmax(axis=1)], np.float64)
    return np.asarray(answers.predictions(), np.float64)


def _summary(options: Options, solved: Solved, function: DecisionFunction) -> str:
    """LIBSVM's lines for one problem, with a gap for rho."""
    optimality = solved.solution.optimality
    size = np.abs(solved.by_row())
    weight = solved.subproblem.weight
    lines = ["*", f"optimization finished, #iter = {function.steps}"]
    if options.svm_type == "nu_svc":
        lines.append(f"C = {function.factor:f}")
    elif options.svm_type == "nu_svr":
        lines.append(f"epsilon = {function.tube:f}")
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

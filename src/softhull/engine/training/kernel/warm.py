"""Finding a subproblem's start in an earlier model. A wrong match costs only time."""

from typing import NamedTuple

import numpy as np

from softhull._arrays import Floats, Indices
from softhull.engine.models import pairs
from softhull.engine.models.model import Model
from softhull.engine.models.readouts import Pairs
from softhull.engine.models.standard import support_vectors_of
from softhull.engine.training.data import TrainingData
from softhull.engine.training.decomposition import OneAgainstOne, Subproblems
from softhull.engine.training.formulations.base import WarmStart


class Earlier(NamedTuple):
    coef: Floats  # for each row of some subproblems
    cost: Floats  # for each subproblem
    functions: Indices  # the model's own for each subproblem, or else -1


def earlier_coefficients(model: Model, data: TrainingData, parts: Subproblems) -> Earlier:
    expansion = support_vectors_of(model)
    readout = model.readout
    subproblems = data.subproblems
    functions = np.full(len(parts.sizes), -1)
    lines = np.zeros(len(parts.rows), np.int64)
    of_pairs = isinstance(readout, Pairs), isinstance(subproblems, OneAgainstOne)
    if isinstance(readout, Pairs) and isinstance(subproblems, OneAgainstOne):
        place = np.array(
            [readout.position.get(label, -1) for label in subproblems.classes.tolist()]
        )
        first, second = place[subproblems.pairs[:, parts.numbers]]
        known = (first >= 0) & (first < second)
        functions[known] = pairs.index(first, second, len(readout.classes))[known]
        of_first = ((second - 1) * known).repeat(parts.sizes)
        of_second = (first * known).repeat(parts.sizes)
        lines = np.where(parts.y > 0, of_first, of_second)
    elif not any(of_pairs) and len(model.intercept) == len(subproblems):
        functions = parts.numbers
        lines = parts.numbers.repeat(parts.sizes)
    if not (functions >= 0).any():
        return Earlier(np.zeros(len(lines)), np.ones(len(functions)), functions)
    coef = expansion.coefficients(data.identities[parts.rows], lines)
    coef = coef * (readout.sign * (functions >= 0)).repeat(parts.sizes)
    return Earlier(coef, expansion.costs[functions], functions)


def warm_start(model: Model, data: TrainingData, number: int) -> WarmStart:
    expansion = support_vectors_of(model)
    part = data.subproblems.batch(np.array([number]), by_side=True)
    earlier = earlier_coefficients(model, data, part)
    last = expansion.last_iterates.get(int(earlier.functions[0]))
    if not last:
        return WarmStart(earlier.coef, earlier.cost[0])
    identities = data.identities
    every = np.zeros(max(expansion.shape_fit[0], int(identities.max()) + 1))
    every[last.rows] = last.coef
    return WarmStart(every[identities[part.rows]], earlier.cost[0])

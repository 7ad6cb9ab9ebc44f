"""Finding a subproblem's start in an earlier model. A wrong match costs only time."""

import numpy as np

from softhull._arrays import Floats, Indices
from softhull.engine.models import pairs
from softhull.engine.models.classifier import AgainstRest, Classifier
from softhull.engine.models.model import Model
from softhull.engine.training.decomposition import Decomposition, OneAgainstOne, Subproblems
from softhull.engine.training.formulations.base import WarmStart


def earlier_coefficients(
    model: Model, subproblems: Decomposition, parts: Subproblems, numbers: Indices
) -> tuple[Floats, Floats, Indices]:
    """For each row, and then for each subproblem its cost and the model's function, or else -1."""
    by_pairs = isinstance(model, Classifier) and not isinstance(model, AgainstRest)
    of_pairs = isinstance(subproblems, OneAgainstOne)
    functions = np.full(len(parts.sizes), -1)
    sign = 1
    lines = np.zeros(len(parts.rows), np.int64)
    if by_pairs and isinstance(subproblems, OneAgainstOne):
        assert isinstance(model, Classifier)
        place = np.array([model.position.get(label, -1) for label in subproblems.classes.tolist()])
        first, second = place[subproblems.pairs[:, parts.numbers]]
        known = (first >= 0) & (first < second)
        sign = model.sign
        functions[known] = pairs.index(first, second, len(model.classes))[known]
        both = ((side * known).repeat(parts.sizes) for side in (second - 1, first))
        lines = np.where(parts.y > 0, *both)
    elif not (by_pairs or of_pairs) and len(model.intercept) == len(subproblems):
        functions = parts.numbers
        lines = parts.numbers.repeat(parts.sizes)
    if not (functions >= 0).any():
        return np.zeros(len(lines)), np.ones(len(functions)), functions
    coef = model.coefficients(numbers[parts.rows], lines)
    return coef * (sign * (functions >= 0)).repeat(parts.sizes), model.costs[functions], functions


def warm_start(model: Model, subproblems: Decomposition, index: int, numbers: Indices) -> WarmStart:
    part = subproblems.batch(np.array([index]), by_side=True)
    coef, (cost,), (function,) = earlier_coefficients(model, subproblems, part, numbers)
    if last := (model.last_iterates or {}).get(int(function)):
        every = np.zeros(max(model.shape_fit[0], int(numbers.max()) + 1))
        every[last[0]] = last[1]
        coef = every[numbers[part.rows]]
    return WarmStart(coef, cost)

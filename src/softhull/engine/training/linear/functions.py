"""A linear model's decision functions, and the expansion that they make up."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from softhull._arrays import EPSILON, Floats, Indices, spans
from softhull.engine.kernels.design import Design
from softhull.engine.kernels.sparse import csr_of
from softhull.engine.models.expansions import Weights
from softhull.engine.training.functions import DecisionFunction, DecisionFunctions
from softhull.engine.training.linear.intercept import Penalty


@dataclass(frozen=True, kw_only=True)
class LinearFunction(DecisionFunction):
    """A joint problem has a row of `weights`, and a column of `coef`, for each class."""

    weights: Floats  # of which the last is the intercept itself
    columns: Indices | None  # those of the weights, if empty ones were left out
    penalty: Penalty
    cancellation: float  # see `Weights`


class _Row(NamedTuple):
    """Of a model's weights."""

    weights: Floats
    columns: Indices | None  # None for all
    intercept: float


def solved(functions: DecisionFunctions) -> list[LinearFunction]:
    """Those that are no constants, in order."""
    ordered = (functions.alone[number] for number in range(len(functions)))
    return [function for function in ordered if isinstance(function, LinearFunction)]


def cancellations(weights: Floats, f: Floats, mean_row: Floats) -> Floats:
    """For each row of weights, with its column of decision values."""
    terms = np.abs(weights[:, :-1] * mean_row).sum(axis=1) + np.abs(weights[:, -1])
    deviation = f[:: len(f) // 2000 + 1].std(axis=0)
    out = np.zeros(len(terms))
    np.divide(terms, deviation, out=out, where=deviation > EPSILON * terms)
    return out


def weights_of(functions: DecisionFunctions, design: Design) -> tuple[Weights, Floats]:
    """The expansion and the intercepts."""
    rows = list[_Row]()
    supports = list[Indices]()
    duals = list[Floats]()
    for number in range(len(functions)):
        function = functions.alone[number]
        if isinstance(function, LinearFunction):
            for w in np.atleast_2d(function.weights):
                rows.append(_Row(w[:-1], function.columns, w[-1]))
        else:  # A constant has its intercept even if the other functions have none.
            rows.append(_Row(np.empty(0), np.empty(0, np.int64), function.intercept))
        for coef in np.atleast_2d(function.coef.T):
            supports.append(function.rows)
            duals.append(coef)
    starts = np.cumsum([0, *map(len, duals)])
    expansion = Weights(
        coef=_by_feature(rows, design.size - 1).T,
        intercept_scaling=design.bias or 1.0,
        cancellation=max((each.cancellation for each in solved(functions)), default=0.0),
        duals=csr_of(np.concatenate(duals), np.concatenate(supports), starts, design.count),
    )
    return expansion, np.array([row.intercept for row in rows])


def _by_feature(rows: list[_Row], width: int) -> Floats:
    """The weights with a row for each feature, as prediction reads them."""
    out = np.zeros((width, len(rows)))
    if all(row.columns is None for row in rows):
        for strip in spans(width, 2**15 / len(rows) + 256):  # which stays in the cache
            np.stack([row.weights[strip] for row in rows], axis=1, out=out[strip])
        return out
    for k, row in enumerate(rows):
        out[slice(None) if row.columns is None else row.columns, k] = row.weights
    return out

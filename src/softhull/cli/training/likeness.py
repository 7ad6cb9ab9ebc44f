"""How much more alike some pairs of rows are than any two."""

import numpy as np

from softhull._arrays import Floats, Indices, dense
from softhull.cli.training.dataset import Dataset
from softhull.encoding import matrices

MOST_ROWS = 5000  # of a sample
_MOST_COLUMNS = 1000


def differences(first: Floats | Indices, second: Floats | Indices, y: Floats | Indices) -> Floats:
    """Between pairs of targets, on a scale on which a random pair of `y` has a mean of 1.

    Classes are integers.
    """
    if y.dtype.kind == "f":
        return np.asarray((first - second) ** 2 / (2 * y.var() or 1))
    shares = np.unique_counts(y).counts / len(y)
    return np.asarray((first != second) / (1 - np.sum(shares**2) or 1))


def of_targets(y: Floats | Indices, first: Indices, second: Indices) -> float:
    """Of these pairs of rows. It is 1 at most, and 0 if chance explains it."""
    if not len(first):
        return 0.0
    likeness = 1 - differences(y[first], y[second], y).mean()
    chance = differences(y, np.random.default_rng(0).permutation(y), y)
    noise = 3 * chance.std() / np.sqrt(len(first))  # A rare class is absent from most pairs.
    return float(likeness) if likeness > noise else 0.0


def telling_columns(data: Dataset) -> Indices:
    """The numeric features, or of very many, the fullest."""
    numeric = data.features.numeric
    fullest = np.argsort(-matrices.stored(data.X)[numeric], kind="stable")[:_MOST_COLUMNS]
    return np.sort(numeric[fullest])


def sample(data: Dataset, rows: Indices, columns: Indices) -> Floats:
    return dense(matrices.taken(data.X[rows], columns))


def standardised(values: Floats) -> Floats:
    """A gap counts as the mean."""
    with np.errstate(all="ignore"):
        known = np.maximum((~np.isnan(values)).sum(axis=0), 1)
        centred = np.nan_to_num(values - np.nansum(values, axis=0) / known)
        return np.asarray(np.nan_to_num(centred / centred.std(axis=0), posinf=0, neginf=0))

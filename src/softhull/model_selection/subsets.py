"""subset_scores: one estimator on many subsets of the columns."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import model_selection as theirs
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags
from sklearn.utils.parallel import Parallel, delayed

from softhull._arrays import Floats, Indices
from softhull._sklearn import Arguments, take
from softhull.model_selection.study import Study, is_ours
from softhull.model_selection.validation import check_error_score, one_scorer


def subset_scores(
    estimator: BaseEstimator,
    X: Any,
    y: Any,
    subsets: Any,
    *,
    groups: Any = None,
    cv: Any = None,
    scoring: Any = None,
    n_jobs: int | None = None,
    verbose: bool | int = 0,
    params: Arguments | None = None,
    error_score: float | str = np.nan,
) -> Floats:
    """Cross-validate an estimator on each of many subsets of the columns, on the same folds.

    The best of many subsets scores too well by chance. Judge a chosen one on other rows.

    Parameters
    ----------
    estimator, X, y, groups, cv, scoring, n_jobs, verbose, params, error_score
        As for `cross_val_score`.
    subsets : list of subsets, or a sparse matrix with a row for each
        A subset is a list of column indices, a list of a frame's column names, or a boolean mask.
        In a sparse matrix, the entries that are not zero mark its columns.

    Returns
    -------
    scores : array of shape (n_subsets, n_folds)
    """
    check_error_score(error_score)
    if get_tags(estimator).input_tags.pairwise:
        raise ValueError("A precomputed kernel has no columns to choose from. Pass the features.")
    X = X if hasattr(X, "shape") else np.asarray(X)
    if len(X.shape) != 2:
        raise ValueError(f"X must have rows and columns, but its shape is {X.shape}.")
    chosen = _Subsets(subsets, X)
    study = Study(
        estimator, X, y, groups, cv, params, one_scorer(estimator, scoring), n_jobs, verbose
    )
    folds = study.splits(study.y)
    if not is_ours(estimator):
        pairs = [(split.train, split.test) for split in folds]
        rest = {
            "cv": pairs,
            "scoring": scoring,
            "params": study.params_without_splitter(),
            "error_score": error_score,
        }
        found = Parallel(n_jobs=n_jobs, verbose=verbose)(
            delayed(theirs.cross_val_score)(estimator, take(study.X, columns, axis=1), y, **rest)
            for columns in chosen
        )
        return np.reshape(found, (len(chosen), len(folds)))
    splits = (split._replace(columns=columns) for columns in chosen for split in folds)
    scores = study.scores(splits, len(chosen) * len(folds), error_score)
    study.report(error_score)
    return scores.reshape(len(chosen), len(folds))


class _Subsets:
    """The user's subsets as indices. All are checked before any is fitted."""

    def __init__(self, subsets: Any, X: Any) -> None:
        self._width = int(X.shape[1])
        self._places = {name: k for k, name in enumerate(getattr(X, "columns", ()))}
        self._given: Sequence[Any]
        if sp.issparse(subsets):
            if subsets.shape[1] != self._width:
                raise ValueError(
                    f"subsets has {subsets.shape[1]} columns, but X has {self._width}."
                )
            marks = sp.csr_array(subsets != 0).sorted_indices()
            self._given = np.split(marks.indices, marks.indptr[1:-1])[: marks.shape[0]]
        else:
            self._given = list(subsets)
        for _ in self:
            pass

    def __len__(self) -> int:
        return len(self._given)

    def __iter__(self) -> Iterator[Indices]:
        return (self._indices(number, subset) for number, subset in enumerate(self._given))

    def _indices(self, number: int, subset: Any) -> Indices:
        given = np.asarray(sorted(subset) if isinstance(subset, set | frozenset) else subset)
        if given.ndim != 1:
            raise ValueError(f"Subset {number} must be a list of columns, not {subset!r:.60}.")
        if given.dtype.kind == "b" and len(given) == self._width:
            given = np.flatnonzero(given)
        if not len(given):
            raise ValueError(f"Subset {number} has no columns.")
        if given.dtype.kind in "OU":
            missing = [name for name in given.tolist() if name not in self._places]
            if missing:
                raise ValueError(f"Subset {number} names {missing[0]!r}, which is no column of X.")
            given = np.array([self._places[name] for name in given.tolist()])
        if given.dtype.kind not in "iu":
            raise ValueError(
                f"Subset {number} must hold indices, names, or a boolean for each of X's "
                f"{self._width} columns."
            )
        if given.min() < -self._width or given.max() >= self._width:
            raise ValueError(f"Subset {number} has an index beyond X's {self._width} columns.")
        if len(given) == self._width > 2 and given.min() >= 0 and given.max() <= 1:
            raise ValueError(
                f"Subset {number} has only 0 and 1, so it may be a mask. Pass a mask as booleans."
            )
        return given.astype(np.int64) % self._width

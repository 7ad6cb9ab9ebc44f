"""Predicting on rows that must be converted, a batch at a time."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
import scipy.sparse as sp

from softhull._arrays import spans, take_rows
from softhull.engine.devices.lazy import blockwise

Method = TypeVar("Method", bound=Callable[..., Any])

USUAL_CACHE_SIZE = 200  # megabytes, for the linear models, which have no such parameter
_SHARE_OF_CACHE = 0.25  # for a batch's converted rows; its values take the rest


def prediction(method: Method) -> Method:
    """For an estimator's method with a result for each row of X."""

    @wraps(method)
    def in_batches(self: object, X: Any) -> Any:
        converted = _converted_bytes(X)
        cache_size = getattr(self, "cache_size", USUAL_CACHE_SIZE)
        allowed = _SHARE_OF_CACHE * cache_size * 2**20 if converted else 0
        if converted <= allowed:
            return method(self, X)
        count = X.shape[0]
        first, *others = spans(count, count * allowed / converted)
        result = method(self, take_rows(X, first))
        if sp.issparse(result):
            return sp.vstack(
                [result, *(method(self, take_rows(X, rows)) for rows in others)], "csr"
            )
        out = np.empty((count, *result.shape[1:]), result.dtype)
        out[first] = result
        for rows in others:
            out[rows] = method(self, take_rows(X, rows))
        return out

    return blockwise(cast(Method, in_batches))


def _converted_bytes(X: Any) -> int:
    """Of a copy in float64, or 0 if X can be read where it lies or cannot be cut into rows."""
    if len(getattr(X, "shape", ())) != 2:
        return 0
    if isinstance(X, np.ndarray):
        in_place = X.dtype in (np.float32, np.float64) and X.flags.c_contiguous and X.flags.aligned
        return 0 if in_place else 8 * X.size
    if sp.issparse(X):
        in_place = X.dtype in (np.float32, np.float64)
        return 0 if in_place or X.format != "csr" else 12 * int(X.nnz)
    return 8 * int(X.shape[0]) * int(X.shape[1]) if hasattr(X, "columns") else 0

"""Other libraries' arrays as input. Predictions for a Dask array stay lazy."""

import copy
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from softhull._arrays import Labels, Matrix

Method = TypeVar("Method", bound=Callable[..., Any])


def is_lazy(X: object) -> bool:
    return hasattr(type(X), "__dask_graph__")


def in_memory(y: Any) -> Any:
    """Targets are small, so lazy ones are computed."""
    return np.asarray(y) if is_lazy(y) else on_host(y)


def on_host(X: Any) -> Any:
    """A PyTorch tensor as an array, from any device. Anything else stays as it is."""
    if isinstance(X, np.ma.MaskedArray) and np.ma.is_masked(X):
        raise ValueError(
            "The array has masked values, which are no data, and an SVM takes no gaps. Leave out "
            "those rows, as X[~X.mask.any(axis=1)] does, or fill them."
        )
    if not hasattr(type(X), "__torch_function__"):
        return X
    narrow = X.is_floating_point() and X.element_size() < 4  # NumPy has no bfloat16.
    return (X.float() if narrow else X).detach().cpu().numpy()


def blockwise(method: Method) -> Method:
    """For a Dask array, return a Dask array with a block of results for each block of rows."""

    @wraps(method)
    def either(self: Any, X: Any) -> Any:
        if not (is_lazy(X) and hasattr(X, "rechunk")):
            return method(self, X)
        import dask

        if X.ndim != 2:
            raise ValueError(f"X must have rows and columns, but its shape is {X.shape}.")
        model = copy.copy(self)  # which a later fit does not change
        model.n_jobs = 1  # Dask runs the blocks side by side
        example = method(model, np.zeros((1, X.shape[1])))[:0]
        X = X.rechunk({1: -1})
        lazy = cast(Any, dask).delayed(model, pure=False, traverse=False)
        return X.map_blocks(
            _predict,
            lazy,
            method.__name__,
            example,
            meta=example,
            dtype=example.dtype,
            chunks=(X.chunks[0], *((size,) for size in example.shape[1:])),
            drop_axis=[1] if example.ndim == 1 else [],
        )

    return cast(Method, either)


def _predict(block: Matrix, model: object, method: str, nothing: Labels) -> Labels:
    return getattr(model, method)(block) if block.shape[0] else nothing

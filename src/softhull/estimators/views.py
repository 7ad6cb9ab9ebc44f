"""Fitted attributes, which are the frozen model's own arrays, and what becomes of edits to them.

An estimator notes which attributes it was assigned, and takes a checksum of the arrays that it
hands out. Before it next uses its model, it makes a new one if any of those differ.
"""

import zlib
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from softhull._arrays import Matrix, dense
from softhull._sklearn import sparse_kind
from softhull.engine.kernels import kernel_of
from softhull.engine.models.model import Model
from softhull.formats.schema import PUBLIC_ENTRIES

OWN = "_fitted", "_exposed"  # the attributes that hold the model and the notes
_OF_SUMS = {"dual_coef_", "support_vectors_", "n_support_"}
_WATCHED = {*_OF_SUMS, "intercept_"}  # for edits in place


class View:
    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, estimator: object, owner: type | None = None) -> Any:
        if estimator is None:
            return self
        if self._name not in (own := vars(estimator)):
            raise AttributeError(
                f"{type(estimator).__name__!r} object has no attribute {self._name!r}"
            )
        if self._name in _WATCHED:
            self._note(own)
        return own[self._name]

    def __set__(self, estimator: object, value: object) -> None:
        self._note(vars(estimator))
        vars(estimator)[self._name] = value

    def __delete__(self, estimator: object) -> None:
        vars(estimator).pop(self._name, None)

    def _note(self, own: dict[str, Any]) -> None:
        if "_exposed" in own and self._name not in own["_exposed"]:
            own["_exposed"][self._name] = _checksum(self._name, own.get(self._name))


def _checksum(name: str, value: Any) -> object:
    """Equal for the same numbers in a watched array. Any other assignment counts as an edit."""
    if name not in _WATCHED or value is None:
        return object()
    parts = [dense(value) if name == "dual_coef_" and sp.issparse(value) else value]
    if sp.issparse(parts[0]):
        parts = [(value := value.tocsr()).data, value.indices, value.indptr]
    return [zlib.crc32(np.ascontiguousarray(part).data) for part in parts]


def show(estimator: object, model: Model) -> None:
    """Make `model` the estimator's fit."""
    fields = vars(model)
    public = {name: fields[field] for field, name in PUBLIC_ENTRIES.items() if field in fields}
    vars(estimator).update(public, gamma_=model.kernel.gamma, _fitted=model, _exposed={})


def current(estimator: object) -> Model:
    """The estimator's model, with any edits."""
    own = vars(estimator)
    if exposed := own["_exposed"]:
        edited = {n for n, before in list(exposed.items()) if before != _checksum(n, own.get(n))}
        if edited:
            model = _with_attributes(own["_fitted"], own)
            show(
                estimator, model.after_edit(bool(edited & _OF_SUMS)) if edited & _WATCHED else model
            )
        own["_exposed"] = {}
    fitted: Model = own["_fitted"]
    return fitted


def _with_attributes(model: Model, attributes: dict[str, Any]) -> Model:
    shown = PUBLIC_ENTRIES.keys() & vars(model).keys()
    changes = {field: attributes[PUBLIC_ENTRIES[field]] for field in shown}
    kernel = model.kernel
    kernel = kernel_of(kernel.argument, attributes["gamma_"], kernel.degree, kernel.coef0)
    return replace(model, kernel=kernel, last_iterates=None, **changes)


def in_sklearn_layout(model: Model) -> Model:
    """A model of sparse rows has sparse arrays."""
    if not sp.issparse(model.support_vectors):
        return model
    kind = sparse_kind()
    return replace(
        model,
        dual_coef=kind(every_entry_stored(model.dual_coef)),
        support_vectors=kind(model.support_vectors),
        held_normals=None if model.held_normals is None else kind(model.held_normals),
    )


def every_entry_stored(dual_coef: Matrix) -> Any:
    """As scikit-learn stores a sparse `dual_coef_`, whose `data` exporters read directly."""
    rows, columns = dual_coef.shape
    indices = np.tile(np.arange(columns, dtype=np.int32), rows)
    parts = dense(dual_coef).ravel(), indices, np.arange(rows + 1) * columns
    return sp.csr_matrix(parts, shape=dual_coef.shape)

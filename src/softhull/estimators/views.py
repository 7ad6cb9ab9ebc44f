"""Fitted attributes, which are the frozen model's own arrays, and what becomes of edits to them.

An estimator notes which attributes it was assigned, and takes a checksum of the arrays that it
hands out. Before it next uses its model, it makes a new one if any of those differ.
"""

import zlib
from dataclasses import replace
from typing import Any, cast

import numpy as np
import scipy.sparse as sp

from softhull._arrays import Matrix, Sparse, dense, stored_values
from softhull._sklearn import sparse_kind
from softhull.engine.models.expansions import Ball
from softhull.engine.models.model import Model
from softhull.engine.models.standard import support_vectors_of
from softhull.formats import state
from softhull.formats.schema import PUBLIC_ENTRIES, State
from softhull.formats.state import Kind

OWN = "_fitted", "_exposed"  # the attributes that hold the model and the notes
_OF_SUMS = {"dual_coef_", "support_vectors_", "n_support_"}
_WATCHED = {*_OF_SUMS, "intercept_"}  # for edits in place


class View:
    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, estimator: object, owner: type | None = None) -> Any:
        if estimator is None:
            return self
        own = vars(estimator)
        if self._name not in own:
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

    def _note(self, own: State) -> None:
        if "_exposed" in own and self._name not in own["_exposed"]:
            own["_exposed"][self._name] = _checksum(self._name, own.get(self._name))


def _checksum(name: str, value: Any) -> object:
    """Equal for the same numbers in a watched array. Any other assignment counts as an edit."""
    if name not in _WATCHED or value is None:
        return object()
    parts = [dense(value) if name == "dual_coef_" and sp.issparse(value) else value]
    if sp.issparse(parts[0]):
        value = value.tocsr()
        parts = [value.data, value.indices, value.indptr]
    return [zlib.crc32(np.ascontiguousarray(part).data) for part in parts]


def show(estimator: object, model: Model) -> None:
    """Make `model` the estimator's fit."""
    entries = state.kernel_entries(model)
    public = {name: entries[name] for name in entries if name in PUBLIC_ENTRIES}
    vars(estimator).update(public, _fitted=model, _exposed={})


def current(estimator: object, kind: Kind) -> Model:
    """The estimator's model, with any edits."""
    own = vars(estimator)
    exposed = list(own["_exposed"].items())
    if exposed:
        edited = {name for name, before in exposed if before != _checksum(name, own.get(name))}
        if edited:
            entries = state.kernel_entries(own["_fitted"])
            entries |= {name: own[name] for name in PUBLIC_ENTRIES & entries.keys()}
            show(estimator, _brought_up_to_date(state.kernel_model(entries, kind), edited))
        own["_exposed"] = {}
    fitted: Model = own["_fitted"]
    return fitted


def _brought_up_to_date(model: Model, edited: set[str]) -> Model:
    """With what follows from the edited attributes."""
    expansion = support_vectors_of(model)
    if edited & _OF_SUMS:
        expansion = expansion.with_fresh_normals()
    if edited & _WATCHED and isinstance(expansion, Ball) and expansion.normals is not None:
        offset = -model.intercept - (stored_values(expansion.normals) ** 2).sum()
        expansion = replace(expansion, offset=offset)
        model = replace(model, findings=model.findings._replace(offset=offset))
    return replace(model, expansion=expansion)


def in_sklearn_layout(model: Model) -> Model:
    """A model of sparse rows has sparse arrays."""
    expansion = support_vectors_of(model)
    if not sp.issparse(expansion.support_vectors):
        return model
    kind = sparse_kind()
    expansion = replace(
        expansion,
        dual_coef=kind(every_entry_stored(expansion.dual_coef)),
        support_vectors=kind(expansion.support_vectors),
        held_normals=None if expansion.held_normals is None else kind(expansion.held_normals),
    )
    return replace(model, expansion=expansion)


def every_entry_stored(dual_coef: Matrix) -> Sparse:
    """As scikit-learn stores a sparse `dual_coef_`, whose `data` exporters read directly."""
    rows, columns = dual_coef.shape
    indices = np.tile(np.arange(columns, dtype=np.int32), rows)
    parts = dense(dual_coef).ravel(), indices, np.arange(rows + 1) * columns
    return cast(Sparse, sp.csr_matrix(parts, shape=dual_coef.shape))

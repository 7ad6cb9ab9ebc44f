"""Fast, exact support vector machines with a certificate of optimality."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from softhull._pickling import _instance as _instance
from softhull.formats.migrations import find_old_modules as _find_old_modules

if TYPE_CHECKING:
    from softhull import geometry as geometry
    from softhull import plot as plot
    from softhull.estimators.adoption import from_sklearn
    from softhull.estimators.audit import certify
    from softhull.estimators.classifiers import SVC, BudgetSVC, NuSVC
    from softhull.estimators.linear import LinearSVC, LinearSVR, l1_min_c
    from softhull.estimators.novelty import SVDD, OneClassSVM
    from softhull.estimators.patching import patch_sklearn, unpatch_sklearn
    from softhull.estimators.reduced import ReducedSet
    from softhull.estimators.regressors import SVR, NuSVR
    from softhull.exporting import to_onnx
    from softhull.io.libsvm_estimators import read_libsvm_model, write_libsvm_model
    from softhull.model_file import load, save
    from softhull.search.search_cv import SearchCV
    from softhull.solver.certificate import Certificate
    from softhull.tables.model import TableModel

_find_old_modules()

__version__ = "0.2.0"
__all__ = [
    "SVC",
    "SVDD",
    "SVR",
    "BudgetSVC",
    "Certificate",
    "LinearSVC",
    "LinearSVR",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "ReducedSet",
    "SearchCV",
    "TableModel",
    "certify",
    "from_sklearn",
    "l1_min_c",
    "load",
    "patch_sklearn",
    "read_libsvm_model",
    "save",
    "to_onnx",
    "unpatch_sklearn",
    "write_libsvm_model",
]

# Names load on first use, since importing scikit-learn takes about a second.
_HOMES = {
    "estimators.classifiers": ("SVC", "NuSVC", "BudgetSVC"),
    "estimators.regressors": ("SVR", "NuSVR"),
    "estimators.linear": ("LinearSVC", "LinearSVR", "l1_min_c"),
    "estimators.novelty": ("OneClassSVM", "SVDD"),
    "estimators.reduced": ("ReducedSet",),
    "estimators.audit": ("certify",),
    "estimators.adoption": ("from_sklearn",),
    "estimators.patching": ("patch_sklearn", "unpatch_sklearn"),
    "search.search_cv": ("SearchCV",),
    "solver.certificate": ("Certificate",),
    "tables.model": ("TableModel",),
    "exporting": ("to_onnx",),
    "model_file": ("save", "load"),
    "io.libsvm_estimators": ("read_libsvm_model", "write_libsvm_model"),
}


def __getattr__(name: str) -> Any:
    if name in ("geometry", "plot"):
        return import_module(f"softhull.{name}")
    for home in (home for home, names in _HOMES.items() if name in names):
        return getattr(import_module(f"softhull.{home}"), name)
    raise AttributeError(f"module 'softhull' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "geometry", "plot", "__version__"]

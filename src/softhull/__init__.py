"""Fast, exact support vector machines with a certificate of optimality."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from softhull._pickling import _instance as _instance

if TYPE_CHECKING:
    from softhull import geometry as geometry
    from softhull import plot as plot
    from softhull.estimators.adoption import from_sklearn
    from softhull.estimators.audit import certify
    from softhull.estimators.classifiers import SVC, BudgetSVC, NuSVC
    from softhull.estimators.novelty import SVDD, OneClassSVM
    from softhull.estimators.regressors import SVR, NuSVR
    from softhull.io.libsvm_estimators import read_libsvm_model, write_libsvm_model
    from softhull.model_file import load, save
    from softhull.search.search_cv import SearchCV
    from softhull.solver.certificate import Certificate
    from softhull.tables.model import TableModel

__version__ = "0.1.0"
__all__ = [
    "SVC",
    "SVDD",
    "SVR",
    "BudgetSVC",
    "Certificate",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "SearchCV",
    "TableModel",
    "certify",
    "from_sklearn",
    "load",
    "read_libsvm_model",
    "save",
    "write_libsvm_model",
]

# Names load on first use, since importing scikit-learn takes about a second.
_HOMES = {
    "SVC": "estimators.classifiers",
    "NuSVC": "estimators.classifiers",
    "BudgetSVC": "estimators.classifiers",
    "SVR": "estimators.regressors",
    "NuSVR": "estimators.regressors",
    "OneClassSVM": "estimators.novelty",
    "SVDD": "estimators.novelty",
    "SearchCV": "search.search_cv",
    "Certificate": "solver.certificate",
    "certify": "estimators.audit",
    "from_sklearn": "estimators.adoption",
    "TableModel": "tables.model",
    "save": "model_file",
    "load": "model_file",
    "read_libsvm_model": "io.libsvm_estimators",
    "write_libsvm_model": "io.libsvm_estimators",
}


def __getattr__(name: str) -> Any:
    if name in ("geometry", "plot"):
        return import_module(f"softhull.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'softhull' has no attribute {name!r}")
    return getattr(import_module(f"softhull.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "geometry", "plot", "__version__"]

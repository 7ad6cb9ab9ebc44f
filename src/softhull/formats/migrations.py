"""From whatever an earlier release stored to today's format. No other module knows an old one.

Each function takes stored data of any format, and returns a copy in today's. The steps state the
old layouts for themselves, so that they go on working however today's classes change.

`import softhull` loads this module, so it imports NumPy only when it has work to do.
"""

import datetime
import sys
from collections.abc import Collection, Sequence
from functools import partial
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from softhull.formats.schema import FORMAT, State, require

# The modules that stored pickles name, and where their contents are found today. softhull's own
# objects are pickled by their public names, but a class, a function or a result of the geometry is
# pickled by the module that defined it. A module that is listed here may move.
OLD_MODULES = {
    "softhull.automatic.estimators": "softhull",
    "softhull.engine.certificate": "softhull",
    "softhull.estimators.adoption": "softhull",
    "softhull.estimators.audit": "softhull",
    "softhull.estimators.classifiers": "softhull",
    "softhull.estimators.linear": "softhull",
    "softhull.estimators.novelty": "softhull",
    "softhull.estimators.patching": "softhull",
    "softhull.estimators.reduced": "softhull",
    "softhull.estimators.regressors": "softhull",
    "softhull.explanation.explaining": "softhull.explanation.explaining",
    "softhull.exporting": "softhull",
    "softhull.geometry.description": "softhull.geometry.description",
    "softhull.geometry.hull": "softhull.geometry.hull",
    "softhull.geometry.nu": "softhull.geometry.nu",
    "softhull.io.libsvm_estimators": "softhull",
    "softhull.libsvm_files": "softhull",
    "softhull.model_file": "softhull",
    "softhull.model_selection.one_class": "softhull.model_selection.one_class",
    "softhull.model_selection.search_cv": "softhull",
    "softhull.saving": "softhull",
    "softhull.search.search_cv": "softhull",
    "softhull.search.tightest": "softhull.model_selection.one_class",
    "softhull.solver.certificate": "softhull",
    "softhull.tables.model": "softhull",
}


class OldModules(MetaPathFinder, Loader):
    """Stands in for the old modules and their packages, where no file has their name any more."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        is_package = any(old.startswith(f"{name}.") for old in OLD_MODULES)
        if name.startswith("softhull.") and (is_package or name in OLD_MODULES):
            return ModuleSpec(name, self, is_package=is_package)
        return None

    def exec_module(self, module: ModuleType) -> None:
        home = OLD_MODULES.get(module.__name__)
        if home:
            vars(module)["__getattr__"] = partial(getattr, import_module(home))


def find_old_modules() -> None:
    """The finder goes last, so it is asked only for what Python has not found."""
    sys.meta_path.append(OldModules())


def _format_of(state: State, unnumbered: int | None = None) -> int:
    """`unnumbered` is the format of a kind of state from before it had a number."""
    number = state.get("_format", unnumbered or 0)
    require(isinstance(number, int) and number > 0, "_format")
    if number > FORMAT:
        raise ValueError("This model was stored by a newer softhull. Upgrade to open it.")
    return int(number)


def estimator(stored: State, kinds: Collection[str]) -> State:
    """The state of an SVM. `kinds` has the names of its class and of all that it inherits from."""
    number = _format_of(stored)
    state = {**stored, "_format": FORMAT}
    if number < 2:
        _estimator_1_to_2(state, kinds)
    if number < 3:
        _estimator_2_to_3(state, kinds)
    return state


def _estimator_1_to_2(state: State, kinds: Collection[str]) -> None:
    if "SVC" in kinds or "NuSVC" in kinds:
        state["multi_class"] = "ovo"
    if "certificate_" in state:
        state["certificate_"] = _certificate_1_to_2(state["certificate_"])


def _certificate_1_to_2(parts: object) -> State:
    """A tuple with a dict for each part became a dict with an array for each field."""
    import numpy as np

    figures = "primal", "dual", "gap", "violation"
    reasons = ["optimal", "max_iter", "max_time", "stalled", "precision", "unbounded", "trivial"]
    reasons += ["indefinite", "imported", "violated", "infeasible"]
    require(isinstance(parts, tuple), "certificate_")
    assert isinstance(parts, tuple)
    for part in parts:
        require(isinstance(part, dict), "certificate_")
        require(all(isinstance(part.get(name), float) for name in figures), "certificate_")
        require(isinstance(part.get("reason"), str) and part["reason"] in reasons, "certificate_")
    columns = {name: np.array([part[name] for part in parts], np.float64) for name in figures}
    positions = [reasons.index(part["reason"]) for part in parts]
    return columns | {"reason": np.array(positions, np.uint8)}


def _estimator_2_to_3(state: State, kinds: Collection[str]) -> None:
    if "LinearSVC" in kinds or "LinearSVR" in kinds:
        state.setdefault("device", "cpu")
        if "coef_" in state and "intercept_scaling" in state:
            state["intercept_scaling_"] = state["intercept_scaling"]
    if "SVR" in kinds or "LinearSVR" in kinds:
        state.setdefault("quantile", 0.5)
    # Classes that were set against the rest had a sigmoid each, and no softmax.
    if (
        str(state.get("_outputs")) in ("classes", "dense", "sparse")
        or "intercept_scaling_" in state
    ):
        state["_softmax"] = False


def reduced_set(stored: State) -> State:
    """The pickled state of a ReducedSet. In format 2 it was the object's attributes."""
    state = {**stored, "_format": FORMAT}
    if _format_of(stored, unnumbered=2) < 3 and "_svm" in state:
        state["svm"] = state.pop("_svm")
    return state


def search(stored: State) -> State:
    """The pickled state of a SearchCV. Formats 1 and 2 lack the number and `tune_rest`."""
    _format_of(stored, unnumbered=2)
    return {"tune_rest": False, **stored, "_format": FORMAT}


def automatic(stored: State) -> State:
    """The state of an AutoSVC or AutoSVR, which format 3 was the first to have."""
    _format_of(stored)
    return dict(stored)


def table(stored: Any) -> State:
    """What a TableModel knows of its table. Formats 1 and 2 differ only in what the first lacks."""
    require(isinstance(stored, dict) and isinstance(stored.get("features"), list), "the table")
    if _format_of(stored, unnumbered=2) == 3:
        return dict(stored)
    state: State = {"rows": None, "header": True, "target_position": None, "assessment": None}
    state |= stored | {"_format": FORMAT, "marks": "", "missing": []}
    # Before "reading" 2, a percent sign was dropped.
    drops_percent_signs = state.pop("reading", 1) == 1
    state["features"] = [_feature_to_3(each, drops_percent_signs) for each in state["features"]]
    return state


def _feature_to_3(stored: Any, drops_percent_signs: bool) -> State:
    require(isinstance(stored, dict), "a feature")
    feature = dict(stored)
    if drops_percent_signs and feature.get("kind") == "number":
        feature["percent"] = 1.0
    # A year of two digits lay within fifty years of the day on which it was read.
    if feature.get("kind") == "date" and not feature.get("first_year"):
        feature["first_year"] = datetime.date.today().year - 50
    # How common gaps and other categories were is not known, so any share of them may be usual.
    categories = feature.get("categories")
    if feature.get("marked") is True or (isinstance(categories, tuple) and "" in categories):
        feature["empty"] = 1.0
    if feature.get("kind") == "text":
        feature["empty"] = 1.0
    if feature.get("pooled") is True or feature.get("kind") == "text":
        feature["rare"] = 1.0
    return feature

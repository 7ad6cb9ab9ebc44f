"""Imports point one way, and the lower layers start without scikit-learn."""

import ast
import inspect
import re
import subprocess
import sys
from pathlib import Path

from sklearn.model_selection import GridSearchCV

import softhull
from softhull.engine.kernels import NAMED

LAYERS = [
    "_core",
    "_arrays",
    "_threads",
    "_linalg",
    "_pickling",
    "formats",
    "_sklearn",
    "kernels",
    "devices",
    "solver",
    "linear",
    "models",
    "reduced",
    "onnx_graph",
    "estimators",
    "geometry",
    "search",
    "io",
    "plot",
    "tables",
    "model_file",
    "exporting",
    "c_code",
    "cli",
    "__init__",
]
SOURCE = Path(__file__).parents[1] / "src" / "softhull"


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_point_down_the_layers():
    checked = 0
    for path in SOURCE.rglob("*.py"):
        own = LAYERS.index(path.relative_to(SOURCE).parts[0].removesuffix(".py"))
        for name in imports(path):
            if name.startswith("softhull."):
                assert LAYERS.index(name.split(".")[1]) <= own, f"{path} imports {name}"
                checked += 1
    assert checked > 50


def test_scikit_learn_s_private_names_are_in_one_module():
    inherited = {name for name in dir(GridSearchCV) if re.match(r"_[a-z]", name)}
    inherited = inherited - {"_parameter_constraints"} | {"_probA", "_probB", "_dual_coef_"}
    knowing = {
        path.name
        for path in SOURCE.rglob("*.py")
        if any(re.match(r"sklearn.*\._", name) for name in imports(path))
        or inherited & set(re.findall(r"[.\"](_\w+)", path.read_text("utf-8")))
    }
    assert knowing == {"_sklearn.py"}


def test_only_the_kernels_compare_their_names():
    compared = [
        (path.name, constant.value)
        for path in SOURCE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Compare)
        for constant in ast.walk(node)
        if isinstance(constant, ast.Constant) and isinstance(constant.value, str)
    ]
    assert len(compared) > 50 and [found for found in compared if found[1] in NAMED] == []


def test_only_the_devices_know_of_dask():
    marks = re.compile(r"import (dask|distributed)|from (dask|distributed)|__dask|rechunk")
    knowing = {
        path.parent.name for path in SOURCE.rglob("*.py") if marks.search(path.read_text("utf-8"))
    }
    assert knowing == {"devices"}


def test_the_source_of_every_public_name_can_be_shown():
    for name in softhull.__all__:
        assert re.search(rf"(class|def) {name}\(", inspect.getsource(getattr(softhull, name)))


def test_the_engine_does_not_load_scikit_learn():
    code = "import sys, softhull.engine.training.training; print('sklearn' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_every_public_name_loads_and_is_documented():
    for name in softhull.__all__:
        section = "Attributes" if name in ("TableModel", "Certificate") else "Parameters"
        section = "sklearn.svm" if "patch" in name else section  # which take no arguments
        assert section in getattr(softhull, name).__doc__
        assert "parameters}" not in getattr(softhull, name).__doc__
    assert not hasattr(softhull, "missing")

"""Imports point one way, and the lower layers start without scikit-learn."""

import ast
import subprocess
import sys
from pathlib import Path

import softhull

LAYERS = [
    "_core",
    "_arrays",
    "_threads",
    "_pickling",
    "kernels",
    "devices",
    "solver",
    "models",
    "estimators",
    "geometry",
    "search",
    "io",
    "plot",
    "tables",
    "model_file",
    "cli",
    "__init__",
]
SOURCE = Path(__file__).parents[1] / "src" / "softhull"


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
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


def test_the_engine_does_not_load_scikit_learn():
    code = "import sys, softhull.models.training; print('sklearn' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_every_public_name_loads_and_is_documented():
    for name in softhull.__all__:
        section = "Attributes" if name in ("TableModel", "Certificate") else "Parameters"
        assert section in getattr(softhull, name).__doc__
        assert "parameters}" not in getattr(softhull, name).__doc__
    assert not hasattr(softhull, "missing")

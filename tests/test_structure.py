"""What is known in one place only. `make lint` checks the layers themselves."""

import ast
import inspect
import re
import subprocess
import sys
from pathlib import Path

from sklearn.model_selection import GridSearchCV

import softhull
from softhull.engine.kernels import NAMED

SOURCE = Path(__file__).parents[1] / "src" / "softhull"


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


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


def test_no_statement_assigns_several_values():
    def is_several(node):
        side_by_side = isinstance(node.targets[0], ast.Tuple) and isinstance(node.value, ast.Tuple)
        return side_by_side or len(node.targets) > 1

    assignments = [
        (path.name, node)
        for path in SOURCE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Assign)
    ]
    several = [(name, node.lineno) for name, node in assignments if is_several(node)]
    assert len(assignments) > 1000 and several == []


def test_only_the_trainer_runs_problems_side_by_side():
    """The parts from which one problem starts have no result, limit or progress of their own."""
    training = SOURCE / "engine" / "training"
    solvers = SOURCE / "engine" / "solvers"
    paths = [*training.rglob("*.py"), *solvers.rglob("*.py")]
    threading = [path.name for path in paths if "_threads.side_by_side" in path.read_text("utf-8")]
    assert threading == ["trainer.py", "parts.py"]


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
    code = "import sys, softhull.engine.training.reduced.space; print('sklearn' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_every_public_name_loads_and_is_documented():
    for name in softhull.__all__:
        section = "Attributes" if name in ("TableModel", "Certificate") else "Parameters"
        section = "sklearn.svm" if "patch" in name else section  # which take no arguments
        assert section in getattr(softhull, name).__doc__
        assert "parameters}" not in getattr(softhull, name).__doc__
    assert not hasattr(softhull, "missing")


def test_saving_and_exporting_do_not_load_the_table_reader():
    code = "import sys; from softhull import load, to_onnx; print('softhull.tables' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"

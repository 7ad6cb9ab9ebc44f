"""Runs the tests on the oldest versions that pyproject.toml allows, and on the newest of all.

python tools/versions.py [--quick] [--only oldest|newest] [arguments for pytest]
"""

import argparse
import shutil

from environments import BUILD, PROJECT, ROOT, UV, conda_python, requirements, run

# What touches other libraries most: scikit-learn's checks and classes, files and the command.
QUICK = [
    "tests/estimators/test_exchange.py",
    "tests/estimators/test_pipelines.py",
    "tests/model_selection/test_like_grid_search.py",
    "tests/formats/test_model_file.py",
    "tests/cli/test_command.py",
]


def environment(end):
    """Return its Python, which has the project installed."""
    oldest = end == "oldest"
    base = conda_python(PROJECT["requires-python"].removeprefix(">=") if oldest else None)
    shutil.rmtree(folder := BUILD / "versions" / end, ignore_errors=True)
    run(*UV, "venv", "-q", "--python", base / "bin/python", folder)
    needed = [line.replace(">=", "==") if oldest else line for line in requirements("onnx", "dask")]
    install = *UV, "pip", "install", "-q", "--python", (python := folder / "bin/python")
    run(*install, *needed, *PROJECT["optional-dependencies"]["test"])
    run(*install, "--no-deps", "--reinstall", f"-Cbuild-dir={BUILD / 'core'}", ROOT)
    return python


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="a slice of the tests")
    parser.add_argument("--only", choices=["oldest", "newest"])
    given, rest = parser.parse_known_args()
    for end in [given.only] if given.only else ["oldest", "newest"]:
        python = environment(end)
        shown = "import sys, sklearn; print(sys.version.split()[0], sklearn.__version__)"
        print(f"The {end} Python and scikit-learn:", end=" ", flush=True)
        run(python, "-c", shown)
        # Old libraries use what their own, newer dependencies have deprecated.
        lenient = ["-W", "ignore::DeprecationWarning"] * (end == "oldest")
        run(
            python, "-m", "pytest", "-q", "-n", "2", *lenient, *QUICK * given.quick, *rest, cwd=ROOT
        )

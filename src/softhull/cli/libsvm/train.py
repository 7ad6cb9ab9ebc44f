"""softhull-svm-train"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from softhull.cli.libsvm import fitting, running, scoring
from softhull.cli.libsvm.fitting import Data, Options
from softhull.cli.libsvm.running import Failure, Usage, number, warn
from softhull.formats import libsvm_model
from softhull.formats.atomic import no_more_open_than, refuse_overwriting
from softhull.formats.libsvm_data import TextRows, read_rows
from softhull.formats.libsvm_model import KERNEL_TYPES, SVM_TYPES

USAGE = """\
Usage: softhull-svm-train [options] training_set_file [model_file]
options:
-s type    : 0 C-SVC (default), 1 nu-SVC, 2 one-class, 3 epsilon-SVR, 4 nu-SVR
-t kernel  : 0 linear, 1 polynomial, 2 RBF (default), 3 sigmoid, 4 precomputed
-d degree  : of the polynomial kernel (default 3)
-g gamma   : of the kernel (default 1 / the largest feature index)
-r coef0   : of the polynomial and sigmoid kernels (default 0)
-c cost    : C, for types 0, 3 and 4 (default 1)
-n nu      : for types 1, 2 and 4 (default 0.5)
-p epsilon : the half-width of the tube, for type 3 (default 0.1)
-m size    : megabytes for stored kernel values (default 100)
-e tol     : the greatest KKT violation to accept (default 0.001)
-h 0|1     : whether to set aside settled rows (default 1)
-b 0|1     : whether to fit a model of probabilities (default 0)
-wi weight : multiplies C for the class with label i, for type 0 (default 1)
-v n       : cross-validate on n folds, and write no model
-q         : print no messages of the solver
"""

_KERNELS = [
    KERNEL_TYPES[name] for name in ("linear", "polynomial", "rbf", "sigmoid", "precomputed")
]
_FIELDS = {
    "d": "degree", "g": "gamma", "r": "coef0", "c": "C", "n": "nu", "p": "epsilon",
    "m": "cache_size", "e": "tol", "h": "shrinking", "b": "probability",
}  # fmt: skip


def main(arguments: Sequence[str] | None = None) -> int:
    return running.run(_train, USAGE, arguments)


def _train(arguments: Sequence[str]) -> None:
    flags, files = running.split_options(
        arguments, dict.fromkeys([*_FIELDS, *"stwv"], 1) | {"q": 0}
    )
    if not 1 <= len(files) <= 2:
        raise Usage
    options = Options()
    folds = 0
    quiet = False
    for flag, values in flags:
        if flag[1] == "q":
            quiet = True
        elif flag[1] == "v":
            folds = number(flag, values[0], int)
            if folds < 2:
                raise Usage("n-fold cross validation: n must >= 2")
        else:
            _set(options, flag, values[0])
    output = files[1] if files[1:] else Path(files[0]).name + ".model"
    if not folds:
        refuse_overwriting(output, files[0])
        running.check_output(output, rb"svm_type ", "a model")
    rows = read_rows(files[0])
    _check(options, rows)
    options.gamma = options.gamma or 1 / max(rows.X.shape[1] - 1, 1)

    def say(text: str) -> None:
        if not quiet:
            print(text)

    with running.threads_for(rows.X.nnz * len(rows.y) * max(folds, 1)):
        if not folds:
            with no_more_open_than(files[0]):  # Support vectors are rows of that file.
                libsvm_model.write(fitting.fit(options, Data(rows.X, rows.y), say), output)
            return
        predicted = fitting.cross_validate(options, Data(rows.X, rows.y), folds, say)
    if options.svm_type.endswith("svr"):
        error, correlation = scoring.regression_scores(predicted, rows.y)
        print(f"Cross Validation Mean squared error = {error:g}")
        print(f"Cross Validation Squared correlation coefficient = {correlation:g}")
    else:
        print(f"Cross Validation Accuracy = {100 * np.mean(predicted == rows.y):g}%")


def _set(options: Options, flag: str, word: str) -> None:
    letter = flag[1]
    if letter == "w":
        label = number("the label of -w", flag[2:], int)
        options.weights[label] = options.weights.get(label, 1.0) * number(flag, word, float)
    elif letter in "st":
        name = "svm_type" if letter == "s" else "kernel"
        choices = SVM_TYPES if letter == "s" else _KERNELS
        choice = number(flag, word, int)
        if not 0 <= choice < len(choices):
            raise Failure(f"ERROR: unknown {name.removesuffix('_type')} type")
        setattr(options, name, choices[choice])
    else:
        setattr(
            options, _FIELDS[letter], number(flag, word, type(getattr(Options, _FIELDS[letter])))
        )


def _check(o: Options, rows: TextRows) -> None:
    """A parameter is checked only where the model uses it."""
    if o.svm_type != "c_svc":
        o.weights = {}
    faults = {
        "gamma < 0": o.gamma < 0 and "gamma" in o.kernel.parameters,
        "degree of polynomial kernel < 0": o.degree < 0 and "degree" in o.kernel.parameters,
        "cache_size <= 0": o.cache_size <= 0,
        "eps <= 0": o.tol <= 0,
        "C <= 0": o.C <= 0 and o.svm_type in ("c_svc", "epsilon_svr", "nu_svr"),
        "nu <= 0 or nu > 1": not 0 < o.nu <= 1 and o.svm_type in ("nu_svc", "one_class", "nu_svr"),
        "p < 0": o.epsilon < 0 and o.svm_type == "epsilon_svr",
        "shrinking != 0 and shrinking != 1": o.shrinking not in (0, 1),
        "probability != 0 and probability != 1": o.probability not in (0, 1),
        "weight <= 0": min(o.weights.values(), default=1) <= 0,
    }
    for fault, holds in faults.items():
        if holds:
            raise Failure(f"ERROR: {fault}")
    if o.classifies:
        wrong = (rows.y % 1 != 0) | (np.abs(rows.y) >= 2**31)
        rows.refuse(wrong, "a class label must be a whole number; for regression, use -s 3")
    for label in o.weights.keys() - set(np.unique(rows.y).tolist()):
        warn(f"class label {label} specified in weight is not found")
    if o.kernel.pairwise:
        serial = rows.X[:, :1].toarray().ravel()
        width = rows.X.shape[1]
        rows.refuse(serial == 0, "the first column must be 0:sample_serial_number")
        rows.refuse(
            (serial % 1 != 0) | (serial < 1) | (serial >= width),
            "sample_serial_number out of range",
        )
        rows.refuse(
            np.diff(rows.X.indptr) <= serial.max(),
            "a precomputed kernel needs every entry, zeros too",
        )

"""softhull-svm-predict"""

from collections.abc import Sequence

import numpy as np

from softhull._arrays import Floats
from softhull.cli.libsvm import running, scoring
from softhull.cli.libsvm.running import Failure, Usage, number
from softhull.formats import libsvm_model
from softhull.formats.atomic import no_more_open_than, refuse_overwriting, replacing
from softhull.formats.libsvm_data import read_batches
from softhull.formats.libsvm_model import LibsvmModel

USAGE = """\
Usage: softhull-svm-predict [options] test_file model_file output_file
options:
-b 0|1 : whether to write probabilities too (default 0)
-q     : print nothing
"""


# How an earlier output begins: with its line of labels, or with numbers and no index:value pair.
_PREDICTIONS = rb"labels? |[-+.\deE\s]*$"


def main(arguments: Sequence[str] | None = None) -> int:
    return running.run(_predict, USAGE, arguments)


def _predict(arguments: Sequence[str]) -> None:
    flags, files = running.split_options(arguments, {"b": 1, "q": 0})
    if len(files) != 3:
        raise Usage
    given = {flag[1]: values for flag, values in flags}
    probability = bool(number("-b", given.get("b", ["0"])[0], int))
    refuse_overwriting(files[2], *files[:2])
    running.check_output(files[2], _PREDICTIONS, "predictions")
    model = libsvm_model.read(files[1])
    lines = []
    regresses = model.svm_type.endswith("svr")
    if probability and not model.has_probabilities:
        raise Failure("Model does not support probabiliy estimates")  # sic, for those who parse it
    if model.has_probabilities and not probability:
        lines.append("Model supports probability estimates, but disabled in prediction.")
    if probability and regresses:
        lines.append(f"{scoring.LAPLACE_NOTE}{model.probA[0]:g}")
    predicted, y = _write_predictions(model, files[0], files[2], probability and not regresses)
    if regresses:
        error, correlation = scoring.regression_scores(predicted, y)
        lines.append(f"Mean squared error = {error:g} (regression)")
        lines.append(f"Squared correlation coefficient = {correlation:g} (regression)")
    else:
        right = np.count_nonzero(predicted == y)
        lines.append(f"Accuracy = {100 * right / len(y):g}% ({right}/{len(y)}) (classification)")
    if "q" not in given:
        print(*lines, sep="\n")


def _write_predictions(model: LibsvmModel, source: str, output: str, probability: bool) -> Floats:
    """Return the predictions and the file's labels, as two rows."""
    results = []
    entries = 0
    with no_more_open_than(source), replacing(output) as file:
        if probability:
            labels = " ".join(["labels", *map(str, model.label)])
            file.write(f"{labels if model.classifies else 'label normal outlier'}\n".encode())
        for rows in read_batches(source):
            if model.kernel.pairwise:
                last = int(model.vectors.data.max(initial=0))
                short = np.diff(rows.X[:, 1 : last + 1].indptr) < last
                rows.refuse(
                    short, f"a precomputed kernel needs every entry up to {last}, zeros too"
                )
            entries += rows.X.nnz
            with running.threads_for(entries * model.vectors.shape[0]):
                predicted, chances = scoring.predict(model, rows.X, probability)
            table = predicted[:, None] if chances is None else np.column_stack([predicted, chances])
            style = "%.17g" + " %g" * (table.shape[1] - 1) + "\n"
            file.write((style * len(table) % tuple(table.ravel().tolist())).encode())
            results.append([predicted, rows.y])
        if not results:
            raise Failure(f"{source} has no rows.")
    return np.hstack(results)

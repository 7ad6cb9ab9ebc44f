"""softhull-svm-scale"""

import math
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import scipy.sparse as sp

from softhull._arrays import Floats, Indices, Sparse, spans
from softhull.cli.libsvm import running
from softhull.cli.libsvm.running import Failure, Usage, number, warn
from softhull.formats.atomic import no_more_open_than, refuse_overwriting, replacing
from softhull.formats.libsvm_data import LARGEST_INDEX, BadLabel, format_rows, open_text, read_rows

USAGE = """\
Usage: softhull-svm-scale [options] data_filename
options:
-l lower       : the least value of a scaled feature (default -1)
-u upper       : the greatest (default +1)
-y lower upper : scale the targets to this range too
-s file        : save the ranges
-r file        : use saved ranges
"""


class Ranges(NamedTuple):
    """A linear map for each feature that is not constant."""

    lower: float
    upper: float
    columns: Indices
    least: Floats
    most: Floats

    def scaled(self, values: Floats, which: Indices | slice | int) -> Floats:
        least = self.least[which]
        most = self.most[which]
        inside = self.lower + (self.upper - self.lower) * (values - least) / (most - least)
        result = np.where(values == least, self.lower, np.where(values == most, self.upper, inside))
        if not np.isfinite(result).all():
            raise Failure("ERROR: scaled values overflow")
        return result


def main(arguments: Sequence[str] | None = None) -> int:
    return running.run(_scale, USAGE, arguments)


def _scale(arguments: Sequence[str]) -> None:
    flags, files = running.split_options(arguments, {"l": 1, "u": 1, "y": 2, "s": 1, "r": 1})
    given = {"l": ["-1"], "u": ["1"]} | {flag[1]: values for flag, values in flags}
    bounds = [
        [number(f"-{k}", word, float) for k in keys for word in given.get(k, [])]
        for keys in ("lu", "y")
    ]
    if any(pair and pair[0] >= pair[1] for pair in bounds):
        raise Failure("inconsistent lower/upper specification")
    if "s" in given and "r" in given:
        raise Failure("cannot use -r and -s simultaneously")
    if len(files) != 1:
        raise Usage
    try:
        rows = read_rows(files[0])
    except BadLabel as error:
        raise Failure(str(error), 255) from None
    features = Ranges(bounds[0][0], bounds[0][1], *_extremes(rows.X))
    targets = None
    if bounds[1]:
        extremes = rows.leading.min(axis=0), rows.leading.max(axis=0)
        targets = Ranges(bounds[1][0], bounds[1][1], np.zeros(1, np.int64), *extremes)
    if "r" in given:
        varying = features.columns
        features, saved = _restore(given["r"][0])
        targets = saved or targets
        lost = np.setdiff1d(varying, features.columns)
        if len(lost):
            warn(
                f"feature index {lost[0]} ({len(lost)} in all) appeared in {files[0]} but not in "
                f"{given['r'][0]}, and is scaled to 0."
            )
    if "s" in given:
        refuse_overwriting(given["s"][0], files[0])
        running.check_output(given["s"][0], rb"[xy]\s*\n", "ranges")
        with no_more_open_than(files[0]):
            _save(given["s"][0], features, targets)
    y = rows.leading if targets is None else targets.scaled(rows.leading, 0)
    written = 0
    filled = features.columns[features.scaled(np.zeros(len(features.columns)), slice(None)) != 0]
    for batch in spans(len(y), 2**18 / (1 + len(filled) + rows.X.nnz / len(y))):
        X = _apply(features, rows.X[batch], filled)
        written += X.nnz
        sys.stdout.write(format_rows(y[batch], X, exact=False))
    if written > rows.X.nnz:
        warn(
            f"scaling raised the number of nonzeros from {rows.X.nnz} to {written}. For sparse "
            "features that are not negative, -l 0 avoids that."
        )


def _extremes(X: Sparse) -> tuple[Indices, Floats, Floats]:
    """Of the features that vary. An absent entry counts as 0."""
    index, which, counts = np.unique(X.indices, return_inverse=True, return_counts=True)
    least = np.where(counts < X.shape[0], 0, math.inf)
    most = 0 - least
    np.minimum.at(least, which, X.data)
    np.maximum.at(most, which, X.data)
    return index[least < most].astype(np.int64), least[least < most], most[least < most]


def _apply(ranges: Ranges, X: Sparse, filled: Indices) -> Sparse:
    """`filled` lists the features for which 0 does not map to 0."""
    count = X.shape[0]
    found = X.tocoo()
    known = np.isin(found.col, ranges.columns)
    rows = np.append(found.row[known], np.arange(count).repeat(len(filled)))
    columns = np.append(found.col[known], np.tile(filled, count))
    values = np.append(found.data[known], np.zeros(count * len(filled)))
    out = sp.csr_array((values, (rows, columns)), (count, LARGEST_INDEX + 1))
    out.data = ranges.scaled(out.data, ranges.columns.searchsorted(out.indices))
    out.eliminate_zeros()
    return cast(Sparse, out)


def _save(path: str, features: Ranges, targets: Ranges | None) -> None:
    lines: list[Any] = ["x", features[:2], *zip(*features[2:], strict=True)]
    if targets:
        lines = ["y", targets[:2], (*targets.least, *targets.most), *lines]
    words = (
        line if isinstance(line, str) else " ".join(f"{v:.17g}" for v in line) for line in lines
    )
    with replacing(path) as file:
        file.write("".join(f"{line}\n" for line in words).encode())


def _restore(path: str) -> tuple[Ranges, Ranges | None]:
    with open_text(path) as file:
        lines = [(k, line.split()) for k, line in enumerate(file, 1) if line.strip()][::-1]

    def numbers(count: int) -> list[float]:
        """The next line, of which the last two numbers are a range."""
        line, words = lines.pop() if lines else ("the end", [])
        try:
            values = [float(word) for word in words]
        except ValueError:
            values = []
        valid = (
            len(values) == count and all(map(math.isfinite, values)) and values[-2] <= values[-1]
        )
        if not valid or (count == 3 and (values[0] % 1 or not 0 <= values[0] <= LARGEST_INDEX)):
            wanted = "an index and two rising numbers" if count == 3 else "two rising numbers"
            raise Failure(f"ERROR: {path}, line {line}: expected {wanted}", 255)
        return values

    targets = None
    if lines and lines[-1][1] == ["y"] and lines.pop():
        lower, upper = numbers(2)
        extremes = np.array(numbers(2))
        targets = Ranges(lower, upper, np.zeros(1, np.int64), extremes[:1], extremes[1:])
    if not lines or lines.pop()[1] != ["x"]:
        raise Failure(f"ERROR: {path} is not a file of ranges: it lacks the line 'x'", 255)
    lower, upper = numbers(2)
    by_index = {row[0]: row for row in (numbers(3) for _ in range(len(lines))) if row[1] < row[2]}
    index, least, most = np.reshape(sorted(by_index.values()), (-1, 3)).T
    return Ranges(lower, upper, index.astype(np.int64), least, most), targets

"""Streaming a file through a model, and writing the rows that result."""

import codecs
import csv
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from rich.console import Console

from softhull._arrays import Matrix
from softhull.cli.guard import tell
from softhull.tables import files
from softhull.tables.cells import Reader
from softhull.tables.encoding import UNSEEN
from softhull.tables.model import TableModel
from softhull.tables.sheet import Sheet, text_of
from softhull.tables.values import is_number

Columns = dict[str, list[Any]]


def encoded(
    model: TableModel, path: Path, reader: Reader, extra: Sequence[str], quiet: bool
) -> Iterator[tuple[Sheet, Matrix]]:
    """Batches of the file with the model's and the `extra` columns, and their features."""
    names, done = list(model.feature_names_in_), 0
    unseen, first = Counter[str](), dict[str, str]()
    with Console(stderr=True, quiet=quiet).status("Reading") as progress:
        for sheet in files.batches(path, reader.spelling, list(dict.fromkeys([*names, *extra]))):
            matrix, counts = model._coded(reader.cells(sheet), reader)
            for k, feature in model._encoding.others.items():
                if not feature.pooled and (new := matrix[:, k] == UNSEEN).any():
                    unseen[feature.name] += int(new.sum())
                    first.setdefault(feature.name, sheet.place(feature.name, int(new.argmax())))
            yield sheet, model._encoded(matrix, counts)
            done += len(matrix)
            progress.update(f"{done:,} rows")
    for remark in sheet.remarks:
        tell(f"Note: {remark}")
    for name, count in unseen.items():
        tell(
            f"Note: {first[name]}, which training did not see. "
            f"Such cells ({count:,}) count as no category."
        )


def results(svm: Any, X: Matrix, scores: bool, probabilities: bool) -> Columns:
    columns, classes = {"prediction": svm.predict(X)}, getattr(svm, "classes_", ())
    if scores and len(classes) <= 2:
        columns["score"] = svm.decision_function(X)
    elif scores:
        columns |= zip((f"score_{c}" for c in classes), svm.decision_function(X).T, strict=True)
    if probabilities:
        columns |= zip((f"probability_{c}" for c in classes), svm.predict_proba(X).T, strict=True)
    return {name: values.tolist() for name, values in columns.items()}


def against_the_odds(made: Columns) -> int:
    """How many predictions are not the most probable class."""
    chances = {n.removeprefix("probability_"): p for n, p in made.items() if n.startswith("probab")}
    rows = zip(made["prediction"], zip(*chances.values(), strict=True), strict=False)
    position = {label: k for k, label in enumerate(chances)}
    return sum(row[position[str(label)]] < max(row) for label, row in rows)


def why_against_the_odds(svm: Any) -> str:
    if svm.class_weight:
        return "--class-weight moves the boundary, but not the probabilities"
    if getattr(svm, "offset", "margin") != "margin":
        return "--offset moves the boundary, but not the probabilities"
    return "a prediction goes by the side of the boundary, and the even odds lie a little off it"


def kept(sheet: Sheet, names: Sequence[str]) -> Columns:
    return {
        name: [text_of(cell).strip() for cell in sheet.columns[name].tolist()] for name in names
    }


def write_csv(batches: Iterable[Columns], file: BinaryIO, separator: str) -> int:
    """Return the number of rows."""
    writer = csv.writer(codecs.getwriter("utf-8")(file), delimiter=separator, lineterminator="\n")
    count = 0
    for columns in batches:
        if not count:
            writer.writerow(_as_text(list(columns)))
        writer.writerows(zip(*map(_as_text, columns.values()), strict=True))
        count += len(columns["prediction"])
    return count


def _as_text(cells: list[Any]) -> list[Any]:
    """An apostrophe keeps a spreadsheet from running a cell as a formula."""
    if not isinstance(cells[0], str):
        return cells
    risky = {cell for cell in set(cells) if cell.lstrip().startswith(("=", "+", "-", "@"))}
    risky = {cell for cell in risky if not is_number(cell)}
    return [f"'{cell}" if cell in risky else cell for cell in cells] if risky else cells


def write_json(batches: Iterable[Columns], file: BinaryIO) -> int:
    """An array with an object for each row."""
    count = 0
    for columns in batches:
        rows = (
            json.dumps(dict(zip(columns, row, strict=True)))
            for row in zip(*columns.values(), strict=True)
        )
        file.write(((",\n" if count else "[\n") + ",\n".join(rows)).encode())
        count += len(columns["prediction"])
    file.write(b"\n]\n")
    return count

"""Streaming a file through a model."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.console import Console
from sklearn.base import BaseEstimator

from softhull._arrays import Matrix
from softhull.cli.guard import tell
from softhull.cli.training import totals
from softhull.cli.writing import Columns
from softhull.tables import files
from softhull.tables.cells import Reader
from softhull.tables.expectations import Watch
from softhull.tables.model import TableModel
from softhull.tables.sheet import Sheet, text_of

_MOST_FAULTS = 5  # in one message


class Stream:
    """A file's rows as a model takes them. Unless `forced`, it refuses a wholly strange column."""

    def __init__(self, model: TableModel, reader: Reader, forced: bool) -> None:
        self.model = model
        self.reader = reader
        self.rows = 0
        self._watch = Watch(model._features)
        self._forced = forced or model.task_ == "novelty"  # Such rows are what a detector is for.

    def faults(self) -> list[str]:
        """In the rows so far. Later ones may yet clear them."""
        return [] if self._forced else self._watch.faults()

    def batches(
        self, path: Path, extra: Sequence[str], quiet: bool
    ) -> Iterator[tuple[Sheet, Matrix]]:
        """Each has the model's and the `extra` columns, and comes with its features."""
        wanted = list(dict.fromkeys([*self.model.feature_names_in_, *extra]))
        sheets = files.batches(path, self.reader.spelling, wanted)
        with Console(stderr=True, quiet=quiet).status("Reading") as progress:
            for sheet, cells, last in totals.without(sheets, self.reader):
                coded = self.model._coded(sheet, cells, self.reader)
                self._watch.add(coded, cells, self.reader)
                if last:
                    self._refuse_faults()
                yield sheet, self.model._encoded(coded)
                self.rows += len(sheet.lines)
                progress.update(f"{self.rows:,} rows")
        for remark in (*sheet.remarks, *self._watch.notes()):
            tell(f"Note: {remark}")

    def _refuse_faults(self) -> None:
        faults = self.faults()
        if faults:
            lines = ["These columns cannot be what training saw:", *faults[:_MOST_FAULTS]]
            if len(faults) > _MOST_FAULTS:
                lines.append(f"So it is with {len(faults) - _MOST_FAULTS:,} more.")
            raise ValueError(
                "\n  ".join(lines) + "\nCheck their units and spelling, or pass --force to go on."
            )


def results(svm: BaseEstimator, X: Matrix, scores: bool, probabilities: bool) -> Columns:
    columns = {"prediction": svm.predict(X)}
    classes = getattr(svm, "classes_", ())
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
    if not chances:
        return 0
    rows = zip(made["prediction"], zip(*chances.values(), strict=True), strict=False)
    position = {label: k for k, label in enumerate(chances)}
    return sum(row[position[str(label)]] < max(row) for label, row in rows)


def why_against_the_odds(svm: BaseEstimator) -> str:
    if svm.class_weight:
        return "--class-weight moves the boundary, but not the probabilities"
    if getattr(svm, "offset", "margin") != "margin":
        return "--offset moves the boundary, but not the probabilities"
    return "a prediction goes by the side of the boundary, and the even odds lie a little off it"


def kept(sheet: Sheet, names: Sequence[str]) -> Columns:
    return {
        name: [text_of(cell).strip() for cell in sheet.columns[name].tolist()] for name in names
    }

"""A fitted AutoSVC's way from the user's X to the rows of its SVM."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np

from softhull._arrays import Indices, Matrix, spans
from softhull.automatic import reading
from softhull.encoding.columns import Encoder, Encoding, Numbers
from softhull.encoding.features import Features
from softhull.encoding.steps import Step, applied, owners_after, width_after
from softhull.formats.schema import State, require
from softhull.tables.coding import Coded
from softhull.tables.description import Description, Learned
from softhull.tables.sheet import list_of

_VALUES = 2**22  # that the encoding makes at a time


@dataclass(frozen=True)
class Preparation:
    encoding: Encoding
    learned: Learned
    names: list[str] | None  # of all the user's columns; None for a matrix of numbers
    marks: str  # the decimal marks that the table's text had

    @classmethod
    def of(cls, encoder: Encoder, table: reading.Table) -> Self:
        named = table.names is not None
        encoding = Encoding.of(Features(encoder.features_)) if named else encoder.encoding_
        return cls(encoding, Learned(encoder.maps_), table.names, table.marks)

    @property
    def steps(self) -> list[Step]:
        return [self.encoding, *self.learned.steps]

    @property
    def columns(self) -> int:
        """The user's."""
        return len(self.encoding.numeric if self.names is None else self.names)

    @property
    def owners(self) -> Indices:
        """For each of the SVM's features, the user's column that it comes from."""
        features = self.encoding.features
        owners = cast(Indices, owners_after(self.steps, len(features) or self.columns))
        if self.names is None:
            return owners
        place: dict[str | None, int] = {name: k for k, name in enumerate(self.names)}
        sources = (f.name if f.name in place else list_of(f.name) for f in features)
        return np.array([place[name] for name in sources])[owners]

    def batches(self, X: Any, estimator: str) -> Iterator[Matrix]:
        """The SVM's rows, a few at a time. `estimator` is the name that an error gives."""
        if self.names is None:
            rows = Coded(reading.numbers(X), {})
        else:
            features = cast(Features, self.encoding.features)
            rows = reading.new_table(X, features, self.names, self.marks)
        count, width = rows.matrix.shape
        if self.names is None and width != self.columns:
            raise ValueError(
                f"X has {width} features, but {estimator} is expecting {self.columns} features "
                "as input."
            )
        if not count:
            raise ValueError("X has no rows.")
        maps = self.learned.maps
        each = max(self.encoding.least_stored, len(maps.columns) if maps else 1)
        for part in spans(count, _VALUES / min(each, 5000)):
            yield applied(self.learned.steps, self.encoding(rows.matrix[part], rows.counts))

    def stored(self) -> State:
        if self.names is None:
            return {"numbers": self.encoding.numbers._asdict()} | self.learned.stored()
        table = Description.of_columns(self.encoding.features, None, self.marks)
        return {"table": table.stored(), "names": list(self.names)} | self.learned.stored()

    @classmethod
    def restored(cls, stored: Any, taken: int) -> Self:
        """It is checked in full, and must give an SVM so many features."""
        require(isinstance(stored, dict), "the preparation")
        learned = Learned.restored(stored)
        if "numbers" in stored:
            numbers = _checked_numbers(stored["numbers"])
            found = cls(Encoding(np.arange(len(numbers.fill)), numbers, {}), learned, None, "")
        else:
            table = Description.restored(stored.get("table"))
            names = stored.get("names")
            require(isinstance(names, list) and all(isinstance(n, str) for n in names), "the names")
            known = set(names)
            require(all({f.name, list_of(f.name)} & known for f in table.features), "the names")
            found = cls(Encoding.of(Features(table.features)), learned, names, table.marks)
        learned.check_widths(found.encoding.width, taken)
        require(width_after(found.steps[-1], 0) == taken, "the width of the preparation")
        return found


def _checked_numbers(stored: Any) -> Numbers:
    require(isinstance(stored, dict) and tuple(stored) == Numbers._fields, "the numbers")
    numbers = Numbers(**stored)
    shape = (np.size(numbers.fill),)
    for array, dtype in zip(numbers, [np.float64] * 3 + [np.bool_] * 3, strict=True):
        is_array = isinstance(array, np.ndarray) and array.shape == shape and array.dtype == dtype
        require(is_array and np.isfinite(array).all(), "the numbers")
    require(
        (numbers.scale > 0).all() and numbers.trend.all() and not numbers.calendar.any(),
        "the numbers",
    )
    return numbers

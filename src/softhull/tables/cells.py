"""What cells mean: gaps, numbers, dates and categories.

Where a spelling has two readings, such as 1,234 or 01/02/2024, other cells must settle it.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import cached_property
from itertools import islice

import numpy as np

from softhull._arrays import Floats, Indices, Mask
from softhull.tables.sheet import Sheet, Spelling, key, text_of, tidy
from softhull.tables.values import EITHER_ORDER, GAPS, PERCENT, category_key, days, hours, number

_PLAIN = {mark: re.compile(rf"[-+0-9eE \{mark}]*") for mark in ".,"}
_SURELY_DECIMAL = re.compile(r"\.(?!\d{3}( |$))|(^| )[-+]?(0|\d{4,})?\.")  # as 1.234 is not


class Cells:
    """One column, by its distinct words."""

    def __init__(self, sheet: Sheet, name: str, gaps: frozenset[str]) -> None:
        self.sheet, self.name, self._gaps = sheet, name, gaps
        self._column = sheet.columns[name]
        self.typed = self._column.dtype != object

    @cached_property
    def _factors(self) -> tuple[list[str], Indices]:
        cells = self._column.tolist()
        cells = list(map(text_of, cells)) if self.typed else cells
        distinct, digits = dict.fromkeys(cells, -1), self._gaps <= GAPS  # which no gap ends in
        words = [w for w in distinct if (digits and w[-1:].isdigit()) or key(w) not in self._gaps]
        distinct.update(zip(words, range(len(words)), strict=True))
        return words, np.fromiter(map(distinct.__getitem__, cells), np.int64, len(cells))

    @cached_property
    def _joined(self) -> str:
        return " ".join(self._column.tolist())

    @cached_property
    def plain(self) -> Floats | None:
        """The values, if all cells are numbers as programs write them, or empty. This is quick."""
        if self._gaps is not GAPS:
            return None
        if self.typed:
            return np.where(np.isinf(self._column), np.nan, self._column)
        if _PLAIN["."].fullmatch(self._joined.replace("NA", "")):
            with suppress(ValueError):
                cells = self._column.tolist()
                if "" in cells or "NA" in self._joined:
                    cells = ["nan" if cell in ("", "NA") else cell for cell in cells]
                values = np.fromiter(map(float, cells), np.float64, len(cells))
                return None if np.isinf(values).any() else values
        return None

    @property
    def words(self) -> list[str]:
        """Without those that mean a gap."""
        return self._factors[0]

    @property
    def gaps(self) -> Mask:
        if self.plain is None:
            return self._factors[1] < 0
        return np.asarray(np.isnan(self._column if self.typed else self.plain))

    def by_row(self, by_word: Iterable[float], gap: float = math.nan) -> Floats:
        return np.append(np.fromiter(by_word, np.float64), gap)[self._factors[1]]

    def numbers(self, mark: str) -> Floats:
        if self.plain is not None and mark == ".":
            return self.plain
        if self.typed:
            return np.where(self.gaps | np.isinf(self._column), np.nan, self._column)
        values: Iterable[float] = (number(word, mark) for word in self.words)
        if _PLAIN[mark].fullmatch(" ".join(self.words)):
            plain = self.words if mark == "." else [w.replace(",", ".") for w in self.words]
            with suppress(ValueError):
                values = list(map(float, plain))
        out = self.by_row(values)
        return np.where(np.isinf(out), np.nan, out)

    def categories(self) -> tuple[list[str], Indices]:
        """Each category as it is most often spelled, in order; and each row's, or -1 for a gap."""
        words, codes = self._factors
        counts, keys = np.bincount(codes + 1, minlength=1)[1:], list(map(category_key, words))
        spelled = {keys[k]: tidy(words[k]) for k in np.argsort(-counts, kind="stable")[::-1]}
        position = {name: k for k, name in enumerate(sorted(spelled))}
        rows = self.by_row((position[name] for name in keys), -1).astype(np.int64)
        return [spelled[name] for name in position], rows

    @cached_property
    def mark(self) -> str | None:
        """The decimal mark, if some cell has only one reading."""
        if self.typed:
            return None
        if self.plain is not None:
            return "." if _SURELY_DECIMAL.search(self._joined) else None
        return _vote(self._with_marks(), number, ".,")

    def _with_marks(self) -> Iterable[str]:
        return (word for word in self.words if "." in word or "," in word)

    def two_numbers(self) -> str | None:
        """A word that is a different number under each mark."""
        some = () if self.typed else islice(self._with_marks(), 50)
        return next((w for w in some if abs(number(w, ".") - number(w, ",")) > 0), None)

    @cached_property
    def _in_either_order(self) -> list[str]:
        dated = self.plain is None and any(EITHER_ORDER.fullmatch(tidy(w)) for w in self.words[:50])
        return [word for word in self.words if EITHER_ORDER.fullmatch(tidy(word))] if dated else []

    @cached_property
    def order(self) -> str | None:
        """That of day and month, if some cell shows it. Dates with dots have the day first."""
        words = self._in_either_order
        dotted = "day-first" if words and "." in words[0].strip()[:3] else None
        return _vote(words, days, ("day-first", "month-first")) or dotted

    def two_dates(self) -> str | None:
        words = self._in_either_order
        return next((w for w in words if days(w, "day-first") != days(w, "month-first")), None)

    def place(self, word: str) -> str:
        return self.sheet.place(self.name, int(np.argmax(self._column == word)))


def _vote(
    words: Iterable[str], parse: Callable[[str, str], float], ways: Iterable[str]
) -> str | None:
    valid = ([way for way in ways if not math.isnan(parse(w, way))] for w in islice(words, 2000))
    votes = Counter(islice((only[0] for only in valid if len(only) == 1), 25))
    return votes.most_common(1)[0][0] if votes else None


class Reader:
    """Reads the cells of one file, and remembers what they have shown about its spelling."""

    def __init__(self, spelling: Spelling) -> None:
        self.spelling = spelling
        self.gaps = GAPS | set(map(key, spelling.missing)) if spelling.missing else GAPS
        self._marks: set[str | None] = set()
        self._orders: set[str | None] = set()

    def cells(self, sheet: Sheet) -> dict[str, Cells]:
        found = {name: Cells(sheet, name, self.gaps) for name in sheet.columns}
        self._marks |= {cells.mark for cells in found.values()} - {None}
        self._orders |= {cells.order for cells in found.values()} - {None}
        return found

    def with_labels(self, cells: Cells, labels: Collection[str]) -> Cells:
        """The same column, in which these keys are no gaps unless the user said so."""
        kept = self.gaps.intersection(labels) - set(map(key, self.spelling.missing))
        return Cells(cells.sheet, cells.name, self.gaps - kept) if kept else cells

    def mark(self, cells: Cells) -> str:
        if mark := self.spelling.decimal or cells.mark or _only(self._marks):
            return mark
        word = cells.two_numbers() if cells.plain is None or cells.sheet.semicolons else None
        if word and ("," in word or cells.sheet.semicolons):
            raise ValueError(
                f"{cells.place(word)}, which may be {text_of(number(word, '.'))} or "
                f"{text_of(number(word, ','))}. Name the decimal mark: --decimal . or --decimal ,"
            )
        return "."

    def order(self, cells: Cells, usual: str = "") -> str:
        """Empty if it does not matter."""
        if not cells.two_dates():
            return cells.order or ""
        if order := self.spelling.dates or cells.order or _only(self._orders) or usual:
            return order
        raise ValueError(
            f"{cells.place(cells.two_dates() or '')}, and no date shows whether the day or the "
            "month comes first. Say which: --dates day-first or --dates month-first"
        )

    def numbers(self, cells: Cells, advice: str = "", percent: float = PERCENT) -> Floats:
        """`percent` is what the cell 1% is worth."""
        values = cells.numbers(mark := self.mark(cells))
        if values is cells.plain and not cells.typed:
            return values
        _complete(cells, values, "a finite number", advice)
        if cells.typed or not any("%" in word for word in cells.words):
            return values
        values = cells.by_row(number(word, mark, percent) for word in cells.words)
        if percent == 1:  # A cell then means the same with its sign and without.
            return values
        for word in (w for w in cells.words if "%" not in w and abs(number(w, mark)) > 1):
            raise ValueError(
                f"{cells.place(word)} among percentages, where it would mean "
                f"{number(word, mark):.0%}. Give it its percent sign, or take the others' off."
            )
        return values

    def dates(self, cells: Cells, usual: str, first_year: int, advice: str = "") -> Floats:
        order = self.order(cells, usual)
        values = cells.by_row(days(word, order, first_year) for word in cells.words)
        return _complete(cells, values, "a date", advice)

    def times(self, cells: Cells, advice: str = "") -> Floats:
        return _complete(cells, cells.by_row(map(hours, cells.words)), "a time of day", advice)


def _only(ways: set[str | None]) -> str | None:
    return next(iter(ways)) if len(ways) == 1 else None


def _complete(cells: Cells, values: Floats, kind: str, advice: str) -> Floats:
    if (wrong := np.isnan(values) & ~cells.gaps).any():
        more = f" ({wrong.sum():,} such cells)" * bool(wrong.sum() > 1)
        raise ValueError(
            f"{cells.sheet.place(cells.name, int(wrong.argmax()))}, which is not {kind}{more}. "
            f"Correct it, or pass --missing with that text if it means a gap.{advice}"
        )
    return values

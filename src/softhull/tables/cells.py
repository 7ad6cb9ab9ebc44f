"""What cells mean: gaps, numbers, dates and categories.

Where a spelling has two readings, such as 1,234 or 01/02/2024, other cells must settle it.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import cached_property
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from softhull._arrays import Floats, Indices, Mask
from softhull.encoding.features import PERCENT
from softhull.encoding.spelling import category_key, key, tidy
from softhull.tables.sheet import Column, Sheet, Spelling, Texts, text_of
from softhull.tables.values import (
    EITHER_ORDER,
    GAPS,
    days,
    duration,
    hours,
    number,
    unit_of,
    without_unit,
)

_SURELY_DECIMAL = r"\.(\d{0,2}|\d{4,}|\d*[eE].*)$|^[-+]?(0|\d{4,})?\."  # as 1.234 is not
_SEPARATOR_AGAINST = {".": ";", ",": ","}  # Files with that separator seldom have this mark.


class Gaps:
    """What means a gap: these words, and any spelling of the numbers among them."""

    def __init__(self, words: frozenset[str]) -> None:
        self.words = words
        values = map(_code, words - GAPS)
        self.codes = tuple(sorted({value for value in values if not math.isnan(value)}))
        self._only_words = not any(word[-1:].isdigit() for word in words)

    @cached_property
    def array(self) -> pa.Array:
        return pa.array([word.encode(errors="replace") for word in self.words], pa.string())

    def __contains__(self, word: str) -> bool:
        if self._only_words and word[-1:].isdigit():
            return False
        if key(word) in self.words:
            return True
        return bool(self.codes) and _code(word) in self.codes


def _code(word: str) -> float:
    """Its number, whichever the decimal mark is. NaN if that would matter, as for 9,999."""
    either = number(word, "."), number(word, ",")
    readings = {value for value in either if not math.isnan(value)}
    return readings.pop() if len(readings) == 1 else math.nan


class Cells:
    """One column, by its distinct words."""

    def __init__(self, sheet: Sheet, name: str, gaps: Gaps) -> None:
        self.sheet = sheet
        self.name = name
        self._gaps = gaps
        is_text = isinstance(sheet.single, Texts) or (
            name in sheet.single and sheet.single[name].dtype == object
        )
        self.typed = not is_text

    @property
    def _column(self) -> Column:
        return self.sheet.columns[self.name]

    @cached_property
    def _factors(self) -> tuple[list[str], Indices]:
        cells = self._column.tolist()
        cells = list(map(text_of, cells)) if self.typed else cells
        distinct = dict.fromkeys(cells, -1)
        words = [word for word in distinct if word not in self._gaps]
        distinct.update(zip(words, range(len(words)), strict=True))
        return words, np.fromiter(map(distinct.__getitem__, cells), np.int64, len(cells))

    @cached_property
    def plain(self) -> Floats | None:
        """The values, if all cells are gaps or numbers as programs write them."""
        if not self.typed:
            return self._parsed(".")
        return self._without_codes(np.where(np.isinf(self._column), np.nan, self._column))

    @cached_property
    def _plain_with_commas(self) -> Floats | None:
        return self._parsed(",")

    def plainly(self, mark: str) -> Floats | None:
        """The values, if all cells are plain but for this decimal mark."""
        return self.plain if self.typed or mark == "." else self._plain_with_commas

    def _parsed(self, mark: str) -> Floats | None:
        """By Arrow, which is many times as quick as `number`, but knows no other spelling."""
        try:
            first = self._cell(0)
            if first not in self._gaps:
                float(first.replace(mark, "."))  # Arrow would go on to fail at each other cell.
            cells = self._trimmed(slice(None))
            if mark != ".":
                if pc.any(pc.match_substring(cells, ".")).as_py():
                    return None
                cells = pc.replace_substring(cells, mark, ".")
            values = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
        except (ValueError, IndexError):
            return None
        if np.count_nonzero(~np.isfinite(values)) > cells.null_count:
            return None
        return self._without_codes(values)

    def _cell(self, row: int) -> str:
        single = self.sheet.single
        cell = (
            single.arrays[self.name][row].as_py()
            if isinstance(single, Texts)
            else single[self.name][row]
        )
        return str(cell)

    def _trimmed(self, rows: slice) -> pa.Array:
        """Without spaces at their ends, and null for a gap."""
        single = self.sheet.single
        if isinstance(single, Texts):
            cells = single.arrays[self.name][rows]
        else:
            cells = pa.array(self._column[rows], pa.string())
        cells = pc.utf8_trim_whitespace(cells)
        return pc.if_else(pc.is_in(pc.ascii_lower(cells), self._gaps.array), None, cells)

    def _without_codes(self, values: Floats) -> Floats:
        if not self._gaps.codes:
            return values
        return np.where(np.isin(values, self._gaps.codes), np.nan, values)

    @property
    def words(self) -> list[str]:
        """Without those that mean a gap."""
        return self._factors[0]

    @property
    def positions(self) -> Indices:
        """Of each row's word, or -1 for a gap."""
        return self._factors[1]

    @property
    def gaps(self) -> Mask:
        if self.plain is None:
            return self.positions < 0
        gaps = np.isnan(self.plain)
        return np.asarray(gaps & ~np.isinf(self._column) if self.typed else gaps)

    def without(self, unit: str) -> "Cells":
        """The same column, with this unit taken off its numbers."""
        if self.typed or not unit:
            return self
        bare = np.array([*(without_unit(word, unit) for word in self.words), ""], object)
        sheet = replace(self.sheet, single={self.name: bare[self.positions]}, block=None)
        return Cells(sheet, self.name, self._gaps)

    def by_row(self, by_word: Iterable[float], gap: float = math.nan) -> Floats:
        return np.append(np.fromiter(by_word, np.float64), gap)[self._factors[1]]

    def numbers(self, mark: str) -> Floats:
        """NaN for a gap, and for a word that is no number. Durations count in hours."""
        values = self.plainly(mark)
        if values is not None:
            return values
        if self.are_durations:
            return self.by_row(map(duration, self.words))
        values = self.by_row(number(word, mark) for word in self.words)
        return np.where(np.isinf(values), np.nan, values)

    @cached_property
    def are_durations(self) -> bool:
        """Whether most are, so that a stray word among them is the one that gets reported."""
        sample = self.words[:20]
        return 2 * sum(not math.isnan(duration(word)) for word in sample) > len(sample)

    def categories(self) -> tuple[list[str], Indices]:
        """Each category as it is most often spelled, in order; and each row's, or -1 for a gap."""
        words, codes = self._factors
        counts = np.bincount(codes + 1, minlength=1)[1:]
        keys = list(map(category_key, words))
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
            return "." if self._shows_a_point(self.plain) else None
        return _vote(self._with_marks(), number, ".,")

    def _shows_a_point(self, values: Floats) -> bool:
        """The first cells usually settle it. Whole numbers are all written alike, as 5 or 5.0."""
        tries = [slice(100), slice(None)] if (np.floor(values) < values).any() else [slice(100)]
        found = (pc.match_substring_regex(self._trimmed(rows), _SURELY_DECIMAL) for rows in tries)
        return any(pc.any(each).as_py() for each in found)

    def _with_marks(self) -> Iterable[str]:
        return (word for word in self._column.tolist() if "." in word or "," in word)

    def two_numbers(self) -> str | None:
        """A word that is a different number under each mark."""
        some = () if self.typed else islice(self._with_marks(), 50)
        return next((w for w in some if abs(number(w, ".") - number(w, ",")) > 0), None)

    @cached_property
    def _in_either_order(self) -> list[str]:
        if self.typed or self.plain is not None:
            return []
        first = islice((word for word in self._column if word not in self._gaps), 50)
        if not any(EITHER_ORDER.fullmatch(tidy(word)) for word in first):
            return []
        return [word for word in self.words if EITHER_ORDER.fullmatch(tidy(word))]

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
        self.gaps = Gaps(GAPS | set(map(key, spelling.missing)))
        self._marks: set[str | None] = set()
        self._orders: set[str | None] = set()

    def cells(self, sheet: Sheet) -> dict[str, Cells]:
        found = {name: Cells(sheet, name, self.gaps) for name in sheet.columns}
        written = [cells for cells in found.values() if not cells.typed]
        self._marks |= {cells.mark for cells in written} - {None}
        self._orders |= {cells.order for cells in written} - {None}
        return found

    @property
    def marks(self) -> str:
        """The decimal marks of the file, as far as it has shown them or the user has said."""
        return self.spelling.decimal or "".join(sorted(filter(None, self._marks)))

    def with_labels(self, cells: Cells, labels: Collection[str]) -> Cells:
        """The same column, in which these keys are no gaps unless the user said so."""
        kept = self.gaps.words.intersection(labels) - set(map(key, self.spelling.missing))
        return Cells(cells.sheet, cells.name, Gaps(self.gaps.words - kept)) if kept else cells

    def mark(self, cells: Cells) -> str:
        """The user's word counts first, then the column's own cells, the file's, and training's."""
        if cells.typed:
            return "."
        self._marks |= {cells.mark} - {None}
        mark = self.spelling.decimal or cells.mark or _only(self._marks)
        if mark:
            return mark
        usual = self.spelling.marks
        separator = cells.sheet.separator
        if len(usual) == 1 and separator != _SEPARATOR_AGAINST[usual]:
            return usual
        points_in_doubt = separator == _SEPARATOR_AGAINST["."] or "," in usual
        word = cells.two_numbers() if cells.plain is None or points_in_doubt else None
        if word and ("," in word or points_in_doubt):
            raise ValueError(
                f"{cells.place(word)}, which may be {text_of(number(word, '.'))} or "
                f"{text_of(number(word, ','))}. Name the decimal mark: --decimal . or --decimal ,"
            )
        return "."

    def order(self, cells: Cells, usual: str = "") -> str:
        """Empty if it does not matter."""
        if not cells.two_dates():
            return cells.order or ""
        order = self.spelling.dates or cells.order or _only(self._orders) or usual
        if order:
            return order
        raise ValueError(
            f"{cells.place(cells.two_dates() or '')}, and no date shows whether the day or the "
            "month comes first. Say which: --dates day-first or --dates month-first"
        )

    def numbers(self, cells: Cells, advice: str = "", percent: float = PERCENT) -> Floats:
        """`percent` is what the cell 1% is worth."""
        mark = self.mark(cells)
        values = None if cells.typed else cells.plainly(mark)
        if values is not None:
            return values
        values = cells.numbers(mark)
        _complete(cells, values, "a finite number", advice)
        if cells.typed or not any("%" in word for word in cells.words):
            return values
        values = cells.by_row(number(word, mark, percent) for word in cells.words)
        if percent == 1:  # A cell then means the same with its sign and without.
            return values
        unsigned = [w for w in cells.words if "%" not in w and abs(number(w, mark)) > 1]
        if unsigned:
            word = unsigned[0]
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
    wrong = np.isnan(values) & ~cells.gaps
    if wrong.any():
        more = f" ({wrong.sum():,} such cells)" if wrong.sum() > 1 else ""
        row = int(wrong.argmax())
        cure = "Correct it, or pass --missing with that text if it means a gap."
        word = text_of(cells.sheet.columns[cells.name][row]).strip()
        unit = unit_of(word)
        if unit and (" " in word or wrong.mean() > 0.5):  # as 136A is not
            cure = (
                f"Convert the unit {unit!r}: a column may have one throughout, and a target none."
            )
        raise ValueError(
            f"{cells.sheet.place(cells.name, row)}, which is not {kind}{more}. {cure}{advice}"
        )
    return values

"""What cells mean: gaps, numbers, dates and categories.

Where a spelling has two readings, such as 1,234 or 01/02/2024, other cells must settle it.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from itertools import islice

import dateutil.parser
import numpy as np

from softhull._arrays import Floats, Indices, Mask
from softhull.tables.sheet import Sheet, Spelling, key, text_of, tidy

GAPS = frozenset({
    "", "-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "?", "na", "n/a", "n.a.", "<na>", "nan",
    "nat", "null", "nil", "none", "missing", "\\n",
    "#n/a", "#na", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!",
})  # fmt: skip

_NUMBER = {
    mark: re.compile(
        rf"[-+]?[$€£¥]? ?[-+]?(?=\{mark}?\d)(\d*|[1-9]\d{{0,2}}([{groups}])\d{{3}}(\2\d{{3}})*)"
        rf"(\{mark}\d*)?(e[-+]?\d+)? ?[$€£¥%]?"
    )
    for mark, groups in ((".", ", '\u2019"), (",", ". '\u2019"))
}
_NOT_DIGITS = {mark: re.compile(rf"[^-+\de\{mark}]") for mark in _NUMBER}
_PLAIN = {mark: re.compile(rf"[-+0-9eE \{mark}]*") for mark in _NUMBER}

_TIME = r"([ tT,]+\d\d?:\d\d.*)?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d\d?(st|nd|rd|th)?\.?"
_EITHER_ORDER = re.compile(rf"(\d\d?)([-/.])(\d\d?)\2(\d{{4}}|\d\d){_TIME}")
_ONE_ORDER = re.compile(
    rf"([12]\d{{3}}([-/.])\d\d?\2\d\d?|(19|20)\d\d-\d\d|{_MONTH} \d{{4}}|"
    rf"([a-z]+, )?({_DAY}[- ]{_MONTH}|{_MONTH} {_DAY}),?[- ](\d{{4}}|\d\d)){_TIME}",
    re.IGNORECASE,
)


def number(word: str, mark: str) -> float:
    """NaN if the word is no number with this decimal mark."""
    word = key(word).replace("\N{MINUS SIGN}", "-")
    try:
        if _NUMBER[mark].fullmatch(word):
            return float(_NOT_DIGITS[mark].sub("", word).replace(",", "."))
    except ValueError:
        pass
    return math.nan


def days(word: str, order: str) -> float:
    """Since 1970 began, in UTC if the word has a zone. NaN if it is no date in this order."""
    word = tidy(word)
    try:
        if parts := _EITHER_ORDER.fullmatch(word):
            day = int(parts[1 if order == "day-first" else 3])
            time = dateutil.parser.parse(word, dayfirst=order == "day-first", ignoretz=True)
            if time.day != day:
                return math.nan
        elif not _ONE_ORDER.fullmatch(word):
            return math.nan
        elif re.match(r"\d{4}-\d\d-\d\d($|[T ]\d\d:[-+:.\dZ]+$)", word):
            time = datetime.fromisoformat(word)
        else:
            time = dateutil.parser.parse(word, default=datetime(2000, 1, 1), ignoretz=True)
    except (ValueError, OverflowError):
        return math.nan
    return float(time.replace(tzinfo=time.tzinfo or UTC).timestamp() / 86400)


def category_key(word: str) -> str:
    """3 and 3.0 are one category, as are 'Yes.' and 'yes'."""
    word = key(word)
    if word.endswith(".") and word[-2:-1].isalpha():
        return word[:-1]
    return re.sub(r"^\+?(-?)0*(\d+)([.,]0{1,2})?$", r"\1\2", word) if word[-1:].isdigit() else word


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

    @property
    def words(self) -> list[str]:
        """Without those that mean a gap."""
        return self._factors[0]

    @property
    def gaps(self) -> Mask:
        plain = self.typed and self._gaps <= GAPS
        return np.asarray(np.isnan(self._column) if plain else self._factors[1] < 0)

    def by_row(self, by_word: Iterable[float], gap: float = math.nan) -> Floats:
        return np.append(np.fromiter(by_word, np.float64), gap)[self._factors[1]]

    def numbers(self, mark: str) -> Floats:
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
        return None if self.typed else _vote(self._with_marks(), number, ".,")

    def _with_marks(self) -> Iterable[str]:
        return (word for word in self.words if "." in word or "," in word)

    def two_numbers(self) -> str | None:
        """A word that is a different number under each mark."""
        some = () if self.typed else islice(self._with_marks(), 50)
        return next((w for w in some if abs(number(w, ".") - number(w, ",")) > 0), None)

    @cached_property
    def _in_either_order(self) -> list[str]:
        dated = not self.typed and any(_EITHER_ORDER.fullmatch(tidy(w)) for w in self.words[:50])
        return [word for word in self.words if _EITHER_ORDER.fullmatch(tidy(word))] if dated else []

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
        self.spelling, self.gaps = spelling, GAPS | set(map(key, spelling.missing))
        self._marks: set[str | None] = set()
        self._orders: set[str | None] = set()

    def cells(self, sheet: Sheet) -> dict[str, Cells]:
        found = {name: Cells(sheet, name, self.gaps) for name in sheet.columns}
        self._marks |= {cells.mark for cells in found.values()} - {None}
        self._orders |= {cells.order for cells in found.values()} - {None}
        return found

    def mark(self, cells: Cells) -> str:
        if mark := self.spelling.decimal or cells.mark or _only(self._marks):
            return mark
        word = cells.two_numbers()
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

    def numbers(self, cells: Cells, advice: str = "") -> Floats:
        return _complete(cells, cells.numbers(self.mark(cells)), "a finite number", advice)

    def dates(self, cells: Cells, usual: str = "", advice: str = "") -> Floats:
        order = self.order(cells, usual)
        return _complete(cells, cells.by_row(days(w, order) for w in cells.words), "a date", advice)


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

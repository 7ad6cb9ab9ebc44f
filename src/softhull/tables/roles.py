"""Deciding what each column is good for."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from softhull._arrays import Floats
from softhull.tables import words
from softhull.tables.cells import Cells, Reader
from softhull.tables.encoding import Feature
from softhull.tables.sheet import Sheet, key, listed
from softhull.tables.values import days, first_year_of, hours, is_number, year_of

MOST_CATEGORIES = 1000  # with an indicator of their own
LIKE_AN_ID = re.compile(
    r"(?i:(^|[^a-z])(id|uuid|index|idx|key|no|nr|row|serial|rowid)\.?$|^id[^a-z]|^unnamed|^#$)"
    r"|^column 1$|^__index|[a-z](Id|ID|No)$"
)

_FEW = 20  # distinct values, which are no identifiers and need no pool, however few the rows
_RARE = 5  # rows; among many categories, one with fewer is pooled
_WORDY = 5  # words in the mean cell of free text. People's names have up to four.
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]* ?([^\d\s.,:/-]{1,8}\d?)")
_ALSO_CATEGORIES = "none", "nil"
_NOTES = {
    "number": "number, scaled",
    "date": "date, as a scaled number of days",
    "time": "time of day, as a scaled number of hours",
}


class Decision(NamedTuple):
    name: str
    feature: Feature | None  # None sets the column aside
    note: str


def decide_all(
    columns: Sequence[Cells], reader: Reader, forced: Mapping[str, str], uses: Mapping[Any, str]
) -> list[Decision]:
    """A column with another use is set aside, unless its kind is forced."""
    decisions = [
        Decision(cells.name, None, f"set aside: {uses[cells.name]}")
        if cells.name in uses and cells.name not in forced
        else decide(cells, reader, forced.get(cells.name))
        for cells in columns
    ]
    if not any(decision.feature for decision in decisions):  # Short phrases are all that there is.
        decisions = [
            _text(cells) if "distinct" in d.note and words.length(cells.words) >= 2 else d
            for cells, d in zip(columns, decisions, strict=True)
        ]
    if not any(decision.feature for decision in decisions):
        causes = "".join(f"\n  {name}: {note}" for name, _, note in decisions[:20])
        raise ValueError(
            f"No column is left to learn from. --number, --category or --text keeps one.{causes}"
        )
    return decisions


def decide(cells: Cells, reader: Reader, forced: str | None) -> Decision:
    """`forced` is "number", "date", "category", "text" or "ignore"."""
    name = cells.name
    if forced == "ignore":
        return Decision(name, None, "set aside: as asked")
    gaps = int(np.count_nonzero(missing := cells.gaps))
    if gaps == len(missing):
        return Decision(name, None, "set aside: empty")
    kind, remark = (forced, "") if forced else kind_of(cells)
    if kind == "text":
        return _text(cells)
    if kind == "category":
        return _category(reader.with_labels(cells, _ALSO_CATEGORIES), bool(forced), remark)
    advice = "" if forced else f" Or pass --category or --ignore with {name!r}."
    feature, values = _numeric(cells, reader, kind, advice)
    known = values[~missing] if gaps else values
    low, high, note = known.min(), known.max(), _NOTES[kind]
    if low == high and not gaps:
        return Decision(name, None, "set aside: the same in every row")
    if not (forced or cells.sheet.numbered) and kind == "number" and _identifies(name, known):
        return Decision(name, None, "set aside: an identifier")
    if kind == "date":
        note += f", from {year_of(low)} to {year_of(high)}"
    elif kind == "number" and low >= 0 and high <= 1 and not (known % 1).any():
        note = "number, 0 or 1"
    if gaps:
        note += f"; {_count(gaps, 'gap')} filled with the median, and marked"
    return Decision(name, feature, note)


def _numeric(cells: Cells, reader: Reader, kind: str, advice: str) -> tuple[Feature, Floats]:
    if kind != "date":
        read = reader.times if kind == "time" else reader.numbers
        return Feature(cells.name, kind), read(cells, advice)
    order = reader.order(cells)
    first_year = first_year_of(cells.words[:: -(-len(cells.words) // 1000)], order)
    feature = Feature(cells.name, kind, order=order, first_year=first_year)
    return feature, reader.dates(cells, order, first_year, advice)


def moments(cells: Cells, reader: Reader) -> Floats:
    """The values of a column that is to put the rows in order of time."""
    if (gaps := cells.gaps).any():
        raise ValueError(
            f"{cells.sheet.place(cells.name, int(gaps.argmax()))}, but --time allows no gap."
        )
    if (kind := kind_of(cells)[0]) not in _NOTES:
        raise ValueError(f"--time needs dates or numbers. {cells.sheet.place(cells.name, 0)}.")
    return _numeric(cells, reader, kind, "")[1]


def _count(count: Any, noun: str) -> str:
    return f"{count:,} {noun}{'s' * int(count != 1)}"


def kind_of(cells: Cells) -> tuple[str, str]:
    """A column of numbers with some junk is still one, so that the junk gets reported."""
    if cells.typed or cells.plain is not None:
        return "number", ""
    known, count = ~cells.gaps, len(cells.words)
    sample = cells.words[:: -(-count // 200)]
    if any(map(is_number, sample)):
        numeric = ~np.isnan(cells.numbers(cells.mark or "."))
        others = set(cells.sheet.columns[cells.name][known & ~numeric])
        mostly = (known & ~numeric).sum() <= max(known.sum() / 10, known.sum() > 3)
        if mostly or (len(others) <= 5 and count - len(others) > _FEW):
            return "number", ""
        if 4 * numeric.sum() > known.sum():
            return "category", f" (it mixes numbers with text such as {min(others)!r:.30})"
    if np.mean([not math.isnan(days(w, cells.order or "day-first")) for w in sample]) > 0.7:
        return "date", ""
    if np.mean([not math.isnan(hours(word)) for word in sample]) > 0.7:
        return "time", ""
    if count > _FEW and words.length(sample) >= _WORDY:
        return "text", ""
    units = {match and match[1] for match in (_WITH_UNIT.fullmatch(key(w)) for w in sample)}
    one_unit = count > _FEW and len(units) == 1 and None not in units
    return "number" if one_unit else "category", ""


def _identifies(name: str, values: Floats) -> bool:
    """Whole numbers that count the rows, or that are many and have the name of an identifier."""
    if not (values[0] in (0, 1) or LIKE_AN_ID.search(name)):
        return False
    distinct = len(np.unique(values))
    if (values % 1).any() or distinct < 10:
        return False
    counts_rows = values[0] in (0, 1) and (np.diff(values) == 1).all()
    return bool(counts_rows or (LIKE_AN_ID.search(name) and 2 * distinct > len(values)))


def _text(cells: Cells) -> Decision:
    if not (known := words.vocabulary(cells.words)):
        return Decision(cells.name, None, "set aside: text with no words")
    note = f"text, as the TF-IDF of {_count(len(known), 'word')}"
    return Decision(cells.name, Feature(cells.name, "text", known), note)


def _category(cells: Cells, forced: bool, remark: str) -> Decision:
    name, (names, codes) = cells.name, cells.categories()
    gaps, sizes = int(np.count_nonzero(codes < 0)), np.bincount(codes[codes >= 0])
    if len(names) == 1 and not gaps:
        return Decision(name, None, "set aside: the same in every row")
    common = names
    if len(names) > (MOST_CATEGORIES if forced else _FEW):
        least = max(_RARE, len(codes) / MOST_CATEGORIES)
        common = [names[k] for k in np.flatnonzero(sizes >= least)]
    varied = 2 * len(names) > len(codes) - gaps and len(names) > min(_FEW, 0.9 * len(codes))
    many_ids = len(names) > MOST_CATEGORIES and LIKE_AN_ID.search(name)
    if not common or (not forced and (varied or many_ids)):
        note = f"set aside: an identifier or a name, with {len(names):,} distinct values{remark}"
        return Decision(name, None, note)
    note = f"{len(common):,} categor{'ies' if common[1:] else 'y'}: {listed(common, 3)}{remark}"
    if pooled := len(names) - len(common):
        note += f"; {_count(pooled, 'rare one')} pooled"
    if gaps:
        note += f"; {_count(gaps, 'gap')} as one more"
    categories = (*common, *[""] * bool(gaps))
    return Decision(name, Feature(name, "category", categories, pooled=bool(pooled)), note)


def forced_kinds(flags: Mapping[str, list[str]], sheet: Sheet) -> dict[str, str]:
    """From the columns that each flag names, to the flag for each column."""
    forced: dict[str, str] = {}
    for kind, given in flags.items():
        for name in sheet.named(given):
            if forced.setdefault(name, kind) != kind:
                raise ValueError(f"Column {name!r} is given to both --{forced[name]} and --{kind}.")
    return forced

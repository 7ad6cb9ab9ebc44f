"""Deciding what each column is good for."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from softhull._arrays import Floats
from softhull.encoding import matrices, words
from softhull.encoding.features import FEW_VALUES, Feature
from softhull.encoding.spelling import category_key, key
from softhull.tables import numerals
from softhull.tables.cells import Cells, Reader
from softhull.tables.numerals import LIKE_AN_ID
from softhull.tables.sheet import Block, Sheet, list_of, listed, text_of
from softhull.tables.values import days, duration, first_year_of, hours, is_number, unit_of, year_of

MOST_CATEGORIES = 1000  # with an indicator of their own
FILLED = "filled with the median, and marked"

_RARE = 5  # rows; among many categories, one with fewer is pooled
_WORDY = 5  # words in the mean cell of free text. People's names have up to four.
_PADDED = re.compile(r"0\d{4}")
_LIKE_A_DATE = re.compile(r"(\w+,? )?\d\d?\S{0,2}[- ]\D{3,20}(19|20)\d\d\D{0,3}")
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
    columns: Sequence[Cells], reader: Reader, forced: Mapping[str, str], uses: Mapping[str, str]
) -> list[Decision]:
    """A column with another use is set aside, unless its kind is forced."""
    block = columns[0].sheet.block if columns else None
    settled = {} if block is None else _mostly_zeros(block, reader)
    settled |= {name: Decision(name, None, f"set aside: {use}") for name, use in uses.items()}
    decisions = [
        settled[cells.name]
        if cells.name in settled and cells.name not in forced
        else decide(cells, reader, forced.get(cells.name))
        for cells in columns
    ]
    if not any(decision.feature for decision in decisions):  # Short phrases are all that there is.
        decisions = [
            _text(cells) if "distinct" in d.note and words.length(cells.words) >= 2 else d
            for cells, d in zip(columns, decisions, strict=True)
        ]
    if not any(decision.feature for decision in decisions):
        raise nothing_left(notes(decisions))
    return decisions


def nothing_left(notes: Mapping[str, str]) -> ValueError:
    causes = "".join(f"\n  {name}: {note}" for name, note in list(notes.items())[:20])
    return ValueError(
        f"No column is left to learn from. --number, --category or --text keeps one.{causes}"
    )


def notes(decisions: Sequence[Decision]) -> dict[str, str]:
    """The elements of a list have one note, under the list's name."""
    used = Counter(list_of(decision.name) for decision in decisions if decision.feature)
    names = {decision.name for decision in decisions}
    found = {}
    for name, _, note in decisions:
        parent = list_of(name)
        if parent is None or parent in names:
            found[name] = note
        else:
            found[parent] = f"a list of {used[parent]:,} numbers, scaled" if used[parent] else note
    return found


def _mostly_zeros(block: Block, reader: Reader) -> dict[str, Decision]:
    """Such columns of a sparse file are plain numbers. They are many, so all are judged at once."""
    matrix = block.matrix
    values = matrices.entries(matrix).values
    sparse = matrices.stored(matrix) < matrices.FULL * matrix.shape[0]
    varied = matrices.sums(matrix, values != 0) > 0
    binary = matrices.sums(matrix, (values != 0) & (values != 1)) == 0
    found = {}
    for name, k in block.position.items():
        if sparse[k] and not varied[k]:
            found[name] = Decision(name, None, "set aside: the same in every row")
        elif sparse[k]:
            feature = Feature(name, "number", codes=reader.gaps.codes)
            found[name] = Decision(
                name, feature, "number, 0 or 1" if binary[k] else _NOTES["number"]
            )
    return found


def decide(cells: Cells, reader: Reader, forced: str | None) -> Decision:
    """`forced` is "number", "date", "category", "text" or "ignore"."""
    name = cells.name
    if forced == "ignore":
        return Decision(name, None, "set aside: as asked")
    if cells.gaps.all():
        return Decision(name, None, "set aside: empty")
    kind, stray = (forced, "") if forced else kind_of(cells)
    if kind == "text":
        return _text(cells)
    if kind == "category":
        return _category(reader.with_labels(cells, _ALSO_CATEGORIES), bool(forced), stray)
    if kind == "unread date":
        return Decision(name, None, "set aside: dates in words; write them as 2024-03-31")
    return _measured(cells, reader, kind, bool(forced))


def _measured(cells: Cells, reader: Reader, kind: str, forced: bool) -> Decision:
    name = cells.name
    advice = "" if forced else f" Or pass --category or --ignore with {name!r}."
    feature, values = _numeric(cells, reader, kind, advice)
    known = values[~np.isnan(values)]
    is_element = list_of(name) is not None  # New lists must have the same length, so all stay.
    if not len(known):
        return Decision(name, None, "set aside: empty")
    if known.min() == known.max() and len(known) == len(values) and not is_element:
        return Decision(name, None, "set aside: the same in every row")
    guessed: tuple[float, ...] = ()
    if kind == "number" and not (forced or is_element or cells.sheet.numbered):
        if not feature.unit and numerals.identifies(name, known, _is_padded(cells)):
            return Decision(name, None, "set aside: an identifier")
        guessed = numerals.gap_codes(known)
        known = known[~np.isin(known, guessed)] if guessed else known
    if kind == "number" and (guessed or reader.gaps.codes):
        feature = replace(feature, codes=tuple(sorted({*guessed, *reader.gaps.codes})))
    note = _NOTES[kind]
    if kind == "date":
        note += f", from {year_of(known.min())} to {year_of(known.max())}"
    elif feature.unit:
        note = f"number in {feature.unit}, scaled"
    elif kind == "number" and ((known == 0) | (known == 1)).all():
        note = "number, 0 or 1"
    if guessed:
        note += f"; {', '.join(map(text_of, guessed))} taken for a gap (--number overrules)"
    gaps = len(values) - len(known)
    if gaps:
        note += f"; {_count(gaps, 'gap')} {FILLED}"
    return Decision(name, feature, note)


def _is_padded(cells: Cells) -> bool:
    return not cells.typed and any(map(_PADDED.match, cells.sheet.single[cells.name][:200]))


def _numeric(cells: Cells, reader: Reader, kind: str, advice: str) -> tuple[Feature, Floats]:
    if kind == "time":
        return Feature(cells.name, kind), reader.times(cells, advice)
    if kind == "number":
        unit = "" if cells.plain is not None else _unit(_sample(cells))
        return Feature(cells.name, kind, unit=unit), reader.numbers(cells.without(unit), advice)
    order = reader.order(cells)
    first_year = first_year_of(cells.words[:: -(-len(cells.words) // 1000)], order)
    feature = Feature(cells.name, kind, order=order, first_year=first_year)
    return feature, reader.dates(cells, order, first_year, advice)


def _sample(cells: Cells) -> list[str]:
    return cells.words[:: -(-len(cells.words) // 200)]


def _unit(sample: list[str]) -> str:
    """The commonest. It is empty if most numbers have none."""
    return Counter(map(unit_of, sample)).most_common(1)[0][0]


def _have_units(sample: list[str]) -> bool:
    """A few count if they follow a space, so that a mix gets reported. Seats such as 12A do not."""
    units = Counter(map(unit_of, sample))
    if units.pop("", 0) > len(sample) / 10:
        return False
    spaced = all(" " in key(word) for word in sample if unit_of(word))
    return len(units) == 1 or (len(units) <= 3 and spaced)


def moments(cells: Cells, reader: Reader) -> Floats:
    """The values of a column that is to put the rows in order of time."""
    gaps = cells.gaps
    if gaps.any():
        raise ValueError(
            f"{cells.sheet.place(cells.name, int(gaps.argmax()))}, but --time allows no gap."
        )
    kind = kind_of(cells)[0]
    if kind not in _NOTES:
        raise ValueError(f"--time needs dates or numbers. {cells.sheet.place(cells.name, 0)}.")
    return _numeric(cells, reader, kind, "")[1]


def _count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * int(count != 1)}"


def kind_of(cells: Cells) -> tuple[str, str]:
    """The kind, and for categories of which many are numbers, one that is not.

    A column of numbers with some junk is still one, so that the junk gets reported.
    """
    if cells.typed or cells.plain is not None:
        return "number", ""
    known = ~cells.gaps
    count = len(cells.words)
    sample = _sample(cells)
    if count > FEW_VALUES and _have_units(sample):
        return "number", ""
    if any(map(is_number, sample)):
        numeric = ~np.isnan(cells.numbers(cells.mark or "."))
        others = set(cells.sheet.columns[cells.name][known & ~numeric])
        mostly = (known & ~numeric).sum() <= max(known.sum() / 10, known.sum() > 3)
        if mostly or (len(others) <= 5 and count - len(others) > FEW_VALUES):
            return "number", ""
        if 4 * numeric.sum() > known.sum():
            return "category", min(others)
    if np.mean([not math.isnan(days(w, cells.order or "day-first")) for w in sample]) > 0.7:
        return "date", ""
    if cells.are_durations and any(duration(word) > 24 for word in cells.words):
        return "number", ""
    if np.mean([not math.isnan(hours(word)) for word in sample]) > 0.7:
        return "time", ""
    if count > FEW_VALUES and np.mean([bool(_LIKE_A_DATE.fullmatch(key(w))) for w in sample]) > 0.9:
        return "unread date", ""
    if count > FEW_VALUES and words.length(sample) >= _WORDY:
        return "text", ""
    return "category", ""


def _text(cells: Cells) -> Decision:
    copies = np.bincount(cells.positions + 1, minlength=1)[1:]
    known = words.vocabulary(cells.words, copies)
    if not known:
        return Decision(cells.name, None, "set aside: text with no word that two rows share")
    note = f"text, as the TF-IDF of {_count(len(known), 'word')}"
    return Decision(cells.name, Feature(cells.name, "text", known), note)


def _category(cells: Cells, forced: bool, stray: str) -> Decision:
    name = cells.name
    names, codes = cells.categories()
    gaps = int(np.count_nonzero(codes < 0))
    sizes = np.bincount(codes[codes >= 0])
    if len(names) == 1 and not gaps:
        return Decision(name, None, "set aside: the same in every row")
    common = names
    if len(names) > (MOST_CATEGORIES if forced else FEW_VALUES):
        least = max(_RARE, len(codes) / MOST_CATEGORIES)
        common = [names[k] for k in np.flatnonzero(sizes >= least)]
    varied = 2 * len(names) > len(codes) - gaps and len(names) > min(FEW_VALUES, 0.9 * len(codes))
    many_ids = len(names) > MOST_CATEGORIES and LIKE_AN_ID.search(name)
    if not common or (not forced and (varied or many_ids)):
        note = f"set aside: an identifier or a name, with {len(names):,} distinct values"
        return Decision(name, None, note)
    pooled = len(names) - len(common)
    categories = (*common, "") if gaps else tuple(common)
    feature = Feature(
        name, "category", categories, _spellings(cells, categories), pooled=bool(pooled)
    )
    note = f"{len(common):,} categor{'ies' if common[1:] else 'y'}"
    if not feature.may_be_names:
        note += f": {listed(common, 3)}"
    if stray:
        example = "" if feature.may_be_names else f" such as {stray!r:.30}"
        note += f" (it mixes numbers with text{example})"
    if pooled:
        note += f"; {_count(pooled, 'rare one')} pooled"
    if gaps:
        note += f"; {_count(gaps, 'gap')} as one more"
    return Decision(name, feature, note)


def _spellings(cells: Cells, categories: tuple[str, ...]) -> tuple[str, ...]:
    """The other texts that mean one of the categories."""
    keys = set(map(category_key, categories))
    found = {word for word in cells.words if category_key(word) in keys}
    found |= set(map(text_of, cells.sheet.columns[cells.name][cells.gaps]))
    return tuple(sorted(found.difference(categories)))


def forced_kinds(flags: Mapping[str, list[str]], sheet: Sheet) -> dict[str, str]:
    """From the columns that each flag names, to the flag for each column."""
    forced: dict[str, str] = {}
    for kind, given in flags.items():
        for name in sheet.named(given):
            if forced.setdefault(name, kind) != kind:
                raise ValueError(f"Column {name!r} is given to both --{forced[name]} and --{kind}.")
    return forced

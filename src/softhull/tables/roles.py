"""Deciding what each column is good for, and what the target asks."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from softhull._arrays import Floats, Mask
from softhull.tables.cells import Cells, Reader, days, number
from softhull.tables.encoding import Feature
from softhull.tables.sheet import Sheet, key, listed, text_of

MOST_CATEGORIES = 1000
MOST_CLASSES = 100

_FEW = 20  # distinct values, which are no identifiers however few the rows
_FEW_CLASSES = 15  # distinct whole numbers in a target, beyond which it is a quantity
_LIKE_AN_ID = re.compile(
    r"(?i:(^|[^a-z])(id|uuid|index|idx|key|no|nr|row|serial|rowid)\.?$|^id[^a-z]|^unnamed|^#$)"
    r"|^column 1$|^__index|[a-z](Id|ID|No)$"
)
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]* ?([^\d\s.,:/-]{1,8}\d?)")
_ALSO_LABELS = frozenset({"none", "nil", "missing", "-", "--"})


class Decision(NamedTuple):
    name: str
    feature: Feature | None  # None sets the column aside
    note: str


def decide(cells: Cells, reader: Reader, forced: str | None) -> Decision:
    """`forced` is "number", "date", "category" or "ignore"."""
    name, gaps = cells.name, cells.gaps
    if forced == "ignore" or gaps.all():
        return Decision(name, None, "set aside: " + ("as asked" if forced == "ignore" else "empty"))
    kind, remark = (forced, "") if forced else _kind(cells, reader)
    if kind == "category":
        return _category(cells, bool(forced), remark)
    advice = "" if forced else f" Or pass --category or --ignore with {name!r}."
    order = reader.order(cells) if kind == "date" else ""
    values = reader.dates(cells, "", advice) if kind == "date" else reader.numbers(cells, advice)
    known = values[~gaps]
    if not np.ptp(known) and not gaps.any():
        return Decision(name, None, "set aside: the same in every row")
    if not (forced or cells.sheet.numbered) and kind == "number" and _identifies(name, known):
        return Decision(name, None, "set aside: an identifier")
    note = "date, as a scaled number of days" if kind == "date" else "number, scaled"
    if np.isin(known, (0, 1)).all():
        note = "number, 0 or 1"
    if gaps.any():
        note += f"; {_count(gaps.sum(), 'gap')} filled with the median, and marked"
    return Decision(name, Feature(name, kind, order=order), note)


def _count(count: Any, noun: str) -> str:
    return f"{count:,} {noun}{'s' * int(count != 1)}"


def _kind(cells: Cells, reader: Reader) -> tuple[str, str]:
    """A column of numbers with some junk is still one, so that the junk gets reported."""
    if cells.typed:
        return "number", ""
    known, words = ~cells.gaps, cells.words
    sample = words[:: -(-len(words) // 200)]
    if any(number(w, ".") == number(w, ".") or number(w, ",") == number(w, ",") for w in sample):
        numeric = ~np.isnan(cells.numbers(cells.mark or "."))
        others = set(cells.sheet.columns[cells.name][known & ~numeric])
        mostly = (known & ~numeric).sum() <= max(known.sum() / 10, known.sum() > 3)
        if mostly or (len(others) <= 5 and len(words) - len(others) > _FEW):
            return "number", ""
        if 4 * numeric.sum() > known.sum():
            return "category", f" (it mixes numbers with text such as {min(others)!r:.30})"
    if np.mean([not math.isnan(days(w, cells.order or "day-first")) for w in sample]) > 0.7:
        return "date", ""
    units = {match and match[1] for match in (_WITH_UNIT.fullmatch(key(w)) for w in sample)}
    one_unit = len(words) > _FEW and len(units) == 1 and None not in units
    return "number" if one_unit else "category", ""


def _identifies(name: str, values: Floats) -> bool:
    """Whole numbers that count the rows, or that are many and have the name of an identifier."""
    distinct = len(np.unique(values))
    if (values % 1).any() or distinct < 10:
        return False
    counts_rows = values[0] in (0, 1) and (np.diff(values) == 1).all()
    return bool(counts_rows or (_LIKE_AN_ID.search(name) and 2 * distinct > len(values)))


def _category(cells: Cells, forced: bool, remark: str) -> Decision:
    name, (names, codes) = cells.name, cells.categories()
    gaps = int(np.count_nonzero(codes < 0))
    if len(names) == 1 and not gaps:
        return Decision(name, None, "set aside: the same in every row")
    if not forced:
        varied = 2 * len(names) > len(codes) - gaps and len(names) > min(_FEW, 0.9 * len(codes))
        wordy = np.mean([text.count(" ") for text in names[:1000]]) >= 4 and len(names) > _FEW
        if varied or wordy or (len(names) > MOST_CATEGORIES and _LIKE_AN_ID.search(name)):
            what = "free text" if wordy else "an identifier or free text"
            note = f"set aside: {what}, with {len(names):,} distinct values{remark}"
            return Decision(name, None, note)
    if len(names) > MOST_CATEGORIES:
        raise ValueError(
            f"Column {name!r} has {len(names):,} categories; the limit is {MOST_CATEGORIES:,}. "
            f"Merge the rare ones, or pass --ignore with {name!r}."
        )
    note = f"{len(names):,} categor{'ies' if names[1:] else 'y'}: {listed(names, 3)}{remark}"
    if gaps:
        note += f"; {_count(gaps, 'gap')} as one more"
    return Decision(name, Feature(name, "category", (*names, *[""] * bool(gaps))), note)


def forced_kinds(flags: Mapping[str, list[str]], sheet: Sheet) -> dict[str, str]:
    """From the columns that each flag names, to the flag for each column."""
    forced: dict[str, str] = {}
    for kind, given in flags.items():
        for name in sheet.named(given):
            if forced.setdefault(name, kind) != kind:
                raise ValueError(f"Column {name!r} is given to both --{forced[name]} and --{kind}.")
    return forced


def target_cells(sheet: Sheet, name: str, reader: Reader, labels: Any = None) -> Cells:
    """Some spellings of a gap count as labels: those in `labels`, or else those that recur."""
    cells = Cells(sheet, name, reader.gaps)
    if labels is None:
        found = [key(text_of(cell)) for cell in sheet.columns[name][cells.gaps]]
        textual = any(math.isnan(number(word, cells.mark or ".")) for word in cells.words[:20])
        labels = [word for word in _ALSO_LABELS if textual and found.count(word) >= 3]
    kept = {key(str(label)) for label in labels} - set(map(key, reader.spelling.missing))
    return Cells(sheet, name, reader.gaps - kept) if kept & reader.gaps else cells


def target(cells: Cells, reader: Reader, task: str | None) -> tuple[str, str, Any]:
    """The task, the reason for it, and the values. The cells have no gaps."""
    name, why = cells.name, "as asked"
    if task != "regression" and _kind(cells, reader)[0] != "number":
        names, codes = cells.categories()
        return (
            "classification",
            why if task else "the target is text",
            _classes(name, np.array(names)[codes]),
        )
    values = reader.numbers(cells)
    distinct, whole = np.unique(values), not (values % 1).any() and np.abs(values).max() < 2**53
    if len(distinct) < 2:
        raise ValueError(f"The target {name!r} is {text_of(distinct[0])} in every row.")
    if task is None:
        repeated = len(distinct) <= min(_FEW_CLASSES, len(values) / 3)
        task = "classification" if len(distinct) == 2 or (whole and repeated) else "regression"
        why = f"the target has {len(distinct):,} distinct {'whole ' * bool(whole)}numbers"
    if task == "regression":
        return task, why, values
    return task, why, _classes(name, values.astype(np.int64) if whole else values.astype(str))


def _classes(name: str, labels: Any) -> Any:
    classes = np.unique(labels)
    if len(classes) < 2:
        raise ValueError(f"The target {name!r} is {classes[0].item()!r} in every row.")
    if len(classes) > MOST_CLASSES:
        raise ValueError(
            f"The target {name!r} has {len(classes):,} classes; the limit is {MOST_CLASSES}. Is it "
            "the right column? If it is a quantity, pass --task regression."
        )
    return labels


def is_total(sheet: Sheet) -> Mask:
    """Marks a last row that begins with a word for a sum, which no row above has there."""
    out = np.zeros(len(sheet.lines), bool)
    first = next((c for c in sheet.columns.values() if text_of(c[-1]).strip()), None)
    if first is not None and re.fullmatch(r"(grand )?(totals?|sum):?", key(text_of(first[-1]))):
        out[-1] = not (first[:-1] == first[-1]).any()
    return out

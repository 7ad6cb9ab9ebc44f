"""What the target column asks for, and its values."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from softhull._arrays import Labels
from softhull.encoding.spelling import category_key, key, tidy
from softhull.tables import numerals
from softhull.tables.cells import Cells, Reader
from softhull.tables.roles import kind_of
from softhull.tables.sheet import Sheet, listed, text_of
from softhull.tables.values import is_number

MOST_CLASSES = 100

Label: TypeAlias = str | float

_LONGEST_LABEL = 1000  # characters, for which every row has room
_FEW_CLASSES = 15  # distinct whole numbers, beyond which the target is a quantity
ALSO_LABELS = frozenset({"none", "nil", "missing", "-", "--"})


def cells(sheet: Sheet, name: str, reader: Reader, labels: Sequence[Label] | None = None) -> Cells:
    """Some spellings of a gap count as labels: those in `labels`, or else those that seem to be."""
    own = Cells(sheet, name, reader.gaps)
    labels = _labels_among_gaps(own) if labels is None else labels
    return reader.with_labels(own, {key(str(label)) for label in labels})


def _labels_among_gaps(own: Cells) -> list[str]:
    """They recur among words, and are words themselves or have the form of another class."""
    if all(map(is_number, own.words[:20])):
        return []
    found = Counter(text_of(cell).strip() for cell in own.sheet.columns[own.name][own.gaps])
    # Among EU and SA, NA is a region. Among YES and NO, one class has that form by chance.
    forms = Counter(_form(word) for word in {word.strip() for word in own.words[:MOST_CLASSES]})
    alike = [word for word in found if word.isalpha() and forms[_form(word)] >= 2]
    keys = Counter(map(key, found.elements()))
    return [word for word in (*ALSO_LABELS, *alike) if keys[key(word)] >= 3]


def _form(word: str) -> tuple[int, bool, bool]:
    return len(word), word.isalpha(), word.isupper()


class Target(NamedTuple):
    task: str
    reason: str  # for the task
    values: Labels


def target(cells: Cells, reader: Reader, task: str | None, as_written: bool) -> Target:
    """The cells have no gaps. `as_written` says that no number among them is a code for one."""
    name = cells.name
    why = "as asked"
    if task != "regression" and kind_of(cells)[0] != "number":
        names, codes = cells.categories()
        _check_classes(name, names)
        return Target(
            "classification", why if task else "the target is text", np.array(names)[codes]
        )
    values = reader.numbers(cells)
    distinct = np.unique(values)
    whole = not (values % 1).any() and np.abs(values).max() < 2**53
    if len(distinct) < 2:
        raise ValueError(f"The target {name!r} is {text_of(distinct[0])} in every row.")
    if task is None:
        repeated = len(distinct) <= min(_FEW_CLASSES, len(values) / 3)
        task = "classification" if len(distinct) == 2 or (whole and repeated) else "regression"
        kind = "whole numbers" if whole else "numbers"
        why = f"the target has {len(distinct):,} distinct {kind}"
    if task == "classification":
        _check_classes(name, distinct.tolist())
        return Target(task, why, values.astype(np.int64) if whole else values.astype(str))
    gap_codes = () if as_written else tuple(numerals.gap_codes(values))
    if gap_codes:
        code = gap_codes[0]
        raise ValueError(
            f"{cells.sheet.place(name, int(np.argmax(values == code)))}, far from all other "
            f"targets. If it means a gap, pass --missing={text_of(code)}; if not, "
            f"--number {name!r}."
        )
    return Target(task, why, values)


def _check_classes(name: str, classes: Sequence[Label]) -> None:
    if len(classes) < 2:
        raise ValueError(f"The target {name!r} is {classes[0]!r:.60} in every row.")
    if len(classes) > MOST_CLASSES:
        raise ValueError(
            f"The target {name!r} has {len(classes):,} classes; the limit is {MOST_CLASSES}. Is it "
            "the right column? If it is a quantity, pass --task regression."
        )
    longest = max(len(str(label)) for label in classes)
    if longest > _LONGEST_LABEL:
        raise ValueError(
            f"The target {name!r} has a class of {longest:,} characters; the limit is "
            f"{_LONGEST_LABEL:,}. Is it the right column?"
        )


def like(labels: Sequence[Label], cells: Cells, reader: Reader) -> Labels:
    """Another file's targets: numbers, or classes spelled as these labels are."""
    if not labels:
        return reader.numbers(cells)
    known = {category_key(str(label)): label for label in labels}
    if not known.keys() & set(map(category_key, cells.words)):
        raise ValueError(f"Column {cells.name!r} has none of the classes {listed(labels)}.")
    if not isinstance(labels[0], str):
        return reader.numbers(cells).astype(np.int64)
    names = [known.get(category_key(word), tidy(word)) for word in cells.words]
    _check_classes(cells.name, list({*labels, *names}))
    spelled = np.array(names)
    return spelled[cells.by_row(range(len(spelled))).astype(np.int64)]

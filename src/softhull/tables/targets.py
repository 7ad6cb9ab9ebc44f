"""What the target column asks for, and its values."""

import math
from typing import Any

import numpy as np

from softhull.tables.cells import Cells, Reader
from softhull.tables.roles import kind_of
from softhull.tables.sheet import Sheet, key, listed, text_of, tidy
from softhull.tables.values import category_key, number

MOST_CLASSES = 100

_FEW_CLASSES = 15  # distinct whole numbers, beyond which the target is a quantity
_ALSO_LABELS = frozenset({"none", "nil", "missing", "-", "--"})


def cells(sheet: Sheet, name: str, reader: Reader, labels: Any = None) -> Cells:
    """Some spellings of a gap count as labels: those in `labels`, or else those that recur."""
    own = Cells(sheet, name, reader.gaps)
    if labels is None:
        found = [key(text_of(cell)) for cell in sheet.columns[name][own.gaps]]
        textual = any(math.isnan(number(word, own.mark or ".")) for word in own.words[:20])
        labels = [word for word in _ALSO_LABELS if textual and found.count(word) >= 3]
    return reader.with_labels(own, {key(str(label)) for label in labels})


def target(cells: Cells, reader: Reader, task: str | None) -> tuple[str, str, Any]:
    """The task, the reason for it, and the values. The cells have no gaps."""
    name, why = cells.name, "as asked"
    if task != "regression" and kind_of(cells)[0] != "number":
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


def like(labels: list[Any], cells: Cells, reader: Reader) -> Any:
    """Another file's targets: numbers, or classes spelled as these labels are."""
    if not labels:
        return reader.numbers(cells)
    known = {category_key(str(label)): label for label in labels}
    if not known.keys() & set(map(category_key, cells.words)):
        raise ValueError(f"Column {cells.name!r} has none of the classes {listed(labels)}.")
    if not isinstance(labels[0], str):
        return reader.numbers(cells).astype(np.int64)
    spelled = np.array([known.get(category_key(word), tidy(word)) for word in cells.words])
    return spelled[cells.by_row(range(len(spelled))).astype(np.int64)]

"""Which row names the columns. No row of data may be taken for it, or lost above it."""

from collections.abc import Sequence

import numpy as np

from softhull.encoding.spelling import key, tidy
from softhull.tables.sheet import Spelling
from softhull.tables.values import GAPS, is_value, number

WITHIN = 30  # rows that are not empty

_COLUMNS_SEEN = 100  # in judging whether a row is data


def position(rows: list[list[str]], wanted: Sequence[str]) -> int:
    """Of the rows that name the most wanted columns, the first that is about as full as any."""
    keys = set(map(key, wanted))
    filled = [sum(map(bool, map(str.strip, row))) for row in rows]
    hits = np.zeros(len(rows))
    for k, cells in enumerate(rows):
        hits[k] = len(keys.intersection(map(key, cells)))
        if hits[k] == len(keys) and filled[k] == max(filled):  # No later row can win.
            break
    counts = np.where(hits < hits.max(), 0, filled)
    return int(np.argmax(counts >= max(counts.max() - 1, counts.max() // 2 + 1)))


def names(cells: list[str]) -> list[str]:
    found = list(map(tidy, cells))
    while not found[-1] and len(found) > 1:
        found.pop()
    return [name or f"column {k}" for k, name in enumerate(found, 1)]


def by_position(rows: list[list[str]], spelling: Spelling) -> list[str]:
    """For a file with no header: the columns that a model was trained on, or else 1, 2, ..."""
    width = max(len(names(cells)) for cells in rows)
    if not spelling.columns:
        return [str(k) for k in range(1, width + 1)]
    without = [name for name in spelling.columns if name != spelling.target]
    for known in (without, list(spelling.columns))[:: 1 if width < len(spelling.columns) else -1]:
        if width <= len(known) <= max(map(len, rows)):
            return known
    raise ValueError(
        f"With no header, the file must have the {len(spelling.columns):,} columns of training, "
        f"with or without the target. It has {width:,}."
    )


def check(rows: list[list[str]], start: int, places: list[str], wanted: Sequence[str]) -> None:
    """`places` says where each row is."""
    # A row that has all of a model's names is its header, whatever they look like.
    certain = len(wanted) > 1 and set(map(key, wanted)) <= set(map(key, rows[start]))
    width = len(rows[start])
    seen = sorted({*range(min(width, _COLUMNS_SEEN)), width - 1})  # The last is often the target.
    rows = [[cells[k] for k in seen if k < len(cells)] for cells in rows]
    head = rows[start]
    below = [cells for cells in rows[start + 1 :] if cells != rows[start]]
    columns = [[key(cells[k]) for cells in below if k < len(cells)] for k in range(len(head))]
    if not certain and _is_data(head, columns, wanted):
        raise ValueError(
            f"The table seems to have no header: {places[start]} looks like data. Pass "
            "--no-header, which names the columns 1, 2 and so on, or give each a name in words."
        )
    for cells, place in zip(rows[:start], places, strict=False):
        full = sum(map(bool, map(str.strip, cells))) >= sum(map(bool, map(str.strip, head)))
        if full and _is_data(cells[: len(head)], columns, ()):
            raise ValueError(
                f"The header is in {places[start]}, but {place} above it looks like data. Move it "
                "below the header, or delete it."
            )


def _is_data(cells: list[str], columns: list[list[str]], wanted: Sequence[str]) -> bool:
    """Whether the cells are of a kind with those below them."""
    pairs = [(key(cell), column) for cell, column in zip(cells, columns, strict=False)]
    words = [(cell, column) for cell, column in pairs if cell not in GAPS and not is_value(cell)]
    for cell, column in words:
        known = [other for other in column if other not in GAPS]
        if known and cell not in known and all(map(is_value, known[1:] or known)):
            return False  # a name above numbers, and perhaps their unit
    recurring = [cell for cell, column in words if cell in column]
    if {cell for cell, _ in words}.difference(recurring) & set(map(key, wanted)):
        return False
    if any(cell[1:] for cell in recurring) or 2 * len(recurring) > len(words):
        return True
    values = [number(cell, ".") for cell, _ in pairs if is_value(cell)]
    return bool(values) and not _is_series(np.array(values))


def _is_series(values: np.ndarray) -> bool:
    """As names can be: 0, 1, 2, years, or wavelengths."""
    steps = np.diff(values)
    years = ((values % 1 == 0) & (values > 1900) & (values < 2100)).all()
    counting = len(values) > 1 and values[0] in (0, 1) and (steps == 1).all()
    return bool((steps > 0).all() and (years or counting or len(values) >= 10))

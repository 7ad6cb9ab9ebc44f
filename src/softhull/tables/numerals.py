"""Numbers that measure nothing: codes for a gap, identifiers and counters."""

import itertools
import re

import numpy as np

from softhull._arrays import Floats, Indices
from softhull.tables.sheet import text_of

SURELY_AN_ID = re.compile(
    r"(?i:(^|[^a-z])(id|uuid|rowid)\.?$|^id[^a-z]|^unnamed|^#$)|^__index|[a-z](Id|ID)$"
)
LIKE_AN_ID = re.compile(
    rf"{SURELY_AN_ID.pattern}|(?i:(^|[^a-z])(index|idx|key|no|nr|row|serial)\.?$)"
    r"|^column 1$|[a-z]No$"
)

_NINES = re.compile(r"(-9|99)9*(\.9+)?")
_MOST_CODES = 3  # at each end of a column, as with 997, 998 and 999
_LATEST_YEAR = 2100


def gap_codes(values: Floats) -> tuple[float, ...]:
    """Numbers such as -999, which lie by themselves far from all the others.

    A mistake costs little, since the indicator of gaps still tells these rows from the rest.
    """
    if not (_is_round(values.min()) or _is_round(values.max())):
        return ()
    distinct, counts = np.unique_counts(values)
    below = _candidates(distinct, counts)
    above = _candidates(distinct[::-1], counts[::-1])
    choices = itertools.product(range(below + 1), range(above + 1))
    for low, high in sorted(choices, key=sum, reverse=True):
        end = len(distinct) - high
        rest = distinct[low:end]
        ends = (distinct[:low], counts[:low]), (distinct[end:], counts[end:])
        if all(_stand_apart(codes, own, rest) for codes, own in ends if len(codes)):
            return (*distinct[:low].tolist(), *distinct[end:].tolist())
    return ()


def _is_nines(value: float) -> bool:
    return bool(_NINES.fullmatch(text_of(value)))


def _is_round(value: float) -> bool:
    return bool(value != 0 and (value % 1 == 0 or _is_nines(value)))


def _candidates(distinct: Floats, counts: Indices) -> int:
    """How many of the first values have a code's form: all nines, or whole and recurring."""
    for k, value in enumerate(distinct[:_MOST_CODES].tolist()):
        if not (_is_nines(value) or (_is_round(value) and counts[k] >= 3)):
            return k
    return min(_MOST_CODES, len(distinct))


def _stand_apart(codes: Floats, counts: Indices, rest: Floats) -> bool:
    """The less they look like codes, the further they must lie from the rest, in its spans."""
    if not any(map(_is_nines, codes.tolist())):
        least_rest = 10
        spans = 10
    else:
        least_rest = 3
        spans = 1 if counts.sum() >= 3 else 5
    if len(rest) < least_rest:
        return False
    distance = max(rest[0] - codes[-1], codes[0] - rest[-1])
    return bool(distance > spans * (rest[-1] - rest[0]))


def identifies(name: str, values: Floats, padded: bool) -> bool:
    """Whether these numbers name their rows. If `padded`, some are written with leading zeros."""
    if (values % 1).any():
        return False
    distinct = len(np.unique(values))
    if distinct < 10 or 2 * distinct <= len(values):
        return False
    if padded or SURELY_AN_ID.search(name) or _are_issued_in_turn(values):
        return True
    if not LIKE_AN_ID.search(name):
        return False
    # An index may be a measurement. But those come in no order, are short, and recur by chance.
    repeats_by_chance = len(values) ** 2 / (2 * (np.ptp(values) + 1))
    too_few_repeats = len(values) - distinct < repeats_by_chance / 10 and repeats_by_chance > 3
    return bool(runs_one_way(values) or values.min() >= 10_000 or too_few_repeats)


def _are_issued_in_turn(values: Floats) -> bool:
    """They count the rows, or they are what is left of a count of four digits or more.

    A file may be sorted by a measurement too, but that is seldom spread evenly, or else it is set
    in equal steps.
    """
    steps = np.diff(values)
    if (steps == 1).all():
        return bool(values[0] in (0, 1) or values[-1] > _LATEST_YEAR)
    same_width = len(text_of(values[0])) == len(text_of(values[-1])) >= 4
    issued = same_width and len(values) >= 30 and (steps > 0).all() and values[-1] > _LATEST_YEAR
    return bool(issued and np.gcd.reduce(steps.astype(np.int64)) == 1 and is_steady(values))


def runs_one_way(values: Floats | Indices) -> bool:
    steps = np.diff(values)
    return bool((steps >= 0).all() or (steps <= 0).all())


def is_steady(values: Floats) -> bool:
    """Whether they run one way at an even pace, as those of a clock or a counter do.

    Sorted values of a bell curve have a correlation of 0.98 with their positions.
    """
    if not runs_one_way(values) or values[0] == values[-1]:
        return False
    return bool(abs(np.corrcoef(values, np.arange(len(values)))[0, 1]) > 0.99)

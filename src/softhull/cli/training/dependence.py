"""Splitting by whatever makes rows depend on each other, so that the score holds for new ones."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from softhull._arrays import Indices
from softhull.cli.training import grouping, ordering, repeats, splits
from softhull.cli.training.dataset import Dataset, Groups, Order
from softhull.encoding import matrices
from softhull.encoding.columns import UNUSUAL_GAPS
from softhull.tables import roles

LEAST_ROWS = 30  # below which chance explains anything

_HELD_OUT = 0.05, 0.4  # the shares between which a split will do


class _Seen(NamedTuple):
    """What the rows show, and the user has not named."""

    groups: Groups | None = None
    order: Order | None = None
    copies: Indices | None = None


def respected(data: Dataset, seed: int, at_random: bool = False) -> Dataset:
    """With the groups, order and copies to split by, and a warning for any that are passed over."""
    clocks = ordering.clocks(data)
    if data.task == "novelty":
        data = _for_a_detector(data, clocks)
    if data.rows < LEAST_ROWS:
        return data
    found = None if data.groups else grouping.found(data)
    groups = found.groups if found else None
    sure = groups if found and found.sure and _others_remain(data, found.groups.column) else None
    known = data.groups or sure
    seen = _Seen(
        groups,
        None if data.order else ordering.found(data, clocks, known.codes if known else None),
        repeats.within(data),
    )
    choices = () if at_random else _choices(seen._replace(groups=sure))
    used = next((each for each in choices if _will_do(_with(data, each), seed)), _Seen())
    data = _with(data, used)
    if used.groups and used.groups.column not in data.forced:
        data = data.setting_aside([used.groups.column], "it groups the rows")
    aliases = grouping.aliases(data, data.groups) if data.groups else []
    if aliases:
        data = data.setting_aside(aliases, "each of its values belongs to one group")
    if used.order and _is_only_a_clock(data, used.order):
        data = data.setting_aside([used.order.column or ""], "it orders the rows")
    remarks = [*data.remarks, *_remarks(used)]
    return replace(data, remarks=remarks, cautions=tuple(_cautions(seen, used)))


def _for_a_detector(data: Dataset, clocks: list[Order]) -> Dataset:
    """Every later row has a time that training never saw, and is none the worse for it."""
    names = [clock.column or "" for clock in clocks if clock.column not in data.forced]
    data = data.setting_aside(names, "a clock or counter, which is new in every later row")
    empty = matrices.sums(data.X, np.isnan(matrices.entries(data.X).values)) / data.rows
    notes = dict(data.notes)
    for k in np.flatnonzero((empty > 0) & (empty < UNUSUAL_GAPS)):
        name = data.features[k].name
        if name in notes:
            notes[name] = notes[name].replace(roles.FILLED, "taken for faults")
    return replace(data, notes=notes)


def _choices(seen: _Seen) -> Iterator[_Seen]:
    """All together if that works. Groups that all begin at once, for example, have no latest."""
    for fewer in (), ("order",), ("groups",), ("copies",), ("order", "copies"), ("groups", "order"):
        choice = seen._replace(**dict.fromkeys(fewer))
        if any(part is not None for part in choice):
            yield choice


def _with(data: Dataset, seen: _Seen) -> Dataset:
    groups = data.groups or seen.groups
    return replace(data, groups=groups, order=data.order or seen.order, copies=seen.copies)


def _will_do(data: Dataset, seed: int) -> bool:
    try:
        split = splits.plan(data, seed)
    except ValueError:
        return False
    return _HELD_OUT[0] <= len(split.held) / data.rows <= _HELD_OUT[1]


def _others_remain(data: Dataset, name: str | None) -> bool:
    return any(feature.name != name for feature in data.features)


def _is_only_a_clock(data: Dataset, order: Order) -> bool:
    """A date that the file does not follow, such as that of a birth, may be a fact of its row."""
    if order.column is None or order.column in data.forced or data.task == "novelty":
        return False
    known = order.times[np.isfinite(order.times)]
    steps = np.diff(known)
    # It may start again now and then, as where several logs are joined.
    against = min(np.count_nonzero(steps < 0), np.count_nonzero(steps > 0))
    return bool(against < len(known) / 20) and _others_remain(data, order.column)


def _what(seen: _Seen) -> Iterator[tuple[str, str]]:
    """Each finding's field, and the finding in words."""
    if seen.groups:
        yield "groups", f"rows with the same {seen.groups.column!r} are alike"
    if seen.order:
        where = f"in {seen.order.column!r}" if seen.order.column else "in the file"
        yield "order", f"rows that follow each other {where} are alike"
    if seen.copies is not None:
        yield "copies", f"{len(seen.copies) - seen.copies.max() - 1:,} rows are copies of others"


def _remarks(used: _Seen) -> Iterator[str]:
    done = {
        "groups": "they stay together, as with --group",
        "order": "the last are held out, as with --time",
        "copies": "each stays with its copies",
    }
    for field, finding in _what(used):
        yield f"Since {finding}, {done[field]}. --random-split overrules."


def _cautions(seen: _Seen, used: _Seen) -> Iterator[str]:
    for field, finding in _what(seen):
        if getattr(used, field) is not None:
            continue
        cure = "Delete them."
        if field == "groups" and seen.groups:
            cure = f"To score on new ones, pass --group {_quoted(seen.groups.column)}."
        elif field == "order" and seen.order:
            column = seen.order.column
            cure = "To score on the future, pass --time "
            cure += f"{_quoted(column)}." if column else "with a column that gives their order."
        yield f"The scores may flatter: {finding}, and fall on both sides of the split. {cure}"


def _quoted(name: str) -> str:
    return name if re.fullmatch(r"[\w.-]+", name) else f'"{name}"'

"""JSON with an object for each row, on a line of its own or in one array."""

import itertools
import json
from collections.abc import Iterator

from softhull.encoding.spelling import key, tidy
from softhull.tables import columns, rows
from softhull.tables.readers.lines import Text
from softhull.tables.rows import Request
from softhull.tables.sheet import Sheet, list_of

_NAMED_IN_MESSAGES = 50  # keys that are not wanted


def read(text: Text, request: Request) -> Iterator[Sheet]:
    """A missing key is a gap."""
    numbered = itertools.dropwhile(lambda each: not each[1].strip(), enumerate(text.lines(), 1))
    number, first = next(numbered, (1, ""))
    if first.lstrip().startswith("["):
        unit = "row"
        array = _parsed(first + "".join(line for _, line in numbered), number)
        assert isinstance(array, list)
        records: Iterator[tuple[int, object]] = enumerate(array, 1)
    else:
        unit = "line"
        numbered_again = itertools.chain([(number, first)], numbered)
        records = ((k, _parsed(line.strip(), k)) for k, line in numbered_again if line.strip())
    keys = _Keys(request, unit)
    kept = (keys.kept(place, record) for place, record in records)
    while batch := list(itertools.islice(kept, rows.batch_size(len(keys.names)))):
        if request.everything:
            columns.check_extent("The JSON objects", keys.rows, len(keys.names), keys.filled)
        cells = ((place, list(map(record.get, keys.names))) for place, record in batch)
        yield from rows.named(cells, list(map(tidy, keys.names)), request, unit, text=False)


def _parsed(text: str, first_line: int) -> object:
    try:
        return json.loads(text, parse_constant=str)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", error)
        line = first_line + getattr(error, "lineno", 1) - 1
        raise ValueError(f"Line {line} is not valid JSON: {cause}.") from None


class _Keys:
    """The keys so far. Those that are not wanted cost neither time nor memory later."""

    def __init__(self, request: Request, unit: str) -> None:
        self.names: dict[str, bool] = {}  # whether each is wanted
        self.rows = 0
        self.filled = 0
        self._everything = request.everything
        self._unit = unit
        lists = filter(None, map(list_of, request.wanted))
        self._wanted = set(map(key, [*request.wanted, *lists]))

    def kept(self, place: int, record: object) -> tuple[int, dict[str, object]]:
        if not isinstance(record, dict):
            raise ValueError(
                f"{self._unit.title()} {place} is no JSON object with a key for each column."
            )
        for name in record:
            if name not in self.names:
                wanted = self._everything or key(name) in self._wanted
                if wanted or len(self.names) < _NAMED_IN_MESSAGES:
                    self.names[name] = wanted
        self.rows += 1
        self.filled += len(record)
        return place, {name: cell for name, cell in record.items() if self.names.get(name)}

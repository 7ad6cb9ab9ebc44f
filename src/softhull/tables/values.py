"""What one word means: a number, a date, a time of day or a category."""

import math
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import cache, partial

import dateutil.parser

from softhull.encoding.features import PERCENT, USUAL_FIRST_YEAR
from softhull.encoding.spelling import key, tidy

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
# Accountants write (12.50) or 12.50- for a negative amount, and $ - for none.
_NEGATIVE = re.compile(r"([$€£¥]? ?)\(([^-+()]+)\)( ?[$€£¥%]?)|([^-+]*[.,]\d+)-")
_NO_AMOUNT = re.compile(r"[$€£¥] ?-|- ?[$€£¥]")

_TIME = r"([ tT,]+\d\d?:\d\d.*)?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d\d?(st|nd|rd|th)?\.?"
_YEAR = r"(19|20)\d\d"
EITHER_ORDER = re.compile(rf"(\d\d?)([-/.])(\d\d?)\2(\d{{4}}|\d\d){_TIME}")
_ONE_ORDER = re.compile(
    rf"([12]\d{{3}}([-/.])\d\d?\2\d\d?|{_YEAR}-\d\d|{_MONTH} \d{{4}}|"
    rf"([a-z]+, )?({_DAY}[- ]{_MONTH}|{_MONTH} {_DAY}),?[- ](\d{{4}}|\d\d)){_TIME}",
    re.IGNORECASE,
)
_WHOLE_MONTHS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?P<month>{_MONTH})(-|/|, | ')(?P<year>\d{{4}}|\d\d)",
        rf"(?P<month>\d\d?)[-/](?P<year>{_YEAR})",
        rf"(?P<year>{_YEAR})[-/ m](?P<month>{_MONTH}|\d\d?)",
    )
]
_DURATION = re.compile(r"(-?)(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")
_WITH_UNIT = re.compile(r"(?P<amount>[-+]?\d[\d.,']*?) ?(?P<unit>[^\d\s.,:/%'-][^\d\s,:-]{0,9}\d?)")
_TIME_OF_DAY = re.compile(r"(\d\d?):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?(?:([ap])\.?m\.?)?")


def number(word: str, mark: str, percent: float = PERCENT) -> float:
    """NaN if the word is no number with this decimal mark. `percent` is what 1% is worth."""
    word = key(word).replace("\N{MINUS SIGN}", "-")
    sign = 1
    if not word[-1:].isdigit():
        if _NO_AMOUNT.fullmatch(word):
            return 0.0
        parts = _NEGATIVE.fullmatch(word)
        if parts:
            word = "".join(parts.groups("")).strip()
            sign = -1
    try:
        if _NUMBER[mark].fullmatch(word):
            value = sign * float(_NOT_DIGITS[mark].sub("", word).replace(",", "."))
            return value / (1 / percent) if word[-1] == "%" else value
    except ValueError:
        pass
    return math.nan


def is_number(word: str) -> bool:
    return not (math.isnan(number(word, ".")) and math.isnan(number(word, ",")))


def is_value(word: str) -> bool:
    """A number or a date, as opposed to words."""
    return is_number(word) or not math.isnan(days(word, "day-first"))


def unit_of(word: str) -> str:
    """The letters after a number, as in 1248 cc. Empty for any other word."""
    parts = _WITH_UNIT.fullmatch(key(word))
    return parts["unit"] if parts and is_number(parts["amount"]) and not is_number(word) else ""


def without_unit(word: str, unit: str) -> str:
    return key(word).removesuffix(unit) if unit_of(word) == unit else word


def duration(word: str) -> float:
    """In hours, from 36:30 or 36:30:15. NaN for any other word."""
    parts = _DURATION.fullmatch(word.strip())
    if not parts:
        return math.nan
    length = float(parts[2]) + int(parts[3]) / 60 + float(parts[4] or 0) / 3600
    return -length if parts[1] else length


@cache
def _parser(first_year: int) -> dateutil.parser.parser:
    class Century(dateutil.parser.parserinfo):
        def convertyear(self, year: int, century_specified: bool = False) -> int:
            whole = century_specified or year >= 100
            return year if whole else first_year + (year - first_year) % 100

    return dateutil.parser.parser(Century())


def days(word: str, order: str, first_year: int = USUAL_FIRST_YEAR) -> float:
    """Since 1970 began, in UTC if the word has a zone. NaN if it is no date in this order.

    A year of two digits lies in the hundred from `first_year` on.
    """
    # People mean GMT+2 as +02:00, but dateutil follows POSIX, which has the opposite sign.
    word = re.sub(r"(?:GMT|UTC) ?(?=[-+]\d)", "", tidy(word))
    parse = partial(_parser(first_year).parse, tzinfos=_zone)
    try:
        parts = EITHER_ORDER.fullmatch(word)
        if parts:
            day = int(parts[1 if order == "day-first" else 3])
            time = parse(word, dayfirst=order == "day-first")
            if time.day != day:
                return math.nan
        elif re.match(r"[12]\d{3}-\d\d-\d\d($|[T ]\d\d:[-+:.\dZ]+$)", word):
            time = datetime.fromisoformat(word)
        elif _ONE_ORDER.fullmatch(word):
            time = parse(word, default=datetime(2000, 1, 1))
        else:
            parts = next(filter(None, (form.fullmatch(word) for form in _WHOLE_MONTHS)), None)
            if not parts:
                return math.nan
            time = parse(f"{parts['month']} 1 {parts['year']}")
            if time.day != 1:
                return math.nan
        return float(time.replace(tzinfo=time.tzinfo or UTC).timestamp() / 86400)
    except (ValueError, OverflowError):
        return math.nan


def _zone(name: str | None, offset: int | None) -> int:
    """Its seconds ahead of UTC. A name such as CST has several meanings, and counts as UTC."""
    return offset or 0


def year_of(days: float) -> int:
    return 1970 + math.floor((days + 0.5) / 365.2425)


def first_year_of(words: Iterable[str], order: str) -> int:
    """That of the hundred years around these dates.

    Years of two digits are taken as one run with its widest hole outside, which ends by 2049.
    """
    found = ((days(w, order, 1900), days(w, order, 2000)) for w in words)
    known = [
        (year_of(early), early != late) for early, late in found if not math.isnan(early + late)
    ]
    whole = [year for year, short in known if not short]
    if whole:
        return max((min(whole) + max(whole)) // 2 - 49, 1)
    years = sorted({year % 100 for year, _ in known}) or [0]
    hole, last = max(
        ((b - a) % 100 or 100, a) for a, b in zip(years, [*years[1:], years[0]], strict=True)
    )
    return USUAL_FIRST_YEAR + (last - USUAL_FIRST_YEAR) % 100 + hole // 2 - 99


def hours(word: str) -> float:
    """Since midnight. NaN if the word is no time of day."""
    parts = _TIME_OF_DAY.fullmatch(key(word))
    if not parts or int(parts[1]) > (12 if parts[4] else 24):
        return math.nan
    hour = int(parts[1]) % 12 + 12 * (parts[4] == "p") if parts[4] else int(parts[1])
    return hour + int(parts[2]) / 60 + float(parts[3] or 0) / 3600

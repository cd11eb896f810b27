"""One date or one time of day, however it is spelled."""

import datetime
import re
from typing import NamedTuple

from foxhunt_jax.market.clock import DAY, SECOND
from foxhunt_jax.market.instrument import known_zone

YEARS = range(1900, 2200)
MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
MONTHS = {name: number for number, name in enumerate(MONTH_NAMES, 1)}
# Only these abbreviations mean one thing to a futures trader.
OFFSET_HOURS = {"Z": 0, "UTC": 0, "GMT": 0, "EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "PST": -8, "PDT": -7}

_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
_MONTH = rf"(?:{'|'.join(MONTHS)})[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
DATE = (
    rf"{_WEEKDAY}(?:\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|(?:19|20|21)\d{{6}}|\d{{4}}[-/ ]{_MONTH}[-/ ]\d\d?"
    rf"|(?:{_DAY}\.?[-/ ]?{_MONTH}|{_MONTH}[-/ ]{_DAY}),?[-/ ]?(?:\d{{4}}|\d\d))"
)
CLOCK = re.compile(
    r"(?:(?P<h>\d\d?):(?P<m>\d\d)(?::(?P<s>\d\d))?|(?P<H>\d\d)(?P<M>\d\d)(?P<S>\d\d)?)(?:[.,](?P<fraction>\d{1,9}))?"
    r" *(?P<half>[ap]\.?m\.?)? *(?P<zone>[a-z][a-z_/]*)? *(?:(?P<sign>[-+])(?P<oh>\d\d?):?(?P<om>\d\d)?)?",
    re.IGNORECASE,
)
DATE_THEN_CLOCK = rf"(?i)^\s*(?P<date>{DATE})(?P<clock>(?:[\sT,_-].*|\d{{4}}|\d{{6}})?)$"
_MONTH_NAME = re.compile("|".join(MONTHS))
_DATE = re.compile(DATE, re.IGNORECASE)
_STAMP = re.compile(rf"{DATE}(?:[\sT,_-]*{CLOCK.pattern})?|\d{{9,19}}(?:\.\d*)?", re.IGNORECASE)


class Clock(NamedTuple):
    nanoseconds: int  # since midnight; on UTC's clock if the text gave an offset
    zone: str | None


def is_stamp(text: str) -> bool:
    return _STAMP.fullmatch(text) is not None


def depends_on_order(text: str) -> bool:
    """Whether the day and the month are both numbers that come before the year."""
    return re.search(r"(?<![\d/.-])\d\d?[-/.]\d\d?[-/.]\d", text) is not None


def parse_date(text: str, order: str) -> int | None:
    """Nanoseconds from 1970 to the date's midnight, or None if it is no date in this order."""
    if not _DATE.fullmatch(text):
        return None
    parts = re.findall(r"\d+", text)
    if named := _MONTH_NAME.search(text.lower()):
        parts.insert(1, str(MONTHS[named[0]]))
        order = "dmy"
    if len(parts) == 1:
        parts = [parts[0][:4], parts[0][4:6], parts[0][6:]]
    fields = dict(zip("ymd" if len(parts[0]) == 4 else order, parts, strict=False))
    try:
        date = datetime.date(_year(fields["y"]), int(fields["m"]), int(fields["d"]))
    except ValueError:
        return None
    return (date - datetime.date(1970, 1, 1)).days * DAY if date.year in YEARS else None


def _year(digits: str) -> int:
    return datetime.datetime.strptime(digits, "%y").year if len(digits) == 2 else int(digits)


def parse_clock(text: str) -> Clock | None:
    """A time of day with its zone, or None if it is not one."""
    if not (match := CLOCK.fullmatch(text)):
        return None
    hour, minute, second = (int(match[key] or match[key.upper()] or 0) for key in "hms")
    if match["half"]:
        if not 1 <= hour <= 12:
            return None
        hour = hour % 12 + 12 * (match["half"][0] in "pP")
    if minute > 59 or second > 59 or (hour, minute, second) > (24, 0, 0):
        return None
    try:
        offset, zone = _zone(match)
    except ValueError:
        return None
    fraction = int((match["fraction"] or "").ljust(9, "0"))
    return Clock((hour * 3600 + minute * 60 + second - offset) * SECOND + fraction, zone)


def _zone(match: re.Match) -> tuple[int, str | None]:
    """The seconds ahead of UTC, and the zone that is left once they are taken off."""
    if match["sign"]:
        return int(match["sign"] + "1") * (int(match["oh"]) * 3600 + int(match["om"] or 0) * 60), "UTC"
    if not match["zone"]:
        return 0, None
    hours = OFFSET_HOURS.get(match["zone"].upper())
    return (0, known_zone(match["zone"])) if hours is None else (hours * 3600, "UTC")

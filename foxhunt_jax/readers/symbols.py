"""One symbol, as an exchange or a vendor spells it: its root, and the month of its contract if it names one."""

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from foxhunt_jax.market.presets.names import AMERICAN_NAMES, OTHER_NAMES
from foxhunt_jax.market.presets.table import MONTH_CODES, PRESETS
from foxhunt_jax.readers.times.spellings import MONTHS

KNOWN_ROOTS = {*PRESETS, *OTHER_NAMES}
NEAR_MONTHS = 60  # ahead of a bar, within which its contract most likely expires
LEG = rf"[{MONTH_CODES}]\d{{1,4}}"
_TAIFEX_MONTH_CODES = "ABCDEFGHIJKL"

_VENUE = (
    r"(?:CME|CBOT|CBT|NYMEX|NYM|COMEX|CMX|GLOBEX|XCME|XCBT|XNYM|XCEC|ICE|ICEUS|ICEEU|ICEEUR|NYBOT|NYB|IFUS|IFEU"
    r"|EUREX|XEUR|HKEX|HKFE|HK|SGX|JPX|OSE|TAIFEX|B3|BMFBOVESPA|NSE|NFO"
    r"|SHFE|SHF|XSGE|CFFEX|CFX|CFE|CCFX|INE|XINE|DCE|XDCE|CZCE|CZC|ZCE|XZCE|GFEX)"
)
_PREFIX = rf"(?:KQ\.[MI]@)?{_VENUE}(?:_MINI)?(?:_DLY?)?[:.](?!\w\.\d+$)|CON\.F\.US\.|F\.US\.|[@/&]"
_SUFFIX = rf"(?:_FUT)?[-.:_ ]{_VENUE}| INDEX| COMDTY"
_DECORATION = re.compile(rf"^(?:{_PREFIX})|(?:{_SUFFIX})$")

_KNOWN = "|".join(sorted(KNOWN_ROOTS, key=lambda root: (-len(root), root)))
_ROOT = rf"(?P<root>{_KNOWN}|[A-Z]\w{{0,3}}?|\d[A-Z]\w?)"
_NAME = rf"(?P<name>{'|'.join(MONTHS).upper()})"
_CODE = rf"(?P<code>[{MONTH_CODES}])"
_MONTH = r"(?P<month>0[1-9]|1[0-2])"
_YEAR = r"(?:19|20)\d\d"
OUTRIGHTS = [
    re.compile(pattern)
    for pattern in (
        r"(?P<root>TXF|MXF|TMF)(?P<taifex_code>[A-L])(?P<year>\d)",  # TXFC4
        rf"(?P<root>[A-Z][A-Z&-]*) ?(?P<year>\d\d){_NAME} ?FUT",  # NIFTY24MARFUT
        rf"(?P<root>[A-Z][A-Z&-]*) ?\d\d{_NAME}(?P<year>\d\d) ?F(?:UT)?",  # NIFTY28MAR24FUT
        rf"(?:{_ROOT}[ _.]?)??{_NAME}[ '-]?(?P<year>\d\d|\d{{4}})",  # ES MAR24
        rf"(?:{_ROOT} )?\d\d?-{_NAME}-(?P<year>\d\d|{_YEAR})",  # 28-MAR-2024
        rf"(?:{_ROOT}[ _.]?)?{_CODE}(?P<year>\d\d?|{_YEAR})",  # ESH4, ES_H24
        rf"{_ROOT}[-_](?P<year>{_YEAR}){_CODE}",  # ES-2024H
        rf"(?:{_ROOT}[ _])?{_MONTH}-(?P<year>\d\d)",  # ES 03-24
        rf"(?:{_ROOT}[ _-]?)??(?P<year>{_YEAR})[-/]?{_MONTH}(?:[-/]?\d\d)?(?: 00:00:00)?",  # 202403, TX 2024-03-20
        rf"(?P<root>{_KNOWN}|[A-Z]{{1,4}}) ?(?P<year>\d\d){_MONTH}",  # RB2405
        rf"(?P<root>[A-Z]{{2}})(?P<year>\d){_MONTH}",  # SR405, in Zhengzhou
    )
]
# ES=F, ES1!, ES#C, ES.c.0, ES.FUT, ES.D, ES=107XN, ES ##-##, ES*0, ES_CCB, WIN$N, NIFTY-I, HSImain
_ENDING = r"=F|\d!|#C?|\.[CVN]\.\d+|\.FUT|\.D|=\d+\w*| ##-##|\*\d|_CCB|[$@][ND]?|-I{1,3}|MAIN"
CONTINUOUS = re.compile(rf"(?P<root>\d?[A-Z][A-Z0-9]{{0,9}}?)(?:{_ENDING})?")
# Endings that could be part of a root, or a contract's month, so that they count only after a root that is known:
# RB0, NQ1, ESc1, TXFR1, WINFUT, RB888, RB9999, RBL8
_KNOWN_CONTINUOUS = re.compile(rf"(?P<root>{_KNOWN})(?:[01]|[CR][12]|FUT|000|88[89]?|8888|99|999|9999|L[89])?")
NOT_OUTRIGHT = re.compile(
    "|".join(
        (
            rf".*{LEG} ?[-/] ?\w*{LEG}.*|\w+ \d\d-\d\d {LEG}",  # calendar spreads
            r".*\d{6}(?:W\d)?/\d{6}.*|(?:SPC? )?[A-Z]+\d{3,4}[-&][A-Z]+\d{3,4}",  # 202411/202412, SP RB2405&RB2410
            r"\w+:\w\w[ :].*",  # CME's strategies, such as CL:BF F5-G5-H5 and UD:1V: GN 123
            rf"\w+{LEG} [CP]\d+|[A-Z]+\d{{3,4}}-?[CP]-?\d+|[A-Z]+\d\d\w+\d[CP]E",  # options
            r".*\d{6}W\d",  # weekly contracts, which never take the lead
        )
    )
)


class Contract(NamedTuple):
    root: str = ""
    expiry: int = 0  # months since the year 0; 0 if unknown
    name: str = ""  # empty for a series that names no contract
    is_outright: bool = True


@functools.lru_cache  # a live account asks for its own symbol's root at every bar
def parse_symbol(symbol: str, month: int) -> Contract:
    """`month` is that of the bar, which settles a short year. With 0, only the root can be relied on."""
    text = _DECORATION.sub("", symbol.upper())
    names = OTHER_NAMES | AMERICAN_NAMES if symbol.startswith("@") else OTHER_NAMES
    if NOT_OUTRIGHT.fullmatch(text):
        return Contract(is_outright=False)
    best = max(_readings(text, month), key=lambda reading: _likelihood(reading, month), default=None)
    if best is None:
        return Contract(text if re.search("[A-Z]", text) else "")
    return best._replace(root=names.get(best.root, best.root))


def _readings(text: str, month: int) -> Iterator[Contract]:
    """IF2003 is March 2020 of IF, but could be January 2003 of I."""
    if match := _KNOWN_CONTINUOUS.fullmatch(text):
        yield Contract(match["root"])
        return
    matches = [match for pattern in OUTRIGHTS if (match := pattern.fullmatch(text))]
    for match in matches:
        yield Contract((match["root"] or "").rstrip("_"), _expiry(match.groupdict(), month))
    if not matches and (match := CONTINUOUS.fullmatch(text)):
        yield Contract(match["root"])


def _likelihood(reading: Contract, month: int) -> tuple[bool, bool]:
    is_near = bool(month) and month - 1 <= reading.expiry <= month + NEAR_MONTHS
    return is_near, reading.root in KNOWN_ROOTS


def _expiry(fields: dict[str, str], month: int) -> int:
    """A year of one digit is the first that fits and had not expired by `month`. One of two is within fifty years."""
    digits = len(fields["year"])
    expiry = int(fields["year"]) * 12 + _month_of_year(fields)
    if digits == 4:
        return expiry
    cycle = 10**digits * 12
    earliest = month - (1 if digits == 1 else 50 * 12)
    return earliest + (expiry - earliest) % cycle


def _month_of_year(fields: dict[str, str]) -> int:
    """January is 0."""
    if "code" in fields:
        return MONTH_CODES.index(fields["code"])
    if "taifex_code" in fields:
        return _TAIFEX_MONTH_CODES.index(fields["taifex_code"])
    if "name" in fields:
        return MONTHS[fields["name"].lower()] - 1
    return int(fields["month"]) - 1

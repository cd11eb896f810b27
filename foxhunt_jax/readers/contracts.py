"""Which root and contract each row is of."""

import functools
import re
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
import pandas as pd

from foxhunt_jax.errors import InputError
from foxhunt_jax.market.clock import DAY
from foxhunt_jax.market.instrument import PRESETS
from foxhunt_jax.readers.times.spellings import MONTHS

MONTH_CODES = "FGHJKMNQUVXZ"
# The names that CQG and TradeStation have for the presets.
OTHER_NAMES = {"EP": "ES", "ENQ": "NQ", "CLE": "CL", "GCE": "GC", "TYA": "ZN", "TY": "ZN", "USA": "ZB", "EU6": "6E"}

_ROOT = r"(?P<root>[A-Z]\w{0,3}?|\d[A-Z]\w?)"
_NAMED_MONTH = rf"(?P<name>{'|'.join(MONTHS).upper()})"
_VENUE = r"(?:CME|CBOT|CBT|NYMEX|NYM|COMEX|CMX|GLOBEX|XCME|XCBT|XNYM|XCEC)"
_DECORATION = re.compile(
    rf"^(?:{_VENUE}(?:_MINI)?(?:_DL)?:|CON\.F\.US\.|F\.US\.|[@/])|(?:[-.:_ ]{_VENUE}| INDEX| COMDTY)$"
)
OUTRIGHTS = [
    re.compile(rf"(?:{_ROOT}[ _.]?)??{_NAMED_MONTH}[ '-]?(?P<year>\d\d|\d{{4}})"),  # ES MAR24
    re.compile(rf"(?:{_ROOT}[ _.]?)?(?P<code>[{MONTH_CODES}])(?P<year>\d\d?|\d{{4}})"),  # ESH4, ES_H24
    re.compile(rf"(?:{_ROOT}[ _])?(?P<month>0[1-9]|1[0-2])-(?P<year>\d\d)"),  # ES 03-24
    # 202403, 2024-03-15
    re.compile(rf"(?:{_ROOT}[ _])?(?P<year>(?:19|20)\d\d)-?(?P<month>0[1-9]|1[0-2])(?:-?\d\d)?(?: 00:00:00)?"),
]
CONTINUOUS = re.compile(r"(?P<root>\d?[A-Z][A-Z0-9]{0,7}?)(?:=F|\d!|#C?|\.[CVN]\.\d+|\.FUT|\.D|=\d+\w*| ##-##)?")
_LEG = rf"[{MONTH_CODES}]\d{{1,4}}"
# Calendar spreads, the exchange's strategies such as CL:BF F5-G5-H5 and UD:1V: GN 123, and options.
NOT_OUTRIGHT = re.compile(rf".*{_LEG} ?[-/] ?\w*{_LEG}.*|\w+:\w\w[ :].*|\w+ \d\d-\d\d {_LEG}|\w+{_LEG} [CP]\d+")


class Contract(NamedTuple):
    root: str = ""
    expiry: int = 0  # months since the year 0; 0 if unknown
    name: str = ""  # empty for a series that names no contract
    is_outright: bool = True


def identify(rows: pd.DataFrame) -> tuple[np.ndarray, list[Contract]]:
    """A code for each row, and each code's contract. A short year needs a date, so a code is a label in a month."""
    labels = rows["label"].array
    if len(labels.categories) == 1:
        only = parse_label(labels.categories[0], 0)
        if not only.expiry:
            return np.zeros(len(rows), np.int8), [only]
    day = rows["time"].to_numpy() // DAY
    codes, pairs = pd.factorize(day * len(labels.categories) + labels.codes)
    days, label_codes = np.divmod(pairs, len(labels.categories))
    months = days.astype("M8[D]").astype("M8[M]").astype(int) + 1970 * 12
    merged, pairs = pd.factorize(months * len(labels.categories) + label_codes)
    months, label_codes = np.divmod(pairs, len(labels.categories))
    return merged[codes], list(map(parse_label, labels.categories[label_codes].tolist(), months.tolist()))


@functools.lru_cache(maxsize=2**14)
def parse_label(label: str, month: int) -> Contract:
    """The contract of a row with this `label` whose bar fell in `month`."""
    symbol, contract, number, _ = label.split("\t")
    by_symbol = parse_symbol(symbol, month)
    by_contract = parse_symbol(contract, month)
    root = by_contract.root or by_symbol.root
    expiry = by_contract.expiry or by_symbol.expiry
    if expiry:
        name = f"{root}{MONTH_CODES[expiry % 12]}{expiry // 12 % 100:02}"
    elif contract or number:  # Databento's continuous symbols keep their name through a roll, and change their number
        name = f"{root} {contract or number}".strip()
    else:
        name = ""
    return Contract(root, expiry, name, is_outright=by_symbol.is_outright and by_contract.is_outright)


def parse_symbol(symbol: str, month: int) -> Contract:
    text = _DECORATION.sub("", symbol.upper())
    if NOT_OUTRIGHT.fullmatch(text):
        return Contract(is_outright=False)
    for pattern in OUTRIGHTS:
        if match := pattern.fullmatch(text):
            return Contract(_root(match), _expiry(match.groupdict(), month))
    if match := CONTINUOUS.fullmatch(text):
        return Contract(_root(match))
    return Contract(text if re.search("[A-Z]", text) else "")


def _root(match: re.Match) -> str:
    root = (match["root"] or "").rstrip("_")
    return OTHER_NAMES.get(root, root)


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
    if "name" in fields:
        return MONTHS[fields["name"].lower()] - 1
    return int(fields["month"]) - 1


def contracts_in_names(paths: list[str], symbol: str | None) -> list[str | None]:
    """The contract that each file is named for, as in ESH24.csv, ES_H24_1min.txt or ES 03-24.Last.txt.

    ES_H1 and ES_M15 are also how MetaTrader names bar sizes, so they count only among other contracts.
    """
    roots = "|".join(map(re.escape, {*PRESETS, *OTHER_NAMES, *filter(None, [symbol])}))
    pattern = re.compile(rf"(?<![A-Z\d])(?:{roots})(?:[ _.]?{_LEG}| \d\d-\d\d)(?![A-Z\d])")
    matches = [pattern.search(PurePath(path).name.upper()) for path in paths]
    names = [match[0] if match else None for match in matches]
    are_bar_sizes = all(re.search(r"[ _.](H[1-8]|H12|M[1-6]|M1[025]|M[23]0)$", name) for name in names if name)
    return [None] * len(paths) if are_bar_sizes else names


def presets_in_name(path: str) -> set[str]:
    """Those that are words of a file's name, as in NQ_1min.csv."""
    return PRESETS.keys() & re.split(r"[\W_]+", PurePath(path).name.upper())


def preset_in_name(path: str) -> str | None:
    """None unless there is just one."""
    named = presets_in_name(path)
    return named.pop() if len(named) == 1 else None


def choose_root(contracts: list[Contract], wanted: str | None, where: str) -> str | None:
    """The root to keep; `where` names the files."""
    roots = sorted({contract.root for contract in contracts if contract.is_outright} - {""})
    if wanted and roots and wanted not in roots:
        raise InputError(
            f"{where}: the symbols are of {', '.join(roots[:8])}, not {wanted}. "
            f"Use --instrument {roots[0]}, or correct the symbols."
        )
    if not wanted and len(roots) > 1:
        raise InputError(f"{where}: the symbols are of {', '.join(roots[:8])}. Choose one with --instrument.")
    return wanted or next(iter(roots), None)

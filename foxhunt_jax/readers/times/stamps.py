"""A table's time columns to instants."""

import re
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from foxhunt_jax.errors import InputError
from foxhunt_jax.market.clock import DAY, SECOND
from foxhunt_jax.readers.formats import vendors
from foxhunt_jax.readers.formats.numbers import is_dated, is_number, is_numeric, is_text, read_numbers
from foxhunt_jax.readers.formats.table import Table, distinct_texts, plain
from foxhunt_jax.readers.times.seconds import without_seconds
from foxhunt_jax.readers.times.spellings import DATE, DATE_THEN_CLOCK, depends_on_order, parse_clock, parse_date

NOT_A_TIME = 'which is not a date or a time. Correct the row; "2024-03-08 14:30:00" is always understood.'
UNIT_NANOSECONDS = {"s": SECOND, "ms": 10**6, "us": 10**3, "ns": 1}
EPOCH_SECONDS = (3e8, 4e9)  # 1979 to 2096: narrow enough that the size of a number tells its unit
SPREADSHEET_DAYS = (20_000, 80_000)  # 1954 to 2119
SPREADSHEET_1970 = 25_569
LONGEST_STAMP = 99  # characters
TYPED_NANOSECONDS = (-22 * 10**17, 72 * 10**17)  # about 1900 to 2200

Codes = NDArray[np.int32]


class Stamps(NamedTuple):
    time: NDArray[np.int64]  # nanoseconds since 1970 on the clock of `zone`; arbitrary in rows that are not used
    zone: str | None  # None where the file does not say
    has_clock: bool  # False for bare dates
    is_epoch: bool = False  # the file counts from 1970, and so does not say its zone


class TimeScale(NamedTuple):
    """A way to write a time as a number, which is told from the others by the number's size."""

    low: float
    high: float
    unit: int  # nanoseconds
    zero: int  # the number for 1970
    precision: int  # nanoseconds
    zone: str | None


def _epoch_scale(unit: int) -> TimeScale:
    low, high = (seconds * (SECOND / unit) for seconds in EPOCH_SECONDS)
    return TimeScale(low, high, unit=unit, zero=0, precision=10**3, zone="UTC")


# A float is good to about a microsecond here, and a spreadsheet prints its days to about a second.
TIME_SCALES = (
    TimeScale(*SPREADSHEET_DAYS, unit=DAY, zero=SPREADSHEET_1970, precision=SECOND, zone=None),
    *map(_epoch_scale, UNIT_NANOSECONDS.values()),
)


def time_columns(table: Table) -> list[str]:
    """The column of stamps, or that of dates and that of times of day; empty if there is none."""
    name = table.find(*vendors.TIME)
    if name is None:
        return [each for each in table.names if _is_unnamed_index(table, each)][:1]
    clock = table.find(*vendors.CLOCK) if plain(name) in vendors.DATE else None
    if clock is None:
        return [name]
    return [clock] if _holds_dates(table.cells[clock]) else [name, clock]


def read_stamps(
    table: Table, is_used: NDArray[np.bool_], date_order: str | None, epoch_zone: str | None = None
) -> Stamps:
    """The stamps as written. Every row that `is_used` must have one. Epochs are UTC unless `epoch_zone` is given."""
    names = time_columns(table)
    if not names:
        raise InputError(f"{table.source} has no time column among {table.names[:12]}. Name it timestamp.")
    for name in names:
        if table.cells[name].null_count:
            table.refuse_any(name, table.cells[name].is_null().to_numpy() & is_used, NOT_A_TIME)
    table, seconds = without_seconds(table, names[-1], is_clock=len(names) == 2)
    stamps = _read_column(table, names[0], is_used, date_order)
    if len(names) == 2:
        codes, texts = _clock_texts(table.cells[names[1]])
        clocks = _read_clocks(table, names[1], codes, texts, is_used)
        stamps = clocks._replace(time=stamps.time // DAY * DAY + clocks.time)
    if seconds is not None:
        stamps = stamps._replace(time=stamps.time + seconds)
    if stamps.is_epoch and epoch_zone:
        return stamps._replace(zone=epoch_zone)
    if stamps.zone is None and plain(names[0]) in vendors.UTC_TIME:
        return stamps._replace(zone="UTC")
    return stamps


def _is_unnamed_index(table: Table, name: str) -> bool:
    """Whether a column may be times that pandas wrote from an index with no name."""
    column = table.cells[name]
    return plain(name) in ("", "index", "unnamed0") and not is_numeric(column) and column.null_count < len(column)


def _first_text(column: pa.ChunkedArray) -> str:
    first = column.slice(0, 1000).drop_null().slice(0, 1)
    return first.cast(pa.string())[0].as_py() if len(first) else ""


def _holds_dates(column: pa.ChunkedArray) -> bool:
    text = _first_text(column).strip()
    is_compact_clock = re.fullmatch(r"\d{1,6}[.,]\d+|[0-2]\d{8}", text)  # 93015.25, or with milliseconds 093015250
    return len(text) > 8 and parse_clock(text) is None and not is_compact_clock


def _read_column(table: Table, name: str, is_used: NDArray[np.bool_], date_order: str | None) -> Stamps:
    column = table.cells[name]
    if is_dated(column):
        return _read_typed(table, name, is_used)
    if is_numeric(column) or (is_text(column) and is_number(_first_text(column).strip())):
        numbers = read_numbers(table, name)
        if stamps := _read_counted(table, name, numbers, is_used):
            return stamps
        column = pa.chunked_array([np.nan_to_num(numbers).clip(0, 1e18).astype(np.int64)])  # such as 20240308
    elif not is_text(column):
        table.refuse(name, 0, NOT_A_TIME)
    dates, clocks = _split(column.cast(pa.large_string()).fill_null(""))
    date_codes, date_texts = distinct_texts(dates)
    midnights = _read_dates(table, name, date_codes, date_texts, is_used, date_order)
    clock_codes, clock_texts = distinct_texts(clocks)
    stamps = _read_clocks(table, name, clock_codes, [text.lstrip("Tt,_- ") for text in clock_texts], is_used)
    return stamps._replace(time=midnights + stamps.time)


def _read_typed(table: Table, name: str, is_used: NDArray[np.bool_]) -> Stamps:
    column = table.cells[name]
    is_date = pa.types.is_date(column.type)
    if is_date:
        column = column.cast(pa.timestamp("ms"))
    counts = column.cast(pa.int64()).fill_null(0).to_numpy()
    unit = UNIT_NANOSECONDS[column.type.unit]
    earliest, latest = TYPED_NANOSECONDS
    is_far = (counts < earliest // unit) | (counts > latest // unit)
    table.refuse_any(name, is_far & is_used, "which is not between the years 1900 and 2200. Correct the row.")
    return Stamps(counts * unit, "UTC" if column.type.tz else None, has_clock=not is_date)


def _read_counted(table: Table, name: str, numbers: NDArray[np.float64], is_used: NDArray[np.bool_]) -> Stamps | None:
    """Times counted from 1970 or in a spreadsheet's days, or None if the numbers are not of that size."""
    first = numbers[is_used.argmax()]
    scale = next((scale for scale in TIME_SCALES if scale.low <= first < scale.high), None)
    if scale is None:
        return None
    is_in_range = (scale.low <= numbers) & (numbers < scale.high)
    table.refuse_any(name, is_used & ~is_in_range, NOT_A_TIME)
    column = table.cells[name]
    if pa.types.is_integer(column.type):  # a float would lose the nanoseconds
        counts = column.fill_null(0).to_numpy().astype(np.int64, copy=False)
        return Stamps((counts - scale.zero) * scale.unit, scale.zone, has_clock=True, is_epoch=bool(scale.zone))
    since_1970 = np.where(is_used, numbers, scale.zero) - scale.zero
    steps = np.rint(since_1970 * (scale.unit / scale.precision)).astype(np.int64)
    return Stamps(steps * scale.precision, scale.zone, has_clock=True, is_epoch=bool(scale.zone))


def _split(column: pa.ChunkedArray) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
    """Dates and times of day apart. Where they always part at one place, slicing is many times faster."""
    first = re.match(DATE_THEN_CLOCK, _first_text(column))
    if first and pc.all(pc.string_is_ascii(column)).as_py():
        dates, clocks = _cut_at(column, first.end("date"))
        if _all_match(dates, rf"(?i)(?:{DATE})?") and _all_match(clocks, r"(?:[ T].*)?"):
            return dates, clocks
    parts = pc.extract_regex(column, DATE_THEN_CLOCK)
    return pc.struct_field(parts, "date"), pc.struct_field(parts, "clock")


def _cut_at(column: pa.ChunkedArray, place: int) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
    raw = column.cast(pa.large_binary())
    with ThreadPoolExecutor() as pool:  # Arrow lets go of the GIL
        before = pool.submit(_encoded_slice, raw, 0, place)
        after = pool.submit(_encoded_slice, raw, place, LONGEST_STAMP)
    return before.result(), after.result()


def _encoded_slice(raw: pa.ChunkedArray, start: int, stop: int) -> pa.ChunkedArray:
    return pc.binary_slice(raw, start, stop).cast(pa.large_string()).dictionary_encode()


def _all_match(encoded: pa.ChunkedArray, pattern: str) -> bool:
    texts = encoded.unify_dictionaries().chunk(0).dictionary
    return pc.all(pc.match_substring_regex(texts, f"^{pattern}$")).as_py()


def _clock_texts(column: pa.ChunkedArray) -> tuple[Codes, list[str]]:
    """A spreadsheet drops the leading zeros of 0930 and 093000."""
    codes, texts = distinct_texts(column)
    width = 6 if any(len(text) > 4 for text in texts) else 4
    return codes, [text.zfill(width) if text.isdigit() else text for text in texts]


def _rows_with(flags: list[bool], codes: Codes, is_used: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The used rows whose code is flagged."""
    if not any(flags):
        return np.zeros_like(is_used)
    return np.isin(codes, np.flatnonzero(flags), kind="sort") & is_used


def _read_clocks(table: Table, name: str, codes: Codes, texts: list[str], is_used: NDArray[np.bool_]) -> Stamps:
    clocks = [parse_clock(text or "00:00") for text in texts]  # spreadsheets leave midnight out
    table.refuse_any(name, _rows_with([clock is None for clock in clocks], codes, is_used), NOT_A_TIME)
    first = clocks[codes[is_used.argmax()]]
    zone = first.zone if first else None
    differs = _rows_with([clock is not None and clock.zone != zone for clock in clocks], codes, is_used)
    table.refuse_any(name, differs, "whose zone is not written like the first row's. Use one form.")
    nanoseconds = np.array([clock.nanoseconds if clock else 0 for clock in clocks])
    return Stamps(nanoseconds[codes], zone, has_clock=any(texts))


def _read_dates(
    table: Table, name: str, codes: Codes, texts: list[str], is_used: NDArray[np.bool_], date_order: str | None
) -> NDArray[np.int64]:
    """Day and month are settled by the whole column: the order in which fewer dates fail."""
    orders = [date_order or "mdy"]
    if not date_order and any(map(depends_on_order, texts)):
        orders.append("dmy")
    readings = [[parse_date(text, order) for text in texts] for order in orders]
    best, *others = sorted(readings, key=lambda dates: dates.count(None))
    table.refuse_any(name, _rows_with([date is None for date in best], codes, is_used), NOT_A_TIME)
    if others and others[0].count(None) == best.count(None):
        differs = _rows_with([a != b for a, b in zip(best, others[0], strict=True)], codes, is_used)
        cure = 'Set data.date_order to "dmy" or "mdy".'
        table.refuse_any(name, differs, f"and no row shows if the day or the month is first. {cure}")
    return np.array([date or 0 for date in best])[codes]

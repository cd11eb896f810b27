"""One table to rows of a common form."""

import dataclasses
import functools
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from foxhunt_jax.errors import InputError, nearest
from foxhunt_jax.market.bars import FOLLOWS_ROLL
from foxhunt_jax.market.clock import DAY
from foxhunt_jax.market.config import DataConfig, Stamp
from foxhunt_jax.market.rows import EXTRA, PRICES, UNADJUSTED, with_columns
from foxhunt_jax.readers import vendors
from foxhunt_jax.readers.formats.dbn import is_in_billionths, without_no_price
from foxhunt_jax.readers.formats.numbers import is_numeric, is_text, read_numbers, settle_decimal
from foxhunt_jax.readers.formats.table import Table, distinct_texts, place, plain
from foxhunt_jax.readers.times.stamps import Stamps, read_stamps, time_columns
from foxhunt_jax.readers.times.zones import to_utc


@dataclass(frozen=True)
class Source:
    """How one file was read."""

    name: str
    first_line: int | None
    length: int  # blank rows included
    rows: int
    vendor: vendors.Vendor
    stamp: Stamp
    zone: str | None  # None where neither the file nor the user says
    is_dates: bool
    has_clock: bool  # False for bare dates
    dropped: Counter[str]
    notes: tuple[str, ...]


def locate(sources: list[Source], row: int) -> str:
    """The file and line of a row, counted through all of `sources`."""
    for source in sources:
        if row < source.length:
            break
        row -= source.length
    return place(source.name, source.first_line, row)


def read_rows(table: Table, config: DataConfig) -> tuple[pd.DataFrame, Source]:
    """Time, prices, volume, `label` and the extra columns, indexed by row. Times are UTC if the zone is known."""
    names = {role: _price_column(table, role) for role in reversed(PRICES)}
    table = _with_decimal(table, list(names.values()), config.decimal)
    prices = _read_prices(table, names)
    is_used = _has_prices(table, names, prices)
    stamps = read_stamps(table, is_used, config.date_order)
    columns = {
        "time": stamps.time,
        **prices,
        "volume": _read_volume(table),
        "label": _read_labels(table),
        **_read_unadjusted(table),
        **_read_roll_marks(table),
        **_read_extras(table, config, list(names.values())),
    }
    rows = pd.DataFrame(columns, copy=False)
    if not is_used.all():
        rows = rows[is_used]

    vendor = vendors.recognise(table)
    stamp = config.stamp or vendor.stamp
    time, zone, is_dates = _place_in_time(table, rows, stamps, stamp, config.timezone)
    has_time = table.cells[time_columns(table)[0]].is_valid().to_numpy()
    unpriced = int((has_time & ~is_used).sum())
    source = Source(
        name=table.source,
        first_line=table.first_line,
        length=len(table.cells),
        rows=len(rows) + unpriced,
        vendor=vendor,
        stamp=stamp,
        zone=zone,
        is_dates=is_dates,
        has_clock=stamps.has_clock,
        dropped=Counter({"with no prices": unpriced}),
        notes=table.notes,
    )
    return with_columns(rows, time=time), source


def _price_column(table: Table, role: str) -> str:
    if name := table.find(*vendors.PRICES[role]):
        return name
    raise InputError(
        f"{table.source} has no {role} column among {table.names[:12]}. "
        "Name the columns timestamp, open, high, low, close and volume."
    )


def _with_decimal(table: Table, names: list[str], decimal: str | None) -> Table:
    """Prices held as text in a frame settle the decimal mark together."""
    texts = [table.cells[name][:1000].drop_null().to_pylist() for name in names if is_text(table.cells[name])]
    sample = (cell.strip() for cells in texts for cell in cells)
    decimal = table.decimal or decimal or settle_decimal(table.source, sample)
    return dataclasses.replace(table, decimal=decimal)


def _read_prices(table: Table, names: dict[str, str]) -> dict[str, NDArray[np.float64]]:
    prices = {role: read_numbers(table, names[role]) for role in PRICES}
    if table.is_fixed_point or is_in_billionths(table, names["close"], prices["close"]):
        prices = {role: price / 1e9 for role, price in prices.items()}
    return {role: without_no_price(price) for role, price in prices.items()}


def _has_prices(table: Table, names: dict[str, str], prices: dict[str, NDArray[np.float64]]) -> NDArray[np.bool_]:
    is_missing = {role: np.isnan(price) for role, price in prices.items()}
    has_any = ~np.logical_and.reduce(list(is_missing.values()))
    if not has_any.any():
        raise InputError(f"{table.source} is empty: no row has prices. Export it again.")
    for role, missing in is_missing.items():
        table.refuse_any(names[role], missing & has_any, "but the row has other prices. Fill it in or delete the row.")
    return has_any


def _read_volume(table: Table) -> NDArray[np.float64]:
    """The first kind of volume that the file fills in. Interactive Brokers writes −1 for none."""
    volume = np.broadcast_to(np.nan, len(table.cells))
    kinds = [*((alias,) for alias in vendors.VOLUME), *vendors.VOLUME_PARTS]  # each is the sum of its columns
    for aliases in kinds:
        names = [name for name in map(table.find, aliases) if name]
        if len(names) == len(aliases):
            volume = functools.reduce(np.add, [read_numbers(table, name, is_count=True) for name in names])
            table.refuse_any(names[0], volume > 1e30, "which is too large for a volume. Correct the row.")
            if (volume > 0).any():
                break
    return np.where(volume < 0, np.nan, volume) if (volume < 0).any() else volume


def _read_unadjusted(table: Table) -> dict[str, NDArray[np.float64]]:
    name = table.find(*vendors.UNADJUSTED)
    return {} if name is None else {UNADJUSTED: read_numbers(table, name)}


def _read_roll_marks(table: Table) -> dict[str, NDArray[np.bool_]]:
    name = table.find(plain(FOLLOWS_ROLL))
    return {} if name is None else {FOLLOWS_ROLL: read_numbers(table, name) > 0}


def _read_labels(table: Table) -> pd.Categorical:
    """What each row says of its symbol, its contract and Databento's number for it, joined by tabs."""
    codes = np.zeros(len(table.cells), np.int8)
    labels = [""]
    for aliases in (vendors.SYMBOL, vendors.CONTRACT, ("instrumentid",)):
        if name := table.find(*aliases):
            codes, labels = _extended_labels(codes, labels, table.cells[name])
        labels = [label + "\t" for label in labels]
    merged, categories = pd.factorize(pd.Index(labels))
    return pd.Categorical.from_codes(codes if len(labels) == 1 else merged[codes], categories, validate=False)


def _extended_labels(codes: NDArray, labels: list[str], column: pa.ChunkedArray) -> tuple[NDArray, list[str]]:
    """Each row's label with its text in `column` added. Only the distinct pairs are joined."""
    text_codes, texts = distinct_texts(column)
    codes, pairs = pd.factorize(codes * np.int64(len(texts)) + text_codes)
    places = [divmod(pair, len(texts)) for pair in pairs]
    return codes, [labels[label] + texts[text].replace("\t", " ") for label, text in places]


def _read_extras(table: Table, config: DataConfig, prices: list[str]) -> dict[str, NDArray[np.float64]]:
    """The feature columns, and any other column of numbers that has no meaning of its own to the reader."""
    wanted = {feature: _feature_column(table, feature, config.key_of(feature)) for feature in config.file_columns}
    extras = {EXTRA + feature: _read_feature(table, name, config.key_of(feature)) for feature, name in wanted.items()}
    taken = {*wanted.values(), *prices, *time_columns(table)}
    ours = {*vendors.BOOKKEEPING, *vendors.VOLUME, *vendors.CONTRACT, *vendors.SYMBOL}
    for name, column in zip(table.names, table.cells.columns, strict=True):
        is_spare = name not in taken and plain(name) not in ours
        if is_spare and is_numeric(column) and column.null_count < len(column):
            extras[EXTRA + name] = column.cast("float64", safe=False).to_numpy()
    return extras


def _read_feature(table: Table, name: str, key: str) -> NDArray[np.float64]:
    try:
        return read_numbers(table, name)
    except InputError as error:
        raise InputError(f"{error} A column that {key} names must hold numbers.") from None


def _feature_column(table: Table, feature: str, key: str) -> str:
    found = [name for name in table.names if name.strip().casefold() == feature.strip().casefold()]
    if not found:
        raise InputError(
            f"{table.source} has no column {feature!r}; the nearest is {nearest(feature, table.names)!r}. "
            f"Correct {key}."
        )
    if len(found) > 1:
        raise InputError(f"{table.source} has several columns named {feature!r}. Rename all but one.")
    return found[0]


def _place_in_time(
    table: Table, rows: pd.DataFrame, stamps: Stamps, stamp: Stamp, given_zone: str | None
) -> tuple[NDArray[np.int64], str | None, bool]:
    """The times, their zone, and whether they are mere dates, which need no zone."""
    wall = rows["time"].to_numpy()
    if stamps.zone in (None, "UTC") and _are_dates(wall, stamps, stamp):
        return wall // DAY * DAY, "UTC", True
    zone = stamps.zone or given_zone
    if zone is None:
        return wall, None, False
    utc = to_utc(table, wall, zone, rows.index.to_numpy(), rows["label"].array.codes)
    return utc, zone, False


def _are_dates(wall: NDArray[np.int64], stamps: Stamps, stamp: Stamp) -> bool:
    """Daily bars are stamped at midnight, or by TradeStation at the settlement, which is on their own date too."""
    if len(wall) == 1:
        return not stamps.has_clock
    is_daily_close = stamp == "close" and stamps.zone is None
    clock = wall[0] % DAY if is_daily_close else 0
    if (wall[:1000] % DAY != clock).any():  # intraday bars show at once
        return False
    return bool((wall % DAY == clock).all())

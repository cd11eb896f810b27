"""What a feed delivers: one contract's bar at a time, in that contract's own prices."""

import functools
import math
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from foxhunt_jax.errors import InputError
from foxhunt_jax.market.config import DataConfig
from foxhunt_jax.market.instrument import Instrument
from foxhunt_jax.market.resample import resample
from foxhunt_jax.market.rows import EXTRA, PRICES, UNADJUSTED
from foxhunt_jax.readers import checks, vendors
from foxhunt_jax.readers.contracts import parse_label
from foxhunt_jax.readers.series import Series


class Quote(NamedTuple):
    time: int  # of the open, in nanoseconds
    contract: str  # empty where the feed names none
    open: int  # ticks, unshifted
    high: int
    low: int
    close: int
    volume: float  # NaN where the feed has none
    columns: dict[str, Any]  # the other fields, by their names in lower case
    is_roll: bool = False  # by `data.rolls`
    inner_gap: int = 0  # of a resampled bar: the largest jump between its short ones
    adjustment: int | None = None  # these prices less the feed's, where that gives an unadjusted close

    def unadjusted(self, adjustment: int) -> "Quote":
        prices = {name: getattr(self, name) + adjustment for name in PRICES}
        return self._replace(**prices, adjustment=adjustment)

    def repeats(self, other: "Quote") -> bool:
        return np.array_equal(self[2:7], other[2:7], equal_nan=True)


class Placeholder(NamedTuple):
    """A bar whose prices only stand for "no price"."""

    time: int


def stamp(time: int) -> pd.Timestamp:
    return pd.Timestamp(time, tz="UTC")


def instant(moment: Any, zone: str | None) -> int:
    """`zone` is that of a time that carries none."""
    try:
        time = pd.Timestamp(moment)
    except (ValueError, TypeError):
        raise InputError(f'{moment!r} is not a time. Write one like "2024-03-08 14:30-06:00".') from None
    if time.tz is None and (zone is None or time is pd.NaT):
        raise InputError(f"The time {moment} has no zone. Give it one, or set data.timezone.")
    return (time if time.tz else time.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")).value


def ticks(price: float, instrument: Instrument) -> int:
    exact = price / instrument.tick_size
    if not abs(exact) <= checks.MAX_TICKS or abs(exact - round(exact)) > 0.01:
        raise InputError(
            f"{price} is not on {instrument.symbol}'s grid of {instrument.tick_size:g}. Give unadjusted prices."
        )
    return round(exact)


def from_mapping(
    bar: Mapping[str, Any],
    instrument: Instrument,
    zone: str | None,
    has_no_prices: Callable[[list[float], float], bool],
) -> Quote | Placeholder | None:
    """None for a spread or an option. This takes microseconds, where the loader takes milliseconds."""
    fields = {str(key).strip().lower(): value for key, value in bar.items()}
    try:
        time, prices = instant(fields.pop("timestamp"), zone), [float(fields.pop(name)) for name in PRICES]
        volume = float(fields.pop("volume", math.nan))
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"A bar needs a timestamp, and numbers for open, high, low and close: {error}.") from None
    month = int(np.datetime64(time, "ns").astype("M8[M]").astype(int)) + 1970 * 12
    contract = parse_label(f"{fields.pop('symbol', '')}\t{fields.pop('contract', '')}\t\t", month)
    if not contract.is_outright:
        return None
    if contract.root not in ("", instrument.symbol):
        raise InputError(f"The run trades {instrument.symbol}, and this bar is {contract.root}. Give only its own.")
    if prices[1] <= prices[2] and has_no_prices(prices, volume):
        return Placeholder(time)
    opening, high, low, close = (ticks(price, instrument) for price in prices)
    if not low <= min(opening, close) <= max(opening, close) <= high or volume < 0 or volume == math.inf:
        raise InputError(f"The bar at {stamp(time)} is impossible: {prices}, with a volume of {volume}. Correct it.")
    quote = Quote(time, contract.name, opening, high, low, close, volume, fields)
    own_close = _unadjusted_close(fields)
    return quote.unadjusted(round(own_close / instrument.tick_size) - close) if math.isfinite(own_close) else quote


@functools.lru_cache
def _names_unadjusted_close(name: str) -> bool:
    return re.sub(r"[\W_]", "", name) in vendors.UNADJUSTED


def _unadjusted_close(fields: dict[str, Any]) -> float:
    """NaN if there is none."""
    value = next((fields[name] for name in fields if _names_unadjusted_close(name)), None)
    try:
        return math.nan if value in (None, "") else float(value)
    except (TypeError, ValueError):
        raise InputError(f"The unadjusted close {value!r} is no number. Correct it.") from None


def overlaps(series: Series) -> bool:
    """Whether two contracts have bars at one time, so that volume chooses between them."""
    return bool(series.every_contract["time"].duplicated().any())


def from_series(series: Series, config: DataConfig, since: int) -> list[Quote]:
    """Every contract's bars from the time `since`, in order."""
    rows = _side_by_side(series, config, since) if overlaps(series) else series.rows[series.rows["time"] >= since]
    rows = rows.assign(**{name: rows[name] + rows["shift"] for name in PRICES})
    names = [name if isinstance(name, str) else "" for name in rows["contract"]]
    extras = {name.removeprefix(EXTRA).strip().lower(): rows[name].tolist() for name in rows if name.startswith(EXTRA)}
    columns = [{name: values[row] for name, values in extras.items()} for row in range(len(rows))]
    time, *numbers, is_roll = (rows[name].tolist() for name in ("time", *PRICES, "volume", "is_roll"))
    inner_gaps = rows["inner_gap"].tolist() if "inner_gap" in rows else [0] * len(rows)
    adjustments: list[int | None] = [None] * len(rows)
    if UNADJUSTED in rows:
        adjustments = rows["shift"].tolist() if series.is_adjusted else [0] * len(rows)
    fields = zip(time, names, *numbers, columns, is_roll, inner_gaps, adjustments, strict=True)
    return list(map(Quote._make, fields))


def _side_by_side(series: Series, config: DataConfig, since: int) -> pd.DataFrame:
    assert series.instrument is not None
    rows, where = series.every_contract, series.journal.where
    end = series.rows["time"].iloc[-1] + series.step if config.end else math.inf
    rows = rows[(rows["time"] >= since) & (rows["time"] < end)].assign(is_roll=False, shift=0.0)
    if rows.empty:
        return rows
    rows = checks.in_ticks(checks.widen_ranges(rows, series.step >= 86_400e9, where)[0], series.instrument, where)
    rows = rows.assign(shift=np.int32(0))
    if series.is_adjusted and UNADJUSTED in rows:
        shift = (rows[UNADJUSTED] / series.instrument.tick_size).round() - rows["close"]
        rows = rows.assign(shift=shift.groupby(rows["contract"], observed=True).ffill().fillna(0).astype(np.int32))
    if not config.resample:
        return rows
    # The loader has checked that the short bars nest, so their size no longer matters.
    contracts = (own for _, own in rows.groupby("contract", observed=True))
    longer = [resample(own, 1, config.resample, series.calendar.exchange) for own in contracts]
    return pd.concat(longer).sort_values("time", kind="stable")

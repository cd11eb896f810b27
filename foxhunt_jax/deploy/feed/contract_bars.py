"""What a feed delivers: one contract's bar at a time, in that contract's own prices."""

import functools
import math
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from foxhunt_jax.deploy.feed.quotes import with_quote_columns
from foxhunt_jax.errors import InputError
from foxhunt_jax.market.bars import Bars
from foxhunt_jax.market.clock import DAY, month_number
from foxhunt_jax.market.config import DataConfig
from foxhunt_jax.market.instrument import Instrument
from foxhunt_jax.market.rolls.rule import have_overlap
from foxhunt_jax.market.rows import END, EXTRA, MAX_TICKS, PRICES, UNADJUSTED
from foxhunt_jax.market.sampling.finer import Part, split_into_parts
from foxhunt_jax.market.sampling.resample import resample
from foxhunt_jax.readers.contracts import parse_label, traded_as
from foxhunt_jax.readers.formats import vendors
from foxhunt_jax.readers.prices.grid import in_ticks
from foxhunt_jax.readers.rows import checks
from foxhunt_jax.readers.series.continuous import ContinuousSeries
from foxhunt_jax.readers.symbols import Contract

IS_ROLL = "is_roll"  # the field of a feed that names no contracts, but knows which bar is the first of a new one
TICK_TOLERANCE = 0.01  # of a tick, by which a price may be off the grid


class ContractBar(NamedTuple):
    time: int  # of the open, in nanoseconds
    contract: str  # empty where the feed names none
    open: int  # ticks, unshifted
    high: int
    low: int
    close: int
    volume: float  # NaN where the feed has none
    columns: dict[str, Any]  # the other fields, by `column_key`
    is_roll: bool = False  # by `data.rolls`
    inner_gap: int = 0  # of a resampled bar: the largest jump between its short ones
    adjustment: int | None = None  # these prices less the feed's, where that gives an unadjusted close
    end: int | None = None  # of an irregular bar, as in `Bars`
    roll_gap: int | None = None  # of an irregular bar after a roll; the feed has only the front contract's of those
    parts: tuple[Part, ...] | None = None  # of a resampled bar, as in the rule's `Bar`, but in ticks from its open

    @property
    def ohlcv(self) -> tuple[int, int, int, int, float]:
        return self.open, self.high, self.low, self.close, self.volume

    def column(self, name: str) -> float:
        """NaN if the bar has no number by that name."""
        value = self.columns.get(column_key(name))
        return float(value) if isinstance(value, int | float | np.number | np.bool_) else math.nan

    def unadjusted(self, adjustment: int) -> "ContractBar":
        prices = {name: getattr(self, name) + adjustment for name in PRICES}
        return self._replace(**prices, adjustment=adjustment)


class Placeholder(NamedTuple):
    """A bar whose prices only stand for "no price"."""

    time: int


@functools.lru_cache
def column_key(name: str) -> str:
    return name.strip().lower()


def stamp(time: int) -> pd.Timestamp:
    return pd.Timestamp(time, tz="UTC")


def parse_time(moment: Any, zone: str | None) -> int:
    """In nanoseconds. `zone` is that of a time that carries none."""
    try:
        time = pd.Timestamp(moment)
    except (ValueError, TypeError):
        raise InputError(f'{moment!r} is not a time. Write one like "2024-03-08 14:30-06:00".') from None
    if time.tz is not None:
        return time.value
    if zone is None or time is pd.NaT:
        raise InputError(f"The time {moment} has no zone. Give it one, or set data.timezone.")
    return time.tz_localize(zone, ambiguous=True, nonexistent="shift_forward").value


def from_mapping(
    row: Mapping[str, Any],
    instrument: Instrument,
    zone: str | None,
    has_no_prices: Callable[[list[float], float], bool],
) -> ContractBar | Placeholder | None:
    """None for a spread or an option. This takes microseconds, where the loader takes milliseconds."""
    fields = with_quote_columns({column_key(str(key)): value for key, value in row.items()})
    time, prices, volume = _pop_numbers(fields, zone)
    contract = _pop_contract(fields, time, instrument)
    if not contract.is_outright:
        return None

    has_range = prices[1] > prices[2]
    if not has_range and has_no_prices(prices, volume):
        return Placeholder(time)
    opening, high, low, close = (_to_ticks(price, instrument) for price in prices)
    is_within_range = low <= min(opening, close) and max(opening, close) <= high
    if not is_within_range or volume < 0 or volume == math.inf:
        raise InputError(f"The bar at {stamp(time)} is impossible: {prices}, with a volume of {volume}. Correct it.")

    bar = ContractBar(time, contract.name, open=opening, high=high, low=low, close=close, volume=volume, columns=fields)
    if fields.get(IS_ROLL):
        bar = bar._replace(is_roll=True)
    unadjusted_close = _unadjusted_close(fields)
    if not math.isfinite(unadjusted_close):
        return bar
    return bar.unadjusted(round(unadjusted_close / instrument.tick_size) - close)


def _pop_numbers(fields: dict[str, Any], zone: str | None) -> tuple[int, list[float], float]:
    """Takes the time, the four prices and the volume out of `fields`."""
    try:
        time = parse_time(fields.pop("timestamp"), zone)
        prices = [float(fields.pop(name)) for name in PRICES]
        volume = float(fields.pop("volume", math.nan))
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"A bar needs a timestamp, and numbers for open, high, low and close: {error}.") from None
    return time, prices, volume


def _pop_contract(fields: dict[str, Any], time: int, instrument: Instrument) -> Contract:
    label = f"{fields.pop('symbol', '')}\t{fields.pop('contract', '')}\t\t"
    [contract] = traded_as([parse_label(label, month_number(time // DAY))], instrument.symbol)
    if contract.is_outright and contract.root not in ("", instrument.symbol):
        raise InputError(f"The run trades {instrument.symbol}, and this bar is {contract.root}. Give only its own.")
    return contract


def _to_ticks(price: float, instrument: Instrument) -> int:
    ticks = price / instrument.tick_size
    is_in_range = abs(ticks) <= MAX_TICKS  # which NaN is not
    if not is_in_range or abs(ticks - round(ticks)) > TICK_TOLERANCE:
        raise InputError(
            f"{price} is not on {instrument.symbol}'s grid of {instrument.tick_size:g}. Give unadjusted prices."
        )
    return round(ticks)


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


def has_overlap(series: ContinuousSeries) -> bool:
    """Whether two contracts have bars at one time, so that volume chooses between them."""
    return END not in series.rows and have_overlap(series.every_contract)


def from_series(series: ContinuousSeries, config: DataConfig, since: int) -> list[ContractBar]:
    """Every contract's bars from the time `since`, in order."""
    if has_overlap(series):
        rows = _rows_of_every_contract(series, config, since)
    else:
        rows = series.rows[series.rows["time"] >= since]

    fields = {name: rows[name].tolist() for name in ("time", "volume", "is_roll")}
    fields |= {name: (rows[name] + rows["shift"]).tolist() for name in PRICES}
    fields["contract"] = list(map(_contract_name, rows["contract"]))
    fields["columns"] = _other_columns(rows)
    fields["inner_gap"] = rows["inner_gap"].tolist() if "inner_gap" in rows else [0] * len(rows)
    fields["adjustment"] = _adjustments(rows, series.is_adjusted)
    fields["end"] = rows[END].tolist() if END in rows else [None] * len(rows)
    fields["roll_gap"] = _roll_gaps(series, len(rows))
    fields["parts"] = [None] * len(rows)
    return list(map(ContractBar, *(fields[name] for name in ContractBar._fields)))


def with_parts(bars: list[ContractBar], loaded: Bars) -> list[ContractBar]:
    """Those of `bars` that are among the `loaded` ones, which are the front contract's, are given their parts."""
    loaded = loaded[int(loaded.time.asi8.searchsorted(bars[0].time)) :] if bars else loaded
    if loaded.finer is None or loaded.finer_rows is None or not bars or not len(loaded):
        return bars
    from_open = np.array(split_into_parts(loaded.finer, loaded.finer_rows)) - loaded.open
    keys = zip(loaded.time.asi8.tolist(), map(_contract_name, loaded.contract), strict=True)
    parts = {key: tuple(map(Part._make, from_open[..., row])) for row, key in enumerate(keys)}
    return [bar._replace(parts=parts.get((bar.time, bar.contract))) for bar in bars]


def _contract_name(label: object) -> str:
    return label if isinstance(label, str) else ""


def _roll_gaps(series: ContinuousSeries, count: int) -> list[int | None]:
    """Of the last `count` bars, where the loader has chosen among irregular bars of several contracts."""
    if END not in series.rows or series.is_adjusted:
        return [None] * count
    rows = series.rows
    gaps = np.where(rows["is_roll"], np.diff(rows["shift"], prepend=0), np.array(None))
    return gaps[len(rows) - count :].tolist()


def _other_columns(rows: pd.DataFrame) -> list[dict[str, Any]]:
    columns = {column_key(name.removeprefix(EXTRA)): rows[name].tolist() for name in rows if name.startswith(EXTRA)}
    return [{name: values[row] for name, values in columns.items()} for row in range(len(rows))]


def _adjustments(rows: pd.DataFrame, is_adjusted: bool) -> list[int | None]:
    if UNADJUSTED not in rows:
        return [None] * len(rows)
    return rows["shift"].tolist() if is_adjusted else [0] * len(rows)


def _rows_of_every_contract(series: ContinuousSeries, config: DataConfig, since: int) -> pd.DataFrame:
    """Checked, in ticks and resampled, as the loader makes only those of the front contract."""
    assert series.instrument is not None
    rows = series.every_contract
    end = series.rows["time"].iloc[-1] + series.step if config.end else math.inf
    rows = rows[(rows["time"] >= since) & (rows["time"] < end)].assign(is_roll=False, shift=0.0)
    if rows.empty:
        return rows

    rows, _ = checks.widen_ranges(rows, series.step >= DAY, series.journal.where)
    rows = in_ticks(rows, series.instrument, series.journal.where).assign(shift=np.int32(0))
    if series.is_adjusted and UNADJUSTED in rows:
        shift = (rows[UNADJUSTED] / series.instrument.tick_size).round() - rows["close"]
        shift = shift.groupby(rows["contract"], observed=True).ffill().fillna(0)
        rows = rows.assign(shift=shift.astype(np.int32))
    if not config.resample:
        return rows

    # The loader has checked that the short bars nest, so their size no longer matters.
    by_contract = rows.groupby("contract", observed=True)
    resampled = [resample(own, 1, config.resample, series.zones.exchange) for _, own in by_contract]
    return pd.concat(resampled).sort_values("time", kind="stable")

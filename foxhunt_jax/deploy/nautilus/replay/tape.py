"""A file's bars as a venue would have quoted them: contract by contract, in each one's own prices."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from foxhunt_jax.deploy.feed import contract_bars
from foxhunt_jax.deploy.feed.contract_bars import ContractBar, column_key
from foxhunt_jax.deploy.nautilus.deciders.instrument import Columns
from foxhunt_jax.market.bars import Bars
from foxhunt_jax.market.clock import SECOND
from foxhunt_jax.market.panel import UNITS, Panel
from foxhunt_jax.market.prices.liquidity import tradable_sides
from foxhunt_jax.market.prices.quotes import Crossing, crossing_ticks
from foxhunt_jax.market.rows import PRICES
from foxhunt_jax.readers.series.continuous import ContinuousSeries

VENUE = "SIM"
END_OF_DATA = "end_of_data"  # the reason of the orders that end a replay
MOST_DECIMALS = 16  # of a price in NautilusTrader


class ListedContract(NamedTuple):
    symbol: str
    multiplier: float
    currency: str
    commission: float  # for each contract and side
    tick: float
    level: float  # its own price less that of the continuous series, in points


class HalfSpreads(NamedTuple):
    """The points that a market order pays beyond a bar's open or close. `Crossing` has the same in ticks."""

    buy_at_open: float
    sell_at_open: float
    buy_at_close: float
    sell_at_close: float


class QuotedBar(NamedTuple):
    """One contract's market through one bar, in points."""

    contract: str
    open: float
    high: float
    low: float
    close: float
    spreads: HalfSpreads
    can_buy: bool
    can_sell: bool

    @property
    def prices(self) -> tuple[float, ...]:
        return (self.open, self.high, self.low, self.close)


class DeliveredBar(NamedTuple):
    contract: str
    prices: tuple[float, ...]
    volume: float


class TapeRow(NamedTuple):
    time: int  # when its bars open
    quoted: list[QuotedBar]  # the contract that is held, and at a roll the one that is left
    delivered: list[DeliveredBar]  # to the strategy, at the close


@dataclass(frozen=True)
class MarketTape:
    listed: dict[str, ListedContract]  # by contract
    rolls: dict[str, Any]  # as `PolicyStrategy` takes them
    step: int
    rows: Iterator[TapeRow]
    columns: Columns | None = None


def instrument_tape(bars: Bars, series: ContinuousSeries, first: int) -> MarketTape:
    """Of the bars after `bars[first]`. `series` is what they were made from, and may hold other contracts' bars too."""
    instrument = bars.instrument
    tick = instrument.tick_size
    time = bars.time.asi8
    starts = np.append(first, first + 1 + np.flatnonzero(bars.is_roll[first + 1 :]))
    names = [name if isinstance(name, str) else instrument.symbol for name in bars.contract[starts]]
    contracts = _contract_ids(names)
    terms = (instrument.symbol, instrument.multiplier, instrument.currency, instrument.commission, tick)
    levels = (bars.shift[starts] * tick).tolist()
    listed = {contract: ListedContract(*terms, level) for contract, level in zip(contracts, levels, strict=True)}

    by_time: dict[int, list[ContractBar]] = {}
    for bar in contract_bars.from_series(series, bars.read_with, since=int(time[first + 1])):
        by_time.setdefault(bar.time, []).append(bar)
    overlaps = contract_bars.has_overlap(series)
    rolls = (
        {} if overlaps else {each: bars.time[start - 1] for each, start in zip(contracts[1:], starts[1:], strict=True)}
    )

    def rows() -> Iterator[TapeRow]:
        by_name = dict(zip(names, contracts, strict=True))
        pending = iter(by_time.values())
        for row, quoted, next_quoted in _quoted_bars(bars, starts, contracts):
            if overlaps:
                own = _take_until(pending, int(time[row]))
                others = [
                    bar for bar in own if bar.contract in by_name and by_name[bar.contract] != quoted[-1].contract
                ]
                delivered = [_delivered(by_name[bar.contract], bar, tick) for bar in others]
                times = [bar.time for bar in others]
            else:  # the next contract has a bar just before the roll, as it would at a venue
                delivered = [DeliveredBar(each.contract, each.prices, 0) for each in next_quoted]
                times = [int(time[row])] * len(delivered)
            for early, bar in zip(times, delivered, strict=True):
                if early < time[row]:
                    yield TapeRow(early, [], [bar])
            on_time = [bar for at, bar in zip(times, delivered, strict=True) if at == time[row]]
            front = DeliveredBar(quoted[-1].contract, quoted[-1].prices, float(bars.volume[row]))
            yield TapeRow(int(time[row]), quoted, [*on_time, front])

    columns = partial(_columns, bars, None if overlaps else by_time)
    return MarketTape(listed, rolls, bars.bar_seconds * SECOND, rows(), columns)


def _contract_ids(names: list[str]) -> list[str]:
    """A series that rolls under one name is given a number for each contract."""
    counts = Counter(names)
    return [f"{name}{f'#{number}' * (counts[name] > 1)}.{VENUE}" for number, name in enumerate(names, start=1)]


def _take_until(pending: Iterator[list[ContractBar]], time: int) -> list[ContractBar]:
    """Up to those that open at `time`, of which there are some."""
    taken: list[ContractBar] = []
    while not taken or taken[-1].time < time:
        taken += next(pending)
    return taken


def _delivered(contract: str, bar: ContractBar, tick: float) -> DeliveredBar:
    return DeliveredBar(contract, tuple(ticks * tick for ticks in bar.ohlcv[:4]), bar.volume)


def _quoted_bars(
    bars: Bars, starts: NDArray[np.intp], contracts: list[str]
) -> Iterator[tuple[int, list[QuotedBar], list[QuotedBar]]]:
    """Each bar's number and quotes, and the next contract's if that takes over after it.

    Across a roll, both contracts move as the continuous series does, which is what a backtest assumes.
    """
    tick = bars.instrument.tick_size
    sides, _ = tradable_sides(bars)
    crossing = crossing_ticks(bars) or Crossing._make(np.full((4, len(bars)), bars.instrument.slippage_ticks))
    prices = np.column_stack([getattr(bars, name) for name in PRICES]).astype(np.int64)
    spreads = np.column_stack(crossing) * tick

    def quoted(row: int, number: int) -> QuotedBar:
        own = ((prices[row] + bars.shift[starts[number]]) * tick).tolist()
        flags = bool(sides.can_buy[row]), bool(sides.can_sell[row])
        return QuotedBar(contracts[number], *own, HalfSpreads(*spreads[row].tolist()), *flags)  # type: ignore[call-arg]

    stops = [*starts[1:].tolist(), len(bars)]
    for number, (start, stop) in enumerate(zip(starts.tolist(), stops, strict=True)):
        for row in range(start + (number == 0), stop):
            left = [quoted(row, number - 1)] if row == start else []
            coming = [quoted(row, number + 1)] if row == stop - 1 and stop < len(bars) else []
            yield row, [*left, quoted(row, number)], coming


def _columns(bars: Bars, by_time: dict[int, list[ContractBar]] | None, row: dict[str, Any]) -> dict[str, Any]:
    """The file's other columns. With `by_time`, also the name and the prices that the file has for its one contract."""
    time = row["timestamp"].value
    at = min(int(bars.time.asi8.searchsorted(time)), len(bars) - 1)
    is_traded = bars.time.asi8[at] == time
    fields: dict[str, Any] = {
        name: float(values[at]) if is_traded else math.nan
        for name, values in bars.columns.items()
        if column_key(name) not in (*PRICES, "volume")
    }
    if is_traded and math.isnan(bars.volume[at]):
        fields["volume"] = math.nan  # which a venue's bar cannot say
    if by_time is None:
        return fields

    [bar] = by_time[time]
    tick = bars.instrument.tick_size
    fields["symbol"], _, fields["contract"] = bar.contract.partition(" ")
    fields |= {name: (getattr(bar, name) - (bar.adjustment or 0)) * tick for name in PRICES}
    if bar.adjustment is not None:
        fields["unadjusted_close"] = bar.close * tick
    return fields | {"is_roll": bar.is_roll}


def portfolio_tape(panel: Panel, first: int) -> MarketTape:
    """Of the rows after `first`. Prices lie on no grid, so each has as many decimals as exact money needs."""
    listed: dict[str, ListedContract] = {}
    rolls: dict[str, Any] = {}
    contracts: list[list[str]] = []
    for column, each in enumerate(panel.specifications):
        starts = [first, *(first + 1 + np.flatnonzero((panel.is_roll & panel.has_bar)[first + 1 :, column])).tolist()]
        contracts.append(_contract_ids([each.symbol] * len(starts)))
        tick = 10.0 ** -min(math.ceil(math.log10(each.multiplier * UNITS)) + 2, MOST_DECIMALS)
        for contract, start in zip(contracts[-1], starts, strict=True):
            level = _level(panel, start, column)
            listed[contract] = ListedContract(each.symbol, each.multiplier, each.currency, each.commission, tick, level)
            if start > first:
                rolls[contract] = panel.time[start - 1]

    def quoted(row: int, column: int, number: int) -> QuotedBar:
        each = panel.specifications[column]
        units_a_point = UNITS * each.multiplier
        level = listed[contracts[column][number]].level
        prices = [level + getattr(panel, name)[row, column] / units_a_point for name in PRICES]
        spread = (each.cost_units - round(UNITS * each.commission)) / units_a_point
        flags = bool(panel.can_buy[row, column]), bool(panel.can_sell[row, column])
        spreads = HalfSpreads(spread, spread, spread, spread)
        return QuotedBar(contracts[column][number], *prices, spreads, *flags)  # type: ignore[call-arg]

    def rows() -> Iterator[TapeRow]:
        numbers = np.zeros(len(panel.symbols), int)
        for row in range(first + 1, len(panel)):
            bars = []
            for column in np.flatnonzero(panel.has_bar[row]).tolist():
                if panel.is_roll[row, column]:
                    bars.append(quoted(row, column, numbers[column]))
                    numbers[column] += 1
                bars.append(quoted(row, column, numbers[column]))
            yield TapeRow(int(panel.time.asi8[row]), bars, [])

    return MarketTape(listed, rolls, panel.bar_seconds * SECOND, rows())


def _level(panel: Panel, row: int, column: int) -> float:
    """Where the traded price is not known, any level will do that keeps the prices above 0."""
    multiplier = panel.specifications[column].multiplier
    notional = panel.notional[row, column]
    if math.isnan(notional):
        return float(2 * np.abs(panel.low[:, column]).max() / UNITS / multiplier + 1)
    return float((notional - panel.close[row, column] / UNITS) / multiplier)

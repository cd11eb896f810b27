"""Placeholders and spikes among rows, where the bars on both sides are known. Prices are in points and unshifted."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foxhunt_jax.market.bad_prints import (
    FACTOR,
    SENTINELS,
    is_factor_apart,
    is_off_by_a_factor,
    is_placeholder,
    is_rescaled,
)
from foxhunt_jax.market.rows import PRICES, UNADJUSTED, Where
from foxhunt_jax.readers.checks import CHUNK

NEARBY = 10  # bars on each side, whose moves are the usual ones
FEWEST_WITNESSES = 2  # other bars; of two that disagree, either may be the wrong one
LONGEST_SPIKE = 50  # bars
LEFT_OVER = 0.2  # the share of a spike that may remain once it is undone
EDGE = 5  # bars at either end, where nothing may follow to undo a spike
EDGE_FACTOR = 1.9
EDGE_CRASH_FACTOR = 5  # crude and the VIX have gone negative or doubled in a day
EXTREME = 10  # times the distance that makes a spike, which no crash has reached
FAR_FROM_ZERO = 10  # usual moves


class Prices(NamedTuple):
    open: NDArray[np.float64]
    high: NDArray[np.float64]
    low: NDArray[np.float64]
    close: NDArray[np.float64]

    @classmethod
    def of(cls, rows: pd.DataFrame) -> "Prices":
        return cls(*(rows[name].to_numpy() for name in PRICES))

    def moves(self, bars: slice | NDArray[np.intp]) -> NDArray[np.float64]:
        """The range of each of these bars, or its change from the one before among them if that is larger."""
        close = self.close[bars]
        return np.maximum(self.high[bars] - self.low[bars], np.abs(np.diff(close, prepend=close[:1])))


class Spike(NamedTuple):
    bars: range
    at: int  # the bar that shows `price`
    price: float
    market: float  # the close beside it that is trusted


def placeholders(rows: pd.DataFrame) -> NDArray[np.intp]:
    """The places of the rows whose prices only stand for "no price"."""
    prices = Prices.of(rows)
    flat = np.flatnonzero(prices.high <= prices.low)
    suspects = flat[pd.Series(prices.close[flat]).isin(SENTINELS)]  # by hashing, where NumPy would sort
    if not len(suspects) or len(rows) - len(suspects) < FEWEST_WITNESSES:
        return suspects[:0]
    others = np.delete(np.arange(len(rows)), suspects)
    is_untraded = rows["volume"].to_numpy() == 0
    found = []
    for after, run in pd.Series(suspects).groupby(np.searchsorted(others, suspects)):
        moves = prices.moves(others[max(0, after - NEARBY) : after + NEARBY])
        usual_move = _median(moves[moves > 0])
        closes = prices.close[others[max(0, after - 1) : after + 1]].tolist()
        for at in run:
            bar = [column[at] for column in prices]
            # A price cannot move without a trade, so any sentinel other than the close beside it is no price.
            if all(is_placeholder(bar, close, 0 if is_untraded[at] else usual_move) for close in closes):
                found.append(at)
    return np.array(found, np.intp)


def spikes_between(
    rows: pd.DataFrame, kept: range, bar_seconds: int, tick_size: float | None, where: Where
) -> Iterator[str]:
    """A sentence for each spike that reaches into the `kept` rows, in the prices or in the unadjusted closes."""
    columns = {"price": Prices.of(rows)}
    if UNADJUSTED in rows:
        closes = rows[UNADJUSTED].ffill().bfill().to_numpy()
        columns["unadjusted close"] = Prices(closes, closes, closes, closes)
    for name, prices in columns.items():
        for spike in find_spikes(prices, bar_seconds, tick_size or _least_change(prices.close)):
            if 0 < len(range(max(spike.bars.start, kept.start), min(spike.bars.stop, kept.stop))) < len(kept):
                length = f", in a run of {len(spike.bars):,} bars" if len(spike.bars) > 1 else ""
                yield (
                    f"{where(rows.index[spike.at])}: the {name} {spike.price} is off by a factor from the "
                    f"{spike.market} beside it{length}."
                )


def _least_change(close: NDArray[np.float64]) -> float:
    """Stands in for a tick size that is not known."""
    changes = np.abs(np.diff(close[:CHUNK]))
    return float(changes[changes > 0].min(initial=np.inf))


def find_spikes(prices: Prices, bar_seconds: int, tick_size: float) -> Iterator[Spike]:
    """Prices that are off by a factor and then undone, or that are so at either end, or whose scale changes."""
    if len(prices.close) <= FEWEST_WITNESSES:
        return
    least_move = tick_size
    if np.count_nonzero(prices.close <= 0) > LONGEST_SPIKE:  # back-adjusted, so a quiet spell may lie right at zero
        least_move = max(tick_size, _median(prices.moves(slice(None))))
    clear_from = 0
    for at in _leaps(prices, bar_seconds, least_move):
        if at < clear_from:
            continue
        spike = _undone(prices, at, bar_seconds, least_move)
        if spike:
            clear_from = spike.bars.stop + 1
        if spike := spike or _lasting(prices, at, bar_seconds, least_move):
            yield spike


def _leaps(prices: Prices, bar_seconds: int, least_move: float) -> Iterator[int]:
    """The bars that reach a price that would be off by a factor in the quietest of markets."""
    for start in range(0, len(prices.close), CHUNK):
        bars = slice(max(0, start - 1), start + CHUNK)
        high = prices.high[bars]
        low = prices.low[bars]
        if high.max() < FACTOR * low.min():
            continue
        before = np.append(prices.close[bars][0], prices.close[bars][:-1])
        top = np.maximum(high, before)
        bottom = np.minimum(low, before)
        is_wide = top - bottom > (1 - 1 / FACTOR) * np.maximum(np.abs(top), np.abs(bottom))
        for at in (bars.start + np.flatnonzero(is_wide)).tolist():
            market = prices.close[max(0, at - 1)]
            if at >= start and is_off_by_a_factor(_furthest(prices, at, market), market, least_move, bar_seconds):
                yield at


def _undone(prices: Prices, at: int, bar_seconds: int, least_move: float) -> Spike | None:
    """A real crash comes back by degrees, if at all. A bad print is gone at once."""
    market = prices.close[max(0, at - 1)]
    price = _furthest(prices, at, market)
    distance = abs(price - market)
    away = np.abs(prices.close[at : at + LONGEST_SPIKE + 1] - market)
    length = int((away < distance / 2).argmax())
    if away[length] > LEFT_OVER * distance:
        return None
    back = at + length
    usual_move = max(_usual_before(prices, at), _usual_from(prices, back + (length == 0)), least_move)
    if not is_off_by_a_factor(price, market, usual_move, bar_seconds):
        return None
    return Spike(range(at, max(back, at + 1)), at, price, market)


def _lasting(prices: Prices, at: int, bar_seconds: int, least_move: float) -> Spike | None:
    """A leap between two closes that is never undone. The shorter side of it is the wrong one."""
    count = len(prices.close)
    if at == 0:
        return None
    if at < count - at:
        spike = Spike(range(at), at - 1, prices.close[at - 1], prices.close[at])
        usual_move = max(_usual_from(prices, at), least_move)
    else:
        spike = Spike(range(at, count), at, prices.close[at], prices.close[at - 1])
        usual_move = max(_usual_before(prices, at), least_move)
    if not is_off_by_a_factor(spike.price, spike.market, usual_move, bar_seconds):
        return None
    is_gap = is_factor_apart(prices.open[at], prices.close[at - 1])
    is_far_from_zero = abs(spike.market) > FAR_FROM_ZERO * usual_move
    if is_gap and is_far_from_zero and is_rescaled(spike.price, spike.market):
        return spike
    if len(spike.bars) > EDGE:
        return None
    is_extreme = is_off_by_a_factor(spike.price, spike.market, EXTREME * usual_move, bar_seconds)
    could_be_a_crash = not is_extreme and (not is_gap or spike.price * spike.market < 0)
    factor = EDGE_CRASH_FACTOR if could_be_a_crash else EDGE_FACTOR
    is_wild = is_factor_apart(abs(spike.price), abs(spike.market), factor) or is_rescaled(spike.price, spike.market)
    return spike if is_wild else None


def _furthest(prices: Prices, at: int, market: float) -> float:
    return max(prices.high[at], prices.low[at], key=lambda price: abs(price - market))


def _usual_before(prices: Prices, at: int) -> float:
    return _median(prices.moves(slice(max(0, at - NEARBY), at)))


def _usual_from(prices: Prices, at: int) -> float:
    return _median(prices.moves(slice(at, at + NEARBY)))


def _median(moves: NDArray[np.float64]) -> float:
    """The lower of the middle two, so that one spike cannot hide another. 0 if there are none."""
    return float(np.sort(moves)[(len(moves) - 1) // 2]) if len(moves) else 0.0

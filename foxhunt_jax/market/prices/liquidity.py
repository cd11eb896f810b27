"""Bars in which an order could not have filled: nothing traded, or the price was locked at a daily limit.

No file says where an exchange's limits stood, so a lock is recognised by its pattern: bars of a single price, at
the day's extreme and far from the last day's close, in a market whose bars seldom have a single price.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from foxhunt_jax.market.bars import Bars
from foxhunt_kernels.numba_cache import compiled

MEMORY_BARS = 2000  # over which the usual share of one-price bars is measured
LEAST_BARS = 5  # before that share is known at all
CHANCE = 0.01  # a run of one-price bars is a lock if a merely quiet market has one so long on fewer days than this


class LiquidityState(NamedTuple):
    """All that `tradable_sides` needs of earlier bars. Prices are shifted ticks."""

    has_volume: bool = False  # whether any bar has had some; if not, a volume of 0 says nothing
    day: int = -(2**31)
    day_bars: int = 0
    day_high: int = 0
    day_low: int = 0
    close: int = 0
    last_day_bars: int = 0
    last_day_range: int = 0
    last_day_close: int = 0
    one_price_run: int = 0  # bars in a row that have had only the latest price
    one_price_share: float = 0.0  # of the bars that could not have been locked
    counted_bars: int = 0  # in that share


_NO_EARLIER_BARS = LiquidityState()


class Sides(NamedTuple):
    """Which orders could have filled in each bar."""

    can_buy: NDArray[np.bool_]
    can_sell: NDArray[np.bool_]


def tradable_sides(bars: Bars, state: LiquidityState = _NO_EARLIER_BARS) -> tuple[Sides, LiquidityState]:
    """The sides of each bar, and the state after the last, from which later bars go on as if given with these."""
    days = bars.trading_day.astype("M8[D]", copy=False).view(np.int64)
    return sides_of(days, bars.high, bars.low, bars.close, bars.volume, state)


def sides_of(
    days: NDArray,
    high: NDArray,
    low: NDArray,
    close: NDArray,
    volume: NDArray,
    state: LiquidityState = _NO_EARLIER_BARS,
) -> tuple[Sides, LiquidityState]:
    """`tradable_sides`, of prices in any whole unit."""
    has_volume = state.has_volume or bool((volume > 0).any())
    is_empty = volume == 0 if has_volume else np.zeros(len(volume), bool)
    locked = np.zeros(len(days), np.int8)
    after = _find_locks(tuple(state[1:]), days, high, low, close, is_empty, locked)
    sides = Sides(can_buy=~is_empty & (locked <= 0), can_sell=~is_empty & (locked >= 0))
    return sides, LiquidityState(has_volume, *after)


@compiled
def _find_locks(
    state: tuple, days: NDArray, highs: NDArray, lows: NDArray, closes: NDArray, is_empty: NDArray, locked: NDArray
) -> tuple:
    """Sets `locked` to 1 at a limit up and to −1 at a limit down.

    `state` and the result are the fields of a `LiquidityState` after `has_volume`.
    """
    day, day_bars, day_high, day_low, close, last_day_bars, last_day_range, last_day_close, run, share, counted = state
    for t in range(len(days)):
        high = np.int64(highs[t])
        low = np.int64(lows[t])
        if days[t] != day:
            last_day_bars = day_bars
            last_day_range = day_high - day_low
            last_day_close = close
            day = days[t]
            day_bars = 0
            day_high = high
            day_low = low
        day_bars += 1
        day_high = max(day_high, high)
        day_low = min(day_low, low)

        has_one_price = high == low
        if not has_one_price:
            run = 0
        elif closes[t] == close:
            run += 1
        else:
            run = 1
        close = np.int64(closes[t])

        move = close - last_day_close
        is_at_extreme = (move > 0 and close == day_high) or (move < 0 and close == day_low)
        # A day's range is at most twice the limit.
        is_far = last_day_bars > 0 and 2 * abs(move) >= last_day_range
        if has_one_price and is_at_extreme and is_far:
            if counted >= LEAST_BARS and last_day_bars * share**run < CHANCE:
                locked[t] = np.sign(move)
        elif not is_empty[t]:
            counted = min(counted + 1, MEMORY_BARS)
            weight = 1 / counted  # apart, so that a bar does not wait for the last one's division
            share += weight * (has_one_price - share)
    return day, day_bars, day_high, day_low, close, last_day_bars, last_day_range, last_day_close, run, share, counted

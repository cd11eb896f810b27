"""How much each instrument moves, as known at each close."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foxhunt_jax.market.panel import Panel

FAST_SPAN = 35
SLOW_SPAN = 2500
SLOW_SHARE = 0.3  # a calm spell does not last, so the long run keeps positions from growing too far in one
LEAST_BARS = 20
LARGEST_MOVE = 6  # volatilities
DAYS_A_YEAR = 256


def own_moves(panel: Panel) -> pd.DataFrame:
    """In the units of a price. NaN where the instrument has no bar, and in its first."""
    has_move = panel.has_bar & (panel.has_bar.cumsum(axis=0) > 1)
    return pd.DataFrame(np.where(has_move, panel.move, np.nan))


def bar_volatility(panel: Panel) -> NDArray[np.float64]:
    """The standard deviation of one bar's move, in the units of a price. NaN until there are enough bars."""
    moves = own_moves(panel)
    fast = np.sqrt((moves**2).ewm(span=FAST_SPAN, min_periods=LEAST_BARS, ignore_na=True).mean())
    slow = fast.where(moves.notna()).ewm(span=SLOW_SPAN, ignore_na=True).mean()
    volatility = ((1 - SLOW_SHARE) * fast + SLOW_SHARE * slow).to_numpy()
    return np.where(volatility > 0, volatility, np.nan)


def standard_moves(panel: Panel, volatility: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each move over the `bar_volatility` before it, clipped. It is 0 where either is missing."""
    before = np.vstack([np.full_like(volatility[:1], np.nan), volatility[:-1]])
    return np.nan_to_num(panel.move / before).clip(-LARGEST_MOVE, LARGEST_MOVE)


def bars_a_day(has_bar: NDArray[np.bool_], trading_day: NDArray[np.datetime64]) -> NDArray[np.float64]:
    """For each column, its mean over the earlier days on which it had any. In its first day, the count so far."""
    count = has_bar.cumsum(axis=0)
    starts_day = np.append(True, trading_day[1:] != trading_day[:-1])
    day = starts_day.cumsum() - 1
    by_day = np.add.reduceat(has_bar.astype(np.int64), np.flatnonzero(starts_day), axis=0)
    bars_before = by_day.cumsum(axis=0) - by_day
    days_before = (by_day > 0).cumsum(axis=0) - (by_day > 0)
    return np.where(days_before[day] > 0, (bars_before / np.maximum(days_before, 1))[day], np.maximum(count, 1))


def daily_volatility_usd(panel: Panel) -> NDArray[np.float64]:
    """The standard deviation of one contract's P&L over a trading day."""
    return panel.in_dollars(bar_volatility(panel)) * np.sqrt(bars_a_day(panel.has_bar, panel.trading_day))

"""Figures of merit. One that is undefined is NaN."""

import numpy as np
from numpy.typing import NDArray

from foxhunt_jax.market.bars import Bars

TRADING_DAYS = 252


def ends_run(values: NDArray) -> NDArray[np.bool_]:
    """Whether each is the last of a run of equal values."""
    return np.append(values[1:] != values[:-1], True)


def ends_day(bars: Bars) -> NDArray[np.bool_]:
    return ends_run(bars.trading_day)


def ratio(numerator: float, denominator: float) -> float:
    return float(numerator / denominator) if denominator > 0 else np.nan


def positive_or_nan(values: NDArray) -> NDArray[np.float64]:
    """To divide by."""
    return np.where(values > 0, values, np.nan)


def daily_returns(closing_equity: NDArray, capital: float) -> NDArray[np.float64]:
    """From each trading day's closing equity, `[days, ...]`."""
    pnl = np.diff(closing_equity, axis=0, prepend=capital)
    return with_the_sign_of_pnl(compounding_returns(closing_equity, capital), pnl / capital)


def compounding_returns(closing_equity: NDArray, capital: float) -> NDArray[np.float64]:
    """A day that opens with no equity has none."""
    opening_equity = np.insert(closing_equity[:-1], 0, capital, axis=0)
    return closing_equity / positive_or_nan(opening_equity) - 1


def with_the_sign_of_pnl(returns: NDArray, on_capital: NDArray) -> NDArray[np.float64]:
    """`returns`, unless their mean has another sign than the P&L; then each day's P&L over the initial capital.

    Gains on a shrunken account are larger returns, so their mean can be above 0 at a loss, or the reverse over folds.
    """
    has_other_sign = returns.sum(axis=0) * on_capital.sum(axis=0) < 0
    return np.where(has_other_sign, on_capital, returns)


def sharpe(returns: NDArray, min_days: int = 2, days_a_year: float = TRADING_DAYS) -> NDArray[np.float64]:
    """Of daily returns, `[days, ...]`, a year. Futures need no funding, so no risk-free rate is taken off."""
    if len(returns) < min_days:
        return np.full(returns.shape[1:], np.nan)
    volatility = returns.std(axis=0, ddof=1)
    return np.sqrt(days_a_year) * returns.mean(axis=0) / positive_or_nan(volatility)


def downside_deviation(returns: NDArray) -> float:
    """The root mean square of the losses, in which a winning day counts as 0."""
    return float(np.sqrt(np.mean(np.minimum(returns, 0) ** 2)))


def sortino(returns: NDArray, min_days: int = 2, days_a_year: float = TRADING_DAYS) -> float:
    if len(returns) < min_days:
        return np.nan
    return ratio(np.sqrt(days_a_year) * returns.mean(), downside_deviation(returns))


def max_drawdown(equity: NDArray) -> float:
    """The deepest fall from a peak, as a share of that peak."""
    return float(1 - np.min(equity / np.maximum.accumulate(equity)))


def longest_drawdown(equity: NDArray, day: NDArray) -> int:
    """The most trading days from a peak until it was regained, or the bars ended. `day` counts them, by bar."""
    peaks = np.flatnonzero(equity >= np.maximum.accumulate(equity))
    next_peaks = np.append(peaks[1:], len(equity))
    fell = next_peaks - peaks > 1
    ends = next_peaks[fell].clip(max=len(equity) - 1)
    return int(np.max(day[ends] - day[peaks[fell]], initial=0))


def profit_factor(pnl: NDArray) -> float:
    gains = pnl[pnl > 0].sum()
    losses = -pnl[pnl < 0].sum()
    return ratio(gains, losses)

"""Figures of merit. One that is undefined is NaN."""

import numpy as np

from foxhunt_jax.market.bars import Bars

TRADING_DAYS = 252


def ends_run(values: np.ndarray) -> np.ndarray:
    return np.append(values[1:] != values[:-1], True)


def ends_day(bars: Bars) -> np.ndarray:
    return ends_run(bars.trading_day)


def daily_returns(closing_equity: np.ndarray, capital: float) -> np.ndarray:
    """From each trading day's closing equity, `[days, ...]`."""
    return true_to_pnl(
        compounding_returns(closing_equity, capital), np.diff(closing_equity, axis=0, prepend=capital) / capital
    )


def compounding_returns(closing_equity: np.ndarray, capital: float) -> np.ndarray:
    """A day that opens with no equity has none."""
    opening = np.insert(closing_equity[:-1], 0, capital, axis=0)
    return closing_equity / np.where(opening > 0, opening, np.nan) - 1


def true_to_pnl(returns: np.ndarray, on_capital: np.ndarray) -> np.ndarray:
    """`returns`, unless their mean has another sign than the P&L; then each day's P&L over the initial capital.

    Gains on a shrunken account are larger returns, so their mean can be above 0 at a loss, or the reverse over folds.
    """
    return np.where(returns.sum(axis=0) * on_capital.sum(axis=0) < 0, on_capital, returns)


def sharpe(returns: np.ndarray, min_days: int = 2) -> np.ndarray:
    """Of daily returns, `[days, ...]`, a year. Futures need no funding, so no risk-free rate is taken off."""
    if len(returns) < min_days:
        return np.full(returns.shape[1:], np.nan)
    spread = returns.std(axis=0, ddof=1)
    return np.sqrt(TRADING_DAYS) * returns.mean(axis=0) / np.where(spread > 0, spread, np.nan)


def max_drawdown(equity: np.ndarray) -> float:
    """The deepest fall from a peak, as a share of that peak."""
    return float(1 - np.min(equity / np.maximum.accumulate(equity)))


def sortino(returns: np.ndarray, min_days: int = 2) -> float:
    """As `sharpe`, over the root mean square of the days' losses, in which a winning day counts as 0."""
    if len(returns) < min_days:
        return np.nan
    return ratio(np.sqrt(TRADING_DAYS) * returns.mean(), np.sqrt(np.mean(np.minimum(returns, 0) ** 2)))


def longest_drawdown(equity: np.ndarray, day: np.ndarray) -> int:
    """The most trading days from a peak until it was regained, or the bars ended. `day` counts them, by bar."""
    peaks = np.flatnonzero(equity >= np.maximum.accumulate(equity))
    ends = np.append(peaks[1:], len(equity))
    fell = ends - peaks > 1
    return int(np.max(day[ends[fell].clip(max=len(equity) - 1)] - day[peaks[fell]], initial=0))


def profit_factor(pnl: np.ndarray) -> float:
    return ratio(pnl[pnl > 0].sum(), -pnl[pnl < 0].sum())


def ratio(numerator: float, denominator: float) -> float:
    return float(numerator / denominator) if denominator > 0 else np.nan

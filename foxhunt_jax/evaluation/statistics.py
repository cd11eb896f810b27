"""Figures of merit. One that is undefined is NaN."""

import numpy as np

from foxhunt_jax.data.bars import Bars

TRADING_DAYS = 252


def ends_day(bars: Bars) -> np.ndarray:
    return np.append(bars.trading_day[1:] != bars.trading_day[:-1], True)


def daily_returns(closing_equity: np.ndarray, capital: float | np.ndarray) -> np.ndarray:
    """From each trading day's closing equity, `[days, ...]`. A day that opens with no equity has no return."""
    opening = np.insert(closing_equity[:-1], 0, capital, axis=0)
    return closing_equity / np.where(opening > 0, opening, np.nan) - 1


def sharpe(returns: np.ndarray) -> np.ndarray:
    """Of daily returns, `[days, ...]`, a year. Futures need no funding, so no risk-free rate is taken off."""
    if len(returns) < 2:
        return np.full(returns.shape[1:], np.nan)
    spread = returns.std(axis=0, ddof=1)
    return np.sqrt(TRADING_DAYS) * returns.mean(axis=0) / np.where(spread > 0, spread, np.nan)


def max_drawdown(equity: np.ndarray) -> float:
    """The deepest fall from a peak, as a share of that peak."""
    return float(1 - np.min(equity / np.maximum.accumulate(equity)))

"""What bars hide: how far an account fell between two closes, and which profits rest on a limit order's fill."""

import numpy as np
import pandas as pd

from foxhunt_jax.env.limits import Reason
from foxhunt_jax.env.orders import LIMIT, MARKET
from foxhunt_jax.evaluation.result import Backtest


def is_limit_fill(account: Backtest) -> np.ndarray:
    """By step. A forced exit is a market order, whatever was asked for."""
    outcomes = account.outcomes
    was_limit = np.asarray(account.orders.order_type)[:-1] == LIMIT
    return was_limit & (outcomes.fill.contracts != 0) & (outcomes.reason == Reason.SIGNAL)


def _asked(account: Backtest) -> np.ndarray:
    """By step, the contracts that the order would buy; negative to sell."""
    return np.asarray(account.orders.request)[:-1] - (account.outcomes.position - account.outcomes.fill.contracts)


def conditional_orders(account: Backtest) -> int:
    """Limit and ioc orders. One that does not fill flatters as much as one that does, by passing over a bad price."""
    return int(np.count_nonzero((np.asarray(account.orders.order_type)[:-1] != MARKET) & (_asked(account) != 0)))


def untradable_orders(account: Backtest) -> int:
    """Those that met a bar with no volume, or a locked limit."""
    asked, steps = _asked(account), account.steps
    return int(np.count_nonzero(((asked > 0) & (steps.max_buy == 0)) | ((asked < 0) & (steps.max_sell == 0))))


def limit_fill_pnl(account: Backtest) -> float:
    """The net P&L of the trades that a limit order opened, resized or closed."""
    fills, trades = account.bars.time[1:][is_limit_fill(account)], account.trades
    has_one = fills.searchsorted(trades["exit_time"], "right") > fills.searchsorted(trades["entry_time"], "left")
    return float(trades["pnl_usd"][has_one].sum())


def worst_equity(account: Backtest) -> np.ndarray:
    """By step, equity at the bar's low or high. The old position stands until a limit order fills, so it may see it."""
    steps, equity, held = account.steps, account.curve, account.outcomes.position

    def loss(position: np.ndarray, marked_at: np.ndarray) -> np.ndarray:
        extreme = np.where(position > 0, steps.low, steps.high)
        return position * account.terms.instrument.tick_value * (marked_at - extreme)

    after_fill = equity[1:] - loss(held, np.asarray(steps.close))
    before_fill = equity[:-1] - loss(held - account.outcomes.fill.contracts, np.asarray(steps.previous_close))
    return np.where(is_limit_fill(account), np.minimum(before_fill, after_fill), after_fill)


def is_ruined(account: Backtest) -> bool:
    """Whether it ever had no equity left. The rule trades on from there, but a broker would not."""
    return bool(min(worst_equity(account).min(), account.curve.min()) <= 0)


def hidden_floor_breaches(account: Backtest) -> float:
    """Bars that went through the capital floor or the drawdown limit and closed above it. NaN with neither set."""
    limits, breached = account.terms.experience, account.outcomes.breached
    if not limits.capital_floor and not limits.max_drawdown_usd:
        return np.nan
    peak = pd.Series(account.curve[:-1]).groupby(np.cumsum(breached) - breached).cummax().to_numpy()
    allowed = _tightest(peak, 1 - limits.capital_floor if limits.capital_floor else 0, limits.max_drawdown_usd)
    return int(np.count_nonzero((peak - worst_equity(account) > allowed) & ~breached & ~account.outcomes.is_trapped))


def hidden_daily_breaches(account: Backtest) -> float:
    """Bars that reached a daily loss limit and closed short of it. NaN with neither set."""
    limits, breached = account.terms.experience, account.outcomes.breached
    if not limits.session_loss_limit and not limits.daily_loss_usd:
        return np.nan
    starts = np.asarray(account.steps.starts_day) | np.append(True, breached[:-1])
    opening = account.curve[np.maximum.accumulate(np.where(starts, np.arange(len(starts)), 0))]
    allowed = _tightest(opening, limits.session_loss_limit, limits.daily_loss_usd)
    return int(np.count_nonzero((opening - worst_equity(account) >= allowed) & (opening - account.curve[1:] < allowed)))


def _tightest(equity: np.ndarray, share: float, dollars: float) -> np.ndarray:
    """The loss from `equity` that two limits allow. One that is 0 is off."""
    return np.minimum(share * equity if share else np.inf, dollars or np.inf)

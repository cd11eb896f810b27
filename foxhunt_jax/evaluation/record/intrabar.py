"""What bars hide: how far an account's equity went between two closes."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foxhunt_jax.env import fills, limits, money
from foxhunt_jax.env.money import Money
from foxhunt_jax.env.resting.exits import Intrabar
from foxhunt_jax.evaluation.record.assumed_fills import is_limit_fill
from foxhunt_jax.evaluation.record.result import AccountHistory
from foxhunt_jax.market.clock import latest_index


def worst_equity(account: AccountHistory) -> NDArray[np.float64]:
    """By step, the equity at the worst price that the position saw, in dollars."""
    return money.to_units(_worst_equity(account)) / money.UNITS_PER_DOLLAR


def best_equity(account: AccountHistory) -> NDArray[np.float64]:
    """By step, at the best price that the position after the order's fill is known to have seen."""
    outcomes = account.outcomes
    steps = account.steps
    if outcomes.intrabar is None:
        extreme = np.where(outcomes.position > 0, steps.high, steps.low)
        best_price = np.where(is_limit_fill(account), steps.close, extreme)  # the fill may have come later
    else:
        best_price = np.asarray(outcomes.intrabar.best)
    marked_at = np.where(outcomes.liquidation.contracts != 0, outcomes.liquidation.price, steps.close)
    ticks = outcomes.position * (best_price.astype(np.int64) - marked_at)
    return account.curve[1:] + ticks * account.terms.instrument.tick_value


def swing(account: AccountHistory) -> NDArray[np.float64]:
    """`[2, bars]`: how far the equity went under that of each close, and over it."""
    at_close = account.curve[1:]
    by_step = np.array([at_close - worst_equity(account), best_equity(account) - at_close])
    return np.insert(by_step.round(4).clip(min=0), 0, 0, axis=1)


def is_ruined(account: AccountHistory) -> bool:
    """Whether it ever had no equity left. The rule trades on from there, but a broker would not."""
    return bool(min(worst_equity(account).min(), account.curve.min()) <= 0)


def hidden_floor_breaches(account: AccountHistory) -> float:
    """Bars that went through the capital floor or the drawdown limit and closed above it. NaN with neither set."""
    rules = account.terms.rules
    if not rules.has_floor:
        return np.nan
    if rules.watches_drawdown:  # which hides none
        rules = rules._replace(max_drawdown=None)
    breached = account.outcomes.breached
    breached_at_worst = limits.is_breached(_worst_equity(account), peak_equity(account), rules)
    return int(np.count_nonzero(breached_at_worst & ~breached & ~account.outcomes.is_trapped))


def hidden_daily_breaches(account: AccountHistory) -> float:
    """Bars that reached a daily loss limit and closed short of it. NaN with neither set."""
    rules = account.terms.rules
    if not rules.has_daily_limit:
        return np.nan
    if rules.watches_day:  # which hides none
        rules = rules._replace(daily_loss=None)
    opening = opening_equity(account)

    def is_day_lost(equity: Money) -> NDArray[np.bool_]:
        return np.asarray(limits.is_day_lost(equity, money.subtract(equity, opening), rules))

    return int(np.count_nonzero(is_day_lost(_worst_equity(account)) & ~is_day_lost(account.outcomes.value)))


def peak_equity(account: AccountHistory) -> Money:
    """By step, the rule's `max_equity` as the bar opens. A breach restarts the account, and so its peak.

    This and `opening_equity` are read off the curve, since recording them at every bar would slow every backtest.
    """
    breached = account.outcomes.breached
    episode = np.cumsum(breached) - breached
    highest = account.curve[:-1].copy()
    if account.outcomes.intrabar is not None:
        peak = money.to_units(account.outcomes.intrabar.peak) / money.UNITS_PER_DOLLAR
        highest[1:] = np.where(breached[:-1], highest[1:], peak[:-1])
    return money.from_dollars(pd.Series(highest).groupby(episode).cummax().to_numpy())


def opening_equity(account: AccountHistory) -> Money:
    """By step, the equity with which its day began. A breach restarts the account, and so begins a day too."""
    follows_breach = np.append(False, account.outcomes.breached[:-1])
    begins_day = np.asarray(account.steps.starts_day) | follows_breach
    first_step_of_day = latest_index(begins_day, before_first=0)
    return money.from_dollars(account.curve[first_step_of_day])


def _worst_equity(account: AccountHistory) -> Money:
    """A limit order can fill at any time in its bar, so the position before it may see the low or the high too."""
    steps = account.steps
    rules = account.terms.rules

    def at_extreme(value: Money, position: np.ndarray, marked_at: np.ndarray) -> NDArray[np.int64]:
        extreme = np.where(position > 0, steps.low, steps.high).astype(np.int64)  # a spike could wrap int32
        return money.to_units(fills.mark(value, position, extreme - marked_at, rules))

    after_fill = at_extreme(account.outcomes.value, np.asarray(account.outcomes.position), np.asarray(steps.close))
    if account.outcomes.intrabar is not None:
        after_fill = _worst_while_held(account, account.outcomes.intrabar)
    is_limit = is_limit_fill(account)
    if not is_limit.any():
        return money.from_units(after_fill)
    last_value = money.from_dollars(account.curve[:-1])
    before_fill = at_extreme(last_value, np.asarray(account.outcomes.position_before), np.asarray(steps.previous_close))
    return money.from_units(np.where(is_limit, np.minimum(before_fill, after_fill), after_fill))


def _worst_while_held(account: AccountHistory, inside: Intrabar) -> NDArray[np.int64]:
    """In units. A position that left inside the bar did not see the rest of it."""
    outcomes = account.outcomes
    marked_at = np.where(outcomes.liquidation.contracts != 0, outcomes.liquidation.price, account.steps.close)
    move = np.asarray(inside.worst).astype(np.int64) - marked_at
    at_worst = fills.mark(outcomes.value, np.asarray(outcomes.position), move, account.terms.rules)
    return np.minimum(money.to_units(at_worst), money.to_units(outcomes.value))

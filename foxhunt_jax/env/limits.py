"""The risk limits: how much may be held, when a position must go, and when an account is finished."""

import enum

import jax.numpy as jnp
import numpy as np
from chex import Array

from foxhunt_jax.env import money
from foxhunt_jax.env.arithmetic import quotient, sign
from foxhunt_jax.env.market import Bar
from foxhunt_jax.env.money import Money
from foxhunt_jax.env.rules import Rules
from foxhunt_jax.env.state import Account, Portfolio
from foxhunt_kernels import rarely


class Reason(enum.IntEnum):
    """Why a trade closed. Where several hold, the last listed is given."""

    SIGNAL = 0
    TRAILING_STOP = 1
    COOLDOWN = 2
    TRADING_HOURS = 3
    DAILY_LIMIT = 4
    END_OF_DATA = 5
    FLOOR = 6


def is_holding(account: Account, rules: Rules) -> Array:
    """Whether the open trade is too young to exit or reverse."""
    return (account.hold_time > 0) & (account.hold_time < rules.min_hold_bars)


def kelly_cap(portfolio: Portfolio, rules: Rules) -> Array:
    """The Kelly share of equity over the average losing trade, in contracts, up to `max_position`."""
    if rules.kelly_fraction is None:
        return rules.max_position
    p, gain, loss = portfolio.win_rate, portfolio.mean_gain, portfolio.mean_loss
    stake = rules.kelly_fraction * p * (1 - p) * (gain - loss) * money.approximate_dollars(portfolio.account.cash)
    has_edge = gain > loss
    cap = jnp.where(has_edge, jnp.clip(quotient(jnp.maximum(stake, 0), gain * loss), 1, rules.max_position), 1)
    is_free = (portfolio.trade_count < rules.kelly_min_trades) | (has_edge & (loss == 0))
    return jnp.where(is_free, rules.max_position, cap)


def position_cap(portfolio: Portfolio, level: Array, rules: Rules) -> Array:
    """The most contracts that the account's margin and record allow."""
    value, cap = portfolio.account.value, kelly_cap(portfolio, rules)
    if rules.margin_per_tick is not None:
        equity, margin = jnp.maximum(money.approximate(value), 0), rules.margin_per_tick * jnp.float32(level)
        cap = rarely(jnp.float32(cap) * margin > equity, lambda _: quotient(equity, margin), cap)
    return jnp.where(money.is_positive(value), cap, 0)


def allowed_target(portfolio: Portfolio, request: Array, bar: Bar, rules: Rules) -> Array:
    """The request, sized to the caps and then guarded by the hold. One equal to the position stands."""
    position = portfolio.account.position
    cap = jnp.minimum(position_cap(portfolio, bar.level, rules), bar.size_cap)
    target = jnp.clip(request, -cap, cap)
    breaks_hold = is_holding(portfolio.account, rules) & (sign(position) * target <= 0)
    return jnp.where((request == position) | breaks_hold, position, target)


def retreat(portfolio: Portfolio, close: Array) -> Array:
    """How many ticks `close` has given back from the open trade's best price."""
    return sign(portfolio.account.position) * (portfolio.best_price - close)


def forced_exit(portfolio: Portfolio, bar: Bar, rules: Rules) -> tuple[Array, Array]:
    """Whether the order must become a market order to flat, and the `Reason`."""
    is_free = ~is_holding(portfolio.account, rules)
    causes = {}
    if rules.stop_distance is not None:
        is_hit = jnp.float32(retreat(portfolio, bar.previous_close)) > rules.stop_distance * jnp.float32(bar.level)
        causes[Reason.TRAILING_STOP] = is_free & is_hit
    if rules.loss_streak_limit is not None:
        causes[Reason.COOLDOWN] = is_free & (portfolio.cooldown > 0)
    causes[Reason.TRADING_HOURS] = bar.size_cap == 0
    if rules.session_loss_share is not None or rules.daily_loss is not None:
        causes[Reason.DAILY_LIMIT] = portfolio.halted
    is_forced: Array = np.False_
    reason: Array = np.int32(Reason.SIGNAL)
    for cause, applies in causes.items():
        is_forced, reason = is_forced | applies, jnp.where(applies, np.int32(cause), reason)
    return is_forced, reason


def is_breached(value: Money, max_equity: Money, rules: Rules) -> Array:
    """Whether equity is under the capital floor, or past the drawdown limit."""
    drawdown, breached = money.subtract(max_equity, value), np.False_
    if rules.drawdown_share is not None:
        peak = money.approximate(max_equity)
        breached = (peak > 0) & (money.approximate(drawdown) > rules.drawdown_share * peak)
    if rules.max_drawdown is not None:
        breached |= money.is_less(rules.max_drawdown, drawdown)
    return breached


def is_day_lost(value: Money, session_pnl: Money, rules: Rules) -> Array:
    """Whether the day's loss has reached either daily limit."""
    lost = np.False_
    if rules.session_loss_share is not None:
        opening = money.approximate(money.subtract(value, session_pnl))
        lost = -money.approximate(session_pnl) >= rules.session_loss_share * opening
    if rules.daily_loss is not None:
        lost |= ~money.is_positive(money.add(session_pnl, rules.daily_loss))
    return lost

"""The trading rule. Training, backtests, every kernel and live prediction run `advance`, and no copy of it."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from chex import Array

from foxhunt_jax.env import books, fills, limits, money
from foxhunt_jax.env.fills import ClosedTrade, Fill
from foxhunt_jax.env.limits import Reason
from foxhunt_jax.env.market import Bar
from foxhunt_jax.env.money import Money
from foxhunt_jax.env.orders import Execution, Order, can_close, fill_order, flatten_if
from foxhunt_jax.env.rules import Rules
from foxhunt_jax.env.state import Portfolio, fresh_portfolio
from foxhunt_kernels import rarely

SMALLEST_HOLD_SCALE = 0.1


class Outcome(NamedTuple):
    """What happened in one bar. It has up to three fills, and can close two trades."""

    reward: Array  # f32[], dollars; it never reaches a reported P&L
    value: Money  # equity at the close, after any liquidation
    position: Array  # i32[], held from the order's fill to the close
    roll: Fill  # at the open, before the order
    fill: Fill  # of the order
    liquidation: Fill  # at the close
    exited: ClosedTrade  # by the order
    liquidated: ClosedTrade
    breached: Array  # bool[]; a termination, where the episode's last bar is a truncation
    is_trapped: Array  # bool[]; under its floor, in a bar that could not take its position

    @property
    def reason(self) -> Array:
        """The `Reason` for the bar's order, whether or not it filled."""
        return self.fill.reason

    @property
    def position_before(self) -> Array:
        """Held from the last close to the order's fill."""
        return self.position - self.fill.contracts


class Ledger(NamedTuple):
    """A continuous account: the portfolio, and beside it what outlives a reset."""

    portfolio: Portfolio
    capital: Money  # of this episode
    breaches: Array  # i32[]
    stopped: Array  # bool[]
    is_trapped: Array  # bool[]; it is liquidated as soon as a bar allows, even if its equity recovers


def permitted_order(portfolio: Portfolio, order: Order, bar: Bar, rules: Rules) -> tuple[Order, Array]:
    """The order as the limits leave it at the close of bar t, and its `Reason`. Reads no price of bar t+1."""
    is_forced, reason = limits.forced_exit(portfolio, bar, rules)
    target = limits.allowed_target(portfolio, order.request, bar, rules)
    return flatten_if(is_forced, order._replace(request=target)), reason


def _breach_or_trap(must_close: Array, position: Array, bar: Bar) -> tuple[Array, Array]:
    """A liquidation needs someone on the other side too. Only the last bar is valued without one."""

    def settle(_: object) -> tuple[Array, Array]:
        closes = can_close(position, bar) | bar.is_last
        return closes, ~closes

    return rarely(must_close, settle, (np.False_, np.False_))


def _hold_scale(trade: ClosedTrade, rules: Rules) -> Array:
    """Shrinks a trade that was cut short of its hold. Shrinking losses too pays for gambling next to a forced exit."""
    share_held = jnp.float32(trade.bars_held) / jnp.float32(jnp.maximum(rules.min_hold_bars, 1))
    is_cut_short = trade.bars_held < rules.min_hold_bars
    is_scaled = is_cut_short & (money.is_positive(trade.result) | rules.scales_losses)
    return jnp.where(is_scaled, jnp.maximum(share_held, SMALLEST_HOLD_SCALE), 1.0)


def _reward(change: Money, closed: tuple[ClosedTrade, ...], rules: Rules) -> Array:
    """What a step pays a learner, in dollars. Over a trade, the dense and the per-trade reward sum to the same."""
    reward = jnp.where(rules.pays_per_trade, 0.0, money.approximate_dollars(change))
    share_paid_already = jnp.float32(~rules.pays_per_trade)
    for trade in closed:
        reward += (_hold_scale(trade, rules) - share_paid_already) * money.approximate_dollars(trade.result)
    return reward


def advance(
    portfolio: Portfolio,
    capital: Money,
    order: Order,
    bar: Bar,
    rules: Rules,
    real_fill: Execution | None = None,
    was_trapped: Array = np.False_,
) -> tuple[Portfolio, Outcome]:
    """Takes one account through one bar. After a breach or the last bar it is flat, and the caller resets it.

    A broker's `real_fill` takes the place of the simulated one. `was_trapped` is the last outcome's `is_trapped`.
    """
    before = portfolio.account
    order, reason = permitted_order(portfolio, order, bar, rules)

    # At the open, a gap through the floor replaces the order with an exit.
    at_open, roll = fills.open_bar(before, bar, rules)
    must_close = was_trapped | limits.is_breached(at_open, before.max_equity, rules)
    order = flatten_if(must_close, order)
    reason = jnp.where(must_close, np.int32(Reason.FLOOR), reason)

    execution = fill_order(order, before.position, bar, rules) if real_fill is None else real_fill
    fill = fills.order_fill(execution, order.order_type, reason, bar, rules)
    portfolio, exited = fills.book_order(portfolio, at_open, fill, bar, rules)

    # At the close, the floor is checked again.
    held = portfolio.account
    must_close |= limits.is_breached(held.value, held.max_equity, rules)
    breached, is_trapped = _breach_or_trap(must_close, held.position, bar)
    portfolio, liquidation, liquidated = fills.liquidate_if_due(portfolio, breached, bar, rules)

    value = portfolio.account.value
    change = money.subtract(value, before.value)
    portfolio = books.tick_cooldown(portfolio, rules)
    portfolio = books.record_day(portfolio, change, bar.starts_day, rules)
    outcome = Outcome(
        reward=_reward(change, (exited, liquidated), rules),
        value=value,
        position=held.position,
        roll=roll,
        fill=fill,
        liquidation=liquidation,
        exited=exited,
        liquidated=liquidated,
        breached=breached,
        is_trapped=is_trapped,
    )
    return books.record_bar(portfolio, capital, rules), outcome


def step(portfolio: Portfolio, order: Order, bar: Bar, rules: Rules) -> tuple[Portfolio, Outcome]:
    """A training step: each episode starts again from `initial_capital`."""
    portfolio, outcome = advance(portfolio, rules.initial_capital, order, bar, rules)
    ends_episode = outcome.breached | bar.is_last
    return rarely(ends_episode, lambda _: fresh_portfolio(rules.initial_capital), portfolio), outcome


def open_ledger(capital: Money) -> Ledger:
    return Ledger(fresh_portfolio(capital), capital, breaches=np.int32(0), stopped=np.False_, is_trapped=np.False_)


def ledger_order(ledger: Ledger, order: Order) -> Order:
    """An account that a breach has stopped stays flat."""
    return order._replace(request=jnp.where(ledger.stopped, 0, order.request))


def step_ledger(
    ledger: Ledger, order: Order, bar: Bar, rules: Rules, real_fill: Execution | None = None
) -> tuple[Ledger, Outcome]:
    """A backtest step: after a breach the liquidated equity is the new capital, and the breach is counted."""
    order = ledger_order(ledger, order)
    was_trapped = ledger.is_trapped if rules.has_floor else np.False_  # a constant compiles the breach out
    portfolio, outcome = advance(ledger.portfolio, ledger.capital, order, bar, rules, real_fill, was_trapped)
    ledger = ledger._replace(portfolio=portfolio, is_trapped=outcome.is_trapped)

    def restart(old: Ledger) -> Ledger:
        stopped = old.stopped | (outcome.breached & rules.stops_on_breach)
        return open_ledger(outcome.value)._replace(breaches=old.breaches + outcome.breached, stopped=stopped)

    return rarely(outcome.breached | bar.is_last, restart, ledger), outcome

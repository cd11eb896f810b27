"""The trading rule. Training, backtests, every kernel and live prediction run `advance`, and no copy of it."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from chex import Array

from foxhunt_jax.env import books, limits, money
from foxhunt_jax.env.arithmetic import sign
from foxhunt_jax.env.limits import Reason
from foxhunt_jax.env.market import Bar
from foxhunt_jax.env.money import Money
from foxhunt_jax.env.orders import MARKET, Execution, Order, can_close, fill_order
from foxhunt_jax.env.reward import ClosedTrade, step_reward
from foxhunt_jax.env.rules import Rules
from foxhunt_jax.env.state import Account, Portfolio, fresh_portfolio
from foxhunt_kernels import rarely, sometimes

_NO_TRADE = ClosedTrade(np.int32(0), Money(np.int32(0), np.int32(0)))


class Outcome(NamedTuple):
    """What happened in one bar. It can close two trades: one by its fill, and the next by liquidation."""

    reward: Array  # f32[], dollars
    value: Money  # equity at the close, after any liquidation
    position: Array  # i32[], held from the fill to the close
    fill: Execution
    reason: Array  # i32[], the `Reason` for the fill
    exited: ClosedTrade
    liquidated: ClosedTrade
    breached: Array  # bool[]; a termination, where the episode's last bar is a truncation
    is_trapped: Array  # bool[]; under its floor, in a bar that could not take its position


class Ledger(NamedTuple):
    """A continuous account: the portfolio, and beside it what outlives a reset."""

    portfolio: Portfolio
    capital: Money  # of this episode
    breaches: Array  # i32[]
    stopped: Array  # bool[]
    is_trapped: Array  # bool[]; it is liquidated as soon as a bar allows, even if its equity recovers


def _book(value: Money, ticks: Array, contracts: Array, rules: Rules) -> Money:
    """`value`, after gaining `ticks` in all and paying commission on `contracts`."""
    return money.add_multiples(value, (ticks, rules.tick_value), (-contracts, rules.commission))


def _mark_to_open(account: Account, bar: Bar, rules: Rules) -> Money:
    value = money.add_multiples(account.value, (account.position * (bar.open - bar.previous_close), rules.tick_value))
    rolled = 2 * jnp.abs(account.position)
    return rarely(bar.is_roll, lambda value: _book(value, -rolled * rules.slippage_ticks, rolled, rules), value)


def _close_trade(portfolio: Portfolio, value: Money, slippage: Array, rules: Rules) -> tuple[Portfolio, ClosedTrade]:
    """Books the contracts that close the open trade, against the equity `value`, and starts the next one's cash."""
    account, contracts = portfolio.account, jnp.abs(portfolio.account.position)
    cash = _book(value, -contracts * slippage, contracts, rules)
    return portfolio.with_account(cash=cash), ClosedTrade(account.hold_time, money.subtract(cash, account.cash))


def _trade(
    portfolio: Portfolio, at_open: Money, fill: Execution, bar: Bar, rules: Rules
) -> tuple[Portfolio, ClosedTrade]:
    """Books a fill, and marks the account to the close."""
    before = portfolio.account
    position = before.position + fill.contracts
    side, turns = sign(position), sign(position) != sign(before.position)

    def close(_: tuple[Portfolio, ClosedTrade]) -> tuple[Portfolio, ClosedTrade]:
        closed, trade = _close_trade(portfolio, at_open, sign(fill.contracts) * (fill.price - bar.open), rules)
        return books.record_trade(closed, trade.result, jnp.abs(before.position)), trade

    after, exited = sometimes(turns & (before.position != 0), close, (portfolio, _NO_TRADE))
    ticks = fill.contracts * (bar.open - fill.price) + position * (bar.close - bar.open)
    value, opens = _book(at_open, ticks, jnp.abs(fill.contracts), rules), turns & (position != 0)
    best = jnp.where(opens, fill.price, portfolio.best_price)
    after = after._replace(best_price=jnp.where(side * (bar.close - best) > 0, bar.close, best)).with_account(
        value=value,
        position=position,
        entry_price=jnp.where(opens, fill.price, before.entry_price),
        max_equity=money.where(money.is_less(before.max_equity, value), value, before.max_equity),
        hold_time=jnp.where(turns, 0, before.hold_time) + jnp.abs(side),
    )
    return after, exited


def _liquidate(portfolio: Portfolio, rules: Rules) -> tuple[Portfolio, ClosedTrade]:
    closed, trade = _close_trade(portfolio, portfolio.account.value, rules.slippage_ticks, rules)
    return closed.with_account(value=closed.account.cash, position=np.int32(0), hold_time=np.int32(0)), trade


def _breach_or_trap(must_close: Array, position: Array, bar: Bar) -> tuple[Array, Array]:
    """A liquidation needs someone on the other side too. Only the last bar is valued without one."""

    def settle(_: tuple[Array, Array]) -> tuple[Array, Array]:
        closes = can_close(position, bar) | bar.is_last
        return closes, ~closes

    return rarely(must_close, settle, (np.False_, np.False_))


def permitted_order(portfolio: Portfolio, order: Order, bar: Bar, rules: Rules) -> tuple[Order, Array]:
    """The order as the limits leave it at the close of bar t, and its `Reason`. Reads no price of bar t+1."""
    is_forced, reason = limits.forced_exit(portfolio, bar, rules)
    return _flatten_if(
        is_forced, order._replace(request=limits.allowed_target(portfolio, order.request, bar, rules))
    ), reason


def _flatten_if(condition: Array, order: Order) -> Order:
    return Order(jnp.where(condition, 0, order.request), jnp.where(condition, MARKET, order.order_type), order.urgency)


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
    at_open = _mark_to_open(before, bar, rules)
    must_close = was_trapped | limits.is_breached(at_open, before.max_equity, rules)
    reason = jnp.where(must_close, np.int32(Reason.FLOOR), reason)
    fill = fill_order(_flatten_if(must_close, order), before.position, bar, rules) if real_fill is None else real_fill
    portfolio, exited = _trade(portfolio, at_open, fill, bar, rules)
    held = portfolio.account
    must_close |= limits.is_breached(held.value, held.max_equity, rules)
    breached, is_trapped = _breach_or_trap(must_close, held.position, bar)
    portfolio, liquidated = rarely(
        breached | bar.is_last, lambda _: _liquidate(portfolio, rules), (portfolio, _NO_TRADE)
    )

    value = portfolio.account.value
    change = money.subtract(value, before.value)
    portfolio = books.record_day(books.tick_cooldown(portfolio, rules), change, bar.starts_day, rules)
    reward = step_reward(change, (exited, liquidated), rules)
    outcome = Outcome(reward, value, held.position, fill, reason, exited, liquidated, breached, is_trapped)
    return books.record_bar(portfolio, capital, rules), outcome


def reset_if(condition: Array, portfolio: Portfolio, rules: Rules) -> Portfolio:
    return rarely(condition, lambda _: fresh_portfolio(rules.initial_capital), portfolio)


def step(portfolio: Portfolio, order: Order, bar: Bar, rules: Rules) -> tuple[Portfolio, Outcome]:
    """A training step: each episode starts again from `initial_capital`."""
    portfolio, outcome = advance(portfolio, rules.initial_capital, order, bar, rules)
    return reset_if(outcome.breached | bar.is_last, portfolio, rules), outcome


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

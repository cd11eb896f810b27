"""The statistics that an account keeps on its trades and its days."""

import jax.numpy as jnp
from chex import Array

from foxhunt_jax.env import money
from foxhunt_jax.env.arithmetic import move_toward, reciprocal
from foxhunt_jax.env.limits import is_day_lost
from foxhunt_jax.env.money import Money
from foxhunt_jax.env.rules import Rules
from foxhunt_jax.env.state import Portfolio

MEMORY = 100  # trades for the Kelly statistics, and bars for the inventory variance


def record_trade(portfolio: Portfolio, result: Money, contracts: Array) -> Portfolio:
    """Counts a closed trade toward the Kelly statistics and the loss streak."""
    count = portfolio.trade_count + 1
    is_win = money.is_positive(result)
    weight = reciprocal(jnp.minimum(count, MEMORY))
    per_contract = money.approximate_dollars(result) * reciprocal(jnp.maximum(contracts, 1))
    return portfolio._replace(
        trade_count=count,
        win_rate=move_toward(portfolio.win_rate, jnp.float32(is_win), weight),
        mean_gain=move_toward(portfolio.mean_gain, jnp.maximum(per_contract, 0), weight),
        mean_loss=move_toward(portfolio.mean_loss, jnp.maximum(-per_contract, 0), weight),
        loss_streak=jnp.where(is_win, 0, portfolio.loss_streak + 1),
    )


def tick_cooldown(portfolio: Portfolio, rules: Rules) -> Portfolio:
    """Starts a cooldown when the loss streak reaches its limit, and otherwise counts one down by a bar."""
    if rules.loss_streak_limit is None:
        return portfolio
    starts_cooldown = portfolio.loss_streak >= rules.loss_streak_limit
    bars_left = jnp.maximum(portfolio.cooldown - 1, 0)
    return portfolio._replace(
        cooldown=jnp.where(starts_cooldown, rules.cooldown_bars, bars_left),
        loss_streak=jnp.where(starts_cooldown, 0, portfolio.loss_streak),
    )


def record_day(portfolio: Portfolio, change: Money, starts_day: Array, rules: Rules) -> Portfolio:
    """Adds a step's change in equity to the day's P&L, and halts trading at a daily limit."""
    pnl = money.where(starts_day, change, money.add(portfolio.session_pnl, change))
    stays_halted = portfolio.halted & ~starts_day
    return portfolio._replace(
        session_pnl=pnl,
        worst_pnl=money.minimum(pnl, portfolio.worst_pnl),
        halted=stays_halted | is_day_lost(portfolio.account.value, pnl, rules),
    )


def record_bar(portfolio: Portfolio, capital: Money, rules: Rules) -> Portfolio:
    """Updates what changes with every bar. `capital` is the equity with which the episode began."""
    account = portfolio.account
    exposure = jnp.float32(account.position) * (1 / jnp.float32(rules.max_position))
    portfolio = portfolio._replace(
        inventory_variance=move_toward(portfolio.inventory_variance, exposure * exposure, 1 / MEMORY),
        flat_time=jnp.where(account.position == 0, portfolio.flat_time + 1, 0),
    )
    pnl = money.approximate(money.subtract(account.value, capital))
    invested = jnp.maximum(money.approximate(capital), 1)  # a backtest can restart with nothing
    return portfolio.with_account(cum_return=pnl / invested, step_count=account.step_count + 1)

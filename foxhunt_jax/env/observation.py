"""What a policy sees of its own account: its position, and how near it is to each limit."""

from typing import NamedTuple

import jax.numpy as jnp
from chex import Array

from foxhunt_jax.env import limits, money
from foxhunt_jax.env.money import Money
from foxhunt_jax.env.rules import NEVER, UNREACHABLE, Rules
from foxhunt_jax.env.state import Portfolio


class PortfolioFeatures(NamedTuple):
    """Each is f32[], and from 0 to 1 but for the signed `exposure` and `side`. A limit that is off reads 0."""

    exposure: Array
    size: Array
    side: Array
    hold_left: Array
    cap_lost: Array  # the share of `max_position` that the margin and Kelly caps take away
    stop_used: Array
    day_loss_used: Array
    drawdown_used: Array
    streak_used: Array
    is_blocked: Array  # halted, or cooling down


def _used(amount: Array, allowance: Array) -> Array:
    return jnp.clip(jnp.where(allowance > 0, jnp.divide(amount, allowance), 0.0), 0, 1)


def _loss_used(loss: Array, base: Money, share: Array | None, dollars: Money | None) -> Array:
    """How much is used of the tighter of a limit in dollars and one that is a share of `base`."""
    of_share = 0.0 if share is None else _used(loss, share * money.approximate(base))
    if dollars is None:
        return jnp.float32(of_share)
    return jnp.maximum(of_share, _used(loss, money.approximate(dollars) * (dollars.high < UNREACHABLE.high)))


def observe(portfolio: Portfolio, close: Array, level: Array, rules: Rules) -> PortfolioFeatures:
    """At the close of a bar, given that close and its unshifted absolute `level`."""
    account, per_contract, off = portfolio.account, 1 / jnp.float32(rules.max_position), jnp.float32(0)
    position, retreat = jnp.float32(account.position), jnp.float32(limits.retreat(portfolio, close))
    hold_left = jnp.where(limits.is_holding(account, rules), rules.min_hold_bars - account.hold_time, 0)
    day_loss, opening = -money.approximate(portfolio.session_pnl), money.subtract(account.value, portfolio.session_pnl)
    drawdown = money.approximate(money.subtract(account.max_equity, account.value))
    streak, longest = jnp.float32(portfolio.loss_streak), rules.loss_streak_limit
    return PortfolioFeatures(
        exposure=position * per_contract,
        size=jnp.abs(position) * per_contract,
        side=jnp.clip(position, -1, 1),
        hold_left=_used(jnp.float32(hold_left), jnp.float32(rules.min_hold_bars)),
        cap_lost=jnp.float32(rules.max_position - limits.position_cap(portfolio, level, rules)) * per_contract,
        stop_used=off if rules.stop_distance is None else _used(retreat, rules.stop_distance * jnp.float32(level)),
        day_loss_used=_loss_used(day_loss, opening, rules.session_loss_share, rules.daily_loss),
        drawdown_used=_loss_used(drawdown, account.max_equity, rules.drawdown_share, rules.max_drawdown),
        streak_used=off if longest is None else _used(streak, jnp.float32(longest) * (longest < NEVER)),
        is_blocked=jnp.float32(portfolio.halted | (portfolio.cooldown > 0)),
    )

"""What a step pays a learner. None of this reaches a reported P&L."""

from typing import NamedTuple

import jax.numpy as jnp
from chex import Array

from foxhunt_jax.env import money
from foxhunt_jax.env.money import Money
from foxhunt_jax.env.rules import Rules

SMALLEST_SCALE = 0.1


class ClosedTrade(NamedTuple):
    """All zeros when none closed."""

    bars_held: Array  # i32[]
    result: Money  # after all costs


def trade_scale(trade: ClosedTrade, rules: Rules) -> Array:
    """Shrinks a trade that was cut short of its hold. Shrinking losses too pays for gambling next to a forced exit."""
    share = jnp.float32(trade.bars_held) / jnp.float32(jnp.maximum(rules.min_hold_bars, 1))
    is_scaled = (trade.bars_held < rules.min_hold_bars) & (money.is_positive(trade.result) | rules.scales_losses)
    return jnp.where(is_scaled, jnp.maximum(share, SMALLEST_SCALE), 1.0)


def step_reward(change: Money, closed: tuple[ClosedTrade, ...], rules: Rules) -> Array:
    """In dollars. Over a trade, the dense and the per-trade reward sum to the same."""
    reward, paid_already = (
        jnp.where(rules.pays_per_trade, 0.0, money.approximate_dollars(change)),
        ~rules.pays_per_trade,
    )
    for trade in closed:
        reward += (trade_scale(trade, rules) - jnp.float32(paid_already)) * money.approximate_dollars(trade.result)
    return reward

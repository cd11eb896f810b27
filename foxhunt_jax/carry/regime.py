"""Watches how the lanes behave: a policy that has gone flat is nudged to explore, and one that hoards is charged."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from chex import Array

from foxhunt_jax.carry.config import InventoryConfig, RegimeConfig
from foxhunt_jax.env import money
from foxhunt_jax.env.state import Portfolio
from foxhunt_jax.roles import Predictive
from foxhunt_jax.tracing import trace_floats

trace_floats(RegimeConfig)
trace_floats(InventoryConfig)


class Regime(NamedTuple):
    dead_steps: Predictive[Array]  # f32[], how long the dead zone has lasted; 0 outside one
    worst_pnl: Predictive[Array]  # f32[], dollars; the worst day of any lane at the last look
    recovery: Predictive[Array]  # f32[], 0 at a tail loss and rising back to 1
    boost: Predictive[Array]  # f32[], added to DQN's ε or PPO's entropy coefficient


class Inventory(NamedTuple):
    beta: Predictive[Array]  # f32[], dollars a bar for a full position


def init_regime() -> Regime:
    return Regime(np.float32(0), np.float32(0), np.float32(1), np.float32(0))


def update_regime(regime: Regime, portfolios: Portfolio, steps: int, config: RegimeConfig) -> Regime:
    """Looks at the lanes, `steps` after the last look. A boost waits for recovery from a tail loss."""
    is_dead = jnp.mean(portfolios.flat_time >= config.flat_bars) >= config.flat_share
    dead_steps = jnp.where(is_dead, regime.dead_steps + steps, 0)
    worst_pnl = money.approximate_dollars(portfolios.worst_pnl).min()
    is_tail_loss = (regime.worst_pnl < 0) & (worst_pnl < config.tail_multiple * regime.worst_pnl)
    recovery = jnp.where(is_tail_loss, 0, 1 - (1 - regime.recovery) * 0.5 ** (steps / config.recovery_half_life))
    # After the timeout, staying flat is taken to be the answer.
    wanted = jnp.where(is_dead & (dead_steps <= config.timeout), config.boost * recovery, 0)
    return Regime(
        dead_steps, worst_pnl, recovery, jnp.maximum(wanted, regime.boost * 0.5 ** (steps / config.half_life))
    )


def init_inventory(config: InventoryConfig) -> Inventory:
    return Inventory(jnp.float32(config.penalty_usd))


def update_inventory(inventory: Inventory, portfolios: Portfolio, steps: int, config: InventoryConfig) -> Inventory:
    """β rises while the lanes hold more than the target and falls while they hold less, within a band."""
    excess = jnp.clip(portfolios.inventory_variance.mean() / config.target_variance - 1, -1, 1)
    beta = inventory.beta * jnp.exp(config.rate * steps * excess)
    return Inventory(jnp.clip(beta, config.penalty_usd / config.band, config.penalty_usd * config.band))

"""Two controllers that watch the training accounts.

The regime observer adds exploration in a dead zone, which is when nearly all accounts have been flat for long. The
inventory penalty charges a policy that holds larger positions than its target.
"""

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
    worst_pnl: Predictive[Array]  # f32[], dollars; the worst day of any lane at the last update
    recovery: Predictive[Array]  # f32[], 0 at a tail loss and rising back to 1
    boost: Predictive[Array]  # f32[], added to DQN's ε or PPO's entropy coefficient


class Inventory(NamedTuple):
    beta: Predictive[Array]  # f32[], dollars a bar for a full position


def init_regime() -> Regime:
    return Regime(dead_steps=np.float32(0), worst_pnl=np.float32(0), recovery=np.float32(1), boost=np.float32(0))


def update_regime(regime: Regime, portfolios: Portfolio, steps: int, config: RegimeConfig) -> Regime:
    """Observes the lanes, `steps` after the last update. A boost waits for recovery from a tail loss."""
    flat_share = jnp.mean(portfolios.flat_time >= config.flat_bars)
    is_dead_zone = flat_share >= config.flat_share
    dead_steps = jnp.where(is_dead_zone, regime.dead_steps + steps, 0)

    worst_pnl = money.approximate_dollars(portfolios.worst_pnl).min()
    is_tail_loss = (regime.worst_pnl < 0) & (worst_pnl < config.tail_multiple * regime.worst_pnl)
    left_to_recover = _decay(1 - regime.recovery, steps, config.recovery_half_life)
    recovery = jnp.where(is_tail_loss, 0, 1 - left_to_recover)

    # After the timeout, staying flat is accepted as the best policy.
    needs_boost = is_dead_zone & (dead_steps <= config.timeout)
    new_boost = jnp.where(needs_boost, config.boost * recovery, 0)
    boost = jnp.maximum(new_boost, _decay(regime.boost, steps, config.half_life))
    return Regime(dead_steps=dead_steps, worst_pnl=worst_pnl, recovery=recovery, boost=boost)


def _decay(value: Array, steps: int, half_life: int) -> Array:
    return value * 0.5 ** (steps / half_life)


def init_inventory(config: InventoryConfig) -> Inventory:
    return Inventory(beta=jnp.float32(config.penalty_usd))


def update_inventory(inventory: Inventory, portfolios: Portfolio, steps: int, config: InventoryConfig) -> Inventory:
    """β rises while the lanes hold more than the target and falls while they hold less, within a band."""
    excess = jnp.clip(portfolios.inventory_variance.mean() / config.target_variance - 1, -1, 1)
    beta = inventory.beta * jnp.exp(config.rate * steps * excess)
    lowest = config.penalty_usd / config.band
    highest = config.penalty_usd * config.band
    return Inventory(beta=jnp.clip(beta, lowest, highest))

"""What replay holds of a rollout. Market features stay in the market, and are found again by their bar."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from chex import Array

from foxhunt_jax.agents.agent import Rollout
from foxhunt_jax.agents.dqn.formulas import n_step_returns
from foxhunt_jax.agents.networks import PORTFOLIO_FEATURES
from foxhunt_jax.env.actions import Action, Mask


class Situation(NamedTuple):
    bar: Array  # i32[]
    features: Array  # f32[portfolio features]
    mask: Mask


class Experience(NamedTuple):
    """It holds both its ends, so no slot is ever joined to its neighbour, across an episode's end or a fold's."""

    before: Situation
    action: Action
    reward: Array  # f32[], dollars, discounted over up to n bars
    discount: Array  # f32[], of the value after; 0 past a floor breach
    after: Situation


def blank_experience() -> Experience:
    zero, none = np.int32(0), np.float32(0)
    situation = Situation(zero, np.zeros(PORTFOLIO_FEATURES, np.float32), Mask(zero, zero))
    return Experience(situation, Action(zero, zero, zero), none, none, situation)


def experiences(rollout: Rollout, discount: Array | float, n_step: int) -> Experience:
    """`[bars × lanes]`."""
    steps, bars = rollout.transitions, len(rollout.rewards)
    features, mask = jax.tree.map(
        lambda rows, last: jnp.vstack([rows, last]),
        (steps.features, steps.mask),
        (rollout.final_features, rollout.final_mask),
    )
    situations = Situation(rollout.stretch.first + jnp.arange(bars + 1)[:, None], jnp.stack(features, axis=-1), mask)
    rewards, discounts, ends = n_step_returns(rollout.rewards, jnp.where(steps.terminated, 0, discount), n_step)
    before, after = jax.tree.map(lambda x: x[:-1], situations), jax.tree.map(lambda x: x[ends], situations)
    return jax.tree.map(
        lambda x: jax.lax.collapse(x, 0, 2), Experience(before, steps.action, rewards, discounts, after)
    )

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


class StoredObservation(NamedTuple):
    bar: Array  # i32[]
    features: Array  # f32[portfolio features]
    mask: Mask


class Experience(NamedTuple):
    """An n-step transition.

    It holds both its observations, so no slot is ever joined to the next one across the end of an episode or a fold.
    """

    before: StoredObservation
    action: Action
    reward: Array  # f32[], dollars, discounted over up to n bars
    discount: Array  # f32[], of the value of `after`; 0 past a floor breach
    after: StoredObservation


def blank_experience() -> Experience:
    """Zeros, with the shape and type of each field."""
    zero = np.int32(0)
    observation = StoredObservation(bar=zero, features=np.zeros(PORTFOLIO_FEATURES, np.float32), mask=Mask(zero, zero))
    return Experience(
        before=observation,
        action=Action(zero, zero, zero),
        reward=np.float32(0),
        discount=np.float32(0),
        after=observation,
    )


def make_experiences(rollout: Rollout, discount: Array | float, n_step: int) -> Experience:
    """One for each step of each lane, `[bars × lanes]`."""
    bars = len(rollout.rewards)
    observations = StoredObservation(  # [bars + 1, lanes]
        bar=rollout.stretch.first + jnp.arange(bars + 1)[:, None],
        features=jnp.stack(rollout.features_with_final, axis=-1),
        mask=rollout.masks_with_final,
    )
    returns, discounts, bootstrap_rows = n_step_returns(rollout.rewards, rollout.discounts(discount), n_step)
    experiences = Experience(
        before=jax.tree.map(lambda x: x[:-1], observations),
        action=rollout.transitions.action,
        reward=returns,
        discount=discounts,
        after=jax.tree.map(lambda x: x[bootstrap_rows], observations),
    )
    return jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2), experiences)

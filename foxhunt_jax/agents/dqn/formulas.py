"""The formulas of DQN and its heads."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from chex import Array

from foxhunt_jax.env.actions import Action, Mask, branch_slices


def n_step_returns(r_t: Array, discount_t: Array, n: int) -> tuple[Array, Array, np.ndarray]:
    """For each of `[bars, ...]`: the sum of up to `n` rewards, the discount after them, and the row to bootstrap from.

    Near the end there are fewer, so a return never reaches beyond these bars.
    """
    returns = r_t
    discounts = discount_t
    for _ in range(n - 1):
        next_returns = jnp.concatenate([returns[1:], jnp.zeros_like(returns[:1])])
        next_discounts = jnp.concatenate([discounts[1:], jnp.ones_like(discounts[:1])])
        returns = r_t + discount_t * next_returns
        discounts = discount_t * next_discounts
    bars = len(r_t)
    return returns, discounts, np.minimum(np.arange(bars) + n, bars)


def project(returns: Array, probabilities: Array, support: Array) -> Array:
    """C51's projection: shares each return's probability between its two neighbours on an even `support`.

    From `[returns, ...]` to `[atoms, ...]`.
    """
    atoms = support.reshape((-1,) + (1,) * returns.ndim)  # an axis before those of `returns`
    spacing = support[1] - support[0]
    distance = jnp.abs(returns.clip(support[0], support[-1]) - atoms) / spacing  # [atoms, returns, ...]
    return jnp.sum(probabilities * jnp.maximum(1 - distance, 0), axis=1)


def quantile_huber(quantiles: Array, levels: Array, samples: Array, kappa: Array | float) -> Array:
    """The quantile Huber loss, as a mean over every pair of a quantile, at its level, and a sample of the target."""
    errors = samples[..., None, :] - quantiles[..., None]  # [..., quantiles, samples]
    weights = jnp.abs(levels[..., None] - (errors < 0))
    return jnp.mean(weights * optax.huber_loss(errors, delta=kappa), axis=(-2, -1)) / kappa


def expectile_loss(errors: Array, expectile: Array | float) -> Array:
    weights = jnp.abs(expectile - (errors < 0))
    return weights * errors**2


def best_exposure(scores: Array, mask: Mask) -> Array:
    """The first best level that the mask allows, from scores `[..., choices]`."""
    exposure_branch = branch_slices(scores.shape[-1])[0]
    levels = np.arange(exposure_branch.stop)
    is_allowed = Mask(mask.lowest[..., None], mask.highest[..., None]).allows(levels)
    return jnp.where(is_allowed, scores[..., exposure_branch], -jnp.inf).argmax(axis=-1)


def multi_hot(action: Action, choices: int) -> Array:
    """`[..., choices]`, with a 1 at each branch's choice."""
    branches = zip(branch_slices(choices), action, strict=True)
    return sum(jax.nn.one_hot(branch.start + choice, choices) for branch, choice in branches)


def ensemble_uncertainty(scores: Array, mask: Mask) -> Array:
    """Three measures, `[..., 3]`, of an ensemble's scores, `[members, ..., choices]`.

    Each member votes for its best exposure. The measures are the variance of the members' best values, the share that
    vote against the commonest exposure, and the entropy of the votes as a share of the most possible.
    """
    votes = jax.nn.one_hot(best_exposure(scores, mask), scores.shape[-1])
    vote_shares = votes.mean(axis=0)
    variance = jnp.sum(votes * scores, axis=-1).var(axis=0)
    disagreement = 1 - vote_shares.max(axis=-1)
    entropy = jax.scipy.special.entr(vote_shares).sum(axis=-1) / np.log(len(scores))
    return jnp.stack([variance, disagreement, entropy], axis=-1)

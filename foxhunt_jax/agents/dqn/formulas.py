"""The formulas of DQN and its heads."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from chex import Array, ArrayTree

from foxhunt_jax.env.actions import Action, Mask, branch_slices


def n_step_returns(r_t: Array, discount_t: Array, n: int) -> tuple[Array, Array, np.ndarray]:
    """For each of `[bars, ...]`: up to `n` rewards, the discount after them, and the row to bootstrap from.

    Near the end there are fewer, so a return never reaches beyond these bars.
    """
    returns, discounts = r_t, discount_t
    for _ in range(n - 1):
        returns = r_t + discount_t * jnp.concatenate([returns[1:], jnp.zeros_like(returns[:1])])
        discounts = discount_t * jnp.concatenate([discounts[1:], jnp.ones_like(discounts[:1])])
    return returns, discounts, np.minimum(np.arange(len(r_t)) + n, len(r_t))


def project(returns: Array, probabilities: Array, support: Array) -> Array:
    """Shares each return's probability between its neighbours on an even `support`. Atoms come first."""
    atoms = support.reshape(-1, *[1] * returns.ndim)
    distance = jnp.abs(returns.clip(support[0], support[-1]) - atoms) / (support[1] - support[0])
    return jnp.sum(probabilities * jnp.maximum(1 - distance, 0), axis=1)


def quantile_huber(quantiles: Array, levels: Array, samples: Array, kappa: Array | float) -> Array:
    """The mean over every pair of a quantile, at its level, and a sample of the target."""
    errors = samples[..., None, :] - quantiles[..., None]
    return jnp.mean(jnp.abs(levels[..., None] - (errors < 0)) * optax.huber_loss(errors, delta=kappa), (-2, -1)) / kappa


def expectile_loss(errors: Array, expectile: Array | float) -> Array:
    return jnp.abs(expectile - (errors < 0)) * errors**2


def best_exposure(scores: Array, mask: Mask) -> Array:
    """The first best level that the mask allows, from scores `[..., choices]`."""
    exposures = scores[..., branch_slices(scores.shape[-1])[0]]
    is_allowed = Mask(*(edge[..., None] for edge in mask)).allows(np.arange(exposures.shape[-1]))
    return jnp.where(is_allowed, exposures, -jnp.inf).argmax(axis=-1)


def chosen(action: Action, choices: int) -> Array:
    """`[..., choices]`: 1 at each branch's choice."""
    pairs = zip(branch_slices(choices), action, strict=True)
    return sum(jax.nn.one_hot(branch.start + choice, choices) for branch, choice in pairs)


def uncertainty(scores: Array, mask: Mask) -> Array:
    """Of an ensemble's scores, `[members, ..., choices]`, as `[..., 3]`.

    The variance of the members' best values, the share that vote against the commonest exposure, and the entropy of
    the votes as a share of the most possible.
    """
    votes = jax.nn.one_hot(best_exposure(scores, mask), scores.shape[-1])
    shares = votes.mean(axis=0)
    entropy = jax.scipy.special.entr(shares).sum(axis=-1) / np.log(len(scores))
    return jnp.stack([jnp.sum(votes * scores, axis=-1).var(axis=0), 1 - shares.max(axis=-1), entropy], axis=-1)


def clip_norm(gradients: ArrayTree, limit: Array | float) -> ArrayTree:
    clipped, _ = optax.clip_by_global_norm(limit).update(gradients, optax.EmptyState())
    return clipped

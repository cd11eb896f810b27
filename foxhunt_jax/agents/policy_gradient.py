"""The formulas of PPO."""

import jax
import jax.numpy as jnp
from chex import Array

from foxhunt_jax.env.actions import Action, Mask, branch_slices


def advantages(r_t: Array, discount_t: Array, values: Array, lambda_: Array | float) -> Array:
    """Generalised advantage estimates, `[bars, ...]`. `values` has one more row, to bootstrap from."""
    errors = r_t + discount_t * values[1:] - values[:-1]

    def join(later: tuple[Array, Array], earlier: tuple[Array, Array]) -> tuple[Array, Array]:
        return earlier[0] * later[0], earlier[1] + earlier[0] * later[1]

    return jax.lax.associative_scan(join, (lambda_ * discount_t, errors), reverse=True)[1]


def log_probability_and_entropy(scores: Array, mask: Mask, action: Action) -> tuple[Array, Array]:
    """Of the three branches together, from scores `[..., choices]`. A masked exposure counts in neither."""
    branches = branch_slices(scores.shape[-1])
    choices = jnp.arange(scores.shape[-1])
    is_allowed = (choices >= branches[0].stop) | Mask(*(edge[..., None] for edge in mask)).allows(choices)
    scores = jnp.where(is_allowed, scores, -1e9)
    log_p = jnp.concatenate([jax.nn.log_softmax(scores[..., branch]) for branch in branches], axis=-1)
    is_chosen = sum(
        choices == branch.start + chosen[..., None] for branch, chosen in zip(branches, action, strict=True)
    )
    return jnp.sum(is_chosen * log_p, axis=-1), -jnp.sum(jnp.exp(log_p) * log_p, axis=-1)


def clipped_surrogate(log_ratio: Array, advantage: Array, epsilon: Array | float) -> Array:
    ratio = jnp.exp(log_ratio)
    return jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - epsilon, 1 + epsilon) * advantage)

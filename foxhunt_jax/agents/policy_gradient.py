"""The formulas of PPO."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from chex import Array

from foxhunt_jax.agents.networks import as_columns
from foxhunt_jax.env.actions import Action, Mask, branch_slices


def advantages(r_t: Array, discount_t: Array, values: Array, lambda_: Array | float) -> Array:
    """Generalised advantage estimates, `[bars, ...]`. `values` has one more row, to bootstrap from."""
    errors = r_t + discount_t * values[1:] - values[:-1]

    def join(later: tuple[Array, Array], earlier: tuple[Array, Array]) -> tuple[Array, Array]:
        return earlier[0] * later[0], earlier[1] + earlier[0] * later[1]

    return jax.lax.associative_scan(join, (lambda_ * discount_t, errors), reverse=True)[1]


def _categorical(logits: Sequence[Array], choice: Array) -> tuple[Array, Array]:
    """The log-probability of `choice`, and the entropy.

    It takes an array for each logit, since reducing over a short last axis is slow on CPUs and GPUs alike.
    """
    highest = jax.lax.stop_gradient(functools.reduce(jnp.maximum, logits))
    shifted = [logit - highest for logit in logits]
    total = sum(map(jnp.exp, shifted))
    chosen = sum(jnp.where(choice == i, logit, 0) for i, logit in enumerate(shifted))
    return chosen - jnp.log(total), jnp.log(total) - sum(jnp.exp(logit) * logit for logit in shifted) / total


def log_probability_and_entropy(scores: Array, mask: Mask, action: Action) -> tuple[Array, Array]:
    """Of the three branches together, from scores `[..., choices]`. A masked exposure counts in neither."""
    columns = jnp.unstack(as_columns(scores).reshape(-1, *scores.shape[:-1]))
    exposures, *others = (columns[branch] for branch in branch_slices(len(columns)))
    allowed = [jnp.where(mask.allows(level), score, -1e9) for level, score in enumerate(exposures)]
    log_probabilities, entropies = zip(*map(_categorical, (allowed, *others), action), strict=True)
    return sum(log_probabilities), sum(entropies)


def clipped_surrogate(log_ratio: Array, advantage: Array, epsilon: Array | float) -> Array:
    ratio = jnp.exp(log_ratio)
    return jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - epsilon, 1 + epsilon) * advantage)

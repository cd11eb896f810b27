"""The formulas of PPO."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from chex import Array

from foxhunt_jax.agents.networks import as_columns
from foxhunt_jax.env.actions import Action, Mask, branch_slices

MASKED_LOGIT = -1e9  # finite, since −∞ times a probability of 0 would make the entropy NaN


def generalized_advantages(r_t: Array, discount_t: Array, values: Array, lambda_: Array | float) -> Array:
    """Generalised advantage estimates, `[bars, ...]`. `values` has one more row, to bootstrap from."""
    v_tm1 = values[:-1]
    v_t = values[1:]
    td_errors = r_t + discount_t * v_t - v_tm1

    def combine(later: tuple[Array, Array], earlier: tuple[Array, Array]) -> tuple[Array, Array]:
        later_decay, later_advantage = later
        earlier_decay, earlier_advantage = earlier
        return earlier_decay * later_decay, earlier_advantage + earlier_decay * later_advantage

    _, advantages = jax.lax.associative_scan(combine, (lambda_ * discount_t, td_errors), reverse=True)
    return advantages


def clipped_surrogate(log_ratio: Array, advantage: Array, epsilon: Array | float) -> Array:
    """PPO's objective. `log_ratio` is the action's new log-probability less its old one."""
    ratio = jnp.exp(log_ratio)
    clipped_ratio = jnp.clip(ratio, 1 - epsilon, 1 + epsilon)
    return jnp.minimum(ratio * advantage, clipped_ratio * advantage)


def log_probability_and_entropy(scores: Array, mask: Mask, action: Action) -> tuple[Array, Array]:
    """Of the three branches together, from scores `[..., choices]`. A masked exposure counts in neither."""
    logits = jnp.unstack(as_columns(scores).reshape(-1, *scores.shape[:-1]))  # an array for each choice
    exposures, order_types, urgencies = (logits[branch] for branch in branch_slices(len(logits)))
    allowed_exposures = [jnp.where(mask.allows(level), logit, MASKED_LOGIT) for level, logit in enumerate(exposures)]
    branches = [
        _categorical(allowed_exposures, action.exposure),
        _categorical(order_types, action.order_type),
        _categorical(urgencies, action.urgency),
    ]
    log_probabilities, entropies = zip(*branches, strict=True)
    return sum(log_probabilities), sum(entropies)


def _categorical(logits: Sequence[Array], choice: Array) -> tuple[Array, Array]:
    """The log-probability of `choice`, and the entropy.

    It takes an array for each logit, since reducing over a short last axis is slow on CPUs and GPUs alike.
    """
    highest = jax.lax.stop_gradient(functools.reduce(jnp.maximum, logits))
    shifted = [logit - highest for logit in logits]
    total = sum(jnp.exp(logit) for logit in shifted)
    chosen_logit = sum(jnp.where(choice == index, logit, 0) for index, logit in enumerate(shifted))
    log_probability = chosen_logit - jnp.log(total)
    entropy = jnp.log(total) - sum(jnp.exp(logit) * logit for logit in shifted) / total
    return log_probability, entropy

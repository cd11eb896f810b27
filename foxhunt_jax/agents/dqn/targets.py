"""What each head is to learn. It is worked out for a whole run of batches at once, outside the loop of updates."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from chex import Array

from foxhunt_jax.agents.dqn.categorical import expectation, support
from foxhunt_jax.agents.dqn.config import DQNConfig
from foxhunt_jax.agents.dqn.experience import Experience
from foxhunt_jax.agents.dqn.formulas import best_exposure, project, uncertainty
from foxhunt_jax.agents.dqn.heads import Weights, member_scores, midpoints


class Towers(NamedTuple):
    """Tower outputs for the two ends of each experience. One that no head reads is never computed."""

    learning_after: Array
    target_before: Array
    target_after: Array


class Targets(NamedTuple):
    """In half-supports. Every branch learns toward the same."""

    probabilities: Array  # f32[rows, atoms]
    mean: Array  # f32[rows]
    samples: Array | None  # f32[rows, quantiles], for IQN
    taken: Array | None  # f32[rows], the target network's value of the exposure that was taken, for IQL


def centre_of(rewards: Array, discounts: Array, values: Array) -> Array:
    """The value c about which the targets, `reward + discount × (c + value) − c`, have a mean of 0.

    A steady edge is worth 1 / (1 − γ) bars of it, which would carry every return off a support that was fixed at 0.
    Adding the same to all values changes no choice, so the network learns only what is left.
    """
    return jnp.mean(rewards + discounts * values) / jnp.mean(1 - discounts)


def _returns_of(weights: Weights, tower: Array, features: Array, exposure: Array) -> Array:
    """C51's logits for one exposure in each row, `[atoms, rows]`."""
    return jnp.take_along_axis(weights.categorical.branches(tower, features)[0], exposure[None, None], axis=0)[0]


def make_targets(
    weights: Weights, target: Weights, towers: Towers, batch: Experience, unit: Array, config: DQNConfig
) -> tuple[Targets, Array]:
    """Also gives the centre. `unit` is the dollars in a half-support.

    Only the exposure branch is bootstrapped from. The other two average over the exposures that were explored, so
    their best is not a greedy policy's value.
    """
    after, rewards = (towers.target_after, batch.after.features), batch.reward / unit
    scores = weights.scores(towers.learning_after, batch.after.features) if config.double else target.scores(*after)
    best = best_exposure(scores, batch.after.mask)
    logits = _returns_of(target, *after, best)
    value, samples, taken = expectation(logits), None, None
    if target.value is not None:
        taken = expectation(_returns_of(target, towers.target_before, batch.before.features, batch.action.exposure))
        rewards += batch.discount * config.iql_weight * (target.value(*after)[..., 0] - value)
    if target.ensemble is not None:
        doubts = uncertainty(member_scores(target.ensemble, *after), batch.after.mask)
        rewards += config.ensemble_bonus * (batch.discount > 0) * jnp.sum(doubts * jnp.array(config.ensemble_mix), -1)
    centre = centre_of(rewards, batch.discount, value)

    def back_up(returns: Array) -> Array:
        return rewards - (1 - batch.discount) * centre + batch.discount * returns

    atoms = support(config.atoms)
    if target.quantiles is not None:
        quantiles = target.quantiles(*after, midpoints(config.iqn_quantiles))
        samples = back_up(quantiles[jnp.arange(len(best)), best].T).T
    probabilities = project(back_up(atoms[:, None]), jax.nn.softmax(logits, axis=0), atoms).T
    return Targets(probabilities, back_up(value), samples, taken), centre

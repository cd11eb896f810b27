"""What each head is to learn. It is computed for a whole round of batches at once, outside the loop of updates.

A name that ends in `_tm1` belongs to the observation before the action, and one in `_t` to the one n steps later.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from chex import Array

from foxhunt_jax.agents.dqn.categorical import expectation, support
from foxhunt_jax.agents.dqn.config import DQNConfig
from foxhunt_jax.agents.dqn.experience import Experience
from foxhunt_jax.agents.dqn.formulas import best_exposure, ensemble_uncertainty, project
from foxhunt_jax.agents.dqn.heads import QNetwork, member_scores, quantile_midpoints


class TowerOutputs(NamedTuple):
    """Of the online and target networks, each f32[rows, width]. XLA never computes one that no head reads."""

    online_t: Array
    target_tm1: Array
    target_t: Array


class Targets(NamedTuple):
    """In half-supports. All the branches share them."""

    probabilities: Array  # f32[rows, atoms], for C51
    mean: Array  # f32[rows]
    samples: Array | None  # f32[rows, quantiles], for IQN
    action_value: Array | None  # f32[rows], for IQL: the target network's value of the exposure that was taken


def make_targets(
    online: QNetwork, target: QNetwork, towers: TowerOutputs, batch: Experience, unit: Array, config: DQNConfig
) -> tuple[Targets, Array]:
    """Also gives their centre. `unit` is the dollars in a half-support."""
    exposure_t = _greedy_exposure(online, target, towers, batch, config)
    logits_t = _exposure_logits(target, towers.target_t, batch.after.features, exposure_t)
    v_t = expectation(logits_t)
    r_t = _with_head_terms(batch.reward / unit, v_t, target, towers.target_t, batch, config)
    centre = centre_of(r_t, batch.discount, v_t)

    def backup(returns_t: Array) -> Array:
        """The Bellman backup of `[..., rows]`, about the centre."""
        return r_t - (1 - batch.discount) * centre + batch.discount * returns_t

    samples = None
    if target.quantiles is not None:
        quantiles_t = target.quantiles(towers.target_t, batch.after.features, quantile_midpoints(config.iqn_quantiles))
        greedy_quantiles_t = quantiles_t[jnp.arange(len(exposure_t)), exposure_t]  # [rows, quantiles]
        samples = backup(greedy_quantiles_t.T).T

    action_value = None
    if target.value is not None:
        logits_tm1 = _exposure_logits(target, towers.target_tm1, batch.before.features, batch.action.exposure)
        action_value = expectation(logits_tm1)

    atoms = support(config.atoms)
    probabilities = project(backup(atoms[:, None]), jax.nn.softmax(logits_t, axis=0), atoms).T
    return Targets(probabilities=probabilities, mean=backup(v_t), samples=samples, action_value=action_value), centre


def centre_of(r_t: Array, discount_t: Array, v_t: Array) -> Array:
    """The value c about which the targets, `reward + discount × (c + value) − c`, have a mean of 0.

    A steady edge is worth 1 / (1 − γ) bars of it, which would carry every return off a support that was fixed at 0.
    Adding a constant to all values changes no choice, so the network learns only the differences from it.
    """
    return jnp.mean(r_t + discount_t * v_t) / jnp.mean(1 - discount_t)


def _greedy_exposure(
    online: QNetwork, target: QNetwork, towers: TowerOutputs, batch: Experience, config: DQNConfig
) -> Array:
    """The exposure to bootstrap from.

    The other two branches average over the exposures that were explored, so their best is not a greedy policy's value.
    """
    if config.double:
        scores_t = online.scores(towers.online_t, batch.after.features)
    else:
        scores_t = target.scores(towers.target_t, batch.after.features)
    return best_exposure(scores_t, batch.after.mask)


def _exposure_logits(weights: QNetwork, tower_output: Array, features: Array, exposure: Array) -> Array:
    """C51's logits for one exposure in each row, `[atoms, rows]`."""
    logits, _, _ = weights.categorical.branches(tower_output, features)
    return jnp.take_along_axis(logits, exposure[None, None], axis=0)[0]


def _with_head_terms(
    r_t: Array, v_t: Array, target: QNetwork, tower_output_t: Array, batch: Experience, config: DQNConfig
) -> Array:
    """The rewards, plus a shift of the bootstrap value toward IQL's, plus the ensemble's exploration bonus."""
    if target.value is not None:
        iql_value_t = target.value(tower_output_t, batch.after.features)[..., 0]
        r_t += batch.discount * config.iql_weight * (iql_value_t - v_t)
    if target.ensemble is not None:
        scores_t = member_scores(target.ensemble, tower_output_t, batch.after.features)
        measures = ensemble_uncertainty(scores_t, batch.after.mask)
        uncertainty = jnp.sum(measures * jnp.array(config.ensemble_mix), axis=-1)
        continues = batch.discount > 0
        r_t += config.ensemble_bonus * continues * uncertainty
    return r_t

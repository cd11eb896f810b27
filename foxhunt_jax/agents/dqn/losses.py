"""Each head's loss on one batch, and their joint gradient."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from chex import Array, PRNGKey

from foxhunt_jax.agents.config import LearnerConfig
from foxhunt_jax.agents.dqn.categorical import HeadNoise, cross_entropy, expectation
from foxhunt_jax.agents.dqn.config import DQNConfig
from foxhunt_jax.agents.dqn.formulas import chosen, clip_norm, expectile_loss, quantile_huber
from foxhunt_jax.agents.dqn.heads import Weights, member_scores
from foxhunt_jax.agents.dqn.targets import Targets
from foxhunt_jax.agents.policy_gradient import log_probability_and_entropy
from foxhunt_jax.env.actions import Action, Mask


class Batch(NamedTuple):
    """`[batch size]`, but for the noise and the key."""

    inputs: Array
    features: Array
    mask: Mask
    action: Action
    targets: Targets
    importance: Array
    noise: HeadNoise = None
    key: PRNGKey = None


Losses = dict[str, Array]  # each [batch size]


def _over_branches(losses: Array, action: Action) -> Array:
    """The mean of `losses`, `[..., choices]`, at the three choices that were made."""
    return jnp.sum(chosen(action, losses.shape[-1]) * losses, axis=-1) / len(action)


def _entropy(scores: Array, batch: Batch) -> Array:
    return log_probability_and_entropy(scores, batch.mask, batch.action)[1]


def categorical_loss(weights: Weights, tower: Array, batch: Batch, config: DQNConfig) -> tuple[Array, Array, Losses]:
    """Like each part, it gives the loss to descend, the entropy of its scores' softmax, and the losses to log."""
    logits, wanted = weights.categorical(tower, batch.features, batch.noise), batch.targets.probabilities.T
    surprise = _over_branches(cross_entropy(logits, wanted).T, batch.action)
    losses = {"loss": surprise - jax.scipy.special.entr(wanted).sum(axis=0)}  # the divergence: 0 when learned
    if weights.value is not None:
        errors = batch.targets.taken - weights.value(tower, batch.features)[..., 0]
        losses["iql_loss"] = expectile_loss(errors, config.iql_expectile)
    return sum(losses.values()), _entropy(expectation(logits).T, batch), losses


def quantile_loss(weights: Weights, tower: Array, batch: Batch, config: DQNConfig) -> tuple[Array, Array, Losses]:
    assert weights.quantiles is not None and batch.targets.samples is not None
    levels = jax.random.uniform(batch.key, batch.targets.samples.shape)
    quantiles = weights.quantiles(tower, batch.features, levels)
    losses = quantile_huber(quantiles, levels[:, None], batch.targets.samples[:, None], config.iqn_huber)
    loss = _over_branches(losses, batch.action)
    return loss, _entropy(quantiles.mean(axis=-1), batch), {"iqn_loss": loss}


def ensemble_loss(weights: Weights, tower: Array, batch: Batch, config: DQNConfig) -> tuple[Array, Array, Losses]:
    """Each member learns from its own half of the batch, so that they differ where experience is thin."""
    assert weights.ensemble is not None
    scores = member_scores(weights.ensemble, tower, batch.features)
    losses = _over_branches((scores - batch.targets.mean[:, None]) ** 2, batch.action)
    loss = jnp.mean(2 * jax.random.bernoulli(batch.key, 0.5, losses.shape) * losses, axis=0)
    return loss, _entropy(scores, batch).mean(axis=0), {"ensemble_loss": loss}


def gradients(
    weights: Weights, tower_of: Callable[[Weights], Array], batch: Batch, learner: LearnerConfig, config: DQNConfig
) -> tuple[Weights, Losses, Array]:
    """Also gives the losses, and C51's entropy. A side head's gradient is held to its share of the one clip norm."""

    def objective(weights: Weights, part: Callable) -> tuple[Array, tuple[Losses, Array]]:
        loss, entropy, losses = part(weights, tower_of(weights), batch, config)
        return jnp.mean(batch.importance * (loss - learner.entropy_coefficient * entropy)), (losses, entropy)

    total, (losses, entropy) = jax.grad(objective, has_aux=True)(weights, categorical_loss)
    sides = [(quantile_loss, config.iqn_clip_share)] * config.iqn
    for part, share in sides + [(ensemble_loss, config.ensemble_clip_share)] * config.ensemble:
        gradient, (more, _) = jax.grad(objective, has_aux=True)(weights, part)
        total, losses = optax.tree.add(total, clip_norm(gradient, share * learner.gradient_clip_norm)), losses | more
    return total, losses, entropy

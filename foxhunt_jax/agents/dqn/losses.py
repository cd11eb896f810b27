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
from foxhunt_jax.agents.dqn.formulas import expectile_loss, multi_hot, quantile_huber
from foxhunt_jax.agents.dqn.heads import QNetwork, member_scores
from foxhunt_jax.agents.dqn.targets import Targets
from foxhunt_jax.agents.policy_gradient import log_probability_and_entropy
from foxhunt_jax.env.actions import Action, Mask

Losses = dict[str, Array]  # each f32[rows], under its name in the training log


class DQNBatch(NamedTuple):
    inputs: Array  # f32[rows, window, inputs]
    features: Array  # f32[rows, portfolio features]
    mask: Mask  # [rows]
    action: Action  # [rows]
    targets: Targets  # [rows]
    importance: Array  # f32[rows]
    noise: HeadNoise = None  # one draw for all the rows
    key: PRNGKey = None


class HeadLoss(NamedTuple):
    loss: Array  # f32[rows], what is minimised
    entropy: Array  # f32[rows], of the softmax of the head's scores
    logged: Losses


LossFunction = Callable[[QNetwork, Array, DQNBatch, DQNConfig], HeadLoss]


def categorical_loss(weights: QNetwork, tower_output: Array, batch: DQNBatch, config: DQNConfig) -> HeadLoss:
    """C51's KL divergence from its target, which is 0 once learned, plus IQL's loss if that head is on."""
    logits = weights.categorical(tower_output, batch.features, batch.noise)
    target = batch.targets.probabilities.T  # [atoms, rows]
    target_entropy = jax.scipy.special.entr(target).sum(axis=0)
    losses = {"loss": _mean_at_action(cross_entropy(logits, target).T, batch.action) - target_entropy}
    if weights.value is not None:
        errors = batch.targets.action_value - weights.value(tower_output, batch.features)[..., 0]
        losses["iql_loss"] = expectile_loss(errors, config.iql_expectile)
    return HeadLoss(sum(losses.values()), _entropy(expectation(logits).T, batch), losses)


def quantile_loss(weights: QNetwork, tower_output: Array, batch: DQNBatch, config: DQNConfig) -> HeadLoss:
    """IQN's loss, at random levels."""
    samples = batch.targets.samples
    assert weights.quantiles is not None and samples is not None
    levels = jax.random.uniform(batch.key, samples.shape)
    quantiles = weights.quantiles(tower_output, batch.features, levels)  # [rows, choices, quantiles]
    choice_losses = quantile_huber(quantiles, levels[:, None], samples[:, None], config.iqn_huber)
    loss = _mean_at_action(choice_losses, batch.action)
    return HeadLoss(loss, _entropy(quantiles.mean(axis=-1), batch), {"iqn_loss": loss})


def ensemble_loss(weights: QNetwork, tower_output: Array, batch: DQNBatch, config: DQNConfig) -> HeadLoss:
    """Each member learns from its own random half of the batch, so that they differ where experience is scarce."""
    assert weights.ensemble is not None
    scores = member_scores(weights.ensemble, tower_output, batch.features)
    squared_errors = (scores - batch.targets.mean[:, None]) ** 2
    member_losses = _mean_at_action(squared_errors, batch.action)  # [members, rows]
    is_in_half = jax.random.bernoulli(batch.key, 0.5, member_losses.shape)
    loss = jnp.mean(2 * is_in_half * member_losses, axis=0)
    return HeadLoss(loss, _entropy(scores, batch).mean(axis=0), {"ensemble_loss": loss})


def _mean_at_action(losses: Array, action: Action) -> Array:
    """The mean of `losses`, `[..., choices]`, at the three choices that were made."""
    return jnp.sum(multi_hot(action, losses.shape[-1]) * losses, axis=-1) / len(action)


def _entropy(scores: Array, batch: DQNBatch) -> Array:
    _, entropy = log_probability_and_entropy(scores, batch.mask, batch.action)
    return entropy


def joint_gradient(
    weights: QNetwork,
    tower_output_of: Callable[[QNetwork], Array],
    batch: DQNBatch,
    learner: LearnerConfig,
    config: DQNConfig,
) -> tuple[QNetwork, Losses, Array]:
    """Also gives the losses, and C51's entropy. An auxiliary head's gradient is clipped to its share of the norm."""

    def objective(weights: QNetwork, loss_function: LossFunction) -> tuple[Array, HeadLoss]:
        head = loss_function(weights, tower_output_of(weights), batch, config)
        regularized = head.loss - learner.entropy_coefficient * head.entropy
        return jnp.mean(batch.importance * regularized), head

    gradient_of = jax.grad(objective, has_aux=True)
    total, categorical = gradient_of(weights, categorical_loss)
    losses = dict(categorical.logged)
    for loss_function, clip_share in _auxiliary_losses(config):
        gradient, auxiliary = gradient_of(weights, loss_function)
        clip = optax.clip_by_global_norm(clip_share * learner.gradient_clip_norm)
        clipped, _ = clip.update(gradient, optax.EmptyState())
        total = optax.tree.add(total, clipped)
        losses.update(auxiliary.logged)
    return total, losses, categorical.entropy


def _auxiliary_losses(config: DQNConfig) -> list[tuple[LossFunction, float]]:
    """Those that are on, each with its share of the clip norm."""
    losses: list[tuple[LossFunction, float]] = []
    if config.iqn:
        losses.append((quantile_loss, config.iqn_clip_share))
    if config.ensemble:
        losses.append((ensemble_loss, config.ensemble_clip_share))
    return losses

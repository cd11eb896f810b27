"""What changes as DQN trains: the learning rate, ε, β and the target network."""

import jax
import jax.numpy as jnp
import optax
from chex import Array

from foxhunt_jax.agents.agent import Schedule
from foxhunt_jax.agents.config import LearnerConfig
from foxhunt_jax.agents.dqn.config import DQNConfig
from foxhunt_jax.agents.dqn.heads import QNetwork


def learning_rate(updates: Array, schedule: Schedule, learner: LearnerConfig, config: DQNConfig) -> Array:
    """It decays with the count of updates, and also falls linearly over the last `cooldown_span` of training."""
    remaining = 1 - schedule.progress
    training_share = jnp.where(remaining < config.cooldown_span, remaining / config.cooldown_span, 1)
    share = jnp.where(schedule.is_online, learner.online_rate_scale, training_share)
    decayed = config.learning_rate * config.rate_decay ** (updates / config.decay_updates)
    return jnp.maximum(share * decayed, config.min_learning_rate)


def epsilon(schedule: Schedule, config: DQNConfig) -> Array:
    """The probability that a branch acts at random. With noisy layers it is only the regime observer's boost."""
    if config.noisy:
        return schedule.boost
    annealed = config.epsilon_start + schedule.progress * (config.epsilon_end - config.epsilon_start)
    return schedule.boost + annealed


def beta(schedule: Schedule, config: DQNConfig) -> Array:
    """The exponent of the importance weights, which rises to 1."""
    return config.beta_start + schedule.progress * (1 - config.beta_start)


def update_target(target: QNetwork, weights: QNetwork, updates: Array, config: DQNConfig) -> QNetwork:
    """The target network after the round that brought the count of updates to `updates`."""
    if config.target_update == "soft":
        rate_per_round = 1 - (1 - config.target_rate) ** config.batches
        return optax.incremental_update(weights, target, rate_per_round)
    is_due = updates % config.target_period < config.batches
    return jax.tree.map(lambda new, old: jnp.where(is_due, new, old), weights, target)

"""What changes as DQN trains."""

import jax
import jax.numpy as jnp
import optax
from chex import Array

from foxhunt_jax.agents.agent import Schedule
from foxhunt_jax.agents.config import LearnerConfig
from foxhunt_jax.agents.dqn.config import DQNConfig
from foxhunt_jax.agents.dqn.heads import Weights


def learning_rate(updates: Array, schedule: Schedule, learner: LearnerConfig, config: DQNConfig) -> Array:
    left = 1 - schedule.progress
    cooling = jnp.where(left < config.cooldown_span, left / config.cooldown_span, 1)
    share = jnp.where(schedule.is_online, learner.online_rate_scale, cooling)
    decayed = config.learning_rate * config.rate_decay ** (updates / config.decay_updates)
    return jnp.maximum(share * decayed, config.min_learning_rate)


def epsilon(schedule: Schedule, config: DQNConfig) -> Array:
    fallback = config.epsilon_start + schedule.progress * (config.epsilon_end - config.epsilon_start)
    return schedule.boost + (0 if config.noisy else fallback)


def beta(schedule: Schedule, config: DQNConfig) -> Array:
    return config.beta_start + schedule.progress * (1 - config.beta_start)


def follow(target: Weights, weights: Weights, updates: Array, config: DQNConfig) -> Weights:
    """The target network after the run that brought the count of updates to `updates`."""
    if config.target_update == "soft":
        return optax.incremental_update(weights, target, 1 - (1 - config.target_rate) ** config.batches)
    is_due = updates % config.target_period < config.batches
    return jax.tree.map(lambda new, old: jnp.where(is_due, new, old), weights, target)

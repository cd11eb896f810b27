"""One round of updates from replay. Priorities and the target network move between rounds, not between updates."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from chex import Array, PRNGKey

from foxhunt_jax.agents import replay
from foxhunt_jax.agents.agent import MarketData, Schedule
from foxhunt_jax.agents.config import LearnerConfig, NetworkConfig
from foxhunt_jax.agents.dqn import schedules
from foxhunt_jax.agents.dqn.config import DQNConfig
from foxhunt_jax.agents.dqn.experience import Experience
from foxhunt_jax.agents.dqn.heads import QNetwork
from foxhunt_jax.agents.dqn.losses import DQNBatch, Losses, joint_gradient
from foxhunt_jax.agents.dqn.targets import Targets, TowerOutputs, make_targets
from foxhunt_jax.agents.optimizer import Optimizer, descend
from foxhunt_jax.agents.replay import Replay, ReplaySample
from foxhunt_jax.agents.towers import Dropout, scheduled_dropout


class DQNLearner(NamedTuple):
    weights: QNetwork
    optimizer: Optimizer
    target: QNetwork
    replay: Replay
    updates: Array  # i32[]
    unit: Array  # f32[], the dollars in a half-support; frozen once the normaliser has settled
    centre: Array  # f32[], the dollars that the middle of the support stood for in the last round


class ReplayTrainer(NamedTuple):
    network: NetworkConfig
    learner: LearnerConfig
    config: DQNConfig

    def run_round(
        self, learner: DQNLearner, market: MarketData, schedule: Schedule, key: PRNGKey
    ) -> tuple[DQNLearner, Array, dict[str, Array]]:
        """Also gives the round's value targets in dollars, and the mean of each metric."""
        config = self.config
        sample_key, batch_key = jax.random.split(key)
        sample = replay.sample(learner.replay, sample_key, config.batches, config.batch_size)
        batches, centre = self._make_batches(learner, market, sample, schedule, batch_key)
        rates = schedules.learning_rate(learner.updates + np.arange(config.batches), schedule, self.learner, config)
        weights, optimizer, (losses, entropy) = self._descend(learner, batches, rates, schedule)
        losses, clamped_count = _clamp_losses(losses, config.loss_clamp)

        updates = learner.updates + config.batches
        learner = learner._replace(
            weights=weights,
            optimizer=optimizer,
            target=schedules.update_target(learner.target, weights, updates, config),
            replay=self._update_priorities(learner.replay, sample.slots, losses["loss"]),
            updates=updates,
            centre=centre * learner.unit,
        )
        end_atoms = np.array([0, -1])
        metrics = losses | {
            "entropy": entropy,
            "clamped_losses": clamped_count,
            "learning_rate": rates,
            "mean_value_usd": learner.centre,
            "edge_mass": batches.targets.probabilities[..., end_atoms].sum(axis=-1),
        }
        targets_usd = learner.centre + learner.unit * batches.targets.mean
        return learner, targets_usd, jax.tree.map(jnp.mean, metrics)

    def _make_batches(
        self, learner: DQNLearner, market: MarketData, sample: ReplaySample, schedule: Schedule, key: PRNGKey
    ) -> tuple[DQNBatch, Array]:
        """All the round's batches, stacked. Also gives the centre of their targets."""
        experiences = jax.tree.map(lambda field: field[sample.slots.ravel()], learner.replay.items)
        inputs_tm1 = market.inputs_at(experiences.before.bar, 1, self.network.window)
        inputs_t = market.inputs_at(experiences.after.bar, 1, self.network.window)
        targets, centre = self._make_targets(learner, experiences, inputs_tm1, inputs_t)
        importance = replay.importance_weights(sample.probability, schedules.beta(schedule, self.config))
        rows = DQNBatch(
            inputs=inputs_tm1,
            features=experiences.before.features,
            mask=experiences.before.mask,
            action=experiences.action,
            targets=targets,
            importance=importance.ravel(),
        )
        batches = jax.tree.map(lambda x: x.reshape(*sample.slots.shape, *x.shape[1:]), rows)
        return self._with_randomness(batches, learner.weights, key), centre

    def _make_targets(
        self, learner: DQNLearner, experiences: Experience, inputs_tm1: Array, inputs_t: Array
    ) -> tuple[Targets, Array]:
        tower_outputs = TowerOutputs(
            online_t=self._tower_output(learner.weights, inputs_t),
            target_tm1=self._tower_output(learner.target, inputs_tm1),
            target_t=self._tower_output(learner.target, inputs_t),
        )
        return make_targets(learner.weights, learner.target, tower_outputs, experiences, learner.unit, self.config)

    def _with_randomness(self, batches: DQNBatch, weights: QNetwork, key: PRNGKey) -> DQNBatch:
        """Each batch gets one draw of weight noise for all its rows, and a key of its own."""
        noise_key, loss_key = jax.random.split(key)
        noise_keys = jax.random.split(noise_key, self.config.batches)
        noise = jax.vmap(lambda key: weights.categorical.draw_noise(key, draws=1))(noise_keys)
        return batches._replace(noise=noise, key=jax.random.split(loss_key, self.config.batches))

    def _tower_output(self, weights: QNetwork, inputs: Array, dropout: Dropout | None = None) -> Array:
        """From `[rows, window, inputs]` to `[rows, width]`."""
        return weights.tower_output(inputs, self.network.precision, dropout)[:, 0]

    def _descend(
        self, learner: DQNLearner, batches: DQNBatch, rates: Array, schedule: Schedule
    ) -> tuple[QNetwork, Optimizer, tuple[Losses, Array]]:
        def gradients_at(weights: QNetwork, batch: DQNBatch) -> tuple[QNetwork, tuple[Losses, Array]]:
            dropout = scheduled_dropout(self.network, schedule.progress, batch.key)

            def tower_output_of(weights: QNetwork) -> Array:
                return self._tower_output(weights, batch.inputs, dropout)

            gradient, losses, entropy = joint_gradient(weights, tower_output_of, batch, self.learner, self.config)
            return gradient, (losses, entropy)

        clip_norm = self.learner.gradient_clip_norm
        return descend(gradients_at, learner.weights, learner.optimizer, batches, rates, clip_norm)

    def _update_priorities(self, buffer: Replay, slots: Array, losses: Array) -> Replay:
        config = self.config
        if not config.use_per:
            return buffer
        priorities = (jnp.maximum(losses, 0) + config.priority_floor) ** config.priority_exponent
        decayed = replay.decay_priorities(buffer, config.staleness_decay, config.batches / config.decay_updates)
        return replay.set_priorities(decayed, slots, priorities)


def _clamp_losses(losses: Losses, limit: Array | float) -> tuple[Losses, Array]:
    """Also gives how many were clamped. A NaN counts as one, and becomes the limit."""
    count = sum(jnp.sum(~(loss <= limit)) for loss in losses.values())
    clamped = {name: jnp.fmin(loss, limit) for name, loss in losses.items()}
    return clamped, jnp.float32(count)

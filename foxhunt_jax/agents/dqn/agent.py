"""DQN as an `Agent`: each rollout goes into replay, and is followed by one run of updates."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from chex import Array, PRNGKey

from foxhunt_jax.agents import replay
from foxhunt_jax.agents.agent import Market, Rollout, Schedule, Stretch, UpdateResult
from foxhunt_jax.agents.config import LearnerConfig, NetworkConfig
from foxhunt_jax.agents.dqn import acting, schedules
from foxhunt_jax.agents.dqn.config import DQNConfig
from foxhunt_jax.agents.dqn.experience import Experience, blank_experience, experiences
from foxhunt_jax.agents.dqn.formulas import chosen
from foxhunt_jax.agents.dqn.heads import Weights, init_weights
from foxhunt_jax.agents.dqn.losses import Batch, Losses, gradients
from foxhunt_jax.agents.dqn.targets import Towers, make_targets
from foxhunt_jax.agents.optimizer import Optimizer, descend, init_optimizer
from foxhunt_jax.agents.replay import Replay
from foxhunt_jax.agents.towers import Dropout, run_tower, scheduled_dropout
from foxhunt_jax.carry.config import NormalizerConfig
from foxhunt_jax.carry.popart import LEAST_SIGMA, PopArt, update_popart
from foxhunt_jax.env.policy import Transition
from foxhunt_jax.env.rules import Rules
from foxhunt_jax.env.state import Portfolio
from foxhunt_jax.tracing import trace_floats

trace_floats(DQNConfig)


class Learner(NamedTuple):
    weights: Weights
    optimizer: Optimizer
    target: Weights
    replay: Replay
    updates: Array  # i32[]
    unit: Array  # f32[], the dollars in a half-support; frozen once the normaliser has settled
    centre: Array  # f32[], the dollars that the middle of the support stood for in the last run


class DQN(NamedTuple):
    network: NetworkConfig
    learner: LearnerConfig
    normalizer: NormalizerConfig
    config: DQNConfig

    def init(self, key: PRNGKey, inputs: int, exposure_levels: int) -> Learner:
        weights = init_weights(key, inputs, exposure_levels, self.network, self.config)
        empty = replay.init_replay(blank_experience(), self.config.capacity)
        return Learner(weights, init_optimizer(weights), weights, empty, np.int32(0), np.float32(1), np.float32(0))

    def _tower(self, weights: Weights, inputs: Array, dropout: Dropout | None = None) -> Array:
        return run_tower(weights.tower, inputs, self.network.precision, dropout).astype(jnp.float32)

    def explore(
        self,
        learner: Learner,
        portfolios: Portfolio,
        market: Market,
        stretch: Stretch,
        rules: Rules,
        schedule: Schedule,
        key: PRNGKey,
        backend: str,
    ) -> tuple[Portfolio, Transition]:
        weights, (bars, lanes), (noising, picking) = learner.weights, stretch.steps.open.shape, jax.random.split(key)
        tower = self._tower(weights, market.inputs_at(stretch.first, bars, self.network.window)).swapaxes(0, 1)
        choices = weights.categorical.choices
        counts = learner.replay.is_filled @ chosen(learner.replay.items.action, choices)
        offsets = acting.random_offsets(picking, (bars, lanes, choices), schedules.epsilon(schedule, self.config))
        offsets += self.config.count_bonus * jax.lax.rsqrt(1 + counts)
        exploration = acting.Exploration(weights.categorical.draw_noise(noising, lanes), offsets)
        return acting.explore(weights, portfolios, tower, stretch.steps, rules, exploration, backend)

    def learn(
        self,
        learner: Learner,
        popart: PopArt,
        market: Market,
        rollout: Rollout,
        schedule: Schedule,
        key: PRNGKey,
        backend: str,
    ) -> UpdateResult:
        fresh = experiences(rollout, self.learner.discount, self.config.n_step)
        sigma = jnp.maximum(jnp.maximum(popart.sigma, rollout.envelope[-1]), LEAST_SIGMA)
        is_settled = (popart.steps >= self.normalizer.settling_steps) & (learner.updates > 0)
        unit = jnp.where(is_settled, learner.unit, self.config.support * sigma)
        learner = learner._replace(replay=replay.add(learner.replay, fresh), unit=unit)
        learner, targets, metrics = self.rehearse(learner, market, schedule, key)
        popart, sigma = update_popart(
            popart, jnp.resize(targets, rollout.rewards.shape), rollout.envelope, self.normalizer, backend
        )
        return UpdateResult(learner, popart, sigma, metrics)

    def rehearse(
        self, learner: Learner, market: Market, schedule: Schedule, key: PRNGKey
    ) -> tuple[Learner, Array, dict[str, Array]]:
        """One run of updates from replay. Also gives its value targets in dollars, and the metrics."""
        config, (drawing, batching) = self.config, jax.random.split(key)
        slots, chance = replay.draw(learner.replay, drawing, config.batches, config.batch_size)
        drawn = jax.tree.map(lambda ring: ring[slots.ravel()], learner.replay.items)
        importance = replay.importance_weights(chance, schedules.beta(schedule, config))
        batches, centre = self._batches(learner, market, drawn, importance, batching)
        rates = schedules.learning_rate(learner.updates + np.arange(config.batches), schedule, self.learner, config)
        weights, optimizer, (losses, entropy) = self._descend(learner, batches, rates, schedule)
        clamped = sum(jnp.sum(~(loss <= config.loss_clamp)) for loss in losses.values())  # NaN among them
        losses = {name: jnp.fmin(loss, config.loss_clamp) for name, loss in losses.items()}
        updates = learner.updates + config.batches
        learner = learner._replace(
            weights=weights,
            optimizer=optimizer,
            target=schedules.follow(learner.target, weights, updates, config),
            replay=self._reprioritized(learner.replay, slots, losses["loss"]),
            updates=updates,
            centre=centre * learner.unit,
        )
        metrics = losses | {
            "entropy": entropy,
            "clamped_losses": jnp.float32(clamped),
            "learning_rate": rates,
            "mean_value_usd": learner.centre,
            "edge_mass": batches.targets.probabilities[..., np.array([0, -1])].sum(axis=-1),
        }
        return learner, learner.centre + learner.unit * batches.targets.mean, jax.tree.map(jnp.mean, metrics)

    def _batches(
        self, learner: Learner, market: Market, drawn: Experience, importance: Array, key: PRNGKey
    ) -> tuple[Batch, Array]:
        weights, target, (noising, sampling) = learner.weights, learner.target, jax.random.split(key)
        before, after = (market.inputs_at(end.bar, 1, self.network.window) for end in (drawn.before, drawn.after))
        pairs = (weights, after), (target, before), (target, after)
        towers = Towers(*(self._tower(*pair)[:, 0] for pair in pairs))
        targets, centre = make_targets(weights, target, towers, drawn, learner.unit, self.config)
        rows = Batch(before, drawn.before.features, drawn.before.mask, drawn.action, targets, importance.ravel())
        batches = jax.tree.map(lambda x: x.reshape(*importance.shape, *x.shape[1:]), rows)
        noise = jax.vmap(lambda key: weights.categorical.draw_noise(key, 1))(jax.random.split(noising, len(importance)))
        return batches._replace(noise=noise, key=jax.random.split(sampling, len(importance))), centre

    def _descend(
        self, learner: Learner, batches: Batch, rates: Array, schedule: Schedule
    ) -> tuple[Weights, Optimizer, tuple[Losses, Array]]:
        def gradients_at(weights: Weights, batch: Batch) -> tuple[Weights, tuple[Losses, Array]]:
            dropout = scheduled_dropout(self.network, schedule.progress, batch.key)
            gradient, losses, entropy = gradients(
                weights, lambda at: self._tower(at, batch.inputs, dropout)[:, 0], batch, self.learner, self.config
            )
            return gradient, (losses, entropy)

        clip_norm = self.learner.gradient_clip_norm
        return descend(gradients_at, learner.weights, learner.optimizer, batches, rates, clip_norm)

    def _reprioritized(self, ring: Replay, slots: Array, losses: Array) -> Replay:
        config = self.config
        if not config.use_per:
            return ring
        priorities = (jnp.maximum(losses, 0) + config.priority_floor) ** config.priority_exponent
        aged = replay.age(ring, config.staleness_decay, config.batches / config.decay_updates)
        return replay.set_priorities(aged, slots, priorities)

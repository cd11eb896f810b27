"""PPO with a branching, masked policy and a PopArt value head."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from chex import Array, PRNGKey

import foxhunt_kernels as kernels
from foxhunt_jax.agents import fused
from foxhunt_jax.agents.actor_critic import (
    EXPOSURE_TERMS,
    ActorCritic,
    PPOBatch,
    split_into_minibatches,
    with_stickiness,
)
from foxhunt_jax.agents.agent import MarketData, Rollout, Schedule, Stretch, UpdateResult
from foxhunt_jax.agents.config import LearnerConfig, NetworkConfig, PPOConfig
from foxhunt_jax.agents.networks import init_head
from foxhunt_jax.agents.optimizer import Optimizer, descend, init_optimizer
from foxhunt_jax.agents.policy_gradient import clipped_surrogate, generalized_advantages, log_probability_and_entropy
from foxhunt_jax.agents.towers import Dropout, make_tower, run_tower, scheduled_dropout
from foxhunt_jax.carry.config import NormalizerConfig
from foxhunt_jax.carry.popart import PopArt, update_popart
from foxhunt_jax.env import policy
from foxhunt_jax.env.actions import branch_sizes
from foxhunt_jax.env.policy import Lane, Transition
from foxhunt_jax.env.rules import Rules
from foxhunt_jax.tracing import trace_floats

trace_floats(PPOConfig)

ADVANTAGE_EPSILON = 1e-4  # added to the advantages' deviation before dividing by it, as a share of PopArt's σ


class PPOLearner(NamedTuple):
    weights: ActorCritic
    optimizer: Optimizer


class PPO(NamedTuple):
    network: NetworkConfig
    learner: LearnerConfig
    normalizer: NormalizerConfig
    config: PPOConfig

    def init(self, key: PRNGKey, inputs: int, exposure_levels: int) -> PPOLearner:
        tower_key, actor_key, critic_key = jax.random.split(key, 3)
        actor_outputs = sum(branch_sizes(exposure_levels)) + EXPOSURE_TERMS
        actor = init_head(actor_key, self.network.width, self.network.head_width, actor_outputs)
        weights = ActorCritic(
            tower=make_tower(inputs, self.network, tower_key),
            actor=with_stickiness(actor, exposure_levels, self.config.stickiness),
            critic=init_head(critic_key, self.network.width, self.network.head_width, outputs=1),
        )
        return PPOLearner(weights, init_optimizer(weights))

    def explore(
        self,
        learner: PPOLearner,
        lanes: Lane,
        market: MarketData,
        stretch: Stretch,
        rules: Rules,
        schedule: Schedule,
        key: PRNGKey,
        backend: str,
    ) -> tuple[Lane, Transition]:
        """Samples each action as the best of the scores plus Gumbel noise."""
        _, tower_output = self._run_tower(learner.weights, market, stretch)
        head = learner.weights.kernel_head(tower_output[:, :-1].swapaxes(0, 1))
        lane_context = head.context.repeat(self.learner.lanes_per_stretch, axis=1)  # [bars, lanes, hidden]
        head = head._replace(context=lane_context)
        noise = jax.random.gumbel(key, (len(head.bias), *stretch.steps.open.shape))  # [choices, bars, lanes]
        inputs = (stretch.steps, tuple(noise))
        return kernels.act(policy.observe_lane, policy.step_sampled, lanes, inputs, rules, head, backend=backend)

    def learn(
        self,
        learner: PPOLearner,
        popart: PopArt,
        market: MarketData,
        rollout: Rollout,
        schedule: Schedule,
        key: PRNGKey,
        backend: str,
    ) -> UpdateResult:
        batch, new_popart, sigma = self._make_batch(learner.weights, popart, market, rollout, backend)
        learner = learner._replace(weights=learner.weights.with_rescaled_critic(popart, new_popart))
        learner, metrics = self._run_epochs(learner, batch, schedule, key, backend)
        return UpdateResult(learner=learner, popart=new_popart, sigma=sigma, metrics=metrics)

    def loss(
        self, weights: ActorCritic, batch: PPOBatch, schedule: Schedule, dropout: Dropout | None
    ) -> tuple[Array, dict[str, Array]]:
        tower_output = run_tower(weights.tower, batch.inputs, self.network.precision, dropout)
        scores, values = weights.scores_and_values(tower_output, batch.features)
        return self.loss_of_outputs(scores, values, batch, schedule)

    def loss_of_outputs(
        self, scores: Array, values: Array, batch: PPOBatch, schedule: Schedule
    ) -> tuple[Array, dict[str, Array]]:
        """For a batch, or for one row of it."""
        log_probability, entropy = log_probability_and_entropy(scores, batch.mask, batch.action)
        log_ratio = log_probability - batch.log_probability
        surrogate = clipped_surrogate(log_ratio, batch.advantage, self.config.clip_epsilon).mean()
        value_loss = optax.l2_loss(values, batch.target).mean()
        entropy_bonus = self._entropy_coefficient(schedule) * entropy.mean()
        loss = self.config.value_coefficient * value_loss - surrogate - entropy_bonus
        return loss, {"loss": loss, "value_loss": value_loss, "entropy": entropy.mean()}

    def _entropy_coefficient(self, schedule: Schedule) -> Array:
        share_left = jnp.maximum(1 - schedule.progress / self.config.extra_entropy_span, 0)
        return self.learner.entropy_coefficient + self.config.extra_entropy * share_left + schedule.boost

    def _learning_rate(self, schedule: Schedule) -> Array:
        share = jnp.where(schedule.is_online, self.learner.online_rate_scale, 1 - schedule.progress)
        return share * self.config.learning_rate

    def _run_tower(self, weights: ActorCritic, market: MarketData, stretch: Stretch) -> tuple[Array, Array]:
        """The tower's inputs and outputs for each stretch, with one more bar to bootstrap from.

        Acting and learning both call it, and XLA computes it once.
        """
        first_bars = stretch.first[:: self.learner.lanes_per_stretch]
        inputs = market.inputs_at(first_bars, self.learner.rollout_bars + 1, self.network.window)
        inputs = inputs.astype(self.network.precision)
        return inputs, run_tower(weights.tower, inputs, self.network.precision)

    def _by_stretch(self, tree: Any) -> Any:
        """From leaves of `[bars, lanes]` to `[stretches, lanes of a stretch, bars]`."""
        return jax.tree.map(lambda x: x.T.reshape(-1, self.learner.lanes_per_stretch, len(x)), tree)

    def _make_batch(
        self, weights: ActorCritic, popart: PopArt, market: MarketData, rollout: Rollout, backend: str
    ) -> tuple[PPOBatch, PopArt, Array]:
        """Also gives PopArt after this batch's targets, and its σ after each step."""
        inputs, tower_output = self._run_tower(weights, market, rollout.stretch)
        features = jnp.stack(self._by_stretch(rollout.features_with_final), axis=-1).astype(tower_output.dtype)
        if fused.holds_heads(weights, self.network, backend):
            scores, values = fused.scores_and_values(weights, self.network, inputs, tower_output, features)
        else:
            scores, values = weights.scores_and_values(tower_output, features)

        values_usd = popart.to_dollars(values.reshape(self.learner.lanes, -1).T)  # [bars + 1, lanes]
        discounts = rollout.discounts(self.learner.discount)
        advantages = generalized_advantages(rollout.rewards, discounts, values_usd, self.config.gae_lambda)
        targets_usd = advantages + values_usd[:-1]
        popart, sigma = update_popart(popart, targets_usd, rollout.envelope, self.normalizer, backend)
        standardized = (advantages - advantages.mean()) / (advantages.std() + ADVANTAGE_EPSILON * popart.sigma)

        mask = self._by_stretch(rollout.transitions.mask)
        action = self._by_stretch(rollout.transitions.action)
        # Computed here as the loss computes it, and not taken from the rollout, since the kernel rounds differently.
        log_probability, _ = log_probability_and_entropy(scores[:, :, :-1], mask, action)
        batch = PPOBatch(
            inputs=inputs[:, :-1],
            features=features[:, :, :-1],
            mask=mask,
            action=action,
            log_probability=log_probability,
            advantage=self._by_stretch(standardized),
            target=self._by_stretch(popart.normalize(targets_usd)),
        )
        return batch, popart, sigma

    def _minibatch_gradients(self, batch: PPOBatch, schedule: Schedule) -> fused.Gradients:
        minibatch_at = split_into_minibatches(batch, self.config.minibatches)

        def gradients(weights: ActorCritic, step: Array, dropout: Dropout | None) -> tuple[ActorCritic, Any]:
            return jax.grad(self.loss, has_aux=True)(weights, minibatch_at(step), schedule, dropout)

        return gradients

    def _run_epochs(
        self, learner: PPOLearner, batch: PPOBatch, schedule: Schedule, key: PRNGKey, backend: str
    ) -> tuple[PPOLearner, dict[str, Array]]:
        """Also gives the mean of each metric over the gradient steps."""
        if fused.holds_heads(learner.weights, self.network, backend):
            loss = partial(self.loss_of_outputs, schedule=schedule)
            gradients = fused.minibatch_gradients(loss, self.network, batch, self.config.minibatches)
        else:
            gradients = self._minibatch_gradients(batch, schedule)

        def gradients_at(weights: ActorCritic, step: Array) -> tuple[ActorCritic, dict[str, Array]]:
            dropout = scheduled_dropout(self.network, schedule.progress, jax.random.fold_in(key, step))
            return gradients(weights, step, dropout)

        steps = jnp.arange(self.config.epochs * self.config.minibatches)
        learning_rates = jnp.full(len(steps), self._learning_rate(schedule))
        weights, optimizer, metrics = descend(
            gradients_at, learner.weights, learner.optimizer, steps, learning_rates, self.learner.gradient_clip_norm
        )
        return PPOLearner(weights, optimizer), jax.tree.map(jnp.mean, metrics)

"""PPO with a branching, masked policy and a PopArt value head."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from chex import Array, PRNGKey

import foxhunt_kernels as kernels
from foxhunt_jax.agents.agent import Lesson, Market, Rollout, Schedule, Stretch, trace_floats
from foxhunt_jax.agents.config import LearnerConfig, NetworkConfig, PPOConfig
from foxhunt_jax.agents.networks import Dense, PortfolioHead, init_head
from foxhunt_jax.agents.optimizer import Optimizer, apply_gradients, init_optimizer
from foxhunt_jax.agents.policy_gradient import advantages, clipped_surrogate, log_probability_and_entropy
from foxhunt_jax.agents.towers import Dropout, Tower, make_tower, run_tower, scheduled_dropout
from foxhunt_jax.carry.config import NormalizerConfig
from foxhunt_jax.carry.popart import PopArt, preserve_outputs, update_popart
from foxhunt_jax.env import policy
from foxhunt_jax.env.actions import Action, Mask, branch_sizes
from foxhunt_jax.env.market import Bar
from foxhunt_jax.env.policy import Decision, Transition
from foxhunt_jax.env.rules import Rules
from foxhunt_jax.env.state import Portfolio
from foxhunt_jax.env.step import Ledger

trace_floats(PPOConfig)


class Weights(NamedTuple):
    tower: Tower
    policy: PortfolioHead
    value: PortfolioHead  # in PopArt's units

    def scores(self, tower: Array, features: Array) -> Array:
        return self.policy(tower, features)


class Learner(NamedTuple):
    weights: Weights
    optimizer: Optimizer


class Batch(NamedTuple):
    """Whole lanes, `[lanes, bars, ...]`, so that a tower's window of bars is shared along each."""

    inputs: Array
    features: Array
    mask: Mask
    action: Action
    log_probability: Array
    advantage: Array  # standardised
    target: Array  # in PopArt's units


@jax.jit
def _greedy_head(weights: Weights, inputs: Array) -> kernels.Head:
    with jax.default_matmul_precision("highest"):  # a GPU would otherwise round to TF32, and disagree with a CPU
        return weights.policy.for_kernel(run_tower(weights.tower, inputs))


class PPO(NamedTuple):
    network: NetworkConfig
    learner: LearnerConfig
    normalizer: NormalizerConfig
    config: PPOConfig

    def init(self, key: PRNGKey, inputs: int, exposure_levels: int) -> Learner:
        tower, actor, critic = jax.random.split(key, 3)
        shape, scores = (self.network.width, self.network.head_width), sum(branch_sizes(exposure_levels))
        weights = Weights(
            make_tower(inputs, self.network, tower), init_head(actor, *shape, scores), init_head(critic, *shape, 1)
        )
        return Learner(weights, init_optimizer(weights))

    def _tower(self, weights: Weights, market: Market, stretch: Stretch) -> tuple[Array, Array]:
        """The tower's inputs and outputs, with a bar more to bootstrap from. XLA shares them between both callers."""
        inputs = market.inputs_at(stretch.first, self.learner.rollout_bars + 1, self.network.window)
        inputs = inputs.astype(self.network.precision)
        return inputs, run_tower(weights.tower, inputs, self.network.precision)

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
        _, tower = self._tower(learner.weights, market, stretch)
        head = learner.weights.policy.for_kernel(tower[:, :-1].swapaxes(0, 1))
        inputs = stretch.steps, tuple(jax.random.gumbel(key, (len(head.bias), *stretch.steps.open.shape)))
        return kernels.act(policy.observe_lane, policy.step_sampled, portfolios, inputs, rules, head, backend=backend)

    def decide(
        self, weights: Weights, ledger: Ledger, inputs: Array, steps: Bar, rules: Rules, backend: str
    ) -> tuple[Ledger, Decision]:
        head = _greedy_head(weights, inputs)
        return kernels.act(policy.observe_ledger, policy.step_greedy, ledger, steps, rules, head, backend=backend)

    def learn(
        self, learner: Learner, popart: PopArt, market: Market, rollout: Rollout, schedule: Schedule, key: PRNGKey
    ) -> Lesson:
        batch, new_popart, sigma = self._batch(learner.weights, popart, market, rollout)
        value = learner.weights.value
        value = value._replace(output=Dense(*preserve_outputs(*value.output, popart, new_popart)))
        learner = learner._replace(weights=learner.weights._replace(value=value))
        minibatches = jax.tree.map(lambda x: x.reshape(self.config.minibatches, -1, *x.shape[1:]), batch)
        share = jnp.where(schedule.is_online, self.learner.online_rate_scale, 1 - schedule.progress)

        def descend(learner: Learner, index: Array) -> tuple[Learner, dict[str, Array]]:
            minibatch = jax.tree.map(lambda x: x[index % self.config.minibatches], minibatches)
            dropout = scheduled_dropout(self.network, schedule.progress, jax.random.fold_in(key, index))
            gradients, metrics = jax.grad(self.loss, has_aux=True)(learner.weights, minibatch, schedule, dropout)
            rate, clip_norm = share * self.config.learning_rate, self.learner.gradient_clip_norm
            return Learner(*apply_gradients(*learner, gradients, rate, clip_norm)), metrics

        learner, metrics = jax.lax.scan(descend, learner, jnp.arange(self.config.epochs * self.config.minibatches))
        return Lesson(learner, new_popart, sigma, jax.tree.map(jnp.mean, metrics))

    def _batch(self, weights: Weights, popart: PopArt, market: Market, rollout: Rollout) -> tuple[Batch, PopArt, Array]:
        """The old log-probabilities are worked out here, as the loss does it, since the kernel rounds differently."""
        steps, (inputs, tower) = rollout.transitions, self._tower(weights, market, rollout.stretch)
        features = jnp.vstack([jnp.stack(steps.features, -1), jnp.stack(rollout.final_features, -1)[None]])
        features, mask, action = jax.tree.map(lambda x: x.swapaxes(0, 1), (features, steps.mask, steps.action))
        values = popart.to_dollars(weights.value(tower, features)[..., 0].T)
        discounts = jnp.where(steps.terminated, 0, self.learner.discount)
        advantage = advantages(rollout.rewards, discounts, values, self.config.gae_lambda)
        targets = advantage + values[:-1]
        popart, sigma = update_popart(popart, targets, rollout.envelope, self.normalizer)
        log_probability, _ = log_probability_and_entropy(weights.policy(tower, features)[:, :-1], mask, action)
        standardized = (advantage - advantage.mean()) / (advantage.std() + 1e-4 * popart.sigma)
        labels = log_probability, standardized.T, popart.normalize(targets).T
        return Batch(inputs[:, :-1], features[:, :-1], mask, action, *labels), popart, sigma

    def loss(
        self, weights: Weights, batch: Batch, schedule: Schedule, dropout: Dropout | None
    ) -> tuple[Array, dict[str, Array]]:
        tower = run_tower(weights.tower, batch.inputs, self.network.precision, dropout)
        scores, values = weights.policy(tower, batch.features), weights.value(tower, batch.features)[..., 0]
        log_probability, entropy = log_probability_and_entropy(scores, batch.mask, batch.action)
        surrogate = clipped_surrogate(
            log_probability - batch.log_probability, batch.advantage, self.config.clip_epsilon
        )
        value_loss = optax.l2_loss(values, batch.target).mean()
        fading = self.config.extra_entropy * jnp.maximum(1 - schedule.progress / self.config.extra_entropy_span, 0)
        bonus = (self.learner.entropy_coefficient + fading + schedule.boost) * entropy.mean()
        loss = self.config.value_coefficient * value_loss - surrogate.mean() - bonus
        return loss, {"loss": loss, "value_loss": value_loss, "entropy": entropy.mean()}

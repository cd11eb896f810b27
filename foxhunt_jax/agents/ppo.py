"""PPO with a branching, masked policy and a PopArt value head."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from chex import Array, PRNGKey

import foxhunt_kernels as kernels
from foxhunt_jax.agents.agent import Market, Rollout, Schedule, Stretch, UpdateResult
from foxhunt_jax.agents.config import LearnerConfig, NetworkConfig, PPOConfig
from foxhunt_jax.agents.networks import Dense, PortfolioHead, as_columns, init_head, side_by_side
from foxhunt_jax.agents.optimizer import Optimizer, descend, init_optimizer
from foxhunt_jax.agents.policy_gradient import advantages, clipped_surrogate, log_probability_and_entropy
from foxhunt_jax.agents.towers import Dropout, Tower, make_tower, run_tower, scheduled_dropout
from foxhunt_jax.carry.config import NormalizerConfig
from foxhunt_jax.carry.popart import PopArt, preserve_outputs, update_popart
from foxhunt_jax.env import policy
from foxhunt_jax.env.actions import Action, Mask, branch_sizes, branch_slices
from foxhunt_jax.env.policy import Transition
from foxhunt_jax.env.rules import Rules
from foxhunt_jax.env.state import Portfolio
from foxhunt_jax.tracing import trace_floats

trace_floats(PPOConfig)

EXPOSURE_TERMS = 2
EXPOSURE_SCALE = 3.0  # Adam moves every weight alike, so this is how much faster the shared terms learn


class Weights(NamedTuple):
    tower: Tower
    actor: PortfolioHead  # its outputs are a score for each choice, then the terms of `_exposure_basis`
    critic: PortfolioHead  # in PopArt's units

    @property
    def policy(self) -> PortfolioHead:
        basis = _exposure_basis(len(self.actor.output.bias) - EXPOSURE_TERMS)
        return self.actor._replace(output=Dense(*(jnp.dot(x, basis, precision="highest") for x in self.actor.output)))

    @property
    def fits_in_kernel(self) -> bool:
        return True

    def scores(self, tower_output: Array, portfolio_features: Array) -> Array:
        return self.policy(tower_output, portfolio_features)

    def kernel_head(self, tower_output: Array) -> kernels.Head:
        return self.policy.for_kernel(tower_output)

    def scores_and_value(self, tower: Array, features: Array) -> tuple[Array, Array]:
        """For a tower's `[stretches, bars, width]` and features `[stretches, lanes, bars, features]`."""
        outputs = side_by_side(self.policy, self.critic)(tower[:, None], features)
        return outputs[..., :-1], outputs[..., -1]


def _exposure_basis(choices: int) -> np.ndarray:
    """Adds a slope and a curve across the exposures to their scores, so that a lesson on one size reaches the next.

    With separate scores alone, a policy that found three contracts profitable rarely goes on to find four better.
    """
    exposure = np.linspace(-1, 1, levels := branch_slices(choices)[0].stop)
    terms = np.pad(EXPOSURE_SCALE * np.stack([exposure, exposure**2]), [(0, 0), (0, choices - levels)])
    return np.vstack([np.eye(choices), terms]).astype(np.float32)


class Learner(NamedTuple):
    weights: Weights
    optimizer: Optimizer


class Batch(NamedTuple):
    """Whole stretches, `[stretches, lanes, bars, ...]`, so that the tower runs once for all the lanes of each."""

    inputs: Array  # [stretches, window − 1 + bars, inputs]
    features: Array
    mask: Mask
    action: Action
    log_probability: Array
    advantage: Array  # standardised
    target: Array  # in PopArt's units


def _dealt(batch: Batch, hands: int) -> Callable[[Array], Batch]:
    """A minibatch is every n-th stretch, so that devices which divide the lanes also divide each gradient step."""
    dealt = jax.tree.map(lambda x: x.reshape(-1, hands, *x.shape[1:]).swapaxes(0, 1), batch)
    # Laid out once as the network reads them, and not again in each epoch.
    columns = {name: jax.vmap(as_columns)(getattr(dealt, name)) for name in ("inputs", "features")}

    def hand(index: Array) -> Batch:
        rows = {name: x[index % hands].T.reshape(getattr(dealt, name).shape[1:]) for name, x in columns.items()}
        return jax.tree.map(lambda x: x[index % hands], dealt)._replace(**rows)

    return hand


class PPO(NamedTuple):
    network: NetworkConfig
    learner: LearnerConfig
    normalizer: NormalizerConfig
    config: PPOConfig

    def init(self, key: PRNGKey, inputs: int, exposure_levels: int) -> Learner:
        tower, actor, critic = jax.random.split(key, 3)
        shape, scores = (
            (self.network.width, self.network.head_width),
            sum(branch_sizes(exposure_levels)) + EXPOSURE_TERMS,
        )
        weights = Weights(
            make_tower(inputs, self.network, tower), init_head(actor, *shape, scores), init_head(critic, *shape, 1)
        )
        return Learner(weights, init_optimizer(weights))

    def _tower(self, weights: Weights, market: Market, stretch: Stretch) -> tuple[Array, Array]:
        """The tower's inputs and outputs, with a bar more to bootstrap from. XLA shares them between both callers."""
        inputs = market.inputs_at(
            stretch.first[:: self.learner.lanes_per_stretch], self.learner.rollout_bars + 1, self.network.window
        )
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
        head = head._replace(context=head.context.repeat(self.learner.lanes_per_stretch, axis=1))
        inputs = stretch.steps, tuple(jax.random.gumbel(key, (len(head.bias), *stretch.steps.open.shape)))
        return kernels.act(policy.observe_lane, policy.step_sampled, portfolios, inputs, rules, head, backend=backend)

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
        batch, new_popart, sigma = self._batch(learner.weights, popart, market, rollout, backend)
        value = learner.weights.critic
        value = value._replace(output=Dense(*preserve_outputs(*value.output, popart, new_popart)))
        learner = learner._replace(weights=learner.weights._replace(critic=value))
        minibatch_at = _dealt(batch, self.config.minibatches)
        share = jnp.where(schedule.is_online, self.learner.online_rate_scale, 1 - schedule.progress)

        def gradients_at(weights: Weights, index: Array) -> tuple[Weights, dict[str, Array]]:
            dropout = scheduled_dropout(self.network, schedule.progress, jax.random.fold_in(key, index))
            return jax.grad(self.loss, has_aux=True)(weights, minibatch_at(index), schedule, dropout)

        steps = jnp.arange(self.config.epochs * self.config.minibatches)
        rates = jnp.full(len(steps), share * self.config.learning_rate)
        weights, optimizer, metrics = descend(gradients_at, *learner, steps, rates, self.learner.gradient_clip_norm)
        return UpdateResult(Learner(weights, optimizer), new_popart, sigma, jax.tree.map(jnp.mean, metrics))

    def _batch(
        self, weights: Weights, popart: PopArt, market: Market, rollout: Rollout, backend: str
    ) -> tuple[Batch, PopArt, Array]:
        """The old log-probabilities are worked out here, as the loss does it, since the kernel rounds differently."""
        steps, (inputs, tower) = rollout.transitions, self._tower(weights, market, rollout.stretch)

        def by_stretch(x: Array) -> Array:
            return x.T.reshape(len(tower), self.learner.lanes_per_stretch, len(x))

        seen = zip(steps.features, rollout.final_features, strict=True)
        features = jnp.stack([by_stretch(jnp.vstack(pair)) for pair in seen], axis=-1).astype(tower.dtype)
        scores, values = weights.scores_and_value(tower, features)
        values = popart.to_dollars(values.reshape(self.learner.lanes, -1).T)
        discounts = jnp.where(steps.terminated, 0, self.learner.discount)
        advantage = advantages(rollout.rewards, discounts, values, self.config.gae_lambda)
        targets = advantage + values[:-1]
        popart, sigma = update_popart(popart, targets, rollout.envelope, self.normalizer, backend)
        standardized = (advantage - advantage.mean()) / (advantage.std() + 1e-4 * popart.sigma)
        mask, action, *labels = jax.tree.map(
            by_stretch, (steps.mask, steps.action, standardized, popart.normalize(targets))
        )
        log_probability, _ = log_probability_and_entropy(scores[:, :, :-1], mask, action)
        return Batch(inputs[:, :-1], features[:, :, :-1], mask, action, log_probability, *labels), popart, sigma

    def loss(
        self, weights: Weights, batch: Batch, schedule: Schedule, dropout: Dropout | None
    ) -> tuple[Array, dict[str, Array]]:
        tower = run_tower(weights.tower, batch.inputs, self.network.precision, dropout)
        scores, values = weights.scores_and_value(tower, batch.features)
        log_probability, entropy = log_probability_and_entropy(scores, batch.mask, batch.action)
        surrogate = clipped_surrogate(
            log_probability - batch.log_probability, batch.advantage, self.config.clip_epsilon
        )
        value_loss = optax.l2_loss(values, batch.target).mean()
        fading = self.config.extra_entropy * jnp.maximum(1 - schedule.progress / self.config.extra_entropy_span, 0)
        bonus = (self.learner.entropy_coefficient + fading + schedule.boost) * entropy.mean()
        loss = self.config.value_coefficient * value_loss - surrogate.mean() - bonus
        return loss, {"loss": loss, "value_loss": value_loss, "entropy": entropy.mean()}

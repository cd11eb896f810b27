"""DQN's network. Every value in it is in half-supports, about the mean value: C51's atoms run from −1 to 1."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from chex import Array, PRNGKey

from foxhunt_jax.agents.config import NetworkConfig
from foxhunt_jax.agents.dqn.config import DQNConfig
from foxhunt_jax.agents.dqn.noisy import Noise, NoisyLinear, init_noisy
from foxhunt_jax.agents.networks import PORTFOLIO_FEATURES, Dense, PortfolioHead, init_dense, init_head
from foxhunt_jax.agents.towers import Tower, make_tower
from foxhunt_jax.env.actions import Action, branch_sizes, branch_slices
from foxhunt_jax.env.observation import PortfolioFeatures
from foxhunt_jax.env.orders import LIMIT

TRENDS = 2
TREND_GAIN = 2  # so that the trends are learned before the single levels
COSINES = 16  # in which the IQN head sees a quantile's level

HeadNoise = tuple[Noise | None, Noise | None]


def support(atoms: int) -> np.ndarray:
    return np.linspace(-1, 1, atoms, dtype=np.float32)


def midpoints(count: int) -> np.ndarray:
    """The levels of `count` quantiles that stand for equal shares."""
    return (np.arange(count, dtype=np.float32) + 0.5) / count


def expectation(log_probabilities: Array) -> Array:
    """From `[..., atoms, rows]` to `[rows, ...]`."""
    return jnp.sum(jnp.exp(log_probabilities) * support(log_probabilities.shape[-2])[:, None], axis=-2).T


def trends(features: Array, choices: int) -> Array:
    """The trade that each exposure level would make under the account's cap, and its size: `[TRENDS, choices, rows]`.

    P&L is linear in the first and costs in the second, so along these a lesson on one level reaches all the others.
    """
    account, levels = PortfolioFeatures(*features.T), branch_slices(choices)[0].stop
    asked, cap = np.linspace(-1, 1, levels, dtype=np.float32)[:, None], 1 - account.cap_lost
    is_current = jnp.abs(asked - account.exposure) < 1 / (levels - 1)
    trade = jnp.where(is_current, 0, jnp.clip(asked, -cap, cap) - account.exposure)
    trade = jnp.concatenate([trade, jnp.zeros((choices - levels, len(features)))])
    return TREND_GAIN * jnp.stack([trade, jnp.abs(trade)])


def _streams(choices: int, dueling: bool) -> np.ndarray:
    """The stream that each output layer belongs to."""
    sizes = [branch.stop - branch.start for branch in branch_slices(choices)] + [1] * dueling
    return np.repeat(np.arange(len(sizes)), sizes)


def _duel(streams: np.ndarray) -> np.ndarray:
    """The matrix that adds the value to each advantage, and takes its branch's mean away."""
    is_sibling = streams[:-1, None] == streams
    centring = np.eye(*is_sibling.shape) - is_sibling / is_sibling.sum(axis=1, keepdims=True)
    return (centring + (streams == streams[-1])).astype(np.float32)


class Categorical(NamedTuple):
    """C51. Each branch is a stream of two layers, and with dueling a last stream gives the value that they share."""

    hidden: NoisyLinear  # a layer for each stream
    output: NoisyLinear  # a layer for each trend, then for each choice, then for the value

    @property
    def is_dueling(self) -> bool:
        return len(self.hidden.mean.bias) > len(Action._fields)

    @property
    def choices(self) -> int:
        return len(self.output.mean.bias) - self.is_dueling - TRENDS

    def __call__(self, tower: Array, features: Array, noise: HeadNoise = (None, None)) -> Array:
        """Log-probabilities, `[choices, atoms, rows]`, from `[rows, ...]`."""
        x, streams = jnp.concatenate([tower, features], axis=-1).T, _streams(self.choices, self.is_dueling)
        hidden = jax.nn.relu(self.hidden(jnp.broadcast_to(x, (len(self.hidden.mean.bias), *x.shape)), noise[0]))
        # Not a gather, whose gradient a GPU would sum in a different order each time.
        copies = enumerate(np.bincount(np.pad(streams, (TRENDS, 0))))
        output = self.output(jnp.concatenate([hidden[i, None].repeat(int(count), 0) for i, count in copies]), noise[1])
        logits = jnp.tensordot(_duel(streams), output[TRENDS:], 1) if self.is_dueling else output[TRENDS:]
        along = trends(features, self.choices)
        return jax.nn.log_softmax(logits + sum(along[i, :, None] * output[i] for i in range(TRENDS)), axis=1)

    def draw_noise(self, key: PRNGKey, draws: int) -> HeadNoise:
        hidden, output = jax.random.split(key)
        return self.hidden.draw_noise(hidden, draws), self.output.draw_noise(output, draws)


class Quantiles(NamedTuple):
    """IQN: a quantile's level scales the hidden layer."""

    state: Dense
    level: Dense
    output: Dense

    def __call__(self, tower: Array, features: Array, levels: Array) -> Array:
        """From `levels`, `[..., quantiles]`, to returns, `[..., choices, quantiles]`."""
        hidden = jax.nn.relu(self.state(jnp.concatenate([tower, features], axis=-1)))
        gate = jax.nn.relu(1 + self.level(jnp.cos(levels[..., None] * (np.pi * np.arange(COSINES, dtype=np.float32)))))
        return self.output(hidden[..., None, :] * gate).swapaxes(-1, -2)


class Preferences(NamedTuple):
    """How returns become scores. No loss reads them, so they stay as the config set them."""

    handicaps: Array  # f32[choices]
    tail_levels: Array | None  # f32[quantiles], those that a CVaR averages


class Weights(NamedTuple):
    """A head that is off is None."""

    tower: Tower
    categorical: Categorical
    quantiles: Quantiles | None
    value: PortfolioHead | None
    ensemble: PortfolioHead | None  # [members]
    preferences: Preferences

    def scores(self, tower_output: Array, portfolio_features: Array) -> Array:
        """What a greedy policy maximises in each branch, `[..., choices]`."""
        handicaps, tail_levels = self.preferences
        if self.quantiles is not None and tail_levels is not None:
            return self.quantiles(tower_output, portfolio_features, tail_levels).mean(axis=-1) - handicaps
        rows = (x.reshape(-1, x.shape[-1]) for x in (tower_output, portfolio_features))
        return expectation(self.categorical(*rows)).reshape(*tower_output.shape[:-1], -1) - handicaps

    def noisy_scores(self, tower: Array, features: Array, noise: HeadNoise) -> Array:
        """The IQN head has no noisy layers, so a CVaR is moved by as much as the noise moves C51's mean."""
        noisy = expectation(self.categorical(tower, features, noise))
        if self.preferences.tail_levels is None:
            return noisy - self.preferences.handicaps
        return self.scores(tower, features) + noisy - expectation(self.categorical(tower, features))


def member_scores(ensemble: PortfolioHead, tower: Array, features: Array) -> Array:
    """`[members, ..., choices]`."""
    return jax.vmap(lambda head: head(tower, features))(ensemble)


def _init_categorical(key: PRNGKey, inputs: int, hidden: int, choices: int, config: DQNConfig) -> Categorical:
    (first, second), noise_scale = jax.random.split(key), config.noise_scale if config.noisy else None
    return Categorical(
        init_noisy(first, (len(Action._fields) + config.dueling, hidden, inputs), 1.0, noise_scale),
        init_noisy(second, (TRENDS + choices + config.dueling, config.atoms, hidden), 0.01, noise_scale),
    )


def _init_quantiles(key: PRNGKey, inputs: int, hidden: int, choices: int) -> Quantiles:
    state, level, output = jax.random.split(key, 3)
    return Quantiles(
        init_dense(state, inputs, hidden),
        init_dense(level, COSINES, hidden, 0.1),
        init_dense(output, hidden, choices, 0.01),
    )


def _preferences(choices: int, config: DQNConfig) -> Preferences:
    is_limit = np.arange(choices) == branch_slices(choices)[1].start + LIMIT
    tail_levels = None if config.cvar is None else jnp.asarray(config.cvar * midpoints(config.iqn_quantiles))
    return Preferences(jnp.float32(config.limit_handicap) * is_limit, tail_levels)


def init_weights(key: PRNGKey, inputs: int, exposure_levels: int, network: NetworkConfig, config: DQNConfig) -> Weights:
    tower, categorical, quantiles, value, ensemble = jax.random.split(key, 5)
    width, hidden, choices = network.width, network.head_width, sum(branch_sizes(exposure_levels))
    init_members = jax.vmap(lambda key: init_head(key, width, hidden, choices))
    return Weights(
        tower=make_tower(inputs, network, tower),
        categorical=_init_categorical(categorical, width + PORTFOLIO_FEATURES, hidden, choices, config),
        quantiles=_init_quantiles(quantiles, width + PORTFOLIO_FEATURES, hidden, choices) if config.iqn else None,
        value=init_head(value, width, hidden, 1) if config.iql else None,
        ensemble=init_members(jax.random.split(ensemble, config.ensemble_heads)) if config.ensemble else None,
        preferences=_preferences(choices, config),
    )

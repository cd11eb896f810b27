"""DQN's network. Every value in it is in half-supports, about the mean value: C51's atoms run from −1 to 1."""

from dataclasses import dataclass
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
    output: NoisyLinear  # a layer for each choice, then the value's

    @property
    def is_dueling(self) -> bool:
        return len(self.hidden.mean.bias) > len(Action._fields)

    @property
    def choices(self) -> int:
        return len(self.output.mean.bias) - self.is_dueling

    def __call__(self, tower: Array, features: Array, noise: HeadNoise = (None, None)) -> Array:
        """Log-probabilities, `[choices, atoms, rows]`, from `[rows, ...]`."""
        x, streams = jnp.concatenate([tower, features], axis=-1).T, _streams(self.choices, self.is_dueling)
        hidden = jax.nn.relu(self.hidden(jnp.broadcast_to(x, (len(self.hidden.mean.bias), *x.shape)), noise[0]))
        output = self.output(hidden[streams], noise[1])
        return jax.nn.log_softmax(jnp.tensordot(_duel(streams), output, 1) if self.is_dueling else output, axis=1)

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


@jax.tree_util.register_static
@dataclass(frozen=True)
class Tail:
    """The worst share of returns, which a CVaR averages. It is static, so no gradient moves it."""

    share: float
    quantiles: int


class Weights(NamedTuple):
    """A head that is off is None."""

    tower: Tower
    categorical: Categorical
    quantiles: Quantiles | None
    tail: Tail | None
    value: PortfolioHead | None
    ensemble: PortfolioHead | None  # [members]

    def scores(self, tower_output: Array, portfolio_features: Array) -> Array:
        """What a greedy policy maximises in each branch, `[..., choices]`."""
        if self.quantiles is None or self.tail is None:
            rows = (x.reshape(-1, x.shape[-1]) for x in (tower_output, portfolio_features))
            return expectation(self.categorical(*rows)).reshape(*tower_output.shape[:-1], -1)
        levels = self.tail.share * midpoints(self.tail.quantiles)
        return self.quantiles(tower_output, portfolio_features, levels).mean(axis=-1)

    def noisy_scores(self, tower: Array, features: Array, noise: HeadNoise) -> Array:
        """The IQN head has no noisy layers, so a CVaR is moved by as much as the noise moves C51's mean."""
        noisy = expectation(self.categorical(tower, features, noise))
        if self.tail is None:
            return noisy
        return self.scores(tower, features) + noisy - expectation(self.categorical(tower, features))


def member_scores(ensemble: PortfolioHead, tower: Array, features: Array) -> Array:
    """`[members, ..., choices]`."""
    return jax.vmap(lambda head: head(tower, features))(ensemble)


def _init_categorical(key: PRNGKey, inputs: int, hidden: int, choices: int, config: DQNConfig) -> Categorical:
    (first, second), noise_scale = jax.random.split(key), config.noise_scale if config.noisy else None
    return Categorical(
        init_noisy(first, (len(Action._fields) + config.dueling, hidden, inputs), 1.0, noise_scale),
        init_noisy(second, (choices + config.dueling, config.atoms, hidden), 0.01, noise_scale),
    )


def _init_quantiles(key: PRNGKey, inputs: int, hidden: int, choices: int) -> Quantiles:
    state, level, output = jax.random.split(key, 3)
    return Quantiles(
        init_dense(state, inputs, hidden),
        init_dense(level, COSINES, hidden, 0.1),
        init_dense(output, hidden, choices, 0.01),
    )


def init_weights(key: PRNGKey, inputs: int, exposure_levels: int, network: NetworkConfig, config: DQNConfig) -> Weights:
    tower, categorical, quantiles, value, ensemble = jax.random.split(key, 5)
    width, hidden, choices = network.width, network.head_width, sum(branch_sizes(exposure_levels))
    init_members = jax.vmap(lambda key: init_head(key, width, hidden, choices))
    return Weights(
        tower=make_tower(inputs, network, tower),
        categorical=_init_categorical(categorical, width + PORTFOLIO_FEATURES, hidden, choices, config),
        quantiles=_init_quantiles(quantiles, width + PORTFOLIO_FEATURES, hidden, choices) if config.iqn else None,
        tail=None if config.cvar is None else Tail(config.cvar, config.iqn_quantiles),
        value=init_head(value, width, hidden, 1) if config.iql else None,
        ensemble=init_members(jax.random.split(ensemble, config.ensemble_heads)) if config.ensemble else None,
    )

"""DQN's network. Every value in it is in half-supports, about the mean value."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from chex import Array, PRNGKey

from foxhunt_jax.agents.config import NetworkConfig
from foxhunt_jax.agents.dqn.categorical import Categorical, HeadNoise, expectation, init_categorical
from foxhunt_jax.agents.dqn.config import DQNConfig
from foxhunt_jax.agents.networks import PORTFOLIO_FEATURES, Dense, PortfolioHead, init_dense, init_head
from foxhunt_jax.agents.towers import Tower, make_tower
from foxhunt_jax.env.actions import branch_sizes, branch_slices
from foxhunt_jax.env.orders import LIMIT

COSINES = 16  # in which the IQN head sees a quantile's level


def midpoints(count: int) -> np.ndarray:
    """The levels of `count` quantiles that stand for equal shares."""
    return (np.arange(count, dtype=np.float32) + 0.5) / count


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

    @property
    def fits_in_kernel(self) -> bool:
        return False

    def scores(self, tower_output: Array, portfolio_features: Array) -> Array:
        """What a greedy policy maximises in each branch, `[..., choices]`."""
        handicaps, tail_levels = self.preferences
        if self.quantiles is not None and tail_levels is not None:
            return self.quantiles(tower_output, portfolio_features, tail_levels).mean(axis=-1) - handicaps
        means = expectation(self.categorical(tower_output, portfolio_features))
        return (means - handicaps[:, None]).T.reshape(*tower_output.shape[:-1], -1)

    def noisy_scores(self, tower: Array, features: Array, noise: HeadNoise) -> Array:
        """`[choices, rows]`. The IQN head has no noisy layers, so a CVaR moves as far as C51's mean does."""
        noisy = expectation(self.categorical(tower, features, noise))
        if self.preferences.tail_levels is None:
            return noisy - self.preferences.handicaps[:, None]
        return self.scores(tower, features).T + noisy - expectation(self.categorical(tower, features))


def member_scores(ensemble: PortfolioHead, tower: Array, features: Array) -> Array:
    """`[members, ..., choices]`."""
    return jax.vmap(lambda head: head(tower, features))(ensemble)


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
        categorical=init_categorical(categorical, width + PORTFOLIO_FEATURES, hidden, choices, config),
        quantiles=_init_quantiles(quantiles, width + PORTFOLIO_FEATURES, hidden, choices) if config.iqn else None,
        value=init_head(value, width, hidden, 1) if config.iql else None,
        ensemble=init_members(jax.random.split(ensemble, config.ensemble_heads)) if config.ensemble else None,
        preferences=_preferences(choices, config),
    )

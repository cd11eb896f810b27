"""DQN's network: the tower, C51's head and the optional heads. Every value is in half-supports."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from chex import Array, PRNGKey

from foxhunt_jax.agents.config import NetworkConfig
from foxhunt_jax.agents.dqn.categorical import CategoricalHead, HeadNoise, expectation, init_categorical
from foxhunt_jax.agents.dqn.config import DQNConfig
from foxhunt_jax.agents.networks import PORTFOLIO_FEATURES, Dense, PortfolioHead, init_dense, init_head
from foxhunt_jax.agents.towers import Dropout, Tower, make_tower, run_tower
from foxhunt_jax.env.actions import branch_sizes, branch_slices
from foxhunt_jax.env.orders import LIMIT

BEYOND_ANY_VALUE = 1000.0
COSINES = 16  # in IQN's embedding of a quantile's level


def quantile_midpoints(count: int) -> np.ndarray:
    """The levels of `count` quantiles that stand for equal shares."""
    return (np.arange(count, dtype=np.float32) + 0.5) / count


class QuantileHead(NamedTuple):
    """IQN: an embedding of the quantile's level scales the hidden layer."""

    state: Dense
    level: Dense
    output: Dense

    def __call__(self, tower_output: Array, features: Array, levels: Array) -> Array:
        """From `levels`, `[..., quantiles]`, to returns, `[..., choices, quantiles]`."""
        hidden = jax.nn.relu(self.state(jnp.concatenate([tower_output, features], axis=-1)))
        frequencies = np.pi * np.arange(COSINES, dtype=np.float32)
        embedding = jnp.cos(levels[..., None] * frequencies)
        gate = jax.nn.relu(1 + self.level(embedding))  # [..., quantiles, hidden]
        return self.output(hidden[..., None, :] * gate).swapaxes(-1, -2)


class Preferences(NamedTuple):
    """How returns become scores. No loss reads them, so they stay as the config set them."""

    handicaps: Array  # f32[choices], taken off the scores
    tail_levels: Array | None  # f32[quantiles], those that a CVaR averages


class QNetwork(NamedTuple):
    """A head that is off is None."""

    tower: Tower
    categorical: CategoricalHead
    quantiles: QuantileHead | None
    value: PortfolioHead | None  # IQL's
    ensemble: PortfolioHead | None  # [members]
    preferences: Preferences

    @property
    def fits_in_kernel(self) -> bool:
        return False

    def tower_output(self, inputs: Array, precision: str, dropout: Dropout | None = None) -> Array:
        """Computed in `precision`, and returned in the heads' float32."""
        return run_tower(self.tower, inputs, precision, dropout).astype(jnp.float32)

    def scores(self, tower_output: Array, portfolio_features: Array) -> Array:
        """What a greedy policy maximises in each branch, `[..., choices]`."""
        handicaps, tail_levels = self.preferences
        if self.quantiles is not None and tail_levels is not None:
            cvar = self.quantiles(tower_output, portfolio_features, tail_levels).mean(axis=-1)
            return cvar - handicaps
        means = expectation(self.categorical(tower_output, portfolio_features))  # [choices, rows]
        scores = means - handicaps[:, None]
        return scores.T.reshape(*tower_output.shape[:-1], -1)

    def preferring_flat(self) -> "QNetwork":
        handicaps = jnp.asarray(self.preferences.handicaps)
        flat = branch_slices(len(handicaps))[0].stop // 2
        return self._replace(preferences=self.preferences._replace(handicaps=handicaps.at[flat].add(-BEYOND_ANY_VALUE)))

    def noisy_scores(self, tower_output: Array, features: Array, noise: HeadNoise) -> Array:
        """`[choices, rows]`. The IQN head has no noisy layers, so noise moves a CVaR as far as it moves C51's mean."""
        noisy_means = expectation(self.categorical(tower_output, features, noise))
        if self.preferences.tail_levels is None:
            return noisy_means - self.preferences.handicaps[:, None]
        plain_means = expectation(self.categorical(tower_output, features))
        return self.scores(tower_output, features).T + noisy_means - plain_means


def member_scores(ensemble: PortfolioHead, tower_output: Array, features: Array) -> Array:
    """`[members, ..., choices]`."""
    return jax.vmap(lambda member: member(tower_output, features))(ensemble)


def init_q_network(
    key: PRNGKey, inputs: int, exposure_levels: int, network: NetworkConfig, config: DQNConfig
) -> QNetwork:
    tower_key, categorical_key, quantile_key, value_key, ensemble_key = jax.random.split(key, 5)
    head_inputs = network.width + PORTFOLIO_FEATURES
    hidden = network.head_width
    choices = sum(branch_sizes(exposure_levels))
    return QNetwork(
        tower=make_tower(inputs, network, tower_key),
        categorical=init_categorical(categorical_key, head_inputs, hidden, choices, config),
        quantiles=_init_quantile_head(quantile_key, head_inputs, hidden, choices) if config.iqn else None,
        value=init_head(value_key, network.width, hidden, outputs=1) if config.iql else None,
        ensemble=_init_ensemble(ensemble_key, network, choices, config.ensemble_heads) if config.ensemble else None,
        preferences=_make_preferences(choices, config),
    )


def _init_quantile_head(key: PRNGKey, inputs: int, hidden: int, choices: int) -> QuantileHead:
    state_key, level_key, output_key = jax.random.split(key, 3)
    return QuantileHead(
        state=init_dense(state_key, inputs, hidden),
        level=init_dense(level_key, COSINES, hidden, scale=0.1),
        output=init_dense(output_key, hidden, choices, scale=0.01),
    )


def _init_ensemble(key: PRNGKey, network: NetworkConfig, choices: int, members: int) -> PortfolioHead:
    member_keys = jax.random.split(key, members)
    return jax.vmap(lambda key: init_head(key, network.width, network.head_width, choices))(member_keys)


def _make_preferences(choices: int, config: DQNConfig) -> Preferences:
    exposure_branch, order_type_branch, _ = branch_slices(choices)
    size = np.zeros(choices, np.float32)
    size[exposure_branch] = np.abs(np.linspace(-1, 1, exposure_branch.stop))
    is_limit = np.arange(choices) == order_type_branch.start + LIMIT
    handicaps = jnp.float32(config.limit_handicap) * is_limit + jnp.float32(config.size_handicap) * size
    if config.cvar is None:
        return Preferences(handicaps, tail_levels=None)
    return Preferences(handicaps, tail_levels=jnp.asarray(config.cvar * quantile_midpoints(config.iqn_quantiles)))

"""Gradient ascent on the Sharpe ratio of the whole portfolio, after costs."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from chex import Array, PRNGKey

from foxhunt_jax.agents.direct.accounting import Quotes, net_pnl, previous
from foxhunt_jax.agents.direct.config import DirectConfig
from foxhunt_jax.agents.direct.network import SignalNetwork, init_network
from foxhunt_jax.features.panel.risk import Correlation, blend_variances
from foxhunt_jax.features.panel.volatility import DAYS_A_YEAR

WINDOW_BLOCKS = 10
WARMUP_ROWS = 20  # of a window, in which the signals build up from 0


class Markets(NamedTuple):
    """All that training reads. Arrays are `[blocks, BLOCK, instruments]`, and a block shares one correlation."""

    features: Array  # with a last axis for the features
    is_live: Array
    contracts_per_risk: Array  # 0 where not live
    is_delayed: Array
    quotes: Quotes
    correlation: Correlation  # [blocks]
    spreading: Correlation  # [blocks], the same, shrunk as `portfolio.correlation_shrinkage` says


class DirectState(NamedTuple):
    """The checkpoint. The networks' leading axis is the members."""

    networks: SignalNetwork
    optimizer: optax.OptState
    updates: Array  # i32[]


def _optimizer(config: DirectConfig) -> optax.GradientTransformation:
    schedule = optax.cosine_decay_schedule(config.learning_rate, config.updates)
    return optax.apply_if_finite(optax.chain(optax.clip_by_global_norm(1), optax.adam(schedule)), config.updates)


@partial(jax.jit, static_argnums=(1, 2))
def init_state(key: PRNGKey, features: int, config: DirectConfig) -> DirectState:
    keys = jax.random.split(key, config.members)
    networks = jax.vmap(lambda key: init_network(key, features, config.width))(keys)
    return DirectState(networks, jax.vmap(_optimizer(config).init)(networks), jnp.int32(0))


def window_pnl(network: SignalNetwork, window: Markets) -> Array:
    """By row, of a portfolio that is scaled to a risk of 1 in each, with no caps and in fractions of a contract."""

    def by_row(blocks: Array) -> Array:
        return blocks.reshape(-1, *blocks.shape[2:])

    signals = network.signals(by_row(window.features), by_row(window.is_live)).reshape(window.is_live.shape)
    risks = window.spreading.solve(signals * window.is_live) * window.is_live
    variance = window.correlation.variance(risks)
    count = window.is_live.sum(axis=-1, keepdims=True)
    risks *= jax.lax.rsqrt(blend_variances(variance, variance.mean(), count) + 1e-12)

    requests = by_row(risks * window.contracts_per_risk)
    requests = jnp.where(by_row(window.is_delayed), previous(requests), requests)
    return net_pnl(requests, jax.tree.map(by_row, window.quotes))[WARMUP_ROWS:]


def _loss(network: SignalNetwork, windows: Markets, weight_decay: float) -> tuple[Array, Array]:
    """Intraday rows are counted as days too, so that the decay asks the same evidence of each row."""
    pnl = jax.vmap(window_pnl, (None, 0))(network, windows)
    sharpe = jnp.sqrt(DAYS_A_YEAR) * pnl.mean() * jax.lax.rsqrt(pnl.var() + 1e-12)
    return weight_decay * network.squared_weights() - sharpe, sharpe


@partial(jax.jit, static_argnames="config")
def train_until(
    state: DirectState, markets: Markets, first: Array, stop: Array, key: PRNGKey, until: Array, config: DirectConfig
) -> tuple[DirectState, Array]:
    """On windows within the blocks from `first` to `stop`. Also gives the mean Sharpe ratio of those windows."""
    optimizer = _optimizer(config)

    def step(network: SignalNetwork, optimizer_state: optax.OptState, windows: Markets) -> tuple:
        gradient, sharpe = jax.grad(_loss, has_aux=True)(network, windows, config.weight_decay)
        updates, optimizer_state = optimizer.update(gradient, optimizer_state)
        return optax.apply_updates(network, updates), optimizer_state, sharpe

    def update(number: Array, carry: tuple[DirectState, Array]) -> tuple[DirectState, Array]:
        state, total = carry
        starts = jax.random.randint(jax.random.fold_in(key, number), (config.windows,), first, stop - WINDOW_BLOCKS + 1)
        # The members share their windows, so that one matrix product serves them all.
        windows = jax.tree.map(lambda field: field[starts[:, None] + jnp.arange(WINDOW_BLOCKS)], markets)
        networks, optimizer_states, sharpe = jax.vmap(step, (0, 0, None))(state.networks, state.optimizer, windows)
        return DirectState(networks, optimizer_states, number + 1), total + sharpe.mean()

    trained, total = jax.lax.fori_loop(state.updates, until, update, (state, jnp.float32(0)))
    return trained, total / (until - state.updates)

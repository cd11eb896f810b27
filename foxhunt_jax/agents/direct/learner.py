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
from foxhunt_jax.features.panel.risk import Correlation
from foxhunt_jax.features.panel.volatility import DAYS_A_YEAR
from foxhunt_jax.tracing import trace_floats

trace_floats(DirectConfig)

WINDOW_BLOCKS = 10
USUAL_BARS = 200_000  # of all instruments; the fewer there are, the closer a network is held to its prior
WARMUP_ROWS = 20  # of a window, in which the signals build up from 0


class PanelData(NamedTuple):
    """All that training reads. Arrays are `[blocks, BLOCK, instruments]`, and a block shares one correlation."""

    features: Array  # with a last axis for the features
    is_live: Array
    contracts_per_risk: Array  # 0 where not live
    is_delayed: Array
    quotes: Quotes
    spreading: Correlation  # [blocks], shrunk as `portfolio.correlation_shrinkage` says


class DirectState(NamedTuple):
    """The checkpoint. The networks' leading axis is the members."""

    networks: SignalNetwork
    optimizer: optax.OptState
    updates: Array  # i32[]


def _optimizer(config: DirectConfig) -> optax.GradientTransformation:
    schedule = optax.cosine_decay_schedule(config.learning_rate, config.updates)
    return optax.apply_if_finite(optax.chain(optax.clip_by_global_norm(1), optax.adam(schedule)), config.updates)


@partial(jax.jit, static_argnums=1)
def init_state(key: PRNGKey, features: int, config: DirectConfig) -> DirectState:
    keys = jax.random.split(key, config.members)
    networks = jax.vmap(lambda key: init_network(key, features, config.width))(keys)
    return DirectState(networks, jax.vmap(_optimizer(config).init)(networks), jnp.int32(0))


def window_pnl(network: SignalNetwork, window: PanelData) -> Array:
    """By row, with no caps and in fractions of a contract."""

    def by_row(blocks: Array) -> Array:
        return blocks.reshape(-1, *blocks.shape[2:])

    signals = network.signals(by_row(window.features), by_row(window.is_live)).reshape(window.is_live.shape)
    risks = window.spreading.solve(signals * window.is_live) * window.is_live
    count = window.is_live.sum(axis=-1, keepdims=True)
    risks /= jnp.sqrt(jnp.maximum(count, 1))  # so that years with few instruments count as much as those with many

    requests = by_row(risks * window.contracts_per_risk)
    requests = jnp.where(by_row(window.is_delayed), previous(requests), requests)
    return net_pnl(requests, jax.tree.map(by_row, window.quotes))[WARMUP_ROWS:]


def _loss(network: SignalNetwork, windows: PanelData, scarcity: Array, config: DirectConfig) -> tuple[Array, Array]:
    """Intraday rows are counted as days too, so that the penalties ask the same evidence of each row.

    A Sharpe ratio does not change with the size of the weights, so decay alone would only shrink them all together.
    Counting them as risk, as ridge regression does, makes each one earn its place.
    """
    quotes = windows.quotes._replace(cost=config.cost_multiple * windows.quotes.cost)
    pnl = jax.vmap(window_pnl, (None, 0))(network, windows._replace(quotes=quotes))
    annualised_mean = jnp.sqrt(DAYS_A_YEAR) * pnl.mean()
    variance = pnl.var() + 1e-12
    model_risk = config.ridge * scarcity * network.squared_outputs
    decay = config.weight_decay * scarcity * network.squared_weights
    return decay - annualised_mean / jnp.sqrt(variance + model_risk), annualised_mean / jnp.sqrt(variance)


@jax.jit
def train_until(
    state: DirectState, markets: PanelData, first: Array, stop: Array, key: PRNGKey, until: Array, config: DirectConfig
) -> tuple[DirectState, Array]:
    """On windows within the blocks from `first` to `stop`. Also gives the mean Sharpe ratio of those windows."""
    optimizer = _optimizer(config)
    is_trained_on = (jnp.arange(len(markets.is_live)) >= first) & (jnp.arange(len(markets.is_live)) < stop)
    scarcity = USUAL_BARS / jnp.maximum(jnp.sum(markets.is_live.sum(axis=(1, 2)) * is_trained_on), 1)

    def step(network: SignalNetwork, optimizer_state: optax.OptState, windows: PanelData) -> tuple:
        gradient, sharpe = jax.grad(_loss, has_aux=True)(network, windows, scarcity, config)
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

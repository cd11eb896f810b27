"""Market towers. They never see the account, so they run for all the bars of a rollout in one pass."""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from chex import Array, PRNGKey
from flax import nnx

from foxhunt_jax.agents.config import NetworkConfig
from foxhunt_jax.agents.networks import Dense, as_columns


class Dropout(NamedTuple):
    """A tower takes it as an argument, so that inference has no mode to switch and no state to advance."""

    key: PRNGKey
    rate: Array


class Tower(Protocol):
    """A Flax module from `[..., window − 1 + bars, inputs]` to `[..., bars, width]`, in the type of its input.

    The output for a bar may depend on that bar and the `window − 1` before it.
    """

    def __call__(self, x: Array, dropout: Dropout | None = None) -> Array: ...


class ResidualMLP(nnx.Module):
    """Each output reads only its own bar."""

    def __init__(self, inputs: int, config: NetworkConfig, rngs: nnx.Rngs) -> None:
        self.embed = nnx.Linear(inputs, config.width, rngs=rngs)
        self.blocks = nnx.List([nnx.Linear(config.width, config.width, rngs=rngs) for _ in range(config.blocks)])

    def __call__(self, x: Array, dropout: Dropout | None = None) -> Array:
        hidden = _as_dense(self.embed).of_columns(as_columns(x))  # [width, rows]
        for layer, block in enumerate(self.blocks):
            normalized = _layer_norm(hidden, axis=0)
            residual = jax.nn.relu(_as_dense(block).of_columns(normalized))
            hidden += _apply_dropout(residual, dropout, layer)
        return hidden.T.reshape(*x.shape[:-1], -1)


class WindowAttention(nnx.Module):
    """Each bar attends to the last `window` bars of a residual MLP, with a learned bias for each head and lag."""

    def __init__(self, inputs: int, config: NetworkConfig, rngs: nnx.Rngs) -> None:
        head_size = config.width // config.heads
        self.mlp = ResidualMLP(inputs, config, rngs)
        self.project = nnx.LinearGeneral(config.width, (3, config.heads, head_size), rngs=rngs)
        self.merge = nnx.LinearGeneral((config.heads, head_size), config.width, axis=(-2, -1), rngs=rngs)
        self.lag_bias = nnx.Param(jnp.zeros((config.heads, config.attention_bars)))

    def __call__(self, x: Array, dropout: Dropout | None = None) -> Array:
        window = self.lag_bias.shape[1]
        hidden = self.mlp(x, dropout)
        query, key, value = jnp.moveaxis(self.project(_layer_norm(hidden)), -3, 0)
        attended = _attend(query, key, value, self.lag_bias[...])
        return hidden[..., window - 1 :, :] + self.merge(attended)


def _attend(query: Array, key: Array, value: Array, lag_bias: Array) -> Array:
    """From `[..., window − 1 + bars, heads, head size]` to `[..., bars, heads, head size]`.

    It works a lag at a time, so that memory grows with the bars and not with their square.
    """
    window = lag_bias.shape[1]
    bars = query.shape[-3] - window + 1

    def lagged(series: Array, lag: int) -> Array:
        start = window - 1 - lag
        return series[..., start:, :, :][..., :bars, :, :]

    similarities = [jnp.sum(lagged(query, 0) * lagged(key, lag), axis=-1) for lag in range(window)]
    logits = jnp.stack(similarities, axis=-1) / query.shape[-1] ** 0.5 + lag_bias  # [..., bars, heads, window]
    weights = jax.nn.softmax(logits)
    weighted_values = [weights[..., lag : lag + 1] * lagged(value, lag) for lag in range(window)]
    return reduce(jnp.add, weighted_values)


def _apply_dropout(x: Array, dropout: Dropout | None, layer: int) -> Array:
    if dropout is None:
        return x
    keep_rate = 1 - dropout.rate
    is_kept = jax.random.bernoulli(jax.random.fold_in(dropout.key, layer), keep_rate, x.shape)
    return jnp.where(is_kept, x / keep_rate, 0).astype(x.dtype)


def _layer_norm(x: Array, axis: int = -1) -> Array:
    """With no scale or offset, since a linear layer always follows."""
    return jax.nn.standardize(x.astype(jnp.float32), axis).astype(x.dtype)


def _as_dense(layer: nnx.Linear) -> Dense:
    assert layer.bias is not None
    return Dense(layer.kernel[...], layer.bias[...])


@jax.tree_util.register_static
class OwnNetwork(NetworkConfig):
    """The `[network]` table with a tower of the user's, which no config file can name."""

    build: Callable[..., Any]  # takes the arguments of `ResidualMLP`
    bars: int  # the tower's window

    @property
    def window(self) -> int:
        return self.bars


def make_tower(inputs: int, config: NetworkConfig, key: PRNGKey) -> Tower:
    rngs = nnx.Rngs(key)
    if isinstance(config, OwnNetwork):
        return config.build(inputs, config, rngs)
    if config.tower == "attention":
        return WindowAttention(inputs, config, rngs)
    return ResidualMLP(inputs, config, rngs)


def run_tower(tower: Tower, x: Array, dtype: str = "float32", dropout: Dropout | None = None) -> Array:
    """The tower's output, with both its weights and `x` cast to `dtype`."""
    cast_tower = jax.tree.map(lambda weight: weight.astype(dtype), tower)
    return cast_tower(x.astype(dtype), dropout)


def scheduled_dropout(config: NetworkConfig, progress: Array, key: PRNGKey) -> Dropout | None:
    """Its rate falls to 0 by the end of training."""
    if not config.dropout:
        return None
    return Dropout(key, config.dropout * (1 - progress))

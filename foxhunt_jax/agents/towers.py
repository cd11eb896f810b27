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
    """Passed in, so that inference has no mode to switch and no state to advance."""

    key: PRNGKey
    rate: Array


class Tower(Protocol):
    """A Flax module from `[..., window − 1 + bars, inputs]` to `[..., bars, width]`, in the type of its input.

    The output for a bar may depend on that bar and the `window − 1` before it.
    """

    def __call__(self, x: Array, dropout: Dropout | None = None) -> Array: ...


def _drop(x: Array, dropout: Dropout | None, layer: int) -> Array:
    if dropout is None:
        return x
    is_kept = jax.random.bernoulli(jax.random.fold_in(dropout.key, layer), 1 - dropout.rate, x.shape)
    return jnp.where(is_kept, x / (1 - dropout.rate), 0).astype(x.dtype)


def _layer_norm(x: Array, axis: int = -1) -> Array:
    """With no scale or offset, since a linear layer always follows."""
    return jax.nn.standardize(x.astype(jnp.float32), axis).astype(x.dtype)


def _dense(layer: nnx.Linear) -> Dense:
    assert layer.bias is not None
    return Dense(layer.kernel[...], layer.bias[...])


class ResidualMLP(nnx.Module):
    def __init__(self, inputs: int, config: NetworkConfig, rngs: nnx.Rngs) -> None:
        self.embed = nnx.Linear(inputs, config.width, rngs=rngs)
        self.blocks = nnx.List([nnx.Linear(config.width, config.width, rngs=rngs) for _ in range(config.blocks)])

    def __call__(self, x: Array, dropout: Dropout | None = None) -> Array:
        y = _dense(self.embed).of_columns(as_columns(x))
        for layer, block in enumerate(self.blocks):
            y += _drop(jax.nn.relu(_dense(block).of_columns(_layer_norm(y, 0))), dropout, layer)
        return y.T.reshape(*x.shape[:-1], -1)


class WindowAttention(nnx.Module):
    """Each bar attends to the last `window` bars of a residual MLP, with a learned bias for each head and lag."""

    def __init__(self, inputs: int, config: NetworkConfig, rngs: nnx.Rngs) -> None:
        self.mlp = ResidualMLP(inputs, config, rngs)
        self.project = nnx.LinearGeneral(config.width, (3, config.heads, config.width // config.heads), rngs=rngs)
        self.merge = nnx.LinearGeneral(
            (config.heads, config.width // config.heads), config.width, axis=(-2, -1), rngs=rngs
        )
        self.lag_bias = nnx.Param(jnp.zeros((config.heads, config.attention_bars)))

    def __call__(self, x: Array, dropout: Dropout | None = None) -> Array:
        x, window = self.mlp(x, dropout), self.lag_bias.shape[1]
        query, key, value = jnp.moveaxis(self.project(_layer_norm(x)), -3, 0)
        bars = x.shape[-2] - window + 1

        def lagged(y: Array, lag: int) -> Array:
            return y[..., window - 1 - lag :, :, :][..., :bars, :, :]

        # A lag at a time, so that memory grows with the bars and not with their square.
        logits = jnp.stack([jnp.sum(lagged(query, 0) * lagged(key, lag), axis=-1) for lag in range(window)], axis=-1)
        weights = jax.nn.softmax(logits / query.shape[-1] ** 0.5 + self.lag_bias[...])
        attended = reduce(jnp.add, (weights[..., lag : lag + 1] * lagged(value, lag) for lag in range(window)))
        return x[..., window - 1 :, :] + self.merge(attended)


@jax.tree_util.register_static
class OwnNetwork(NetworkConfig):
    """The `[network]` table with a tower of the user's, which no config file can name."""

    build: Callable[..., Any]
    bars: int

    @property
    def window(self) -> int:
        return self.bars


def make_tower(inputs: int, config: NetworkConfig, key: PRNGKey) -> Tower:
    if isinstance(config, OwnNetwork):
        return config.build(inputs, config, nnx.Rngs(key))
    return {"mlp": ResidualMLP, "attention": WindowAttention}[config.tower](inputs, config, nnx.Rngs(key))


def run_tower(tower: Tower, x: Array, dtype: str = "float32", dropout: Dropout | None = None) -> Array:
    return jax.tree.map(lambda weight: weight.astype(dtype), tower)(x.astype(dtype), dropout)


def scheduled_dropout(config: NetworkConfig, progress: Array, key: PRNGKey) -> Dropout | None:
    return Dropout(key, config.dropout * (1 - progress)) if config.dropout else None

"""The small heads that sit on a tower."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from chex import Array, PRNGKey
from jax.typing import DTypeLike

from foxhunt_jax.env.observation import PortfolioFeatures
from foxhunt_kernels import Head

PORTFOLIO_FEATURES = len(PortfolioFeatures._fields)


class Dense(NamedTuple):
    kernel: Array  # f32[inputs, outputs]
    bias: Array  # f32[outputs]

    def __call__(self, x: Array) -> Array:
        """In the type of `x`."""
        return x @ self.kernel.astype(x.dtype) + self.bias.astype(x.dtype)

    def of_columns(self, x: Array, dtype: DTypeLike | None = None) -> Array:
        """From `[inputs, rows]` to `[outputs, rows]`."""
        product = jnp.dot(self.kernel.T.astype(x.dtype), x, preferred_element_type=dtype)
        return product + self.bias[:, None].astype(product.dtype)


def as_columns(x: Array) -> Array:
    """From `[..., units]` to `[units, rows]`. Narrow layers are several times faster on a CPU with the rows last."""
    return x.reshape(-1, x.shape[-1]).T


def init_dense(key: PRNGKey, inputs: int, outputs: int, scale: float = 1.0) -> Dense:
    return Dense(scale * jax.random.normal(key, (inputs, outputs)) / inputs**0.5, jnp.zeros(outputs))


class PortfolioHead(NamedTuple):
    """The market and the account meet before the hidden layer, so it can weigh a signal against the position."""

    market: Dense
    mixing: Array  # f32[portfolio features, hidden]
    output: Dense

    def __call__(self, tower: Array, features: Array) -> Array:
        """The leading axes of `tower` broadcast to those of `features`."""
        market = self.market.of_columns(as_columns(tower)).reshape(-1, *tower.shape[:-1])
        account = self.mixing.T.astype(tower.dtype) @ as_columns(features.astype(tower.dtype))
        hidden = jax.nn.relu(market + account.reshape(-1, *features.shape[:-1])).reshape(account.shape)
        return self.output.of_columns(hidden, jnp.float32).T.reshape(*features.shape[:-1], -1)

    def for_kernel(self, tower: Array) -> Head:
        """The same head, with all that does not depend on the account worked out beforehand."""
        weights = self.mixing.astype(tower.dtype), self.output.kernel.astype(tower.dtype)
        return Head(self.market(tower).astype(jnp.float32), *weights, self.output.bias)


def side_by_side(a: PortfolioHead, b: PortfolioHead) -> PortfolioHead:
    """One head with the outputs of both, in half as many passes over the batch."""
    market, mixing, bias = jax.tree.map(
        lambda *pair: jnp.hstack(pair), *((h.market, h.mixing, h.output.bias) for h in (a, b))
    )
    return PortfolioHead(market, mixing, Dense(jax.scipy.linalg.block_diag(a.output.kernel, b.output.kernel), bias))


def init_head(key: PRNGKey, width: int, hidden: int, outputs: int) -> PortfolioHead:
    """Its outputs start near 0: a uniform policy, or a value of the mean."""
    market, mixing, output = jax.random.split(key, 3)
    return PortfolioHead(
        init_dense(market, width, hidden, 0.5),
        init_dense(mixing, PORTFOLIO_FEATURES, hidden, 2.0).kernel,
        init_dense(output, hidden, outputs, 0.01),
    )

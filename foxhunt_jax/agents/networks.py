"""The small heads that sit on a tower.

Narrow layers are several times faster on a CPU with the rows last, so much of this works on columns: `[units, rows]`.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from chex import Array, PRNGKey
from jax.typing import DTypeLike

from foxhunt_jax.env.observation import PortfolioFeatures
from foxhunt_kernels import Head

PORTFOLIO_FEATURES = len(PortfolioFeatures._fields)


def as_columns(x: Array) -> Array:
    """From `[..., units]` to `[units, rows]`."""
    return x.reshape(-1, x.shape[-1]).T


class Dense(NamedTuple):
    kernel: Array  # f32[inputs, outputs]
    bias: Array  # f32[outputs]

    def __call__(self, x: Array) -> Array:
        """From `[..., inputs]` to `[..., outputs]`, in the type of `x`."""
        return x @ self.kernel.astype(x.dtype) + self.bias.astype(x.dtype)

    def of_columns(self, x: Array, dtype: DTypeLike | None = None) -> Array:
        """From `[inputs, rows]` to `[outputs, rows]`."""
        product = jnp.dot(self.kernel.T.astype(x.dtype), x, preferred_element_type=dtype)
        return product + self.bias[:, None].astype(product.dtype)


def init_dense(key: PRNGKey, inputs: int, outputs: int, scale: float = 1.0) -> Dense:
    kernel = scale * jax.random.normal(key, (inputs, outputs)) / inputs**0.5
    return Dense(kernel, jnp.zeros(outputs))


class PortfolioHead(NamedTuple):
    """One hidden layer over both the market and the account, so that it can weigh a signal against the position."""

    market: Dense  # from the tower's output to the hidden layer
    mixing: Array  # f32[portfolio features, hidden]
    output: Dense

    def __call__(self, tower_output: Array, features: Array) -> Array:
        """`[..., outputs]`, in float32. The leading axes of `tower_output` broadcast to those of `features`."""
        dtype = tower_output.dtype
        leading_axes = features.shape[:-1]
        from_market = self.market.of_columns(as_columns(tower_output))  # [hidden, the tower's rows]
        from_account = self.mixing.T.astype(dtype) @ as_columns(features.astype(dtype))  # [hidden, rows]
        from_both = from_market.reshape(-1, *tower_output.shape[:-1]) + from_account.reshape(-1, *leading_axes)
        hidden = jax.nn.relu(from_both).reshape(from_account.shape)
        outputs = self.output.of_columns(hidden, jnp.float32)
        return outputs.T.reshape(*leading_axes, -1)

    def for_kernel(self, tower_output: Array) -> Head:
        """The same head, with all that does not depend on the account computed beforehand."""
        return Head(
            context=self.market(tower_output).astype(jnp.float32),
            mixing=self.mixing.astype(tower_output.dtype),
            scoring=self.output.kernel.astype(tower_output.dtype),
            bias=self.output.bias,
        )


def init_head(key: PRNGKey, width: int, hidden: int, outputs: int) -> PortfolioHead:
    """Its outputs start near 0, which is a uniform policy, or a value equal to the mean."""
    market_key, mixing_key, output_key = jax.random.split(key, 3)
    return PortfolioHead(
        market=init_dense(market_key, width, hidden, scale=0.5),
        mixing=init_dense(mixing_key, PORTFOLIO_FEATURES, hidden, scale=2.0).kernel,
        output=init_dense(output_key, hidden, outputs, scale=0.01),
    )


def concatenate_heads(first: PortfolioHead, second: PortfolioHead) -> PortfolioHead:
    """One head with the outputs of both, which takes half as many passes over the batch."""
    market = Dense(
        kernel=jnp.hstack([first.market.kernel, second.market.kernel]),
        bias=jnp.hstack([first.market.bias, second.market.bias]),
    )
    output = Dense(
        kernel=jax.scipy.linalg.block_diag(first.output.kernel, second.output.kernel),
        bias=jnp.hstack([first.output.bias, second.output.bias]),
    )
    return PortfolioHead(market=market, mixing=jnp.hstack([first.mixing, second.mixing]), output=output)

"""Linear layers with factorised Gaussian noise on their weights, stacked so that several make one product.

Rows come last. The layers are narrow, and a CPU is several times faster along the long axis.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from chex import Array, PRNGKey


class Noise(NamedTuple):
    inputs: Array  # f32[layers, inputs, draws]
    outputs: Array  # f32[layers, outputs, draws]


class Stack(NamedTuple):
    kernel: Array  # f32[layers, outputs, inputs]
    bias: Array  # f32[layers, outputs, 1]

    def __call__(self, x: Array) -> Array:
        """From `[layers, inputs, rows]` to `[layers, outputs, rows]`."""
        return self.kernel @ x + self.bias


class NoisyLinear(NamedTuple):
    mean: Stack
    spread: Stack | None  # None: a plain layer

    def __call__(self, x: Array, noise: Noise | None = None) -> Array:
        """`noise` is one draw for all the rows of `x`, or one for each. Without it, the mean weights act alone."""
        if noise is None or self.spread is None:
            return self.mean(x)
        if noise.inputs.shape[-1] > 1:  # two products, in place of a kernel for every row
            return self.mean(x) + noise.outputs * self.spread(x * noise.inputs)
        kernel = self.mean.kernel + self.spread.kernel * noise.outputs * noise.inputs.mT
        return Stack(kernel, self.mean.bias + self.spread.bias * noise.outputs)(x)

    def draw_noise(self, key: PRNGKey, draws: int) -> Noise | None:
        if self.spread is None:
            return None
        layers, outputs, inputs = self.spread.kernel.shape
        normal = jax.random.normal(key, (layers, inputs + outputs, draws))
        return Noise(*jnp.split(jnp.sign(normal) * jnp.sqrt(jnp.abs(normal)), [inputs], axis=1))


def init_noisy(key: PRNGKey, shape: tuple[int, int, int], scale: float, noise_scale: float | None) -> NoisyLinear:
    """`shape` is layers, outputs and inputs."""
    root = shape[-1] ** 0.5
    mean = Stack(scale * jax.random.normal(key, shape) / root, jnp.zeros((*shape[:-1], 1)))
    if noise_scale is None:
        return NoisyLinear(mean, None)
    return NoisyLinear(mean, jax.tree.map(lambda weight: jnp.full_like(weight, noise_scale / root), mean))

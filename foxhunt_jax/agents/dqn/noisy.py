"""Linear layers with factorised Gaussian noise on their weights. Rows come last, as `as_columns` lays them out."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from chex import Array, PRNGKey


class Noise(NamedTuple):
    inputs: Array  # f32[inputs, draws]
    outputs: Array  # f32[outputs, draws]


class Stack(NamedTuple):
    """Groups of outputs that read the same inputs."""

    kernel: Array  # f32[groups, outputs, inputs]
    bias: Array  # f32[groups, outputs, 1]

    def __call__(self, x: Array) -> Array:
        """From `[inputs, rows]` to `[groups, outputs, rows]`."""
        return (self.kernel.reshape(-1, len(x)) @ x).reshape(*self.bias.shape[:2], -1) + self.bias


class NoisyLinear(NamedTuple):
    mean: Stack
    spread: Stack | None  # None: a plain layer

    def __call__(self, x: Array, noise: Noise | None = None) -> Array:
        """`noise` is one draw for all the rows of `x`, or one for each. Without it, the mean weights act alone."""
        if noise is None or self.spread is None:
            return self.mean(x)
        outputs = noise.outputs.reshape(*self.mean.bias.shape[:2], -1)
        if outputs.shape[-1] > 1:  # two products, in place of a kernel for every row
            return self.mean(x) + outputs * self.spread(x * noise.inputs)
        kernel = self.mean.kernel + self.spread.kernel * outputs * noise.inputs.T
        return Stack(kernel, self.mean.bias + self.spread.bias * outputs)(x)

    def split(self, groups: list[int]) -> list["NoisyLinear"]:
        """Into layers of so many groups each."""
        leaves, structure = jax.tree.flatten(self)
        parts = zip(*(jax.lax.split(leaf, groups) for leaf in leaves), strict=True)
        return [jax.tree.unflatten(structure, part) for part in parts]


def draw_noise(key: PRNGKey, layers: list[NoisyLinear], draws: int) -> list[Noise]:
    sizes = [size for layer in layers for size in (layer.mean.kernel.shape[-1], layer.mean.bias.size)]
    normal = jax.random.normal(key, (sum(sizes), draws))
    parts = jax.lax.split(jnp.sign(normal) * jnp.sqrt(jnp.abs(normal)), sizes)
    return list(map(Noise, parts[::2], parts[1::2]))


def init_noisy(key: PRNGKey, shape: tuple[int, int, int], scale: float, noise_scale: float | None) -> NoisyLinear:
    """`shape` is groups, outputs and inputs."""
    root = shape[-1] ** 0.5
    mean = Stack(scale * jax.random.normal(key, shape) / root, jnp.zeros((*shape[:-1], 1)))
    if noise_scale is None:
        return NoisyLinear(mean, None)
    return NoisyLinear(mean, jax.tree.map(lambda weight: jnp.full_like(weight, noise_scale / root), mean))

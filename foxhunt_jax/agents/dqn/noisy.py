"""Linear layers with factorised Gaussian noise on their weights. Rows come last, as `as_columns` lays them out."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from chex import Array, PRNGKey


class Noise(NamedTuple):
    """The noise on a weight is the product of its input's and its output's."""

    inputs: Array  # f32[inputs, draws]
    outputs: Array  # f32[groups × outputs, draws]


class GroupedLinear(NamedTuple):
    """Groups of outputs that read the same inputs."""

    kernel: Array  # f32[groups, outputs, inputs]
    bias: Array  # f32[groups, outputs, 1]

    def __call__(self, x: Array) -> Array:
        """From `[inputs, rows]` to `[groups, outputs, rows]`."""
        groups, outputs, inputs = self.kernel.shape
        product = self.kernel.reshape(-1, inputs) @ x
        return product.reshape(groups, outputs, -1) + self.bias


class NoisyLinear(NamedTuple):
    mean: GroupedLinear
    spread: GroupedLinear | None  # the scale of each weight's noise; None for a plain layer

    @property
    def groups(self) -> int:
        return len(self.mean.bias)

    def __call__(self, x: Array, noise: Noise | None = None) -> Array:
        """`noise` is one draw for all the rows of `x`, or one for each. Without it, the mean weights act alone."""
        if noise is None or self.spread is None:
            return self.mean(x)
        groups, outputs, _ = self.mean.kernel.shape
        draws = noise.outputs.shape[-1]
        output_noise = noise.outputs.reshape(groups, outputs, draws)
        if draws > 1:  # two products, in place of a kernel for every row
            return self.mean(x) + output_noise * self.spread(x * noise.inputs)
        perturbed = GroupedLinear(
            kernel=self.mean.kernel + self.spread.kernel * output_noise * noise.inputs.T,
            bias=self.mean.bias + self.spread.bias * output_noise,
        )
        return perturbed(x)

    def split(self, groups: list[int]) -> list["NoisyLinear"]:
        """Into layers with these numbers of groups."""
        leaves, structure = jax.tree.flatten(self)
        parts_of_each_leaf = [jax.lax.split(leaf, groups) for leaf in leaves]
        return [jax.tree.unflatten(structure, parts) for parts in zip(*parts_of_each_leaf, strict=True)]


def draw_noise(key: PRNGKey, layers: list[NoisyLinear], draws: int) -> list[Noise]:
    """Signed square roots of normal numbers, drawn for all the layers in one call."""
    sizes = []
    for layer in layers:
        groups, outputs, inputs = layer.mean.kernel.shape
        sizes += [inputs, groups * outputs]
    normal = jax.random.normal(key, (sum(sizes), draws))
    parts = jax.lax.split(jnp.sign(normal) * jnp.sqrt(jnp.abs(normal)), sizes)
    return [Noise(inputs=parts[index], outputs=parts[index + 1]) for index in range(0, len(parts), 2)]


def init_noisy(key: PRNGKey, shape: tuple[int, int, int], scale: float, noise_scale: float | None) -> NoisyLinear:
    """`shape` is groups, outputs and inputs. With no `noise_scale`, it is a plain layer."""
    groups, outputs, inputs = shape
    mean = GroupedLinear(
        kernel=scale * jax.random.normal(key, shape) / inputs**0.5,
        bias=jnp.zeros((groups, outputs, 1)),
    )
    if noise_scale is None:
        return NoisyLinear(mean, spread=None)
    spread = jax.tree.map(lambda weight: jnp.full_like(weight, noise_scale / inputs**0.5), mean)
    return NoisyLinear(mean, spread)

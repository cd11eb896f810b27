"""PopArt: value targets are normalised, and the output layer is rescaled so that its predictions do not move."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from chex import Array

import foxhunt_kernels as kernels
from foxhunt_jax.carry.config import NormalizerConfig
from foxhunt_jax.roles import Normalization
from foxhunt_jax.tracing import trace_floats

trace_floats(NormalizerConfig)

LEAST_SIGMA = 0.01  # dollars


class PopArt(NamedTuple):
    mean: Normalization[Array]  # f32[], dollars
    variance: Normalization[Array]  # f32[]
    sigma: Normalization[Array]  # f32[]; the running σ, lifted to the envelope and limited in its growth
    steps: Normalization[Array]  # f32[]

    def normalize(self, dollars: Array) -> Array:
        return (dollars - self.mean) / self.sigma

    def to_dollars(self, normalized: Array) -> Array:
        return normalized * self.sigma + self.mean


def init_popart() -> PopArt:
    return PopArt(np.float32(0), np.float32(0), np.float32(1), np.float32(0))


def _follow(old: PopArt, step: tuple[Array, Array, Array], config: NormalizerConfig) -> tuple[PopArt, Array]:
    mean, variance, floor = step
    weight, shift = jnp.maximum(1 / (old.steps + 1), config.popart_rate), mean - old.mean
    variance = (1 - weight) * (old.variance + weight * shift * shift) + weight * variance
    ceiling = jnp.where(old.steps >= config.settling_steps, config.growth_limit * old.sigma, jnp.inf)
    sigma = jnp.maximum(jnp.minimum(jnp.maximum(jnp.sqrt(variance), floor), ceiling), LEAST_SIGMA)
    return PopArt(old.mean + weight * shift, variance, sigma, old.steps + 1), sigma


def update_popart(
    popart: PopArt, targets: Array, envelope: Array, config: NormalizerConfig, backend: str = "xla"
) -> tuple[PopArt, Array]:
    """Takes in `targets`, `[steps, lanes]`, each step's batch as one sample. Also gives σ after each step."""
    return kernels.scan(_follow, popart, (targets.mean(axis=1), targets.var(axis=1), envelope), config, backend=backend)


def preserve_outputs(kernel: Array, bias: Array, old: PopArt, new: PopArt) -> tuple[Array, Array]:
    """An output layer that predicts, under `new`, the dollars that this one did under `old`."""
    return kernel * (old.sigma / new.sigma), new.normalize(old.to_dollars(bias))

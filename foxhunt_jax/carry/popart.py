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

MIN_SIGMA = 0.01  # dollars


class PopArt(NamedTuple):
    mean: Normalization[Array]  # f32[], dollars
    variance: Normalization[Array]  # f32[]
    sigma: Normalization[Array]  # f32[]; the running σ, raised to the rewards' envelope and limited in its growth
    steps: Normalization[Array]  # f32[]

    def normalize(self, dollars: Array) -> Array:
        return (dollars - self.mean) / self.sigma

    def to_dollars(self, normalized: Array) -> Array:
        return normalized * self.sigma + self.mean


def init_popart() -> PopArt:
    return PopArt(mean=np.float32(0), variance=np.float32(0), sigma=np.float32(1), steps=np.float32(0))


def update_popart(
    popart: PopArt, targets: Array, envelope: Array, config: NormalizerConfig, backend: str = "xla"
) -> tuple[PopArt, Array]:
    """Takes in `targets`, `[steps, lanes]`, each step's batch as one sample. Also gives σ after each step."""
    inputs = (targets.mean(axis=1), targets.var(axis=1), envelope)
    return kernels.scan(_step, popart, inputs, config, backend=backend)


def _step(popart: PopArt, inputs_t: tuple[Array, Array, Array], config: NormalizerConfig) -> tuple[PopArt, Array]:
    mean_t, variance_t, envelope_t = inputs_t
    weight = jnp.maximum(1 / (popart.steps + 1), config.popart_rate)  # a plain average at first, then a moving one
    shift = mean_t - popart.mean
    mean = popart.mean + weight * shift
    variance = (1 - weight) * (popart.variance + weight * shift * shift) + weight * variance_t

    is_settled = popart.steps >= config.settling_steps
    ceiling = jnp.where(is_settled, config.growth_limit * popart.sigma, jnp.inf)
    unlimited_sigma = jnp.maximum(jnp.sqrt(variance), envelope_t)
    sigma = jnp.maximum(jnp.minimum(unlimited_sigma, ceiling), MIN_SIGMA)
    return PopArt(mean=mean, variance=variance, sigma=sigma, steps=popart.steps + 1), sigma


def preserve_outputs(kernel: Array, bias: Array, old: PopArt, new: PopArt) -> tuple[Array, Array]:
    """An output layer that predicts, under `new`, the dollars that this one did under `old`."""
    return kernel * (old.sigma / new.sigma), new.normalize(old.to_dollars(bias))

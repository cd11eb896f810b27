"""Adam under one clip norm. A gradient that is not finite skips its update, and is counted."""

from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from chex import Array
from jax.flatten_util import ravel_pytree

W = TypeVar("W")

_ADAM = optax.scale_by_adam()


class Optimizer(NamedTuple):
    adam: optax.OptState  # over all the weights as one vector, which makes an update a few kernels and not dozens
    skipped: Array  # i32[]
    skipped_in_a_row: Array  # i32[]


def init_optimizer(weights: W) -> Optimizer:
    return Optimizer(_ADAM.init(ravel_pytree(weights)[0]), np.int32(0), np.int32(0))


def apply_gradients(
    weights: W, optimizer: Optimizer, gradients: W, learning_rate: Array, clip_norm: Array | float
) -> tuple[W, Optimizer]:
    (vector, unravel), (gradient, _) = ravel_pytree(weights), ravel_pytree(gradients)
    norm = jnp.linalg.norm(gradient)
    direction, adam = _ADAM.update(gradient * (clip_norm / jnp.maximum(norm, clip_norm)), optimizer.adam)
    stepped = vector - learning_rate * direction, Optimizer(adam, optimizer.skipped, np.int32(0))
    skipped = vector, Optimizer(optimizer.adam, optimizer.skipped + 1, optimizer.skipped_in_a_row + 1)
    vector, optimizer = jax.tree.map(lambda new, old: jnp.where(jnp.isfinite(norm), new, old), stepped, skipped)
    return unravel(vector), optimizer

"""Adam under one clip norm. A gradient that is not finite skips its update, and is counted."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from chex import Array
from jax.flatten_util import ravel_pytree

W = TypeVar("W")  # weights
B = TypeVar("B")  # batches
M = TypeVar("M")  # metrics

_ADAM = optax.scale_by_adam()


class Optimizer(NamedTuple):
    adam: optax.OptState  # over all the weights as one vector, which makes an update a few kernels and not dozens
    skipped: Array  # i32[]
    skipped_in_a_row: Array  # i32[]


def init_optimizer(weights: W) -> Optimizer:
    return Optimizer(_ADAM.init(ravel_pytree(weights)[0]), np.int32(0), np.int32(0))


def _step(
    vector: Array, optimizer: Optimizer, gradient: Array, learning_rate: Array, clip_norm: Array | float
) -> tuple[Array, Optimizer]:
    norm = jnp.linalg.norm(gradient)
    direction, adam = _ADAM.update(gradient * (clip_norm / jnp.maximum(norm, clip_norm)), optimizer.adam)
    stepped = vector - learning_rate * direction, Optimizer(adam, optimizer.skipped, np.int32(0))
    skipped = vector, Optimizer(optimizer.adam, optimizer.skipped + 1, optimizer.skipped_in_a_row + 1)
    return jax.tree.map(lambda new, old: jnp.where(jnp.isfinite(norm), new, old), stepped, skipped)


def descend(
    gradients_at: Callable[[W, B], tuple[W, M]],
    weights: W,
    optimizer: Optimizer,
    batches: B,
    learning_rates: Array,
    clip_norm: Array | float,
) -> tuple[W, Optimizer, M]:
    """A step for each of `batches`. `gradients_at(weights, batch)` also gives metrics, which come back stacked."""
    vector, unravel = ravel_pytree(weights)

    def step(state: tuple[Array, Optimizer], row: tuple[B, Array]) -> tuple[tuple[Array, Optimizer], M]:
        gradients, metrics = gradients_at(unravel(state[0]), row[0])
        return _step(*state, ravel_pytree(gradients)[0], row[1], clip_norm), metrics

    (vector, optimizer), metrics = jax.lax.scan(step, (vector, optimizer), (batches, learning_rates))
    return unravel(vector), optimizer, metrics

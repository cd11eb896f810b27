"""Adam on a clipped gradient. An update whose gradient is not finite is skipped and counted.

It works on all the weights as one vector, which makes an update a few kernels and not dozens.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from chex import Array
from jax.flatten_util import ravel_pytree

WeightsT = TypeVar("WeightsT")
BatchT = TypeVar("BatchT")
MetricsT = TypeVar("MetricsT")

# Past its limit of errors in a row, `apply_if_finite` applies the bad gradient. Its count stops at this number, so it
# never does. The training loop reads the count and decides when to stop.
NEVER_GIVE_UP = np.iinfo(np.int32).max


class Optimizer(NamedTuple):
    """Optax's state with its nesting undone, so that a checkpoint's keys do not depend on the order of the chain."""

    adam: optax.ScaleByAdamState
    guard: optax.ApplyIfFiniteState  # only its counts

    @property
    def skipped(self) -> Array:
        return self.guard.total_notfinite

    @property
    def skipped_in_a_row(self) -> Array:
        return self.guard.notfinite_count


def init_optimizer(weights: Any) -> Optimizer:
    vector, _ = ravel_pytree(weights)
    return _from_optax(_guarded_adam(clip_norm=np.inf).init(vector))


def descend(
    gradients_at: Callable[[WeightsT, BatchT], tuple[WeightsT, MetricsT]],
    weights: WeightsT,
    optimizer: Optimizer,
    batches: BatchT,
    learning_rates: Array,
    clip_norm: Array | float,
) -> tuple[WeightsT, Optimizer, MetricsT]:
    """One step for each of `batches`. `gradients_at(weights, batch)` also gives metrics, which come back stacked."""
    vector, unravel = ravel_pytree(weights)
    update = _without_branches(_guarded_adam(clip_norm).update)

    def step(carry: tuple[Array, Any], row: tuple[BatchT, Array]) -> tuple[tuple[Array, Any], MetricsT]:
        vector, state = carry
        batch, learning_rate = row
        gradients, metrics = gradients_at(unravel(vector), batch)
        gradient, _ = ravel_pytree(gradients)
        direction, state = update(_nan_if_too_large(gradient), state)
        return (vector - learning_rate * direction, state), metrics

    (vector, state), metrics = jax.lax.scan(step, (vector, _to_optax(optimizer)), (batches, learning_rates))
    return unravel(vector), _from_optax(state), metrics


def _guarded_adam(clip_norm: Array | float) -> optax.GradientTransformation:
    clipped_adam = optax.chain(optax.clip_by_global_norm(clip_norm), optax.scale_by_adam())
    return optax.apply_if_finite(clipped_adam, NEVER_GIVE_UP)


def _to_optax(optimizer: Optimizer) -> optax.ApplyIfFiniteState:
    return optimizer.guard._replace(inner_state=(optax.EmptyState(), optimizer.adam))


def _from_optax(state: Any) -> Optimizer:
    _, adam = state.inner_state
    return Optimizer(adam, state._replace(inner_state=None))


def _nan_if_too_large(gradient: Array) -> Array:
    """Optax clips a finite gradient whose norm overflows to zero, which would hide that training has diverged."""
    largest = np.sqrt(np.finfo(np.float32).max / gradient.size)
    return jnp.where(jnp.abs(gradient) < largest, gradient, jnp.nan)


def _without_branches(function: Callable[..., Any]) -> Callable[..., Any]:
    """Runs `function` as a batch of one, under which `vmap` turns each `lax.cond` into a select.

    `apply_if_finite` has a `cond`. XLA cannot fuse across one, and on a GPU the host waits to read its condition.
    """

    def on_a_batch_of_one(*arguments: Any) -> Any:
        batch = jax.tree.map(lambda leaf: leaf[None], arguments)
        return jax.tree.map(lambda leaf: leaf[0], jax.vmap(function)(*batch))

    return on_a_batch_of_one

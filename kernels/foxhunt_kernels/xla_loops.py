"""The reference: `lax.scan` over `vmap` of the function itself."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from foxhunt_kernels.loops import Head, Scorer
from foxhunt_kernels.signature import scalar_type


def over_lanes(function: Callable, *arguments: Any) -> Any:
    """Maps `function` over the leaves that have a lane axis, and shares the rest."""
    arguments = jax.tree.map(lambda leaf: leaf.astype(scalar_type(leaf)), arguments)
    return jax.vmap(function, jax.tree.map(lambda leaf: 0 if leaf.ndim else None, arguments))(*arguments)


@partial(jax.jit, static_argnames=("step", "keep", "count", "unroll"))
def replay(
    step: Callable, keep: Callable, count: int | None, state: Any, inputs: Any, params: Any, rows: Any, unroll: int = 1
) -> tuple[Any, Any]:
    def advance(state: Any, inputs_t: Any) -> tuple[Any, Any]:
        return over_lanes(step, state, inputs_t, params)

    def advance_and_file(carry: Any, inputs_and_row: Any) -> tuple[Any, None]:
        (state, records), (inputs_t, row) = carry, inputs_and_row
        state, record = advance(state, inputs_t)
        return (state, jax.tree.map(lambda all_, one: all_.at[row].set(one, mode="drop"), records, record)), None

    if count is None:
        state, records = jax.lax.scan(advance, state, inputs, unroll=unroll)
    else:
        _, record = jax.eval_shape(advance, state, jax.tree.map(lambda leaf: leaf[0], inputs))
        blank = jax.tree.map(lambda leaf: jnp.zeros((count, *leaf.shape), leaf.dtype), record)
        (state, records), _ = jax.lax.scan(advance_and_file, (state, blank), (inputs, rows), unroll=unroll)
    return keep(state), records


def _dot(x: jax.Array, weights: jax.Array) -> jax.Array:
    return jnp.dot(x.astype(weights.dtype), weights, precision="highest", preferred_element_type=jnp.float32)


def as_policy(head: Head) -> Scorer:
    def score(context: jax.Array, features: jax.Array) -> jax.Array:
        return (_dot(jax.nn.relu(context + _dot(features.T, head.mixing)), head.scoring) + head.bias).T

    return Scorer(score, head.context, len(head.bias))


def steer(
    observe: Callable, step: Callable, state: Any, inputs: Any, params: Any, policy: Scorer, unroll: int = 1
) -> tuple[Any, Any]:
    def advance(state: Any, inputs_and_context: Any) -> tuple[Any, Any]:
        inputs_t, context = inputs_and_context
        features = jnp.stack(jax.tree.leaves(over_lanes(observe, state, inputs_t, params)))
        return over_lanes(step, state, inputs_t, params, tuple(policy.score(context, features)))

    return jax.lax.scan(advance, state, (inputs, policy.context), unroll=unroll)


@partial(jax.jit, static_argnames=("observe", "step", "unroll"))
def act(
    observe: Callable, step: Callable, state: Any, inputs: Any, params: Any, head: Head, unroll: int = 1
) -> tuple[Any, Any]:
    return steer(observe, step, state, inputs, params, as_policy(head), unroll)

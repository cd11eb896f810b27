"""The reference loops: `lax.scan` over `vmap` of the function itself."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from foxhunt_kernels.interface import Head, Scorer, keep_all
from foxhunt_kernels.tracing.signature import scalar_type


def _over_lanes(function: Callable, *arguments: Any) -> Any:
    """Maps `function` over the leaves that have a lane axis, and shares the rest."""
    arguments = jax.tree.map(lambda leaf: leaf.astype(scalar_type(leaf)), arguments)
    in_axes = jax.tree.map(lambda leaf: 0 if leaf.ndim else None, arguments)
    return jax.vmap(function, in_axes)(*arguments)


@partial(jax.jit, static_argnames=("step", "keep", "row_count", "unroll"))
def replay(
    step: Callable,
    state: Any,
    inputs: Any,
    params: Any,
    *,
    keep: Callable = keep_all,
    rows: Any = None,
    row_count: int = 0,
    unroll: int = 1,
) -> tuple[Any, Any]:
    """With `rows`, bar t is recorded in row `rows[t]` if that is less than `row_count`. Else every bar is recorded."""

    def advance(state: Any, inputs_t: Any) -> tuple[Any, Any]:
        return _over_lanes(step, state, inputs_t, params)

    if rows is None:
        state, records = jax.lax.scan(advance, state, inputs, unroll=unroll)
    else:
        state, records = _scan_into_rows(advance, state, inputs, rows, row_count, unroll)
    return keep(state), records


def _scan_into_rows(
    advance: Callable, state: Any, inputs: Any, rows: jax.Array, row_count: int, unroll: int
) -> tuple[Any, Any]:
    """Carries the records, so that the bars that are not recorded take no memory."""

    def advance_and_record(carry: Any, inputs_and_row: Any) -> tuple[Any, None]:
        state, records = carry
        inputs_t, row = inputs_and_row
        state, record = advance(state, inputs_t)
        records = jax.tree.map(lambda leaf, leaf_t: leaf.at[row].set(leaf_t, mode="drop"), records, record)
        return (state, records), None

    first_inputs = jax.tree.map(lambda leaf: leaf[0], inputs)
    _, record = jax.eval_shape(advance, state, first_inputs)
    blank = jax.tree.map(lambda leaf: jnp.zeros((row_count, *leaf.shape), leaf.dtype), record)
    (state, records), _ = jax.lax.scan(advance_and_record, (state, blank), (inputs, rows), unroll=unroll)
    return state, records


def _dot(x: jax.Array, weights: jax.Array) -> jax.Array:
    return jnp.dot(x.astype(weights.dtype), weights, precision="highest", preferred_element_type=jnp.float32)


def as_scorer(head: Head) -> Scorer:
    """The same layer, for XLA to run."""

    def score(context_t: jax.Array, features: jax.Array) -> jax.Array:
        hidden = jax.nn.relu(context_t + _dot(features.T, head.mixing))
        return (_dot(hidden, head.scoring) + head.bias).T

    return Scorer(score, head.context, len(head.bias))


def steer(
    observe: Callable, step: Callable, state: Any, inputs: Any, params: Any, policy: Scorer, unroll: int = 1
) -> tuple[Any, Any]:
    def advance(state: Any, inputs_and_context: Any) -> tuple[Any, Any]:
        inputs_t, context_t = inputs_and_context
        features = jnp.stack(jax.tree.leaves(_over_lanes(observe, state, inputs_t, params)))
        scores = tuple(policy.score(context_t, features))
        return _over_lanes(step, state, inputs_t, params, scores)

    return jax.lax.scan(advance, state, (inputs, policy.context), unroll=unroll)


@partial(jax.jit, static_argnames=("observe", "step", "unroll"))
def act(
    observe: Callable, step: Callable, state: Any, inputs: Any, params: Any, head: Head, unroll: int = 1
) -> tuple[Any, Any]:
    return steer(observe, step, state, inputs, params, as_scorer(head), unroll)

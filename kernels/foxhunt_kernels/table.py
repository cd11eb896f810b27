"""`steer` for the triton and ffi back ends: a network that only XLA can run, between two kernel calls a bar.

All that the kernels read or write is in one table of 32-bit words, with a row for each value and a column for each
lane. A bar then takes XLA a few copies, where separate arrays would take one for every field.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp

from foxhunt_kernels.interface import Scorer, keep_all
from foxhunt_kernels.tracing.program import Program
from foxhunt_kernels.tracing.signature import (
    FlatArguments,
    flatten,
    scalar_type,
    state_from_words,
    to_words,
    trace_observe,
    trace_step,
)


class TableKernel(Protocol):
    def __call__(self, program: Program, table: jax.Array, *, state_size: int, first_output: int) -> jax.Array:
        """Runs `program` once in each column, in place.

        Input i is row i, and so are the first `state_size` outputs. The others go to the rows from `first_output` on.
        """


class TableRows(NamedTuple):
    """The first row of each part of a table. The state is at the top, and the params follow it."""

    inputs: int
    scores: int
    features: int
    records: int


def table_rows(arguments: FlatArguments, score_count: int = 0, feature_count: int = 0) -> TableRows:
    inputs = len(arguments.state_and_params)
    scores = inputs + len(arguments.shared_inputs) + len(arguments.lane_inputs)
    features = scores + score_count
    return TableRows(inputs=inputs, scores=scores, features=features, records=features + feature_count)


def _stack_words(leaves: Sequence[Any], shape: tuple[int, ...], axis: int) -> jax.Array:
    words = [jnp.broadcast_to(to_words(jnp.asarray(leaf, scalar_type(leaf))), shape) for leaf in leaves]
    return jnp.stack(words, axis)


def _input_words(arguments: FlatArguments) -> jax.Array:
    """`[bars, inputs, lanes]`."""
    shared = [leaf[:, None] for leaf in arguments.shared_inputs]
    return _stack_words([*shared, *arguments.lane_inputs], (arguments.bars, arguments.lanes), axis=1)


def _write_rows(table: jax.Array, first_row: int, words: jax.Array) -> jax.Array:
    """The columns past the last lane repeat it."""
    spare_columns = table.shape[1] - words.shape[1]
    padded = jnp.pad(words, [(0, 0), (0, spare_columns)], mode="edge")
    return jax.lax.dynamic_update_slice(table, padded, (first_row, 0))


def steer_on_table(
    observe: Callable,
    step: Callable,
    state: Any,
    inputs: Any,
    params: Any,
    policy: Scorer,
    *,
    kernel: TableKernel,
    columns: int,
) -> tuple[Any, Any]:
    """`columns` is the number of lanes, rounded up to a width that `kernel` can run."""
    arguments, signature = flatten(state, inputs, params)
    observer = trace_observe(observe, signature)
    traced = trace_step(step, signature, keep_all, policy.scores)
    first = table_rows(arguments, policy.scores, feature_count=len(observer.outputs))
    lanes = arguments.lanes

    def advance(table: jax.Array, inputs_and_context: tuple[jax.Array, Any]) -> tuple[jax.Array, jax.Array]:
        inputs_t, context_t = inputs_and_context
        table = _write_rows(table, first.inputs, inputs_t)
        table = kernel(observer, table, state_size=0, first_output=first.features)
        features = table[first.features : first.records, :lanes].view("float32")
        table = _write_rows(table, first.scores, to_words(policy.score(context_t, features)))
        table = kernel(traced.program, table, state_size=signature.state_size, first_output=first.records)
        return table, table[first.records :, :lanes]

    table = jnp.zeros((first.records + traced.record_size, columns), jnp.int32)
    table = _write_rows(table, 0, _stack_words(arguments.state_and_params, (lanes,), axis=0))
    table, records = jax.lax.scan(advance, table, (_input_words(arguments), policy.context))
    final = state_from_words(table[: signature.state_size, :lanes], like=state)
    return final, traced.records_from_words(records.swapaxes(0, 1))

"""The loops inside a jitted function on a CPU: XLA walks the bars, and calls the step's SIMD code at each."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from foxhunt_kernels.ffi.handler import register_handler
from foxhunt_kernels.interface import Head, Scorer, keep_all
from foxhunt_kernels.numba.codegen import VECTOR_LANES, MemoryLayout, assembly
from foxhunt_kernels.table import held_words, input_words, table_rows
from foxhunt_kernels.tracing.program import Program
from foxhunt_kernels.tracing.signature import flatten, state_from_words, to_words, trace_observe, trace_step
from foxhunt_kernels.xla import loops as xla_loops

replay = xla_loops.replay  # in a jitted function these are short recursions over a few scalars, which XLA does well


def _run_on_table(program: Program, table: jax.Array, *, state_size: int, first_output: int) -> jax.Array:
    """Runs `program` once in each column, in place.

    Input i is row i, and so are the first `state_size` outputs. The others go to the rows from `first_output` on.
    """
    columns = table.shape[1]
    layout = MemoryLayout(columns=columns, state_size=state_size, first_output=first_output)
    name = register_handler(assembly(program, layout), columns)
    call = jax.ffi.ffi_call(name, table, input_output_aliases={0: 0}, vmap_method="sequential")
    return call(table)


def _write_rows(table: jax.Array, first_row: int, words: jax.Array) -> jax.Array:
    """The columns past the last lane repeat it."""
    spare_columns = table.shape[1] - words.shape[1]
    padded = jnp.pad(words, [(0, 0), (0, spare_columns)], mode="edge")
    return jax.lax.dynamic_update_slice(table, padded, (first_row, 0))


def steer(observe: Callable, step: Callable, state: Any, inputs: Any, params: Any, policy: Scorer) -> tuple[Any, Any]:
    arguments, signature = flatten(state, inputs, params)
    observer = trace_observe(observe, signature)
    traced = trace_step(step, signature, keep_all, policy.scores)
    first = table_rows(arguments, policy.scores, feature_count=len(observer.outputs))
    lanes = arguments.lanes
    columns = 1 if lanes == 1 else VECTOR_LANES * math.ceil(lanes / VECTOR_LANES)

    def advance(table: jax.Array, inputs_and_context: tuple[jax.Array, Any]) -> tuple[jax.Array, jax.Array]:
        inputs_t, context_t = inputs_and_context
        table = _write_rows(table, first.inputs, inputs_t)
        table = _run_on_table(observer, table, state_size=0, first_output=first.features)
        features = table[first.features : first.records, :lanes].view("float32")
        table = _write_rows(table, first.scores, to_words(policy.score(context_t, features)))
        table = _run_on_table(traced.program, table, state_size=signature.state_size, first_output=first.records)
        return table, table[first.records :, :lanes]

    table = jnp.zeros((first.records + traced.record_size, columns), jnp.int32)
    table = _write_rows(table, 0, held_words(arguments))
    table, records = jax.lax.scan(advance, table, (input_words(arguments), policy.context))
    final = state_from_words(table[: signature.state_size, :lanes], like=state)
    return final, traced.records_from_words(records.swapaxes(0, 1))


@functools.partial(jax.jit, static_argnames=("observe", "step"))
def act(observe: Callable, step: Callable, state: Any, inputs: Any, params: Any, head: Head) -> tuple[Any, Any]:
    return steer(observe, step, state, inputs, params, xla_loops.as_scorer(head))

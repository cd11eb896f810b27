"""A policy that only XLA can run, between two kernel calls a bar.

All that the kernels read or write is in one table of 32-bit words, with a row for each value and a column for each
lane. A bar then takes XLA a few copies, where separate arrays would take one for every field.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from foxhunt_kernels.loops import Scorer, everything
from foxhunt_kernels.program import Program
from foxhunt_kernels.signature import flatten, from_words, scalar_type, to_words, trace_observe, trace_step

# `run(program, carried, first_output, table)`. Input i is row i, and so are the first `carried` outputs.
InPlace = Callable[[Program, int, int, jax.Array], jax.Array]


def _rows(leaves: Sequence[Any], shape: tuple[int, ...]) -> list[jax.Array]:
    return [jnp.broadcast_to(to_words(jnp.asarray(leaf, scalar_type(leaf))), shape) for leaf in leaves]


def steer(
    run: InPlace, columns: int, observe: Callable, step: Callable, state: Any, inputs: Any, params: Any, policy: Scorer
) -> tuple[Any, Any]:
    """The table has `columns` columns, of which those past the lanes repeat the last."""
    arguments, signature = flatten(state, inputs, params)
    lanes, carried, observer = arguments.lanes, len(arguments.state), trace_observe(observe, signature)
    traced = trace_step(step, signature, everything, policy.scores)
    resident = _rows(arguments.state + arguments.shared_params + arguments.lane_params, (lanes,))
    by_bar = [*(leaf[:, None] for leaf in arguments.shared_inputs), *arguments.lane_inputs]
    first_feature = len(traced.program.inputs)
    first_record = first_feature + len(observer.outputs)

    def put(table: jax.Array, first_row: int, words: jax.Array) -> jax.Array:
        padded = jnp.pad(words, [(0, 0), (0, columns - lanes)], mode="edge")
        return jax.lax.dynamic_update_slice(table, padded, (first_row, 0))

    def advance(table: jax.Array, bar: tuple[jax.Array, Any]) -> tuple[jax.Array, jax.Array]:
        table = run(observer, 0, first_feature, put(table, len(resident), bar[0]))
        scores = policy.score(bar[1], table[first_feature:first_record, :lanes].view("float32"))
        table = put(table, len(observer.inputs), to_words(scores))
        table = run(traced.program, carried, first_record, table)
        return table, table[first_record:, :lanes]

    table = put(jnp.zeros((first_record + traced.recorded.num_leaves, columns), jnp.int32), 0, jnp.stack(resident))
    words = jnp.stack(_rows(by_bar, (arguments.bars, lanes)), axis=1)
    table, records = jax.lax.scan(advance, table, (words, policy.context))
    final = map(from_words, table[:carried, :lanes], map(scalar_type, arguments.state))
    return jax.tree.unflatten(jax.tree.structure(state), final), traced.records_from(records.swapaxes(0, 1))

"""The replay loop as a Mosaic GPU kernel: a warpgroup holds 128 lanes in registers."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu

from foxhunt_kernels.tracing.program import Branch, Operation, Program, Statement, Value
from foxhunt_kernels.tracing.signature import (
    FlatArguments,
    flatten,
    from_words,
    state_from_words,
    to_words,
    trace_step,
)
from foxhunt_kernels.xla import loops as xla_loops

BLOCK = 128  # lanes for each warpgroup
# Where Mosaic GPU lacks a primitive, or `lax` spells it another way.
_OPERATORS: dict[str, Callable] = {
    "not": lambda x: x ^ True,
    "and": lax.bitwise_and,
    "or": lax.bitwise_or,
    "xor": lax.bitwise_xor,
    "select_n": lambda condition, old, new: jnp.where(condition, new, old),
}

act = xla_loops.act  # Mosaic GPU has no matrix product as small as a policy's head


def _operator(operation: Operation) -> Callable:
    if operation.primitive == "convert_element_type":
        return partial(lax.convert_element_type, new_dtype=operation.result.dtype)
    return _OPERATORS.get(operation.primitive) or getattr(lax, operation.primitive)


def _read(value: Value, values: dict[Value, Any]) -> jax.Array:
    return jnp.full(BLOCK, value.constant, value.dtype) if value.is_constant else values[value]


def _evaluate(body: Sequence[Statement], values: dict[Value, Any]) -> None:
    """Traces the statements into the kernel, and adds their results to `values`."""
    for statement in body:
        if isinstance(statement, Branch):
            # Every branch is run, since asking 128 lanes whether any needs it would take a barrier.
            _evaluate(statement.body, values)
            _evaluate([merge.as_select() for merge in statement.merges], values)
        else:
            operands = [_read(operand, values) for operand in statement.operands]
            values[statement.result] = _operator(statement)(*operands)


def _call(program: Program, words: Sequence[jax.Array]) -> list[jax.Array]:
    """The program's outputs for these inputs, both as words."""
    values = {value: from_words(word, value.dtype) for value, word in zip(program.inputs, words, strict=True)}
    _evaluate(program.body, values)
    return [to_words(_read(value, values)) for value in program.outputs]


def _one_lane_per_thread(x: jax.Array) -> jax.Array:
    return plgpu.layout_cast(jnp.broadcast_to(x, BLOCK), plgpu.Layout.WG_STRIDED((BLOCK,), vec_size=1))


def _kernel(program: Program, bars: int, refs: FlatArguments, rows: Any, final: Any, records: Any) -> None:
    block = pl.ds(lax.axis_index("lanes") * BLOCK, BLOCK)
    params = [ref[0] for ref in refs.shared_params]
    params += [ref[block] for ref in refs.lane_params]

    def advance(t: jax.Array, state: list[jax.Array]) -> list[jax.Array]:
        inputs = [ref[t] for ref in refs.shared_inputs]
        inputs += [ref[t, block].astype(jnp.int32) for ref in refs.lane_inputs]
        words = [_one_lane_per_thread(word) for word in (*state, *params, *inputs)]
        outputs = [_one_lane_per_thread(word) for word in _call(program, words)]

        @pl.when(rows[t] < records.shape[1])
        def write_records() -> None:
            for i, record in enumerate(outputs[len(state) :]):
                records[i, rows[t], block] = record

        return outputs[: len(state)]

    initial = [_one_lane_per_thread(ref[block]) for ref in refs.state]
    for i, field in enumerate(lax.fori_loop(0, bars, advance, initial)):
        final[i, block] = field


def _words_in_whole_blocks(leaf: jax.Array) -> jax.Array:
    """Repeats the last lane to fill the last block. A `[bars, lanes]` of int8 is widened only inside the kernel."""
    is_narrow_input = leaf.ndim == 2 and leaf.dtype == jnp.int8
    words = leaf if is_narrow_input else to_words(leaf)
    spare_lanes = -leaf.shape[-1] % BLOCK
    return jnp.pad(words, [(0, 0)] * (leaf.ndim - 1) + [(0, spare_lanes)], mode="edge")


def _as_words(arguments: FlatArguments) -> FlatArguments:
    return FlatArguments(
        state=tuple(map(_words_in_whole_blocks, arguments.state)),
        shared_params=tuple(to_words(leaf)[None] for leaf in arguments.shared_params),
        lane_params=tuple(map(_words_in_whole_blocks, arguments.lane_params)),
        shared_inputs=tuple(map(to_words, arguments.shared_inputs)),
        lane_inputs=tuple(map(_words_in_whole_blocks, arguments.lane_inputs)),
    )


@partial(jax.jit, static_argnames=("step", "keep", "row_count"))
def replay(
    step: Callable, state: Any, inputs: Any, params: Any, *, keep: Callable, rows: Any = None, row_count: int = 0
) -> tuple[Any, Any]:
    arguments, signature = flatten(state, inputs, params)
    traced = trace_step(step, signature, keep)
    if rows is None:
        row_count = arguments.bars
        rows = jnp.arange(row_count)

    words = _as_words(arguments)
    final_shape = (len(words.state), words.lanes)
    records_shape = (traced.record_size, row_count, words.lanes) if traced.record_size else (1, 1, words.lanes)
    kernel = plgpu.kernel(
        partial(_kernel, traced.program, arguments.bars),
        out_type=(jax.ShapeDtypeStruct(final_shape, jnp.int32), jax.ShapeDtypeStruct(records_shape, jnp.int32)),
        grid=(words.lanes // BLOCK,),
        grid_names=("lanes",),
    )
    final, records = kernel(words, rows)
    final_state = state_from_words(final[:, : arguments.lanes], like=state)
    return keep(final_state), traced.records_from_words(records[..., : arguments.lanes])

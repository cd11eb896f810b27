"""The replay loop in Pallas, for Hopper GPUs with no Triton installed: a warpgroup holds 128 lanes in registers."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu

from foxhunt_kernels.program import Branch, Program, Statement, Value
from foxhunt_kernels.signature import Arguments, flatten, from_words, scalar_type, to_words, trace_step
from foxhunt_kernels.xla_loops import act as act  # Mosaic GPU has no matrix product as small as a policy's head

BLOCK = 128
# Where Mosaic GPU lacks a primitive, or `lax` spells it another way.
_OPERATORS: dict[str, Callable] = {
    "not": lambda x: x ^ True,
    "and": lax.bitwise_and,
    "or": lax.bitwise_or,
    "xor": lax.bitwise_xor,
    "select_n": lambda condition, old, new: jnp.where(condition, new, old),
}


def _run(body: Sequence[Statement], values: dict[Value, Any]) -> None:
    """Traces the statements into the kernel. Asking 128 lanes whether any needs a branch would take a barrier."""
    for statement in body:
        if isinstance(statement, Branch):
            _run(statement.body + statement.merges, values)
            continue
        result, primitive, operands = statement
        convert = partial(lax.convert_element_type, new_dtype=result.dtype)
        operator = (
            convert if primitive == "convert_element_type" else _OPERATORS.get(primitive) or getattr(lax, primitive)
        )
        values[result] = operator(*(_read(operand, values) for operand in operands))


def _read(value: Value, values: dict[Value, Any]) -> jax.Array:
    return values[value] if value.name else jnp.full(BLOCK, value.constant, value.dtype)


def _step(program: Program, words: Sequence[jax.Array]) -> list[jax.Array]:
    values = {value: from_words(word, value.dtype) for value, word in zip(program.inputs, words, strict=True)}
    _run(program.body, values)
    return [to_words(_read(value, values)) for value in program.outputs]


def _kernel(program: Program, bars: int, refs: Arguments, rows: Any, final: Any, records: Any) -> None:
    mine = pl.ds(lax.axis_index("lanes") * BLOCK, BLOCK)

    def in_threads(x: jax.Array) -> jax.Array:
        return plgpu.layout_cast(jnp.broadcast_to(x, BLOCK), plgpu.Layout.WG_STRIDED((BLOCK,), vec_size=1))

    params = [*(ref[0] for ref in refs.shared_params), *(ref[mine] for ref in refs.lane_params)]

    def advance(t: jax.Array, state: list[jax.Array]) -> list[jax.Array]:
        inputs = [
            *(ref[t] for ref in refs.shared_inputs),
            *(ref[t, mine].astype(jnp.int32) for ref in refs.lane_inputs),
        ]
        outputs = list(map(in_threads, _step(program, list(map(in_threads, [*state, *params, *inputs])))))

        @pl.when(rows[t] < records.shape[1])
        def _() -> None:
            for i, record in enumerate(outputs[len(state) :]):
                records[i, rows[t], mine] = record

        return outputs[: len(state)]

    for i, field in enumerate(lax.fori_loop(0, bars, advance, [in_threads(ref[mine]) for ref in refs.state])):
        final[i, mine] = field


@partial(jax.jit, static_argnames=("step", "keep", "count"))
def replay(
    step: Callable, keep: Callable, count: int | None, state: Any, inputs: Any, params: Any, rows: Any
) -> tuple[Any, Any]:
    arguments, signature = flatten(state, inputs, params)
    traced, lanes, bars = trace_step(step, signature, keep), arguments.lanes, arguments.bars
    count, rows = (bars, jnp.arange(bars)) if count is None else (count, rows)

    def padded(leaf: jax.Array) -> jax.Array:
        words = leaf if leaf.ndim == 2 and leaf.dtype == jnp.int8 else to_words(leaf)
        return jnp.pad(words, [(0, 0)] * (leaf.ndim - 1) + [(0, -lanes % BLOCK)], mode="edge")

    words = Arguments(
        state=tuple(map(padded, arguments.state)),
        shared_params=tuple(to_words(leaf)[None] for leaf in arguments.shared_params),
        lane_params=tuple(map(padded, arguments.lane_params)),
        shared_inputs=tuple(map(to_words, arguments.shared_inputs)),
        lane_inputs=tuple(map(padded, arguments.lane_inputs)),
    )
    recorded = traced.recorded.num_leaves
    shapes = [(len(words.state), words.lanes), (max(recorded, 1), count if recorded else 1, words.lanes)]
    final, records = plgpu.kernel(
        partial(_kernel, traced.program, bars),
        out_type=tuple(jax.ShapeDtypeStruct(shape, jnp.int32) for shape in shapes),
        grid=(words.lanes // BLOCK,),
        grid_names=("lanes",),
    )(words, rows)
    fields = map(from_words, final[:, :lanes], map(scalar_type, arguments.state))
    return keep(jax.tree.unflatten(jax.tree.structure(state), fields)), traced.records_from(records[..., :lanes])

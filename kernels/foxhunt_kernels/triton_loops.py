"""The loops on an NVIDIA GPU: launches the Triton kernels from JAX."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import jax_triton
import triton

from foxhunt_kernels import triton_kernels
from foxhunt_kernels.loops import Head, everything
from foxhunt_kernels.signature import Arguments, Traced, flatten, to_words, trace_observe, trace_step
from foxhunt_kernels.triton_function import device_function

WARP = 32
SMALLEST_DOT = 16
SCHEDULERS = 512  # about as many warps as a large GPU issues at once


def _lanes_to_a_warp(lanes: int) -> int:
    """Few lanes are spread thin, since a warp with fewer of them skips more branches, and idle schedulers are free."""
    return min(triton.next_power_of_2(triton.cdiv(lanes, SCHEDULERS)), WARP)


def _shortest_branch(lanes: int) -> int:
    """A branch stalls its warp. That outweighs a few operations unless the GPU is full of other warps to run."""
    return 24 if lanes <= SCHEDULERS * WARP else 0


def _packed(leaves: tuple[jax.Array, ...], bars: int) -> jax.Array:
    return jnp.stack(list(map(to_words, leaves)) or [jnp.zeros(bars, jnp.int32)], axis=1)


def _launch(
    kernel: Any,
    traced: Traced,
    arguments: Arguments,
    extra: tuple[Any, ...],
    rows: int,
    block: int | None,
    **constants: Any,
) -> tuple[list[jax.Array], Any]:
    """The leaves of the final state, which is updated in place, and the records."""
    fields, lanes, recorded = tuple(map(jax.new_ref, arguments.state)), arguments.lanes, traced.recorded.num_leaves
    block = block or _lanes_to_a_warp(lanes)
    records = jax_triton.triton_call(
        *arguments._replace(state=fields, shared_inputs=_packed(arguments.shared_inputs, arguments.bars)),  # type: ignore[arg-type]
        *extra,
        kernel=kernel,
        out_type=jax.ShapeDtypeStruct((recorded, rows, lanes) if recorded else (1,), jnp.int32),
        grid=triton.cdiv(lanes, block),
        num_warps=1,  # so that "does any lane need this?" is one instruction, with no barrier
        STEP=device_function(traced.program, len(fields), _shortest_branch(lanes)),
        BARS=arguments.bars,
        WORDS=len(arguments.shared_inputs),
        LANES=lanes,
        BLOCK=block,
        **constants,
    )
    return list(map(jax.freeze, fields)), traced.records_from(records)


@partial(jax.jit, static_argnames=("step", "keep", "count", "block"))
def replay(
    step: Callable,
    keep: Callable,
    count: int | None,
    state: Any,
    inputs: Any,
    params: Any,
    rows: Any,
    block: int | None = None,
) -> tuple[Any, Any]:
    arguments, signature = flatten(state, inputs, params)
    traced = trace_step(step, signature, keep)
    count, rows = (arguments.bars, ()) if count is None else (count, (rows,))
    fields, records = _launch(triton_kernels.replay, traced, arguments, (rows,), count, block, ROWS=count)
    return keep(jax.tree.unflatten(jax.tree.structure(state), fields)), records


def _pad(array: jax.Array, axes: int) -> jax.Array:
    """Pads the last `axes` with zeros, to the powers of two that `tl.dot` takes."""
    missing = [max(triton.next_power_of_2(size), SMALLEST_DOT) - size for size in array.shape[-axes:]]
    return jnp.pad(array, [(0, 0)] * (array.ndim - axes) + [(0, size) for size in missing])


@partial(jax.jit, static_argnames=("observe", "step", "block"))
def act(
    observe: Callable, step: Callable, state: Any, inputs: Any, params: Any, head: Head, block: int | None = None
) -> tuple[Any, Any]:
    arguments, signature = flatten(state, inputs, params)
    traced = trace_step(step, signature, everything, len(head.bias))
    padded = Head(_pad(head.context, 1), _pad(head.mixing, 2), _pad(head.scoring, 2), _pad(head.bias, 1))
    fields, records = _launch(
        triton_kernels.act,
        traced,
        arguments,
        tuple(padded),
        arguments.bars,
        block,
        OBSERVE=device_function(trace_observe(observe, signature), 0, _shortest_branch(arguments.lanes)),
        CONTEXTS=arguments.lanes if head.context.ndim == 3 else 1,
        FEATURES=len(padded.mixing),
        HIDDEN=len(padded.scoring),
        SCORES=len(padded.bias),
    )
    return jax.tree.unflatten(jax.tree.structure(state), fields), records

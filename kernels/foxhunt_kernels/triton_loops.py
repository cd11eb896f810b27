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
from foxhunt_kernels.signature import Arguments, Traced, flatten, trace_observe, trace_step, unpack
from foxhunt_kernels.triton_function import device_function

WARP = 32
SMALLEST_DOT = 16


def _launch(
    kernel: Any, traced: Traced, arguments: Arguments, extra: tuple[Any, ...], rows: int, block: int, **constants: Any
) -> tuple[jax.Array, jax.Array]:
    carried, lanes = len(arguments.state), arguments.lanes
    recorded = max(len(traced.program.outputs) - carried, 1)
    shapes = [(carried, lanes), (recorded, rows if traced.recorded.num_leaves else 1, lanes)]
    return jax_triton.triton_call(
        *arguments,
        *extra,
        kernel=kernel,
        out_type=[jax.ShapeDtypeStruct(shape, jnp.int32) for shape in shapes],
        grid=triton.cdiv(lanes, block),
        num_warps=1,  # so that "does any lane need this?" is one instruction, with no barrier
        STEP=device_function(traced.program, carried),
        BARS=arguments.bars,
        LANES=lanes,
        BLOCK=block,
        **constants,
    )


@partial(jax.jit, static_argnames=("step", "keep", "count", "block"))
def replay(
    step: Callable,
    keep: Callable,
    count: int | None,
    state: Any,
    inputs: Any,
    params: Any,
    rows: Any,
    block: int = WARP,
) -> tuple[Any, Any]:
    arguments, signature = flatten(state, inputs, params)
    traced = trace_step(step, signature, keep)
    count, rows = (arguments.bars, ()) if count is None else (count, (rows,))
    words = _launch(triton_kernels.replay, traced, arguments, (rows,), count, block, ROWS=count)
    state, records = unpack(traced, state, *words)
    return keep(state), records


def _pad(array: jax.Array, axes: int) -> jax.Array:
    """Pads the last `axes` with zeros, to the powers of two that `tl.dot` takes."""
    missing = [max(triton.next_power_of_2(size), SMALLEST_DOT) - size for size in array.shape[-axes:]]
    return jnp.pad(array, [(0, 0)] * (array.ndim - axes) + [(0, size) for size in missing])


@partial(jax.jit, static_argnames=("observe", "step", "block"))
def act(
    observe: Callable, step: Callable, state: Any, inputs: Any, params: Any, head: Head, block: int = WARP
) -> tuple[Any, Any]:
    arguments, signature = flatten(state, inputs, params)
    traced = trace_step(step, signature, everything, len(head.bias))
    padded = Head(_pad(head.context, 1), _pad(head.mixing, 2), _pad(head.scoring, 2), _pad(head.bias, 1))
    words = _launch(
        triton_kernels.act,
        traced,
        arguments,
        tuple(padded),
        arguments.bars,
        block,
        OBSERVE=device_function(trace_observe(observe, signature)),
        CONTEXTS=arguments.lanes if head.context.ndim == 3 else 1,
        FEATURES=len(padded.mixing),
        HIDDEN=len(padded.scoring),
        SCORES=len(padded.bias),
    )
    return unpack(traced, state, *words)

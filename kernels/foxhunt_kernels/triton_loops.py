"""The loops on an NVIDIA GPU: launches the Triton kernels from JAX."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import jax_triton
import triton

from foxhunt_kernels import table_loops, triton_kernels
from foxhunt_kernels.loops import Head, Scorer, everything
from foxhunt_kernels.program import Program
from foxhunt_kernels.signature import Arguments, Traced, flatten, to_words, trace_observe, trace_step
from foxhunt_kernels.speculation import flagged, hopeful
from foxhunt_kernels.triton_function import device_function
from foxhunt_kernels.triton_kernels import Sizes

WARP = 32
SMALLEST_DOT = 16
STRETCH = 32
LEAST_HOPEFUL_STEPS = 2**22  # hoping takes seconds more to compile, so rollouts and single accounts do not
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
    traced: Traced, observer: Program | None, arguments: Arguments, extra: tuple[Any, Any], **sizes: Any
) -> tuple[list[jax.Array], Any]:
    """The leaves of the final state, and the records. `extra` is the kernel's `head` and `rows`."""
    lanes, bars, recorded = arguments.lanes, arguments.bars, traced.recorded.num_leaves
    hopes, block = bars > STRETCH and lanes * bars >= LEAST_HOPEFUL_STEPS, _lanes_to_a_warp(lanes)

    def function(version: Callable, program: Program | None, carried: int) -> Any:
        if program is None or (version is hopeful and not hopes):
            return None
        return device_function(version(program), carried, _shortest_branch(lanes))

    # In place, the compiler holds each field's address in registers all the while. Apart, a scan must copy each back.
    finals = tuple(jax.empty_ref(jax.typeof(leaf)) if hopes else jax.new_ref(leaf) for leaf in arguments.state)
    packed: Any = _packed(arguments.shared_inputs, bars)
    records = jax_triton.triton_call(
        finals,  # type: ignore[arg-type]
        *arguments._replace(state=arguments.state if hopes else (), shared_inputs=packed),  # type: ignore[arg-type]
        *extra,
        kernel=triton_kernels.loop,
        out_type=jax.ShapeDtypeStruct((recorded, sizes["rows"], lanes) if recorded else (1,), jnp.int32),
        grid=triton.cdiv(lanes, block),
        num_warps=1,  # so that "does any lane need this?" is one instruction, with no barrier
        OBSERVE=function(flagged, observer, 0),
        STEP=function(flagged, traced.program, len(finals)),
        HOPEFUL_OBSERVE=function(hopeful, observer, 0),
        HOPEFUL_STEP=function(hopeful, traced.program, len(finals)),
        SIZES=Sizes(lanes, block, bars, STRETCH if hopes else bars, len(arguments.shared_inputs), **sizes),
    )
    return list(map(jax.freeze, finals)), traced.records_from(records)


@partial(jax.jit, static_argnames=("step", "keep", "count"))
def replay(
    step: Callable, keep: Callable, count: int | None, state: Any, inputs: Any, params: Any, rows: Any
) -> tuple[Any, Any]:
    arguments, signature = flatten(state, inputs, params)
    count, rows = (arguments.bars, ()) if count is None else (count, (rows,))
    fields, records = _launch(trace_step(step, signature, keep), None, arguments, ((), rows), rows=count)
    return keep(jax.tree.unflatten(jax.tree.structure(state), fields)), records


def _pad(array: jax.Array, axes: int) -> jax.Array:
    """Pads the last `axes` with zeros, to the powers of two that `tl.dot` takes."""
    missing = [max(triton.next_power_of_2(size), SMALLEST_DOT) - size for size in array.shape[-axes:]]
    return jnp.pad(array, [(0, 0)] * (array.ndim - axes) + [(0, size) for size in missing])


@partial(jax.jit, static_argnames=("observe", "step"))
def act(observe: Callable, step: Callable, state: Any, inputs: Any, params: Any, head: Head) -> tuple[Any, Any]:
    arguments, signature = flatten(state, inputs, params)
    padded = Head(_pad(head.context, 1), _pad(head.mixing, 2), _pad(head.scoring, 2), _pad(head.bias, 1))
    fields, records = _launch(
        trace_step(step, signature, everything, len(head.bias)),
        trace_observe(observe, signature),
        arguments,
        (tuple(padded), ()),
        rows=arguments.bars,
        contexts=arguments.lanes if head.context.ndim == 3 else 1,
        features=len(padded.mixing),
        hidden=len(padded.scoring),
        scores=len(padded.bias),
    )
    return jax.tree.unflatten(jax.tree.structure(state), fields), records


def _in_place(program: Program, carried: int, first_output: int, table: jax.Array) -> jax.Array:
    words, lanes = jax.new_ref(table), table.shape[1]
    jax_triton.triton_call(
        (words,),  # type: ignore[arg-type]
        kernel=triton_kernels.in_place,
        out_type=jax.ShapeDtypeStruct((1,), jnp.int32),
        grid=triton.cdiv(lanes, WARP),
        num_warps=1,
        FUNCTION=device_function(program, carried, _shortest_branch(lanes)),
        INPUTS=len(program.inputs),
        FIRST_OUTPUT=first_output,
        LANES=lanes,
        BLOCK=WARP,
    )
    return jax.freeze(words)


def steer(observe: Callable, step: Callable, state: Any, inputs: Any, params: Any, policy: Scorer) -> tuple[Any, Any]:
    lanes = len(jax.tree.leaves(state)[0])
    return table_loops.steer(_in_place, lanes, observe, step, state, inputs, params, policy)

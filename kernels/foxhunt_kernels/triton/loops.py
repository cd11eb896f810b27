"""The loops on an NVIDIA GPU: launches the Triton kernels from JAX."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import jax_triton
import triton

from foxhunt_kernels.disk.programs import traced_once
from foxhunt_kernels.interface import Head, Scorer, keep_all
from foxhunt_kernels.table import held_words, input_words
from foxhunt_kernels.tracing.program import Program
from foxhunt_kernels.tracing.signature import (
    FlatArguments,
    TracedStep,
    flatten,
    state_from_words,
    to_words,
    trace_observe,
    trace_step,
)
from foxhunt_kernels.triton import kernels
from foxhunt_kernels.triton.codegen import device_function
from foxhunt_kernels.triton.kernels import KernelSizes, StepSizes
from foxhunt_kernels.triton.speculation import with_event_flag, without_rare_events

WARP = 32
SMALLEST_DOT = 16  # the shortest side of a matrix that `tl.dot` takes
SCHEDULERS = 512  # about as many warps as a large GPU issues at once
SPECULATIVE_CHUNK = 32  # bars
MIN_SPECULATIVE_STEPS = 2**22  # speculation takes seconds more to compile, so rollouts and single accounts go without


def _lanes_per_warp(lanes: int) -> int:
    """Few lanes are spread thin, since a warp with fewer of them skips more branches, and idle schedulers are free."""
    return min(triton.next_power_of_2(triton.cdiv(lanes, SCHEDULERS)), WARP)


def _shortest_branch(lanes: int) -> int:
    """A branch stalls its warp. That outweighs a few operations unless the GPU is full of other warps to run."""
    return 24 if lanes <= SCHEDULERS * WARP else 0


def _should_speculate(arguments: FlatArguments) -> bool:
    return arguments.bars > SPECULATIVE_CHUNK and arguments.lanes * arguments.bars >= MIN_SPECULATIVE_STEPS


def _sizes(arguments: FlatArguments, row_count: int) -> KernelSizes:
    return KernelSizes(
        lanes=arguments.lanes,
        block=_lanes_per_warp(arguments.lanes),
        bars=arguments.bars,
        chunk=SPECULATIVE_CHUNK if _should_speculate(arguments) else arguments.bars,
        words=len(arguments.shared_inputs),
        rows=row_count,
    )


def _pack_shared_inputs(arguments: FlatArguments) -> jax.Array:
    """`[bars, words]`, with one unread column if the lanes share no input."""
    columns = [to_words(leaf) for leaf in arguments.shared_inputs]
    return jnp.stack(columns or [jnp.zeros(arguments.bars, jnp.int32)], axis=1)


def _device_functions(program: Program | None, state_size: int, arguments: FlatArguments) -> tuple[Any, Any]:
    """The whole function and the speculative one. Each is None if the kernel will not call it."""
    if program is None:
        return None, None
    shortest_branch = _shortest_branch(arguments.lanes)
    whole = device_function(with_event_flag(program), state_size, shortest_branch)
    if not _should_speculate(arguments):
        return whole, None
    return whole, device_function(without_rare_events(program), state_size, shortest_branch)


def _state_buffers(arguments: FlatArguments) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """The kernel's `final_state` and `initial_state`.

    A long loop keeps them apart, or the compiler would hold each field's address in registers from start to end. A
    short one works in place, or a `scan` around it would have to copy each field back.
    """
    if _should_speculate(arguments):
        return tuple(jax.empty_ref(jax.typeof(leaf)) for leaf in arguments.state), arguments.state
    return tuple(jax.new_ref(leaf) for leaf in arguments.state), ()


def _launch(
    traced: TracedStep,
    arguments: FlatArguments,
    sizes: KernelSizes,
    *,
    observer: Program | None = None,
    head: tuple[jax.Array, ...] = (),
    rows: tuple[jax.Array, ...] = (),
) -> tuple[list[jax.Array], Any]:
    """Runs `kernels.loop`, and returns the leaves of the final state and the records."""
    observe, speculative_observe = _device_functions(observer, 0, arguments)
    step, speculative_step = _device_functions(traced.program, len(arguments.state), arguments)
    final_state, initial_state = _state_buffers(arguments)
    records_shape = (traced.record_size, sizes.rows, sizes.lanes) if traced.record_size else (1,)
    arrays: tuple[Any, ...] = (
        final_state,
        initial_state,
        arguments.shared_params,
        arguments.lane_params,
        _pack_shared_inputs(arguments),
        arguments.lane_inputs,
        head,
        rows,
    )
    records = jax_triton.triton_call(
        *arrays,
        kernel=kernels.loop,
        out_type=jax.ShapeDtypeStruct(records_shape, jnp.int32),
        grid=triton.cdiv(sizes.lanes, sizes.block),
        num_warps=1,  # so that "does any lane need this?" is one instruction, with no barrier
        OBSERVE=observe,
        STEP=step,
        SPECULATIVE_OBSERVE=speculative_observe,
        SPECULATIVE_STEP=speculative_step,
        SIZES=sizes,
    )
    return [jax.freeze(field) for field in final_state], traced.records_from_words(records)


@partial(jax.jit, static_argnames=("step", "keep", "row_count"))
@traced_once
def replay(
    step: Callable, state: Any, inputs: Any, params: Any, *, keep: Callable, rows: Any = None, row_count: int = 0
) -> tuple[Any, Any]:
    arguments, signature = flatten(state, inputs, params)
    traced = trace_step(step, signature, keep)
    if rows is None:
        fields, records = _launch(traced, arguments, _sizes(arguments, arguments.bars))
    else:
        fields, records = _launch(traced, arguments, _sizes(arguments, row_count), rows=(rows,))
    return keep(jax.tree.unflatten(jax.tree.structure(state), fields)), records


def _pad_for_dot(array: jax.Array, axes: int) -> jax.Array:
    """Pads the last `axes` with zeros, to the powers of two that `tl.dot` takes."""
    untouched = [(0, 0)] * (array.ndim - axes)
    padding = [(0, max(triton.next_power_of_2(size), SMALLEST_DOT) - size) for size in array.shape[-axes:]]
    return jnp.pad(array, untouched + padding)


@partial(jax.jit, static_argnames=("observe", "step"))
@traced_once
def act(observe: Callable, step: Callable, state: Any, inputs: Any, params: Any, head: Head) -> tuple[Any, Any]:
    arguments, signature = flatten(state, inputs, params)
    padded = Head(
        context=_pad_for_dot(head.context, axes=1),
        mixing=_pad_for_dot(head.mixing, axes=2),
        scoring=_pad_for_dot(head.scoring, axes=2),
        bias=_pad_for_dot(head.bias, axes=1),
    )
    sizes = replace(
        _sizes(arguments, arguments.bars),
        contexts=arguments.lanes if head.context.ndim == 3 else 1,
        features=len(padded.mixing),
        hidden=len(padded.scoring),
        scores=len(padded.bias),
    )
    traced = trace_step(step, signature, keep_all, len(head.bias))
    fields, records = _launch(traced, arguments, sizes, observer=trace_observe(observe, signature), head=tuple(padded))
    return jax.tree.unflatten(jax.tree.structure(state), fields), records


def steer(observe: Callable, step: Callable, state: Any, inputs: Any, params: Any, policy: Scorer) -> tuple[Any, Any]:
    arguments, signature = flatten(state, inputs, params)
    observer = trace_observe(observe, signature)
    traced = trace_step(step, signature, keep_all, policy.scores)
    words = input_words(arguments)
    sizes = StepSizes(
        lanes=arguments.lanes,
        block=_lanes_per_warp(arguments.lanes),
        bars=arguments.bars,
        state=len(arguments.state),
        params=len(arguments.state_and_params) - len(arguments.state),
        inputs=words.shape[1],
        scores=policy.scores,
    )
    launch = partial(
        jax_triton.triton_call,
        kernel=kernels.step_and_observe,
        out_type=jax.ShapeDtypeStruct((len(observer.outputs), sizes.lanes), jnp.float32),
        grid=triton.cdiv(sizes.lanes, sizes.block),
        num_warps=1,
        OBSERVE=device_function(observer, 0, _shortest_branch(sizes.lanes)),
        STEP=device_function(traced.program, sizes.state, _shortest_branch(sizes.lanes)),
        SIZES=sizes,
    )
    held = jax.new_ref(held_words(arguments))
    records = jax.new_ref(jnp.zeros((traced.record_size or 1, sizes.bars, sizes.lanes), jnp.int32))

    def advance(carry: tuple[jax.Array, jax.Array], context_t: Any) -> tuple[tuple[jax.Array, jax.Array], None]:
        t, features = carry
        scores = policy.score(context_t, features)
        return (t + 1, launch((held, records), words, t, (scores,))), None

    first_features = launch((held, records), words, jnp.int32(-1), ())
    jax.lax.scan(advance, (jnp.int32(0), first_features), policy.context, length=sizes.bars)
    final = state_from_words(jax.freeze(held)[: sizes.state], like=state)
    return final, traced.records_from_words(jax.freeze(records))

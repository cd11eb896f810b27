"""Persistent kernels: a warp takes a block of lanes through all the bars, with their state in registers.

A bar's inputs are loaded one step early. With few lanes there is no other warp to run while a load is in flight.
An argument that a launch does not use is an empty tuple, so `if len(...)` is decided when the kernel is compiled.
"""

# Triton cannot annotate a local tuple, whose length is part of its type.
# mypy: disable-error-code="assignment"

from dataclasses import dataclass

import triton
import triton.language as tl

from foxhunt_kernels.triton import policy_head, ptx


@dataclass(frozen=True, kw_only=True)
class KernelSizes:
    lanes: int
    block: int  # lanes for each warp
    bars: int
    chunk: int  # bars that are run at a time, and run again after a rare event
    words: int  # in a row of the inputs that the lanes share
    rows: int  # of the records

    # Those of a policy's head, after padding.
    contexts: int = 0  # for each bar: 1 if the lanes share it, else `lanes`
    features: int = 0
    hidden: int = 0
    scores: int = 0


@dataclass(frozen=True, kw_only=True)
class StepSizes:
    lanes: int
    block: int
    bars: int

    # The words that each lane has of these.
    state: int
    params: int
    inputs: int
    scores: int


@triton.jit
def _lanes_of_block(LANES: tl.constexpr, BLOCK: tl.constexpr) -> tl.tensor:
    # Lanes past the end repeat the last one and store the same values, so nothing needs a mask.
    return tl.minimum(tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), LANES - 1)


@triton.jit
def _load(pointers: tl.tensor) -> tl.tensor:
    if len(pointers.shape) > 0 and pointers.dtype.element_ty.primitive_bitwidth == 32:
        values = ptx.load_word(pointers)
    else:
        values = tl.load(pointers)
    return values


@triton.jit
def _store(pointers: tl.tensor, values: tl.tensor) -> None:
    if pointers.dtype.element_ty.primitive_bitwidth == 32:
        ptx.store_word(pointers, values)
    else:
        tl.store(pointers, values)


@triton.jit
def _load_each(pointers: tl.tuple, offset: tl.tensor) -> tl.tuple:
    values = ()
    for i in tl.static_range(len(pointers)):
        values += (_load(pointers[i] + offset),)
    return values


@triton.jit
def _load_words(words: tl.tensor, COUNT: tl.constexpr, STRIDE: tl.constexpr) -> tl.tuple:
    values = ()
    for i in tl.static_range(COUNT):
        values += (_load(words + i * STRIDE),)
    return values


@triton.jit
def _store_words(words: tl.tensor, values: tl.tuple, STRIDE: tl.constexpr) -> None:
    for i in tl.static_range(len(values)):
        _store(words + i * STRIDE, values[i].to(tl.int32, bitcast=values[i].dtype == tl.float32))


@triton.jit
def _load_bar(invariants: tl.tuple, t: tl.tensor, SIZES: tl.constexpr) -> tl.tuple:
    """Bar t's inputs, and the head's context. What all lanes share is packed in rows, so that it takes one address."""
    lane, _, shared_inputs, lane_inputs, head, _, _ = invariants
    shared = _load_words(shared_inputs + t * SIZES.words, SIZES.words, 1)
    own = _load_each(lane_inputs, tl.cast(t, tl.int64) * SIZES.lanes + lane)
    context = policy_head.load_context(head, t, lane, SIZES) if len(head) else t  # with no head, any value will do
    return shared + own, context


@triton.jit
def _prefetch_chunk(shared_inputs: tl.tensor, lane_inputs: tl.tuple, start: tl.tensor, SIZES: tl.constexpr) -> None:
    """Each thread asks for one bar of the chunk, since a step is too short to hide a load from beyond the L1 cache."""
    t = tl.minimum(start + tl.arange(0, SIZES.chunk), SIZES.bars - 1)
    for word in tl.static_range(0, tl.constexpr(SIZES.words), 8):  # a line of the cache at a time
        ptx.prefetch(shared_inputs + t * SIZES.words + word)
    for i in tl.static_range(len(lane_inputs)):
        ptx.prefetch(lane_inputs[i] + tl.cast(t, tl.int64) * SIZES.lanes + tl.program_id(0) * SIZES.block)


@triton.jit
def _run_chunk(
    OBSERVE: tl.constexpr,
    STEP: tl.constexpr,
    state: tl.tuple,
    start: tl.tensor,
    invariants: tl.tuple,
    SIZES: tl.constexpr,
) -> tl.tuple:
    """The state after a chunk of bars, and whether any had a rare event, which is the last output of each function."""
    lane, params, _, _, head, rows, records = invariants
    bar, context = _load_bar(invariants, start, SIZES)
    had_event = lane < 0  # false in every lane
    for t in tl.range(start, tl.minimum(start + SIZES.chunk, SIZES.bars), num_stages=1):
        next_bar, next_context = _load_bar(invariants, tl.minimum(t + 1, SIZES.bars - 1), SIZES)
        row = tl.load(rows[0] + t) if len(rows) else t
        scores = ()
        if len(head):
            features = OBSERVE(lane, state + params + bar)[1]
            scores = policy_head.score(head, context, features[:-1], SIZES)
            had_event = had_event | features[-1]
        state, outputs = STEP(lane, state + params + bar + scores)
        if row < SIZES.rows:
            _store_words(records + tl.cast(row, tl.int64) * SIZES.lanes + lane, outputs[:-1], SIZES.rows * SIZES.lanes)
        bar = next_bar
        context = next_context
        had_event = had_event | outputs[-1]
    return state, tl.max(had_event.to(tl.int32), 0) != 0


@triton.jit
def loop(
    final_state: tl.tuple,
    initial_state: tl.tuple,
    shared_params: tl.tuple,
    lane_params: tl.tuple,
    shared_inputs: tl.tensor,
    lane_inputs: tl.tuple,
    head: tl.tuple,
    rows: tl.tuple,
    records: tl.tensor,
    OBSERVE: tl.constexpr,
    STEP: tl.constexpr,
    SPECULATIVE_OBSERVE: tl.constexpr,
    SPECULATIVE_STEP: tl.constexpr,
    SIZES: tl.constexpr,
) -> None:
    """A replay, or with a `head` a policy's rollout. With no `initial_state`, it updates `final_state` in place.

    After a chunk with no rare event, it runs the next with the speculative functions. If that one turns out to have an
    event, it runs the chunk again with the whole functions.
    """
    lane = _lanes_of_block(SIZES.lanes, SIZES.block)
    state = _load_each(initial_state if len(initial_state) else final_state, lane)
    params = _load_each(shared_params, 0) + _load_each(lane_params, lane)
    loaded_head = policy_head.load(head, SIZES) if len(head) else ()
    invariants = lane, params, shared_inputs, lane_inputs, loaded_head, rows, records

    if SPECULATIVE_STEP is None:
        state = _run_chunk(OBSERVE, STEP, state, tl.full((), 0, tl.int32), invariants, SIZES)[0]
    else:
        had_event = tl.full((), 0, tl.int1)
        for start in tl.range(0, SIZES.bars, SIZES.chunk, num_stages=1):
            _prefetch_chunk(shared_inputs, lane_inputs, start + SIZES.chunk, SIZES)
            after = state
            if not had_event:
                after, had_event = _run_chunk(SPECULATIVE_OBSERVE, SPECULATIVE_STEP, state, start, invariants, SIZES)
            if had_event:
                after, had_event = _run_chunk(OBSERVE, STEP, state, start, invariants, SIZES)
            state = after

    for i in tl.static_range(len(final_state)):
        _store(final_state[i] + lane, state[i])


@triton.jit
def _load_inputs(inputs: tl.tensor, t: tl.tensor, SIZES: tl.constexpr) -> tl.tuple:
    row = tl.minimum(t, SIZES.bars - 1).to(tl.int64) * SIZES.inputs
    return _load_words(inputs + row * SIZES.lanes, SIZES.inputs, SIZES.lanes)


@triton.jit
def step_and_observe(
    in_place: tl.tuple,
    inputs: tl.tensor,
    bar: tl.tensor,
    scores: tl.tuple,
    features: tl.tensor,
    OBSERVE: tl.constexpr,
    STEP: tl.constexpr,
    SIZES: tl.constexpr,
) -> None:
    """All that comes between two calls of a network: the step through `bar`, and the features for the next.

    With no `scores` it only observes. It reads and writes its own rows of the whole rollout, so XLA copies nothing.
    """
    held, records = in_place
    lane = _lanes_of_block(SIZES.lanes, SIZES.block)
    t = tl.load(bar)
    state = _load_words(held + lane, SIZES.state, SIZES.lanes)
    params = _load_words(held + lane + SIZES.state * SIZES.lanes, SIZES.params, SIZES.lanes)
    next_inputs = _load_inputs(inputs + lane, t + 1, SIZES)
    if len(scores):
        scores_t = _load_words(scores[0] + lane, SIZES.scores, SIZES.lanes)
        state, record = STEP(lane, state + params + _load_inputs(inputs + lane, t, SIZES) + scores_t)
        _store_words(held + lane, state, SIZES.lanes)
        _store_words(records + t.to(tl.int64) * SIZES.lanes + lane, record, SIZES.bars * SIZES.lanes)
    observed = OBSERVE(lane, state + params + next_inputs)[1]
    for i in tl.static_range(len(observed)):
        _store(features + i * SIZES.lanes + lane, observed[i])

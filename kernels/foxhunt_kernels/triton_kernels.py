"""Persistent kernels: a warp takes a block of lanes through all the bars, with their state in registers.

A bar's inputs are loaded one step early. With few lanes there is no other warp to run while a load is in flight.
"""

# Triton cannot annotate a local tuple, whose length is part of its type.
# mypy: disable-error-code="assignment"

from dataclasses import dataclass

import triton
import triton.language as tl

from foxhunt_kernels import triton_head, triton_ptx


@dataclass(frozen=True)
class Sizes:
    lanes: int
    block: int  # lanes to a warp
    bars: int
    stretch: int  # bars that are walked again after a rare event
    words: int  # in a row of the inputs that the lanes share
    rows: int  # that are recorded
    contexts: int = 0  # the rest are those of a policy's head
    features: int = 0
    hidden: int = 0
    scores: int = 0


@triton.jit
def _my_lanes(LANES: tl.constexpr, BLOCK: tl.constexpr) -> tl.tensor:
    # Lanes past the end repeat the last one and store the same values, so nothing needs a mask.
    return tl.minimum(tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), LANES - 1)


@triton.jit
def _load(pointers: tl.tuple, offset: tl.tensor) -> tl.tuple:
    values = ()
    for i in tl.static_range(len(pointers)):
        values += (tl.load(pointers[i] + offset),)
    return values


@triton.jit
def _load_words(words: tl.tensor, COUNT: tl.constexpr, STRIDE: tl.constexpr) -> tl.tuple:
    values = ()
    for i in tl.static_range(COUNT):
        values += (tl.load(words + i * STRIDE),)
    return values


@triton.jit
def _store_words(words: tl.tensor, values: tl.tuple, STRIDE: tl.constexpr) -> None:
    for i in tl.static_range(len(values)):
        tl.store(words + i * STRIDE, values[i].to(tl.int32, bitcast=values[i].dtype == tl.float32))


@triton.jit
def _load_bar(given: tl.tuple, t: tl.tensor, SIZES: tl.constexpr) -> tl.tuple:
    """The inputs, and the head's context. What all lanes share is packed in rows, so that it takes one address."""
    lane, _, bars, lane_inputs, head, _, _ = given
    shared = _load_words(bars + t * SIZES.words, SIZES.words, 1)
    own = _load(lane_inputs, tl.cast(t, tl.int64) * SIZES.lanes + lane)
    return shared + own, triton_head.load_context(head, t, lane, SIZES) if len(head) else t


@triton.jit
def _prefetch(bars: tl.tensor, lane_inputs: tl.tuple, start: tl.tensor, SIZES: tl.constexpr) -> None:
    """Each thread asks for a bar of the stretch, since a step is too short to hide a load from further away."""
    t = tl.minimum(start + tl.arange(0, SIZES.stretch), SIZES.bars - 1)
    for word in tl.static_range(0, tl.constexpr(SIZES.words), 8):  # a line of the cache at a time
        triton_ptx.prefetch(bars + t * SIZES.words + word)
    for i in tl.static_range(len(lane_inputs)):
        triton_ptx.prefetch(lane_inputs[i] + tl.cast(t, tl.int64) * SIZES.lanes + tl.program_id(0) * SIZES.block)


@triton.jit
def _walk(
    OBSERVE: tl.constexpr, STEP: tl.constexpr, state: tl.tuple, start: tl.tensor, given: tl.tuple, SIZES: tl.constexpr
) -> tl.tuple:
    """The state after a stretch of bars, and whether the last output of either function held in any of them."""
    lane, params, _, _, head, rows, records = given
    bar, context = _load_bar(given, start, SIZES)
    flagged = lane < 0
    for t in tl.range(start, tl.minimum(start + SIZES.stretch, SIZES.bars), num_stages=1):
        next_bar, next_context = _load_bar(given, tl.minimum(t + 1, SIZES.bars - 1), SIZES)
        row, scores = tl.load(rows[0] + t) if len(rows) else t, ()
        if len(head):
            features = OBSERVE(lane, state + params + bar)[1]
            scores, flagged = triton_head.score(head, context, features[:-1], SIZES), flagged | features[-1]
        state, outputs = STEP(lane, state + params + bar + scores)
        if row < SIZES.rows:
            _store_words(records + tl.cast(row, tl.int64) * SIZES.lanes + lane, outputs[:-1], SIZES.rows * SIZES.lanes)
        bar, context, flagged = next_bar, next_context, flagged | outputs[-1]
    return state, tl.max(flagged.to(tl.int32), 0) != 0


@triton.jit
def loop(
    finals: tl.tuple,
    fields: tl.tuple,
    shared_params: tl.tuple,
    lane_params: tl.tuple,
    bars: tl.tensor,
    lane_inputs: tl.tuple,
    head: tl.tuple,
    rows: tl.tuple,
    records: tl.tensor,
    OBSERVE: tl.constexpr,
    STEP: tl.constexpr,
    HOPEFUL_OBSERVE: tl.constexpr,
    HOPEFUL_STEP: tl.constexpr,
    SIZES: tl.constexpr,
) -> None:
    """A replay, or with a `head` a policy. After a quiet stretch it hopes for another, and goes back if it is wrong."""
    lane = _my_lanes(SIZES.lanes, SIZES.block)
    state = _load(fields if len(fields) else finals, lane)
    params = _load(shared_params, 0) + _load(lane_params, lane)
    given = lane, params, bars, lane_inputs, triton_head.load(head, SIZES) if len(head) else (), rows, records
    if HOPEFUL_STEP is None:
        state = _walk(OBSERVE, STEP, state, tl.full((), 0, tl.int32), given, SIZES)[0]
    else:
        is_eventful = tl.full((), 0, tl.int1)
        for start in tl.range(0, SIZES.bars, SIZES.stretch, num_stages=1):
            _prefetch(bars, lane_inputs, start + SIZES.stretch, SIZES)
            after = state
            if not is_eventful:
                after, is_eventful = _walk(HOPEFUL_OBSERVE, HOPEFUL_STEP, state, start, given, SIZES)
            if is_eventful:
                after, is_eventful = _walk(OBSERVE, STEP, state, start, given, SIZES)
            state = after
    for i in tl.static_range(len(finals)):
        tl.store(finals[i] + lane, state[i])


@triton.jit
def in_place(
    table: tl.tuple,
    _: tl.tensor,
    FUNCTION: tl.constexpr,
    INPUTS: tl.constexpr,
    FIRST_OUTPUT: tl.constexpr,
    LANES: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """One step, on a table with a row for each value. The state is its first rows."""
    lane = _my_lanes(LANES, BLOCK)
    state, outputs = FUNCTION(lane, _load_words(table[0] + lane, INPUTS, LANES))
    _store_words(table[0] + lane, state, LANES)
    _store_words(table[0] + lane + FIRST_OUTPUT * LANES, outputs, LANES)

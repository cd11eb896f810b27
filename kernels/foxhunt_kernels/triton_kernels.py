"""Persistent kernels: a warp takes a block of lanes through all the bars, with their state in registers.

A bar's inputs are loaded one step early. With few lanes there is no other warp to run while a load is in flight.
"""

# Triton cannot annotate a local tuple, whose length is part of its type.
# mypy: disable-error-code="assignment"

import triton
import triton.language as tl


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
def _load_row(words: tl.tensor, row: tl.tensor, WORDS: tl.constexpr) -> tl.tuple:
    """What all lanes share is packed in rows, so that it takes one address and one cache line."""
    values, start = (), words + row * WORDS
    for i in tl.static_range(WORDS):
        values += (tl.load(start + i),)
    return values


@triton.jit
def _load_bar(
    bars: tl.tensor, lane_inputs: tl.tuple, t: tl.tensor, lane: tl.tensor, WORDS: tl.constexpr, LANES: tl.constexpr
) -> tl.tuple:
    return _load_row(bars, t, WORDS) + _load(lane_inputs, tl.cast(t, tl.int64) * LANES + lane)


@triton.jit
def _store(pointers: tl.tuple, lane: tl.tensor, values: tl.tuple) -> None:
    for i in tl.static_range(len(pointers)):
        tl.store(pointers[i] + lane, values[i])


@triton.jit
def _store_words(words: tl.tensor, values: tl.tuple, STRIDE: tl.constexpr) -> None:
    for i in tl.static_range(len(values)):
        tl.store(words + i * STRIDE, values[i].to(tl.int32, bitcast=values[i].dtype == tl.float32))


@triton.jit
def replay(
    fields: tl.tuple,
    shared_params: tl.tuple,
    lane_params: tl.tuple,
    bars: tl.tensor,
    lane_inputs: tl.tuple,
    rows: tl.tuple,
    records: tl.tensor,
    STEP: tl.constexpr,
    BARS: tl.constexpr,
    WORDS: tl.constexpr,
    ROWS: tl.constexpr,
    LANES: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    lane = _my_lanes(LANES, BLOCK)
    state, params = _load(fields, lane), _load(shared_params, 0) + _load(lane_params, lane)
    bar = _load_bar(bars, lane_inputs, 0, lane, WORDS, LANES)
    for t in tl.range(BARS, num_stages=1):
        next_bar = _load_bar(bars, lane_inputs, tl.minimum(t + 1, BARS - 1), lane, WORDS, LANES)
        row = tl.load(rows[0] + t) if len(rows) else t
        state, record = STEP(lane, state + params + bar)
        if row < ROWS:
            _store_words(records + tl.cast(row, tl.int64) * LANES + lane, record, ROWS * LANES)
        bar = next_bar
    _store(fields, lane, state)


@triton.jit
def _interleave(columns: tl.tuple, START: tl.constexpr, STRIDE: tl.constexpr, WIDTH: tl.constexpr) -> tl.tensor:
    """Columns START, START + STRIDE, ... of a `[lanes, WIDTH]` matrix, with zeros for those past the last given."""
    if STRIDE < WIDTH:
        even = _interleave(columns, START, 2 * STRIDE, WIDTH)
        odd = _interleave(columns, START + STRIDE, 2 * STRIDE, WIDTH)
        result = tl.reshape(tl.join(even, odd), (even.shape[0], WIDTH // STRIDE))
    elif len(columns) > START:
        result = columns[START]
    else:
        result = tl.zeros_like(columns[0])
    return result


@triton.jit
def _columns(matrix: tl.tensor) -> tl.tuple:
    """The columns of a matrix, as a tuple. Splitting puts each lane's row in one thread, where the step wants it."""
    if matrix.shape[1] == 2:
        result = tl.split(matrix)
    else:
        even, odd = tl.split(tl.reshape(matrix, (matrix.shape[0], matrix.shape[1] // 2, 2)))
        evens, odds, result = _columns(even), _columns(odd), ()
        for i in tl.static_range(len(evens)):
            result += (evens[i], odds[i])
    return result


@triton.jit
def _load_matrix(pointer: tl.tensor, ROWS: tl.constexpr, COLUMNS: tl.constexpr) -> tl.tensor:
    return tl.load(pointer + tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :])


@triton.jit
def _load_context(
    context: tl.tensor, t: tl.tensor, lane: tl.tensor, CONTEXTS: tl.constexpr, HIDDEN: tl.constexpr
) -> tl.tensor:
    row = context + tl.cast(t, tl.int64) * CONTEXTS * HIDDEN + tl.arange(0, HIDDEN)[None, :]
    return tl.load(row if CONTEXTS == 1 else row + lane[:, None] * HIDDEN)


@triton.jit
def act(
    fields: tl.tuple,
    shared_params: tl.tuple,
    lane_params: tl.tuple,
    bars: tl.tensor,
    lane_inputs: tl.tuple,
    context: tl.tensor,
    mixing: tl.tensor,
    scoring: tl.tensor,
    bias: tl.tensor,
    records: tl.tensor,
    OBSERVE: tl.constexpr,
    STEP: tl.constexpr,
    BARS: tl.constexpr,
    WORDS: tl.constexpr,
    LANES: tl.constexpr,
    BLOCK: tl.constexpr,
    CONTEXTS: tl.constexpr,
    FEATURES: tl.constexpr,
    HIDDEN: tl.constexpr,
    SCORES: tl.constexpr,
) -> None:
    lane = _my_lanes(LANES, BLOCK)
    state, params = _load(fields, lane), _load(shared_params, 0) + _load(lane_params, lane)
    w_mixing, w_scoring = _load_matrix(mixing, FEATURES, HIDDEN), _load_matrix(scoring, HIDDEN, SCORES)
    offsets = tl.broadcast_to(_load_matrix(bias, 1, SCORES), (BLOCK, SCORES))
    bar = _load_bar(bars, lane_inputs, 0, lane, WORDS, LANES)
    market = _load_context(context, 0, lane, CONTEXTS, HIDDEN)
    for t in tl.range(BARS, num_stages=1):
        following = tl.minimum(t + 1, BARS - 1)
        next_bar = _load_bar(bars, lane_inputs, following, lane, WORDS, LANES)
        next_market = _load_context(context, following, lane, CONTEXTS, HIDDEN)
        features = _interleave(OBSERVE(lane, state + params + bar)[1], 0, 1, FEATURES).to(w_mixing.dtype)
        hidden = tl.dot(features, w_mixing, tl.broadcast_to(market, (BLOCK, HIDDEN)), input_precision="ieee")
        scores = tl.dot(tl.maximum(hidden, 0.0).to(w_scoring.dtype), w_scoring, offsets, input_precision="ieee")
        state, record = STEP(lane, state + params + bar + _columns(scores))
        _store_words(records + tl.cast(t, tl.int64) * LANES + lane, record, BARS * LANES)
        bar, market = next_bar, next_market
    _store(fields, lane, state)

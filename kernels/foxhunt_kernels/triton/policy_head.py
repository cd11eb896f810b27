"""A policy's head inside a kernel, on the tensor cores."""

# Triton cannot annotate a local tuple, whose length is part of its type.
# mypy: disable-error-code="assignment"

import triton
import triton.language as tl

from foxhunt_kernels.triton import ptx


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
        evens = _columns(even)
        odds = _columns(odd)
        result = ()
        for i in tl.static_range(len(evens)):
            result += (evens[i], odds[i])
    return result


@triton.jit
def _load_matrix(pointer: tl.tensor, ROWS: tl.constexpr, COLUMNS: tl.constexpr) -> tl.tensor:
    return tl.load(pointer + tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :])


@triton.jit
def load(pointers: tl.tuple, SIZES: tl.constexpr) -> tl.tuple:
    """A `Head` with its weights in registers. Its context stays a pointer."""
    context_pointer, mixing_pointer, scoring_pointer, bias_pointer = pointers
    bias = tl.broadcast_to(_load_matrix(bias_pointer, 1, SIZES.scores), (SIZES.block, SIZES.scores))
    mixing = _load_matrix(mixing_pointer, SIZES.features, SIZES.hidden)
    scoring = _load_matrix(scoring_pointer, SIZES.hidden, SIZES.scores)
    return context_pointer, mixing, scoring, bias


@triton.jit
def load_context(head: tl.tuple, t: tl.tensor, lane: tl.tensor, SIZES: tl.constexpr) -> tl.tensor:
    """Bar t's context: `[1, hidden]` if the lanes share it, else `[lanes, hidden]`."""
    bar_start = head[0] + tl.cast(t, tl.int64) * SIZES.contexts * SIZES.hidden
    row = bar_start + tl.arange(0, SIZES.hidden)[None, :]
    return tl.load(row if SIZES.contexts == 1 else row + lane[:, None] * SIZES.hidden)


@triton.jit
def score(head: tl.tuple, context: tl.tensor, features: tl.tuple, SIZES: tl.constexpr) -> tl.tuple:
    """`relu(context + features @ mixing) @ scoring + bias`. Features and scores are tuples of `[lanes]`."""
    _, mixing, scoring, bias = head
    matrix = _interleave(features, 0, 1, SIZES.features).to(mixing.dtype)
    hidden = tl.dot(matrix, mixing, tl.broadcast_to(context, (SIZES.block, SIZES.hidden)), input_precision="ieee")
    if scoring.dtype == tl.bfloat16:
        hidden = ptx.relu_in_bfloat16(hidden)
    else:
        hidden = tl.maximum(hidden, 0.0, tl.PropagateNan.ALL)
    return _columns(tl.dot(hidden, scoring, bias, input_precision="ieee"))

"""What the generated kernels call. Triton's blocks are powers of two, so most of this deals with their padding."""

import triton
import triton.language as tl


@triton.jit
def load_vector(pointer: tl.tensor, size: tl.tensor, PADDED: tl.constexpr) -> tl.tensor:
    index = tl.arange(0, PADDED)
    return tl.load(pointer + index, index < size, other=0)


@triton.jit
def load_matrix(
    pointer: tl.tensor, rows: tl.tensor, COLUMNS: tl.constexpr, HEIGHT: tl.constexpr, WIDTH: tl.constexpr
) -> tl.tensor:
    row = tl.arange(0, HEIGHT)[:, None]
    column = tl.arange(0, WIDTH)[None, :]
    return tl.load(pointer + row * COLUMNS + column, (row < rows) & (column < COLUMNS), other=0.0)


@triton.jit
def store_vector(pointer: tl.tensor, vector: tl.tensor, size: tl.tensor) -> None:
    index = tl.arange(0, vector.shape[0])
    tl.store(pointer + index, vector, index < size)


@triton.jit
def store_matrix(pointer: tl.tensor, matrix: tl.tensor, rows: tl.tensor, COLUMNS: tl.constexpr) -> None:
    row = tl.arange(0, matrix.shape[0])[:, None]
    column = tl.arange(0, matrix.shape[1])[None, :]
    tl.store(pointer + row * COLUMNS + column, matrix, (row < rows) & (column < COLUMNS))

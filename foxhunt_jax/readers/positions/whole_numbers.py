"""Positions given as floats to whole numbers of contracts, fast enough for a sweep of many strategies."""

import numpy as np
from numpy.typing import NDArray

from foxhunt_jax.errors import InputError

NOT_WHOLE = "which is not a whole number of contracts. Round it, and write 0 for flat."
CHUNK = 2**16  # numbers at a time, to stay in the processor's cache


def whole_numbers(numbers: np.ndarray, first_strategy: int = 0) -> NDArray[np.integer]:
    """`[bars, strategies]` in the smallest integer type that holds them, laid out in memory as they were."""
    if numbers.dtype.kind in "iu":
        return numbers
    small = np.empty_like(numbers, np.int8)
    if _copy_exactly(numbers, small) is None:
        return small
    large = np.empty_like(numbers, np.int32)
    inexact = _copy_exactly(numbers, large)
    if inexact is None:
        return large
    row, strategy = inexact
    raise InputError(
        f"The positions, row {row + 1}, strategy {first_strategy + strategy}: {numbers[inexact]}, {NOT_WHOLE}"
    )


def _copy_exactly(numbers: np.ndarray, whole: np.ndarray) -> tuple[int, int] | None:
    """Copies in chunks, and stops with the place of a number that does not survive the copy."""
    if numbers.flags.f_contiguous and not numbers.flags.c_contiguous:
        inexact = _copy_exactly(numbers.T, whole.T)
        return None if inexact is None else (inexact[1], inexact[0])
    rows = max(1, CHUNK // numbers.shape[1])
    for start in range(0, len(numbers), rows):
        chunk = slice(start, start + rows)
        with np.errstate(invalid="ignore"):
            whole[chunk] = numbers[chunk]
        differs = whole[chunk] != numbers[chunk]
        if differs.any():
            row, column = np.argwhere(differs)[0]
            return start + row, column
    return None

"""A small network over many rows, as one Triton kernel where XLA would launch dozens."""

import importlib
from collections.abc import Callable
from typing import Any

import jax

from foxhunt_kernels import backends


def has_row_kernels(backend: str) -> bool:
    """Whether to use `over_rows`. Its tiles are sized for the shared memory and the tensor cores of a Hopper GPU."""
    return backend == "triton" and backends.compute_capability() == backends.HOPPER_COMPUTE_CAPABILITY


def over_rows(function: Callable, weights: Any, batches: Any, batch: jax.Array | int = 0) -> tuple[Any, Any]:
    """Applies `function(weights, row) -> (averaged, kept)` to the rows of one of `batches`.

    Returns the mean of `averaged`, such as the gradient of a row's loss, and `kept` as `[rows, ...]`. The sums are
    always taken in the same order. A leaf of `batches` is `[batches, rows, ...]`, or `[1, rows, ...]` if all share it.

    The function works on scalars and vectors, and may close over traced values. Its only matrices are the float32
    `weights`, constants, and their gradients. Any operation that the kernel lacks is refused by name.
    """
    launch = importlib.import_module("foxhunt_kernels.triton.rows.launch")  # Triton is an optional extra
    return launch.over_rows(function, weights, batches, batch)  # type: ignore[no-any-return]

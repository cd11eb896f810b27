"""The loops, on any back end.

Every leaf of `state` is `[lanes]`. A leaf of `inputs` is `[bars]` if the lanes share it, else `[bars, lanes]`, and a
leaf of `params` is `[]` or `[lanes]`. The functions see scalars, and are compiled once each, so define them once.
"""

import importlib
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from foxhunt_kernels.interface import Head, Scorer, keep_all


def _loops_of(backend: str) -> Any:
    """Imported on first use, since Triton is an optional extra and the others are slow to import."""
    return importlib.import_module(f"foxhunt_kernels.{backend}.loops")


def replay(
    step: Callable,
    state: Any,
    inputs: Any,
    params: Any,
    *,
    backend: str,
    record_at: np.ndarray | None = None,
    keep: Callable = keep_all,
) -> tuple[Any, Any]:
    """Scans `step(state, inputs_t, params) -> (state, record)` over the bars.

    Returns `keep(final state)`, and the records as `[bars, lanes]`: of all bars, or of those that the mask `record_at`
    picks. `keep` selects leaves; what neither they nor the records depend on is never computed.
    """
    loops = _loops_of(backend)
    if record_at is None:
        return loops.replay(step, state, inputs, params, keep=keep)

    if not record_at.any():  # no back end can write to an array of no rows, so record one bar and drop it
        first_bar = np.arange(len(record_at)) == 0
        final, records = replay(step, state, inputs, params, backend=backend, record_at=first_bar, keep=keep)
        return final, jax.tree.map(lambda leaf: leaf[:0], records)

    # Each bar gets the row of the records that it is written to. One that is not recorded points past the last row.
    row_count = int(record_at.sum())
    rows = np.where(record_at, np.cumsum(record_at, dtype=np.int32) - 1, row_count).astype(np.int32)
    return loops.replay(step, state, inputs, params, keep=keep, rows=rows, row_count=row_count)


def scan(step: Callable, state: Any, inputs: Any, params: Any, *, backend: str) -> tuple[Any, Any]:
    """`replay` with no lanes. On a GPU it is one launch, where `lax.scan` would be several for every step."""
    one_lane = jax.tree.map(lambda leaf: leaf[None], state)
    results = replay(step, one_lane, inputs, params, backend=backend)
    return jax.tree.map(lambda leaf: leaf[..., 0], results)


def act(
    observe: Callable, step: Callable, state: Any, inputs: Any, params: Any, head: Head, *, backend: str
) -> tuple[Any, Any]:
    """`replay` with a policy in the loop.

    At each bar `observe(state, inputs_t, params)` gives a tree of float32 features, `head` turns them into a tuple
    of scores, and `step(state, inputs_t, params, scores)` chooses and acts.
    """
    return _loops_of(backend).act(observe, step, state, inputs, params, head)


def steer(
    observe: Callable, step: Callable, state: Any, inputs: Any, params: Any, policy: Scorer, *, backend: str
) -> tuple[Any, Any]:
    """`act` with any network: XLA runs it at each bar, and a kernel steps and observes between.

    Call it inside a jitted function, with a `traceable` back end.
    """
    return _loops_of(backend).steer(observe, step, state, inputs, params, policy)

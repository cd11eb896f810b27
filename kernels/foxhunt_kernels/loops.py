"""The loops, on any back end.

Every leaf of `state` is `[lanes]`. A leaf of `inputs` is `[bars]` if the lanes share it, else `[bars, lanes]`, and a
leaf of `params` is `[]` or `[lanes]`. The functions see scalars, and are compiled once each, so define them once.
"""

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np


class Head(NamedTuple):
    """One hidden layer: `scores = relu(context + features @ mixing) @ scoring + bias`.

    The products are taken in the weights' type, float32 or bfloat16, and summed in float32.
    """

    context: Any  # f32[bars, hidden] or f32[bars, lanes, hidden]: all that does not depend on the state
    mixing: Any  # [features, hidden]
    scoring: Any  # [hidden, scores]
    bias: Any  # f32[scores]


class Scorer(NamedTuple):
    """Any network: `score(context_t, features)` takes `[features, lanes]` to `[scores, lanes]`, both float32."""

    score: Callable[[Any, jax.Array], jax.Array]
    context: Any  # a tree of [bars, ...]
    scores: int


def everything(state: Any) -> Any:
    return state


def _loops(backend: str) -> Any:
    return importlib.import_module(f"foxhunt_kernels.{backend}_loops")


def replay(
    step: Callable,
    state: Any,
    inputs: Any,
    params: Any,
    *,
    backend: str,
    record_at: np.ndarray | None = None,
    keep: Callable = everything,
) -> tuple[Any, Any]:
    """Scans `step(state, inputs_t, params) -> (state, record)` over the bars.

    Returns `keep(final state)`, and the records as `[bars, lanes]`: of all bars, or of those that the mask `record_at`
    picks. `keep` selects leaves; what neither they nor the records depend on is never computed.
    """
    rows, count = None, None
    if record_at is not None and not record_at.any():  # no back end has arrays of no rows to write to
        first = np.arange(len(record_at)) == 0
        final, records = replay(step, state, inputs, params, backend=backend, record_at=first, keep=keep)
        return final, jax.tree.map(lambda leaf: leaf[:0], records)
    if record_at is not None:
        count = int(record_at.sum())
        rows = np.where(record_at, np.cumsum(record_at, dtype=np.int32) - 1, count).astype(np.int32)
    return _loops(backend).replay(step, keep, count, state, inputs, params, rows)


def scan(step: Callable, state: Any, inputs: Any, params: Any, *, backend: str) -> tuple[Any, Any]:
    """`replay` with no lanes. On a GPU it is one launch, where `lax.scan` would be several for every step."""
    results = replay(step, jax.tree.map(lambda leaf: leaf[None], state), inputs, params, backend=backend)
    return jax.tree.map(lambda leaf: leaf[..., 0], results)


def step_once(step: Callable, state: Any, inputs: Any, params: Any, *, backend: str) -> tuple[Any, Any]:
    """One step of every lane, for a caller that must act in between. Leaves of `inputs` are `[]` or `[lanes]`."""
    state, records = replay(step, state, jax.tree.map(lambda leaf: leaf[None], inputs), params, backend=backend)
    return state, jax.tree.map(lambda leaf: leaf[0], records)


def act(
    observe: Callable, step: Callable, state: Any, inputs: Any, params: Any, head: Head, *, backend: str
) -> tuple[Any, Any]:
    """`replay` with a policy in the loop.

    At each bar `observe(state, inputs_t, params)` gives a tree of float32 features, `head` turns them into a tuple
    of scores, and `step(state, inputs_t, params, scores)` chooses and acts.
    """
    return _loops(backend).act(observe, step, state, inputs, params, head)


def steer(
    observe: Callable, step: Callable, state: Any, inputs: Any, params: Any, policy: Scorer, *, backend: str
) -> tuple[Any, Any]:
    """`act` with a network that no kernel holds. Call it in a jitted function, with a `traceable` back end."""
    return _loops(backend).steer(observe, step, state, inputs, params, policy)

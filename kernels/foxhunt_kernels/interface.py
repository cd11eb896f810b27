"""What callers hand to the loops, and the loops hand on to each back end."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax


class Head(NamedTuple):
    """A policy's last hidden layer, which is small enough to run inside a kernel.

    `scores = relu(context + features @ mixing) @ scoring + bias`. The products are taken in the weights' type, float32
    or bfloat16, and summed in float32.
    """

    context: Any  # f32[bars, hidden] or f32[bars, lanes, hidden]: all that does not depend on the state
    mixing: Any  # [features, hidden]
    scoring: Any  # [hidden, scores]
    bias: Any  # f32[scores]


class Scorer(NamedTuple):
    """Any network: `score(context_t, features)` takes `[features, lanes]` to `[scores, lanes]`, both float32."""

    score: Callable[[Any, jax.Array], jax.Array]
    context: Any  # a tree of [bars, ...]
    scores: int  # how many there are for each lane


def keep_all(state: Any) -> Any:
    """The default `keep` of a replay."""
    return state

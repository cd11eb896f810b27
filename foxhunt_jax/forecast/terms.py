"""The terms that a forecast is a sum of, and their moving averages. A term is a product of up to three factors."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import ArrayLike, NDArray

from foxhunt_jax.features.scaling import CLIP
from foxhunt_kernels.numba_cache import compiled

MOST_FACTORS = 3
BEYOND_ANY = 2 * CLIP  # an end of a range that no standardised feature reaches
TINY = np.float32(1e-12)  # keeps a fading average out of the subnormal numbers, which are slow


class Factor(NamedTuple):
    """A function of one standardised feature. The fields are numbers, or arrays of many factors.

    It is the feature clipped to a range, which makes a line or a hinge; or a step, which is 1 in the range and 0
    outside. `centre` is then taken off.
    """

    feature: Any  # i32
    low: Any = -BEYOND_ANY  # f32
    high: Any = BEYOND_ANY
    centre: Any = 0.0
    is_step: Any = False

    def take(self, indices: Any) -> "Factor":
        return Factor(*(np.asarray(field)[indices] for field in self))


Term = tuple[Factor, ...]  # sorted; the empty term is the constant
ONE = Factor(feature=0, low=1.0, high=1.0)  # reads no feature, and fills a term that has fewer factors


def stack_factors(factors: Sequence[Factor]) -> Factor:
    feature, low, high, centre, is_step = np.array(factors, np.float32).reshape(-1, len(Factor._fields)).T.copy()
    return Factor(feature.astype(np.int32), low, high, centre, is_step != 0)


def stack_terms(terms: Sequence[Term]) -> Factor:
    """`[terms, MOST_FACTORS]`."""
    padded = [factor for term in terms for factor in (*term, *[ONE] * (MOST_FACTORS - len(term)))]
    return Factor(*(field.reshape(-1, MOST_FACTORS) for field in stack_factors(padded)))


def factor_values(factors: Factor, value: Any) -> Any:
    """`value` is each factor's own feature. It may be traced by JAX."""
    clipped = value.clip(factors.low, factors.high)
    if not np.any(factors.is_step):
        return clipped - factors.centre
    is_inside = (clipped == value).astype(np.float32)
    return value.__array_namespace__().where(factors.is_step, is_inside, clipped) - factors.centre


def term_values(terms: Factor, x: Any) -> Any:
    """`[bars, terms]`, from standardised `[bars, features]`."""
    values = factor_values(terms, x[:, terms.feature])
    return values[..., 0] * values[..., 1] * values[..., 2]


def decay_of(spans: ArrayLike) -> NDArray[np.float32]:
    """The share of an exponential moving average that is left a bar later. A span of 1 leaves nothing."""
    return (1 - 2 / (np.array(spans, np.float64) + 1)).astype(np.float32)


@register_jitable
def next_average(average: Any, value: Any, decay: Any) -> Any:
    return value + decay * (average - value)


@compiled
def moving_averages(start: NDArray, values: NDArray, decays: NDArray) -> NDArray:
    """Of each column of `[bars, columns]`, with a decay and a starting average of its own."""
    out = np.empty_like(values)
    averages = start.copy()
    for t in range(len(values)):
        for i in range(len(averages)):
            averages[i] = next_average(averages[i], values[t, i], decays[i])
            out[t, i] = averages[i]
    return out

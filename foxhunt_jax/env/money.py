"""Exact money in two int32 limbs.

float32 is millions of dollars off after ten million bars, and int64 wraps silently wherever JAX's x64 mode ends.
The sums, comparisons and approximations use plain operators, so on the host they also take NumPy arrays.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from chex import Array
from numpy.typing import ArrayLike, NDArray

UNITS_PER_DOLLAR = 10_000
_LOW_BITS = 14
_LOW_MASK = 2**_LOW_BITS - 1


class Money(NamedTuple):
    """`high × 2¹⁴ + low` units of $0.0001, which reaches ±$3.5 billion."""

    high: Array  # i32[]
    low: Array  # i32[], from 0 to 2¹⁴ − 1


ZERO = Money(np.int32(0), np.int32(0))


def from_units(units: NDArray[np.int64]) -> Money:
    """On the host. The limbs stay int64, so they hold amounts that the step's could not."""
    return Money(units >> _LOW_BITS, units & _LOW_MASK)


def from_dollars(dollars: ArrayLike) -> Money:
    """On the host."""
    units = np.rint(np.asarray(dollars, np.float64) * UNITS_PER_DOLLAR).astype(np.int64)
    high, low = from_units(units)
    return Money(high.astype(np.int32), low.astype(np.int32))


def to_units(amount: Money) -> NDArray[np.int64]:
    """On the host, exactly."""
    units = np.left_shift(np.asarray(amount.high), _LOW_BITS, dtype=np.int64)
    units += np.asarray(amount.low)
    return units


def to_word(amount: Money) -> Array:
    """In units, as one int32, of an amount that fits."""
    return (amount.high << _LOW_BITS) + amount.low


def _carry(high: Array, low: Array) -> Money:
    return Money(high + (low >> _LOW_BITS), low & _LOW_MASK)


def add(a: Money, b: Money) -> Money:
    return _carry(a.high + b.high, a.low + b.low)


def subtract(a: Money, b: Money) -> Money:
    return _carry(a.high - b.high, a.low - b.low)


def add_multiples(amount: Money, *terms: tuple[Array, Money]) -> Money:
    """`amount + Σ count × unit`, for up to seven terms. A count is split too, so that no product of low limbs wraps."""
    high, low = amount
    for count, unit in terms:
        high = high + (count * unit.high + (count >> _LOW_BITS) * unit.low)
        low = low + (count & _LOW_MASK) * unit.low
    return _carry(high, low)


def is_less(a: Money, b: Money) -> Array:
    return subtract(a, b).high < 0


def is_positive(amount: Money) -> Array:
    return (amount.high >= 0) & ((amount.high | amount.low) != 0)


def where(condition: Array, a: Money, b: Money) -> Money:
    return Money(jnp.where(condition, a.high, b.high), jnp.where(condition, a.low, b.low))


def maximum(a: Money, b: Money) -> Money:
    return where(is_less(a, b), b, a)


def minimum(a: Money, b: Money) -> Money:
    return where(is_less(a, b), a, b)


def approximate(amount: Money) -> Array:
    """In units, as float32. The product is exact, so it does not matter whether a compiler fuses it into the sum."""
    return amount.high.astype(np.float32) * 2.0**_LOW_BITS + amount.low.astype(np.float32)


def approximate_dollars(amount: Money) -> Array:
    return approximate(amount) * (1 / UNITS_PER_DOLLAR)

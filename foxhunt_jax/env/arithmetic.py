"""float32 arithmetic that gives the same bits on every back end, for the numbers that feed a decision.

Compilers differ on whether they fuse `a * b + c`, and GPUs divide approximately.
"""

import jax.numpy as jnp
from chex import Array

from foxhunt_kernels import sometimes

_LARGEST_QUOTIENT = 2.0**20  # an approximate division is off by less than 1 up to here


def unfused(product: Array) -> Array:
    """`product`, rounded before it enters a sum. The minimum changes no value, but no compiler fuses through it."""
    return jnp.minimum(product, 3e38)


def quotient(dividend: Array, divisor: Array) -> Array:
    """`floor(dividend / divisor)` as int32, for operands that are not negative. It saturates near 2²⁰."""
    divisor = jnp.maximum(divisor, 1e-30)
    estimate = jnp.int32(jnp.minimum(dividend / divisor, _LARGEST_QUOTIENT))
    is_too_low = jnp.float32(estimate + 1) * divisor <= dividend
    is_too_high = jnp.float32(estimate) * divisor > dividend
    return estimate + jnp.int32(is_too_low) - jnp.int32(is_too_high)


def reciprocal(count: Array) -> Array:
    """`1 / count`, for a count from 1 to about 100,000. A whole quotient estimates it, and Newton steps refine that."""
    divisor = jnp.float32(count)

    def refine(estimate: Array) -> Array:
        return estimate + unfused(estimate * (1 - unfused(divisor * estimate)))

    # The half keeps this further from a whole number than any division errs, so it needs no correction.
    whole = jnp.int32((_LARGEST_QUOTIENT + 0.5) / divisor)
    estimate = refine(jnp.float32(whole) * (1 / _LARGEST_QUOTIENT))
    return sometimes(count > 256, lambda estimate: refine(refine(estimate)), estimate)


def rounded_ratio(numerator: Array, denominator: Array) -> Array:
    """`numerator / denominator` of two int32, rounded half away from zero. The denominator is positive."""
    size = quotient(jnp.float32(2 * jnp.abs(numerator) + denominator), jnp.float32(2 * denominator))
    return jnp.where(numerator < 0, -size, size)


def move_toward(mean: Array, sample: Array, weight: Array | float) -> Array:
    """One update of a moving mean."""
    return mean + unfused(weight * (sample - mean))


def sign(x: Array) -> Array:
    """-1, 0 or 1, of an int32."""
    return jnp.clip(x, -1, 1)

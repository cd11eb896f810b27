import chex
import jax
import numpy as np

import foxhunt_kernels as kernels
from foxhunt_jax.env import arithmetic


class TestArithmetic(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_quotient_rounds_down_and_is_right_at_whole_numbers(self):
        dividend, divisor = np.float32([0, 6, 5.9999995, 49, 1e12]), np.float32([3, 3, 3, 49, 1e7])
        assert self.variant(arithmetic.quotient)(dividend, divisor).tolist() == [0, 2, 1, 1, 100_000]

    @chex.variants(with_jit=True, without_jit=True)
    def test_quotient_saturates_and_never_wraps(self):
        quotients = self.variant(arithmetic.quotient)(np.float32([1e30, 1, 0]), np.float32([1, 0, 0]))
        assert quotients.tolist() == [2**20 + 1, 2**20 + 1, 0]

    @chex.variants(with_jit=True, without_jit=True)
    def test_a_half_rounds_away_from_zero(self):
        ratios = self.variant(arithmetic.rounded_ratio)(np.int32([-10, -6, -2, -1, 0, 1, 2, 6, 10]), np.int32(4))
        assert ratios.tolist() == [-3, -2, -1, 0, 0, 0, 1, 2, 3]

    @chex.variants(with_jit=True, without_jit=True)
    def test_a_mean_moves_by_its_weight(self):
        assert self.variant(arithmetic.move_toward)(np.float32(10), np.float32(2), 0.25) == 8


def test_reciprocal_is_as_good_as_a_float32_division():
    counts = np.arange(1, 100_002, dtype=np.int32)

    reciprocals = jax.jit(jax.vmap(arithmetic.reciprocal))(counts)

    np.testing.assert_allclose(reciprocals, 1 / counts, rtol=2**-23)
    assert reciprocals[np.array([0, 1, 3])].tolist() == [1, 0.5, 0.25]


def decide(state, numbers, _):
    dividend, divisor, weight, count = numbers
    moved = arithmetic.move_toward(dividend, divisor, weight)
    return state, (arithmetic.quotient(dividend, divisor), moved, arithmetic.reciprocal(count))


def test_every_back_end_gives_the_same_bits_next_to_a_whole_quotient(backend, is_interpreted):
    rng, shape = np.random.default_rng(0), (2 if is_interpreted else 1000, 101)
    divisor, weight = rng.uniform(0.1, 1e6, shape).astype(np.float32), rng.random(shape, np.float32)
    whole = rng.integers(1, 100_000, shape, np.int32)
    dividend = ((whole.astype(np.float32) * divisor).view(np.int32) + rng.integers(-1, 2, shape, np.int32)).view("f4")
    arguments = decide, np.zeros(101, np.int32), (dividend, divisor, weight, whole), ()

    _, (quotient, moved, reciprocal) = kernels.replay(*arguments, backend=backend)

    np.testing.assert_array_equal(quotient, whole - (dividend < whole.astype(np.float32) * divisor))
    np.testing.assert_array_equal(moved, dividend + weight * (divisor - dividend))
    with jax.default_device(jax.devices("cpu")[0]):
        np.testing.assert_array_equal(reciprocal, kernels.replay(*arguments, backend="xla")[1][2])

import chex
import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from foxhunt_jax.env import money
from foxhunt_jax.env.money import Money

UNITS = st.integers(-(15 * 10**12), 15 * 10**12) | st.integers(-(2**15), 2**15)  # up to $1.5 billion


def of(units):
    return Money(np.int32(units >> 14), np.int32(units % 2**14))


@jax.jit
def compare(a, b):
    return money.add(a, b), money.subtract(a, b), money.is_less(a, b), money.is_positive(a)


class TestLimbs(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_a_sum_carries_into_the_high_limb(self):
        assert self.variant(money.add)(of(2**14 - 1), of(1)) == (1, 0)

    @chex.variants(with_jit=True, without_jit=True)
    def test_a_negative_amount_keeps_a_low_limb_that_is_not_negative(self):
        assert self.variant(money.subtract)(of(0), of(1)) == (-1, 2**14 - 1)

    @chex.variants(with_jit=True, without_jit=True)
    def test_a_million_zn_ticks_are_exact_at_a_billion_dollars(self):
        ticks = np.int32(1_000_001), money.from_dollars(15.625)
        assert money.to_units(self.variant(money.add_multiples)(money.from_dollars(1e9), ticks)) == 10_156_250_156_250

    @chex.variants(with_jit=True, without_jit=True)
    def test_seven_terms_of_the_largest_low_limbs_do_not_wrap(self):
        terms = [(np.int32(2**14 - 1), of(2**14 - 1))] * 7
        assert money.to_units(self.variant(money.add_multiples)(of(2**14 - 1), *terms)) == 1_878_835_206

    @chex.variants(with_jit=True, without_jit=True)
    def test_a_small_debt_is_approximated_with_no_cancellation_error(self):
        assert self.variant(money.approximate)(of(-3)) == -3


@given(UNITS)
def test_dollars_survive_the_round_trip(units):
    assert money.to_units(money.from_dollars(units / 10_000)) == units


@given(UNITS, UNITS)
def test_limbs_add_and_compare_as_integers_do(a, b):
    assert compare(of(a), of(b)) == (of(a + b), of(a - b), a < b, a > 0)
    assert not compare(of(a), of(a))[2]


@given(UNITS, st.integers(-(2**31) + 1, 2**31 - 1), st.data())
def test_any_count_of_a_unit_is_added_exactly(start, count, data):
    unit = data.draw(st.integers(0, 4 * 10**12 // max(abs(count), 1)))
    assert jax.jit(money.add_multiples)(of(start), (np.int32(count), of(unit))) == of(start + count * unit)

import chex
import jax
import numpy as np
import pytest

from foxhunt_jax.agents.optimizer import descend, init_optimizer

WEIGHTS = np.float32([1, 2])
FINITE, INFINITE = np.float32([1, -1]), np.float32([np.inf, 1])


def step_once(weights, optimizer, gradients):
    weights, optimizer, _ = descend(lambda *_: (gradients, ()), weights, optimizer, (), np.float32([0.1]), 10.0)
    return weights, optimizer


jitted_step = jax.jit(step_once)


class OptimizerTest(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_one_norm_clips_the_whole_gradient(self):
        weights, gradients = (np.float32(0), np.float32(0)), (np.float32(30), np.float32(40))

        _, optimizer = self.variant(step_once)(weights, init_optimizer(weights), gradients)

        chex.assert_trees_all_close(optimizer.adam.mu, np.float32([0.6, 0.8]))

    @chex.variants(with_jit=True, without_jit=True)
    def test_a_gradient_that_is_not_finite_is_skipped_and_counted(self):
        weights = np.float32([1, 2])
        before = init_optimizer(weights)

        same, after = self.variant(step_once)(weights, before, np.float32([np.inf, 1]))

        chex.assert_trees_all_equal((same, after.adam), (weights, before.adam))
        assert (after.skipped, after.skipped_in_a_row) == (1, 1)


def test_a_finite_gradient_whose_norm_overflows_is_skipped_too():
    same, after = jitted_step(WEIGHTS, init_optimizer(WEIGHTS), np.float32([1e30, 1]))

    assert same.tolist() == [1, 2]
    assert (after.skipped, after.adam.count) == (1, 0)


def test_no_number_of_skips_in_a_row_lets_a_bad_gradient_through():
    fresh = init_optimizer(WEIGHTS)
    exhausted = fresh._replace(guard=fresh.guard._replace(notfinite_count=np.int32(2**31 - 1)))

    same, _ = jitted_step(WEIGHTS, exhausted, INFINITE)

    assert same.tolist() == [1, 2]


def test_a_good_gradient_ends_the_skips_in_a_row_and_keeps_the_total():
    weights, optimizer = jitted_step(WEIGHTS, init_optimizer(WEIGHTS), INFINITE)
    weights, optimizer = jitted_step(weights, optimizer, FINITE)

    assert weights.tolist() == pytest.approx([0.9, 2.1], abs=1e-5)
    assert (optimizer.skipped, optimizer.skipped_in_a_row) == (1, 0)


def test_learners_side_by_side_skip_on_their_own():
    step_each = jax.jit(jax.vmap(step_once, in_axes=(None, None, 0)))

    weights, optimizer = step_each(WEIGHTS, init_optimizer(WEIGHTS), np.stack([FINITE, INFINITE]))

    np.testing.assert_allclose(weights, [[0.9, 2.1], [1, 2]], atol=1e-5)
    assert optimizer.skipped.tolist() == [0, 1]


def test_an_update_has_no_branch_for_a_gpu_to_wait_on():
    program = jax.make_jaxpr(step_once)(WEIGHTS, init_optimizer(WEIGHTS), FINITE)

    assert "cond[" not in str(program)

import chex
import jax
import numpy as np
import pytest

from foxhunt_jax.carry.clamp import clamp_rewards, init_clamp, update_clamp
from foxhunt_jax.carry.config import NormalizerConfig

CONFIG = NormalizerConfig()


def after(*rollouts, clamp=None, config=CONFIG):
    clamp = init_clamp(config) if clamp is None else clamp
    for rewards in rollouts:
        clamp, _ = update_clamp(clamp, np.array(rewards, np.float32), config)
    return clamp


class ClampTest(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_the_first_reward_of_a_sign_sets_its_cap(self):
        clamp, _ = self.variant(update_clamp)(init_clamp(CONFIG), np.float32([[10, 4, 0]]), CONFIG)

        chex.assert_trees_all_close(clamp.sides.max_ema, np.float32([10, 0]))
        chex.assert_trees_all_close(clamp.cap, np.float32([30, 0]))
        chex.assert_trees_all_close(clamp.gauge.envelope, np.float32(5))

    @chex.variants(with_jit=True, without_jit=True)
    def test_a_side_with_no_cap_yet_is_not_clamped(self):
        clamped = self.variant(clamp_rewards)(np.float32([30, 0]), np.float32([50, 20, -900]))

        chex.assert_trees_all_equal(clamped, np.float32([30, 20, -900]))


def test_early_steps_are_averaged_and_a_step_with_no_reward_of_a_sign_is_skipped():
    clamp = after([[10, -2], [20, 0], [0, 0], [60, -4]])

    np.testing.assert_allclose(clamp.sides.max_ema, [30, 3], rtol=1e-6)
    np.testing.assert_array_equal(clamp.sides.samples, [3, 2])


def test_once_settled_a_shock_counts_three_times_the_usual_and_moves_the_cap_by_six_in_a_thousand():
    settled = after(*[[[100, -100]]] * 200)

    shocked = after([[1e6, -100]], clamp=settled)

    np.testing.assert_allclose(shocked.sides.max_ema, [102, 100], rtol=1e-6)
    np.testing.assert_allclose(shocked.cap[0], 1.006 * settled.cap[0], rtol=1e-6)
    np.testing.assert_allclose(shocked.gauge.clip_rate_ema, 0.005, rtol=1e-6)


def test_a_side_first_seen_after_settling_still_gets_a_cap():
    assert after([[100, 0]] * 300, [[100, -50]]).cap[1] > 50


@pytest.mark.parametrize("target", [0.001, 0.05])
def test_the_margin_steers_the_clip_rate_to_its_target(target):
    config, rewards = NormalizerConfig(clip_rate_target=target), np.random.default_rng(0).normal(size=(100, 64, 256))

    clamp = after(*rewards[:90], config=config)
    _, each = update_clamp(clamp, np.float32(rewards[90:].reshape(-1, 256)), config)

    assert np.mean(each.gauge.clip_rate_ema) == pytest.approx(target, rel=0.5)


def test_the_clamp_is_the_same_on_every_back_end(backend):
    rewards = np.float32(np.random.default_rng(0).standard_t(2, (12, 8)))
    config = NormalizerConfig(settling_steps=4)

    def run(backend):
        return update_clamp(init_clamp(config), rewards, jax.tree.map(np.float32, config), backend)

    chex.assert_trees_all_close(run(backend), run("xla"), rtol=1e-5)

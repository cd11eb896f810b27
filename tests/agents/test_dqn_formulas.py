import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import foxhunt_jax as fx
from foxhunt_jax.agents.agent import Schedule
from foxhunt_jax.agents.dqn import formulas, schedules
from foxhunt_jax.agents.dqn.acting import epsilon_greedy_offsets
from foxhunt_jax.agents.dqn.categorical import TRADE_TERM_SCALE, support, trade_terms
from foxhunt_jax.agents.dqn.config import DQNConfig
from foxhunt_jax.agents.dqn.noisy import GroupedLinear, Noise, NoisyLinear, draw_noise, init_noisy
from foxhunt_jax.agents.dqn.targets import centre_of
from foxhunt_jax.env.actions import Action, Mask, best_action
from foxhunt_jax.env.observation import PortfolioFeatures
from foxhunt_jax.training.problem import make_agent

KEY = jax.random.key(0)
ORDER_SCORES = [9] * 6  # of the other two branches, which must never pass for exposures


def close(actual, expected, atol=1e-6):
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=atol)


class FormulaTest(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_the_projection_splits_a_return_between_its_neighbours_and_clips_at_the_ends(self):
        project, probabilities = self.variant(formulas.project), jnp.array([0.2, 0.5, 0.3])
        close(project(jnp.array([-0.25, 0.5, 1.25]), probabilities, support(3)), [0.05, 0.4, 0.55])
        close(project(jnp.array([-3.0, 0, 1]), probabilities, support(3)), [0.2, 0.5, 0.3])

    @chex.variants(with_jit=True, without_jit=True)
    def test_the_quantile_huber_loss_weighs_each_error_by_its_side(self):
        loss, quantiles, levels = self.variant(formulas.quantile_huber), jnp.array([0.0, 1]), jnp.array([0.25, 0.75])
        # The errors are −2 and 0.5 at the first level, and −3 and −0.5 at the second.
        close(loss(quantiles, levels, jnp.array([-2, 0.5]), 1.0), (1.125 + 0.03125 + 0.625 + 0.03125) / 4)
        close(loss(quantiles, levels, jnp.array([-2, 0.5]), 0.5), (1.3125 + 0.0625 + 0.6875 + 0.0625) / 4)

    @chex.variants(with_jit=True, without_jit=True)
    def test_the_expectile_loss_charges_more_for_falling_short(self):
        close(self.variant(formulas.expectile_loss)(jnp.array([2.0, -2]), 0.7), [2.8, 1.2])

    @chex.variants(with_jit=True, without_jit=True)
    def test_an_n_step_return_stops_at_a_breach_and_at_the_last_bar(self):
        returns, discounts, ends = self.variant(formulas.n_step_returns, static_argnums=2)(
            jnp.array([1.0, 2, 4, 8, 16, 32]), jnp.array([0.5, 0, 0.5, 0.5, 0.5, 0.5]), 3
        )
        close(returns, [2, 2, 12, 24, 32, 32])
        close(discounts, [0, 0, 0.125, 0.125, 0.25, 0.5])
        close(ends, [3, 4, 5, 6, 6, 6])

    @chex.variants(with_jit=True, without_jit=True)
    def test_the_best_exposure_is_one_that_the_mask_allows(self):
        scores, mask = jnp.array([[5.0, 1, 2, *ORDER_SCORES]] * 3), Mask(jnp.array([0, 1, 1]), jnp.array([2, 2, 1]))
        close(self.variant(formulas.best_exposure)(scores, mask), [0, 2, 1])

    @chex.variants(with_jit=True, without_jit=True)
    def test_each_branch_marks_its_own_choice(self):
        close(self.variant(formulas.multi_hot, static_argnums=1)(Action(2, 0, 1), 9), [0, 0, 1, 1, 0, 0, 0, 1, 0])

    @chex.variants(with_jit=True, without_jit=True)
    def test_an_ensemble_is_unsure_only_where_its_members_differ(self):
        uncertainty, mask = self.variant(formulas.ensemble_uncertainty), Mask(jnp.int32(0), jnp.int32(2))
        scores = jnp.array([[1.0, 0, 0, *ORDER_SCORES]] * 3 + [[0, 0, 5, *ORDER_SCORES]])
        close(uncertainty(scores, mask), [3, 0.25, 0.405639])
        close(uncertainty(scores[:3], mask), [0, 0, 0])

    @chex.variants(with_jit=True, without_jit=True)
    def test_a_steady_reward_is_centred_on_its_discounted_sum(self):
        close(self.variant(centre_of)(jnp.array([2, 3.8]), jnp.array([0.9, 0.81]), jnp.zeros(2)), 20)

    @chex.variants(with_jit=True, without_jit=True)
    def test_levels_beyond_the_cap_make_the_same_trade(self):
        account = PortfolioFeatures(*np.zeros(len(PortfolioFeatures._fields)))._replace(exposure=1, cap_lost=0.75)
        trade, size = self.variant(trade_terms, static_argnums=1)(jnp.array([account]), 5)[..., 0] / TRADE_TERM_SCALE
        close(trade, [-1.25, -1.25, -1, -0.75, 0])
        close(size, -trade)

    @chex.variants(with_jit=True, without_jit=True)
    def test_noise_on_a_weight_is_the_product_of_its_input_and_output_noise(self):
        mean = GroupedLinear(jnp.array([[[1.0, 2]]]), jnp.ones((1, 1, 1)))
        spread = GroupedLinear(jnp.ones((1, 1, 2)), jnp.ones((1, 1, 1)))
        layer = self.variant(NoisyLinear(mean, spread).__call__)
        x = jnp.array([[1.0, 1], [10, 10]])
        each_row = Noise(jnp.array([[1.0, 0], [-1, 1]]), jnp.array([[2.0, 3]]))
        close(layer(x), [[[22, 22]]])
        close(layer(x, each_row), [[[6, 55]]])
        close(layer(x, jax.tree.map(lambda noise: noise[..., :1], each_row)), [[[6, 6]]])


@given(st.lists(st.floats(-1, 1, width=32), min_size=5, max_size=5))
def test_the_projection_keeps_the_mass_and_the_mean(returns):
    probabilities = np.array([0.1, 0.2, 0.3, 0.15, 0.25])
    projected = formulas.project(jnp.array(returns), probabilities, support(7))
    close([projected.sum(), projected @ support(7)], [1, probabilities @ returns], atol=1e-5)


def test_noise_is_the_signed_root_of_a_normal_draw():
    noise = draw_noise(KEY, [init_noisy(KEY, (1, 4, 4), 1, 0.5)], 10_000)[0].inputs
    close([noise.mean(), np.mean(noise**2), np.mean(noise**4)], [0, np.sqrt(2 / np.pi), 1], atol=0.02)


def test_a_random_action_is_uniform_over_what_the_mask_allows():
    scores = np.eye(15)[[6, 9, 12]].sum(axis=0) + epsilon_greedy_offsets(KEY, (20_000, 15), 0.4)
    action = best_action(tuple(scores.T), Mask(5, 8))
    close(np.bincount(action.exposure) / 20_000, [0, 0, 0, 0, 0, 0.1, 0.7, 0.1, 0.1], atol=0.01)
    close(np.bincount(action.urgency) / 20_000, [0.6 + 0.4 / 3, 0.4 / 3, 0.4 / 3], atol=0.01)


@pytest.mark.parametrize(
    ("updates", "progress", "is_online", "rate"),
    [
        (0, 0, False, 1e-3),
        (20_000, 0.5, False, 9.025e-4),
        (0, 0.75, False, 5e-4),
        (10**7, 0, False, 1e-6),
        (10_000, 1, True, 9.5e-5),
    ],
)
def test_the_learning_rate_decays_cools_and_keeps_its_floor(updates, progress, is_online, rate):
    config = fx.Config.load("default", {"learner.online_rate_scale": 0.1, "dqn.cooldown_span": 0.5})
    schedule = Schedule(jnp.float32(progress), is_online, 0)
    close(schedules.learning_rate(updates, schedule, config.learner, config.dqn), rate, atol=0)


def test_epsilon_is_only_the_boost_until_noisy_layers_are_off():
    schedule, fallback = Schedule(0.5, False, 0.05), DQNConfig(noisy=False, epsilon_start=0.3, epsilon_end=0.1)
    close([schedules.epsilon(schedule, config) for config in (DQNConfig(), fallback)], [0.05, 0.25])


def test_beta_rises_to_one():
    close([schedules.beta(Schedule(progress, False, 0), DQNConfig()) for progress in (0, 0.5, 1)], [0.4, 0.7, 1])


def test_a_soft_target_closes_its_share_for_each_update():
    close(schedules.update_target(0.0, 8.0, 2, DQNConfig(batches=2, target_rate=0.5)), 6)


def test_a_hard_target_is_copied_after_each_round_that_passes_its_period():
    config = DQNConfig(batches=4, target_update="hard", target_period=10)
    close([schedules.update_target(0.0, 1.0, updates, config) for updates in range(4, 28, 4)], [0, 0, 1, 0, 1, 0])


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("dqn.cvar=0.25", "needs dqn.iqn = true"),
        ("dqn.capacity=100", "dqn.capacity must hold a rollout.* 1024"),
        ("dqn.batch_size=2000", "dqn.batch_size cannot exceed a rollout.* 1024"),
    ],
)
def test_settings_that_do_not_fit_together_are_refused(setting, message):
    with pytest.raises(fx.InputError, match=message):
        make_agent(fx.Config.load("default", ["train.agent=dqn", "learner.lanes=16", setting]))

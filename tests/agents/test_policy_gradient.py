import chex
import numpy as np

from foxhunt_jax.agents.policy_gradient import clipped_surrogate, generalized_advantages, log_probability_and_entropy
from foxhunt_jax.env.actions import Action, Mask

SCORES = np.log(np.float32([1, 2, 5, 1, 1, 2, 1, 1, 1]))


class FormulaTest(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_advantages_bootstrap_from_the_last_value_and_stop_at_a_termination(self):
        rewards, discounts, values = np.float32([1, 2, 3]), np.float32([0.5, 0, 0.5]), np.float32([1, 4, 2, 10])

        advantages = self.variant(generalized_advantages)(rewards, discounts, values, 0.5)

        chex.assert_trees_all_close(advantages, np.float32([1.5, -2, 6]))

    @chex.variants(with_jit=True, without_jit=True)
    def test_the_branches_add_up(self):
        log_p, entropy = self.variant(log_probability_and_entropy)(SCORES, Mask(0, 2), Action(1, 2, 0))

        chex.assert_trees_all_close(np.exp(log_p), 2 / 8 * 2 / 4 * 1 / 3, rtol=1e-5)
        chex.assert_trees_all_close(entropy, 0.900256 + 1.039721 + 1.098612, rtol=1e-5)

    @chex.variants(with_jit=True, without_jit=True)
    def test_a_frozen_exposure_is_certain_and_has_no_entropy(self):
        log_p, entropy = self.variant(log_probability_and_entropy)(SCORES, Mask(1, 1), Action(1, 2, 0))

        chex.assert_trees_all_close((np.exp(log_p), entropy), (1 / 6, 1.039721 + 1.098612), rtol=1e-5)

    @chex.variants(with_jit=True, without_jit=True)
    def test_the_surrogate_is_clipped_only_where_that_lowers_it(self):
        surrogate = self.variant(clipped_surrogate)(
            np.log(np.float32([2, 2, 0.5, 0.5])), np.float32([1, -1, 1, -1]), 0.2
        )

        chex.assert_trees_all_close(surrogate, np.float32([1.2, -2, 0.5, -0.8]))

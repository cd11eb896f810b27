import chex
import numpy as np

from foxhunt_jax.carry.config import NormalizerConfig
from foxhunt_jax.carry.popart import PopArt, init_popart, preserve_outputs, update_popart

CONFIG = NormalizerConfig()


class PopArtTest(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_each_batch_counts_as_one_sample(self):
        popart, sigma = self.variant(update_popart)(init_popart(), np.float32([[1, 3], [5, 7]]), np.zeros(2), CONFIG)

        chex.assert_trees_all_close((popart.mean, popart.variance), (4.0, 5.0))
        chex.assert_trees_all_close(sigma, np.float32([1, 5**0.5]))

    @chex.variants(with_jit=True, without_jit=True)
    def test_the_envelope_is_a_floor_that_sigma_climbs_to_slowly_once_settled(self):
        settled = PopArt(*np.float32([0, 1, 10, 200]))

        _, sigma = self.variant(update_popart)(settled, np.zeros((3, 2), "f4"), np.float32([500, 500, 7]), CONFIG)

        chex.assert_trees_all_close(sigma, np.float32([10.06, 10.12036, 7]))

    @chex.variants(with_jit=True, without_jit=True)
    def test_rescaling_the_output_layer_moves_no_prediction(self):
        old, new = PopArt(*np.float32([10, 0, 2, 1])), PopArt(*np.float32([-4, 0, 8, 2]))

        kernel, bias = self.variant(preserve_outputs)(np.float32(3), np.float32(1), old, new)

        chex.assert_trees_all_close((kernel, bias), (0.75, 2.0))
        chex.assert_trees_all_close(new.to_dollars(5 * kernel + bias), old.to_dollars(5 * 3 + 1.0))

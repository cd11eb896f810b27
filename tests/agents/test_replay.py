import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foxhunt_jax.agents import replay

KEY = jax.random.key(0)


def ring_of(priorities):
    """Each item is its slot. A priority of 0 is an empty one."""
    return replay.Replay(jnp.arange(len(priorities)), jnp.log(jnp.asarray(priorities, jnp.float32)), np.int32(0))


def many_draws(ring, runs, batches, batch_size):
    return jax.jit(jax.vmap(lambda key: replay.sample(ring, key, batches, batch_size)))(jax.random.split(KEY, runs))


class RingTest(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_new_items_overwrite_the_oldest(self):
        ring = replay.init_replay(np.int32(0), 5)
        for items in ([1, 2, 3], [4, 5, 6]):
            ring = self.variant(replay.add)(ring, jnp.array(items))
        assert (ring.items.tolist(), ring.cursor) == ([6, 2, 3, 4, 5], 1)

    @chex.variants(with_jit=True, without_jit=True)
    def test_a_new_item_takes_the_mean_priority(self):
        ring = self.variant(replay.add)(ring_of([0, 1, 5, 0]), jnp.array([7]))
        np.testing.assert_allclose(np.exp(ring.log_priority), [3, 1, 5, 0], rtol=1e-6)

    @chex.variants(with_jit=True, without_jit=True)
    def test_a_priority_fades_until_it_is_set_again(self):
        ring = self.variant(replay.decay_priorities)(ring_of([1, 1, 0]), 0.9, 15_000 / 10_000)
        ring = self.variant(replay.set_priorities)(ring, jnp.array([1, 1]), jnp.array([0.25, 0.5]))
        np.testing.assert_allclose(np.exp(ring.log_priority), [0.8538, 0.5, 0], atol=5e-5)

    @chex.variants(with_jit=True, without_jit=True)
    def test_beta_sets_how_far_weights_undo_the_chances(self):
        weigh, chance = self.variant(replay.importance_weights), jnp.array([0.2, 0.8])
        np.testing.assert_allclose(
            [weigh(chance, beta) for beta in (0, 0.5, 1)], [[1, 1], [4 / 3, 2 / 3], [1.6, 0.4]], rtol=1e-6
        )


def test_more_items_than_slots_are_refused():
    with pytest.raises(ValueError, match="3 items do not fit"):
        replay.add(replay.init_replay(np.int32(0), 2), jnp.arange(3))


def test_single_draws_come_in_proportion_to_priority():
    slots = many_draws(ring_of([1, 2, 0, 3, 4]), 400_000, 1, 1).slots
    np.testing.assert_allclose(np.bincount(slots.ravel()) / 400_000, [0.1, 0.2, 0, 0.3, 0.4], atol=0.003)


def test_an_item_is_in_a_sample_as_often_as_its_stated_chance():
    priorities = np.repeat([1.0, 4, 16, 64], 250)
    slots, chance = many_draws(ring_of(priorities), 200, 50, 8)
    group = np.asarray(slots) // 250
    stated = np.array([chance[group == each].mean() for each in range(4)])
    np.testing.assert_allclose(np.bincount(group.ravel()) / (200 * 250), stated, atol=0.005)
    assert 250 * stated.sum() == pytest.approx(50 * 8, rel=0.01)


def test_weighted_estimates_find_the_true_mean_where_plain_weights_miss_it():
    priorities = np.where(np.arange(2000) < 20, 100.0, 1.0)
    slots, chance = many_draws(ring_of(priorities), 200, 50, 8)
    is_top, plain = slots < 20, 1 / priorities[slots]
    assert np.mean(is_top * jax.vmap(replay.importance_weights, (0, None))(chance, 1)) == pytest.approx(0.01, rel=0.03)
    assert np.sum(is_top * plain) / plain.sum() < 0.001


def test_every_batch_of_a_sample_has_the_same_mix_of_priorities():
    slots = many_draws(ring_of(np.repeat([1.0, 50], 500)), 100, 10, 60).slots
    assert np.ptp(np.mean(slots >= 500, axis=(0, 2))) < 0.03


draw_four_by_four = jax.jit(lambda ring, key: replay.sample(ring, key, 4, 4))


@settings(max_examples=50)
@given(st.lists(st.floats(-60, 60), min_size=4, max_size=24), st.integers(0, 1000))
def test_no_item_comes_twice_until_too_few_are_left(log_priorities, seed):
    filled = len(log_priorities)
    ring = ring_of(np.pad(np.exp(log_priorities), (0, 24 - filled)))
    slots, chance = map(np.asarray, draw_four_by_four(ring, jax.random.key(seed)))
    distinct = min(filled // 4, 4)
    assert len(np.unique(slots[:distinct])) == 4 * distinct
    assert all(len(set(batch)) == 4 for batch in slots)
    assert slots.max() < filled
    assert np.all((chance > 0) & (chance <= 1))


def test_when_every_item_is_drawn_each_was_certain():
    slots, chance = replay.sample(ring_of([1, 2, 3, 4]), KEY, 3, 2)
    assert sorted(slots[:2].ravel()) == [0, 1, 2, 3]
    assert np.all(chance == 1)


def test_after_a_billion_updates_an_old_item_is_still_drawn_and_an_empty_slot_is_not():
    def run(ring, key):
        slots = replay.sample(ring, key, 2, 2).slots
        priorities = jnp.exp(10 * jax.random.normal(key, slots.shape))
        return replay.set_priorities(replay.decay_priorities(ring, 0.9, 10), slots, priorities), slots

    ring, slots = jax.lax.scan(run, ring_of([1, 0] * 6), jax.random.split(KEY, 10_000))
    assert np.all(slots % 2 == 0)
    assert sorted(replay.sample(ring, KEY, 1, 6).slots[0]) == [0, 2, 4, 6, 8, 10]

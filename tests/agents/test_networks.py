import chex
import jax
import numpy as np
import pytest

from foxhunt_jax.agents.config import LearnerConfig, NetworkConfig
from foxhunt_jax.agents.networks import PORTFOLIO_FEATURES, concatenate_heads, init_head
from foxhunt_jax.agents.towers import make_tower, run_tower, scheduled_dropout

KEY, X = jax.random.key(0), np.float32(np.random.default_rng(0).normal(size=(12, 3)))


@pytest.mark.parametrize(("tower", "moved"), [("mlp", [5]), ("attention", [2, 3, 4, 5])])
def test_a_bar_reaches_only_the_outputs_whose_window_holds_it(tower, moved):
    network = jax.jit(make_tower, static_argnums=0)(3, NetworkConfig(tower=tower, width=8, attention_bars=4), KEY)
    run = jax.jit(run_tower)

    differs = run(network, X) != run(network, X + (np.arange(12) == 5)[:, None])

    assert np.flatnonzero(differs.any(axis=1)).tolist() == moved


def test_dropout_acts_in_training_alone_and_ends_with_it():
    config = NetworkConfig(width=8, dropout=0.5)
    tower = make_tower(3, config, KEY)
    at_start, at_end = (
        run_tower(tower, X, dropout=scheduled_dropout(config, progress, KEY)) for progress in (0.0, 1.0)
    )

    assert not np.allclose(at_start, run_tower(tower, X))
    chex.assert_trees_all_close(at_end, run_tower(tower, X))


def test_concatenated_heads_give_the_outputs_of_each():
    first = init_head(KEY, 3, 8, 5)
    second = init_head(jax.random.key(1), 3, 4, 1)
    features = np.ones((12, PORTFOLIO_FEATURES))

    outputs = concatenate_heads(first, second)(X, features)

    chex.assert_trees_all_close(outputs, np.hstack([first(X, features), second(X, features)]), atol=1e-6)


@pytest.mark.parametrize(("lanes", "shared"), [(32, 1), (128, 1), (255, 1), (1000, 4), (1024, 8), (8192, 64)])
def test_lanes_beyond_the_stretches_share_them(lanes, shared):
    assert LearnerConfig(lanes=lanes).lanes_per_stretch == shared


def test_attention_over_a_year_of_bars_needs_memory_in_proportion_to_them():
    config, bars = NetworkConfig(tower="attention"), jax.ShapeDtypeStruct((350_000, 3), np.float32)
    tower = jax.eval_shape(lambda: make_tower(3, config, KEY))

    needed = jax.jit(run_tower).lower(tower, bars).compile().memory_analysis().temp_size_in_bytes

    assert needed < 350_000 * 3 * config.attention_bars * config.width * 4

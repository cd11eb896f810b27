"""PPO's generated kernel against autodiff. With no GPU it runs in Triton's interpreter."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from foxhunt_jax.agents import fused
from foxhunt_jax.agents.config import NetworkConfig, PPOConfig
from foxhunt_jax.agents.optimizer import init_optimizer
from foxhunt_jax.agents.ppo import PPOLearner
from foxhunt_jax.agents.towers import run_tower
from tests.agents.ppo_gradients import MINIBATCHES, SCHEDULE, STEP, by_autodiff, by_kernel, make_case
from tests.conftest import HAS_GPU, IS_SLOW

pytestmark = pytest.mark.parametrize("backend", ["triton"], indirect=True)
slow = pytest.mark.skipif(not (IS_SLOW or HAS_GPU), reason="long for Triton's interpreter; set FOXHUNT_TEST_SLOW=1")
on_a_gpu = pytest.mark.skipif(not HAS_GPU, reason="too long for Triton's interpreter")


def largest_error(actual, expected):
    """Of any leaf, as a share of its norm."""
    errors = jax.tree.map(lambda a, b: np.linalg.norm(a - b) / np.linalg.norm(b), actual, expected)
    return np.max(jax.tree.leaves(errors))


@pytest.mark.parametrize(
    ("settings", "lanes", "bars"),
    [
        pytest.param({"width": 24, "blocks": 2, "head_width": 20}, 2, 5, id="padded"),
        pytest.param({"tower": "attention", "attention_bars": 3, "dropout": 0.2}, 2, 4, id="outside", marks=slow),
        pytest.param({}, 1, 512, id="default", marks=on_a_gpu),
        pytest.param({"blocks": 2, "head_width": 64}, 4, 515, id="large_tiles", marks=on_a_gpu),
        pytest.param({"width": 64, "head_width": 64}, 8, 256, id="widest", marks=on_a_gpu),
    ],
)
def test_the_kernel_gives_the_gradients_and_metrics_of_autodiff(backend, settings, lanes, bars):
    case = make_case(NetworkConfig(**settings), lanes, bars)

    with jax.default_matmul_precision("highest"):
        assert largest_error(by_kernel(*case), by_autodiff(*case)) < 1e-4


@on_a_gpu
@pytest.mark.parametrize("width", [32, 128, 256])
def test_in_bfloat16_the_kernel_is_about_as_near_the_true_gradients_as_autodiff_and_repeats_every_bit(backend, width):
    agent, weights, batch = make_case(NetworkConfig(width=width, precision="bfloat16"), lanes=8, bars=256)
    with jax.default_matmul_precision("highest"):
        exact = by_autodiff(agent._replace(network=NetworkConfig(width=width)), weights, batch)

    gradients = by_kernel(agent, weights, batch)

    assert largest_error(gradients, exact) < 2 * largest_error(by_autodiff(agent, weights, batch), exact)
    assert largest_error(gradients, by_kernel(agent, weights, batch)) == 0


@pytest.mark.parametrize("width", [8, 40])
def test_the_kernel_gives_the_scores_and_values_of_the_network(backend, width):
    agent, weights, batch = make_case(NetworkConfig(width=width), lanes=2, bars=3)

    @jax.jit
    def both_ways(weights):
        tower_output = run_tower(weights.tower, batch.inputs)
        of_kernel = fused.scores_and_values(weights, agent.network, batch.inputs, tower_output, batch.features)
        return of_kernel, weights.scores_and_values(tower_output, batch.features)

    with jax.default_matmul_precision("highest"):
        assert largest_error(*both_ways(weights)) < 1e-4


@slow
def test_epochs_through_the_kernel_move_the_weights_as_those_through_autodiff_do(backend, monkeypatch):
    monkeypatch.setattr("foxhunt_kernels.backends.compute_capability", lambda: 9.0)
    agent, weights, batch = make_case(NetworkConfig(width=8), lanes=2, bars=4)
    agent = agent._replace(config=PPOConfig(minibatches=MINIBATCHES))

    @partial(jax.jit, static_argnames="backend")
    def moves(weights, batch, backend):
        learner = PPOLearner(weights, init_optimizer(weights))
        learner, _ = agent._run_epochs(learner, batch, SCHEDULE, jax.random.key(0), backend)
        return jax.tree.map(jnp.subtract, learner.weights, weights)

    with jax.default_matmul_precision("highest"):
        assert 0 < largest_error(moves(weights, batch, backend), moves(weights, batch, "xla")) < 1e-2


def test_an_input_that_is_not_a_number_reaches_the_gradient_so_that_the_update_is_skipped(backend):
    agent, weights, batch = make_case(NetworkConfig(width=24, blocks=2, head_width=20), lanes=2, bars=5)
    batch.features[STEP % MINIBATCHES, 0, 0, 0] = np.nan

    with jax.default_matmul_precision("highest"):
        _, metrics = gradients = by_kernel(agent, weights, batch)

    assert np.isnan(metrics["loss"])
    assert np.isnan(gradients[0].critic.output.bias).all()

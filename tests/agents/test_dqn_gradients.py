from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from foxhunt_jax.agents.config import LearnerConfig, NetworkConfig
from foxhunt_jax.agents.dqn.config import DQNConfig
from foxhunt_jax.agents.dqn.experience import Experience, StoredObservation
from foxhunt_jax.agents.dqn.heads import init_q_network
from foxhunt_jax.agents.dqn.losses import DQNBatch, joint_gradient
from foxhunt_jax.agents.dqn.targets import Targets, TowerOutputs, make_targets
from foxhunt_jax.agents.networks import PORTFOLIO_FEATURES
from foxhunt_jax.env.actions import Action, Mask
from foxhunt_jax.tracing import trace_floats

trace_floats(DQNConfig)

KEY, ROWS, WIDTH = jax.random.key(0), 4, 4
CONFIG = DQNConfig(atoms=3, iqn=True, iql=True, ensemble=True)
TOWER, ZEROS = np.eye(ROWS, WIDTH, dtype=np.float32), np.zeros(ROWS, np.int32)
OBSERVATION = StoredObservation(ZEROS, np.zeros((ROWS, PORTFOLIO_FEATURES), np.float32), Mask(ZEROS, ZEROS + 2))


@cache
def weights():
    return jax.jit(lambda: init_q_network(KEY, 2, 3, NetworkConfig(width=WIDTH, head_width=4), CONFIG))()


@jax.jit
def gradient_of(weights, learner, importance):
    targets = Targets(jnp.eye(3)[ZEROS], -jnp.ones(ROWS), -jnp.ones((ROWS, 8)), -jnp.ones(ROWS))
    batch = DQNBatch(
        inputs=None,
        features=OBSERVATION.features,
        mask=OBSERVATION.mask,
        action=Action(ZEROS, ZEROS, ZEROS),
        targets=targets,
        importance=jnp.full(ROWS, importance),
        key=KEY,
    )
    return joint_gradient(weights, lambda _: TOWER, batch, learner, CONFIG)[0]


def gradient(head, importance=1.0, **settings):
    return getattr(gradient_of(weights(), LearnerConfig(**settings), importance), head)


@pytest.mark.parametrize(("head", "share"), [("quantiles", 0.10), ("ensemble", 0.05)])
@pytest.mark.parametrize("clip_norm", [0.01, 0.1])
def test_an_auxiliary_head_gets_its_share_of_the_one_clip_norm(head, share, clip_norm):
    assert optax.tree.norm(gradient(head, gradient_clip_norm=clip_norm)) == pytest.approx(share * clip_norm, rel=1e-5)


@pytest.mark.parametrize("head", ["categorical", "quantiles", "ensemble"])
def test_the_one_entropy_coefficient_reaches_every_head_that_scores_actions(head):
    none, some, double = (gradient(head, entropy_coefficient=c, gradient_clip_norm=1e6) for c in (0.0, 50.0, 100.0))
    pulls = [float(optax.tree.norm(optax.tree.sub(each, none))) for each in (some, double)]
    assert pulls[0] > 0.01
    assert pulls[1] == pytest.approx(2 * pulls[0], rel=1e-3)


@pytest.mark.parametrize("head", ["categorical", "quantiles", "value", "ensemble"])
def test_importance_weights_reach_every_head(head):
    whole, half = (optax.tree.norm(gradient(head, importance, gradient_clip_norm=1e6)) for importance in (1.0, 0.5))
    assert half / whole == pytest.approx(0.5)


def preferring(exposure):
    """A network that is sure of the top atom for one exposure, and of the middle atom for the others."""
    plain = weights()._replace(quantiles=None, value=None, ensemble=None)
    output = plain.categorical.output.mean
    bias = np.zeros_like(output.bias)
    bias[-1, 1], bias[2 + exposure, 2] = 40, 90  # after the two trade terms
    layer = plain.categorical.output._replace(mean=output._replace(bias=bias))
    return plain._replace(categorical=plain.categorical._replace(output=layer))


@pytest.mark.parametrize(("double", "centre"), [(True, 0), (False, 1)])
def test_in_double_dqn_the_target_network_values_what_the_online_one_picks(double, centre):
    batch = Experience(OBSERVATION, None, np.zeros(ROWS), np.full(ROWS, 0.5), OBSERVATION)
    towers = TowerOutputs(TOWER, TOWER, TOWER)
    config = DQNConfig(atoms=3, double=double)
    _, found = jax.jit(make_targets)(preferring(0), preferring(2), towers, batch, 1.0, config)
    assert found == pytest.approx(centre, abs=1e-5)

"""A random PPO batch, and its gradients both ways. It must not import `conftest`, which turns on the interpreter."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from foxhunt_jax.agents import fused
from foxhunt_jax.agents.actor_critic import PPOBatch, split_into_minibatches
from foxhunt_jax.agents.agent import Schedule
from foxhunt_jax.agents.config import LearnerConfig, PPOConfig
from foxhunt_jax.agents.networks import PORTFOLIO_FEATURES
from foxhunt_jax.agents.ppo import PPO
from foxhunt_jax.agents.towers import scheduled_dropout
from foxhunt_jax.carry.config import NormalizerConfig
from foxhunt_jax.env.actions import Action, Mask

INPUTS = 5
MINIBATCHES = 2
SCHEDULE = Schedule(progress=np.float32(0.3), is_online=np.False_, boost=np.float32(0.02))
STEP = np.int32(3)


def make_case(network, lanes, bars):
    """An agent, and random weights and a batch under which some ratios are clipped and some exposures masked."""
    agent = PPO(network, LearnerConfig(), NormalizerConfig(), PPOConfig())
    rng = np.random.default_rng(0)
    shape = (2 * MINIBATCHES, lanes, bars)

    def normal(*shape):
        return rng.normal(size=shape).astype(np.float32)

    def integers(low, high):
        return rng.integers(low, high, shape, np.int32)

    shapes = jax.eval_shape(lambda: agent.init(jax.random.key(0), INPUTS, exposure_levels=9)).weights
    weights = jax.tree.map(lambda leaf: normal(*leaf.shape) / (2 * len(leaf)) ** 0.5, shapes)
    batch = PPOBatch(
        inputs=normal(shape[0], network.window - 1 + bars, INPUTS).astype(jnp.dtype(network.precision)),
        features=normal(*shape, PORTFOLIO_FEATURES).astype(jnp.dtype(network.precision)),
        mask=Mask(lowest=integers(0, 3), highest=integers(6, 9)),
        action=Action(integers(2, 7), integers(0, 3), integers(0, 3)),
        log_probability=normal(*shape) - 5,
        advantage=normal(*shape),
        target=normal(*shape),
    )
    return agent, weights, batch


@jax.jit
def by_kernel(agent, weights, batch):
    loss = partial(agent.loss_of_outputs, schedule=SCHEDULE)
    dropout = scheduled_dropout(agent.network, SCHEDULE.progress, jax.random.key(1))
    return fused.minibatch_gradients(loss, agent.network, batch, MINIBATCHES)(weights, STEP, dropout)


@jax.jit
def by_autodiff(agent, weights, batch):
    dropout = scheduled_dropout(agent.network, SCHEDULE.progress, jax.random.key(1))
    minibatch = split_into_minibatches(batch, MINIBATCHES)(STEP)
    return jax.grad(agent.loss, has_aux=True)(weights, minibatch, SCHEDULE, dropout)

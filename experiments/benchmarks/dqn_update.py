"""Prioritised C51 updates on a GPU, beside the usual way of writing one. A step is one replayed transition.

Both networks have about 350,000 weights. The usual update samples its batch, values its targets and sets its priorities
every time. Ours does those once for a round of 50, and has three branches, masks and importance weights.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from timing import Row, compiled, fastest, print_table, seconds

import foxhunt_jax as fx
from foxhunt_jax.agents.agent import MarketData, Schedule
from foxhunt_jax.agents.dqn.agent import DQN
from foxhunt_jax.agents.dqn.experience import Experience, StoredObservation
from foxhunt_jax.agents.dqn.learning import DQNLearner
from foxhunt_jax.agents.networks import PORTFOLIO_FEATURES
from foxhunt_jax.agents.replay import Replay
from foxhunt_jax.env.actions import Action, Mask, branch_sizes
from foxhunt_jax.training.problem import make_agent

BLOCK = 1024  # slots in a block of the usual sampler, and also the number of blocks
CAPACITY = BLOCK * BLOCK
BATCH = 512
UPDATES = 200
INPUTS = 64
WIDTH = 256
LEVELS = 9
ATOMS = 51
CHOICES = sum(branch_sizes(LEVELS))
SUPPORT = np.linspace(-10, 10, ATOMS, dtype=np.float32)
OPTIMIZER = optax.chain(optax.clip_by_global_norm(10), optax.adam(1e-4))
SETTINGS = {
    "train.agent": "dqn",
    "network.width": WIDTH,
    "dqn.atoms": ATOMS,
    "dqn.batch_size": BATCH,
    "dqn.capacity": CAPACITY,
    "dqn.use_per": True,
}
HEADS = {
    "noisy and dueling": {"network.head_width": 144},
    "neither, as theirs": {"network.head_width": 160, "dqn.noisy": False, "dqn.dueling": False},
}


Layers = list[tuple[jax.Array, jax.Array]]


class RandomReplay(NamedTuple):
    """What both sides learn from. Each field is `[CAPACITY, ...]`."""

    inputs: jax.Array
    actions: jax.Array  # for the usual update, which has one branch
    rewards: jax.Array
    priorities: jax.Array


class UsualLearner(NamedTuple):
    layers: Layers
    target: Layers
    optimizer: optax.OptState
    priorities: jax.Array


def mlp(layers: Layers, x: jax.Array) -> jax.Array:
    """Log-probabilities, `[BATCH, CHOICES, ATOMS]`."""
    for kernel, bias in layers[:-1]:
        x = jax.nn.relu(x @ kernel + bias)
    kernel, bias = layers[-1]
    return jax.nn.log_softmax((x @ kernel + bias).reshape(BATCH, CHOICES, ATOMS))


def sample_by_blocks(key: jax.Array, priorities: jax.Array) -> jax.Array:
    """A stratified sample through two levels of sums, which is faster than a search of one long sum, or a top-k."""
    blocks = priorities.reshape(BLOCK, BLOCK)
    totals = blocks.sum(axis=1)
    ends = totals.cumsum()
    points = (jnp.arange(BATCH) + jax.random.uniform(key, (BATCH,))) * (ends[-1] / BATCH)
    block = jnp.sum(ends < points[:, None], axis=1).clip(max=BLOCK - 1)
    points_in_block = points - (ends - totals)[block]
    slot_in_block = jnp.sum(blocks[block].cumsum(axis=1) < points_in_block[:, None], axis=1).clip(max=BLOCK - 1)
    return block * BLOCK + slot_in_block


def usual_loss(layers: Layers, target: Layers, data: RandomReplay, slots: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Double DQN's cross-entropy: its mean, and that of each row."""
    row = jnp.arange(BATCH)
    obs_tm1 = data.inputs[slots]
    obs_t = data.inputs[(slots + 1) % CAPACITY]
    a_t = jnp.sum(jnp.exp(mlp(layers, obs_t)) * SUPPORT, axis=-1).argmax(axis=1)
    returns = jnp.clip(data.rewards[slots, None] + 0.99 * SUPPORT, SUPPORT[0], SUPPORT[-1])
    shares = jnp.maximum(1 - jnp.abs(returns[..., None] - SUPPORT) / (SUPPORT[1] - SUPPORT[0]), 0)
    projected = jnp.sum(jnp.exp(mlp(target, obs_t))[row, a_t, :, None] * shares, axis=1)
    losses = -jnp.sum(projected * mlp(layers, obs_tm1)[row, data.actions[slots]], axis=-1)
    return losses.mean(), losses


@partial(jax.jit, static_argnames="unroll")
def usual_updates(learner: UsualLearner, data: RandomReplay, key: jax.Array, unroll: int) -> UsualLearner:
    def update(learner: UsualLearner, key: jax.Array) -> tuple[UsualLearner, None]:
        slots = sample_by_blocks(key, learner.priorities)
        gradients, losses = jax.grad(usual_loss, has_aux=True)(learner.layers, learner.target, data, slots)
        steps, optimizer = OPTIMIZER.update(gradients, learner.optimizer)
        layers = optax.apply_updates(learner.layers, steps)
        target = optax.incremental_update(layers, learner.target, 0.005)
        priorities = learner.priorities.at[slots].set(losses**0.6)
        return UsualLearner(layers, target, optimizer, priorities), None

    learner, _ = jax.lax.scan(update, learner, jax.random.split(key, UPDATES), unroll=unroll)
    return learner


@jax.jit
def our_updates(agent: DQN, learner: DQNLearner, market: MarketData, key: jax.Array) -> tuple[DQNLearner, Any]:
    schedule = Schedule(progress=np.float32(0), is_online=np.False_, boost=np.float32(0))

    def run_round(learner: DQNLearner, key: jax.Array) -> tuple[DQNLearner, Any]:
        learner, _, metrics = agent.trainer.run_round(learner, market, schedule, key)
        return learner, metrics

    return jax.lax.scan(run_round, learner, jax.random.split(key, UPDATES // agent.config.batches))


def usual_arguments(data: RandomReplay, key: jax.Array) -> tuple[Any, ...]:
    shapes = pairwise([INPUTS, WIDTH, WIDTH, WIDTH, CHOICES * ATOMS])
    layers = [(jax.random.normal(key, shape) / shape[0] ** 0.5, jnp.zeros(shape[1])) for shape in shapes]
    learner = UsualLearner(layers=layers, target=layers, optimizer=OPTIMIZER.init(layers), priorities=data.priorities)
    return learner, data, key


def our_replay(data: RandomReplay, key: jax.Array) -> Replay:
    bar = jnp.arange(CAPACITY)
    every_level = Mask(lowest=jnp.zeros_like(bar), highest=jnp.full_like(bar, LEVELS - 1))
    before = StoredObservation(bar=bar, features=data.inputs[:, :PORTFOLIO_FEATURES], mask=every_level)
    items = Experience(
        before=before,
        action=Action(*(jax.random.randint(key, (CAPACITY,), 0, size) for size in branch_sizes(LEVELS))),
        reward=0.1 * data.rewards,
        discount=jnp.full(CAPACITY, 0.99, jnp.float32),
        after=jax.tree.map(lambda field: jnp.roll(field, -1, axis=0), before),
    )
    return Replay(items=items, log_priority=jnp.log(data.priorities), cursor=np.int32(0))


def our_arguments(head: dict[str, Any], data: RandomReplay, key: jax.Array) -> tuple[Any, ...]:
    agent = make_agent(fx.Config.load("default", SETTINGS | head))
    learner = agent.init(key, INPUTS, LEVELS)._replace(replay=our_replay(data, key))
    market = MarketData(inputs=data.inputs, steps=None, expected=None)
    return jax.device_put((agent, learner, market, key))


def rows() -> Iterator[Row]:
    input_key, reward_key, priority_key, key = jax.random.split(jax.random.key(0), 4)
    data = RandomReplay(
        inputs=jax.random.normal(input_key, (CAPACITY, INPUTS)),
        actions=jax.random.randint(key, (CAPACITY,), 0, CHOICES),
        rewards=jax.random.normal(reward_key, (CAPACITY,)),
        priorities=0.1 + jax.random.uniform(priority_key, (CAPACITY,)),
    )
    with ThreadPoolExecutor() as pool:  # compiling takes far longer than running
        ours = [pool.submit(compiled, our_updates, *our_arguments(head, data, key)) for head in HEADS.values()]
        theirs = [pool.submit(compiled, usual_updates, *usual_arguments(data, key), unroll=unroll) for unroll in (1, 4)]
    usual_seconds = fastest(*(future.result() for future in theirs))
    for name, future in zip(HEADS, ours, strict=True):
        run = future.result()
        learner, _ = run()
        if learner.optimizer.skipped:
            raise AssertionError(f"{learner.optimizer.skipped} of our updates were not finite")
        times = (seconds(run), usual_seconds)
        each = " against ".join(f"{taken / UPDATES * 1e6:,.0f}" for taken in times)
        yield Row(f"prioritised C51, {name} ({each} µs an update)", "the usual update", UPDATES * BATCH, *times)


if __name__ == "__main__":
    print_table(rows())

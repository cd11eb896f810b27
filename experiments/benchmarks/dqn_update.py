"""Prioritised C51 updates on a GPU, beside the usual way of writing one. A step is one replayed transition.

Both networks have about 350,000 weights. The usual update draws its batch, values its targets and sets its priorities
every time. Ours does those once for a run of 50, and has three branches, masks and importance weights.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from timing import Row, compiled, fastest, print_table, seconds

import foxhunt_jax as fx
from foxhunt_jax.agents import replay
from foxhunt_jax.agents.agent import Market, Schedule
from foxhunt_jax.agents.dqn.agent import DQN, Learner
from foxhunt_jax.agents.dqn.experience import Experience, Situation
from foxhunt_jax.agents.networks import PORTFOLIO_FEATURES
from foxhunt_jax.env.actions import Action, Mask, branch_sizes
from foxhunt_jax.training.problem import make_agent

BLOCK, BATCH, UPDATES, INPUTS, WIDTH, LEVELS, ATOMS = 1024, 512, 200, 64, 256, 9, 51
CAPACITY, CHOICES = BLOCK * BLOCK, sum(branch_sizes(LEVELS))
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


def mlp(layers: Any, x: jax.Array) -> jax.Array:
    for kernel, bias in layers[:-1]:
        x = jax.nn.relu(x @ kernel + bias)
    return jax.nn.log_softmax((x @ layers[-1][0] + layers[-1][1]).reshape(BATCH, CHOICES, ATOMS))


def draw_by_blocks(key: jax.Array, priorities: jax.Array) -> jax.Array:
    """A stratified draw through two levels of sums, which is faster than a search of one long sum, or a top-k."""
    blocks = priorities.reshape(BLOCK, BLOCK)
    totals = blocks.sum(axis=1)
    ends = totals.cumsum()
    points = (jnp.arange(BATCH) + jax.random.uniform(key, (BATCH,))) * (ends[-1] / BATCH)
    block = jnp.sum(ends < points[:, None], axis=1).clip(max=BLOCK - 1)
    within = points - (ends - totals)[block]
    return block * BLOCK + jnp.sum(blocks[block].cumsum(axis=1) < within[:, None], axis=1).clip(max=BLOCK - 1)


def usual_loss(layers: Any, target: Any, data: Any, slots: jax.Array) -> tuple[jax.Array, jax.Array]:
    (inputs, actions, rewards), row = data, jnp.arange(BATCH)
    after = inputs[(slots + 1) % CAPACITY]
    best = jnp.sum(jnp.exp(mlp(layers, after)) * SUPPORT, axis=-1).argmax(axis=1)
    returns = jnp.clip(rewards[slots, None] + 0.99 * SUPPORT, SUPPORT[0], SUPPORT[-1])
    shares = jnp.maximum(1 - jnp.abs(returns[..., None] - SUPPORT) / (SUPPORT[1] - SUPPORT[0]), 0)
    wanted = jnp.sum(jnp.exp(mlp(target, after))[row, best, :, None] * shares, axis=1)
    losses = -jnp.sum(wanted * mlp(layers, inputs[slots])[row, actions[slots]], axis=-1)
    return losses.mean(), losses


@partial(jax.jit, static_argnames="unroll")
def usual_updates(state: Any, data: Any, key: jax.Array, unroll: int) -> Any:
    def update(state: Any, key: jax.Array) -> tuple[Any, None]:
        layers, target, optimizer, priorities = state
        slots = draw_by_blocks(key, priorities)
        gradients, losses = jax.grad(usual_loss, has_aux=True)(layers, target, data, slots)
        steps, optimizer = OPTIMIZER.update(gradients, optimizer)
        layers = optax.apply_updates(layers, steps)
        target = optax.incremental_update(layers, target, 0.005)
        return (layers, target, optimizer, priorities.at[slots].set(losses**0.6)), None

    return jax.lax.scan(update, state, jax.random.split(key, UPDATES), unroll=unroll)[0]


@jax.jit
def our_updates(agent: DQN, learner: Learner, market: Market, key: jax.Array) -> Any:
    def run(learner: Learner, key: jax.Array) -> tuple[Learner, Any]:
        learner, _, metrics = agent.rehearse(learner, market, Schedule(np.float32(0), np.False_, np.float32(0)), key)
        return learner, metrics

    return jax.lax.scan(run, learner, jax.random.split(key, UPDATES // agent.config.batches))


def usual_arguments(inputs: jax.Array, rewards: jax.Array, priorities: jax.Array, key: jax.Array) -> tuple[Any, ...]:
    shapes = pairwise([INPUTS, WIDTH, WIDTH, WIDTH, CHOICES * ATOMS])
    layers = [(jax.random.normal(key, shape) / shape[0] ** 0.5, jnp.zeros(shape[1])) for shape in shapes]
    actions = jax.random.randint(key, (CAPACITY,), 0, CHOICES)
    return (layers, layers, OPTIMIZER.init(layers), priorities), (inputs, actions, rewards), key


def our_arguments(
    head: dict[str, Any], inputs: jax.Array, rewards: jax.Array, priorities: jax.Array, key: jax.Array
) -> tuple[Any, ...]:
    agent, bar = make_agent(fx.Config.load("default", SETTINGS | head)), jnp.arange(CAPACITY)
    before = Situation(bar, inputs[:, :PORTFOLIO_FEATURES], Mask(0 * bar, 0 * bar + LEVELS - 1))
    action = Action(*(jax.random.randint(key, (CAPACITY,), 0, size) for size in branch_sizes(LEVELS)))
    after = jax.tree.map(lambda field: jnp.roll(field, -1, axis=0), before)
    items = Experience(before, action, 0.1 * rewards, jnp.full(CAPACITY, 0.99, jnp.float32), after)
    learner = agent.init(key, INPUTS, LEVELS)._replace(replay=replay.Replay(items, jnp.log(priorities), np.int32(0)))
    return *jax.device_put((agent, learner, Market(inputs, None, None))), key


def rows() -> Iterator[Row]:
    keys = jax.random.split(jax.random.key(0), 4)
    inputs, rewards = jax.random.normal(keys[0], (CAPACITY, INPUTS)), jax.random.normal(keys[1], (CAPACITY,))
    data = inputs, rewards, 0.1 + jax.random.uniform(keys[2], (CAPACITY,)), keys[3]
    with ThreadPoolExecutor() as pool:  # compiling takes far longer than running
        ours = [pool.submit(compiled, our_updates, *our_arguments(head, *data)) for head in HEADS.values()]
        theirs = [pool.submit(compiled, usual_updates, *usual_arguments(*data), unroll=unroll) for unroll in (1, 4)]
    usual = fastest(*(future.result() for future in theirs))
    for name, future in zip(HEADS, ours, strict=True):
        if skipped := int(future.result()()[0].optimizer.skipped):
            raise AssertionError(f"{skipped} of our updates were not finite")
        times = seconds(future.result()), usual
        each = " against ".join(f"{taken / UPDATES * 1e6:,.0f}" for taken in times)
        yield Row(f"prioritised C51, {name} ({each} µs an update)", "the usual update", UPDATES * BATCH, *times)


if __name__ == "__main__":
    print_table(rows())

"""Prioritised replay on the device: a ring of items, from which a whole run of batches is drawn at once.

A draw is a race. Each item arrives after an exponential time whose rate is its priority, and the first to arrive are
taken. So none is taken twice, an empty slot never arrives, and there are no running sums that could drift.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from chex import Array, PRNGKey


class Replay(NamedTuple):
    items: Any  # a tree of [capacity, ...]
    log_priority: Array  # f32[capacity], −∞ for an empty slot; logarithms, so that no age can underflow one
    cursor: Array  # i32[], the next slot to write

    @property
    def is_filled(self) -> Array:
        return self.log_priority > -jnp.inf


class Draw(NamedTuple):
    slots: Array  # i32[batches, batch size]
    chance: Array  # f32[batches, batch size], that each had of being in the run


def init_replay(item: Any, capacity: int) -> Replay:
    """An empty ring of items shaped like `item`."""
    items = jax.tree.map(lambda leaf: jnp.zeros((capacity, *leaf.shape), leaf.dtype), item)
    return Replay(items, jnp.full(capacity, -jnp.inf, jnp.float32), np.int32(0))


def add(replay: Replay, items: Any) -> Replay:
    """Writes `items`, `[count, ...]`, over the oldest.

    They take the mean priority. At the highest, a rollout as large as a run would crowd out everything else.
    """
    count, capacity, filled = len(jax.tree.leaves(items)[0]), len(replay.log_priority), replay.is_filled.sum()
    if count > capacity:
        raise ValueError(f"{count} items do not fit in a replay of {capacity}.")
    slots = (replay.cursor + jnp.arange(count)) % capacity
    mean = jnp.where(filled > 0, jax.nn.logsumexp(replay.log_priority) - jnp.log(filled), 0)
    items = jax.tree.map(lambda ring, new: ring.at[slots].set(new, unique_indices=True), replay.items, items)
    return Replay(items, replay.log_priority.at[slots].set(mean), (replay.cursor + count) % capacity)


def draw(replay: Replay, key: PRNGKey, batches: int, batch_size: int) -> Draw:
    """Batches that share no item. When the items run out, the batches start again. It needs one batch's worth.

    The race closes at τ, when the first item too many arrives, so an item of priority p had the chance 1 − exp(−τp).
    """
    waits = jnp.maximum(jax.random.exponential(key, replay.log_priority.shape), np.finfo(np.float32).tiny)
    earliness = jnp.append(replay.log_priority - jnp.log(waits), -jnp.inf)
    earliness, order = jax.lax.top_k(earliness, min(batches * batch_size + 1, len(earliness)))
    distinct = jnp.minimum(replay.is_filled.sum() // batch_size, batches)
    # Dealt like cards, since the early arrivals have the higher priorities.
    slots = order[jnp.arange(batches)[:, None] % distinct + distinct * jnp.arange(batch_size)]
    return Draw(slots, -jnp.expm1(-jnp.exp(replay.log_priority[slots] - earliness[distinct * batch_size])))


def importance_weights(chance: Array, beta: Array | float) -> Array:
    """With a mean of 1, so that β does not change the size of a step. A β of 1 undoes the priorities in full."""
    weights = chance**-beta
    return weights / weights.mean()


def set_priorities(replay: Replay, slots: Array, priorities: Array) -> Replay:
    """`priorities` must be above 0. A slot that is named more than once takes its highest."""
    cleared = replay.log_priority.at[slots].set(-jnp.inf)
    return replay._replace(log_priority=cleared.at[slots].max(jnp.log(priorities)))


def age(replay: Replay, decay: Array | float, periods: Array | float) -> Replay:
    """Multiplies every priority by `decay` to the power of `periods`."""
    return replay._replace(log_priority=replay.log_priority + periods * jnp.log(decay))

"""Prioritised replay on the device: a ring buffer, from which many batches are sampled at once.

Sampling is an exponential race. Each item arrives after an exponential time whose rate is its priority, and the first
to arrive are taken. So none is taken twice, an empty slot never arrives, and there are no running sums to drift.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from chex import Array, PRNGKey


class Replay(NamedTuple):
    items: Any  # a tree of [capacity, ...]
    log_priority: Array  # f32[capacity], −∞ for an empty slot; logarithms, so that ageing cannot underflow one
    cursor: Array  # i32[], the next slot to write

    @property
    def is_filled(self) -> Array:
        return self.log_priority > -jnp.inf


class ReplaySample(NamedTuple):
    slots: Array  # i32[batches, batch size]
    probability: Array  # f32[batches, batch size], that each had of being in any of the batches


def init_replay(item: Any, capacity: int) -> Replay:
    """An empty buffer of items shaped like `item`."""
    return Replay(
        items=jax.tree.map(lambda leaf: jnp.zeros((capacity, *leaf.shape), leaf.dtype), item),
        log_priority=jnp.full(capacity, -jnp.inf, jnp.float32),
        cursor=np.int32(0),
    )


def add(replay: Replay, items: Any) -> Replay:
    """Writes `items`, `[count, ...]`, over the oldest.

    They take the mean priority. At the highest, a rollout as large as a sample would crowd out everything else.
    """
    count = len(jax.tree.leaves(items)[0])
    capacity = len(replay.log_priority)
    if count > capacity:
        raise ValueError(f"{count} items do not fit in a replay of {capacity}.")
    slots = (replay.cursor + jnp.arange(count)) % capacity
    return Replay(
        items=jax.tree.map(lambda old, new: old.at[slots].set(new, unique_indices=True), replay.items, items),
        log_priority=replay.log_priority.at[slots].set(_log_mean_priority(replay)),
        cursor=(replay.cursor + count) % capacity,
    )


def _log_mean_priority(replay: Replay) -> Array:
    filled = replay.is_filled.sum()
    return jnp.where(filled > 0, jax.nn.logsumexp(replay.log_priority) - jnp.log(filled), 0)


def sample(replay: Replay, key: PRNGKey, batches: int, batch_size: int) -> ReplaySample:
    """Batches that share no item. When the items run out, the batches repeat. Replay must hold at least one batch.

    The race ends at τ, when the first item too many arrives, so an item of priority p had the probability 1 − exp(−τp).
    """
    earliness, arrival_order = _race(replay, key, batches * batch_size + 1)
    distinct_batches = jnp.minimum(replay.is_filled.sum() // batch_size, batches)
    # The batches take arrivals in turn, since the early ones have the higher priorities.
    places = jnp.arange(batches)[:, None] % distinct_batches + distinct_batches * jnp.arange(batch_size)
    slots = arrival_order[places]
    priority_times_tau = jnp.exp(replay.log_priority[slots] - earliness[distinct_batches * batch_size])
    return ReplaySample(slots, -jnp.expm1(-priority_times_tau))


def _race(replay: Replay, key: PRNGKey, count: int) -> tuple[Array, Array]:
    """For the first `count` arrivals, in order: −log of the time of each, and its slot."""
    waits = jax.random.exponential(key, replay.log_priority.shape)
    waits = jnp.maximum(waits, np.finfo(np.float32).tiny)
    earliness = replay.log_priority - jnp.log(waits)
    earliness = jnp.append(earliness, -jnp.inf)  # one that never arrives ends a race that takes every item
    return jax.lax.top_k(earliness, min(count, len(earliness)))


def importance_weights(probability: Array, beta: Array | float) -> Array:
    """With a mean of 1, so that β does not change the size of a step. A β of 1 undoes the priorities in full."""
    weights = probability**-beta
    return weights / weights.mean()


def set_priorities(replay: Replay, slots: Array, priorities: Array) -> Replay:
    """`priorities` must be above 0. A slot that is named more than once takes its highest."""
    cleared = replay.log_priority.at[slots].set(-jnp.inf)
    return replay._replace(log_priority=cleared.at[slots].max(jnp.log(priorities)))


def decay_priorities(replay: Replay, decay: Array | float, periods: Array | float) -> Replay:
    """Multiplies every priority by `decay` to the power of `periods`."""
    return replay._replace(log_priority=replay.log_priority + periods * jnp.log(decay))

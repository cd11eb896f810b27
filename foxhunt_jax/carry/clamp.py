"""The reward clamp: a cap on gains and one on losses. Each follows the usual largest reward, and one shock barely
moves it.

It is updated a rollout at a time, and the caps use the margin that the rollout began with. That makes it two
recursions over scalars with one parallel count between them. The margin moves by at most 0.1% a step, so little is
lost.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from chex import Array

import foxhunt_kernels as kernels
from foxhunt_jax.carry.config import NormalizerConfig
from foxhunt_jax.roles import Normalization
from foxhunt_jax.tracing import trace_floats

trace_floats(NormalizerConfig)


class ClampSides(NamedTuple):
    """Each field is f32[2]: for gains, then for losses. Both are magnitudes, in dollars."""

    max_ema: Normalization[Array]  # of each step's largest reward
    samples: Normalization[Array]  # steps that had a reward of that sign
    cap: Normalization[Array]  # 0 until the first such reward
    steps: Normalization[Array]  # a float, which stops counting where an integer would wrap


class ClampStatistics(NamedTuple):
    """What gains and losses share. Each field is f32[]."""

    clip_rate_ema: Normalization[Array]  # of the share of non-zero rewards that were clipped
    margin: Normalization[Array]  # the cap, as a multiple of `max_ema`
    envelope: Normalization[Array]  # of the largest clamped reward; the floor under PopArt's σ


class Clamp(NamedTuple):
    sides: ClampSides
    gauge: ClampStatistics

    @property
    def cap(self) -> Array:
        return self.sides.cap


def init_clamp(config: NormalizerConfig) -> Clamp:
    zeros = np.zeros(2, np.float32)
    return Clamp(
        ClampSides(max_ema=zeros, samples=zeros, cap=zeros, steps=zeros),
        ClampStatistics(clip_rate_ema=np.float32(0), margin=jnp.float32(config.initial_margin), envelope=np.float32(0)),
    )


def clamp_rewards(cap: Array, rewards: Array) -> Array:
    """`cap` is `[..., 2]` and `rewards` is `[..., lanes]`. A side that has seen no reward has no cap yet."""
    limit = jnp.where(cap > 0, cap, jnp.inf)
    largest_gain = limit[..., :1]
    largest_loss = limit[..., 1:]
    return jnp.clip(rewards, -largest_loss, largest_gain)


def update_clamp(clamp: Clamp, rewards: Array, config: NormalizerConfig, backend: str = "xla") -> tuple[Clamp, Clamp]:
    """Takes in `rewards`, `[steps, lanes]`. Also gives the clamp after each step, whose caps apply to that step."""
    extremes = jnp.stack([rewards.max(axis=1), -rewards.min(axis=1)], axis=1)
    largest = jnp.maximum(extremes, 0)  # [steps, 2]
    params = (clamp.gauge.margin, config)
    sides, sides_by_step = kernels.replay(_step_side, clamp.sides, largest, params, backend=backend)

    clipped = jnp.sum(clamp_rewards(sides_by_step.cap, rewards) != rewards, axis=1, dtype=float)
    nonzero = jnp.sum(rewards != 0, axis=1, dtype=float)
    largest_clamped = jnp.minimum(largest, sides_by_step.cap).max(axis=1)
    inputs = (clipped, nonzero, largest_clamped)
    statistics, statistics_by_step = kernels.scan(_step_statistics, clamp.gauge, inputs, config, backend=backend)
    return Clamp(sides, statistics), Clamp(sides_by_step, statistics_by_step)


def _step_side(
    side: ClampSides, largest_t: Array, params: tuple[Array, NormalizerConfig]
) -> tuple[ClampSides, ClampSides]:
    """One step of one side. A step with no reward of that sign only counts as a step."""
    margin, config = params
    is_settled = (side.steps >= config.settling_steps) & (side.samples > 0)
    sample = jnp.where(is_settled, jnp.minimum(largest_t, config.outlier_limit * side.max_ema), largest_t)
    weight = jnp.maximum(config.ema_rate, 1 / (side.samples + 1))  # a plain average at first, then a moving one
    max_ema = side.max_ema + weight * (sample - side.max_ema)
    ceiling = jnp.where(is_settled, config.growth_limit * side.cap, jnp.inf)
    updated = side._replace(max_ema=max_ema, samples=side.samples + 1, cap=jnp.minimum(margin * max_ema, ceiling))

    has_reward = largest_t > 0
    after = jax.tree.map(lambda new, old: jnp.where(has_reward, new, old), updated, side)
    after = after._replace(steps=side.steps + 1)
    return after, after


def _step_statistics(
    statistics: ClampStatistics, inputs_t: tuple[Array, Array, Array], config: NormalizerConfig
) -> tuple[ClampStatistics, ClampStatistics]:
    """The margin widens while more rewards are clipped than the target, and narrows while fewer are."""
    clipped_t, nonzero_t, largest_t = inputs_t
    clip_rate_t = clipped_t / jnp.maximum(nonzero_t, 1)
    rate_change = jnp.where(nonzero_t > 0, clip_rate_t - statistics.clip_rate_ema, 0.0)
    clip_rate_ema = statistics.clip_rate_ema + config.ema_rate * rate_change

    excess = jnp.clip(clip_rate_ema / config.clip_rate_target - 1, -1, 1)
    margin = statistics.margin * jnp.exp(config.margin_rate * excess)
    margin = jnp.clip(margin, config.min_margin, config.max_margin)

    rise = largest_t - statistics.envelope
    envelope = statistics.envelope + jnp.where(rise > 0, config.envelope_rise, config.envelope_fall) * rise

    after = ClampStatistics(clip_rate_ema=clip_rate_ema, margin=margin, envelope=envelope)
    return after, after

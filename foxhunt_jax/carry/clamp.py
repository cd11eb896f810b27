"""The reward clamp: a cap on each side that follows the usual largest reward, and cannot be outrun by one shock.

It is fed a rollout at a time, and the caps use the margin that the rollout began with. That makes it two recursions
over scalars with one parallel count between them. The margin moves by at most 0.1% a step, so little is lost.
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


class Side(NamedTuple):
    """Each field is f32[2]: for gains, then for losses. Both are magnitudes, in dollars."""

    max_ema: Normalization[Array]  # of each step's largest reward
    samples: Normalization[Array]  # steps that had a reward of that sign
    cap: Normalization[Array]  # 0 until there is one
    steps: Normalization[Array]  # as a float it stops counting, rather than wraps


class Gauge(NamedTuple):
    """Each field is f32[]."""

    clip_rate_ema: Normalization[Array]
    margin: Normalization[Array]  # the cap, as a multiple of `max_ema`
    envelope: Normalization[Array]  # of the largest clamped reward; σ's floor


class Clamp(NamedTuple):
    sides: Side
    gauge: Gauge

    @property
    def cap(self) -> Array:
        return self.sides.cap


def init_clamp(config: NormalizerConfig) -> Clamp:
    pair, zero = np.zeros(2, np.float32), np.float32(0)
    return Clamp(Side(pair, pair, pair, pair), Gauge(zero, jnp.float32(config.initial_margin), zero))


def clamp_rewards(cap: Array, rewards: Array) -> Array:
    """`cap` is `[..., 2]` and `rewards` is `[..., lanes]`. A side that has seen no reward has no cap yet."""
    limit = jnp.where(cap > 0, cap, jnp.inf)
    return jnp.clip(rewards, -limit[..., 1:], limit[..., :1])


def _follow_side(side: Side, largest: Array, params: tuple[Array, NormalizerConfig]) -> tuple[Side, Side]:
    margin, config = params
    is_seen, is_limited = largest > 0, (side.steps >= config.settling_steps) & (side.samples > 0)
    sample = jnp.where(is_limited, jnp.minimum(largest, config.outlier_limit * side.max_ema), largest)
    max_ema = side.max_ema + jnp.maximum(config.ema_rate, 1 / (side.samples + 1)) * (sample - side.max_ema)
    cap = jnp.minimum(margin * max_ema, jnp.where(is_limited, config.growth_limit * side.cap, jnp.inf))
    followed = Side(max_ema, side.samples + 1, cap, side.steps)
    side = jax.tree.map(lambda new, old: jnp.where(is_seen, new, old), followed, side)._replace(steps=side.steps + 1)
    return side, side


def _follow_gauge(gauge: Gauge, step: tuple[Array, Array, Array], config: NormalizerConfig) -> tuple[Gauge, Gauge]:
    clipped, nonzero, largest = step
    surprise = jnp.where(nonzero > 0, clipped / jnp.maximum(nonzero, 1) - gauge.clip_rate_ema, 0.0)
    clip_rate, rise = gauge.clip_rate_ema + config.ema_rate * surprise, largest - gauge.envelope
    margin = gauge.margin * jnp.exp(config.margin_rate * jnp.clip(clip_rate / config.clip_rate_target - 1, -1, 1))
    envelope = gauge.envelope + jnp.where(rise > 0, config.envelope_rise, config.envelope_fall) * rise
    gauge = Gauge(clip_rate, jnp.clip(margin, config.min_margin, config.max_margin), envelope)
    return gauge, gauge


def update_clamp(clamp: Clamp, rewards: Array, config: NormalizerConfig, backend: str = "xla") -> tuple[Clamp, Clamp]:
    """Takes in `rewards`, `[steps, lanes]`. Also gives the clamp after each step, whose caps apply to that step."""
    largest = jnp.maximum(jnp.stack([rewards.max(axis=1), -rewards.min(axis=1)], axis=1), 0)
    sides, each_side = kernels.replay(_follow_side, clamp.sides, largest, (clamp.gauge.margin, config), backend=backend)
    counts = (jnp.sum(x, axis=1, dtype=float) for x in (clamp_rewards(each_side.cap, rewards) != rewards, rewards != 0))
    steps = *counts, jnp.minimum(largest, each_side.cap).max(axis=1)
    gauge, each_gauge = kernels.scan(_follow_gauge, clamp.gauge, steps, config, backend=backend)
    return Clamp(sides, gauge), Clamp(each_side, each_gauge)

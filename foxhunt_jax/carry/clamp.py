"""The reward clamp: a cap on each side that follows the usual largest reward, and cannot be outrun by one shock."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from chex import Array

from foxhunt_jax.carry.config import NormalizerConfig
from foxhunt_jax.roles import Normalization


class Clamp(NamedTuple):
    """Fields of shape [2] hold the gains' side, then the losses'. Both are magnitudes, in dollars."""

    max_ema: Normalization[Array]  # f32[2], of each step's largest reward
    samples: Normalization[Array]  # f32[2], steps that had a reward of that sign
    cap: Normalization[Array]  # f32[2]; 0 until there is one
    clip_rate_ema: Normalization[Array]  # f32[]
    margin: Normalization[Array]  # f32[]
    envelope: Normalization[Array]  # f32[], of the largest clamped reward; σ's floor
    steps: Normalization[Array]  # f32[], which stops counting rather than wraps


def init_clamp(config: NormalizerConfig) -> Clamp:
    pair, zero = np.zeros(2, np.float32), np.float32(0)
    return Clamp(pair, pair, pair, zero, jnp.float32(config.initial_margin), zero, zero)


def clamp_rewards(cap: Array, rewards: Array) -> Array:
    """`cap` is `[..., 2]` and `rewards` is `[..., lanes]`. A side that has seen no reward has no cap yet."""
    limit = jnp.where(cap > 0, cap, jnp.inf)
    return jnp.clip(rewards, -limit[..., 1:], limit[..., :1])


def update_clamp(clamp: Clamp, rewards: Array, config: NormalizerConfig) -> Clamp:
    """Takes in one step's rewards, `[lanes]`. The new caps apply to these rewards too."""
    largest = jnp.maximum(jnp.stack([rewards.max(), -rewards.min()]), 0)
    max_ema, samples, cap = _follow_largest(clamp, largest, config)
    clipped, nonzero = jnp.sum(clamp_rewards(cap, rewards) != rewards), jnp.sum(rewards != 0)
    surprise = clipped / jnp.maximum(nonzero, 1) - clamp.clip_rate_ema
    clip_rate = clamp.clip_rate_ema + config.ema_rate * jnp.where(nonzero > 0, surprise, 0)
    margin = clamp.margin * jnp.exp(config.margin_rate * jnp.clip(clip_rate / config.clip_rate_target - 1, -1, 1))
    rise = jnp.minimum(largest, cap).max() - clamp.envelope
    return Clamp(
        max_ema=max_ema,
        samples=samples,
        cap=cap,
        clip_rate_ema=clip_rate,
        margin=jnp.clip(margin, config.min_margin, config.max_margin),
        envelope=clamp.envelope + jnp.where(rise > 0, config.envelope_rise, config.envelope_fall) * rise,
        steps=clamp.steps + 1,
    )


def _follow_largest(clamp: Clamp, largest: Array, config: NormalizerConfig) -> tuple[Array, Array, Array]:
    is_seen, is_limited = largest > 0, (clamp.steps >= config.settling_steps) & (clamp.samples > 0)
    samples = clamp.samples + is_seen
    sample = jnp.where(is_limited, jnp.minimum(largest, config.outlier_limit * clamp.max_ema), largest)
    weight = jnp.where(is_seen, jnp.maximum(config.ema_rate, 1 / jnp.maximum(samples, 1)), 0)
    max_ema = clamp.max_ema + weight * (sample - clamp.max_ema)
    cap = jnp.minimum(clamp.margin * max_ema, jnp.where(is_limited, config.growth_limit * clamp.cap, jnp.inf))
    return max_ema, samples, jnp.where(is_seen, cap, clamp.cap)

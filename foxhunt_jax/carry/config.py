"""The settings of the carried statistics. A step is one bar across all lanes."""

from typing import Annotated

from pydantic import Field

from foxhunt_jax.section import Section

Rate = Annotated[float, Field(gt=0, le=1)]
Multiple = Annotated[float, Field(gt=0, le=1000)]
Steps = Annotated[int, Field(ge=1, le=10**9)]


class NormalizerConfig(Section):
    """The `[normalizer]` table: the reward clamp and PopArt."""

    clip_rate_target: Rate = 0.001
    """The share of non-zero rewards to clip. As much as 0.05 can make rare large losses look profitable."""
    initial_margin: Multiple = 3.0
    """The cap on a reward at first, as a multiple of the usual largest reward of its sign."""
    min_margin: Multiple = 0.1
    """The lowest that the clamp multiple adapts to."""
    max_margin: Multiple = 8.0
    """The highest that the clamp multiple adapts to."""
    margin_rate: Rate = 0.001
    """How fast the clamp multiple adapts, as a change of its logarithm a step."""
    ema_rate: Rate = 0.01
    """The weight of a step in the clamp's moving averages."""
    outlier_limit: Annotated[float, Field(gt=1, le=1000)] = 3.0
    """The most that one step's largest reward counts for, as a multiple of the usual."""
    growth_limit: Annotated[float, Field(gt=1, le=1000)] = 1.006
    """The factor by which a cap or σ may grow in one step."""
    settling_steps: Annotated[int, Field(ge=0, le=10**9)] = 200
    """Training steps before the outlier and growth limits start."""
    envelope_rise: Rate = 0.5
    """How fast the envelope of the largest rewards, which is the floor under σ, rises toward a larger one."""
    envelope_fall: Rate = 0.001
    """How fast that envelope falls toward a smaller one."""
    popart_rate: Rate = 0.001
    """The least weight of a step in PopArt's running mean and variance."""


class RegimeConfig(Section):
    """The `[regime]` table. A dead zone is when nearly all training accounts have been flat for long."""

    boost: Annotated[float, Field(ge=0, le=1)] = 0.05
    """Added to DQN's ε or PPO's entropy coefficient in a dead zone. 0: off."""
    flat_bars: Steps = 100
    """How long an account must have been flat to count."""
    flat_share: Rate = 0.9
    """The share of such accounts that makes a dead zone."""
    timeout: Steps = 1000
    """Steps of a dead zone after which no more boost is added."""
    half_life: Steps = 500
    """Steps in which a boost fades by half."""
    tail_multiple: Annotated[float, Field(ge=1, le=1000)] = 1.5
    """A day this many times worse than the previous worst is a tail loss, which holds the boost back."""
    recovery_half_life: Steps = 250
    """Steps after a tail loss in which half of the boost is allowed again."""


class InventoryConfig(Section):
    """The `[inventory]` table: a penalty of β × (position / max_position)² on each training reward."""

    penalty_usd: Annotated[float, Field(ge=0, le=1e6)] = 0.0
    """β at the start, in dollars a bar. 0: off."""
    target_variance: Rate = 0.25
    """The mean of (position / max_position)² that β is adapted toward."""
    rate: Rate = 0.001
    """How fast β adapts, as a change of its logarithm a step."""
    band: Annotated[float, Field(ge=1, le=1e6)] = 100.0
    """The factor by which β may move from its start, either way."""

"""The `[normalizer]` table: the reward clamp and PopArt. A step is one bar across all lanes."""

from typing import Annotated

from pydantic import Field

from foxhunt_jax.section import Section

Rate = Annotated[float, Field(gt=0, le=1)]
Multiple = Annotated[float, Field(gt=0, le=1000)]


class NormalizerConfig(Section):
    clip_rate_target: Rate = 0.001
    """The share of non-zero rewards to clip. As much as 0.05 can make rare large losses look profitable."""
    initial_margin: Multiple = 3.0
    """The cap on a reward at first, as a multiple of the usual largest reward of its sign."""
    min_margin: Multiple = 0.1
    """The lowest that the margin adapts to."""
    max_margin: Multiple = 8.0
    """The highest that the margin adapts to."""
    margin_rate: Rate = 0.001
    """How fast the margin adapts, as a change of its logarithm a step."""
    ema_rate: Rate = 0.01
    """The weight of a step in the clamp's moving averages."""
    outlier_limit: Annotated[float, Field(gt=1, le=1000)] = 3.0
    """The most that one step's largest reward counts for, as a multiple of the usual."""
    growth_limit: Annotated[float, Field(gt=1, le=1000)] = 1.006
    """The factor by which a cap or σ may grow in one step."""
    settling_steps: Annotated[int, Field(ge=0, le=10**9)] = 200
    """Training steps before the outlier and growth limits start."""
    envelope_rise: Rate = 0.5
    """The weight of a step in the envelope of rewards, which is σ's floor, when it is above the envelope."""
    envelope_fall: Rate = 0.001
    """The same, when it is below."""
    popart_rate: Rate = 0.001
    """The least weight of a step in PopArt's running mean and variance."""

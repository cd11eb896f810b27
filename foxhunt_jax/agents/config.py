"""The `[network]`, `[learner]` and `[ppo]` tables."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from foxhunt_jax.section import Section

LARGEST_UNDER_ONE = 0.999_999_9  # any nearer could round to 1 in float32

Share = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[float, Field(gt=0, le=1)]
UnderOne = Annotated[float, Field(ge=0, le=LARGEST_UNDER_ONE)]
Weight = Annotated[float, Field(ge=0, le=1000)]


class NetworkConfig(Section):
    tower: Literal["mlp", "attention"] = "mlp"
    """The network over market features: a residual MLP, or that MLP followed by attention over a window of bars."""
    inputs: Literal["forecast", "all"] = "forecast"
    """Whether the tower reads the features too, beside the forecast, the cost and the time. Chosen if not given."""
    attention_bars: Annotated[int, Field(ge=2, le=128)] = 16
    """How many bars the attention tower reads for each decision."""
    heads: Annotated[int, Field(ge=1, le=64)] = 4
    """The number of attention heads, which divide the tower's width between them."""
    width: Annotated[int, Field(ge=4, le=1024)] = 32
    """Units in each layer of the market tower."""
    blocks: Annotated[int, Field(ge=0, le=16)] = 1
    """Residual blocks in the tower."""
    head_width: Annotated[int, Field(ge=4, le=256)] = 32
    """Units in the hidden layer that combines the tower's output with the portfolio."""
    dropout: UnderOne = 0.0
    """The tower's dropout rate at the start of training. It falls to 0 by the end."""
    precision: Literal["float32", "bfloat16"] = "float32"
    """The number type of the tower and the rollouts in training. Evaluation is always in float32."""

    @model_validator(mode="after")
    def _heads_have_units(self) -> Self:
        if self.tower == "attention" and self.heads > self.width:
            raise ValueError(f"network.heads cannot exceed network.width; the nearest valid value is {self.width}")
        return self

    @property
    def window(self) -> int:
        """How many bars the tower reads for each of its outputs."""
        return self.attention_bars if self.tower == "attention" else 1


class LearnerConfig(Section):
    lanes: Annotated[int, Field(ge=1, le=2**20)] = 128
    """The number of training episodes that run in parallel."""
    stretches: Annotated[int, Field(ge=1, le=2**20)] = 128
    """About how many different ranges of bars the lanes cover. Lanes on the same range share the tower's work."""
    rollout_bars: Annotated[int, Field(ge=1, le=256)] = 64
    """Bars that every lane trades between updates. The clamp multiple lags by as many bars."""
    episode_bars: Annotated[int, Field(ge=1, le=2**24)] = 2048
    """Bars in a training episode, a multiple of `rollout_bars`. Allow enough trades for the Kelly cap to apply."""
    discount: UnderOne = 0.993
    """The discount factor γ, which is the weight of the next bar's value."""
    entropy_coefficient: Weight = 0.01
    """The weight of the policy's entropy in the loss."""
    gradient_clip_norm: Annotated[float, Field(gt=0, le=1e6)] = 10.0
    """The global norm to which each update's gradient is clipped."""
    forecast_weight: Share = 1.0
    """The weight of the forecast price move in a training reward. The realised move has the rest."""
    risk_charge: Share = 0.001
    """What a bar at `max_position` costs in a reward, as a share of its standard deviation. Half the size costs ¼."""
    cost_ramp: Rate = 0.6
    """The share of training over which the rewards' trading costs rise from zero to their full size."""
    early_rent: Weight = 0.2
    """What a contract pays for each bar while its costs are waived, as a share of the usual forecast move."""
    online_rate_scale: Share = 0.02
    """The learning rate during online evaluation, as a share of the rate at the start of training."""

    @model_validator(mode="after")
    def _episodes_end_with_a_rollout(self) -> Self:
        if self.episode_bars % self.rollout_bars:
            nearest_rollouts = max(round(self.episode_bars / self.rollout_bars), 1)
            valid = nearest_rollouts * self.rollout_bars
            raise ValueError(f"learner.episode_bars must be a multiple of learner.rollout_bars; the nearest is {valid}")
        return self

    @property
    def lanes_per_stretch(self) -> int:
        """The largest power of two that divides the lanes and leaves at least `stretches`."""
        most = max(self.lanes // self.stretches, 1)
        power_of_two = 2 ** (most.bit_length() - 1)
        return math.gcd(self.lanes, power_of_two)


class PPOConfig(Section):
    learning_rate: Rate = 1.2e-3
    """The learning rate at the start of training. It falls to 0 by the end."""
    gae_lambda: Share = 0.8
    """GAE's λ. A lower one relies more on the value head, and less on later rewards."""
    clip_epsilon: Rate = 0.2
    """PPO's clip range: how far from 1 the ratio of an action's new and old probabilities may count."""
    value_coefficient: Weight = 0.5
    """The weight of the value loss."""
    epochs: Annotated[int, Field(ge=1, le=64)] = 2
    """Passes over each rollout."""
    minibatches: Annotated[int, Field(ge=1, le=1024)] = 8
    """Gradient steps in each pass. It must divide the number of stretches."""
    stickiness: Weight = 6.0
    """At the start, how far the score of a move from flat to `max_position` lies under that of staying."""
    extra_entropy: Weight = 0.06
    """Added to the entropy coefficient at first. Without it the policy settles early on one or two contracts."""
    extra_entropy_span: Rate = 0.8
    """The share of training over which the extra entropy fades out."""

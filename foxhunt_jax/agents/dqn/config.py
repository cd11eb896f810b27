"""The `[dqn]` table."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from foxhunt_jax.agents.config import LearnerConfig, Rate, Share, Weight
from foxhunt_jax.errors import InputError
from foxhunt_jax.section import Section

Updates = Annotated[int, Field(ge=1, le=10**9)]


class DQNConfig(Section):
    batch_size: Annotated[int, Field(ge=1, le=2**16)] = 128
    """Transitions in one update."""
    batches: Annotated[int, Field(ge=1, le=1024)] = 50
    """Updates after each rollout. They form one round, which samples no transition twice."""
    n_step: Annotated[int, Field(ge=1, le=64)] = 3
    """Rewards in a target before it bootstraps."""
    double: bool = True
    """Double DQN: whether the online network picks the next action, for the target network to value."""
    dueling: bool = True
    """Whether the branches share a value stream."""
    atoms: Annotated[int, Field(ge=2, le=256)] = 11
    """Points in C51's support."""
    support: Annotated[float, Field(gt=0, le=1000)] = 2.0
    """The half-support: how far C51's support reaches on each side of the mean value, in units of the frozen σ."""
    limit_handicap: Weight = 0.03
    """Taken off a limit order's score, in half-supports. Whether it fills adds noise, which can hide a small edge."""
    size_handicap: Weight = 0.0
    """Taken off the score of a full position, in half-supports, so that a near tie goes to the smaller one."""

    learning_rate: Rate = 1e-3
    """The learning rate at the first update."""
    rate_decay: Rate = 0.95
    """What the learning rate is multiplied by in each `decay_updates`."""
    decay_updates: Updates = 10_000
    """The period of `rate_decay` and of `staleness_decay`, in updates."""
    min_learning_rate: Share = 1e-6
    """The lowest that the learning rate falls to."""
    cooldown_span: Share = 0.5
    """The last share of training, over which the learning rate also falls linearly to its lowest. 0: off."""
    target_update: Literal["soft", "hard"] = "soft"
    """Whether the target network trails the online one, or is a periodic copy of it. It moves between rounds."""
    target_rate: Rate = 0.02
    """The share of the distance that a soft target closes for each update."""
    target_period: Updates = 100
    """Updates between the copies of a hard target."""
    loss_clamp: Annotated[float, Field(gt=0, le=1e30)] = 1e6
    """A cap on one transition's loss, as a priority or a log sees it. The gradient uses the whole loss."""

    noisy: bool = True
    """Whether noisy layers explore. Without them, ε-greedy does."""
    noise_scale: Annotated[float, Field(gt=0, le=10)] = 0.1
    """The noisy layers' initial σ, which each divides by the square root of its number of inputs."""
    epsilon_start: Share = 0.3
    """Without noisy layers, the chance that a branch acts at random, at the start of training."""
    epsilon_end: Share = 0.05
    """That chance at the end of training."""
    count_bonus: Weight = 0.0
    """In training, a choice that replay holds n times gains this over √(1 + n), in half-supports. 0: off."""

    capacity: Annotated[int, Field(ge=1, le=2**26)] = 2**15
    """Transitions that replay holds. Every checkpoint holds them too."""
    use_per: bool = False
    """Whether replay draws by priority, or uniformly."""
    priority_exponent: Share = 0.6
    """α: a priority is the loss to this power."""
    priority_floor: Rate = 1e-4
    """Added to a loss first, so that every transition can be drawn again."""
    beta_start: Share = 0.4
    """How far importance weights undo the priorities at the start of training. It rises to 1 by the end."""
    staleness_decay: Rate = 0.9
    """What a priority is multiplied by in each `decay_updates` since it was set."""

    iqn: bool = False
    """Whether an implicit quantile head learns beside C51, on the same tower."""
    iqn_quantiles: Annotated[int, Field(ge=1, le=256)] = 8
    """Quantiles in the IQN head's loss, and in a CVaR."""
    iqn_huber: Rate = 0.01
    """The error, in half-supports, at which the IQN head's loss turns from quadratic to linear."""
    iqn_clip_share: Rate = 0.10
    """The share of `learner.gradient_clip_norm` to which the IQN head's gradient is clipped."""
    cvar: Rate | None = None
    """If set, actions maximise the mean of this worst share of the IQN head's returns, and not C51's mean."""

    iql: bool = False
    """Whether targets also bootstrap from an IQL value head, which learns only from actions that were taken."""
    iql_expectile: Annotated[float, Field(gt=0, lt=1)] = 0.7
    """The IQL head's expectile. At 0.5 it learns the mean value of the actions in replay, and near 1 their best."""
    iql_weight: Share = 0.5
    """The IQL head's share of the value that a target bootstraps from."""

    ensemble: bool = False
    """Whether an ensemble of heads pays a bonus for reaching states that it is unsure of."""
    ensemble_heads: Annotated[int, Field(ge=2, le=64)] = 5
    """The number of heads in the ensemble."""
    ensemble_bonus: Weight = 0.001
    """The size of the ensemble's bonus, in half-supports."""
    ensemble_mix: tuple[Weight, Weight, Weight] = (0.4, 0.4, 0.2)
    """The bonus's weights on the members' variance, their disagreement, and the entropy of their votes."""
    ensemble_clip_share: Rate = 0.05
    """The share of `learner.gradient_clip_norm` to which the ensemble's gradient is clipped."""

    @model_validator(mode="after")
    def _cvar_has_quantiles(self) -> Self:
        if self.cvar is not None and not self.iqn:
            raise ValueError("dqn.cvar reads the IQN head, so it needs dqn.iqn = true")
        return self

    def check_fits(self, learner: LearnerConfig) -> None:
        """A rollout must fill a batch, and replay must hold a rollout."""
        steps = learner.lanes * learner.rollout_bars
        rollout = f"a rollout, which is learner.lanes × learner.rollout_bars. The nearest valid value is {steps}."
        if self.batch_size > steps:
            raise InputError(f"dqn.batch_size cannot exceed {rollout}")
        if self.capacity < steps:
            raise InputError(f"dqn.capacity must hold {rollout}")

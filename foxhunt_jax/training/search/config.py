"""The `[tune]` table."""

from typing import Annotated, Literal, Self

from pydantic import AwareDatetime, Field, model_validator

from foxhunt_jax.section import Section


class Dimension(Section):
    """One `[[tune.space]]`: a key of the config, with either a range or a list of choices."""

    key: str
    """Such as "learner.discount". "learning_rate" is that of whichever agent trains."""
    low: float | None = None
    """The least value to try."""
    high: float | None = None
    """The greatest."""
    log: bool = False
    """Whether the range is even in the logarithm."""
    choices: tuple[bool | int | float | str, ...] | None = None
    """The values to try, in place of a range."""

    @model_validator(mode="after")
    def _is_a_range_or_a_list(self) -> Self:
        if self.choices and self.low is None and self.high is None and not self.log:
            return self
        if self.choices is not None or self.low is None or self.high is None:
            raise ValueError(f"In tune.space, {self.key} needs either low and high, or a list of choices")
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError(f"In tune.space, {self.key} needs a low under its high, and above 0 with log = true")
        return self


class TuneConfig(Section):
    space: Annotated[tuple[Dimension, ...], Field(min_length=1)] = (
        Dimension(key="learning_rate", low=1e-4, high=1e-2, log=True),
        Dimension(key="learner.discount", low=0.9, high=0.999),
        Dimension(key="learner.entropy_coefficient", low=0.001, high=0.5, log=True),
        Dimension(key="experience.min_hold_bars", low=2, high=20),
    )
    """The keys that a search varies. Giving any replaces all of these."""
    sampler: Literal["tpe", "pso", "random"] = "tpe"
    """Optuna's tree-structured Parzen estimator, a particle swarm, or chance."""
    startup_trials: Annotated[int, Field(ge=2, le=10_000)] = 8
    """Trials drawn at random before the sampler learns and pruning starts. They are the swarm's particles."""
    prune: bool = True
    """Whether a trial is stopped once it is half trained and under the median of the earlier ones."""
    side_by_side: Annotated[int, Field(ge=1, le=4096)] | Literal["auto"] = "auto"
    """Trials that train at once, in one program. "auto" is 16 on a GPU and 1 on a CPU."""
    seen_until: AwareDatetime | None = None
    """The last bar that the search which wrote this config saw. Training refuses to evaluate on it or before it."""

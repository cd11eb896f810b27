"""The `[eval]` table."""

from typing import Annotated, Literal

from pydantic import Field

from foxhunt_jax.section import Section


class EvalConfig(Section):
    mode: Literal["frozen", "online"] = "frozen"
    """Whether the weights stay fixed through the evaluation bars, or keep learning from those already past."""
    warmup_bars: Annotated[int, Field(ge=0, le=10**6)] = 500
    """Bars over which a policy's size cap rises from one contract to `max_position`, after the fold boundary."""
    significance: Annotated[float, Field(gt=0, le=0.5)] = 0.05
    """The largest chance of calling luck an edge."""

"""The `[direct]` table."""

from typing import Annotated

from pydantic import Field

from foxhunt_jax.agents.config import Rate, Weight
from foxhunt_jax.section import Section


class DirectConfig(Section):
    members: Annotated[int, Field(ge=1, le=256)] = 8
    """Networks, each from its own seed, whose signals are averaged."""
    width: Annotated[int, Field(ge=1, le=1024)] = 16
    """Hidden units in each."""
    updates: Annotated[int, Field(ge=1, le=10**7)] = 200
    """Gradient steps in each fold."""
    windows: Annotated[int, Field(ge=1, le=1024)] = 8
    """Stretches of 200 rows, each with all the instruments, over which one step measures the Sharpe ratio."""
    learning_rate: Rate = 6e-3
    """The learning rate at the first step. It falls to 0 along a cosine."""
    weight_decay: Weight = 1.0
    """What the squared weights cost, in units of the Sharpe ratio."""
